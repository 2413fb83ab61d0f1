"""Gathers a file's edges in compact arrays, and decides whether its ids are integers."""

from __future__ import annotations

import contextlib
import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from clcuda.cudax.graph.columns import stated_direction
from clcuda.cudax.graph.csr import Array, Edges, slices
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.ids import MAX_VERTICES, VertexIds, id_array, number
from clcuda.cudax.graph.readers.cells import (
    PLAIN_INTEGER,
    SPREADSHEET_ERROR,
    WeightReader,
    is_number,
    is_whole_float,
    shown,
    whole_number,
)
from clcuda.cudax.graph.readers.layout import Layout
from clcuda.cudax.graph.readers.names import Names

_DIGITS = re.compile("-?[0-9]+")
_FREE_VERTICES = 2**24
_LINES_KEPT = 1000
_STRAY_WORDS = 20
_LEAST_WAITING, _WAITING_A_NAME = 1 << 21, 4


class Growing:
    """An array that is appended to in place, and widened only when its values need it."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._array: Array = np.empty(0, dtype)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def extend(self, values: Array) -> None:
        narrow = values.astype(self._array.dtype) if values.dtype.kind in "iu" else values
        if narrow.dtype != self._array.dtype or not np.array_equal(narrow, values):
            self._array = self._array.astype(np.promote_types(self._array.dtype, values.dtype))
        stop = self._length + len(values)
        if stop > len(self._array):
            self._array.resize(stop + stop // 8, refcheck=False)
        self._array[self._length : stop] = values
        self._length = stop

    def take(self) -> Array:
        """All that was appended; this is then empty."""
        array, self._array = self._array, np.empty(0, self._array.dtype)
        array.resize(self._length, refcheck=False)
        self._length = 0
        return array


class Collector:
    """Ids are stored as integers until one is not; from then on, as numbers of distinct texts."""

    def __init__(self, ids: str | None) -> None:
        self.ids = ids
        self.sources, self.targets = Growing(np.int32), Growing(np.int32)
        self.listed, self.implied = Growing(np.int32), Growing(np.int32)
        self.weights: Growing | None = None
        self.directed: bool | None = None
        self.types: set[str] = set()
        """The values of a column of edge types."""
        self.mirror: int | None = None
        """Where the file holds one triangle of a matrix, the sign of the other."""
        self.layout: Layout | None = None
        """An edge list's columns."""
        self.weight_reader: WeightReader | None = None
        """What knows the file's decimal mark."""
        self.names = Names() if ids == "str" else None
        self._waiting: list[tuple[Growing, Any]] = []  # Arrow arrays that are yet to be numbered
        self._waiting_count = 0
        self._first_lines: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.sources) + sum(
            len(x) for column, x in self._waiting if column is self.sources
        )

    def add_integers(self, column: Growing, values: Array) -> None:
        if self.names is None and values.dtype == np.uint64 and values.max(initial=0) >= 2**63:
            self._turn_to_names()
        if self.names is None:
            column.extend(values.astype(np.int64, copy=False))
            return
        for part in slices(len(values)):
            distinct, which = np.unique(values[part], return_inverse=True)
            self.add_coded(column, list(map(str, distinct.tolist())), which)

    def add_coded(self, column: Growing, distinct: list[str], which: Array) -> None:
        column.extend(self._codes(distinct)[which])

    def add_texts(self, column: Growing, texts: Any) -> None:
        """Adds an Arrow array of strings. Many are numbered at once."""
        if not len(texts):
            return
        names = self.names or self._turn_to_names()
        self._waiting.append((column, texts))
        self._waiting_count += len(texts)
        if self._waiting_count >= max(_LEAST_WAITING, _WAITING_A_NAME * len(names.texts)):
            self._number_waiting()

    def _number_waiting(self) -> None:
        waiting, self._waiting, self._waiting_count = self._waiting, [], 0
        if waiting and self.names:
            codes = self.names.of_columns([texts for _, texts in waiting])
            for (column, _), numbered in zip(waiting, codes, strict=True):
                column.extend(numbered)

    def add_declared(self, names: list[str]) -> None:
        """The vertices that a file lists before its edges. No rule about damaged ids applies."""
        if self.ids is None and not all(map(PLAIN_INTEGER.fullmatch, names)):
            self.ids = "str"
        self.add_cells(self.implied if len(self.listed) else self.listed, names, [0] * len(names))

    def add_cells(self, column: Growing, cells: Sequence[str], lines: Sequence[int]) -> None:
        plain = self.ids != "str" and all(map(PLAIN_INTEGER.fullmatch, cells))
        if self.ids == "int" and not plain:
            cells, plain = list(map(str, map(self._integer, cells, lines))), True
        if plain and self.names is None:
            with contextlib.suppress(OverflowError):
                column.extend(np.fromiter(map(int, cells), np.int64, len(cells)))
                return
        for cell, line in zip(cells, lines, strict=True):
            if len(self._first_lines) >= _LINES_KEPT:
                break
            if not _DIGITS.fullmatch(cell):
                self._first_lines[cell] = min(line, self._first_lines.get(cell, line))
        column.extend(self._codes(cells))

    def add_weights(self, weights: Array) -> None:
        if self.weights is None:
            self.weights = Growing(weights.dtype.type)
        self.weights.extend(weights)

    def list_given(self, vertices: Array) -> None:
        """Takes the user's own list of vertices, whose type the file's ids must then have."""
        if vertices.dtype.kind != "O":
            self.add_integers(self.listed, vertices)
        elif (kinds := set(map(type, vertices))) in ({str}, {int}):
            self.ids = self.ids or kinds.pop().__name__
            self.add_cells(self.listed, list(map(str, vertices)), [0] * len(vertices))
        else:
            raise TypeError("the vertices of a file's graph must be all integers or all strings")

    def imply(self, count: int, line: int, prefix: str = "") -> None:
        """Adds the vertices 1..count that the header on `line` promises, once edges are read."""
        if count > max(_FREE_VERTICES + 4 * len(self), len(self.listed)):
            raise GraphFileError(
                f"the header promises {count:,} vertices for only {len(self):,} edges; if that "
                f"is right, say so with vertices={'' if prefix else f'range(1, {count + 1})'}",
                line,
            )
        if prefix:
            self.implied.extend(self._codes([f"{prefix}{at + 1}" for at in range(count)]))
        else:
            self.add_integers(self.implied, np.arange(1, count + 1))

    def direction(self) -> bool | None:
        """Whether the file says that it is directed, or None if it does not say."""
        stated = stated_direction(self.types)
        return self.directed if stated is None else stated

    def uses(self, name: str) -> int:
        """How many edge ends are `name`, which is no integer."""
        self._number_waiting()
        texts = self.names.texts if self.names else []
        code = texts.index(name) if name in texts else -1
        total = 0
        for column in (self.sources, self.targets, self.listed):
            column.extend(values := column.take())
            total += int(np.count_nonzero(values == code))
        return total

    @staticmethod
    def _integer(cell: str, line: int) -> int:
        if (value := whole_number(cell)) is None:
            raise GraphFileError(f"the id {shown(cell)} is not an integer", line or None)
        return value

    def _turn_to_names(self) -> Names:
        if self.names is None:
            self.names = Names()
            for column in (self.sources, self.targets, self.listed, self.implied):
                self.add_integers(column, column.take())
        return self.names

    def _codes(self, cells: Sequence[str]) -> Array:
        self._number_waiting()
        return self._turn_to_names().of_cells(cells)

    def _typed(self, texts: list[str]) -> list[Any]:
        """The ids that the texts stand for; refuses texts that look like damaged integers."""
        if self.ids == "str":
            return texts
        if all(map(PLAIN_INTEGER.fullmatch, texts)):
            return list(map(int, texts))
        if all(PLAIN_INTEGER.fullmatch(text) or is_whole_float(text) for text in texts):
            return list(map(whole_number, texts))
        odd = [text for text in texts if text > ":" or not _DIGITS.fullmatch(text)]
        if errors := [x for x in odd if x[:1] == "#" and SPREADSHEET_ERROR.fullmatch(x)]:
            odd, problem = errors, "is a spreadsheet's error"
            remedy = "mend the cell, or pass ids='str' if it is an id"
        elif odd and all(map(is_number, odd)) and odd[0][-1].isdigit():
            problem = "looks like a number, but is no plain integer"
            remedy = "ids='str' keeps ids as they are written; ids='int' reads 7.0 as 7"
        elif 0 < len(odd) <= min(_STRAY_WORDS, (len(texts) - len(odd)) // 10):
            problem = "is text, while nearly all ids are integers"
            remedy = "mend or skip the row, or pass ids='str' if it is an id"
        else:
            _warn_of_twins(odd)
            return texts
        line = self._first_lines.get(odd[0])
        raise GraphFileError(f"the id {shown(odd[0])} {problem}; {remedy}", line)

    def finish(self, directed: bool) -> tuple[VertexIds, Edges]:
        self._number_waiting()
        ends = [self.sources.take(), self.targets.take(), self.implied.take()]
        listed = self.listed.take() if len(self.listed) else None
        if self.names is None:
            ids, ends = number(ends, listed)
            if ids.array.dtype != np.int64:
                ids = VertexIds(ids.array.astype(np.int64))
        else:
            typed = self._typed(self.names.texts)
            if typed is self.names.texts and listed is None:  # distinct, so they need only sorting
                order, position = self.names.ascending(), np.empty(len(typed), np.int32)
                position[order] = np.arange(len(order))
                ids = VertexIds(np.fromiter(typed, object, len(typed))[order])
            else:
                names = id_array(typed, "ids")
                ids, (position,) = number([names], None if listed is None else names[listed])
            self.names = None
            for side in (0, 1):
                ends[side] = position[ends[side]]
        edges = Edges(ends[:2], None if self.weights is None else self.weights.take())
        del ends
        if directed and self.mirror is not None:
            _add_opposites(edges, self.mirror)
        elif self.mirror == -1:
            raise GraphFileError("a skew-symmetric matrix is no undirected graph")
        return ids, edges


def _warn_of_twins(texts: list[str]) -> None:
    """Ids are kept as written, even two that differ only in how an accent is encoded."""
    seen: dict[str, str] = {}
    for text in texts:
        if not text.isascii():
            twin = seen.setdefault(unicodedata.normalize("NFC", text), text)
            if twin != text:
                message = f"the ids {twin!a} and {text!a} look the same, but are two vertices"
                warnings.warn(message, stacklevel=5)
                return


def _add_opposites(edges: Edges, sign: int) -> None:
    sources, targets = edges.ends
    proper = sources != targets
    edges.ends = [
        np.concatenate([sources, targets[proper]]),
        np.concatenate([targets, sources[proper]]),
    ]
    if edges.weights is not None:
        edges.weights = np.concatenate([edges.weights, sign * edges.weights[proper]])


def check_promise(vertices: int, line: int) -> None:
    if vertices > MAX_VERTICES:
        raise GraphFileError(
            f"the header promises {vertices:,} vertices; the limit is {MAX_VERTICES:,}", line
        )
