"""Kernels and modules: definitions, and what is compiled from them."""
