"""Demonstrates that the passes of a parallel loop depend on one another, by finding two that do.

The indices and tests of two references are worked out for each pass of a small loop. The sizes and
other integers that the loop is given are not known, so the two passes must turn up whichever of
those is large. Nothing is assumed of an array's contents.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import product
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.analysis.references import LoopReferences, Reference
from clcuda.lang.analysis.terms import Counter, Term, before_wrapping, sources_of, term_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import cast, evaluate
from clcuda.lang.ir.types import Scalar, Struct, is_integer

_SIZES = (32, 10, 5, 3)  # of each axis, by how many there are
_MOST_VISITS = 4096
_LONGEST_PERIOD = 1024
_ARITHMETIC = ("+", "-", "*", "/", "Index", "Const")
_IDEMPOTENT = ("min", "max", "and", "or")  # the endings of atomics' names


class _Data:
    """A value that comes from an array's contents. Equal spellings give the same object."""


class _Visit(NamedTuple):
    """One use of an element by one pass. A `value` is a number, `_Data`, or None if untraced."""

    number: tuple[int, ...]
    is_certain: bool  # whatever the arrays hold
    value: Any


def terms_under(*forms: Affine) -> set[Term]:
    def parts(term: Term) -> list[Term]:
        return [x for form in (*term.operands, *getattr(term, "limits", ())) for x in form.terms]

    return closure([term for form in forms for term in form.terms], parts)


def _is_parameter(term: Term) -> bool:
    is_given = term.name in ("Argument", "Untraced", "Global", "Dimension", "Index", "Field")
    return is_given and is_integer(term.type) and not term.sources


def depends(loop: LoopReferences, writer: Reference, other: Reference) -> bool:
    """Whether it demonstrably matters if one pass's `writer` runs before another pass's `other`."""
    if _may_be_harmless(loop, writer, other) or _may_be_out_of_reach(loop, writer, other):
        return False
    return _is_shown(loop, writer, other, is_strict=True)


def touch(loop: LoopReferences, writer: Reference, other: Reference) -> bool:
    """Whether one pass changes an element that another uses, if the arrays' contents allow."""
    return _is_shown(loop, writer, other, is_strict=False)


def _may_be_out_of_reach(loop: LoopReferences, writer: Reference, other: Reference) -> bool:
    """Whether an argument may shift one index past a loop of constant length."""
    pairs = zip(writer.indices, other.indices, strict=False)
    gaps = [before_wrapping(ours) - before_wrapping(theirs) for ours, theirs in pairs]
    is_shifted = any(x.name == "Argument" for gap in gaps for x in gap.terms)
    return is_shifted and all(x.limits[0].value is not None for x in loop.indices)


def _is_shown(loop: LoopReferences, writer: Reference, other: Reference, is_strict: bool) -> bool:
    if not _is_comparable(writer, other):
        return False
    forms = [Affine.of_term(x) for x in (*writer.scope.counters, *other.scope.counters)]
    for each in (writer, other):
        forms += *each.indices, *each.shape, *(test for test, _ in each.scope.guards)
    parameters = list(filter(_is_parameter, terms_under(*forms)))
    axes = max(len(writer.scope.counters), len(other.scope.counters))
    size = _SIZES[min(axes, len(_SIZES)) - 1]
    if writer.use == other.use == "write":  # a clamped index is sound until the loop outgrows it
        size = max(_SIZES[-1], 2 * _period(writer))
    usual = dict.fromkeys(parameters, size)
    # Where those leave no two passes within bounds, one parameter is small, as a start may be.
    for odd in (8 * size, 2):
        shown = []
        for given in (usual, *(usual | {term: odd} for term in parameters)):
            found = _Trial(loop, given, size).run(writer, other, is_strict)
            if found is False:
                return False
            shown += [given] if found else []
        if shown:
            # The passes may have met only because parameters were equal, far apart or even.
            changes = [{term: n} for term in parameters for n in (size * 3 // 4, size - 1)]
            nearby = (given | change for given in (usual, *shown) for change in changes)
            return all(
                _Trial(loop, x, size).run(writer, other, is_strict) is not False for x in nearby
            )
    return False


def _period(writer: Reference) -> int:
    """The 8 of `i % 8` or `i & 7`, which nobody writes unless the loop outgrows it; or else 0."""
    periods = [0]
    for term in terms_under(*writer.indices):
        if term.name in ("mod", "rem", "logand"):
            dividend, divisor = term.operands
            if isinstance(term_of(dividend), Counter) and divisor.value:
                periods.append(divisor.value + (term.name == "logand"))
    return max(period for period in periods if period <= _LONGEST_PERIOD)


def _is_comparable(writer: Reference, other: Reference) -> bool:
    """Whether the indices can be worked out and compared, and one launch may run both."""
    if writer.array != other.array or (writer.array and sources_of([writer.array])):
        return False
    terms = terms_under(*writer.indices, *other.indices)
    if any(term.sources and term.name in ("Index", "Untraced") for term in terms):
        return False
    ours, theirs = (
        {guard for guard in x.scope.guards if not sources_of(guard[:1])} for x in (writer, other)
    )
    return writer.fields == other.fields and (ours <= theirs or theirs <= ours)


def _may_be_harmless(loop: LoopReferences, writer: Reference, other: Reference) -> bool:
    """Whether the elements that other passes use may well be given the values that they had."""
    assert writer.value is not None
    stored = term_of(writer.value)
    while stored and stored.name == "Cast":
        stored = term_of(stored.operands[0])
    if isinstance(writer.node, ir.Op):
        is_idle = writer.node.name.endswith(_IDEMPOTENT) and writer.node.name != "atomic-xor"
    else:
        is_idle = stored is not None and stored.name not in _ARITHMETIC
    # A relaxation, such as Floyd and Warshall's, reads a row that has nothing left to gain.
    reads_a_row = (sources_of(writer.indices) - sources_of(other.indices)).intersection(
        loop.indices
    )
    # A struct may be copied whole for the sake of fields that stay as they are.
    is_copied = isinstance(writer.place.type, Struct) and writer.indices != other.indices
    return is_idle and bool(reads_a_row or is_copied)


class _Trial:
    """The loop with a number for each parameter."""

    def __init__(self, loop: LoopReferences, parameters: dict[Term, int], size: int) -> None:
        self._loop = loop
        self._size = size
        self._given: dict[Term, Any] = parameters  # and the counters, as they stand
        self._values: dict[Term, Any] = {}
        self._data: defaultdict[Hashable, _Data] = defaultdict(_Data)

    def run(self, writer: Reference, other: Reference, is_strict: bool) -> bool | None:
        """Whether two passes conflict; None if the references do not run in two."""
        writes, others = self._visits(writer), self._visits(other)
        numbers = {
            x.number for side in (writes, others) for visits in side.values() for x in visits
        }
        if not writes or not others or len(numbers) < 2:
            return None
        is_blind = writer.use == "write" and term_of(writer.old) not in terms_under(writer.value)  # type: ignore[arg-type]
        for element in writes.keys() & others.keys():
            # Passes that store one value in an element, a flag perhaps, may also all read it.
            values = {visit.value for visit in writes[element]}
            is_settled = is_blind and len(values) == 1 and None not in values
            for ours, theirs in product(
                writes[element][: self._size], others[element][: self._size]
            ):
                if ours.number == theirs.number:
                    continue
                if other.use == "write" == writer.use:
                    differ = ours.value != theirs.value
                    if _overwrites(ours, theirs, writer, other) if is_strict else differ:
                        return True
                elif writer.indices != other.indices:
                    if ours.is_certain or not is_strict:
                        return True
                elif not is_settled or (ours.is_certain and other.use == "atomic"):
                    return True
        return False

    def _visits(self, reference: Reference) -> dict[tuple[int, ...], list[_Visit]]:
        found = defaultdict(list)
        for _ in zip(range(_MOST_VISITS), self._passes(reference.scope.counters), strict=False):
            guards = [
                (self._form(x), holds) for x, holds in reference.scope.guards if sources_of([x])
            ]
            outcomes = {test == holds if isinstance(test, int) else None for test, holds in guards}
            element = tuple(map(self._form, reference.indices))
            if False in outcomes or not all(isinstance(i, int) and i >= 0 for i in element):
                continue
            extents = zip(element, map(self._form, reference.shape), strict=False)
            changes = self._changes(reference, reference.value) if reference.value else True
            if changes is not False and all(i < n for i, n in extents if isinstance(n, int)):
                number = tuple(self._given[index] for index in self._loop.indices)
                value = reference.value and self._form(reference.value)
                found[element].append(_Visit(number, None not in outcomes and bool(changes), value))
        return found

    def _passes(self, counters: tuple[Counter, ...]) -> Iterator[None]:
        """Gives the counters each value in turn; of a long loop, only those near its ends."""
        self._values = {}
        if not counters:
            yield
            return
        counter, size = counters[0], self._size + 1
        limits = [self._form(limit) for limit in counter.limits]
        values: Any = [None]
        if counter.step and limits and all(isinstance(limit, int) for limit in limits):
            values = range(0, min(limits), counter.step)
            values = [*values[:size], *values[size:][-size:]]
        elif counter in self._loop.indices:
            values = []
        for self._given[counter] in values:
            yield from self._passes(counters[1:])

    def _changes(self, reference: Reference, value: Affine) -> bool | None:
        """Whether storing `value` changes the element; None if that is up to the data."""
        if isinstance(reference.node, ir.Op):
            return self._form(value) != 0 or reference.node.name not in ("atomic-add", "atomic-sub")
        match term_of(value):
            case Term(name="Select", operands=(test, *arms)):
                outcome = self._form(test)
                taken = [arms[not outcome]] if isinstance(outcome, int) else arms
                found = {self._changes(reference, arm) for arm in taken}
                return found.pop() if len(found) == 1 else None
        return self._form(value) is None or self._form(value) != self._form(reference.old)

    def _form(self, form: Affine) -> Any:
        if term := term_of(form):
            return self._term(term)
        parts = [(self._term(term), n) for term, n in form.terms.items()]
        if all(isinstance(value, int) for value, _ in parts):
            return form.constant + sum(value * n for value, n in parts)
        is_traced = all(value is not None for value, _ in parts)
        return self._data[frozenset(parts), form.constant] if is_traced else None

    def _term(self, term: Term) -> Any:
        if term in self._given:
            return self._given[term]
        if term not in self._values:
            self._values[term] = self._computed(term, [self._form(x) for x in term.operands])
        return self._values[term]

    def _computed(self, term: Term, operands: list[Any]) -> Any:
        match term.name, *operands:
            case ("Const",):
                return term.label
            case ("Untraced",) | ("Counter",) if term.sources:
                return None
            case "Select", test, then, otherwise if isinstance(test, int) or then == otherwise:
                return then if test else otherwise
            case ("*", 0, _) | ("*", _, 0):
                return 0
        are_numbers = operands and all(isinstance(x, int | float) for x in operands)
        if are_numbers and isinstance(term.type, Scalar):
            result = operands[0] if term.name == "Cast" else evaluate(term.name, operands)
            if result is not None:
                return cast(result, term.type)
        return None if None in operands else self._data[term.name, term.label, *operands]


def _overwrites(ours: _Visit, theirs: _Visit, writer: Reference, other: Reference) -> bool:
    """Whether two stores surely differ. Those of a symmetric fill differ only in their spelling."""
    if not (ours.is_certain and theirs.is_certain) or None in (ours.value, theirs.value):
        return False
    are_numbers = _Data not in (type(ours.value), type(theirs.value))
    is_mirrored = writer.node is not other.node or sorted(ours.number) == sorted(theirs.number)
    return bool(ours.value != theirs.value) and (are_numbers or not is_mirrored)
