"""Kernels as a Numba user writes them: one `prange` outside, and plain `range` loops inside.

The compiler is tuned on `tuning`. `held_out` is only for reporting: whoever tunes against it moves
all of it to `tuning` and writes a new set, since replacing only the slow kernels would flatter.
"""
