"""What the lowering needs to know of a device."""

from __future__ import annotations

from typing import NamedTuple


class Hardware(NamedTuple):
    threads: int  # the most that a block may have: a power of two
    shared_bytes: int
    packet_bytes: int  # of a thread's widest load or store, or 0
    has_shuffles: bool
    has_tensor_cores: bool  # and so all the built-ins of `ir.builtins.tensor_cores`

    def packet(self, itemsize: int) -> int:
        """The most neighbouring elements that one access can take."""
        return 1 if self.packet_bytes % itemsize else max(self.packet_bytes // itemsize, 1)
