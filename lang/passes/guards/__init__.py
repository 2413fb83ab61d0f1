"""Bounds checks and assertions for devices that cannot stop a launch, such as GPUs.

`extents` finds the length that each index must stay below, `proofs` finds the checks that cannot
fail, `hoisting` moves some out of loops, and `lowering` turns the others into code that writes a
failure down for the host.
"""
