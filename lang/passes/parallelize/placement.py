"""Chooses which loops of a function run in parallel, and says why the others do not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from typing import Any

from clcuda.lang import limits
from clcuda.lang.analysis.effects import is_parallel, traits
from clcuda.lang.analysis.reductions import as_reduction
from clcuda.lang.analysis.verify import checked
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import count_up, ref, substituted
from clcuda.lang.ir.walk import map_body, map_children, replace, walk
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.parallelize.accesses import Accesses
from clcuda.lang.passes.parallelize.collapse import can_collapse, parallel_loop
from clcuda.lang.passes.parallelize.counted import Counted, Counting, without_gaps
from clcuda.lang.passes.parallelize.dependences import require_isl
from clcuda.lang.passes.parallelize.promotion import with_element_in_variable
from clcuda.lang.passes.parallelize.reordering import Around, Reordering, groups_of, reductions_in
from clcuda.lang.passes.schedule.planner import make_plan
from clcuda.lang.source import Span

_FEWEST_PASSES = 16  # a loop known to be shorter is not worth a launch, or an axis of one


class Placement:
    """`program` is the parallel version."""

    def __init__(self, program: ir.Program) -> None:
        require_isl()
        self._traits = traits(program)
        entry = program.entry
        for trait in ("coordinate", "barrier", "warp", "shared"):
            if found := self._traits[entry.name].get(trait):
                message = "a kernel that declares parallelize cannot place its own threads"
                raise CompileError(message, found.span)
        self._functions = dict(program.functions)
        self._outcomes: defaultdict[Span, list[str]] = defaultdict(list)
        with deep_recursion():
            self._accesses = Accesses(program)
            self._order = Reordering(self._accesses)
            counting = Counting(entry, self._accesses.is_invariant)
            body = without_gaps(self._serial(counting.body(entry.body), ()))
        for span, outcome in counting.left:
            self._outcomes[span].append(outcome)
        self._functions[entry.name] = entry = replace(entry, body=body)
        self.program = replace(program, entry=entry, functions=self._functions)
        try:
            make_plan(checked(self.program, "parallelize"))
        except CompileError as error:
            self.program = program
            self._outcomes.update({x: [f"stays serial: {error.message}"] for x in self._outcomes})
        if not is_parallel(self.program):
            self.program = program

    def explanations(self) -> list[tuple[Span, str]]:
        found = []
        for span, outcomes in self._outcomes.items():
            parts = "".join(f"\n  one {outcome}" for outcome in dict.fromkeys(outcomes))
            text = outcomes[0] if len(outcomes) == 1 else f"is split in {len(outcomes)}:{parts}"
            if len(outcomes) > 1 and len(set(outcomes)) == 1:
                text = f"is split in {len(outcomes)}, and each {outcomes[0]}"
            found.append((span, f"this loop {text}"))
        return sorted(found, key=lambda item: (item[0].line, item[0].column))

    def _serial(self, body: Sequence[Any], around: Around) -> ir.Body:
        """`body`, which one thread runs, with parallel loops wherever they can go."""
        return _map_loops(body, lambda loop: self._place(loop, around))

    def _place(self, loop: Counted, around: Around) -> Iterator[ir.Stmt]:
        if self._holds_parallel_loop(loop):
            self._outcomes[loop.span].append("stays serial: it holds a parallel loop")
            yield from _emitted(loop, self._serial(loop.body, (*around, loop)))
        elif _is_short(loop):
            yield from self._inside((loop,), around, "stays serial: it is too short")
        else:
            for piece in self._order.distributed(loop, around):
                yield from self._piece(piece, around)

    def _piece(self, loop: Counted, around: Around) -> Sequence[ir.Stmt]:
        if self._order.is_independent(loop, around):
            return list(self._extend([loop], around))
        for promoted, wrap in with_element_in_variable(loop, self._accesses):
            if self._order.is_independent(promoted, around):
                return wrap(tuple(self._extend([promoted], around)))
        self._note_serial(loop, around, "")
        return _emitted(loop, self._serial(loop.body, (*around, loop)))

    def _holds_parallel_loop(self, loop: Counted) -> bool:
        return any(
            isinstance(node, ir.Pfor | ir.Preduce)
            or (isinstance(node, ir.Call) and "parallel" in self._traits[node.function])
            for node in walk(loop)
        )

    def _extend(self, nest: list[Counted], around: Around) -> Iterator[ir.Stmt]:
        """The passes of `nest` are independent, so it may be cut wherever no variable crosses."""
        inside, parts = (*around, *nest), list[Any]()  # loops that join, and lists of the rest
        for group in groups_of(nest[-1].body):
            is_loop = len(group) == 1 and isinstance(group[0], Counted)
            pieces = self._order.distributed(group[0], inside) if is_loop else []
            collapsing = [piece for piece in pieces if self._collapses(nest, piece, inside)]
            for node in pieces if collapsing else group:
                last = parts[-1] if parts else None
                if node not in collapsing and isinstance(last, list):
                    last.append(node)
                elif node not in collapsing:
                    parts.append([node])
                elif isinstance(last, Counted) and (fused := self._order.fused(last, node, inside)):
                    parts[-1] = fused
                else:
                    parts.append(node)
        for part in parts:
            if isinstance(part, Counted):
                yield from self._extend([*nest, part], around)
            else:
                yield from self._parallel(nest, part, around)

    def _collapses(self, nest: list[Counted], loop: Counted, inside: Around) -> bool:
        fits = len(nest) < limits.ARRAY_RANK and can_collapse(nest, loop) and not _is_short(loop)
        return fits and self._order.is_independent(loop, inside)

    def _parallel(self, nest: list[Counted], nodes: list[Any], around: Around) -> ir.Body:
        body = self._inside(nodes, (*around, *nest), "runs serially within each parallel pass")
        loop, operators = parallel_loop(nest, body, self._accesses.of(nodes)), reductions_in(body)
        outcome = "runs in parallel"
        if operators:
            outcome += f", as a reduction into {', '.join(var.name for var in operators)}"
        for member in [part for each in nest for part in self._order.parts.get(each, [each])]:
            moved = ", moved outside the serial loop around it" * (member in self._order.moved)
            self._outcomes[member.span].append(outcome + moved)
        return as_reduction(loop, operators, self._add) if operators else (loop,)

    def _add(self, function: ir.Function) -> str:
        self._functions.setdefault(function.name, function)
        return function.name

    def _inside(self, body: Sequence[Any], around: Around, otherwise: str) -> ir.Body:
        """`body` with all its loops serial."""

        def serial(loop: Counted) -> ir.Body:
            self._note_serial(loop, around, otherwise)
            loop, wrap = next(with_element_in_variable(loop, self._accesses), (loop, tuple))
            return wrap(_emitted(loop, self._inside(loop.body, (*around, loop), otherwise)))

        return _map_loops(body, serial)

    def _note_serial(self, loop: Counted, around: Around, otherwise: str) -> None:
        if found := self._order.carried_dependence(loop, around):
            otherwise = f"stays serial: {found[0]} may meet {found[1]} in a later pass"
        self._outcomes[loop.span].append(otherwise)


def _map_loops(body: Sequence[Any], change: Callable[[Counted], Iterable[ir.Stmt]]) -> ir.Body:
    """`body`, with `change` applied to each counted loop that lies in no other."""

    def visit(node: ir.Node) -> Any:
        if isinstance(node, Counted):
            return change(node)
        return map_children(node, visit) if isinstance(node, ir.If | ir.Loop) else node

    return map_body(body, visit)


def _is_short(loop: Counted) -> bool:
    loops = [node for node in walk(loop) if isinstance(node, Counted | ir.Loop)]
    counts = [getattr(node, "count", None) for node in loops]
    known = [count.value for count in counts if isinstance(count, ir.Const)]
    return len(known) == len(counts) and prod(known) < _FEWEST_PASSES


def _emitted(loop: Counted, body: ir.Body) -> ir.Body:
    """A loop that was split stands in several places, so each gets an index of its own."""
    index = replace(loop.index)
    first, made = count_up(index, loop.count, substituted(body, {loop.index: ref(index)}))
    return first, replace(made, span=loop.span, unroll=loop.unroll)
