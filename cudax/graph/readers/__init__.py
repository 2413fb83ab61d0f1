"""Reads graph files: finds the format, and hands the file to that format's reader."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clcuda.cudax.graph.columns import Column, stated_direction
from clcuda.cudax.graph.core import Graph, Rules, assemble, check_choice
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.ids import id_array
from clcuda.cudax.graph.readers import edge_list, matrix_market, metis, parquet
from clcuda.cudax.graph.readers.collector import Collector
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.text import Text, open_bytes

_TEXT_READERS = {
    "edgelist": edge_list.read,
    "adjacency": edge_list.read_adjacency,
    "mtx": matrix_market.read,
    "metis": metis.read,
}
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
    """Reads an edge list, or a Matrix Market, METIS or Parquet file, compressed or not.

    An option left at None is worked out from the file. Where the file allows two readings,
    `GraphFileError` names the option that settles it. The graph is undirected unless the file or
    `directed` says otherwise. `progress` is called with the bytes read and the file's size.
    """
    check_choice("directed", directed, None, True, False)
    check_choice("format", format, None, *_TEXT_READERS, "parquet")
    check_choice("ids", ids, None, "int", "str")
    rules = Rules(duplicates, self_loops)
    options = Options(source, target, weight, sep, header, skip_rows, comments, decimal, format)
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
        if format == "parquet" or (format is None and parquet.recognises(stream)):
            parquet.read(stream, options, collector)
        else:
            text = Text(stream, encoding)
            text.skip_to(skip_rows + 1)
            if format is None and matrix_market.recognises(text):
                format = "mtx"
            elif format is None and suffix in (".graph", ".metis"):
                format = "metis"
            elif format is None and suffix == ".adjlist":
                format = "adjacency"
            elif format is None and suffix == ".mtx":
                matrix_market.refuse_headless(text)
            _TEXT_READERS[format or "edgelist"](text, options, collector)
        try:
            if directed is None:
                stated = stated_direction(collector.types)
                directed = collector.directed if stated is None else stated
            return assemble(*collector.finish(bool(directed)), directed, rules, from_file=True)
        except GraphFileError:
            raise
        except ValueError as error:
            raise GraphFileError(str(error)) from None
