"""Inlining. `inliner` replaces chosen calls by their functions' bodies, and gives plain IR.

`flatten` builds on it to turn a whole kernel into the form of `clcuda.lang.ir.inlined`, leaving
out of line only what `policy` says.
"""
