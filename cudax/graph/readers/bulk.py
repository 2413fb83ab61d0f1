"""Parses a regular piece of a table with pyarrow, leaving anything doubtful to the row reader."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.readers.cells import BLANKS, PADDING

if TYPE_CHECKING:
    from clcuda.cudax.graph.readers.table import TableReader


class _IrregularError(Exception):
    pass


def read_regular(piece: str, reader: TableReader) -> bool:
    """Adds all of the piece's edges to the reader's collector, or none and answers False."""
    layout, collector = reader.layout, reader.collector
    if not layout.sep.isascii() or ('"' in piece and not _has_plain_quotes(piece, layout.sep)):
        return False
    try:
        columns = _columns(piece, layout.sep, layout.width)
        if _has_comments(piece, columns[0], reader.options.markers):
            return False
        ends = [_ids(columns[at], at, reader) for at in (layout.source, layout.target)]
        if layout.weight is not None:
            collector.add_weights(_weights(columns[layout.weight], reader))
    except (pa.ArrowInvalid, _IrregularError):
        return False
    if layout.types is not None:
        collector.types.update(columns[layout.types].unique().to_pylist())
    for column, values in zip((collector.sources, collector.targets), ends, strict=True):
        if isinstance(values, np.ndarray):
            collector.add_integers(column, values)
        else:
            collector.add_texts(column, values)
    return True


def _columns(piece: str, sep: str, width: int) -> list[Any]:
    if sep == BLANKS:
        piece = piece.replace("\t", " ").lstrip(" ")
        while "  " in piece:
            piece = piece.replace("  ", " ")
        piece = piece.replace(" \n", "\n").replace("\n ", "\n")
    data = piece.encode()
    names = [str(at) for at in range(width)]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=sep, quote_char='"' * ('"' in piece) or False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = [column.combine_chunks() for column in table.columns]
    if any(blank in piece for blank in PADDING if blank != sep):
        columns = [pc.utf8_trim(column, PADDING) for column in columns]
    if '"' in piece and len(table) != piece.count("\n"):  # a cell may hold a line break
        raise _IrregularError
    if not len(table) or (sep == BLANKS and not all(map(_is_filled, columns))):
        raise _IrregularError
    return columns


def _is_filled(column: Any) -> bool:
    return bool(pc.min(pc.binary_length(column)).as_py())


def _ids(column: Any, at: int, reader: TableReader) -> Any:
    """A NumPy array of integers, or the column itself."""
    collector, header = reader.collector, reader.layout.header
    are_names = collector.names is not None or not reader.layout.numeric_ids
    if not are_names or collector.ids == "int" or reader.limit is not None:
        integers = column.cast(pa.int64())
        values = np.from_dlpack(integers)
        if not integers.cast(pa.string()).equals(column):  # such as 007
            raise _IrregularError
        if reader.limit is not None and (values.min() < 1 or values.max() > reader.limit):
            raise _IrregularError
        if header and header[at].lstrip("-").isdigit():
            raise _IrregularError
        return values
    if not _is_filled(column) or (header and pc.any(pc.equal(column, header[at])).as_py()):
        raise _IrregularError
    return column


def _has_comments(piece: str, first: Any, markers: tuple[str, ...]) -> bool:
    if "#" in piece and re.search(r"\s#", piece):  # a remark may follow a row
        return True
    return any(x in piece and pc.any(pc.starts_with(first, x)).as_py() for x in markers)


def _has_plain_quotes(piece: str, sep: str) -> bool:
    """Whether each quote opens or closes a whole cell, where Arrow and `csv` agree."""
    opening = piece.count(f'{sep}"') + piece.count('\n"') + piece.startswith('"')
    closing = piece.count(f'"{sep}') + piece.count('"\n')
    return sep != BLANKS and 2 * opening == 2 * closing == piece.count('"')


def _weights(column: Any, reader: TableReader) -> Array:
    mark = reader.weights.mark
    dotted = mark != "." and pc.any(pc.match_substring(column, ".")).as_py()
    if dotted and (mark == "," or reader.layout.sep == ";"):
        raise _IrregularError
    if mark == ",":
        column = pc.replace_substring(column, ",", ".")
    weights: Array = np.from_dlpack(column.cast(pa.float64()))
    if not np.isfinite(weights).all():
        raise _IrregularError
    if dotted:
        reader.weights.mark = "."
    return weights
