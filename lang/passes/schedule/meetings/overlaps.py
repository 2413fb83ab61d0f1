"""Tests of a loop's bounds and arguments that hold just if two of its passes never meet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.references import LoopReferences, Reference
from clcuda.lang.analysis.terms import Counter, Term, before_wrapping, sources_of, term_of
from clcuda.lang.analysis.witnesses import terms_under
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, OPPOSITE, all_of, any_of, long, negation, op
from clcuda.lang.ir.types import is_integer
from clcuda.lang.passes.schedule.meetings.formulas import Formulas, Unknowable

_FOLDING = ("min", "max", "mod", "rem", "logand", "/", "%floor-divide", "shr")
_PERIODIC = ("mod", "rem", "logand", "xor", "shr", "/", "%floor-divide")


class _Range(NamedTuple):
    first: ir.Expr
    last: ir.Expr


class Overlaps:
    """A method raises `Unknowable` unless it has a test, which is exact if it says no more."""

    def __init__(self, loop: LoopReferences, formulas: Formulas) -> None:
        self._loop, self._formulas = loop, formulas

    def never_repeats(self, writer: Reference, is_blind: bool) -> ir.Expr:
        """For an index that folds a counter, as `min(i, 7)` and `(i + 3) % m` do.

        If the write `is_blind`, passes that store the same value may share an element.
        """
        for term in sorted(terms_under(*writer.indices), key=lambda x: -len(_under(x))):
            if term.name in _FOLDING and len(term.sources) == 1:
                (counter,) = term.sources
                if counter not in self._loop.indices or _depends(writer.indices, counter, term):
                    continue
                if is_blind and not (writer.value and _depends([writer.value], counter, term)):
                    continue
                tests: list[ir.Expr] = []
                own = self._counted(counter, writer)
                self._unfolded(Affine.of_term(term), writer, tests)
                return any_of(op("<=", own.last, own.first), all_of(*tests))
        raise Unknowable

    def _unfolded(self, form: Affine, reference: Reference, tests: list[ir.Expr]) -> _Range:
        """The range of `form`, if the `tests` that say that nothing in it folds all hold."""
        term = term_of(form)
        if term is None or term.name not in _FOLDING:
            return self._range(form, reference)
        varying, fixed = term.operands
        if term.name in ("min", "max", "logand") and sources_of([fixed]):
            varying, fixed = fixed, varying
        found, bound = self._unfolded(varying, reference, tests), self._formulas.value(fixed)
        length = op("+", op("-", found.last, found.first), 1)
        match term.name:
            case "min":
                tests.append(op("<=", found.last, bound))
            case "max":
                tests.append(op(">=", found.first, bound))
            case "mod" | "rem":
                tests.append(op("<=", length, op("abs", bound)))
            case "logand":
                tests.append(op("<=", op("-", length, 1), bound))
            case _:
                tests.append(op("=", op("abs", bound), int(term.name != "shr")))
        return found

    def stay_apart(self, writer: Reference, other: Reference) -> ir.Expr:
        """For two indices a fixed distance apart, as `y[i]` and `y[i + k]` are."""
        apart, same_pass = [], []
        for axis, (ours, theirs, distance) in enumerate(self._distances(writer, other)):
            a, b = self._range(ours, writer), self._range(theirs, other)
            shifts: list[ir.Expr] = [long(0)]
            if (ours, theirs) != (writer.indices[axis], other.indices[axis]):
                length = self._formulas.shape(writer.array)[axis]  # one may count from the end
                shifts += length, op("%negate", length)
            apart.append(negation(any_of(*(_overlap(a, b, shift) for shift in shifts))))
            if not sources_of([ours]).isdisjoint(self._loop.indices):
                same_pass.append(op("=", self._formulas.value(distance), 0))
        return any_of(*apart, all_of(*same_pass))

    def differ(self, writer: Reference, other: Reference) -> ir.Expr:
        """A test that is enough but not needed: a fixed index, such as a row's, is another."""
        tests: list[ir.Expr] = []
        for pair in zip(writer.indices, other.indices, strict=False):
            if not sources_of(pair) and pair[0] != pair[1]:
                with suppress(Unknowable):
                    tests.append(op("/=", *map(self._formulas.value, pair)))
        return any_of(*tests) if tests else FALSE

    def interleave(self, writer: Reference, other: Reference) -> ir.Expr:
        """A test that is enough but not needed, for strided indices a fixed distance apart.

        It takes no notice of the tests that they stand under, unless those could be a stride too.
        """
        guards = [test for x in (writer, other) for test, _ in x.scope.guards]
        if any(x.name in _PERIODIC and x.sources for x in terms_under(*guards)):
            raise Unknowable
        apart, same = [], []
        for ours, theirs, distance in self._distances(writer, other):
            (a, step), (b, _) = self._stepped(ours), self._stepped(theirs)
            gap, stride = self._formulas.value(distance), op("max", op("abs", step), 1)
            misses = op("/=", op("rem", gap, stride), 0), negation(_overlap(a, b, long(0)))
            apart.append(all_of(op(">=", op("min", a.first, b.first), 0), any_of(*misses)))
            same.append(op("=", gap, 0))
        return any_of(*apart, all_of(*same))

    def _stepped(self, form: Affine) -> tuple[_Range, ir.Expr]:
        """The range and the step of a form that is fixed, or linear in one counter."""
        value = self._formulas.value
        if not (sources := sources_of([form])):
            return _Range(value(form), value(form)), long(0)
        counter, *others = sources
        if others or not (isinstance(counter, Counter) and counter.limits and _is_linear(form)):
            raise Unknowable
        ends = long(0), value(counter.limits[0] - 1), long(counter.step or 1)
        first, last, second = (value(form, {counter: end}) for end in ends)
        return _Range(op("min", first, last), op("max", first, last)), op("-", second, first)

    def _distances(self, writer: Reference, other: Reference) -> list[tuple[Affine, ...]]:
        """Both indices along each axis, and their distance, which must be up to the arguments."""
        ours, theirs = (list(map(before_wrapping, x.indices)) for x in (writer, other))
        if writer.array != other.array or len(ours) != len(theirs):
            raise Unknowable
        distances = [a - b for a, b in zip(ours, theirs, strict=True)]
        if sources_of(distances) or all(x.value is not None for x in distances):
            raise Unknowable
        if not sources_of(ours).issuperset(self._loop.indices):
            raise Unknowable
        return list(zip(ours, theirs, distances, strict=True))

    def _range(self, form: Affine, reference: Reference) -> _Range:
        """Of a form that is fixed, or that moves by one with a counter."""
        if not sources_of([form]):
            return _Range(value := self._formulas.value(form), value)
        counter, sign, rest = _split(form)
        first, last = self._counted(counter, reference)[::sign]
        name, start = "+" if sign > 0 else "-", self._formulas.value(rest)
        return _Range(op(name, start, first), op(name, start, last))

    def _counted(self, counter: Term, reference: Reference) -> _Range:
        """The values of a counter that pass the tests which `reference` stands under."""
        if not (isinstance(counter, Counter) and counter.step == 1 and counter.limits):
            raise Unknowable
        firsts, lasts = [Affine({})], [limit - 1 for limit in counter.limits]
        for test, holds in reference.scope.guards:
            for excess in _excesses(test, holds):
                found, sign, rest = _split(excess)
                if found is counter:
                    (lasts if sign > 0 else firsts).append(rest * -sign)
        first, last = (
            reduce(partial(op, name), map(self._formulas.value, forms))
            for name, forms in (("max", firsts), ("min", lasts))
        )
        return _Range(first, last)


def _under(term: Term) -> set[Term]:
    return terms_under(Affine.of_term(term))


def _depends(forms: list[Affine] | tuple[Affine, ...], counter: Term, besides: Term) -> bool:
    """Whether `forms` depend on `counter` other than through the term `besides`."""
    terms = [x for form in forms for x in form.terms if x is not besides and counter in x.sources]
    return any(x is counter or _depends(x.operands, counter, besides) for x in terms)


def _is_linear(form: Affine) -> bool:
    def is_product(term: Term) -> bool:
        varying = [x for x in term.operands if sources_of([x])]
        return term.name == "*" and len(varying) == 1 and _is_linear(varying[0])

    return all(isinstance(x, Counter) or is_product(x) for x in form.terms if x.sources)


def _split(form: Affine) -> tuple[Term, int, Affine]:
    """A form as a counter, its sign, and a fixed rest."""
    match [(term, n) for term, n in form.terms.items() if term.sources]:
        case [(Counter() as counter, 1 | -1 as sign)]:
            return counter, sign, form - Affine({counter: sign})
    raise Unknowable


def _excesses(test: Affine, holds: bool) -> Iterator[Affine]:
    """Forms that are at most zero just if `test` is `holds`; none if all passes agree on that."""
    match term_of(test):
        case _ if not sources_of([test]):
            pass
        case Term(name="not", operands=(operand,)):
            yield from _excesses(operand, not holds)
        case Term(name="Select", operands=(first, then, otherwise)):
            last, decided = (then, otherwise) if holds else (otherwise, then)
            if decided.value != (not holds):
                raise Unknowable
            yield from (*_excesses(first, holds), *_excesses(last, holds))
        case Term(name="<" | "<=" | ">" | ">=" as name, operands=(left, right)):
            if not all(is_integer(term.type) for term in (*left.terms, *right.terms)):
                raise Unknowable
            relation = name if holds else OPPOSITE[name]
            yield (left - right) * (1 if "<" in relation else -1) + ("=" not in relation)
        case _:
            raise Unknowable


def _overlap(ours: _Range, theirs: _Range, shift: ir.Expr) -> ir.Expr:
    first = op("max", ours.first, op("+", theirs.first, shift))
    return op("<=", first, op("min", ours.last, op("+", theirs.last, shift)))
