"""Finds the elements that a pass reads in order to change them, and that others may change too."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.effects import kind_of
from clcuda.lang.analysis.ownership import Ownership
from clcuda.lang.analysis.references import Effect, LoopReferences, Reference
from clcuda.lang.analysis.terms import UNTRACED, Term, before_wrapping, sources_of, term_of
from clcuda.lang.analysis.witnesses import terms_under
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk

# One of these with a value that is out of date only repeats a step of a relaxation.
IDEMPOTENT = {f"atomic-{name}" for name in ("min", "max", "fmin", "fmax", "and", "or", "load")}
_UPDATES = {"add", "mul", "min", "max", "fmin", "fmax", "and", "or", "xor"}
_ORDERINGS = ("<", "<=", ">", ">=")


def contested_writes(
    loop: LoopReferences, references: list[Reference], ownership: Ownership
) -> Iterator[Reference]:
    """The writes among one array's `references` that go wrong if two passes share the element.

    A plain scatter is not among them: some order of the passes gives whichever store lands last.
    """
    # The type checker keeps a plain store beside an update's atomic, for where that is right.
    updates = {(x.node.span, x.old) for x in references if x.use == "atomic"}
    references = [x for x in references if x.use != "write" or (x.node.span, x.old) not in updates]
    sinks = [x for x in loop.references if x.use != "write" or (x.node.span, x.old) not in updates]
    updated = {old for _, old in updates}
    for writer in references:
        if writer.use == "read" or may_be_exclusive(loop, writer):
            continue
        if _shows_who_came_first(loop, writer, sinks) and ownership.may_meet(writer, writer):
            yield writer
            continue
        if is_settled(writer):
            continue
        same = [x for x in references if x.indices == writer.indices and x is not writer]
        is_mixed = writer.use == "write" and any(
            x.use == "atomic" and x.fields == writer.fields for x in same
        )
        reads = [x for x in references if reads_run_of(loop, x, writer)]
        reads = [x for x in reads if ownership.may_meet(writer, x)]
        if (
            (is_mixed and ownership.may_meet(writer, writer))
            or any(_clash(writer, x) and ownership.may_meet(writer, x) for x in references)
            or any(_feeds(read, writer, sink) for read in reads for sink in sinks)
            or (_is_update_by_untraced(writer) and any(x.old not in updated for x in reads))
        ):
            yield writer


def reads_run_of(loop: LoopReferences, read: Reference, writer: Reference) -> bool:
    """Whether `read` is of the element that `writer` changes, or of a run that starts alike.

    A pass may load a row or a slice in one inner loop, and store it in another.
    """
    if read.use != "read" or len(read.indices) != len(writer.indices):
        return False
    inner = {*read.scope.counters, *writer.scope.counters} - {*loop.indices}
    pairs = zip(read.indices, writer.indices, strict=True)
    gaps = [before_wrapping(ours) - before_wrapping(theirs) for ours, theirs in pairs]
    moving = [sources_of([gap]) for gap in gaps if gap.value != 0]
    return read.indices == writer.indices or (
        bool(moving) and all(sources and sources <= inner for sources in moving)
    )


def _shows_who_came_first(loop: LoopReferences, writer: Reference, sinks: list[Reference]) -> bool:
    """Whether a pass claims or marks an element, and it shows if two both found it unmarked.

    If all that depends on the test is stored beside the element, the last claim hides the others.
    """
    old = term_of(writer.old)
    guards = {x for x in writer.scope.guards if old in terms_under(x[0])}
    comparisons = [x for x in terms_under(*(x[0] for x in guards)) if writer.old in x.operands]
    is_mark = is_settled(writer) or _kind(writer) in ("or", "and")
    if not (is_mark or (writer.use == "write" and guards)) or len(comparisons) > 1:
        return False
    uses = [x for x in sinks if x.old == writer.old]
    if not any(x.use == "read" for x in uses):
        return False
    sees_only_old = is_mark and uses[-1] is writer  # a later read would see the pass's own mark
    keys = {x for index in writer.indices for x in before_wrapping(index).terms if x.sources}

    def effect_of(sink: Reference) -> Effect:
        if sink.use == "atomic":
            return Effect(sink.value, sink.scope, getattr(sink.node, "name", None) in IDEMPOTENT)
        is_beside = bool(keys) and keys <= terms_under(*sink.indices)
        return Effect(sink.value, sink.scope, is_beside or not sources_of(sink.indices))

    others = [effect_of(x) for x in sinks if x.use != "read" and x.old != writer.old]
    for value, scope, is_repeatable in *loop.results, *others:
        tests = {x for x in scope.guards if old in terms_under(x[0])}
        if not is_repeatable and not guards.isdisjoint(product(dict(tests), (True, False))):
            return True
        if sees_only_old and (
            tests - guards or (not tests and value and old in terms_under(value))
        ):
            return True
    return False


def _clash(first: Reference, second: Reference) -> bool:
    """Whether both are atomic updates, whose order matters, as for a sum and a product."""
    kinds = {_kind(first), _kind(second)}
    return first.fields == second.fields and len(kinds) == 2 and kinds <= _UPDATES


def _kind(reference: Reference) -> str:
    return kind_of(reference.node) if isinstance(reference.node, ir.Op) else ""


def _is_untraced(value: Affine) -> bool:
    """Whether a value may have come from any read, by way of an inner loop or a scratch array."""
    return UNTRACED in sources_of([value]) or any(x.name == "Allocate" for x in terms_under(value))


def _is_update_by_untraced(writer: Reference) -> bool:
    is_update = _kind(writer) in ("add", "mul", "xor")
    return is_update and writer.value is not None and _is_untraced(writer.value)


def is_settled(writer: Reference) -> bool:
    """Whether all passes store the same value, as in a flag."""
    values = [writer.value] if writer.value else []
    is_blind = term_of(writer.old) not in terms_under(*values)
    return writer.use == "write" and is_blind and not sources_of(values)


def may_be_exclusive(loop: LoopReferences, writer: Reference) -> bool:
    """Whether the result of an atomic may choose the one pass that writes."""
    if UNTRACED not in sources_of(test for test, _ in writer.scope.guards):
        return False
    unused = {node.value for node in walk(loop.loop) if isinstance(node, ir.Eval)}
    return any(x.use == "atomic" and x.node not in unused for x in loop.references)


def _feeds(read: Reference, writer: Reference, sink: Reference) -> bool:
    """Whether `sink` goes wrong if `read` has missed another pass's `writer`."""
    is_moving = getattr(writer.node, "name", None) not in IDEMPOTENT and not is_settled(writer)
    if is_moving and sink.use != "read" and term_of(read.old) in terms_under(*sink.indices):
        return True  # as when an item leaves its old group for a new one
    if sink.value is None or getattr(sink.node, "name", None) in IDEMPOTENT or is_settled(sink):
        return False
    old, tests = term_of(read.old), [test for test, _ in sink.scope.guards]
    if old in terms_under(sink.value):
        return True
    if sink.use == "atomic":
        return sink is writer and old in terms_under(*tests)
    if sink is writer and _is_untraced(sink.value):
        return True
    # Passes that only test for a marker claim the element, and any of them may come first.
    return UNTRACED not in sources_of(sink.indices) and is_ranked(old, tests)


def is_ranked(value: Term | None, tests: list[Affine]) -> bool:
    """Whether one of `tests` orders `value` against something that differs between passes."""
    return any(
        term.name in _ORDERINGS
        and value in terms_under(ours)
        and (sources_of([theirs]) or not term_of(ours))
        for term in terms_under(*tests)
        if len(term.operands) == 2
        for ours, theirs in (term.operands, term.operands[::-1])
    )
