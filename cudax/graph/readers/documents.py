"""Reads GraphML, GEXF and GML through NetworkX, and checks that it has dropped no edge.

NetworkX gets every edge as a numbered arc. Otherwise it would forget the edges' order and which
end came first, merge edges that share an id, and refuse a mixture of edges and arcs.
"""

from __future__ import annotations

import io
import itertools
import re
import warnings
from collections import Counter
from typing import Any, NamedTuple
from xml.etree import ElementTree

from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.attributes import add_weights
from clcuda.cudax.graph.readers.collector import Collector
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.text import Text

_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"
_GEXF = "{http://www.gexf.net/1.2draft}"
_MEANS_ARC = ("directed", "true", "1")
_XML_ROOT = re.compile(rb"(?s)(?:\xef\xbb\xbf)?\s*(?:<[?!].*?>\s*)*?<(graphml|gexf)\b")
_GML_START = re.compile(r'(?:\s|#.*\n|\w+[ \t]+(?:"[^"]*"|[-+.\w]+))*+graph\s*\[')
_GML_TOKEN = re.compile(
    r'"[^"]*"|#.*|(?<![\w.])(?P<mantissa>[0-9]+)(?=[eE][-+]?[0-9])'
    r"|\b(?P<edge>edge)\s*\[|\bdirected\b"
)
_NUMBER, _DIRECTED = "clcuda_number", "clcuda_directed"


class _Link(NamedTuple):
    source: Any
    target: Any
    attributes: dict[Any, Any]
    is_arc: bool


def xml_format(start: bytes) -> str | None:
    """Which of the two a file that starts so is. Dropping zero bytes serves for UTF-16."""
    found = _XML_ROOT.match(start.replace(b"\0", b"").lstrip(b"\xff\xfe"))
    return found[1].decode() if found else None


def recognises_gml(text: Text) -> bool:
    return _GML_START.match(text.head[:4096]) is not None


def _networkx(format: str) -> Any:
    try:
        import networkx
    except ImportError:
        raise ImportError(f'reading {format} needs NetworkX: pip install ".[graph]"') from None
    return networkx


def _parsed(format: str, reader: str, source: Any, **options: Any) -> Any:
    networkx = _networkx(format)
    try:
        with warnings.catch_warnings(action="ignore"):  # about attributes that are not read
            return getattr(networkx, reader)(source, **options)
    except Exception as error:  # its readers let any kind out
        place = re.search(r" at \((\d+), \d+\)$", problem := str(error))
        message = f"this cannot be read as {format}: {problem}"
        raise GraphFileError(message, int(place[1]) if place else None) from None


def read_xml(
    stream: io.BufferedReader, format: str, options: Options, collector: Collector
) -> None:
    try:
        root = ElementTree.fromstring(stream.read().lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        line = getattr(error, "position", [None])[0]
        raise GraphFileError(f"the XML is damaged: {error}", line) from None
    tags = Counter(element.tag.rpartition("}")[2] for element in root.iter())
    if (count := sum(child.tag.endswith("graph") for child in root)) != 1:
        raise GraphFileError(f"the file holds {count} graphs, not one")
    is_graphml = format == "graphml"
    # Writers leave the namespace out, or name a version that NetworkX does not know.
    written, known = root.tag.removesuffix(format), _GRAPHML if is_graphml else _GEXF
    for element in root.iter():
        if "}" not in (tag := element.tag.removeprefix(written)):
            element.tag = known + tag
    are_arcs, default = _make_arcs(root, is_graphml)
    for key in root.iterfind("{*}key"):
        if key.get("for", "all") == "all":  # NetworkX would ignore its default
            key.set("for", "edge")
    data = io.BytesIO(ElementTree.tostring(root))
    if is_graphml:
        graph = _parsed("GraphML", "read_graphml", data, force_multigraph=True)
        edges = {key: (a, b, data) for a, b, key, data in graph.edges(keys=True, data=True)}
    else:
        graph = _parsed("GEXF", "read_gexf", data)
        edges = {int(data.pop("id")): (a, b, data) for a, b, data in graph.edges(data=True)}
    if len(edges) < tags["edge"] or len(graph) < tags["node"]:
        raise GraphFileError(
            f"only {len(graph):,} of the {tags['node']:,} nodes and {len(edges):,} of "
            f"the {tags['edge']:,} edges can be read: flatten nested graphs, and give each node "
            "an id of its own"
        )
    links = [_Link(*edges[number], is_arc) for number, is_arc in enumerate(are_arcs)]
    collector.directed = any(are_arcs) if links else default
    _collect(graph, links, {node: node for node in graph}, options, collector)


def _make_arcs(root: ElementTree.Element, is_graphml: bool) -> tuple[list[bool], bool]:
    """Numbers the edges and makes each an arc. Says which were, and if that was the default."""
    of_graph, of_edge = ("edgedefault", "directed") if is_graphml else ("defaultedgetype", "type")
    top = next(child for child in root if child.tag.endswith("graph"))
    default = top.get(of_graph, "undirected")
    top.set(of_graph, "directed")
    if any(node.get("id") is None for node in root.iterfind(".//{*}node")):
        raise GraphFileError("a node lacks an id")
    are_arcs = []
    for number, edge in enumerate(root.iterfind(".//{*}edge")):
        if edge.get("source") is None or edge.get("target") is None:
            raise GraphFileError(f"edge number {number + 1} lacks a source or a target")
        edge.set("id", str(number))
        are_arcs.append(edge.attrib.pop(of_edge, default).lower() in _MEANS_ARC)
        for time in ("start", "end"):  # these would pass for weights
            edge.attrib.pop(time, None)
    return are_arcs, default.lower() in _MEANS_ARC


def read_gml(text: Text, options: Options, collector: Collector) -> None:
    numbers = itertools.count()

    def rewritten(found: re.Match[str]) -> str:
        if found["mantissa"]:  # NetworkX would read 1e-07 as 1, and an attribute e of -7
            return found[0] + "."
        if found["edge"]:
            return f"{found[0]} {_NUMBER} {next(numbers)} "
        return _DIRECTED if found[0] == "directed" else "" if found[0][0] == "#" else found[0]

    whole = _GML_TOKEN.sub(rewritten, "".join(piece for _, piece in text.pieces()))
    if not (start := _GML_START.match(whole)):
        raise GraphFileError("a GML file starts with 'graph ['", 1)
    # Published files often repeat an edge without saying so, which NetworkX would refuse.
    whole = f"{start[0]} multigraph 1 directed 1 {whole[start.end() :]}"
    graph = _parsed("GML", "parse_gml", whole.split("\n"), label=None)
    default = graph.graph.get(_DIRECTED, 0)
    edges = {data.pop(_NUMBER): (a, b, data) for a, b, data in graph.edges(data=True)}
    links = [
        _Link(a, b, data, bool(data.pop(_DIRECTED, default)))
        for _, (a, b, data) in sorted(edges.items())
    ]
    collector.directed = any(link.is_arc for link in links) if links else bool(default)
    names = {node: str(label) for node, label in graph.nodes(data="label", default="")}
    if len(set(names.values()) - {""}) < len(names):
        names = {node: str(node) for node in graph}
    _collect(graph, links, names, options, collector)


def _collect(
    graph: Any, links: list[_Link], names: dict[Any, str], options: Options, collector: Collector
) -> None:
    if not names:
        raise GraphFileError("the graph has no nodes")
    if collector.directed:  # among arcs, an edge stands for an arc each way
        links += [_Link(b, a, data, True) for a, b, data, is_arc in links if not is_arc and a != b]
    lines = [0] * len(links)
    collector.add_declared(list(names.values()))
    collector.add_cells(collector.sources, [names[link.source] for link in links], lines)
    collector.add_cells(collector.targets, [names[link.target] for link in links], lines)
    defaults = graph.graph.get("edge_default")
    defaults = defaults if isinstance(defaults, dict) else {}
    add_weights([defaults | link.attributes for link in links], lines, options, collector)
