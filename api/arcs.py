"""Tells arcs from edges, where nobody has said which a list of pairs holds.

A list of edges has each once, or each in both directions. A mixture is a list of arcs.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STEP = 2**18


def chance_opposites(leaving: NDArray[Any], entering: NDArray[Any]) -> float:
    """How many arcs would have their opposite, if arcs with these degrees were drawn at random."""
    return float((leaving.astype(float) @ entering / max(leaving.sum(), 1)) ** 2)


def pair_hashes(sources: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """32 bits for each arc, which its opposite has too."""
    hashes = np.zeros(len(sources), np.uint64)
    for end in np.minimum(sources, targets), np.maximum(sources, targets):
        mixed = hashes ^ hashes >> np.uint64(31) ^ end.astype(np.uint64)
        hashes = mixed * np.uint64(0x9E3779B97F4A7C15)
    return (hashes >> np.uint64(32)).astype(np.int64)


def refuse_arcs(sources: NDArray[Any], targets: NDArray[Any], chance: float | None = None) -> None:
    """Raises if some pairs have their opposite and others do not.

    Pairs that a program generated meet their opposites by accident. So given how many would by
    `chance`, it takes more than that, and most of the pairs.
    """
    refuse_mixture(*count_opposites(sources, targets), chance)


def refuse_mixture(mutual: int, single: int, chance: float | None = None) -> None:
    """The same, from what `count_opposites` gives."""
    allowed = 0 if chance is None else max(single, chance + 3 * math.sqrt(2 * chance) + 2)
    if single and mutual > allowed:
        raise ValueError(
            f"{100 * mutual / (mutual + single):.4g}% of the pairs of ids also occur the other way "
            "round and the rest do not, as in a directed graph; pass directed=True, or "
            "directed=False if they are undirected edges"
        )


def count_opposites(sources: NDArray[Any], targets: NDArray[Any]) -> tuple[int, int]:
    """How many distinct arcs have their opposite, and how many do not. Ids are under 2**31."""
    keys, length = np.empty(len(sources), np.int64), 0
    for start in range(0, len(keys), _STEP):
        first, second = sources[start : start + _STEP], targets[start : start + _STEP]
        low, high = np.minimum(first, second), np.maximum(first, second)
        packed = low.astype(np.int64) << 32 | high.astype(np.int64) << 1 | (first > second)
        packed = packed[low != high]
        keys[length : length + len(packed)] = packed
        length += len(packed)
    keys = keys[:length]
    keys.sort()
    arcs, mutual = min(length, 1), 0
    for start in range(0, length, _STEP):
        part = keys[start : start + _STEP + 1]
        differences = part[1:] ^ part[:-1]
        arcs += int(np.count_nonzero(differences))
        mutual += 2 * int(np.count_nonzero(differences == 1))
    return mutual, arcs - mutual
