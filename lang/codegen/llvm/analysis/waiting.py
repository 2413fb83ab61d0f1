"""Recognises loops that spin: only another thread's write can end them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from clcuda.lang.analysis.alias import array_of, root_of
from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.usage import Usage
from clcuda.lang.analysis.variables import (
    variables_assigned,
    variables_declared,
    variables_used,
)
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Repeat
from clcuda.lang.ir.types import Array, Pointer
from clcuda.lang.ir.walk import children, variable_of, walk

_REPEATABLE = {f"atomic-{name}" for name in ("cas", "exch", "or", "and", "min", "max")}
# For each array that is a parameter where the code stands, the kernel's array, if that is known.
_Arrays = dict[ir.Var, ir.Var | None]


def awaited(loop: Repeat, usage: Usage) -> list[ir.Node]:
    """The nodes that decide when `loop` ends, if they read memory and no pass advances them."""
    if not usage.of(loop).touches_memory:
        return []
    values: dict[ir.Var, list[ir.Node]] = {}
    for node in walk(loop):
        if isinstance(node, ir.Let) and node.value:
            values.setdefault(node.var, []).append(node.value)
        elif isinstance(node, ir.Assign) and (var := variable_of(node.place)):
            values.setdefault(var, []).append(node.value)

    def sources(var: ir.Var) -> dict[ir.Var, None]:
        return variables_used(values.get(var, ()))

    branches = list(_branches(loop, usage))
    tests: list[ir.Node] = []
    deciding: set[ir.Var] = set()
    while more := [
        branch.test
        for branch in branches
        if branch.test not in tests
        and (usage.of(branch).exits or deciding & variables_assigned(branch))
    ]:
        tests += more
        deciding = closure(variables_used(tests), sources)
    if any(var in closure(sources(var), sources) for var in deciding - variables_declared(loop)):
        return []  # a counter, or the like
    roots = [*tests, *(value for var in deciding for value in values.get(var, ()))]
    reached = list(_reached(roots, usage))
    nodes = [node for node, _ in reached]
    read = {_array(node, arrays) for node, arrays in reached if usage.is_load(node)}
    probes = {node for node in nodes if is_atomic(node) and _is_repeatable(node)}
    changed = {
        _array(place, arrays)
        for node, arrays in _reached([loop], usage)
        if node not in probes and (place := _written(node, usage))
    }
    may_advance = changed and (changed & read or None in changed | read)
    return nodes if read and not may_advance else []


def waits_for_lane(code: ir.Node, usage: Usage, variances: Variances) -> bool:
    """Whether lanes spin for a lock or a turn, which a lane that left the loop cannot pass on.

    Such a lane stays switched off until the last has left.
    """
    if not usage.of(code).loops:
        return False
    if isinstance(code, ir.If) and _picks_one_lane(code.test, variances):
        return any(waits_for_lane(node, usage, variances) for node in code.otherwise)
    if isinstance(code, Repeat) and (nodes := awaited(code, usage)):
        takes_lock = any(is_atomic(node) and node.name != "atomic-load" for node in nodes)
        steady = variables_used(nodes).keys() - variables_declared(code) - usage.assigned
        levels = (variances.variables[var].level for var in steady if var in variances.variables)
        if takes_lock or Level.LANE in levels:
            return True
    return any(waits_for_lane(node, usage, variances) for node in children(code))


def _picks_one_lane(test: ir.Expr, variances: Variances) -> bool:
    is_equation = isinstance(test, ir.Op) and test.name == "="
    return is_equation and sum(bool(variances.of(side).stride) for side in children(test)) == 1


def _branches(code: ir.Node, usage: Usage) -> Iterator[ir.If]:
    """The branches in `code`, but for those of inner loops that keep to themselves."""
    for node in children(code):
        if isinstance(node, ir.If):
            yield node
        if not isinstance(node, Repeat) or usage.of(node).exits:
            yield from _branches(node, usage)


def _reached(code: Iterable[ir.Node], usage: Usage) -> Iterator[tuple[ir.Node, _Arrays]]:
    """The nodes of `code` and of the routines that it calls."""
    pending = [(tuple(code), _Arrays({var: var for var in usage.parameters}))]
    for body, known in pending:
        arrays = dict(known)
        for node in walk(body):
            yield node, arrays
            if isinstance(node, ir.Let) and node.value and node.var not in usage.assigned:
                is_pointer = isinstance(node.var.type, Pointer)
                arrays[node.var] = _pointee(node.value, arrays) if is_pointer else None
            if isinstance(node, ir.Call):
                callee = usage.callees[node.function]
                given = {
                    var: None if var in usage.assigned else _pointee(arg, arrays)
                    for var, arg in zip(callee.params, node.args, strict=True)
                    if isinstance(var.type, Pointer | Array)
                }
                called = callee.body, given | {var: var for var in usage.parameters}
                pending += [] if called in pending else [called]


def _written(node: ir.Node, usage: Usage) -> ir.Node | None:
    """The place in memory that a node writes."""
    if isinstance(node, ir.Assign) and usage.is_load(root_of(node.place)):
        return root_of(node.place)
    if is_atomic(node) and node.name != "atomic-load":
        return root_of(children(node.args[0])[0])
    return None


def _array(place: ir.Node, arrays: _Arrays) -> ir.Var | None:
    """None if the place lies behind a pointer that may lead anywhere."""
    if isinstance(place, ir.Index) and isinstance(place.base.type, Pointer | Array):
        return _pointee(place.base, arrays)
    var: ir.Var | None = array_of(place)
    return var


def _pointee(pointer: ir.Expr, arrays: _Arrays) -> ir.Var | None:
    if isinstance(pointer, ir.Address):
        return _array(root_of(pointer.place), arrays)
    return arrays.get(array_of(pointer)) if isinstance(pointer, ir.Ref) else None


def _is_repeatable(atomic: ir.Op) -> bool:
    """Whether doing it again changes nothing more."""
    operand = atomic.args[1] if len(atomic.args) > 1 else None
    return isinstance(operand, ir.Const) and (atomic.name in _REPEATABLE or operand.value == 0)
