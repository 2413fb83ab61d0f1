"""Proves inequalities about a loop nest, on conditions that a launch can test beforehand.

`ranges.Facts` show what holds for every launch. Here the sizes of one launch guide the proof, which
eliminates one quantity after another until only sizes are left. What is left is noted as a
condition, and the proof then holds for every launch that meets it. A polynomial is an `Affine`
whose terms are tuples of quantities.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine, multiplied
from clcuda.lang.ir import nodes as ir

Known = tuple[Affine, ...]  # polynomials that are not negative

_STEPS = 80  # of one proof
_SERIALS = count(1)
ONE = Affine({}, 1)


class Size(NamedTuple):
    """An integer that the host holds or, with `axis`, the extent of an array."""

    var: ir.Var
    axis: int | None = None


class Bound(NamedTuple):
    """`form` is not negative, and holds a quantity `scale` times, with the sign `sign`."""

    sign: int
    scale: Affine
    form: Affine


class Quantity:
    """An integer. What is known of it speaks only of quantities that were made before it."""

    def __init__(self, typical: float, operands: Iterable[Affine] = ()) -> None:
        parts = [each for form in operands for each in quantities(form)]
        self.serial = next(_SERIALS)
        self.size: Size | None = None
        self.bounds: list[Bound] = []
        self.cases: list[tuple[Affine, Known]] = []  # if there are any, it equals one of them
        self.recipe: tuple[str, Affine, Affine] | None = None  # a built-in and its operands
        # The counters of the loops from one pass of which to the next it may change.
        self.loops: frozenset[Quantity] = frozenset(x for each in parts for x in each.loops)
        self.typical = typical
        # What the typical value was worked out from; with None among them, it is only a guess.
        self.basis: frozenset[Size | None] = frozenset(x for each in parts for x in each.basis)

    @property
    def form(self) -> Affine:
        return Affine.of_term((self,))

    def at_least(self, form: Affine) -> None:
        self.bounds.append(Bound(1, ONE, self.form - form))

    def at_most(self, form: Affine) -> None:
        self.bounds.append(Bound(-1, ONE, form - self.form))


def quantities(form: Affine) -> set[Quantity]:
    return {factor for monomial in form.terms for factor in monomial}


def typical(form: Affine) -> float:
    terms = (n * prod(x.typical for x in monomial) for monomial, n in form.terms.items())
    return float(form.constant + sum(terms))


def basis(form: Affine) -> set[Size | None]:
    return {size for each in quantities(form) for size in each.basis}


def varies(form: Affine, counter: Quantity) -> bool:
    return any(counter in each.loops for each in quantities(form))


def coefficient(form: Affine, quantity: Quantity) -> Affine | None:
    """What `form` multiplies a quantity by; None if it is not linear in it."""
    found = Affine({})
    for monomial, n in form.terms.items():
        if quantity in monomial:
            rest = tuple(x for x in monomial if x is not quantity)
            if len(rest) < len(monomial) - 1:
                return None
            found += Affine({rest: n}) if rest else n
    return found


def replaced(form: Affine, change: Callable[[Quantity], Affine]) -> Affine:
    total = Affine({}, form.constant)
    for monomial, n in form.terms.items():
        term = Affine({}, n)
        for factor in monomial:
            term = multiplied(term, change(factor))
        total += term
    return total


class Conditions:
    """Polynomials that must not be negative. Of those that differ by a constant, one is kept."""

    def __init__(self) -> None:
        self._least: dict[Affine, int] = {}

    def add(self, form: Affine) -> None:
        terms = Affine(form.terms)
        self._least[terms] = min(form.constant, self._least.get(terms, form.constant))

    def __iter__(self) -> Iterator[Affine]:
        return (terms + constant for terms, constant in self._least.items())

    def __len__(self) -> int:
        return len(self._least)


class Interior(NamedTuple):
    """The middle passes of a loop, for which a proof may assume a bound on the counter.

    `accepts` says whether it may assume that a polynomial is not negative, given `is_likely`.
    """

    counter: Quantity
    accepts: Callable[[Affine, bool], bool]
    conditions: Conditions
    is_likely: bool = False  # whether the goal holds in any program that is right


_Needs = list[tuple[Conditions, Affine]]


class Prover:
    """`values` has the sizes of the launch in hand. `conditions` grows with each proof."""

    def __init__(self, values: Mapping[Size, int]) -> None:
        self.values = values
        self.conditions = Conditions()
        self._sizes: dict[Size, Quantity] = {}
        self._steps = 0

    def size(self, size: Size) -> Affine:
        if size not in self._sizes:
            made = self._sizes[size] = Quantity(self.values[size])
            made.serial, made.size, made.basis = -made.serial, size, frozenset([size])
        return self._sizes[size].form

    def proves(
        self,
        goals: Iterable[Affine],
        known: Known = (),
        interior: Interior | None = None,
        always: bool = False,
    ) -> bool:
        """Whether no goal is negative; with `always`, whatever the sizes are."""
        needs: _Needs = []
        for goal in goals:
            for region in (None, interior) if interior else (None,):
                self._steps = _STEPS
                if (found := self._proof(goal, known, region, always)) is not None:
                    if region and always and found:  # these sizes may need no edges at all
                        self._steps = _STEPS
                        found = self._proof(goal, known, None, False) or found
                    needs += found
                    break
            else:
                return False
        for conditions, form in needs:
            conditions.add(form)
        return True

    def _proof(
        self, goal: Affine, known: Known, interior: Interior | None, always: bool
    ) -> _Needs | None:
        last = _last(goal)
        if last is None or last.size:
            return self._of_sizes(goal, always)
        self._steps -= 1
        if self._steps < 0 or (weight := coefficient(goal, last)) is None:
            return None
        if interior and last is interior.counter:
            steps = self._steps
            if weight.value and interior.accepts(goal, interior.is_likely):
                return [(interior.conditions, goal)]
            self._steps = steps
        sign = 1 if typical(weight) >= 0 else -1
        signed = self._proof(weight * sign, known, None, always)
        for bound in _bounds(last, known) if signed is not None else ():
            if bound.sign == sign:
                # Over the integers, x >= 0 just where scale * x + scale - 1 >= 0.
                scaled = multiplied(goal + 1, bound.scale) - 1
                rest = scaled - multiplied(weight * sign, bound.form)
                if (found := self._proof(rest, known, interior, always)) is not None:
                    return [*(signed or ()), *found]
        needs: _Needs = []
        for value, holding in last.cases:
            rest = goal + multiplied(weight, value - last.form)
            if (found := self._proof(rest, known + holding, interior, always)) is None:
                return None
            needs += found
        return needs if last.cases else None

    def _of_sizes(self, goal: Affine, always: bool) -> _Needs | None:
        factors: Any = quantities(goal)
        are_extents = all(each.size.axis is not None for each in factors)
        if are_extents and min([goal.constant, *goal.terms.values()]) >= 0:
            return []
        if always or not factors:
            return None
        value = replaced(goal, lambda each: Affine({}, self.values[each.size])).constant  # type: ignore[index]
        return [(self.conditions, goal)] if value >= 0 else None


def _last(form: Affine) -> Quantity | None:
    return max(quantities(form), key=lambda each: each.serial, default=None)


def _bounds(quantity: Quantity, known: Known) -> Iterator[Bound]:
    for form in reversed(known):
        n = form.terms.get((quantity,))
        if n and _last(form) is quantity and coefficient(form, quantity) == Affine({}, n):
            yield Bound(1 if n > 0 else -1, Affine({}, abs(n)), form)
    yield from quantity.bounds
