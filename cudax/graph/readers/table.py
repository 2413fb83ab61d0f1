"""Reads the rows of an edge table: in bulk where a piece is regular, else one row at a time."""

from __future__ import annotations

import re
from importlib.util import find_spec

import numpy as np

from clcuda.cudax.graph.columns import names_both_ends
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.cells import (
    BLANKS,
    Row,
    WeightReader,
    is_number,
    rows,
    shown,
    whole_number,
)
from clcuda.cudax.graph.readers.collector import Collector
from clcuda.cudax.graph.readers.layout import Layout
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.text import Text, numbered

_SIZE_LINES = 2  # some files start with the numbers of vertices and of edges
BULK_FROM = 2**19
"""The size of a piece that repays importing pyarrow."""


class TableReader:
    def __init__(
        self,
        layout: Layout,
        options: Options,
        collector: Collector,
        limit: int | None = None,
        has_lone_vertices: bool = False,
    ) -> None:
        """With a `limit`, ids must be integers from 1 to that."""
        self.layout = layout
        self.options = options
        self.collector = collector
        self.limit = limit
        # Where the first column holds no vertex, a row of one cell was cut short.
        self._has_lone_vertices = has_lone_vertices and 0 in (layout.source, layout.target)
        self._lone_count = self._most_words = 0
        self._last_lone: Row | None = None
        self.weights = collector.weight_reader = WeightReader(options.decimal, layout.sep)

    def read(self, text: Text) -> None:
        if self.layout.weight is not None:
            self.collector.add_weights(np.empty(0))
        for first_line, piece in text.pieces():
            if len(piece) >= BULK_FROM and find_spec("pyarrow"):
                from clcuda.cudax.graph.readers.bulk import read_regular

                if read_regular(piece, self):
                    continue
            self._read_rows(first_line, piece)
        if self._last_lone and not len(self.collector):  # the separator is likely to be another
            self._padded(self._last_lone)
        if (
            (row := self._last_lone)
            and self._lone_count == 1
            and text.ends_in_a_line
            and row.line == text.line - 1
        ):
            doubt_lone_vertex(row.cells[0], row.line, "a row that was cut short", self.options)

    def _add_lone(self, lone: list[Row], ends: list[str], first_edge: int | None) -> None:
        """A row of one cell is a vertex, if it looks like the ids of the edges."""
        is_plain = self.layout.sep != BLANKS and not self.layout.numeric_ids
        if is_plain:
            self._most_words = max([self._most_words, *(len(end.split()) for end in ends)])
        for row in lone:
            cell = row.cells[0]
            if self.layout.numeric_ids and self.collector.ids != "str":
                is_id = whole_number(cell) is not None
            else:
                is_short = len(cell.split()) <= max(self._most_words, 1) or self.options.format
                is_id = bool(is_short) and not re.search("[\t\n,;|]", cell)
            if not is_id:
                self._padded(row)
        leading = [row for row in lone if first_edge is None or row.line < first_edge]
        is_first = not (len(self.collector) or self._lone_count or self.layout.header)
        if is_first and first_edge is not None and 0 < len(leading) <= _SIZE_LINES:
            other = "a title or a count, which skip_rows= skips"
            doubt_lone_vertex(leading[0].cells[0], leading[0].line, other, self.options)
        self._lone_count, self._last_lone = self._lone_count + len(lone), lone[-1]
        cells, lines = [row.cells[0] for row in lone], [row.line for row in lone]
        self.collector.add_cells(self.collector.implied, cells, lines)

    def _read_rows(self, first_line: int, piece: str) -> None:
        layout, collector = self.layout, self.collector
        lines: list[int] = []
        sources: list[str] = []
        targets: list[str] = []
        weights: list[str] = []
        lone: list[Row] = []
        for row in rows(numbered(first_line, piece), layout.sep, self.options.markers):
            if row.comment:
                self._check_comment(row)
                continue
            cells = row.cells
            if row.count == 1 and self._has_lone_vertices:
                lone.append(row)
                continue
            if len(cells) != layout.width:
                cells = self._padded(row)
            source, target = cells[layout.source], cells[layout.target]
            if not source or not target or "\n" in source + target or cells == layout.header:
                raise GraphFileError(self._fault(cells), row.line)
            lines.append(row.line)
            sources.append(source)
            targets.append(target)
            if layout.weight is not None:
                weights.append(cells[layout.weight])
            if layout.types is not None:
                collector.types.add(cells[layout.types])
        if lone:
            self._add_lone(lone, sources + targets, lines[0] if lines else None)
        if layout.weight is not None:
            collector.add_weights(np.array(self.weights.read(weights, lines), np.float64))
        for column, ids in ((collector.sources, sources), (collector.targets, targets)):
            if self.limit is None:
                collector.add_cells(column, ids, lines)
            else:
                collector.add_integers(column, indices(ids, lines, self.limit))

    def _padded(self, row: Row) -> list[str]:
        layout = self.layout
        if len(row.cells) < layout.width <= row.count:
            return row.cells + [""] * (layout.width - len(row.cells))
        count = min(row.count, len(row.cells)) if row.count > layout.width else row.count
        sep = "blanks" if layout.sep == BLANKS else repr(layout.sep)
        message = (
            f"{shown(layout.sep.join(row.cells))} has {count} field{'s' * (count != 1)}, "
            f"but {layout.width} are expected, separated by {sep}"
        )
        if self.limit is None:
            message += (
                "; if the row is right, see sep=, skip_rows= for a title, comments= for a note, "
                "or format='adjacency'"
            )
        raise GraphFileError(message, row.line)

    def _fault(self, cells: list[str]) -> str:
        if cells == self.layout.header:
            return "the header is repeated here; remove it, or pass header=False if it is an edge"
        if not cells[self.layout.source]:
            return "the source is missing"
        if not cells[self.layout.target]:
            return "the target is missing"
        return "a quoted id runs over the end of the line"

    def _check_comment(self, row: Row) -> None:
        """Refuses to skip what may be an edge from an id such as "#python"."""
        rest = row.cells[0].lstrip("#%/")
        if self.options.comments is not None or (
            self.layout.numeric_ids and (is_number(rest) or not is_number(row.cells[-1]))
        ):
            return
        shaped = len(row.cells) == self.layout.width and rest[:1].isalnum()
        if shaped and not names_both_ends(row.cells):
            marker = row.cells[0][0]
            raise GraphFileError(
                f"{shown(self.layout.sep.join(row.cells))} could be a comment or an edge; "
                f"pass comments={marker!r} to skip such lines, or comments='' to read them",
                row.line,
            )


def doubt_lone_vertex(cell: str, line: int, other: str, options: Options) -> None:
    if options.format is None:
        message = f"{shown(cell)} could be {other}, or a vertex with no edges; "
        raise GraphFileError(message + "for a vertex, pass format='edgelist'", line)


def indices(cells: list[str], lines: list[int], limit: int) -> Array:
    """The cells as integers from 1 to `limit`."""
    values = []
    for cell, line in zip(cells, lines, strict=True):
        simple = len(cell) < 19 and cell.isascii() and cell.isdigit()
        value = int(cell) if simple else whole_number(cell)
        if value is None or not 1 <= value <= limit:
            raise GraphFileError(f"{shown(cell)} is not a vertex from 1 to {limit}", line)
        values.append(value)
    return np.array(values, np.int64)
