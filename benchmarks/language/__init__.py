"""Pairs of kernels: one with the language's forms, and the same work written out in numbers.

Each module's `cases` gives the two kernels, their inputs, and an array for their result.
"""
