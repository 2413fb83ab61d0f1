"""Finds the arrays whose stores move steadily along as the grid's blocks run in order.

A *slab* is the blocks that share an index on the last axis of the grid that has more than one.
What is found here holds for one launch's sizes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.autodiff import flat
from clcuda.lang.passes.autodiff.flat import expression
from clcuda.lang.passes.autodiff.ownership import Prover


class Reach(NamedTuple):
    """In slab number n, an index lies from `low` to `high` past n times `step`."""

    step: int
    low: float
    high: float


def axis_of(grid: Sequence[int]) -> int:
    return max([axis for axis, size in enumerate(grid) if size > 1], default=0)


def find(
    prover: Prover, roots: Iterable[ir.Var], axis: int
) -> Iterator[tuple[ir.Var, list[list[Reach]]]]:
    """For each root that only stores change, the reach of each index of each store."""
    for root in roots:
        writes = [each for each in prover.accesses[root] if not isinstance(each[0], flat.Load)]
        if all(isinstance(step, flat.Store) for step, _ in writes):
            places = [(step.place.indices, guards) for step, guards in writes]
            yield root, [[_reach(prover, i, on, axis) for i in indices] for indices, on in places]


def _reach(prover: Prover, index: flat.Atom, guards: flat.Guards, axis: int) -> Reach:
    if (terms := prover.sum(expression(index))) is None:
        return Reach(0, -inf, inf)
    within = {key: n for key, n in terms.items() if key != ("block-idx", axis)}
    bounds = prover.bounds(guards) | {None: (1, 1)}
    ends = [
        [n * end for end in bounds.get(key, (-inf, inf))]
        for key, n in prover.with_whole_axes(within).items()
    ]
    return Reach(terms.get(("block-idx", axis), 0), sum(map(min, ends)), sum(map(max, ends)))


def width(stores: Sequence[Sequence[Reach]], strides: Sequence[int]) -> int | None:
    """The w for which slab n stores only to elements that start from n w up to (n + 1) w.

    The strides are positive, and in the unit of w.
    """
    steps = set()
    for indices in stores:
        pairs = list(zip(indices, strides, strict=False))
        step, low, high = (sum(reach[n] * stride for reach, stride in pairs) for n in range(3))
        if not 0 <= low <= high < step:
            return None
        steps.add(int(step))
    return steps.pop() if len(steps) == 1 else None
