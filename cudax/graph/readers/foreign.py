"""Names the kinds of file that are not read, so that none is taken for an edge list."""

from __future__ import annotations

import re

from clcuda.cudax.graph.errors import GraphFileError

_OTHERWISE = "which is not read; save the graph as an edge list or as GraphML"
_C_COMMENTS = r"(?://.*\s*|/\*(?s:.*?)\*/\s*)*+"
_BY_BYTES = {
    rb"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    rb"(?s).{257}ustar[ \x00]": "a tar archive; unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file that it stands for",
    rb"\x80[\x02-\x05]": f"a Python pickle, {_OTHERWISE}",
    rb"\x93NUMPY": "a NumPy array; load it, and call Graph.from_edges",
    rb"\x89HDF|MATLAB [0-9]": f"an HDF5 or MATLAB file, {_OTHERWISE}",
    rb"ARROW1": "an Arrow file; load it, and call Graph.from_dataframe",
    rb"SQLite format": f"an SQLite database, {_OTHERWISE}",
    rb"nkbg00": f"NetworKit's binary format, {_OTHERWISE}",
}
_BY_TEXT = {
    r"(?i)<(\?xml|!doctype|html)": "XML or HTML, but neither GraphML nor GEXF",
    rf'(?i){_C_COMMENTS}(strict\s+)?(di)?graph\s*("[^"]*"|\w*)\s*\{{': "Graphviz's DOT",
    r'\{\s*"[^"]*"\s*:|\[\s*[\[{]': "JSON",
    r">>(graph6|sparse6|digraph6)<<": "graph6 or sparse6",
    r"(?:#.*\s*)*+LEDA\.GRAPH": "LEDA's format",
    r"(?:#.*\n)*+(?:\S+ 0\r?\n)*+\S+ [0-9]+\r?\n\S+ \{": "NetworkX's multiline adjacency list",
    r"(?i)nodedef>": "GUESS's GDF",
    r"(?i)dl\b[\s,]*n\s*[=\s]": "UCINET's DL",
    r"(?i)\*node data": "NetDraw's VNA",
    r'\(tlp "': "Tulip's TLP",
    r"@prefix |@base |<\w+:[^>\s]*> <\w+:[^>\s]*> ": "RDF",
}
_BY_SUFFIX = {
    ".g6": "graph6", ".s6": "sparse6", ".tgf": "Trivial Graph Format", ".sif": "Cytoscape's SIF",
    ".lgl": "LGL", ".rb": "Rutherford-Boeing", ".hb": "Harwell-Boeing",
}  # fmt: skip


def refuse_bytes(start: bytes) -> None:
    for magic, what in _BY_BYTES.items():
        if re.match(magic, start):
            raise GraphFileError(f"this is {what}")


def refuse_text(start: str, suffix: str) -> None:
    found = [what for magic, what in _BY_TEXT.items() if re.match(magic, start.lstrip())]
    for what in [*found, *filter(None, [_BY_SUFFIX.get(suffix)])]:
        raise GraphFileError(f"this is {what}, {_OTHERWISE}")
