"""Puts arrays on the current device, and launches the graph kernels in the shape that suits it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import clcuda.api as cu
from clcuda.api.devices.interface import Feature
from clcuda.api.devices.registry import current_device, get_device
from clcuda.api.memory.block import written_zeros
from clcuda.api.program.definitions import file_text
from clcuda.cudax.graph import progress
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array, Csr
from clcuda.cudax.graph.errors import EngineError
from clcuda.lang.limits import WARP as WARP

# A NumPy array on a host device, and a memory block on a GPU.
Placed = Any

HUB_DEGREE = 32  # with none higher, the given order of the vertices is kindest to the cache
_GPU_BLOCK = 256
_MOST_GPU_BLOCKS = 2048
_BLOCKS_A_CORE = 16
_SPARE_SLOTS = 1 << 24
_PIECE_LENGTH = 128  # as in gpu.lisp
_FIRST_BATCH, _LONGEST_BATCH = 8, 128
# The most work that one block keeps for itself.
_HOST_WORK_LIMIT = 1 << 15
GPU_WORK_LIMIT = 1 << 13


class State(IntEnum):
    """The words through which a kernel's rounds speak to each other; see common.lisp."""

    SIZE = 0
    WORK = 1
    NUMBER = 2
    LIMIT = 3
    HEAD = 4
    TAIL = 5
    FOUND = 6
    OWN = 7


class Rows(NamedTuple):
    """A graph as the kernels' parameters."""

    offsets: Placed
    indices: Placed
    weights: Placed
    weighted: bool

    @property
    def pattern(self) -> tuple[Placed, Placed]:
        return self.offsets, self.indices


def on_host() -> bool:
    return current_device().is_host


def cores() -> int:
    return get_device("cpu").compute_units


def workers_with_arrays(length: int, entries: int) -> int:
    """How many cores can each have arrays of `length`, without dwarfing a graph of `entries`."""
    return max(1, min(cores(), (_SPARE_SLOTS + 2 * entries) // length))


def serial_device() -> AbstractContextManager[Any]:
    """Where a step that only one thread can do should run: a GPU's threads are slow alone."""
    return cu.device(current_device().name if on_host() else "cpu")


def place(array: Array) -> Placed:
    """`array` for kernels to use. On a host device their writes change it."""
    return np.ascontiguousarray(array) if on_host() else cu.asblock(array, copy=True)


def filled(size: int, value: Any, dtype: Any) -> Placed:
    if on_host():
        return np.full(size, value, dtype)
    if not value:
        return written_zeros(dtype, int(size))
    _fill(block := scratch(size, dtype), np.dtype(dtype).type(value))
    return block


@cu.defkernel
def _fill(array: Any, value: Any) -> None:
    for i in cu.prange(len(array)):
        array[i] = value


def scratch(size: int, dtype: Any) -> Placed:
    """An array whose elements kernels write before they read them."""
    if on_host():
        return np.empty(size, dtype)
    block = cu.MemoryBlock(dtype, int(size))
    block._leave_unset(current_device())
    return block


def fetch(placed: Placed) -> Array:
    return placed if isinstance(placed, np.ndarray) else np.array(placed)


def offsets_of(counts: Array) -> Array:
    offsets = np.empty(len(counts) + 1, np.int64)
    offsets[0], offsets[1:] = 0, counts  # NumPy's cumsum is slow to convert as it goes
    return offsets.cumsum(out=offsets)


def grouped(keys: Array) -> tuple[Array, Array]:
    """The positions of `keys` by key and then by position, and where each key's run starts."""
    return stable_order(keys), offsets_of(np.bincount(keys))


def stable_order(keys: Array) -> Array:
    """A stable argsort of natural numbers, several times as fast as NumPy's for wide ones."""
    if keys.max(initial=0) < 1 << 8:
        return keys.astype(np.uint8).argsort(kind="stable").astype(np.int32)
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.int32)
    packed.sort()
    return packed.astype(np.int32)


def inverse(order: Array) -> Array:
    """Where each position stands in `order`."""
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return ranks


def kept(graph: Graph, key: Hashable, make: Callable[[], Array]) -> Placed:
    """An array that derives from the graph, placed once."""
    return graph._cached(("placed", key, on_host()), lambda: place(make()))


def rows(graph: Graph, weighted: bool = False, transposed: bool = False) -> Rows:
    """The graph's rows, or those of the arcs that enter each vertex."""
    transposed = transposed and graph.directed
    csr = graph._transpose if transposed else graph._csr
    offsets = kept(graph, ("offsets", transposed), lambda: csr.offsets.astype(np.int64))
    indices = kept(graph, ("indices", transposed), lambda: csr.indices)
    if not weighted or csr.weights is None:
        return Rows(offsets, indices, kept(graph, "nothing", lambda: np.zeros(1)), False)
    weights = kept(graph, ("weights", transposed), lambda: np.asarray(csr.weights, np.float64))
    return Rows(offsets, indices, weights, True)


def reweighted(graph: Graph, weights: Array | None) -> Graph:
    csr = graph._csr
    return Graph(graph._ids, Csr(csr.offsets, csr.indices, weights), graph.directed)


def both_ways(graph: Graph, loops: bool) -> Graph:
    """The undirected graph whose weights count the arcs between two vertices; else no weights."""
    if not graph.directed and not graph.weighted:
        return graph._variant(loops=loops)

    def make() -> Graph:
        ones = np.ones(len(graph._csr.indices)) if graph.directed else None
        return reweighted(graph, ones)._variant(undirected=True, loops=loops)

    return graph._cached(("both ways", loops), make)


def tables(bounds: Array) -> tuple[int, tuple[Placed, Placed, Placed, int]]:
    """How many blocks may use `with-tally`, and its parameters.

    Item i meets at most `bounds[i]` keys, and there are no more keys than items.
    """
    count, total = len(bounds), int(bounds.sum())
    if on_host():
        blocks = max(2, workers_with_arrays(count, total))
        size = blocks * (count + 1)
        keys, sums = scratch(size, np.int32), filled(size, -1, np.float64)
        return blocks, (keys, sums, scratch(1, np.uint32), count + 1)
    keys, sums = filled(2 * total, -1, np.int32), scratch(2 * total, np.float64)
    return max(2, grid(count)), (keys, sums, scratch(total, np.uint32), 0)


def row_places(rows: int, entries: int) -> int:
    """The length of a queue in which `enqueue-row` can put each row once."""
    return rows if on_host() else rows + entries // _PIECE_LENGTH


def batches(first: int) -> Iterator[int]:
    """How many steps of a loop to queue before each look at whether it has ended.

    A look makes a GPU run dry, which costs far more than a step that finds nothing to do.
    """
    count = 1 if on_host() else max(first, 1)
    while True:
        yield count
        count = 1 if on_host() else min(2 * count, _LONGEST_BATCH)


def grid(threads: int) -> int:
    """How many blocks a launch has, if a GPU could use `threads` threads for it."""
    if on_host():
        return max(1, min(threads, _BLOCKS_A_CORE * cores()))
    return max(1, min(-(-threads // _GPU_BLOCK), _MOST_GPU_BLOCKS))


@cache
def _module(names: tuple[str, ...], host: bool) -> cu.Module:
    module = cu.module()
    for part in ("common", "host" if host else "gpu", *names):
        module._add(file_text(Path(__file__).with_name(f"{part}.lisp"), False))
    return module


def _lacking(what: str) -> EngineError:
    return EngineError(
        f"this graph algorithm needs {what}, which {current_device().name} lacks; "
        'run it inside `with cu.device("cpu")`'
    )


@contextmanager
def _naming_lacks() -> Iterator[None]:
    """A compiler's advice on how to rewrite these kernels is of no use to their caller."""
    try:
        yield
    except cu.CompileError as error:
        for feature in set(Feature) - current_device().features:
            if feature in error.message:
                raise _lacking(feature) from None
        raise


class Kernels:
    """The kernels of some .lisp files of this folder."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def blocks(self, kernel: str, count: int, *args: Any, host_block: int = 1) -> None:
        with _naming_lacks():
            block = host_block if on_host() else self._block(kernel)
            _module(self._names, on_host())[kernel](*args, grid_dim=count, block_dim=block)

    def _block(self, kernel: str) -> int:
        """The threads of a GPU's block: whole warps, since a warp is a team."""
        device = current_device()
        most = min(_GPU_BLOCK, device.limits.threads, device.limits.block[0])
        if device.limits_each_kernel:
            with _naming_lacks():
                most = min(most, _module(self._names, False)[kernel].best_block_size())
        if most < WARP:
            raise _lacking(f"blocks of {WARP} threads")
        return most - most % WARP

    def warp(self, kernel: str, *args: Any) -> None:
        with _naming_lacks():
            _module(self._names, on_host())[kernel](*args, grid_dim=1, block_dim=WARP)

    def run(self, kernel: str, threads: int, *args: Any) -> None:
        self.blocks(kernel, grid(threads), *args)

    def workers(self, kernel: str, count: int, *args: Any) -> None:
        """Launch at least `count` threads."""
        self.blocks(kernel, count if on_host() else -(-count // self._block(kernel)), *args)

    def rounds(
        self,
        kernel: str,
        blocks: int,
        *args: Any,
        queued: int = 0,
        own: tuple[int, ...] = (),
        expected: int = _FIRST_BATCH,
        unit: str | None = None,
    ) -> Array:
        """Run a kernel that is written with `in-rounds` to its end, and give its own words.

        About `expected` of its rounds need the whole grid. Progress is told of its passes, if they
        have a `unit`.
        """
        words = np.zeros(State.OWN + 8, np.int64)
        words[State.LIMIT] = _HOST_WORK_LIMIT if on_host() else GPU_WORK_LIMIT
        words[State.TAIL] = queued
        words[State.OWN : State.OWN + len(own)] = own
        state, wide = place(words), max(2, blocks)
        self.blocks(kernel, 1, state, *args)
        counts, is_large = batches(expected), 2 * blocks * _GPU_BLOCK >= GPU_WORK_LIMIT
        is_likely_wide = not on_host() and is_large and expected > 0
        passes = 0
        while True:
            if not is_likely_wide:
                words = fetch(state)
                if unit and (more := int(words[State.OWN]) - passes):
                    progress.advance(unit, more)
                    passes += more
                if not words[State.SIZE]:
                    return words[State.OWN :]
            for _ in range(next(counts)):
                self.blocks(kernel, wide, state, *args)
                self.blocks(kernel, 1, state, *args)
            is_likely_wide = False
