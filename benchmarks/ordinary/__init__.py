"""Kernels as a Numba user writes them: one `prange` outside, and plain `range` loops inside.

The compiler is tuned on `tuning.py`. `held_out.py` is only for reporting: whoever tunes against a
kernel of it moves that kernel to the tuning half, and writes a new one in its place.
"""
