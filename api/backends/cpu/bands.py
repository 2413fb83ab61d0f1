"""Runs several launches as one, a band of each at a time, so that they share the cache."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import NamedTuple

from clcuda.api.backends.cpu import jit, pool
from clcuda.api.backends.cpu.executable import CpuExecutable
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Argument
from clcuda.lang.codegen.llvm.abi import ENTRY, Request
from clcuda.lang.codegen.llvm.bands import bands_text


class Stage(NamedTuple):
    executable: CpuExecutable
    arguments: Sequence[Argument]
    geometry: Geometry
    blocks_a_band: int


def launch(before: Sequence[Stage], main: Stage, after: Sequence[Stage]) -> None:
    """Within a band the stages run in order; bands run in any. Only `main` may fault."""
    stages = [*before, main, *after]
    packed = [stage.executable.pack(stage.arguments, *stage.geometry) for stage in stages]
    buffers = [pool.ffi.from_buffer(each.request) for each in packed]
    words = [0] * Request.ARGUMENTS + [len(stages)]
    count = -(-prod(main.geometry.grid) // main.blocks_a_band)
    words[Request.ENTRY], words[Request.GRID : Request.BLOCK] = _entry(), (count, 1, 1)
    for stage, buffer in zip(stages, buffers, strict=True):
        words += pool.address_of(buffer), prod(stage.geometry.grid), stage.blocks_a_band
    packed[len(before)].check(pool.pool().launch(struct.pack(f"={len(words)}q", *words)))


@cache
def _entry() -> int:
    return jit.resident(bands_text(jit.host()), ENTRY)[0]
