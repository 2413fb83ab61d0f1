"""Finds floats that a launch takes as another type: their derivatives would be left behind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from clcuda.api.arrays import may_share, placeholder
from clcuda.api.autodiff.storage.layouts import ByteRange, Layout
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import Scalar, Struct, Vector, is_float

Element = Scalar | Struct


class DifferentiatedTypes:
    """The types as which each storage has derivatives."""

    def __init__(self) -> None:
        self._layouts: defaultdict[ByteRange, dict[Element, set[Layout]]] = defaultdict(dict)

    def add(self, storage: ByteRange, layout: Layout, element: Element) -> None:
        self._layouts[storage].setdefault(element, set()).add(layout)

    def conflict(self, storage: ByteRange, layout: Layout, element: Element) -> bool:
        """Whether some float with a derivative is read or written here as something else."""
        for other, layouts in self._layouts[storage].items():
            if other == element or len({x.type for x in (*leaves(other), *leaves(element))}) == 1:
                continue
            theirs = [field for each in layouts for field in _fields(each, other)]
            for (kind, floats), (own, bits) in product(theirs, _fields(layout, element)):
                if is_float(kind) and kind != own and may_share(floats, bits):
                    return True
        return False


def _fields(layout: Layout, element: Element) -> Iterator[tuple[Scalar, Any]]:
    """For each scalar of the element, an array that lies where those do. It is never read."""
    shape, strides = layout.shape, layout.strides
    if layout.is_dense:
        shape, strides = (layout.nbytes // element.size,), (element.size,)
    elif isinstance(element, Vector) and not layout.dtype.names:  # the last axes are its own
        shape, strides = shape[: -len(element.shape)], strides[: -len(element.shape)]
    for leaf in leaves(element) if layout.nbytes else ():
        dtype = np.dtype((np.void, leaf.type.size))
        yield leaf.type, placeholder(layout.address + leaf.offset, shape, strides, dtype)
