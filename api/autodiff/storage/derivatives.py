"""The shadows that hold derivatives. Those of half and bfloat16 arrays hold float32."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.autodiff.storage.layouts import ByteRange, Layout
from clcuda.api.autodiff.storage.shadows import Shadows, floats_of
from clcuda.api.devices.interface import View
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.block import MemoryBlock, written_zeros
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import asblock, copy_of
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import type_of
from clcuda.api.program.kernel import Kernel
from clcuda.api.program.modules import module
from clcuda.lang.passes.autodiff.shadows import is_widened


@cache
def derivative_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which the derivatives of an array of `dtype` are added up."""
    try:
        return _with_floats(dtype) if is_widened(type_of(dtype)) else dtype
    except TypeError:  # no kernel takes it as it is
        return dtype


def _with_floats(dtype: np.dtype[Any]) -> np.dtype[Any]:
    members = [(name, _with_floats(dtype[name])) for name in dtype.names or ()]
    return np.dtype(members or np.float32)


def _widened(layout: Layout) -> Layout:
    """Twice as far along, in an address space of its own: so it overlaps as the array does."""
    if (dtype := derivative_dtype(layout.dtype)) == layout.dtype:
        return layout
    strides = tuple([2 * stride for stride in layout.strides])
    return Layout(("widened", layout.space), 2 * layout.address, layout.shape, strides, dtype)


def _doubled(storage: ByteRange) -> ByteRange:
    return ByteRange(("widened", storage.space), 2 * storage.start, 2 * storage.end)


class Derivatives(Shadows):
    """Takes the layouts of the recorded arrays. `on_host` gives the dtype that is held."""

    def __init__(
        self,
        storage: Mapping[Layout, ByteRange],
        allocate: Callable[[int, bool], MemoryBlock],
        results: Iterable[Layout] = (),
    ) -> None:
        self._wide = {x: wide for x in storage if (wide := _widened(x)) is not x}
        doubled = {wide: _doubled(storage[x]) for x, wide in self._wide.items()}
        results = [self._wide.get(layout, layout) for layout in results]
        super().__init__({**storage, **doubled} if doubled else storage, allocate, results)

    def view(self, layout: Layout, session: Session, write: bool) -> View:
        return super().view(self._wide.get(layout, layout), session, write)

    def on_host(self, layout: Layout) -> NDArray[Any]:
        return super().on_host(self._wide.get(layout, layout))

    def reserve(self, layout: Layout) -> bool:
        return super().reserve(self._wide.get(layout, layout))

    def drop(self, storage: ByteRange) -> None:
        super().drop(storage)
        if self._wide:
            super().drop(_doubled(storage))

    def as_block(self, layout: Layout) -> MemoryBlock:
        """In the array's own dtype, rounded once."""
        block = super().as_block(self._wide.get(layout, layout))
        return _converted(block, layout.dtype) if layout in self._wide else block

    def seed(self, layout: Layout, seed: Buffer) -> None:
        """The seed has the array's dtype, or the one that is held."""
        layout = self._wide.get(layout, layout)
        if seed.dtype != layout.dtype:
            seed = describe(_converted(copy_of(seed), layout.dtype), seed.name)
        super().seed(layout, seed)


def _converted(block: MemoryBlock, dtype: np.dtype[Any]) -> MemoryBlock:
    if dtype.names:
        return asblock(rounded(block.numpy(), dtype))
    result = written_zeros(dtype, block.shape)
    _converter(block.dtype, dtype)(result, block, block.size)
    return result


def rounded(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A copy with floats of other widths. One that is too large becomes an infinity."""
    result = np.zeros(array.shape, dtype)
    with np.errstate(over="ignore"):
        for target, source in zip(floats_of(result), floats_of(array), strict=True):
            target[...] = source
    return result


@cache
def _converter(source: np.dtype[Any], target: np.dtype[Any]) -> Kernel:
    old, new = type_of(source), type_of(target)
    return module(f"""
      (defkernel convert (void ((target {new}*) (source {old}*) (count long)))
        (pfor ((i count)) (set (aref target i) ({new} (aref source i)))))""")["convert"]
