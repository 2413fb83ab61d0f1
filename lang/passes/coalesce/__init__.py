"""Lays a parallel loop over a GPU's threads so that each warp uses neighbouring elements.

It reads a nest with the analyses of `loops`, for launches whose sizes meet some conditions.
`mapping.py` runs the steps in order. Sums of floats keep their order, unless fast maths is on or
they were atomic.
"""
