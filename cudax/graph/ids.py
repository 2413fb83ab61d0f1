"""Maps the user's vertex ids to positions 0..n-1 and back."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.cudax.graph.csr import Array, slices
from clcuda.cudax.graph.errors import UnknownVertexError
from clcuda.lang.lazy import cached_property

MAX_VERTICES = 2**31 - 1
_EXACT_FLOATS = 2**53


class VertexIds:
    """The distinct ids of a graph, in vertex order: an array of integers or of objects."""

    def __init__(self, array: Array) -> None:
        check_count(len(array))
        array.flags.writeable = False
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        for part in slices(len(self.array)):
            yield from self.array[part].tolist()

    def __getitem__(self, position: int) -> Any:
        return self.array.item(position)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return dict(zip(self, range(len(self)), strict=True))

    @cached_property
    def _run(self) -> range | None:
        """The ids as a range, where they are consecutive integers."""
        ids = self.array
        if self._ascending and self[-1] - self[0] == len(ids) - 1:
            return range(self[0], self[-1] + 1)
        return None

    @cached_property
    def _ascending(self) -> bool:
        ids = self.array
        return ids.dtype.kind in "iu" and len(ids) > 0 and bool((ids[1:] > ids[:-1]).all())

    def find(self, vertex: object) -> int:
        """The position of `vertex`, or -1."""
        if self._ascending and isinstance(vertex, int | np.integer):
            number = int(vertex)
            if self._run is not None:
                return number - self._run.start if number in self._run else -1
            if not self[0] <= number <= self[-1]:
                return -1
            position = int(self.array.searchsorted(self.array.dtype.type(number)))
            return position if self[position] == number else -1
        try:
            return self._positions.get(vertex, -1)
        except TypeError:
            return -1

    def position(self, vertex: object, role: str = "vertex") -> int:
        """The position of `vertex`; `role` says in the error what the caller wanted it for."""
        position = self.find(vertex)
        if position >= 0:
            return position
        message = f"{role} {vertex!r} is not in the graph"
        twin: object = str(vertex)
        if isinstance(vertex, str):
            with contextlib.suppress(ValueError):
                twin = int(vertex)
        if self.find(twin) >= 0:
            message += f"; {twin!r} is"
        raise UnknownVertexError(message)

    def positions(self, vertices: Iterable[Any], role: str = "vertex") -> NDArray[np.int32]:
        if isinstance(vertices, np.ndarray):
            ids = self.array
            if self._ascending and np.result_type(ids, vertices).kind in "iu":
                if self._run is None:
                    found = ids.searchsorted(vertices)
                else:
                    found = np.subtract(vertices, ids[0], dtype=np.int64, casting="unsafe")
                if (ids.take(found, mode="clip") == vertices).all():
                    return found.astype(np.int32)
            vertices = vertices.tolist()
        return np.fromiter((self.position(vertex, role) for vertex in vertices), np.int32)

    def chosen(self, vertices: Any, name: str, role: str = "vertex") -> NDArray[np.int32]:
        """The positions of the ids that an argument lists. A mask would pass for 0 and 1."""
        listed = list(vertices) if isinstance(vertices, Iterator) else vertices
        ids = id_array(listed, name)
        is_mask = len(ids) and all(isinstance(x, bool | np.bool_) for x in _items(listed))
        if is_mask and not any(isinstance(x, bool) for x in self.array):
            raise TypeError(f"{name} takes ids, not a mask: pass graph.vertices[mask]")
        return self.positions(ids, role)


def _items(values: Any) -> Any:
    return np.asarray(values) if hasattr(values, "__array__") else values


def check_count(count: int) -> None:
    if count > MAX_VERTICES:
        raise ValueError(f"{count:,} vertices are more than the limit of {MAX_VERTICES:,}")


def id_array(values: Any, name: str) -> Array:
    """`values` as an array of integers if all are integers, else of the objects themselves."""
    if isinstance(values, str | bytes) or not (
        isinstance(values, Iterable) or hasattr(values, "__array__")
    ):
        raise TypeError(f"{name} must be a sequence of ids, not {type(values).__name__}")
    if isinstance(values, range):
        check_count(len(values))
        if max(abs(values.start), abs(values.stop)) < 2**62:
            return np.arange(values.start, values.stop, values.step, dtype=np.int64)
    if np.ma.is_masked(values):
        raise _missing(name, int(np.argmax(np.ma.getmaskarray(values))))
    if not hasattr(values, "__array__"):
        return _from_objects(list(values), name)
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not shape {array.shape}")
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "f":
        return _from_floats(array, name)
    return _from_objects(array.tolist(), name)


def _missing(name: str, position: int) -> ValueError:
    return ValueError(f"{name}[{position}] is a missing value, not an id")


def _from_floats(array: Array, name: str) -> Array:
    if np.isnan(array).any():
        raise _missing(name, int(np.argmax(np.isnan(array))))
    exact = min(2 ** (np.finfo(array.dtype).nmant + 1), _EXACT_FLOATS)
    inexact = (array != np.floor(array)) | (np.abs(array) >= exact)
    if inexact.any():
        at = int(np.argmax(inexact))
        raise ValueError(f"{name}[{at}] is {array[at]}, which is no exact integer or string id")
    return array.astype(np.int64)


def _from_objects(values: list[Any], name: str) -> Array:
    kinds = set(map(type, values))
    if any(issubclass(kind, np.generic) for kind in kinds):
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
        kinds = set(map(type, values))
    if kinds <= {int}:
        for dtype in (np.int64, np.uint64):
            with contextlib.suppress(OverflowError):
                return np.array(values, dtype)
    elif kinds != {str}:
        for position, value in enumerate(values):
            if value is None or type(value).__name__ == "NAType" or _is_nan(value):
                raise _missing(name, position)
            if not isinstance(value, Hashable):
                raise TypeError(f"{name}[{position}] is a {type(value).__name__}: ids must hash")
    return np.fromiter(values, object, len(values))


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and value != value


def number(ends: list[Array], listed: Array | None) -> tuple[VertexIds, list[Array]]:
    """Numbers the ids in `ends`: those `listed` come first, then the rest in ascending order.

    Empties `ends`, so that each array is freed once it is translated.
    """
    if listed is not None:
        ends.append(listed)
    dtype = _common_type(ends)
    ids, columns = _number_objects(ends) if dtype.kind == "O" else _number_integers(ends, dtype)
    if listed is None:
        return VertexIds(ids), columns
    first = columns.pop()
    uses = np.bincount(first, minlength=len(ids))
    if uses.max(initial=0) > 1:
        raise ValueError(f"vertices lists {ids.item(int(uses.argmax()))!r} more than once")
    order = np.concatenate([first, np.flatnonzero(uses == 0)])
    if (order[1:] < order[:-1]).any():
        moved = np.empty(len(ids), np.int32)
        moved[order] = np.arange(len(ids), dtype=np.int32)
        for column in columns:
            for part in slices(len(column)):
                column[part] = moved[column[part]]
    return VertexIds(ids[order]), columns


def _common_type(arrays: list[Array]) -> np.dtype[Any]:
    filled = [array for array in arrays if len(array)] or arrays
    dtype = np.result_type(*filled)
    if dtype.kind == "f":  # what NumPy makes of uint64 beside a signed type
        if max(int(array.max(initial=0)) for array in filled) < 2**63:
            return np.dtype(np.int64)
        return np.dtype(np.uint64 if min(a.min(initial=0) for a in filled) >= 0 else object)
    return dtype


def _number_objects(ends: list[Array]) -> tuple[Array, list[Array]]:
    seen: dict[Hashable, None] = {}
    for end in ends:
        seen.update(dict.fromkeys(end.tolist()))
    ids: list[Any] = list(seen)
    with contextlib.suppress(TypeError):  # ids that have no order stay as they were met
        ids = sorted(ids)
    position = dict(zip(ids, range(len(ids)), strict=True)).__getitem__
    columns = [np.fromiter(map(position, end.tolist()), np.int32, len(end)) for end in ends]
    ends.clear()
    return np.fromiter(ids, object, len(ids)), columns


def _number_integers(ends: list[Array], dtype: np.dtype[Any]) -> tuple[Array, list[Array]]:
    low = min((int(end.min()) for end in ends if len(end)), default=0)
    high = max((int(end.max()) for end in ends if len(end)), default=-1)
    if high < 2**63 and high - low < min(sum(map(len, ends)) + 2**16, MAX_VERTICES):
        present = np.zeros(high - low + 1, bool)
        for end in ends:
            for part in slices(len(end)):
                present[end[part].astype(np.int64) - low] = True
        ids = (np.flatnonzero(present) + low).astype(dtype)
        table = np.cumsum(present, dtype=np.int32)
        table -= 1

        def translate(values: Array) -> Array:
            return table[values.astype(np.int64) - low]
    else:
        ids = _distinct(np.concatenate([_distinct(end.astype(dtype)) for end in ends]))
        check_count(len(ids))

        def translate(values: Array) -> Array:
            order = values.argsort()  # ascending searches stay in the cache
            found = np.empty(len(values), np.int32)
            found[order] = ids.searchsorted(values[order].astype(dtype))
            return found

    columns = []
    while ends:
        end = ends.pop(0)
        columns.append(np.empty(len(end), np.int32))
        for part in slices(len(end)):
            columns[-1][part] = translate(end[part])
    return ids, columns


def _distinct(scratch: Array) -> Array:
    scratch.sort()
    fresh = np.ones(len(scratch), bool)
    fresh[1:] = scratch[1:] != scratch[:-1]
    return scratch[fresh]
