"""Splits each innermost counted loop into its interior, which tests nothing, and the other passes.

The passes keep their order, and any that could fail runs the loop as it was written. So the same
fault is met after the same stores.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.usage import Usage, needed_definitions, written
from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis import counted_loops
from clcuda.lang.codegen.llvm.analysis.nodes import FittingStep, RowStart, Unpolled, Versioned, Work
from clcuda.lang.codegen.llvm.analysis.pass_bounds import Constraint, PassBounds, Surroundings
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.codegen.llvm.optimize.loop_interiors import LoopInterior
from clcuda.lang.codegen.llvm.optimize.strategy import Strategy
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, bind, long, op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import Exit, Label, Repeat, Routine, Scope
from clcuda.lang.ir.types import LONG
from clcuda.lang.ir.walk import map_children, replace, walk
from clcuda.lang.passes.fold import fold

_COPIED_NODES = 3000  # in one kernel, which bounds the time to compile it
_NODES_A_TEST = 60  # with more work than this for each, a gang's tests cost too little to matter
_LONGEST_DENSE_STEP = 8
_STRIP_WORK = 1 << 24  # a few milliseconds
_UNPOLLED_PASSES = 1 << 28
_UNPOLLED_SEARCH = 1 << 16  # it polls only afterwards, and the first poll calls the other cores in

_Passes = Callable[[ir.Expr], tuple[Any, ...]]


def split_loops(plan: Strategy) -> Strategy:
    kernel, *others = plan.routines
    if not plan.usage.of(kernel).loops:
        return plan
    splitter = _Splitter(kernel, _surroundings(kernel, plan), plan.layout.lanes)
    if (split := splitter.visit(kernel)) is kernel:
        return plan
    usage = Usage(routines := [split, *others], splitter.interleaved)
    variances = Variances(split, usage, plan.layout)
    return plan._replace(routines=routines, usage=usage, variances=variances)


def _surroundings(kernel: Routine, plan: Strategy) -> Surroundings:
    usage, sizes, moving = plan.usage, {}, set(plan.usage.assigned)
    for node in walk(kernel):
        if not isinstance(node, ir.Let) or not node.value:
            continue
        if (
            usage.of(node).touches_memory
            or contains(node.value, ir.Coordinate)
            or not moving.isdisjoint(variables_used(node.value))
        ):
            moving.add(node.var)
        elif node.var.type == LONG and node.var not in moving:
            sizes[node.var] = node.value
    return Surroundings(usage, plan.variances, sizes, moving)


class _Splitter:
    def __init__(self, kernel: Routine, around: Surroundings, lanes: int) -> None:
        self._kernel = kernel
        self._around = around
        self._usage = around.usage
        self._lanes = lanes
        self._spare_nodes = _COPIED_NODES
        self.interleaved: set[ir.Node] = set()

    def visit(self, node: Any) -> Any:
        usage = self._usage
        if not usage.of(node).loops:
            return node
        if isinstance(node, Repeat) and not usage.of_body(node.body).loops:
            new: Any = self._split(node) or node
        else:
            new = map_children(node, self.visit)
        if node in usage.interleaved:
            self.interleaved.add(new)
        return new

    def _split(self, loop: Repeat) -> ir.Body | None:
        usage, summary = self._usage, self._usage.of(loop)
        if summary.barrier or summary.size > self._spare_nodes:
            return None
        if self._around.variances.labels[loop.label] > Level.GANG:
            return None
        if contains(loop, ir.Print) or not (counted := counted_loops.recognise(loop)):
            return None
        if any(isinstance(node, ir.Let) and node.var in usage.private for node in walk(loop)):
            return None
        bounds = PassBounds(self._around, written(loop))
        if usage.in_memory(counted.counter.var) or not bounds.enter(counted):
            return None
        interior = LoopInterior(usage, bounds, {loop.label: (done := Label())})
        body = interior.body(counted.body)
        if body and isinstance(step := body[-1], ir.Assign) and isinstance(step.value, ir.Op):
            body = (*body[:-1], replace(step, value=FittingStep(**vars(step.value))))
        tests = _tests(counted.body) - _tests(body)
        is_worthwhile = interior.spares_gathers or tests * _NODES_A_TEST >= summary.size
        breaks = done in usage.of_body(body).exits
        # One lane gains from losing the poll alone, unless the loop skips through memory.
        is_dense = (integer(counted.step) or 1) <= _LONGEST_DENSE_STEP
        if not is_worthwhile and (self._lanes > 1 or not (tests or is_dense)):
            return None
        constraints = _tightest([*bounds.passes.needs, *interior.constraints], bounds)
        if any(not slope and (form.value or 0) < 0 for form, slope in constraints):
            return None
        self._spare_nodes -= summary.size
        is_whole = interior.walks_array and not interior.has_edges
        passes = partial(_passes, body, summary.size, breaks)
        if is_whole:
            starts = [
                RowStart(replace(place, indices=(bounds.expression(first),)))
                for var, (place, first) in interior.streams.items()
                if var in usage.parameters and self._lanes == 1
            ]
            if starts and not _walks_ragged_rows(self._kernel, loop, counted.end):
                starts = []
            most = _UNPOLLED_SEARCH if breaks and not tests else _UNPOLLED_PASSES
            code = _whole(loop, lambda n: (*starts, *passes(n)), most, constraints, bounds)
        else:
            code = _strips(loop, passes, _STRIP_WORK // summary.size, constraints, bounds)
        code = (*needed_definitions(bounds.prelude, code), *code)
        return (Scope(done, code),) if breaks else code


def _walks_ragged_rows(kernel: Routine, loop: Repeat, end: ir.Expr) -> bool:
    """Whether the loop's `end` comes from memory, while the rows are taken in their order."""
    loaded: set[ir.Var] = set()

    def is_loaded(code: Any) -> bool:
        return contains(code, ir.Index) or not loaded.isdisjoint(variables_used(code))

    own = set(walk(loop))
    for node in walk(kernel):
        if isinstance(node, ir.Let) and node.value and is_loaded(node.value):
            loaded.add(node.var)
        elif isinstance(node, ir.Index) and node not in own and is_loaded(node.indices):
            return False
    return is_loaded(end)


def _tests(body: ir.Body) -> int:
    return sum(isinstance(node, ir.Check | ir.Assert | ir.If) for node in walk(body))


def _tightest(constraints: list[Constraint], bounds: PassBounds) -> list[Constraint]:
    least: dict[tuple[Affine, int], int] = {}
    for form, slope in constraints:
        key = Affine(form.terms), slope
        least[key] = min(least.get(key, form.constant), form.constant)
    found = [Constraint(form + constant, slope) for (form, slope), constant in least.items()]
    return [each for each in found if not bounds.is_sure(each)]


def _all_natural(forms: list[Affine], bounds: PassBounds) -> list[ir.Expr]:
    """A lone term is compared as it stands, so the test that it is small cannot itself wrap."""
    tests = []
    for form in forms:
        if list(form.terms.values()) == [-1]:
            tests.append(op("<=", bounds.expression(Affine(form.terms) * -1), form.constant))
        else:
            tests.append(op(">=", bounds.expression(Affine(form.terms)), -form.constant))
    return tests


def _passes(body: ir.Body, size: int, breaks: bool, count: ir.Expr) -> tuple[Any, ...]:
    """`body`, `count` times. Its work is counted first, unless it may leave early."""
    left, label = ref(ir.Var("left", LONG)), Label()
    leave: Any = Exit(label)
    test, step = ir.If(op("=", left, 0), (leave,)), ir.Assign(left, op("-", left, 1))
    if breaks:
        work: Any = Work(long(size), polls=False)
        loop = Unpolled(label, (test, *body, work, step))
        return ir.Let(left.var, count), loop
    return ir.Let(left.var, count), Work(op("*", count, size)), Unpolled(label, (test, *body, step))


def _whole(
    loop: Any, interior: _Passes, most: int, constraints: list[Constraint], bounds: PassBounds
) -> tuple[Any, ...]:
    """All passes are interior or none is, as only a fault can break a constraint."""
    last = bounds.passes.low - 1
    forms = [form + last * min(slope, 0) for form, slope in constraints]
    tight = _tightest([*map(Constraint, [*forms, last, last * -1 + most])], bounds)
    tests = _all_natural([form for form, _ in tight], bounds)
    passes = interior(bounds.expression(bounds.passes.low))
    return (Versioned(all_of(*tests), passes, (loop,)),) if tests else passes


def _strips(
    loop: Repeat, interior: _Passes, most: int, constraints: list[Constraint], bounds: PassBounds
) -> tuple[Any, ...]:
    """The interior runs from pass `first` below pass `end`, in strips of `most`."""
    first: ir.Expr = long(0)
    end = bounds.expression(bounds.passes.low)
    for form, slope in constraints:
        if slope:
            room = fold(op("%floor-divide", bounds.expression(form), abs(slope)))
            first = op("max", first, op("%negate", room)) if slope > 0 else first
            end = op("min", end, op("+", room, 1)) if slope < 0 else end
    if tests := _all_natural([form for form, slope in constraints if not slope], bounds):
        end = ir.Select(LONG, all_of(*tests), end, long(0))
    before: list[Any] = []
    first, end = bind(before, "first", first), bind(before, "end", end)
    number, strip = bind(before, "pass", long(0)), list[Any]()
    count = bind(strip, "count", op("min", op("-", end, number), most))
    strip += [*interior(count), ir.Assign(number, op("+", number, count))]
    inside = ir.If(all_of(op(">=", number, first), op("<", number, end)), tuple(strip))
    step = ir.Assign(number, op("+", number, 1))
    return *before, replace(loop, body=(inside, *loop.body, step))
