"""WGSL, the language of WebGPU: one kernel, for one shape of launch, as one module.

It is too far from C for that printer: it has no pointers into buffers, no `goto`, no conditional
expression, and no integers but those of 32 bits.
"""

from clcuda.lang.codegen.wgsl.memory import TABLES
from clcuda.lang.codegen.wgsl.program import SMALL, Shader, Variant, emit
from clcuda.lang.codegen.wgsl.unit import Target

__all__ = ["SMALL", "TABLES", "Shader", "Target", "Variant", "emit"]
