"""Maps a kernel over the chunks of Dask arrays, and combines results across chunks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph

from clcuda.api.dask.calls import Call, pickled, unpickled
from clcuda.api.dask.partition import Halo, Partition, Piece, unique_name
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.program.kernel import Kernel, require_kernel
from clcuda.lang.ir.types import VOID, Scalar, Type

_FAN_IN = 4
# A chunk's NaN wins, as it does within a kernel that returns one.
_OPERATIONS = {"+": np.add, "*": np.multiply, "min": np.minimum, "max": np.maximum}


def map_chunks(
    kernel: Kernel,
    *args: Any,
    halo: Halo = 0,
    boundary: Any = "none",
    grid_dim: Any = None,
    block_dim: Any = None,
    shared_bytes: Any = 0,
    **keywords: Any,
) -> Any:
    """Lazily launch `kernel` on each chunk of the Dask arrays among `args`.

    Gives a new Dask array for the argument that the kernel writes, or a tuple for several. Any
    other argument, and any part of the launch's shape, may be a function of the `Chunk`.
    """
    launch = {"grid_dim": grid_dim, "block_dim": block_dim, "shared_bytes": shared_bytes}
    require_kernel(kernel)
    kernel, args = kernel.adapted(args, keywords)
    call = Call(kernel, args, launch)
    if not call.written:
        raise TypeError(
            f"{kernel.name} writes no array; reduce_chunks takes such a kernel's result"
        )
    partition = Partition({call.labels[at]: args[at] for at in call.chunked}, halo, boundary)
    name, launches = _launch_tasks(kernel.name, call, partition)
    results = []
    for number, at in enumerate(call.written):
        like, own = partition.arrays[call.chunked.index(at)], unique_name(f"{kernel.name}-result")
        tasks: dict[Any, Any] = {
            piece.key(own, like.ndim): (operator.getitem, (name, count), number)
            for count, piece in enumerate(partition)
        }
        graph = HighLevelGraph(
            {**launches.layers, own: tasks}, {**launches.dependencies, own: {name}}
        )
        meta = np.empty((0,) * like.ndim, like.dtype)
        results.append(da.Array(graph, own, like.chunks, meta=meta))  # type: ignore[no-untyped-call]
    return results[0] if len(results) == 1 else tuple(results)


def reduce_chunks(
    kernel: Kernel,
    *args: Any,
    combine: str | Callable[[Any, Any], Any],
    halo: Halo = 0,
    boundary: Any = "none",
    grid_dim: Any = None,
    block_dim: Any = None,
    shared_bytes: Any = 0,
    **keywords: Any,
) -> Delayed:
    """Lazily call `kernel` on each chunk, as `map_chunks` does, and combine its results in order.

    `combine` is "+", "*", "min" or "max", or an associative kernel or function of two results.
    """
    launch = {"grid_dim": grid_dim, "block_dim": block_dim, "shared_bytes": shared_bytes}
    require_kernel(kernel)
    kernel, args = kernel.adapted(args, keywords)
    call = Call(kernel, args, launch)
    if call.written or call.result == VOID:
        raise TypeError(f"to be reduced, {kernel.name} must return a value and write no array")
    partition = Partition({call.labels[at]: args[at] for at in call.chunked}, halo, boundary)
    name, launches = _launch_tasks(kernel.name, call, partition)
    return fold(_combiner(combine, call.result), name, launches)


def fold(combine: Callable[[Any, Any], Any], name: str, graph: HighLevelGraph) -> Delayed:
    """The tasks `(name, 0)`, `(name, 1)`... combined, in a tree that their number alone shapes."""
    own, step = unique_name("combine"), partial(_fold, combine)
    level: list[Any] = [(name, count) for count in range(len(graph.layers[name]))]
    tasks: dict[Any, Any] = {}
    while len(level) > _FAN_IN:
        groups = [level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN)]
        level = [(own, len(tasks) + count) for count in range(len(groups))]
        tasks.update({key: (step, *group) for key, group in zip(level, groups, strict=True)})
    tasks[own] = (step, *level)
    whole = HighLevelGraph({**graph.layers, own: tasks}, {**graph.dependencies, own: {name}})
    return Delayed(own, whole)  # type: ignore[no-untyped-call]


def chunk_tasks(
    title: str, function: Callable[..., Any], partition: Partition, lazy: Sequence[Any] = ()
) -> tuple[str, HighLevelGraph]:
    """A task `function(piece, *lazy, *chunks)` for each chunk, and the name that they share."""
    name, arrays = unique_name(title), partition.padded
    tasks: dict[Any, Any] = {
        (name, count): (
            partial(function, piece),
            *(value.key for value in lazy),
            *(piece.key(array.name, array.ndim) for array in arrays),
        )
        for count, piece in enumerate(partition)
    }
    return name, HighLevelGraph.from_collections(name, tasks, [*lazy, *arrays])


def _launch_tasks(title: str, call: Call, partition: Partition) -> tuple[str, HighLevelGraph]:
    """The call has a key of its own, so that its NumPy arguments reach each worker only once."""
    shared = delayed(call, name=unique_name(f"{title}-arguments"), traverse=False)
    return chunk_tasks(title, _launch, partition, [shared])


def _launch(piece: Piece, call: Call, *chunks: Any) -> Any:
    return call.run(piece, *chunks)


def _fold(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    return reduce(combine, values)


def _combiner(combine: Any, result: Type) -> Callable[[Any, Any], Any]:
    if isinstance(combine, Kernel):
        return partial(_with_kernel, pickled(combine), dtype_of(result))
    if callable(combine):
        return combine  # type: ignore[no-any-return]
    if combine not in _OPERATIONS or not isinstance(result, Scalar):
        raise ValueError(
            f"combine is a kernel, a function or, for numbers, one of {', '.join(_OPERATIONS)}; "
            f"{combine!r} cannot combine results of type {result}"
        )
    return partial(_with_numpy, _OPERATIONS[combine], dtype_of(result))


def _with_kernel(data: bytes, dtype: np.dtype[Any], a: Any, b: Any) -> Any:
    return unpickled(data)(*np.array([a, b], dtype))


def _with_numpy(operation: np.ufunc, dtype: np.dtype[Any], a: Any, b: Any) -> Any:
    """In the kernel's type, so that integers wrap and floats round as they do there."""
    with np.errstate(all="ignore"):
        return operation(dtype.type(a), dtype.type(b)).item()
