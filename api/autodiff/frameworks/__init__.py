"""Kernels as differentiable functions of other libraries."""
