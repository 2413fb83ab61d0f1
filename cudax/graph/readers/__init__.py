"""Reads graph files: finds the format, and hands the file to that format's reader."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clcuda.cudax.graph.columns import Column
from clcuda.cudax.graph.core import Graph, Rules, assemble, check_choice
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.ids import id_array
from clcuda.cudax.graph.readers import (
    dimacs,
    documents,
    edge_list,
    foreign,
    matrix_market,
    metis,
    pajek,
    parquet,
)
from clcuda.cudax.graph.readers.collector import Collector
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.text import Text, open_bytes

_TEXT_READERS = {
    "edgelist": edge_list.read,
    "adjacency": edge_list.read_adjacency,
    "mtx": matrix_market.read,
    "metis": metis.read,
    "gml": documents.read_gml,
    "pajek": pajek.read,
    "dimacs": dimacs.read,
}
_XML = ("graphml", "gexf")
_RECOGNISERS = {
    "mtx": matrix_market.recognises,
    "gml": documents.recognises_gml,
    "pajek": pajek.recognises,
    "dimacs": dimacs.recognises,
}
_SUFFIXES = {".graph": "metis", ".metis": "metis", ".adjlist": "adjacency", ".gml": "gml"}
_START = 1 << 14  # how much of a file tells its format
_COMPRESSED = (".gz", ".bz2", ".xz")


def read(
    path: str | os.PathLike[str],
    directed: bool | None = None,
    *,
    format: str | None = None,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    vertices: Any = None,
    ids: str | None = None,
    duplicates: str | None = None,
    self_loops: str = "keep",
    sep: str | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    comments: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Graph:
    """Reads an edge list, or a file in one of the usual graph formats, compressed or not.

    An option left at None is worked out from the file. Where the file allows two readings,
    `GraphFileError` names the option that settles it. The graph is undirected unless the file or
    `directed` says otherwise. `progress` is called with the bytes read and the file's size.
    """
    check_choice("directed", directed, None, True, False)
    rules = Rules(duplicates, self_loops)
    options = Options(source, target, weight, sep, header, skip_rows, comments, decimal, format)
    with collected(path, options, vertices, ids, encoding, progress) as collector:
        directed = collector.direction() if directed is None else directed
        return assemble(*collector.finish(bool(directed)), directed, rules, from_file=True)


@contextmanager
def collected(
    path: str | os.PathLike[str],
    options: Options,
    vertices: Any = None,
    ids: str | None = None,
    encoding: str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Iterator[Collector]:
    """What a file holds. A `ValueError` that is raised meanwhile becomes that file's error."""
    check_choice("format", options.format, None, *_TEXT_READERS, *_XML, "parquet")
    check_choice("ids", ids, None, "int", "str")
    path = Path(path).expanduser()
    name = path.stem if path.suffix.lower() in _COMPRESSED else path.name
    suffix = Path(name).suffix.lower()
    if vertices is None and suffix == ".e":
        beside = [path.with_name(name[:-1] + "v" + end) for end in ("", *_COMPRESSED)]
        vertices = next(filter(Path.is_file, beside), None)

    collector = Collector(ids)
    if isinstance(vertices, str | os.PathLike):
        with open_bytes(Path(vertices).expanduser(), None) as stream:
            edge_list.read_vertices(Text(stream, encoding), options, collector)
    elif vertices is not None:
        collector.list_given(id_array(vertices, "vertices"))

    with open_bytes(path, progress) as stream:
        format = options.format or documents.xml_format(stream.peek(_START)[:_START])
        if format == "parquet" or (format is None and parquet.recognises(stream)):
            parquet.read(stream, options, collector)
        elif format in _XML:
            documents.read_xml(stream, format, options, collector)
        else:
            text = Text(stream, encoding)
            text.skip_to(options.skip_rows + 1)
            _TEXT_READERS[format or _text_format(text, suffix)](text, options, collector)
        try:
            yield collector
        except GraphFileError:
            raise
        except ValueError as error:
            raise GraphFileError(str(error)) from None


def _text_format(text: Text, suffix: str) -> str:
    for format, recognises in _RECOGNISERS.items():
        if recognises(text):
            return format
    foreign.refuse_text(text.head[:_START], suffix)
    if suffix == ".mtx":
        matrix_market.refuse_headless(text)
    return _SUFFIXES.get(suffix, "edgelist")
