"""How many threads run the CPU's kernels. It is known without loading LLVM."""

from __future__ import annotations

import os
from collections.abc import Callable

MOST = 1024

on_change: list[Callable[[], None]] = []  # of a pool that has read the setting already


def core_count() -> int:
    """How many cores this process may use."""
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return len(usable) if usable else os.cpu_count() or 1


def thread_count() -> int:
    setting = os.environ.get("CLCUDA_NUM_THREADS", "").strip()
    if not setting:
        return core_count()
    if not setting.isdecimal() or not 1 <= int(setting) <= MOST:
        raise ValueError(f"CLCUDA_NUM_THREADS must be from 1 to {MOST}, not {setting!r}")
    return int(setting)
