"""Rewrites for portable GPU languages, which lack things that CUDA has.

`needs` refuses what a device lacks. `entry` gathers a kernel's barriers in its entry, and
`predication` brings all threads to each of them. `narrowing` works out 64-bit integers in 32 bits
where they fit, and `maths` puts the prelude's functions in place of a driver's rough ones.
"""
