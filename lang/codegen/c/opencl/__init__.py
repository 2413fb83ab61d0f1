"""OpenCL C 1.2, with no sub-groups and no generic addresses: one kernel as one program."""

from clcuda.lang.codegen.c.opencl.program import OpenClSource, emit
from clcuda.lang.passes.portable.needs import Abilities

__all__ = ["Abilities", "OpenClSource", "emit"]
