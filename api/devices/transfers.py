"""Counts of the copies between the host and devices, and from one GPU straight to another."""

from __future__ import annotations

import operator
import threading
from typing import NamedTuple


class Transfers(NamedTuple):
    """Copies made, and the bytes that they moved. Subtract two to count a stretch of code."""

    uploads: int = 0
    downloads: int = 0
    peer_copies: int = 0
    bytes_uploaded: int = 0
    bytes_downloaded: int = 0
    bytes_between_peers: int = 0

    def __sub__(self, earlier: Transfers) -> Transfers:
        return Transfers(*map(operator.sub, self, earlier))


UPLOAD, DOWNLOAD, PEER = range(3)

_totals = list(Transfers())
_lock = threading.Lock()


def transfers() -> Transfers:
    """The copies that this process has made so far."""
    return Transfers(*_totals)


def count(direction: int, nbytes: int) -> None:
    with _lock:
        _totals[direction] += 1
        _totals[direction + 3] += nbytes
