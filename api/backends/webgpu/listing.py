"""The WGSL that is shown for a kernel, which needs no driver."""

from __future__ import annotations

from clcuda.api.devices.checks import for_any_launch
from clcuda.api.devices.interface import Unit
from clcuda.api.devices.packing import input_types
from clcuda.lang.codegen.wgsl import Target, Variant, emit
from clcuda.lang.ir.types import Array, Pointer
from clcuda.lang.passes.portable.entry import has_barriers

_SHOWN_SHARED_BYTES = 8192  # for shared memory that is sized at launch


def source_of(unit: Unit, target: Target) -> str:
    """The module for a launch of any size, whose arrays all lie in different buffers."""
    program, options, block = unit
    lowered, _ = for_any_launch(program, has_barriers(program))
    count = sum(isinstance(kind, Pointer | Array) for kind in input_types(lowered))
    variant = Variant(block, _SHOWN_SHARED_BYTES, tuple(range(count)))
    return emit(lowered, options.dense, options.fast_math, target, variant).text
