"""OpenCL C 1.2, with no sub-groups and no generic addresses: one kernel as one program."""

from clcuda.lang.codegen.c.opencl.abilities import Abilities
from clcuda.lang.codegen.c.opencl.program import OpenClSource, emit

__all__ = ["Abilities", "OpenClSource", "emit"]
