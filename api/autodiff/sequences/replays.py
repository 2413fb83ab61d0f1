"""Tells whether two runs of a tape's launches differ only as a sum in another order would."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clcuda.api.autodiff.storage.shadows import floats_of

# By the bytes of the narrowest float: about half of its digits, and some tens of roundings.
_TOLERANCES = {2: (3e-2, 3e-2), 4: (3e-4, 1e-5), 8: (1e-8, 2e-14)}
Floats = NDArray[np.float64]


def flattened(arrays: Iterable[NDArray[Any]]) -> Floats:
    parts = [part.astype(np.float64).ravel() for array in arrays for part in floats_of(array)]
    return np.concatenate([np.zeros(0), *parts])


class Tolerance(NamedTuple):
    relative: float
    rounding: float

    @classmethod
    def of(cls, dtypes: Iterable[np.dtype[Any]]) -> Tolerance:
        sizes = [x.itemsize for dtype in dtypes for x in floats_of(np.empty(0, dtype))]
        return cls(*_TOLERANCES[min(sizes, default=8)])

    def is_close(self, before: Floats, again: Floats) -> bool:
        return bool((np.isclose(again, before, self.relative, 0) | np.isnan(again)).all())

    def explains(self, change: float, inputs: Floats, before: Floats, again: Floats) -> bool:
        """Whether a change of the weighted outputs is harmless, given both runs' gradients.

        A sum that cancels may keep none of its digits, but its gradient stays. At a minimum that
        cancels too, and the change is then no more than rounding the inputs would make.
        """
        sizes = np.maximum(abs(before), abs(again))
        if abs(again - before).max(initial=0) < self.relative * sizes.max(initial=0):
            return True
        return bool(change <= self.rounding * (abs(inputs) * sizes).sum())
