"""Structures for searching space, written in the kernel language so that every device has them.

Each is a `defstruct` class. Its fields are what a launch passes, with the arrays in memory blocks,
which follow kernels from device to device. `__init__` and the other methods that no kernel calls
run on the host, and keep what kernels need not see in attributes that are not fields.
"""
