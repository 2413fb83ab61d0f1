"""Finds where one pass may use an element that another changes under a different index.

Only pairs for which there is a sign are reported, so that an FFT or a red-black sweep pays for no
test. The sign is an index that comes from an array, or two passes of a small loop that do meet.
"""

from __future__ import annotations

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.fields import share_a_field
from clcuda.lang.analysis.hazards import IDEMPOTENT, is_ranked, is_settled, may_be_exclusive
from clcuda.lang.analysis.references import CHOICES, LoopReferences, Reference
from clcuda.lang.analysis.terms import UNTRACED, Term, before_wrapping, sources_of, term_of
from clcuda.lang.analysis.witnesses import terms_under, touch
from clcuda.lang.ir.types import BOOL

_HANDSHAKES = {f"atomic-{name}" for name in ("load", "store", "exch", "cas")}


class Crossings:
    """`references` are all those to one array."""

    def __init__(self, loop: LoopReferences, references: list[Reference]) -> None:
        self._loop, self._references = loop, references
        self._writers = [x for x in references if x.use != "read"]
        written = {x.memory for x in loop.references if x.use != "read"}
        self._changing = {term_of(x.old) for x in loop.references if x.memory in written}

    def may_matter(self, writer: Reference, other: Reference) -> bool:
        """Whether the result may depend on which of two passes, that may meet, comes first."""
        if writer.array != other.array:
            return False
        if any(_name(x) in _HANDSHAKES or may_be_exclusive(self._loop, x) for x in (writer, other)):
            return False
        return not self._is_relaxation(other) and share_a_field(self._loop, writer, other)

    def reads_neighbours(self, writer: Reference, other: Reference) -> bool:
        """Whether every pass changes its item and reads others, which a search lists."""
        if other.use != "read" or not (writer.indices and other.indices):
            return False
        ours, theirs = (term_of(before_wrapping(x.indices[0])) for x in (writer, other))
        if not (ours and theirs and _is_loaded(theirs) and UNTRACED in theirs.sources):
            return False
        if ours.name == "Index" and ours.operands[0] == theirs.operands[0]:
            ours = term_of(ours.operands[1])  # it goes through the same list
        first = self._loop.indices[0]
        is_whole = ours is first and getattr(term_of(first.limits[0]), "name", "") == "Dimension"
        return is_whole and not any(sources_of([test]) == {first} for test in _tests(writer))

    def is_suspect(self, writer: Reference, other: Reference) -> bool:
        """Whether there is a sign that two passes do meet."""
        ours, theirs = (list(map(before_wrapping, x.indices)) for x in (writer, other))
        are_neighbours = all((a - b).value is not None for a, b in zip(ours, theirs, strict=False))
        if writer.use == other.use == "write" and not are_neighbours:
            return False  # a scatter, or a symmetric fill
        tested = self._changing & terms_under(*_tests(writer), *_tests(other))
        if any(_is_loaded(x) for x in terms_under(*ours, *theirs)):
            # Passes keep to a run from one offset; or to a frontier that only the loop can tell.
            starts = [
                {x for form in side for x in form.terms if _is_loaded(x)} for side in (ours, theirs)
            ]
            if not any(map(_is_loaded, terms_under(*ours))):
                tested.discard(term_of(writer.old))
            return starts[0].isdisjoint(starts[1]) and not tested
        own = {term_of(x.old) for x in self._references}
        return tested <= own and touch(self._loop, writer, other._replace(place=writer.place))

    def _is_relaxation(self, other: Reference) -> bool:
        """Whether elements only move one way, which an old value can only delay."""
        marks = {x.value for x in self._writers if is_settled(x)}
        steps = {(x.old, x.value, x.scope) for x in self._writers if x.old != x.value}
        has_swap = any((new, old, scope) in steps for old, new, scope in steps)
        moves = (x for x in self._writers if not is_settled(x))
        is_mixed = bool(marks) and other.use == "atomic"
        if len(marks) > 1 or has_swap or is_mixed:
            return False
        return all(self._improves(x, other) for x in moves)

    def _improves(self, writer: Reference, other: Reference) -> bool:
        if writer.use == "atomic" or writer.value is None:
            return _name(writer) in IDEMPOTENT
        old, tests, stored = term_of(writer.old), _tests(writer), term_of(writer.value)
        # A search by levels tests both the element that it claims and the one that it comes from.
        compared = {x for term in terms_under(*tests) if term.type == BOOL for x in term.operands}
        if is_ranked(old, tests) or {writer.old, other.old} <= {*compared, *tests}:
            return True
        while stored and stored.name == "Cast":
            stored = term_of(stored.operands[0])
        if stored is None:
            return False
        if stored.name == "Select":
            test, *arms = stored.operands  # as for `min`, or for `or` of bools
            is_logical = test == writer.old and any(arm.value is not None for arm in arms)
            return is_logical or is_ranked(old, [test])
        if stored.name in CHOICES:
            return any(old in terms_under(x) for x in stored.operands if self._is_old(x, writer))
        return self._loop.chosen.get(stored) == writer.old

    def _is_old(self, value: Affine, writer: Reference) -> bool:
        """Whether an operand of a minimum or its like is the element, or another such choice."""
        term = term_of(value)
        return value == writer.old or (term is not None and term.name in (*CHOICES, "Cast"))


def is_searched_for(loop: LoopReferences, reference: Reference) -> bool:
    """Whether an inner loop searches for the element, from no place of the pass's own."""
    found = {x for x in terms_under(*reference.indices) if x.name == "Untraced" and x.sources}
    is_own = not sources_of(reference.indices).isdisjoint(loop.indices)
    return bool(found) and found <= loop.searched and not is_own


def _name(reference: Reference) -> str | None:
    return getattr(reference.node, "name", None) if reference.use == "atomic" else None


def _tests(reference: Reference) -> list[Affine]:
    return [test for test, _ in reference.scope.guards]


def _is_loaded(term: Term) -> bool:
    return term.name == "Index" and bool(term.sources)
