"""A graph's arcs as compressed rows, for the kernels that make up for what cuGraph gets wrong."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.copies import asblock


@dataclass(frozen=True)
class Rows:
    """Row i belongs to `ids[i]`, and lists its neighbours' rows. Both ascend."""

    ids: NDArray[Any]
    offsets: MemoryBlock
    neighbours: MemoryBlock
    weights: MemoryBlock | None

    @staticmethod
    def of(vertices: Any, owners: Any, neighbours: Any, weights: Any = None) -> Rows:
        ids = np.sort(np.array(vertices))
        rows, columns = (ids.searchsorted(np.array(end)) for end in (owners, neighbours))
        order = np.lexsort((columns, rows))
        offsets = rows[order].searchsorted(np.arange(len(ids) + 1))
        weights = None if weights is None else asblock(np.array(weights)[order])
        return Rows(ids, asblock(offsets), asblock(columns[order]), weights)

    def positions(self, ids: Any) -> NDArray[np.int64]:
        return self.ids.searchsorted(on_host(ids))


def on_host(vector: Any) -> NDArray[Any]:
    with asblock(vector, copy=True) as copy:
        return np.array(copy)
