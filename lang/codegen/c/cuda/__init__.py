"""CUDA C: one kernel, with all that it reaches, as one translation unit."""

from clcuda.lang.codegen.c.cuda.program import CudaSource, emit

__all__ = ["CudaSource", "emit"]
