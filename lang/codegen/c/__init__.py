"""The CUDA C back end: one kernel, with all that it reaches, as one translation unit."""

from clcuda.lang.codegen.c.program import CudaSource, emit

__all__ = ["CudaSource", "emit"]
