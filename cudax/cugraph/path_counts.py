"""Finds out whether cuGraph's betweenness would overflow: it counts paths in the ids' type."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

import clcuda.api as cu
from clcuda.cudax.cugraph.rows import Rows

_FIRST_SOURCES = 8  # a graph that overflows mostly does so from many sources
_MOST_COUNTS = 1 << 23


@cache
def _kernels() -> cu.Module:
    return cu.module("""
      ;; One level of several searches, each with a column. Gives the level's largest count.
      (defkernel advance (double ((offsets (array long 1)) (sources (array long 1))
                                  (counts (array double 2)) (next (array double 2))
                                  (reached (array bool 2))))
        (return
          (preduce max ((v (array-dimension counts 0)) (search (array-dimension counts 1)))
            (let ((paths 0.0d0))
              (when (> (aref counts v search) 0.0d0)
                (set (aref reached v search) t))
              (unless (aref reached v search)
                (do ((arc (aref offsets v) (+ arc 1))) ((= arc (aref offsets (+ v 1))))
                  (incf paths (aref counts (aref sources arc) search))))
              (set (aref next v search) paths)
              paths))))""")


def refuse_overflow(entering: Rows, sources: Any) -> None:
    """Counts the shortest paths from the sources, or from every vertex, in doubles."""
    count, dtype = len(entering.ids), entering.ids.dtype
    starts = np.arange(count) if sources is None else np.unique(entering.positions(sources))
    cuts = range(_FIRST_SOURCES, len(starts), max(_MOST_COUNTS // count, 1))
    for batch in np.split(starts, cuts):
        first = np.zeros((count, len(batch)))
        first[batch, np.arange(len(batch))] = 1
        counts, following = cu.asblock(first, copy=True), cu.MemoryBlock("double", first.shape)
        reached = cu.asblock(first > 0, copy=True)
        rows = entering.offsets, entering.neighbours
        while (most := _kernels().advance(*rows, counts, following, reached)) > 0:
            if most >= np.iinfo(dtype).max:
                raise ValueError(
                    f"two vertices have more shortest paths between them than cuGraph can count "
                    f"with {dtype} ids; use {'int64 ids or ' * (dtype == np.int32)}"
                    "clcuda.cudax.graph.betweenness_centrality"
                )
            counts, following = following, counts
