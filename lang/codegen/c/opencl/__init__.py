"""OpenCL C 1.2, with no sub-groups and no generic addresses: one kernel as one program."""

from clcuda.lang.codegen.c.opencl.program import Abilities, OpenClSource, emit

__all__ = ["Abilities", "OpenClSource", "emit"]
