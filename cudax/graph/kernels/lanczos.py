"""The leading eigenvector of a symmetric matrix, where power iteration would be too slow.

Lanczos's method needs about the square root of its steps. The basis is built twice and never
stored, so a long run takes no more memory than a short one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from clcuda.cudax.graph import progress
from clcuda.cudax.graph.csr import Array

ROUNDING = 1e-14

Multiply = Callable[[Array], Array]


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
    for size, (_, entry, coupling) in enumerate(islice(_basis(multiply, start), steps), 1):
        progress.advance("iterations")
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
    vector = np.zeros(len(start))
    for coordinate, (member, _, _) in zip(coordinates, _basis(multiply, start), strict=False):
        vector += coordinate * member
    return vector / _length(vector)


def _dot(a: Array, b: Array) -> float:
    """Not by BLAS, whose threads go on spinning and take the cores from the next product."""
    return float(np.einsum("i,i", a, b))


def _length(vector: Array) -> float:
    return float(np.sqrt(_dot(vector, vector)))


def _basis(multiply: Multiply, member: Array) -> Iterator[tuple[Array, float, float]]:
    """Each vector of the basis, with its entry of the projected matrix's diagonal and the next."""
    previous, coupling = member, 0.0
    while True:
        following = multiply(member)
        with np.errstate(over="ignore", invalid="ignore"):
            following -= coupling * previous
            entry = _dot(following, member)
            following -= entry * member
            coupling = _length(following)
        if not np.isfinite(coupling):
            raise ValueError("the weights are too large for this centrality; rescale them")
        yield member, entry, coupling
        following /= coupling
        previous, member = member, following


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
