"""Refuses a change in place that NumPy would also show under another name.

After `b = a`, NumPy has one array with two names, and a kernel has two values. They agree until one
is changed in place and the other is then read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck.compounds import is_element
from clcuda.lang.frontend.typecheck.context import Context, Unit, rule
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref
from clcuda.lang.ir.types import VECTORS, Complex, Struct, Vector
from clcuda.lang.ir.walk import children, replace, variable_of, walk

_CAPTURED = "a captured array"
_TEMPORARY = re.compile("value|operand|old-.*")


class _State(NamedTuple):
    """`same` has the pairs that may name one array; `stale`, the change that each has missed."""

    same: frozenset[tuple[ir.Var, ir.Var]]
    stale: frozenset[tuple[ir.Var, ir.Assign]]

    def __or__(self, other: _State) -> _State:
        return _State(self.same | other.same, self.stale | other.stale)


_NOTHING = _State(frozenset(), frozenset())


def check_aliases(unit: Unit, name: str, parameters: Iterable[ir.Var], body: ir.Body) -> None:
    changes = set(unit.in_place)
    if unit.in_place_of_cuda and (unit.uses_numpy or any(map(_is_not_cudas, walk(body)))):
        changes |= unit.in_place_of_cuda
    given = [
        x for x in parameters if isinstance(x.type, Struct) and not isinstance(x.type, Complex)
    ]
    outside = {ir.Var(var.name, var.type): var for var in given}
    if changes or outside:
        pairs = {*outside.items(), *[pair[::-1] for pair in outside.items()]}
        flow = _Flow(unit, changes, set(outside))
        flow.run(body, _State(frozenset(pairs), frozenset()))
        if flow.returns_argument:
            unit.returning_arguments.add(name)
    if changes or unit.in_place_of_cuda:
        _refuse_lost_changes(unit, changes, set(given), body)


def _refuse_lost_changes(
    unit: Unit, changes: set[ir.Node], parameters: set[ir.Var], body: ir.Body
) -> None:
    """A change to a copy that nothing reads was surely meant for the element or the argument."""
    nodes = list(walk(body))
    copies: set[ir.Var | None] = set()
    for node in nodes:
        match node:
            case ir.Let(copy, value) | ir.Assign(ir.Ref(_, copy), value) if value:
                part = unit.parts.get(value)
                if isinstance(copy.type, Vector) and is_element(part.whole if part else value):
                    copies.add(copy)
    for change in [x for x in nodes if isinstance(x, ir.Assign)]:
        var, path = _path(change.place)
        is_field = var in parameters and bool(path) and change in unit.in_place_of_cuda
        if var is None or not (is_field or (var in copies and change in changes)):
            continue
        changed = path[:1] if is_field else ()
        if not any(own[: len(changed)] in ((), changed) for own in _reads(body, var, changed)):
            what, place = ("the argument", "an array") if is_field else ("an element", "the array")
            message = f"{var.name} is a copy of {what}, so this change would be lost"
            raise CompileError(message, change.span, f"store the new value in {place}")


def _path(value: ir.Node) -> tuple[ir.Var | None, tuple[str, ...]]:
    """The variable that `value` is or lies in, and the fields that lead to it."""
    if isinstance(value, ir.Field):
        var, path = _path(value.value)
        return var, (*path, value.name)
    return (value.var if isinstance(value, ir.Ref) else None), ()


def _reads(
    nodes: Iterable[ir.Node], var: ir.Var, skipped: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    """The paths by which `var` is read, other than to assign what lies under `skipped`."""
    for node in nodes:
        root, path = _path(node.place if isinstance(node, ir.Assign) else node)
        if root is not var:
            yield from _reads(children(node), var, skipped)
        elif not isinstance(node, ir.Assign):
            yield path
        elif path[: len(skipped)] != skipped:
            yield from _reads([node.value], var, skipped)


def _is_not_cudas(node: ir.Node) -> bool:
    return isinstance(node, ir.Expr) and isinstance(node.type, Vector) and node.type not in VECTORS


@rule("%captured")
def _captured(cx: Context, form: List, wanted: bool) -> ir.Expr:
    value = replace(cx.value(arguments(form, "vector", 1, 1)[0]))
    cx.unit.views[value] = ref(ir.Var(_CAPTURED, value.type))
    return value


class _Flow:
    """`arguments` stand for the caller's names of the parameters."""

    def __init__(self, unit: Unit, changes: set[ir.Node], arguments: set[ir.Var]) -> None:
        self._unit, self._changes, self._arguments = unit, changes, arguments
        self._jumps: dict[type, _State] = {}
        self.returns_argument = False
        self._members: dict[tuple[ir.Var, tuple[str, ...]], ir.Var] = {}
        self._owners: dict[ir.Var, ir.Var] = {}

    def _member(self, place: ir.Node) -> ir.Var | None:
        """A name for the vector in a struct variable that `place` is, or is an entry of."""
        if not isinstance(place, ir.Field):
            return None
        if isinstance(place.value.type, Vector):
            return self._member(place.value)
        var, path = _path(place)
        if var is None or not isinstance(place.type, Vector):
            return None
        made = self._members.setdefault(
            (var, path), ir.Var(".".join((var.name, *path)), place.type)
        )
        self._owners[made] = var
        return made

    def run(self, body: ir.Body, state: _State) -> _State:
        for node in body:
            state = self._statement(node, state)
        return state

    def _statement(self, node: ir.Stmt, state: _State) -> _State:
        if isinstance(node, ir.Loop | ir.Pfor | ir.Preduce):
            return self._loop(node, state)
        is_whole = isinstance(node, ir.Assign) and isinstance(node.place, ir.Ref)
        member = self._member(node.place) if isinstance(node, ir.Assign) else None
        is_member = isinstance(node, ir.Assign) and member and member.type == node.place.type
        is_whole |= bool(is_member)
        self._read([x for x in children(node)[is_whole:] if isinstance(x, ir.Expr)], state)
        if is_member:
            state = state._replace(stale=frozenset(x for x in state.stale if x[0] is not member))
        match node:
            case ir.If():
                return self.run(node.then, state) | self.run(node.otherwise, state)
            case ir.Break() | ir.Continue():
                self._jumps[type(node)] |= state
                return _NOTHING
            case ir.Return():
                names = self._names(node.value, state) if node.value else set()
                self.returns_argument |= not names.isdisjoint(self._arguments)
                return _NOTHING
            case ir.Assign() if node in self._changes:
                others = {b for a, b in state.same if a in (variable_of(node.place), member)}
                owners = {self._owners[x] for x in others if x in self._owners}
                others |= {b for a, b in state.same if a in owners}
                if any(var.name == _CAPTURED for var in others):
                    raise _refusal(node, _CAPTURED)
                for var in others & self._arguments:
                    raise _refusal(node, f"the caller's {var.name}")
                return state._replace(stale=state.stale | {(var, node) for var in others})
            case ir.Let(var, value) | ir.Assign(ir.Ref(_, var), value):
                if isinstance(var.type, Struct) and var.space == "local":
                    others = (self._names(value, state) if value else set()) - {var}
                    gone = {var, *(x for x, owner in self._owners.items() if owner is var)}
                    same = {pair for pair in state.same if gone.isdisjoint(pair)}
                    same |= {pair for x in others for pair in ((var, x), (x, var))}
                    stale = {pair for pair in state.stale if pair[0] not in gone}
                    return _State(frozenset(same), frozenset(stale))
        return state

    def _loop(self, node: ir.Loop | ir.Pfor | ir.Preduce, state: _State) -> _State:
        outer, before = self._jumps, None
        self._jumps = {ir.Break: _NOTHING, ir.Continue: _NOTHING}
        while state != before:
            before, end = state, self.run(node.body, state) | self._jumps[ir.Continue]
            self._read([node.value] if isinstance(node, ir.Preduce) else [], end)
            state |= self.run(node.step, end) if isinstance(node, ir.Loop) else end
        self._read([node.test] if isinstance(node, ir.Loop) else [], state)
        state, self._jumps = state | self._jumps[ir.Break], outer
        return state

    def _names(self, value: ir.Expr, state: _State) -> set[ir.Var]:
        """The variables whose array `value` may be, or be a view of."""
        sources: Iterable[ir.Expr] = ()
        if part := self._unit.parts.get(value):
            sources = [part.whole]
        elif value in self._unit.views:
            sources = [self._unit.views[value]]
        elif isinstance(value, ir.Select):
            sources = value.then, value.otherwise
        elif isinstance(value, ir.Call) and value.function in self._unit.returning_arguments:
            sources = value.args
        elif isinstance(value, ir.Ref) and isinstance(value.type, Struct):
            return {value.var, *(b for a, b in state.same if a is value.var)}
        elif isinstance(value.type, Vector) and (member := self._member(value)):
            return {member, *(b for a, b in state.same if a is member)}
        return set().union(*[self._names(source, state) for source in sources])

    def _read(self, values: Iterable[ir.Expr], state: _State) -> None:
        missed = dict(state.stale)
        pending: list[Any] = list(values)[::-1] if missed else []
        while pending:
            root, path = _path(node := pending.pop())
            if root is None:
                pending += children(node)[::-1]
                continue
            members = [
                member
                for (var, own), member in self._members.items()
                if var is root and own[: len(path)] == path[: len(own)]
            ]
            for var in [x for x in (root, *members) if x in missed]:
                other = "an array" if _TEMPORARY.fullmatch(var.name) else var.name
                raise _refusal(missed[var], f"{other}, which is read at {node.span}")


def _refusal(change: ir.Assign, other: str) -> CompileError:
    var = variable_of(change.place)
    assert var is not None
    if not isinstance(var.type, Vector):
        hint = f"a kernel's structs are values; to change {var.name} alone, make a new one"
        return CompileError(f"in Python this would also change {other}", change.span, hint)
    hint = f"a kernel's vectors are values; to change {var.name} alone, make it with .copy()"
    return CompileError(f"in NumPy this would also change {other}", change.span, hint)
