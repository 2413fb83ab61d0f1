"""Kernels as operators of PyTorch. Only `wrapper` can be imported without it."""
