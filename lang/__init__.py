"""The kernel language: reader, macros, type checker, IR, passes and emitters."""

from clcuda.lang import pickles as pickles  # before a pickle imports a module of 0.1.0
