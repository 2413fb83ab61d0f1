"""Settles each write in a parallel loop.

A write that is shown to be its pass's own stays as it is. Any other commutative update becomes
atomic. Passes that demonstrably depend on one another are refused.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import product

from clcuda.lang.analysis.alias import Memory, racing_memory
from clcuda.lang.analysis.effects import kind_of
from clcuda.lang.analysis.ownership import Ownership, may_start_negative
from clcuda.lang.analysis.references import LoopReferences, Reference, parallel_references
from clcuda.lang.analysis.variables import variables_changed, variables_used
from clcuda.lang.analysis.witnesses import depends
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.atomic_updates import (
    AtomicUpdates,
    with_fields_in_place,
)
from clcuda.lang.frontend.typecheck.context import a
from clcuda.lang.frontend.typecheck.wrapping_ranges import with_ranges_checked
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Type, is_float, is_integer
from clcuda.lang.ir.walk import walk
from clcuda.lang.source import Span


def settle_shared_writes(program: ir.Program, augmented: Mapping[Span, Type]) -> ir.Program:
    """`augmented` has the Python statements such as `+=` that stand in a parallel loop itself.

    Those are atomic even on an `allow-races` array, and nothing is taken on trust for them.
    """
    direct = with_fields_in_place(program)
    trial = AtomicUpdates(direct, augmented)  # in which the loads of updates are gone
    may_race, wrapping = racing_memory(program), set[Span]()
    wanted: dict[ir.Node, ir.Expr | None] = {}  # each with a test that makes it the pass's own
    for loop in parallel_references(trial.program):
        ownership, by_memory = Ownership(loop), defaultdict[Memory, list[Reference]](list)
        for reference in loop.references:
            by_memory[reference.memory].append(reference)
        for memory, references in by_memory.items():
            for each in references:
                store, span = trial.stores.get(each.node, each.node), each.node.span
                is_augmented = each.use != "read" and span in augmented
                if not (is_augmented or (store is not each.node and not may_race(memory))):
                    continue
                if rivals := _rivals(ownership, each, references, not is_augmented):
                    _refuse_rounding(each, augmented.get(span, each.place.type))
                    is_alone = all(
                        x.indices == each.indices and x.scope.counters == each.scope.counters
                        for x in rivals
                    )
                    is_simple = is_alone and not is_augmented and store not in wanted
                    wanted[store] = (
                        _test_of(ownership, each, store, direct.entry) if is_simple else None
                    )
                elif any(map(may_start_negative, each.indices)):
                    wrapping.add(span)
            if not may_race(memory):
                refuse_dependences(loop, ownership, references, trial.stores)
    return with_ranges_checked(
        AtomicUpdates(direct, augmented, wanted).program if wanted else program, wrapping
    )


def refuse_dependences(
    loop: LoopReferences,
    ownership: Ownership,
    references: list[Reference],
    updates: Container[ir.Node],
) -> None:
    """`references` are to one memory. `updates` are the atomics that were written as stores."""
    for pair in _suspects(references, updates):
        if ownership.may_meet(*pair) and depends(loop, *pair):
            raise _refusal(*pair)


def _test_of(
    ownership: Ownership, update: Reference, store: ir.Node, entry: ir.Function
) -> ir.Expr | None:
    """A test that can stand beside `store`, and holds if its element is the pass's own."""
    test = ownership.condition(update)
    is_current = test and variables_changed(entry).isdisjoint(variables_used(test))
    return test if is_current and store in walk(entry) else None


def _rivals(
    ownership: Ownership, update: Reference, others: list[Reference], trusting: bool
) -> list[Reference]:
    """The updates that other passes may make to the same element."""
    # If the pass also stores to the element, then either it is its own or no atomic helps.
    stores = (x for x in others if x.use == "write" and x.old == update.old and x is not update)
    if any({*store.scope.guards} <= {*update.scope.guards} for store in stores):
        return []
    updates = [other for other in others if other.use == "atomic" or other is update]
    return [other for other in updates if ownership.may_meet(update, other, trusting)]


def _refuse_rounding(update: Reference, operand: Type) -> None:
    if is_integer(update.place.type) and is_float(operand):
        message = f"passes may share this integer element, so cannot give it {a(operand)}"
        raise CompileError(message, update.node.span, "convert the value to an integer first")


def _suspects(
    references: list[Reference], updates: Container[ir.Node]
) -> Iterator[tuple[Reference, Reference]]:
    """The pairs whose order may matter. An atomic that the user wrote may be read at any time."""
    writers = [x for x in references if x.use == "write" or x.node in updates]
    for use in ("read", "atomic", "write"):
        for writer, other in product(writers, [x for x in references if x.use == use]):
            if writer.use == "write" or use == "read" or _are_unlike(writer, other, updates):
                yield writer, other


def _are_unlike(first: Reference, second: Reference, updates: Container[ir.Node]) -> bool:
    atomics = [x.node for x in (first, second) if isinstance(x.node, ir.Op) and x.node in updates]
    return len(set(map(kind_of, atomics))) > 1


def _refusal(writer: Reference, other: Reference) -> CompileError:
    name, span = writer.memory.var.name, other.node.span
    verb = {"read": "reads", "write": "also writes", "atomic": "updates"}[other.use]
    what = f"an element of {name}" if writer.indices else f"the global {name}"
    message = f"one pass of a parallel loop writes {what} that another {verb}"
    hint = [
        f"the other pass {verb} it at {span}",
        *(line[2:] for line in span.excerpt().splitlines() if span is not writer.node.span),
        _remedy(writer, other),
        f"if the race is meant, name {name} in allow-races (allow_races in Python)",
    ]
    return CompileError(message, writer.node.span, "\n".join(hint))


def _remedy(writer: Reference, other: Reference) -> str:
    if other.use != "read":
        return "give each pass its own element, keep to one kind of update, or make the loop serial"
    if writer.indices != other.indices:
        return "read from a copy of the array, or make the loop serial"
    if isinstance(writer.node, ir.Op) and kind_of(writer.node) == "add":
        return (
            "to give each pass its own count, use the result of atomic_add; or make the loop serial"
        )
    return "use a local variable or a reduction, or make the loop serial"
