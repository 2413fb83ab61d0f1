"""Reads GraphML, GEXF and GML through NetworkX, and checks that it has dropped no edge."""

from __future__ import annotations

import io
import re
import warnings
from collections import Counter
from typing import Any
from xml.etree import ElementTree

from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.attributes import add_weights
from clcuda.cudax.graph.readers.collector import Collector
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.text import Text

_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"
_XML_ROOT = re.compile(rb"(?s)(?:\xef\xbb\xbf)?\s*(?:<[?!].*?>\s*)*?<(graphml|gexf)\b")
_GML_START = re.compile(r'(?:\s|#.*\n|\w+[ \t]+(?:"[^"]*"|[-+.\w]+))*+graph\s*\[')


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
    for number, edge in enumerate(root.iterfind(".//{*}edge")):
        edge.set("id", str(number))  # NetworkX would merge parallel edges that share one
    for element in root.iter() if format == "graphml" else ():  # many writers leave it out
        element.tag = element.tag if "}" in element.tag else _GRAPHML + element.tag
    data = io.BytesIO(ElementTree.tostring(root))
    if format == "graphml":
        graph = _parsed("GraphML", "read_graphml", data, force_multigraph=True)
    else:
        graph = _parsed("GEXF", "read_gexf", data)
    if graph.number_of_edges() < tags["edge"] or len(graph) < tags["node"]:
        raise GraphFileError(
            f"only {len(graph):,} of the {tags['node']:,} nodes and {graph.number_of_edges():,} of "
            f"the {tags['edge']:,} edges can be read: flatten nested graphs, and give each node "
            "an id of its own"
        )
    _collect(graph, {node: node for node in graph}, options, collector)


def read_gml(text: Text, options: Options, collector: Collector) -> None:
    """Published files often repeat an edge without saying so, which NetworkX would refuse."""
    whole = "".join(piece for _, piece in text.pieces())
    if start := _GML_START.match(whole):
        whole = f"{start[0]} multigraph 1 {whole[start.end() :]}"
    graph = _parsed("GML", "parse_gml", whole.split("\n"), label=None)
    labels = {node: str(label) for node, label in graph.nodes(data="label", default="")}
    are_names = len(set(labels.values()) - {""}) == len(labels)
    _collect(
        graph, labels if are_names else {node: str(node) for node in graph}, options, collector
    )


def _collect(graph: Any, names: dict[Any, str], options: Options, collector: Collector) -> None:
    edges = list(graph.edges(data=True))
    if None in names or not names:
        raise GraphFileError("a node or an edge lacks an id" if names else "the graph has no nodes")
    lines = [0] * len(edges)
    collector.add_declared(list(names.values()))
    for side, column in enumerate((collector.sources, collector.targets)):
        collector.add_cells(column, [names[edge[side]] for edge in edges], lines)
    defaults = graph.graph.get("edge_default")
    defaults = defaults if isinstance(defaults, dict) else {}
    add_weights([defaults | data for _, _, data in edges], lines, options, collector)
    collector.directed = graph.is_directed()
