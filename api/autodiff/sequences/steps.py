"""A launch whose arrays have no address yet.

The `space` of a layout is a `Component`, and its address counts from that component's start.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.arrays import dense_strides
from clcuda.api.autodiff.recording.kernels import analysed
from clcuda.api.autodiff.recording.steps import Dependency, Structure
from clcuda.api.autodiff.storage.derivatives import derivative_dtype
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Device
from clcuda.api.launch.launcher import Launcher


class Component(NamedTuple):
    """Some memory's values, or their tangents in each of the `directions`, a set of bits."""

    storage: Hashable
    directions: int = 0


class Number(NamedTuple):
    """A scalar's bytes, or the position of the argument that has them.

    `sources` gives, for the offset of a float, the double that stands for it in derivatives.
    """

    data: bytes | int
    sources: tuple[tuple[int, Layout], ...] = ()


class Step(NamedTuple):
    """Reverse mode takes the tree of a sum for atomic additions, whose adjoint only reads.

    `in_reverse` is then those additions for the tree's last step, and empty for its others.
    """

    launcher: Launcher
    operands: tuple[Layout | Number, ...]
    geometry: Geometry
    in_reverse: tuple[Step, ...] | None = None

    def arrays(self) -> Iterator[tuple[int, Layout]]:
        return ((at, x) for at, x in enumerate(self.operands) if isinstance(x, Layout))

    def written(self) -> list[Layout]:
        inputs, written = self.launcher.inputs, self.launcher.accesses.written
        return [layout for at, layout in self.arrays() if inputs[at] in written]

    def reverse_structure(self, device: Device) -> Structure:
        if self.in_reverse is None:
            return self.structure(device)
        return self.in_reverse[0].structure(device) if self.in_reverse else Dependency((), ())

    def structure(self, device: Device) -> Structure:
        """The step as the analyses of a tape take it."""
        kernel, launcher = analysed(self.launcher), self.launcher
        numbers = {at: x for at, x in enumerate(self.operands) if isinstance(x, Number)}
        sources = {(at, offset): x for at in numbers for offset, x in numbers[at].sources}
        if (ssa := kernel.ssa) is None:
            used = *(layout for _, layout in self.arrays()), *sources.values()
            return Dependency(used, tuple(self.written()), kernel.refusal)
        layouts = [(ssa.arrays[at], layout) for at, layout in self.arrays()]
        layouts += [(ssa.scalars[key], layout) for key, layout in sources.items()]
        names = [(root, f"argument {root.name} of {launcher.name}") for root in ssa.arrays.values()]
        integers = [(at, numbers[at].data) for at in kernel.integers if at in numbers]
        known = tuple(integers), tuple(layouts), tuple(names)
        return kernel.configuration(device, self.geometry, *known)


def whole(storage: Hashable, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Layout:
    """A dense array that fills its storage."""
    return Layout(Component(storage), 0, shape, dense_strides(shape, dtype.itemsize), dtype)


def widened(layout: Layout) -> Layout:
    """Where the derivatives of an array lie: those of 16-bit floats are twice as wide."""
    if (dtype := derivative_dtype(layout.dtype)) == layout.dtype:
        return layout
    strides = tuple([2 * stride for stride in layout.strides])
    return Layout(layout.space, 2 * layout.address, layout.shape, strides, dtype)


def tangent(layout: Layout, directions: int) -> Layout:
    if not directions:
        return layout
    own = layout.space
    assert isinstance(own, Component)
    return widened(layout)._replace(space=Component(own.storage, own.directions | directions))
