"""The processor that code is made for. Choices depend on its features, never on its model."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.limits import VectorUnit

CACHE_LINE = 64  # bytes
VECTORISING = 3  # the effort at which LLVM also vectorises and unrolls loops
PACKING = 4  # the effort at which it instead packs alike operations on numbers into vectors


class Target(NamedTuple):
    """`features` is LLVM's list, such as "+avx2,+fma"."""

    triple: str
    cpu: str = ""
    features: str = ""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def converts_longs(self) -> bool:
        """Whether vectors of longs become doubles, and back, in one instruction."""
        return self.is_arm or self.has("avx512dq")

    @property
    def float_lanes(self) -> int:
        return 16 if self.has("avx512f") else 8 if self.has("avx2") else 4

    @property
    def vector_unit(self) -> VectorUnit:
        return VectorUnit(32 if self.has("avx512f") or self.is_arm else 16, 4 * self.float_lanes)
