"""Finds the arrays that each thread reads at its own position and at fixed distances from it.

Reverse mode would add to each neighbour's adjoint atomically. It can gather instead: see
`gathering`. What is found here holds for one launch's sizes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine, is_word
from clcuda.lang.analysis.ranges import Interval, determined_by, interval_of, solve
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE
from clcuda.lang.ir.constants import evaluate
from clcuda.lang.ir.types import Scalar, is_float
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.passes.autodiff import dataflow, ssa
from clcuda.lang.passes.autodiff.indexing import POSITIONS, Indexing
from clcuda.lang.passes.autodiff.ssa import Block, expression

Shift = tuple[int, ...]
Box = tuple[tuple[int, int], ...]  # the first and the last thread along each axis

_REACH = 4
_MOST_SHIFTS = 32


class Stencil(NamedTuple):
    """`shifts` says how far along each axis of the grid each load is from its thread.

    The first thread of the gathering grid stands at `origin`. Away from the edges, the tests in
    `outcomes` come out as it says.
    """

    root: ir.Var
    shifts: tuple[tuple[ssa.Load, Shift], ...]
    origin: Shift
    outcomes: tuple[tuple[ir.Var, bool], ...]


class Extent(NamedTuple):
    """The gathering threads, and those of them that are clear of the edges.

    If the threads have between them each element of an array, once, `filled` is its shape.
    """

    gatherers: Box
    interior: Box
    filled: tuple[int, ...] | None


def find(
    block: Block, indexing: Indexing, roots: Collection[ir.Var]
) -> Iterator[tuple[Stencil, Extent]]:
    """The stencils among `roots`, which are only read."""
    if roots and all(map(_is_movable, ssa.steps(block))) and not _sees_blocks(block, indexing):
        yield from filter(None, (_stencil(root, indexing) for root in roots))


def _is_movable(step: ssa.Step) -> bool:
    """Whether a thread could take this step in a neighbour's place."""
    for node in walk(step.value) if isinstance(step, ssa.Define) else ():
        if isinstance(node, ir.Op) and node.name == "lane-id":
            return False
    return not (isinstance(step, ssa.Repeat | ssa.Sync) or ssa.is_warp_step(step))


def _stencil(root: ir.Var, indexing: Indexing) -> tuple[Stencil, Extent] | None:
    loads: list[Any] = indexing.accesses[root]
    forms = [form for step, _ in loads if (form := form_of(step.place, indexing)) is not None]
    if len(forms) < len(loads):
        return None
    # The thread's own position is taken to be that of the middle load.
    own = sorted(forms, key=lambda form: [index.constant for index in form])[len(forms) // 2]
    shifts = [shift for form in forms if (shift := _shift(form, own)) is not None]
    if len(shifts) < len(forms) or not 1 < len(set(shifts)) <= _MOST_SHIFTS:
        return None
    if not (owners := owners_of(own, [guards for _, guards in loads], shifts, indexing)):
        return None
    outcomes, agreeing = _outcomes(indexing, [(low + high) // 2 for low, high in owners])
    origin, gatherers, interior = [], [], []
    for axis, ((low, high), agreed) in enumerate(zip(owners, agreeing, strict=True)):
        least, most = min(by[axis] for by in shifts), max(by[axis] for by in shifts)
        origin.append(start := least if low < 0 else 0)
        gatherers.append((low - start, high - start))
        first, last = max(agreed.low + most, low), min(agreed.high + least, high)
        interior.append((int(first) - start, int(last) - start))
    placed = tuple(zip([step for step, _ in loads], shifts, strict=True))
    filled = shape_filled(own, owners) if is_float(ssa.element_of(root)) else None
    extent = Extent(tuple(gatherers), tuple(interior), filled)
    return Stencil(root, placed, tuple(origin), outcomes), extent


def form_of(place: ssa.Place, indexing: Indexing) -> list[Affine] | None:
    """The indices, if all are affine in the thread's position and nothing else."""
    form = [x for x in indexing.of_place(place) if x and x.terms.keys() <= {*POSITIONS}]
    return form if len(form) == len(place.indices) else None


def owners_of(
    own: Sequence[Affine], guards: Sequence[ssa.Guards], shifts: Sequence[Shift], indexing: Indexing
) -> Box | None:
    """The threads whose `own` elements some guarded and shifted accesses reach.

    None unless each of those threads has a different element.
    """
    rows = list(zip(map(indexing.intervals, guards), shifts, strict=True))
    reached = {
        term: Interval(
            min(intervals[term].low + by[axis] for intervals, by in rows),
            max(intervals[term].high + by[axis] for intervals, by in rows),
        )
        for axis, term in enumerate(POSITIONS)
    }
    determined = {term for index in own for term in determined_by(index, reached)}
    if any(x.size < 1 or (x.size > 1 and term not in determined) for term, x in reached.items()):
        return None
    return tuple([(int(low), int(high)) for low, high in reached.values()])


def shape_filled(own: Sequence[Affine], threads: Box) -> tuple[int, ...] | None:
    """The shape that is filled by the `own` indices of `threads`, which are all distinct."""
    positions = {term: Interval(*ends) for term, ends in zip(POSITIONS, threads, strict=True)}
    ranges = [interval_of(index, positions) for index in own]
    is_full = prod(x.size for x in ranges) == prod(x.size for x in positions.values())
    return (
        tuple([int(x.size) for x in ranges]) if is_full and not any(x.low for x in ranges) else None
    )


def _outcomes(
    indexing: Indexing, middle: Sequence[int]
) -> tuple[tuple[tuple[ir.Var, bool], ...], list[Interval]]:
    """How the thread at `middle` finds the tests of its position, and which threads agree."""
    agreeing, outcomes = dict(indexing.intervals(())), []
    for var, test in indexing.definitions.items():
        if not isinstance(test, ir.Op) or test.name not in OPPOSITE:
            continue
        difference = indexing.of(*test.args) if is_word(test.args[0].type) else None
        if not difference or len(difference.terms) != 1:
            continue
        ((term, step),) = difference.terms.items()
        if term in POSITIONS:
            there = step * middle[POSITIONS.index(term)] + difference.constant
            outcomes.append((var, holds := bool(evaluate(test.name, [there, 0]))))
            relation = test.name if holds else OPPOSITE[test.name]
            if relation == "/=":
                relation = "<" if there < 0 else ">"
            agreeing[term] &= solve(difference, relation)[term]
    return tuple(outcomes), [agreeing[term] for term in POSITIONS]


def _shift(form: Sequence[Affine], own: Sequence[Affine]) -> Shift | None:
    """How far away the thread is whose `own` indices are this one's `form`."""
    shift: dict[Any, int] = {}
    for index, base in zip(form, own, strict=True):
        if (rest := (index - base).value) is None:
            return None
        for term, step in sorted(base.terms.items(), key=lambda item: -abs(item[1])):
            rest -= step * shift.setdefault(term, round(rest / step))
        if rest:
            return None
    is_near = all(abs(distance) <= _REACH for distance in shift.values())
    return tuple([shift.get(term, 0) for term in POSITIONS]) if is_near else None


def _sees_blocks(block: Block, indexing: Indexing) -> bool:
    """Whether a thread uses its place in its block, beyond finding its place in the grid."""

    def is_split(value: Any) -> bool:
        form = indexing.of(value)
        return form is not None and not form.terms.keys() <= {*POSITIONS}

    def is_misused(value: Any) -> bool:
        if not is_word(value.type) or indexing.of(value) is None:
            return any(is_split(child) or is_misused(child) for child in children(value))
        # A shifted thread index may be negative.
        return any(_is_unsigned(node) and is_split(node) for node in walk(value))

    others = (v for k, v in dataflow.values(block).items() if k not in indexing.definitions)
    return any(map(is_misused, indexing.definitions.values())) or any(
        is_split(expression(atom)) for atoms in others for atom in atoms
    )


def _is_unsigned(node: Any) -> bool:
    return isinstance(node.type, Scalar) and node.type.kind == "unsigned"
