"""Cuts several Dask arrays at the same places, and gives each chunk its halo."""

from __future__ import annotations

import math
import operator
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, product
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap
from dask.highlevelgraph import HighLevelGraph

Halo = int | Mapping[int, int | tuple[int, int]]
_BOUNDARIES = ("none", "periodic", "reflect", "nearest")


class Chunk(NamedTuple):
    """One chunk of the first Dask array, halo included.

    `origin` is the index of its first element in the whole array.
    """

    origin: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Piece(NamedTuple):
    """`position` counts chunks along each axis that is cut; `core` leaves out the halo."""

    position: dict[int, int]
    chunk: Chunk
    core: tuple[slice, ...]

    def key(self, name: str, rank: int) -> tuple[Any, ...]:
        return name, *(self.position.get(axis, 0) for axis in range(rank))


class Partition:
    """An axis that any array cuts must have one length in all. Other axes stay whole."""

    def __init__(self, arrays: Mapping[str, Any], halo: Halo = 0, boundary: Any = "none") -> None:
        if isinstance(boundary, str) and boundary not in _BOUNDARIES:
            raise ValueError(f"boundary is a number or one of {_BOUNDARIES}, not {boundary!r}")
        self._pads_ends = not (isinstance(boundary, str) and boundary == "none")
        self._shape = next(iter(arrays.values())).shape
        self._cuts = _cuts(arrays)
        depths = _depths(halo, min(array.ndim for array in arrays.values()))
        self._depths = {a: d for a, d in depths.items() if a in self._cuts or self._pads_ends}
        for axis, (before, after) in self._depths.items():
            if self._pads_ends and before != after:
                raise ValueError(f"with boundary={boundary!r}, a halo's two sides must be equal")
            length = self._shape[axis]
            if self._pads_ends and before > length:
                raise ValueError(f"a halo of {before} is longer than axis {axis}, of {length}")
            sizes = self._cuts.get(axis, (length,))
            least = min(max(before, after), length)
            self._cuts[axis] = ensure_minimum_chunksize(least, sizes)  # type: ignore[no-untyped-call]
        self._depths = {
            a: d for a, d in self._depths.items() if len(self._cuts[a]) > 1 or self._pads_ends
        }
        _check_lengths(arrays, list(self._cuts))
        self.arrays = [
            _recut(_checked(label, array), self._cuts) for label, array in arrays.items()
        ]
        depth = {a: d[0] if d[0] == d[1] else d for a, d in self._depths.items()}
        self.padded = [
            overlap(array, depth, boundary, allow_rechunk=False) if depth else array  # type: ignore[no-untyped-call]
            for array in self.arrays
        ]

    def __iter__(self) -> Iterator[Piece]:
        starts = {axis: [0, *accumulate(sizes)] for axis, sizes in self._cuts.items()}
        axes = sorted(self._cuts)
        for numbers in product(*(range(len(self._cuts[axis])) for axis in axes)):
            index = dict(zip(axes, numbers, strict=True))
            origin, shape = [0] * len(self._shape), list(self._shape)
            core = [slice(None)] * (max(axes, default=-1) + 1)
            for axis, number in index.items():
                sizes, (before, after) = self._cuts[axis], self._depths.get(axis, (0, 0))
                if not self._pads_ends:
                    before, after = before * (number > 0), after * (number < len(sizes) - 1)
                origin[axis] = starts[axis][number] - before
                shape[axis] = before + sizes[number] + after
                core[axis] = slice(before, before + sizes[number])
            yield Piece(index, Chunk(tuple(origin), tuple(shape)), tuple(core))


def _cuts(arrays: Mapping[str, Any]) -> dict[int, tuple[int, ...]]:
    """Empty chunks are dropped: a reduction may give them a zero that is no identity."""
    cuts: dict[int, tuple[int, ...]] = {}
    for label, array in arrays.items():
        if any(math.isnan(length) for length in array.shape):
            raise ValueError(f"{label} has chunks of unknown size; call compute_chunk_sizes()")
        for axis, sizes in enumerate(array.chunks):
            if len(sizes) > 1:
                cuts.setdefault(axis, tuple(size for size in sizes if size) or (0,))
    return cuts


def unique_name(title: str) -> str:
    return f"{title}-{uuid.uuid4().hex}"


def _checked(label: str, array: Any) -> Any:
    """`array` without its empty chunks, and failing if a chunk is not as it was declared.

    Dask takes the declared shapes on trust, so slicing a longer chunk would lose its end.
    """
    name = unique_name("check-chunk")
    tasks: dict[Any, Any] = {}
    groups = [_with_empty_neighbours(sizes) for sizes in array.chunks]
    for index in np.ndindex(*map(len, groups)):
        places = list(product(*(axis[at] for axis, at in zip(groups, index, strict=True))))
        shapes = {at: tuple(map(operator.getitem, array.chunks, at)) for at in places}
        check = partial(_first_if_as_declared, label, array.dtype, shapes)
        tasks[name, *index] = (check, *((array.name, *at) for at in places))
    chunks = [tuple(size for size in sizes if size) or (0,) for sizes in array.chunks]
    graph = HighLevelGraph.from_collections(name, tasks, [array])
    return da.Array(graph, name, tuple(chunks), meta=array)  # type: ignore[no-untyped-call]


def _with_empty_neighbours(sizes: Sequence[int]) -> list[list[int]]:
    """For each chunk that is kept, its number and then those of the empty ones that it checks."""
    groups = [[at] for at, size in enumerate(sizes) if size] or [[0]]
    current = 0
    for at in range(len(sizes)):
        if current + 1 < len(groups) and at == groups[current + 1][0]:
            current += 1
        elif at != groups[current][0]:
            groups[current].append(at)
    return groups


def _first_if_as_declared(
    label: str, dtype: np.dtype[Any], shapes: Mapping[Any, Any], *chunks: Any
) -> Any:
    for (at, shape), chunk in zip(shapes.items(), chunks, strict=True):
        if np.shape(chunk) != shape:
            raise ValueError(
                f"chunk {at} of {label} has the shape {np.shape(chunk)}, but its Dask array "
                f"declares {shape}; correct the shape or chunks given where the array was made"
            )
        if math.prod(shape) and not np.can_cast(getattr(chunk, "dtype", dtype), dtype):
            raise TypeError(
                f"chunk {at} of {label} holds {chunk.dtype}, but its Dask array declares {dtype}; "
                "correct the dtype given where the array was made"
            )
    return chunks[0]


def _recut(array: Any, cuts: Mapping[int, tuple[int, ...]]) -> Any:
    return array.rechunk(dict(cuts)) if cuts else array


def _check_lengths(arrays: Mapping[str, Any], axes: Sequence[int]) -> None:
    for axis in axes:
        if len({array.shape[axis : axis + 1] for array in arrays.values()}) > 1:
            shapes = "; ".join(f"{label} has {array.shape}" for label, array in arrays.items())
            raise ValueError(
                f"axis {axis} is cut into chunks or has a halo, so it needs one length in every "
                f"Dask array, but {shapes}. Join it with rechunk({{{axis}: -1}}), or pass a "
                "NumPy array, which each chunk sees whole"
            )


def _depths(halo: Halo, rank: int) -> dict[int, tuple[int, int]]:
    depths = {}
    given = halo if isinstance(halo, Mapping) else dict.fromkeys(range(rank), halo)
    for axis, depth in given.items():
        if axis not in range(rank):
            raise ValueError(f"the halo names axis {axis!r}, which not every Dask array has")
        sides: Any = depth if isinstance(depth, tuple) and given is halo else (depth, depth)
        try:
            before, after = map(operator.index, sides)
        except (TypeError, ValueError):
            raise TypeError(
                f"halo is an integer, or a dict from axis to depth or (before, after): not {halo!r}"
            ) from None
        if min(before, after) < 0:
            raise ValueError(f"a halo cannot be negative, as {halo} is")
        if before or after:
            depths[axis] = before, after
    return depths
