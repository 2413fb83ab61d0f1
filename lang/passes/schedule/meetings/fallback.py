"""Gives each parallel loop whose passes may meet a test of that, and a serial version."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from functools import reduce
from itertools import product
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import Memory, racing_memory
from clcuda.lang.analysis.crossings import Crossings, is_searched_for
from clcuda.lang.analysis.hazards import (
    contested_writes,
    is_settled,
    may_be_exclusive,
    reads_run_of,
)
from clcuda.lang.analysis.ownership import Ownership
from clcuda.lang.analysis.references import LoopReferences, Reference, parallel_references
from clcuda.lang.analysis.terms import Counter, before_wrapping, sources_of, term_of
from clcuda.lang.analysis.variables import contains, variables_declared
from clcuda.lang.analysis.witnesses import terms_under
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    FALSE,
    TRUE,
    all_of,
    bind,
    cast,
    count_up,
    long,
    negation,
    op,
    ref,
    rewrite,
    select,
)
from clcuda.lang.ir.types import LONG
from clcuda.lang.ir.walk import replace, with_new_variables
from clcuda.lang.passes.schedule.layout import without_wrapping
from clcuda.lang.passes.schedule.meetings.formulas import Formulas, Unknowable
from clcuda.lang.passes.schedule.meetings.inspector import Code, Inspector
from clcuda.lang.passes.schedule.meetings.overlaps import Overlaps
from clcuda.lang.passes.schedule.plan import ON_HOST

Loop = ir.Pfor | ir.Preduce
# So many passes take less time in order than an inspection does, if they are short and on the CPU.
_FEW_SHORT_PASSES, _FEW_PASSES = 1 << 17, 16


def with_meetings_ordered(program: ir.Program, source: ir.Program) -> ir.Program:
    """`program`, whose entry holds all its parallel loops, with the tests that they need.

    `source` is the same before any function was inlined, and so has all `allow-races` declarations.
    """
    if not contains(program.entry, (ir.Pfor, ir.Preduce)):
        return program
    may_race, scratch = [racing_memory(program), racing_memory(source)], list[ir.Var]()
    changes: dict[ir.Node, Code] = {}
    for loop in parallel_references(program):
        tests, by_memory = _Tests(loop), defaultdict[Memory, list[Reference]](list)
        for reference in loop.references:
            by_memory[reference.memory].append(reference)
        for memory, references in by_memory.items():
            if not any(races(memory) for races in may_race):
                tests.add(references)
        if tests.required or tests.inspector.has_work:
            changes[loop.loop] = tests.code()
            scratch += tests.inspector.scratch
    if not changes:
        return program
    entry = program.entry
    racing = {"allow-races": (*entry.declarations.get("allow-races", ()), *scratch)}
    body = rewrite(entry.body, lambda node: changes.get(node, node))
    return replace(
        program, entry=replace(entry, body=body, declarations={**entry.declarations, **racing})
    )


class _Tests:
    def __init__(self, loop: LoopReferences) -> None:
        self._loop, self._ownership, self._formulas = loop, Ownership(loop), Formulas(loop)
        self._overlaps = Overlaps(loop, self._formulas)
        self.required: list[ir.Expr] = []  # passes meet unless all of these hold
        self.inspector = Inspector(loop, self._formulas)
        self._excuses: list[ir.Expr] = []  # if all of these hold, there is nothing to inspect
        self._seen: set[object] = set()
        self._inspected_always: set[Affine] = set()  # the elements that have no excuse

    def add(self, references: list[Reference]) -> None:
        """The tests for the references to one array."""
        writers = [x for x in references if x.use != "read"]
        contested = list(contested_writes(self._loop, references, self._ownership))
        undecided = []
        for writer in writers:
            is_blind = not any(writer is x for x in contested)
            if is_blind and (
                writer.use == "atomic" or not self._ownership.may_meet(writer, writer)
            ):
                continue
            try:
                self.required.append(self._overlaps.never_repeats(writer, is_blind))
            except Unknowable:
                undecided += [] if is_blind else [writer]
        if self._needs_order(undecided, references):
            self.required.append(FALSE)
        keys = {x.indices for x in undecided}
        alike = [x for x in references if x.indices in keys]
        runs = [x for x in references if any(reads_run_of(self._loop, x, y) for y in undecided)]
        for inspected in ([*alike, *runs], alike) if undecided else ():
            with suppress(Unknowable):
                self._inspect(undecided, inspected)
                break
        self._add_pairs(writers, references)

    def _add_pairs(self, writers: list[Reference], references: list[Reference]) -> None:
        """The tests for references whose indices are spelt differently."""
        crossings, suspects = Crossings(self._loop, references), list[Reference]()
        excuses: list[ir.Expr] = []
        for writer, other in product(_without_repeats(writers), _without_repeats(references)):
            is_pair = writer.indices != other.indices and {writer.use, other.use} != {"atomic"}
            if not (is_pair and self._ownership.may_meet(writer, other)):
                continue
            try:
                test = self._overlaps.stay_apart(writer, other)
                self.required += [test] if self._is_new(writer, other) else []
            except Unknowable:
                is_inspected = self._inspected_always >= {writer.old, other.old}
                if is_inspected or not crossings.may_matter(writer, other):
                    continue
                if crossings.reads_neighbours(writer, other):
                    self.required.append(self._overlaps.differ(writer, other))
                    continue
                try:
                    excuses.append(self._overlaps.interleave(writer, other))
                except Unknowable:
                    if not crossings.is_suspect(writer, other):
                        continue
                    excuses.append(self._overlaps.differ(writer, other))
                suspects += writer, other
        if suspects:
            with suppress(Unknowable):
                self.inspector.add(_without_repeats(suspects), atomics_meet=False)
                self._excuses += excuses

    def _needs_order(self, contested: list[Reference], references: list[Reference]) -> bool:
        """Whether passes search for an element that they then change, which no test can foresee."""
        found = [x for x in references if is_searched_for(self._loop, x)]
        if any(x.use == "read" for x in found):  # as a probe of a hash table does
            contested = [*contested, *(x for x in found if x.use == "write" and not is_settled(x))]
        return any(
            is_searched_for(self._loop, x) and not may_be_exclusive(self._loop, x)
            for x in contested
            if self._ownership.may_meet(x, x)
        )

    def _is_new(self, *references: Reference) -> bool:
        key = frozenset((x.memory, x.indices, x.scope) for x in references)
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _inspect(self, contested: list[Reference], references: list[Reference]) -> None:
        excuse = all_of(*map(self._excuse, contested))
        chosen: list[Reference] = []
        # A reference needs no visit of its own if one to the same element runs whenever it does.
        for each in sorted(references, key=lambda x: (x.use == "read", len(x.scope.guards))):
            if not any(_covers(x, each) for x in chosen):
                chosen.append(each)
        key = frozenset((tuple(map(before_wrapping, x.indices)), x.scope) for x in chosen)
        if key not in self._seen:
            self.inspector.add(chosen)
            self._excuses.append(excuse)
            self._seen.add(key)
            if not contains([excuse], ir.Ref):
                self._inspected_always.update(x.old for x in references)

    def _excuse(self, writer: Reference) -> ir.Expr:
        varying = [x for x in terms_under(*map(before_wrapping, writer.indices)) if x.sources]
        if any(term.name == "Index" for term in varying):
            return FALSE
        equations = [x for x, holds in writer.scope.guards if _is_equation(x, holds)]
        if not sources_of([*writer.indices, *equations]).issuperset(self._loop.indices):
            return FALSE
        is_polynomial = all(isinstance(x, Counter) or x.name == "*" for x in varying)
        if is_polynomial and (condition := self._ownership.condition(writer)):
            return condition
        raise Unknowable  # arithmetic, as in a butterfly, that is more likely right than wrong

    def code(self) -> Code:
        loop = self._loop.loop
        out: Code = [*self._formulas.start]
        if isinstance(loop, ir.Preduce):
            out.append(ir.Let(loop.var, None, loop.span))
        chosen = _parallel(loop)
        if self.inspector.has_work:
            inspected = self._inspected()
            if contains(self._excuses, ir.Ref):
                inspected = (ir.If(all_of(*self._excuses), chosen, inspected),)
            chosen = inspected
        if self.required:
            chosen = (ir.If(all_of(*self.required), chosen, in_order(loop)),)
        return [*out, *chosen]

    def _inspected(self) -> ir.Body:
        loop, have_met = self._loop.loop, self.inspector.have_met
        if isinstance(loop, ir.Pfor):  # the device decides, so the host does not wait
            skipping = replace(loop, body=(ir.If(negation(have_met), loop.body),))
            chosen = *_parallel(skipping), ir.If(have_met, in_order(loop))
        else:
            chosen = (ir.If(have_met, in_order(loop), _parallel(loop)),)
        most = _FEW_SHORT_PASSES if self.inspector.has_short_passes else _FEW_PASSES
        counts = [op("min", op("max", cast(LONG, x), 0), most + 1) for x in loop.extents]
        passes = reduce(lambda a, b: op("min", op("*", a, b), most + 1), counts)
        is_short = op("<=", passes, select(ref(ON_HOST), long(most), long(1)))
        return (ir.If(is_short, in_order(loop), (*self.inspector.code, *chosen)),)


def _is_equation(test: Affine, holds: bool) -> bool:
    """Whether a test, such as `i == 0`, picks passes by their numbers alone."""
    term = term_of(test)
    is_equal = term is not None and term.name == ("=" if holds else "/=")
    return is_equal and not any(x.name == "Index" and x.sources for x in terms_under(test))


def _covers(first: Reference, second: Reference) -> bool:
    """Whether inspecting `first` takes in `second`. Tests of the element do not count."""
    own = set(first.old.terms)
    guards = {x for x in first.scope.guards if own.isdisjoint(terms_under(x[0]))}
    return first.indices == second.indices and guards <= {*second.scope.guards}


def _without_repeats(references: list[Reference]) -> list[Reference]:
    return list({(x.use, x.array, x.indices, x.fields, x.scope): x for x in references}.values())


def _copied(loop: Loop) -> Any:
    """`loop` with variables of its own."""
    return with_new_variables([loop], variables_declared(loop))[0]


def _parallel(loop: Loop) -> ir.Body:
    copy = _copied(loop)
    if isinstance(loop, ir.Pfor):
        return (copy,)
    return copy, ir.Assign(ref(loop.var), ref(copy.var), loop.span)


def in_order(loop: Loop) -> ir.Body:
    copy, out = _copied(loop), Code()
    body: ir.Body = copy.body
    ends = [bind(out, "end", extent) for extent in without_wrapping(loop).extents]
    if isinstance(loop, ir.Preduce):
        total, step, combined = ref(loop.var), Code(), Code()
        out += [ir.Assign(total, loop.initial)] if loop.initial else []
        has_begun = bind(out, "has-begun", TRUE if loop.initial else FALSE)
        value = bind(step, "value", copy.value)
        both = bind(combined, "total", ir.Call(total.type, loop.combine, (total, value), loop.span))
        later, first = (*combined, ir.Assign(total, both)), (ir.Assign(total, value),)
        body = *body, *step, ir.If(has_begun, later, first), ir.Assign(has_begun, TRUE)
    for index, end in zip(copy.indices[::-1], ends[::-1], strict=True):
        body = count_up(index, end, body)
    return (ir.If(TRUE, (*out, *body), (), loop.span),)
