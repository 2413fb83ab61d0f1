"""Reads Matrix Market files. The vertices are the row numbers, from 1 as in the file."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.cells import BLANKS, PADDING, Row, WeightReader, rows, whole_number
from clcuda.cudax.graph.readers.collector import Collector, Growing, check_promise
from clcuda.cudax.graph.readers.layout import Layout, find_separator
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.table import TableReader
from clcuda.cudax.graph.readers.text import Text, numbered

_BANNER = re.compile(r'[ \t"]*%%?MatrixMarket\b(.*)', re.I)
_MIRRORS = {"general": None, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


def _banner(text: Text) -> tuple[int, list[str]] | None:
    """The banner's line and words. Blank rows, comments and a title may have got above it."""
    for number, line in text.peek():
        if banner := _BANNER.match(line):
            return number, re.findall(r"[\w-]+", banner[1].lower())
        if line.lstrip(PADDING + '"')[:1].isdigit() or number > text.line + 20:
            break
    return None


def recognises(text: Text) -> bool:
    return _banner(text) is not None


def refuse_headless(text: Text) -> None:
    """A .mtx file with no banner may be an edge list, unless it starts with a matrix's sizes."""
    for number, line in text.peek():
        if re.fullmatch(r"\s*([0-9]+)\s+\1\s+[0-9]+\s*", line):
            raise GraphFileError(
                "this looks like a matrix's sizes, but the %%MatrixMarket line is missing; "
                "restore it, or pass format='edgelist' if this is an edge",
                number,
            )
        if line.lstrip()[:1].isdigit() or number > text.line + 1000:
            return


def read(text: Text, options: Options, collector: Collector) -> None:
    if (banner := _banner(text)) is None:
        raise GraphFileError("a Matrix Market file starts with %%MatrixMarket", text.line)
    line, words = banner
    if len(words) < 4 or words[0] != "matrix" or words[1] not in ("coordinate", "array"):
        raise GraphFileError("expected 'matrix coordinate' or 'matrix array', and two words", line)
    _, storage, field, symmetry = words[:4]
    if field not in ("real", "double", "integer", "pattern"):
        raise GraphFileError(f"a matrix of {field} entries cannot be a graph's weights", line)
    if symmetry not in _MIRRORS:
        raise GraphFileError(f"the symmetry {symmetry!r} is none of {', '.join(_MIRRORS)}", line)
    if field == "pattern" and options.weight not in (None, False):
        raise GraphFileError("a pattern matrix has no weights", line)
    collector.mirror = _MIRRORS[symmetry]
    collector.directed = collector.mirror != 1
    text.skip_to(line + 1)
    options = replace(options, comments="% #")
    sep = find_separator(text, options) if storage == "coordinate" else options.sep or BLANKS
    sizes = next((row for row in rows(text.peek(), sep, options.markers) if not row.comment), None)
    if sizes is None:
        raise GraphFileError("the line with the matrix's sizes is missing", text.line)
    count, promised = _sizes(sizes, storage, collector.mirror)
    text.skip_to(sizes.line + 1)
    if storage == "array":
        found = _read_dense(text, options, collector, count, promised)
    else:
        layout = Layout(sep, 2 if field == "pattern" else 3)
        layout.weight = None if field == "pattern" or options.weight is False else 2
        TableReader(layout, options, collector, limit=count).read(text)
        found = len(collector)
    if found != promised:
        message = f"the header promises {promised:,} entries, but the file holds {found:,}"
        raise GraphFileError(message, sizes.line)
    collector.imply(count, sizes.line)


def _sizes(row: Row, storage: str, mirror: int | None) -> tuple[int, int]:
    """The numbers of vertices and of entries."""
    sizes = [size for size in map(whole_number, row.cells) if size is not None and size >= 0]
    if not len(sizes) == len(row.cells) == (2 if storage == "array" else 3):
        wanted = "rows and columns" if storage == "array" else "rows, columns and entries"
        raise GraphFileError(f"expected the numbers of {wanted}", row.line)
    count = sizes[0]
    check_promise(max(sizes[:2]), row.line)
    if count != sizes[1]:
        message = f"an adjacency matrix is square, but this is {count} by {sizes[1]}"
        raise GraphFileError(message, row.line)
    if storage == "coordinate":
        return count, sizes[2]
    return count, count * count if mirror is None else count * (count + mirror) // 2


def _read_dense(text: Text, options: Options, collector: Collector, count: int, size: int) -> int:
    """Takes the entries that are not zero as edges; answers how many entries there are."""
    reader = collector.weight_reader = WeightReader(options.decimal, BLANKS)
    entries = Growing(np.float64)
    for first_line, piece in text.pieces():
        table = rows(numbered(first_line, piece), BLANKS, options.markers)
        cells = [(cell, row.line) for row in table if not row.comment for cell in row.cells]
        entries.extend(np.array(reader.read([c for c, _ in cells], [n for _, n in cells])))
    values = entries.take()
    if len(values) == size:
        filled = np.flatnonzero(values)
        if collector.mirror is None:
            columns, lines = np.divmod(filled, max(count, 1))
        else:
            columns, lines = (end[filled] for end in np.triu_indices(count, collector.mirror < 0))
        collector.add_integers(collector.sources, lines + 1)
        collector.add_integers(collector.targets, columns + 1)
        if options.weight is not False:
            collector.add_weights(values[filled])
    return len(values)
