"""Lowers a pass of a tile loop to plain IR for a block of threads, on devices like GPUs.

`staging` gives each product copies of its operands, and fetches those of later steps early.
`placement` deals each update's indices out to the threads, and keeps a tile in registers if all
that touch it agree on who holds what. `updates` and `tensor_cores` write the code, and
`shared_memory` then gives the other tiles their addresses and puts in the barriers.
"""
