"""The description of GPU memory that another library owns, whichever protocol gave it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

LEGACY_DEFAULT = 1  # another name for CUDA's stream 0, in protocols where 0 would be ambiguous
# DLPack's number for the default stream, by the kind of device.
DEFAULT_STREAMS = {"cuda": LEGACY_DEFAULT, "hip": 0}


@dataclass(slots=True)
class Foreign:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writable: bool
    address: int
    owner: object  # keeps the memory alive
    ordinal: int | None = None  # None where only the driver can tell
    stream: int | None = None  # where the owner queues its work, if it has said
    hand_over: Callable[[int], object] | None = None  # has the owner make a stream wait for it
    kind: str = "cuda"  # of its device
    used: bool = False  # since the owner handed it over to the default stream
