"""The target for tile loops on a device that runs blocks of threads."""

from __future__ import annotations

from dataclasses import dataclass

from clcuda.lang.ir.types import power_above
from clcuda.lang.passes.tiles.gpu.hardware import Hardware
from clcuda.lang.passes.tiles.gpu.layouts import FRAGMENT
from clcuda.lang.passes.tiles.gpu.lowering import lower
from clcuda.lang.passes.tiles.nodes import Axis, Block, Pass

__all__ = ["Blocks", "Hardware"]

# The rows, the columns and the inner bytes of one product.
_PRODUCTS = [(128, 128, 64), (128, 64, 64), (64, 64, 64), (128, 128, 128), (256, 128, 64)]
# The parallel and the serial size where one product feeds another, as in attention.
_CHAINS = [(64, 64), (128, 64), (64, 32), (32, 32)]
_CHAIN_BYTES = 64 * 128 * 2  # of the tiles that take a whole axis, at first
_ELEMENTS = [2048, 1024, 4096, 8192]  # of a tile, where there is no product
_ROW = 64  # of a tile whose axes are all open


@dataclass(frozen=True)
class Blocks:
    """A block of threads takes each pass."""

    hardware: Hardware
    uses_layout = True

    def sizes(self, axes: tuple[Axis, ...], width: int, itemsize: int) -> list[tuple[int, ...]]:
        width = power_above(width)
        if not any(axis.roles - {"last"} for axis in axes):
            found = [_spread(axes, max(elements // width, 1)) for elements in _ELEMENTS]
        elif width > 1 or any(len(axis.roles - {"last"}) > 1 for axis in axes):
            most = max(_CHAIN_BYTES // (width * itemsize), FRAGMENT)
            chains = [*((min(a, most), min(b, most)) for a, b in _CHAINS[:1]), *_CHAINS]
            found = [[sizes[not axis.is_parallel] for axis in axes] for sizes in chains]
        else:
            shapes = _PRODUCTS[2:3] * (itemsize > 4) + _PRODUCTS
            found = [[_of_product(axis, shape, itemsize) for axis in axes] for shape in shapes]
        return [*dict.fromkeys(tuple(map(_fitted, axes, sizes)) for sizes in found)]

    def lower(self, work: Pass) -> Block:
        return lower(work, self.hardware)


def _of_product(axis: Axis, shape: tuple[int, int, int], itemsize: int) -> int:
    if "inner" in axis.roles:
        return max(shape[2] // itemsize, FRAGMENT)
    return shape[0] if "row" in axis.roles else shape[1] if "column" in axis.roles else 1


def _spread(axes: tuple[Axis, ...], elements: int) -> list[int]:
    """Sizes with about so many elements, of which the axes along memory get theirs first."""
    sizes = [1] * len(axes)
    order = sorted(reversed(range(len(axes))), key=lambda at: "last" not in axes[at].roles)
    for most in _ROW, elements:
        for at in order:
            wider = min(_fitted(axes[at], most), sizes[at] * elements)
            elements, sizes[at] = elements * sizes[at] // wider, wider
    return sizes


def _fitted(axis: Axis, size: int) -> int:
    """No longer than the axis needs, unless a product would be padded to that anyway."""
    least = FRAGMENT if axis.roles - {"last"} else 1
    return size if axis.extent is None else min(size, max(power_above(axis.extent), least))
