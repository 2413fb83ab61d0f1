"""Stores to a large output that bypass the cache, which spares reading each cache line first.

Such a store is weakly ordered, so a kernel with atomics or fences has none, and each worker ends
with a fence of its own.
"""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Builder, Reg
from clcuda.lang.codegen.llvm.target import CACHE_LINE

LEAST_BYTES = 32 << 20  # a smaller array may still be in the cache when it is next read
_ALIGNMENT = 16  # NumPy gives no more


def store(b: Builder, value: Reg, pointer: Reg, large: Reg) -> None:
    """Stores all of a vector; past the cache if the array is `large` and `pointer` is aligned."""
    if value.bits * value.lanes < 8 * CACHE_LINE:
        b.store_lanes(value, pointer, None)
        return
    skew = b.op("and", b.convert("ptrtoint", pointer, "i64"), _ALIGNMENT - 1)
    for bypasses in b.either(b.op("and", large, b.compare("eq", skew, 0))):
        if not bypasses:
            b.store_lanes(value, pointer, None)
            continue
        step = 8 * _ALIGNMENT // value.bits
        for first in range(0, value.lanes, step):  # volatile keeps them in ascending order
            part = b.shuffle(value, range(first, first + step))
            place = b.offset(pointer, first * value.bits // 8)
            b.do(f"store volatile {part}, {place}, align {_ALIGNMENT}, !nontemporal !{{i32 1}}")
