"""HIP C++, for AMD's GPUs: CUDA's dialect, with other warps, conversions and vectors."""

from clcuda.lang.codegen.c.hip.dialect import emit

__all__ = ["emit"]
