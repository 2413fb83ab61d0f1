"""Divides a large CPU launch into bands, and its arrays into the parts that each band will sum.

An array that the launch only reads can be summed at any time. One that it writes can be summed
band by band if each band is proved to store to its own part alone.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from math import gcd, prod
from typing import TYPE_CHECKING, NamedTuple

from clcuda.api.autodiff import bulk
from clcuda.api.autodiff.checksums import GROUP
from clcuda.api.autodiff.layouts import Layout
from clcuda.api.backends.cpu.device import CpuDevice
from clcuda.api.devices.interface import View
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array
from clcuda.lang.passes.autodiff import slabs
from clcuda.lang.passes.autodiff.flat import element_of

if TYPE_CHECKING:
    from clcuda.api.autodiff.calls import Call

WORD_BYTES = 4
_LEAST_BYTES = 1 << 20  # smaller arrays stay in the cache unaided
_BAND_BYTES = 1 << 17  # of an array: a few such parts fit in a core's own cache
_BANDS_A_THREAD = 8  # with fewer, one worker would be left to finish alone


class Division(NamedTuple):
    """An array's words, of which each band takes a `run`."""

    words: View
    run: int
    is_written: bool


class Bands(NamedTuple):
    blocks: int  # in each
    parts: Mapping[Layout, Division]


def divide(call: Call) -> Bands | None:
    """None if the launch would gain nothing, or if its stores are in no known order."""
    written, layouts, grid = call.written, call.layouts, call.geometry.grid
    if all(layouts[root].nbytes < _LEAST_BYTES for root in written):
        return None
    # A worker may keep its atomics in a copy of their array, which every band would have to merge.
    if not isinstance(call.device, CpuDevice) or call.replay.kernel.contended.intersection(written):
        return None
    shared = {root for pair in call.overlaps if not {*pair}.isdisjoint(written) for root in pair}
    sizes = {r: n for r in call.arrays.values() if r not in shared and (n := _words(layouts[r]))}
    count = grid[slabs.axis_of(grid)]
    widths = {
        root: width
        for root in written
        if root in sizes
        and (width := _width(call, root))
        and sizes[root] <= width * (count + 1)  # or the last band would have much left to sum
    }
    if not widths or not (depth := _slabs_a_band(widths.values(), count)):
        return None
    runs = {root: width * depth for root, width in widths.items()}
    leader = next(iter(widths))  # the inputs are divided in proportion to any one output
    for root in sizes.keys() - written:
        runs[root] = max(runs[leader] * sizes[root] // (sizes[leader] * GROUP), 1) * GROUP
    parts = {
        layouts[root]: Division(
            View(layouts[root].address, (size,), (WORD_BYTES,)), run, root in widths
        )
        for root, size in sizes.items()
        if (run := runs.get(root))
    }
    return Bands(depth * prod(grid) // count, parts)


def _words(layout: Layout) -> int:
    """Zero unless a checksum takes it as one stretch of whole words that the CPU uses in place."""
    word, (words,) = bulk.as_words(layout.dtype.itemsize, View(*layout[1:4]))
    is_one_stretch = word.itemsize == WORD_BYTES and len(words.shape) == 1
    return words.shape[0] if is_one_stretch and layout.space == "host" else 0


def _width(call: Call, root: ir.Var) -> int | None:
    """The number of words that each slab of the grid has to itself."""
    layout, size = call.layouts[root], element_of(root).size
    strides = layout.strides if isinstance(root.type, Array) else [size]
    width = slabs.width(call.proved.stores[root], strides)
    return width // WORD_BYTES if width and width % WORD_BYTES == 0 else None


def _slabs_a_band(widths: Collection[int], count: int) -> int | None:
    from clcuda.api.backends.cpu import pool

    most = count // (_BANDS_A_THREAD * pool.pool().threads)
    least = max(GROUP // gcd(GROUP, width) for width in widths)
    wanted = min(_BAND_BYTES // (WORD_BYTES * max(widths)), most)
    return max(wanted // least, 1) * least if least <= most else None
