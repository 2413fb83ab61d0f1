"""The C back ends: one printer, and a folder for each dialect with its own `emit`."""

from clcuda.lang.codegen.c.cuda import emit

__all__ = ["emit"]
