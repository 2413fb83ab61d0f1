"""Loops whose steps are several launches. The device ends them, and the host seldom looks."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from clcuda.cudax.graph import progress
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import WARP, fetch, filled, scratch

OWN = 2  # the words of the status before a loop's own: the steps taken, and whether it has stopped
_FIRST_BATCH = 16
_ROWS_A_HOST_BLOCK, _MOST_HOST_BLOCKS = 4096, 256

# Queues the step of this number.
Step = Callable[[int], None]


def blocks_for(rows: int) -> int:
    """How many blocks share a vector. Their sums do not depend on a host's number of cores."""
    if launch.on_host():
        return min(-(-rows // _ROWS_A_HOST_BLOCK), _MOST_HOST_BLOCKS)
    return launch.grid(rows)


class Loop:
    """The status of a loop, with `words` of its own, and room for the sums of `blocks` blocks."""

    def __init__(self, kernels: launch.Kernels, words: int, blocks: int = 1) -> None:
        self._kernels, self._blocks = kernels, blocks
        self.status = filled(OWN + words, 0, np.float64)
        self.partials = scratch(3 * blocks, np.float64)

    def by_rows(self, kernel: str, *args: Any) -> None:
        """Launch a kernel that is written with `do-rows`."""
        own = self.status, self.partials
        self._kernels.blocks(kernel, self._blocks, *own, *args, host_block=WARP)

    def conclude(self, kernel: str, *args: Any) -> None:
        """Launch a kernel that is written with `with-totals`."""
        self._kernels.warp(kernel, self.status, self.partials, self._blocks, *args)

    def looks(
        self, step: Step, most: int, counts: Iterable[int], total: int | None = None
    ) -> Iterator[Array]:
        """The status after each batch of steps, until the loop stops or has taken `most`."""
        done = 0
        for count in counts:
            for number in range(done, min(done + count, most)):
                step(number)
            status = fetch(self.status)
            progress.advance("iterations", int(status[0]) - done, total)
            yield status
            if status[1] or (done := int(status[0])) >= most:
                return

    def run(
        self, step: Step, most: int, expected: int = _FIRST_BATCH, total: int | None = None
    ) -> list[float]:
        """The status at the end."""
        looks = self.looks(step, most, launch.batches(expected), total)
        return [float(word) for word in deque(looks, 1)[0]]
