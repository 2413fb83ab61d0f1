"""Proves that two references of a parallel loop never name one element in different passes.

An index is read as a number in mixed radix, such as `(i * rows + j) * columns + k`. If it is equal
in two passes then so is each digit, provided that the lesser digits cannot add up to its weight.
Weights and limits are polynomials in what the loop leaves unchanged.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import partial, reduce
from itertools import product

from clcuda.lang.analysis.affine import Affine, multiplied
from clcuda.lang.analysis.references import LoopReferences, Reference
from clcuda.lang.analysis.terms import Counter, Term, before_wrapping, sources_of, term_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, cast, long, op, ref
from clcuda.lang.ir.types import LONG

Monomial = tuple[Term, ...]
Digits = dict[Monomial, Affine]  # each varying factor's weight; the empty one's is the remainder
_ZERO = Affine({})
_MOST_DEGREE = 5
_QUOTIENTS = ("/", "%floor-divide")


class Ownership:
    def __init__(self, loop: LoopReferences) -> None:
        self._loop = loop
        self._proved: dict[Hashable, bool] = {}

    def may_meet(self, first: Reference, second: Reference, trusting: bool = True) -> bool:
        """Whether two references to one memory might overlap in different passes.

        A `trusting` proof takes what the loop leaves unchanged not to be negative, and takes the
        offsets of `range(offsets[i], offsets[i + 1])` to ascend.
        """
        if any(a != b for a, b in zip(first.fields, second.fields, strict=False)):
            return False
        if len(first.indices) != len(second.indices):
            return True
        axes = [*zip(map(unwrapped, first.indices), map(unwrapped, second.indices), strict=True)]
        if trusting:
            axes = [(row, row) if a == b and (row := _segment(a)) else (a, b) for a, b in axes]
            axes += _positions_in_list(first, second)
        # Only distances matter, and an unrolled loop has few of those.
        axes = [(a - a.constant, b - a.constant) for a, b in axes]
        counters = first.scope.counters + second.scope.counters
        if (key := (*axes, counters, trusting)) not in self._proved:
            self._proved[key] = _Proof(self._loop, counters, trusting).holds(axes)
        return not self._proved[key]

    def condition(self, update: Reference) -> ir.Expr | None:
        """A test of the entry's arguments under which `update` never meets itself.

        It says, for instance, that rows are no longer than their stride.
        """
        proof = _Proof(self._loop, update.scope.counters, True)
        proof.hopes = []
        if not proof.holds([(x, x) for x in map(unwrapped, update.indices)]):
            return None
        tests = []
        for hope in dict.fromkeys(proof.hopes):
            total: ir.Expr = long(hope.constant)
            for monomial, n in hope.terms.items():
                factors = [x for x in map(_argument, monomial) if x]
                if len(factors) < len(monomial):
                    return None
                total = op("+", total, reduce(partial(op, "*"), [long(n), *factors]))
            tests.append(op(">=", total, 0))
        return all_of(*tests) if tests else None


def _argument(term: Term) -> ir.Expr | None:
    """A term as a long, if it is an argument of the entry or an extent of one."""
    match term.name, *map(term_of, term.operands):
        case ("Argument",):
            return cast(LONG, ref(term.label))
        case "Dimension", Term(name="Argument", label=array):
            return ir.Dimension(LONG, ref(array), term.label[1])
    return None


def _positions_in_list(first: Reference, second: Reference) -> list[tuple[Affine, Affine]]:
    """In a list of arrays, which array it is counts as one more axis."""
    match first.array and term_of(first.array), second.array and term_of(second.array):
        case Term(name="Index", operands=(a, i)), Term(name="Index", operands=(b, j)) if a == b:
            return [(unwrapped(i), unwrapped(j))]
    return []


def unwrapped(index: Affine) -> Affine:
    """An index from the end is as good as any, unless it evidently is below zero at first."""
    written, term = before_wrapping(index), term_of(index)
    if term and written != index and written.constant < 0 and _only_falls(written):
        return term.operands[1]
    start = [n for term, n in written.terms.items() if not term.sources]
    is_negative = max(start) < 0 if start else written.constant < 0
    climbs = any(n > 0 for term, n in written.terms.items() if term.sources)
    return index if is_negative and climbs else written


def _only_falls(form: Affine) -> bool:
    return all(isinstance(term, Counter) and n < 0 for term, n in form.terms.items())


def may_start_negative(index: Affine) -> bool:
    """Whether an index was taken not to wrap, though it climbs from what may be below zero."""
    written = unwrapped(index)
    start = [term for term in written.terms if not term.sources and term.name != "Dimension"]
    steps = [(term, n) for term, n in written.terms.items() if term.sources]
    climbs = len(steps) == 1 and isinstance(steps[0][0], Counter) and steps[0][1] > 0
    return written != index and bool(start) and climbs


def _segment(index: Affine) -> Affine | None:
    """The `i` of an index that runs from `offsets[i]` up to `offsets[i + 1]`.

    Or over another kind of chunk: from `i * n // parts` up to `(i + 1) * n // parts`, or from
    `i * size` up to the next chunk's start, where the last takes all that is left.
    """
    for counter in (term for term in index.terms if isinstance(term, Counter)):
        start = index - Affine.of_term(counter)
        for limit in counter.limits:
            stop = start + limit
            if (usual := _before_last(stop, start)) and (row := _stepped(start, usual)):
                return row
            if stop.constant > start.constant:
                continue
            match term_of(start - start.constant), term_of(stop - stop.constant):
                case Term(name="Index", operands=(a, i)), Term(name="Index", operands=(b, j)):
                    if a == b and before_wrapping(j) == before_wrapping(i) + 1:
                        return None if sources_of([a]) else unwrapped(i)
                case Term(operands=(low, d)) as first, Term(operands=(high, e)) as last:
                    divides = first.name == last.name and first.name in _QUOTIENTS
                    if divides and d == e and not sources_of([d]):
                        return _stepped(low, high)
    return None


def _before_last(stop: Affine, start: Affine) -> Affine | None:
    """What `stop` is in all but the last pass of the loop that `start` varies with."""
    match term_of(stop), *sources_of([start]):
        case Term(name="Select", operands=(test, then, otherwise)), Counter() as counter:
            match term_of(test):
                case Term(name="=" | "/=" | "<" as name, operands=(left, right)):
                    if Affine.of_term(counter) + right - left + 1 in counter.limits:
                        return otherwise if name == "=" else then
    return None


def _stepped(low: Affine, high: Affine) -> Affine | None:
    """The counter of which `low` is a linear function, if `high` is its next value."""
    if len(sources := sources_of([low])) != 1:
        return None
    (counter,) = sources
    step = _polynomial(high) - _polynomial(low)
    start = _polynomial(low) - multiplied(step, Affine({(counter,): 1}))
    is_linear = not any(x.sources for monomial in (*step.terms, *start.terms) for x in monomial)
    return Affine.of_term(counter) if is_linear else None


def _polynomial(form: Affine, degree: int = _MOST_DEGREE) -> Affine:
    """`form` multiplied out: each of its terms is a `Monomial`."""
    result = Affine({}, form.constant)
    for term, n in form.terms.items():
        if term.name == "*" and degree:
            result += multiplied(*(_polynomial(x, degree - 1) for x in term.operands)) * n
        else:
            result += Affine({(term,): n})
    return result


class _Proof:
    def __init__(self, loop: LoopReferences, counters: tuple[Counter, ...], trusting: bool) -> None:
        self._loop = loop
        self._trusting = trusting
        self.hopes: list[Affine] | None = None  # if a list, what it may take not to be negative
        self._equal: set[Term] = set()  # in the two passes, if the elements are
        limits = [limit for counter in counters for limit in counter.limits if limit.constant <= 0]
        self._positive = {term_of(Affine(limit.terms)) for limit in limits}

    def holds(self, axes: list[tuple[Affine, Affine]]) -> bool:
        size = -1
        while size != (size := len(self._equal)):
            for left, right in [*axes, *[(x, x) for x in self._dividends()]]:
                if self._differ(self._digits(left), self._digits(right)):
                    return True
        return self._equal.issuperset(self._loop.indices)

    def _dividends(self) -> list[Affine]:
        """The values whose quotient and remainder are both equal."""
        quotients, remainders = (
            {term.operands for term in self._equal if term.name in names}
            for names in (_QUOTIENTS, ("mod", "rem"))
        )
        return [x for x, divisor in quotients & remainders if not sources_of([divisor])]

    def _digits(self, form: Affine) -> Digits:
        polynomial = _polynomial(form)
        digits: Digits = defaultdict(lambda: _ZERO, {(): Affine({}, polynomial.constant)})
        for monomial, n in polynomial.terms.items():
            fixed = tuple(x for x in monomial if x in self._equal or x.sources <= self._equal)
            varying = tuple(x for x in monomial if x not in fixed)
            digits[varying] += Affine({fixed: n}) if fixed else n
        return dict(digits)

    def _differ(self, left: Digits, right: Digits) -> bool:
        """Whether two indices always differ. If not, notes the digits that their equality gives."""
        if (gap := self._gap(left, right)) and any(
            map(self._is_natural, (gap[0] - 1, gap[1] * -1 - 1))
        ):
            return True
        for ours, theirs in product(left, right):
            if ours and theirs and left[ours] == right[theirs]:
                rest = [
                    {x: n for x, n in side.items() if x != digit}
                    for side, digit in ((left, ours), (right, theirs))
                ]
                if (gap := self._gap(*rest)) and self._outweighs(left[ours], *gap):
                    self._equal.update(ours if ours == theirs and len(ours) == 1 else ())
                    return self._differ(*rest)
        return False

    def _outweighs(self, weight: Affine, low: Affine, high: Affine) -> bool:
        if low == high == _ZERO and self._is_nonzero(weight):
            return True
        for size in (weight, weight * -1):
            if self._is_natural(size - high - 1) and self._is_natural(size + low - 1):
                return True
        if self.hopes is not None and weight.terms:
            self.hopes += weight - high - 1, weight + low - 1
        return self.hopes is not None and bool(weight.terms)

    def _gap(self, left: Digits, right: Digits) -> tuple[Affine, Affine] | None:
        """The least and the most that `left` may exceed `right` by."""
        low = high = _ZERO
        for side, sign in ((left, 1), (right, -1)):
            for digit, weight in side.items():
                if not digit:
                    low, high = low + weight * sign, high + weight * sign
                elif len(digit) > 1 or (most := self._most(digit[0])) is None:
                    return None
                elif self._is_natural(weight * sign):
                    high += multiplied(weight * sign, most)
                elif self._is_natural(weight * -sign):
                    low += multiplied(weight * sign, most)
                else:
                    return None
        return low, high

    def _most(self, term: Term) -> Affine | None:
        """The greatest value of a term whose least is zero."""
        limits = term.limits if isinstance(term, Counter) else ()
        if term.name == "mod" and self._is_natural(_polynomial(term.operands[1])):
            limits = term.operands[1:]
        for digits in sorted(map(self._digits, limits), key=len):
            if gap := self._gap(digits, {}):
                return gap[1] - 1
        return None

    def _is_natural(self, polynomial: Affine) -> bool:
        factors = (factor for monomial in polynomial.terms for factor in monomial)
        return min([polynomial.constant, *polynomial.terms.values()]) >= 0 and all(
            self._trusting or x in self._positive or x.name in ("Dimension", "Counter")
            for x in factors
        )

    def _is_nonzero(self, weight: Affine) -> bool:
        for test in self._loop.asserted:  # as is the step of a range
            match term_of(test):
                case Term(name="/=", operands=(value, Affine(value=0))):
                    if _polynomial(value) == weight:
                        return True
        return self._is_natural(weight) and any(map(self._positive.issuperset, weight.terms))
