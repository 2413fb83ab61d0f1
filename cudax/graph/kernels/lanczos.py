"""The leading eigenvector of a symmetric matrix, where power iteration would be too slow.

Lanczos's method needs about the square root of its steps. The basis is built twice and never
stored, so a long run takes no more memory than a short one. The vectors stay on the device, which
notes two numbers for each step. The host reads those after a batch, and finds where to end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count, repeat

import numpy as np

from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch, loops
from clcuda.cudax.graph.kernels.launch import Placed, fetch, filled, place

ROUNDING = 1e-14
_KERNELS = launch.Kernels("loops", "lanczos")
# Steps past the end are real work, so batches grow slowly.
_FIRST_BATCH, _LONGEST_BATCH = 8, 64

# Queues the product with a source, into a target. Both end with an extra zero, which it leaves.
Multiply = Callable[[Placed, Placed], None]


def leading_vector(
    multiply: Multiply, start: Array, steps: int, tolerance: float = ROUNDING
) -> Array | None:
    """A vector of length one whose relative residual is within `tolerance`, if `steps` find one.

    The leading eigenvalue must be the largest in size, as it is where no entry is negative.
    """
    start = start / _length(start)
    diagonal: list[float] = []
    couplings: list[float] = []
    check = 1
    for size, (entry, coupling) in enumerate(_Basis(multiply, start).projection(steps), 1):
        if not np.isfinite(coupling):
            raise ValueError("the weights are too large for this centrality; rescale them")
        diagonal.append(entry)
        couplings.append(coupling)
        exhausted = coupling <= ROUNDING * max(entry, diagonal[0], couplings[0])
        if exhausted or size in (steps, check):
            check = size + 1 + size // 16
            value, coordinates = _leading_pair(diagonal, couplings[:-1])
            if exhausted or coupling * coordinates[-1] <= tolerance * value:
                break
    else:
        return None
    vector = _Basis(multiply, start).combination(coordinates)
    return vector / _length(vector)


def _length(vector: Array) -> float:
    """Not by BLAS, whose threads go on spinning and take the cores from the next product."""
    return float(np.sqrt(np.einsum("i,i", vector, vector)))


class _Basis:
    """Builds the basis once. Two of these take the very same steps, so they round alike."""

    def __init__(self, multiply: Multiply, start: Array) -> None:
        self._multiply, self._n = multiply, len(start)
        self._loop = loops.Loop(_KERNELS, 2 * _LONGEST_BATCH, loops.blocks_for(self._n))
        others = [filled(self._n + 1, 0, np.float64) for _ in range(2)]
        self._members = [place(np.append(start, 0.0)), *others]

    def projection(self, steps: int) -> Iterator[list[float]]:
        """Each member's entry of the projected matrix's diagonal, and the entry beside that."""
        growing = (min(size, _LONGEST_BATCH) for size in count(_FIRST_BATCH, 2))
        done, counts = 0, repeat(1) if launch.on_host() else growing
        for status in self._loop.looks(self._step, steps, counts):
            notes = status[loops.OWN :].reshape(-1, 2)
            while done < status[0]:
                yield notes[done % _LONGEST_BATCH].tolist()
                done += 1

    def combination(self, coordinates: Array) -> Array:
        total = filled(self._n, 0, np.float64)
        for number, coordinate in enumerate(coordinates.tolist()):
            if number:
                self._step(number - 1)
            self._loop.by_rows("add-member", self._n, coordinate, self._members[number % 3], total)
        return fetch(total)

    def _step(self, number: int) -> None:
        previous, member, following = (self._members[(number + k) % 3] for k in (-1, 0, 1))
        before, entry = (2 * (at % _LONGEST_BATCH) for at in (number - 1, number))
        loop, n = self._loop, self._n
        self._multiply(member, following)
        loop.by_rows("take-previous", n, before + 1, previous, member, following)
        loop.conclude("note-entry", entry)
        loop.by_rows("take-member", n, entry, member, following)
        loop.conclude("note-coupling", entry + 1)
        loop.by_rows("normalise", n, entry + 1, following)


def _leading_pair(diagonal: list[float], couplings: list[float]) -> tuple[float, Array]:
    """The leading eigenvalue and vector of a tridiagonal matrix, in time linear in its size.

    Bisection finds the least shift that makes shift - matrix positive definite. Inverse iteration
    with that shift, from the first axis, then gives the vector.
    """
    if not couplings:
        return diagonal[0], np.ones(1)
    low, high = 0.0, 2 * (max(diagonal) + 2 * max(couplings))
    for _ in range(56):
        middle = (low + high) / 2
        low, high = (low, middle) if _pivots(middle, diagonal, couplings) else (middle, high)
    # Rounding makes copies of a value. From a little above them, each counts by its share of the
    # start, which is nothing for a false one.
    pivots = _pivots(high * (1 + 100 * ROUNDING), diagonal, couplings)
    ratios = list(enumerate(c / pivot for c, pivot in zip(couplings, pivots, strict=False)))
    vector = np.eye(1, len(diagonal))[0]
    for _ in range(4):
        x = vector.tolist()
        for at, ratio in ratios:
            x[at + 1] += ratio * x[at]
        x = [value * (high / pivot) for value, pivot in zip(x, pivots, strict=True)]
        for at, ratio in reversed(ratios):
            x[at] += ratio * x[at + 1]
        vector = np.array(x) / np.linalg.norm(x)
    return high, vector


def _pivots(shift: float, diagonal: list[float], couplings: list[float]) -> list[float]:
    """Those of shift - matrix, or none if it is not positive definite."""
    pivots, pivot = [], 1.0
    for entry, coupling in zip(diagonal, [0.0, *couplings], strict=True):
        if (pivot := shift - entry - coupling * (coupling / pivot)) <= 0:
            return []
        pivots.append(pivot)
    return pivots
