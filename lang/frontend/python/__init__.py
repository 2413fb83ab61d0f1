"""Kernels written in Python: lowering to forms, and the checker's rules for Python's meanings."""
