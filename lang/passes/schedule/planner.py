"""Makes the plan of a program: decides where each serial variable lives, and groups launches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.callgraph import closure, reachable
from clcuda.lang.analysis.effects import find_grid_use, is_parallel, own_traits
from clcuda.lang.analysis.variables import (
    variables_addressed,
    variables_assigned,
    variables_changed,
    variables_declared,
    variables_used,
)
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, ref, substitute, zero
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.spelling import builtin_name, type_name
from clcuda.lang.ir.types import Array, FixedArray, Pointer, Scalar, Struct
from clcuda.lang.ir.walk import children, replace
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.schedule import host
from clcuda.lang.passes.schedule.accumulators import without_accumulators
from clcuda.lang.passes.schedule.inline import inline_parallel_calls
from clcuda.lang.passes.schedule.layout import without_wrapping
from clcuda.lang.passes.schedule.meetings.fallback import with_meetings_ordered
from clcuda.lang.passes.schedule.ordered_reductions import with_reductions_ordered
from clcuda.lang.passes.schedule.outline import free_variables
from clcuda.lang.passes.schedule.partition import Partition
from clcuda.lang.passes.schedule.plan import (
    ON_HOST,
    Branch,
    Jump,
    Parallel,
    Plan,
    Repeat,
    Serial,
    Set,
    Step,
    Steps,
)
from clcuda.lang.passes.schedule.scratch import GROUPS, with_scratch_allocated


def make_plan(program: ir.Program, keeps_tiles: bool = False) -> Plan:
    """The plan for a program that has parallel loops, or a result, or both.

    With `keeps_tiles`, a loop over tiles keeps its scratch, for `lang.passes.tiles` to lower.
    """
    if is_parallel(program):
        if found := find_grid_use(program):
            name, span = builtin_name(*found), found[1]
            hint = f"use {span.either('pfor', 'cu.prange')}'s indices, or an explicit grid"
            raise CompileError(f"{name} has no meaning in a kernel with parallel loops", span, hint)
        for item in program.globals:
            if item.var.space == "shared":
                message = f"a kernel with parallel loops cannot use the :shared {item.var.name}"
                raise CompileError(message, item.var.span)
    with deep_recursion():
        made = with_meetings_ordered(_with_constant_parameters(_as_call(program)), program)
        made = without_accumulators(with_reductions_ordered(made))
        entry = replace(made.entry, body=with_scratch_allocated(made.entry.body, keeps_tiles))
        return _Planner(replace(made, entry=entry)).plan


def _as_call(program: ir.Program) -> ir.Program:
    """An entry that declares its derivative is called, since the declaration holds for calls."""
    entry = program.entry
    if "derivative" not in entry.declarations or is_parallel(program):
        return program
    params = tuple(replace(var) for var in entry.params)
    result = ir.Var("result", entry.result)
    call = ir.Call(entry.result, entry.name, tuple(map(ref, params)), entry.span)
    body = ir.Let(result, call, entry.span), ir.Return(ref(result), entry.span)
    return replace(program, entry=replace(entry, params=params, body=body))


def _with_constant_parameters(program: ir.Program) -> ir.Program:
    """The entry with its parallel calls inlined, and locals for the parameters that it changes."""
    body = inline_parallel_calls(program)
    changed = variables_changed(body)
    params = {var: replace(var) if var in changed else var for var in program.entry.params}
    copies = [ir.Let(old, ref(new)) for old, new in params.items() if old is not new]
    entry = replace(program.entry, params=tuple(params.values()), body=(*copies, *body))
    return replace(program, entry=entry)


class _Planner:
    def __init__(self, program: ir.Program) -> None:
        self._program = program
        partition = Partition(program.entry)
        body = partition.body
        self._control = partition.control
        self._in_place = variables_addressed(body) | partition.exits
        self._changing = variables_assigned(body) | self._in_place
        leaves = list(self._leaves(body))
        self._wanted = _with_sources(partition.wanted, leaves)
        self._on_host = {*program.entry.params, GROUPS, ON_HOST, *partition.scratch}
        self._choose_host_variables(leaves)
        self._recomputed: dict[ir.Var, ir.Expr] = {}
        self._launches: list[Serial | Parallel] = []
        steps = self._steps(body)
        cells = {v for v in self._wanted if v in partition.wanted or not _names_array(v)}
        for launch in self._launches:
            if isinstance(launch, Serial):
                cells.update(free_variables(launch.body, self._recomputed))
            else:
                cells.update(free_variables((launch.loop,), self._recomputed))
                cells.update([launch.loop.var] if isinstance(launch.loop, ir.Preduce) else [])
        cells = {var for var in cells - self._on_host if var.space != "global"}
        cells.difference_update(self._recomputed)
        for var in cells:
            _check_cell(var)
        in_place = {v for v in cells if v in self._in_place or isinstance(v.type, FixedArray)}
        self.plan = Plan(
            program,
            steps,
            tuple(self._launches),
            frozenset(cells),
            frozenset(in_place),
            self._recomputed,
        )

    def _leaves(self, body: ir.Body) -> Iterator[ir.Stmt]:
        for statement in body:
            if statement not in self._control:
                yield statement
            elif isinstance(statement, ir.If):
                yield from self._leaves((*statement.then, *statement.otherwise))
            elif isinstance(statement, ir.Loop):
                yield from self._leaves((*statement.body, *statement.step))

    def _choose_host_variables(self, leaves: list[ir.Stmt]) -> None:
        """Start from all that the host could hold, and drop those that a device assigns."""
        for var in variables_declared(leaves):
            if host.can_hold(var.type) and var.space == "local" and var not in self._in_place:
                self._on_host.add(var)
        while sum(map(self._loses_variables, leaves)):
            pass

    def _loses_variables(self, leaf: ir.Stmt) -> bool:
        if self._runs_on_host(leaf):
            return False
        lost = self._on_host & (variables_assigned(leaf) | variables_declared(leaf))
        self._on_host -= lost
        return bool(lost)

    def _runs_on_host(self, leaf: ir.Stmt) -> bool:
        match leaf:
            case ir.Let(var=var, value=value) | ir.Assign(place=ir.Ref(var=var), value=value):
                return var in self._on_host and (
                    value is None or self._is_free(value, var in self._wanted)
                )
            case ir.If():
                arms = (*leaf.then, *leaf.otherwise)
                is_wanted = not self._wanted.isdisjoint(variables_assigned(leaf))
                return self._is_free(leaf.test, is_wanted) and all(map(self._runs_on_host, arms))
        return False

    def _is_free(self, value: ir.Expr, may_read_back: bool) -> bool:
        """Whether the host can evaluate `value`, with no transfer unless one is due anyway."""
        return host.can_evaluate(value) and all(
            var in self._on_host or (may_read_back and not _names_array(var))
            for var in variables_used(value)
        )

    def _steps(self, body: ir.Body) -> Steps:
        steps: list[Step] = []
        pending: list[ir.Stmt] = []
        for statement in body:
            if statement in self._control or self._runs_on_host(statement):
                reads = variables_used(statement)
                is_local = isinstance(statement, ir.Let) and self._on_host.issuperset(reads)
                if not (is_local or self._can_wait(pending, statement)):
                    self._flush(pending, steps)
                steps.append(self._step(statement))
            elif isinstance(statement, ir.Let) and self._can_recompute(statement):
                pending.append(self._recompute(statement, steps))
            else:
                pending.append(statement)
        self._flush(pending, steps)
        return tuple(steps)

    def _can_wait(self, pending: list[ir.Stmt], loop: ir.Stmt) -> bool:
        """Whether statements may follow a reduction, and share the launch that uses its result."""
        if not isinstance(loop, ir.Preduce):
            return False
        needed, may_load = free_variables((loop,), self._recomputed), self._only_reads(loop)
        return all(
            isinstance(let, ir.Let)
            and (let.var in self._recomputed or let.var not in needed)
            and (let.value is None or self._is_invariant(let.value, may_load))
            for let in pending
        )

    def _only_reads(self, loop: ir.Preduce) -> bool:
        alone = replace(self._program.entry, body=(loop,))
        called = (self._program.functions[key] for key in reachable(self._program, alone))
        return all(
            own_traits(function).keys().isdisjoint(("write", "atomic", "print"))
            for function in (alone, *called)
        )

    def _step(self, statement: ir.Stmt) -> Step:
        match statement:
            case ir.Let(var=var, value=value) | ir.Assign(place=ir.Ref(var=var), value=value):
                return Set(var, value or (zero(var.type) if host.is_exact(var.type) else None))
            case ir.If():
                arms = self._steps(statement.then), self._steps(statement.otherwise)
                return Branch(statement.test, *arms)
            case ir.Loop():
                return Repeat(self._steps(statement.body), self._steps(statement.step))
            case ir.Pfor() | ir.Preduce():
                self._launches.append(parallel := Parallel(without_wrapping(statement)))
                return parallel
            case ir.Return():
                return Jump("return", statement.value)
        return Jump("break" if isinstance(statement, ir.Break) else "continue")

    def _flush(self, pending: list[ir.Stmt], steps: list[Step]) -> None:
        """Make one launch of the pending statements, less the values that it has no use for."""
        kept: list[ir.Stmt] = []
        used: dict[ir.Var, None] = {}
        for statement in reversed(pending):
            var = statement.var if isinstance(statement, ir.Let) else None
            if var not in self._recomputed or var in used:
                kept.append(statement)
                used.update(variables_used(statement))
        pending.clear()
        if kept:
            self._launches.append(serial := Serial(tuple(reversed(kept))))
            tests = [statement.test for statement in kept if isinstance(statement, ir.Assert)]
            if len(tests) == len(kept) and all(self._is_free(test, False) for test in tests):
                # It has nothing to do unless one of them fails.
                steps.append(Branch(all_of(*tests), (), (serial,)))
            else:
                steps.append(serial)

    def _can_recompute(self, let: ir.Let) -> bool:
        var = let.var
        if var in self._changing or var.space != "local" or let.value is None:
            return False
        is_pointer = isinstance(var.type, Pointer)
        return (is_pointer or var not in self._wanted) and self._is_invariant(let.value)

    def _is_invariant(self, value: ir.Node, may_load: bool = False) -> bool:
        """Whether a later launch would get the same value, given the host's variables as now.

        With `may_load`, no array changes before that launch.
        """
        match value:
            case ir.Ref(var=var):
                is_constant = var.space == "local" and var not in self._changing
                return var in self._on_host or is_constant
            case ir.Address(place=place):
                return all(map(self._is_invariant, children(root_of(place))))
            case ir.Index() if not may_load:
                return False
            case ir.Call():
                return False
            case ir.Op() if BUILTINS[value.name].effect:
                return False
        return all(self._is_invariant(child, may_load) for child in children(value))

    def _recompute(self, let: ir.Let, steps: list[Step]) -> ir.Let:
        assert let.value is not None
        copies: dict[ir.Var, ir.Expr] = {}
        for var in variables_used(let.value):
            if var in self._on_host and var in self._changing:
                self._on_host.add(copy := replace(var))
                steps.append(Set(copy, ref(var)))
                copies[var] = ref(copy)
        value = self._recomputed[let.var] = substitute(let.value, copies)
        return replace(let, value=value)


def _with_sources(wanted: set[ir.Var], leaves: list[ir.Stmt]) -> set[ir.Var]:
    """`wanted`, the names of whole arrays, and the variables that the host would make them from."""
    sources: dict[ir.Var, list[ir.Var]] = defaultdict(list)

    def note(statement: ir.Stmt, tests: list[ir.Var]) -> None:
        match statement:
            case ir.Let(var=var, value=value) | ir.Assign(place=ir.Ref(var=var), value=value):
                if value is not None and host.can_evaluate(value):
                    sources[var] += [*tests, *variables_used(value)]
            case ir.If() if host.can_evaluate(statement.test):
                for inner in (*statement.then, *statement.otherwise):
                    note(inner, [*tests, *variables_used(statement.test)])

    for leaf in leaves:
        note(leaf, [])
    return closure([*wanted, *filter(_names_array, sources)], lambda var: sources.get(var, ()))


def _names_array(var: ir.Var) -> bool:
    return isinstance(var.type, Pointer | Array)


def _check_cell(var: ir.Var) -> None:
    type_ = var.type
    if isinstance(type_, FixedArray) and type_.shape:
        type_ = type_.element
    if not isinstance(type_, Scalar | Struct):
        raise CompileError(
            f"the {type_name(var.type, var.span)} {var.name} cannot be carried into or past "
            "a parallel loop",
            var.span,
            "a pointer may be bound once, or set to whole arrays; keep an index instead",
        )
