"""Declares that a value is a constant to every derivative."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.traced_numbers import TracedNumber
from clcuda.api.autodiff.recording.watching import TapeWatcher
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.describe import describe
from clcuda.api.memory.watchers import WATCHERS


def constant(value: Any) -> Any:
    """A copy of an array or a number, through which no derivative passes.

    A host array gives a NumPy array, and any other array gives a memory block.
    """
    if isinstance(value, TracedNumber):
        return value.value
    if isinstance(value, list | tuple):
        value = np.array(value)
    if not isinstance(value, numbers.Number | np.generic):
        source = describe(value, "the argument of constant")
        value = copy_of(source)
        if source.array is not None:
            value = value.numpy()
    for watcher in tuple(WATCHERS):
        if isinstance(watcher, TapeWatcher):
            watcher.recorder.host.declare_constant(value)
    return value
