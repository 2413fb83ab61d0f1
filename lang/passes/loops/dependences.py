"""Which passes of a loop may use one element, and which variables follow from a loop's index."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import storage_of
from clcuda.lang.analysis.callgraph import spread
from clcuda.lang.analysis.inequalities import (
    Bound,
    Prover,
    Quantity,
    basis,
    coefficient,
    replaced,
    typical,
)
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.survey import Access, LoopFacts
from clcuda.lang.passes.parallelize.counted import Counted

_MOST_PIVOTS = 2
_MOST_ACCESSES = 120
_MOST_DISTANCES = 4
_LEAST_DISTANCE = 64  # where it is known: below this, wide gangs would never run


class Dependent(Exception):
    """Says why the passes of a loop must run in order."""


def pivots(facts: LoopFacts, prover: Prover, in_step: bool = False) -> list[ir.Expr]:
    """The passes that must run alone, so that no others depend on each other through memory.

    In `d[j] = min(d[j], d[k] + 1)`, that is the pass `k`. Passes that run `in_step` all make one
    access before any makes the next, so `d[j] = d[j + 1]` needs none.
    """
    found = dict[Affine, ir.Expr]()
    for first, second, _ in _conflicts(facts, prover, in_step):
        pivot = _pivot(facts.counter, first, second)
        value = pivot and facts.entry.expression(pivot)
        if not (pivot and value) or len({*found, pivot}) > _MOST_PIVOTS:
            raise _sharing(first)
        found[pivot] = value
    return list(found.values())


def distances(facts: LoopFacts, prover: Prover) -> list[ir.Expr]:
    """By how many passes one depends on an earlier one, as `w` in `d[j] += d[j - w]`.

    A gang of passes may run in step if none of these is positive and less than its width.
    """
    found = dict[Affine, ir.Expr]()
    for first, second, is_ordered in _conflicts(facts, prover, in_step=True):
        if (distance := _distance(facts.counter, first, second)) is None:
            raise _sharing(first)
        for each in [distance] if is_ordered else [distance, distance * -1]:
            is_short = None not in basis(each) and 0 < typical(each) < _LEAST_DISTANCE
            value = facts.entry.expression(each)
            if is_short or not value or len({*found, each}) > _MOST_DISTANCES:
                raise _sharing(first)
            found[each] = value
    return list(found.values())


def _sharing(access: Access) -> Dependent:
    assert access.storage
    return Dependent(f"two passes may use one element of {access.storage.name}")


def _conflicts(
    facts: LoopFacts, prover: Prover, in_step: bool
) -> Iterator[tuple[Access, Access, bool]]:
    """Accesses that may meet in two passes, and whether it is harmless if the first is earlier."""
    shared = {x.storage for x in facts.accesses if x.writes} - declared([facts.loop])
    accesses = [x for x in facts.accesses if x.storage in shared]
    if len(accesses) > _MOST_ACCESSES:
        raise Dependent("it has too many accesses to compare")
    for first, second in combinations_with_replacement(accesses, 2):
        if first.storage is not second.storage or not (first.writes or second.writes):
            continue
        # An inner loop would bring the first access round again.
        is_ordered = in_step and {*first.loops} & {*second.loops} <= {
            *facts.entry.loops,
            facts.counter,
        }
        if may_meet(facts, first, second, prover, is_ordered):
            yield first, second, is_ordered


def _distance(counter: Quantity, first: Access, second: Access) -> Affine | None:
    """How many passes after `second` has named an element `first` does, if that is fixed."""
    for ours, theirs in zip(first.indices, second.indices, strict=True):
        weight = coefficient(ours, counter)
        if weight is not None and (sign := weight.value) in (1, -1):
            rests = (x - counter.form * sign for x in (ours, theirs))
            if not any(_is_inner(rest, counter) for rest in rests):
                return (theirs - ours) * sign
    return None


def _pivot(counter: Quantity, write: Access, other: Access) -> Affine | None:
    """The one pass in which an index that counts can equal one that stays the same."""
    for pair in zip(write.indices, other.indices, strict=True):
        for moving, fixed in (pair, pair[::-1]):
            if not (_is_inner(moving - counter.form, counter) or _is_inner(fixed, counter)):
                return fixed - moving + counter.form
    return None


def _is_inner(form: Affine, counter: Quantity) -> bool:
    """Whether `form` may change while the loop with this counter runs."""
    loops = (loop for monomial in form.terms for each in monomial for loop in each.loops)
    return any(loop.serial >= counter.serial for loop in loops)


def may_meet(
    facts: LoopFacts, first: Access, second: Access, prover: Prover, is_ordered: bool = False
) -> bool:
    """Whether two accesses to one array may name the same element in different passes.

    With `is_ordered`, it does not count where `first` is in the earlier pass.
    """
    counter = facts.counter
    if facts.extent.value == 1:
        return False
    for ours, theirs in zip(first.indices, second.indices, strict=True):
        if ours == theirs and not _is_inner(ours - counter.form, counter):
            return False
    orders = [(second, first), *([] if is_ordered else [(first, second)])]
    return not all(_differ_later(facts, *order, prover) for order in orders)


def _differ_later(facts: LoopFacts, early: Access, late: Access, prover: Prover) -> bool:
    """Whether `early` in one pass never names what `late` does in a later one."""
    counter = facts.counter
    later = Quantity(counter.typical + 1)
    later.at_least(counter.form + 1)
    later.at_most(facts.extent - 1)
    twins = {counter: later.form}

    def twin(quantity: Quantity) -> Affine:
        """What stands for a quantity in the later pass."""
        if quantity not in twins and _is_inner(quantity.form, counter):
            # Those that it speaks of come first.
            for form in [x.form for x in quantity.bounds] + [x for x, _ in quantity.cases]:
                replaced(form, lambda part: part.form if part is quantity else twin(part))
            twins[quantity] = (made := Quantity(quantity.typical)).form
            made.bounds = [Bound(n, moved(scale), moved(x)) for n, scale, x in quantity.bounds]
            made.cases = [(moved(value), ()) for value, _ in quantity.cases]
        return twins.get(quantity, quantity.form)

    def moved(form: Affine) -> Affine:
        return replaced(form, twin)

    known = (*early.known, *map(moved, late.known))
    gaps = [moved(y) - x for x, y in zip(early.indices, late.indices, strict=True)]
    return any(prover.proves([gap * sign - 1], known) for gap in gaps for sign in (1, -1))


def are_apart(first: Access, second: Access, prover: Prover) -> bool:
    """Whether `second` never names the element of `first`, whose indices do not change."""
    gaps = [y - x for x, y in zip(first.indices, second.indices, strict=True)]
    return any(prover.proves([gap * sign - 1], second.known) for gap in gaps for sign in (1, -1))


def dependents(body: ir.Body, seeds: Iterable[ir.Var]) -> set[ir.Var]:
    """The variables and local arrays whose values may differ where those of `seeds` do."""
    links: list[tuple[set[ir.Var], set[ir.Var]]] = []
    node: Any
    for node in walk(body):
        if isinstance(node, ir.Let):
            links.append(({*variables_used(node)}, {node.var}))
        elif isinstance(node, ir.Assign) and (var := storage_of(node.place)):
            links.append(({*variables_used(node)}, {var}))
        elif isinstance(node, ir.If | ir.Loop | Counted):
            places = (storage_of(x.place) for x in walk(node) if isinstance(x, ir.Assign))
            changed = {var for var in places if var} - declared([node])
            links.append((deciders(node), changed))
    return spread(seeds, links)


def deciders(node: ir.If | ir.Loop | Counted) -> set[ir.Var]:
    """The variables that decide which arm runs, or how many passes."""
    if isinstance(node, Counted):
        return {*variables_used(node.count)}
    return {*variables_used([node.test, *(_exits(node.body) if isinstance(node, ir.Loop) else ())])}


def _exits(body: ir.Body) -> list[ir.Expr]:
    """The tests on the way to each `Break` out of `body`."""
    tests: list[ir.Expr] = []
    for node in body:
        if isinstance(node, ir.If) and jumps_out([node], ir.Break):
            tests += node.test, *_exits(node.then + node.otherwise)
    return tests
