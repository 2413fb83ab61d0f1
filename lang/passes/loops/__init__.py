"""Optimises the loops within a parallel loop, for launches whose sizes meet some conditions.

`tuning.py` runs the steps in order. Each keeps every result, bit for bit, unless fast maths is on.
"""
