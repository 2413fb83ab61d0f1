"""Inlines calls, turns every jump into an `Exit`, and unrolls short counted loops.

On the way it folds constants and replaces each pointer that never changes by the place that it
points to, so that nearly every access names its array and locals stay in registers.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from dataclasses import replace as updated
from typing import Any

from clcuda.lang.codegen.llvm.target import Shape
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.inlined import Exit, IndexCast, Label, Repeat, Routine, Scope
from clcuda.lang.ir.types import BOOL, INT, LONG, VOID, Array, Pointer
from clcuda.lang.ir.walk import map_children, replace, variable_of
from clcuda.lang.passes.fold import count_writes, counter_values, fold, integer
from clcuda.lang.passes.inline.policy import Callee, CallGraph, callee_of

_UNROLL_NODES = 500
_DECLARED_UNROLL_NODES = 20_000
_ZERO = ir.Const(INT, 0)

Out = list[Any]


@dataclass
class _Context:
    """Where in which copy of a function the inliner stands."""

    program: ir.Program
    writes: Counter[ir.Var]
    unroll_nodes: int
    result: ir.Var | None = None
    values: dict[ir.Var, ir.Expr] = field(default_factory=dict)
    returns: Label = field(default_factory=Label)
    breaks: Label = field(default_factory=Label)
    continues: Label = field(default_factory=Label)


def _ref(var: ir.Var) -> ir.Ref:
    return ir.Ref(var.type, var, var.span)


def _declare(name: str, value: ir.Expr, out: Out) -> ir.Expr:
    if isinstance(value, ir.Const):
        return value
    out.append(ir.Let(var := ir.Var(name, value.type), value))
    return _ref(var)


def _long(index: ir.Expr) -> Any:
    if index.type == INT and not isinstance(index, ir.Const):
        return IndexCast(LONG, index)
    return index if index.type == LONG else fold(ir.Cast(LONG, index))


def _frozen(place: ir.Expr, out: Out) -> ir.Expr:
    """The same place, whatever happens later to the variables in its indices."""
    if isinstance(place, ir.Field):
        return replace(place, value=_frozen(place.value, out))
    if isinstance(place, ir.Index):
        base = place.base
        fixed = not isinstance(base.type, Pointer) or (
            isinstance(base, ir.Ref) and base.var.space == "global"
        )
        base = base if fixed else _declare("pointer", base, out)
        indices = tuple(_declare("index", index, out) for index in place.indices)
        return replace(place, base=base, indices=indices)
    return place


def _element(node: ir.Index) -> ir.Expr:
    """An element with int or long indices, seen through the `Address` that it is based on."""
    indices = tuple(i if i.type == INT else _long(i) for i in node.indices)
    if isinstance(node.base, ir.Address):
        place = node.base.place
        if integer(indices[0]) == 0:
            return replace(place, span=node.span) if node.span.is_users else place
        flat = isinstance(place, ir.Index) and not isinstance(place.base.type, Array)
        if isinstance(place, ir.Index) and flat and len(place.indices) == 1:
            if integer(place.indices[0]) != 0:
                indices = (fold(ir.Op(LONG, "+", (_long(place.indices[0]), _long(indices[0])))),)
            return replace(node, base=place.base, indices=indices)
    return replace(node, indices=indices)


def _scoped(label: Label, body: Out, used: set[Label]) -> Out:
    return [Scope(label, _without_last_exit(tuple(body), label))] if label in used else body


def _without_last_exit(body: tuple[Any, ...], label: Label) -> tuple[Any, ...]:
    last = body[-1] if body else None
    if isinstance(last, Exit) and last.label is label:
        return body[:-1]
    if isinstance(last, ir.If):
        then, otherwise = (_without_last_exit(arm, label) for arm in (last.then, last.otherwise))
        return (*body[:-1], replace(last, then=then, otherwise=otherwise))
    return body


class Inliner:
    """What the host provides, the kernel's parameters and the globals, has the space "global"."""

    def __init__(self, program: ir.Program, calls: CallGraph, block: Shape | None) -> None:
        self._calls = calls
        self._block = block
        self._used: set[Label] = set()
        self._writes: dict[ir.Function, Counter[ir.Var]] = {}
        self._names: dict[tuple[Any, ...], str] = {}
        self.routines: list[Routine] = []  # the kernel first
        params = tuple(replace(param, space="global") for param in program.entry.params)
        # Every thread stores each `:shared` global's first value, and all wait for that.
        out: Out = [
            ir.Assign(_ref(item.var), item.initial)
            for item in program.globals
            if item.var.space == "shared"
        ]
        out += [ir.Eval(ir.Op(VOID, "syncthreads", ()))] if out else []
        self._expand(Callee(program, program.entry), [_ref(p) for p in params], _UNROLL_NODES, out)
        self.routines.insert(0, Routine(program.entry.name, params, None, tuple(out)))

    def _expand(self, callee: Callee, args: list[Any], unroll_nodes: int, out: Out) -> Any:
        function = callee.function
        if function not in self._writes:
            self._writes[function] = count_writes(function.body)
        at = _Context(callee.program, self._writes[function], unroll_nodes)
        for param, arg in zip(function.params, args, strict=True):
            self._bind(param, arg, at, out)
        if function.result != VOID:
            at.result = ir.Var(function.name, function.result)
        last = function.body[-1] if function.body else None
        ending = last if isinstance(last, ir.Return) else ir.Return()
        body = self._body(function.body[:-1] if ending is last else function.body, at)
        if at.returns not in self._used and ending.value is not None:
            out += body
            return _declare(function.name, self._expr(ending.value, at, out), out)
        if at.returns in self._used and not (body and isinstance(body[-1], Exit)):
            self._statement(ending, at, body)
        if at.result:
            out.append(ir.Let(at.result, None))
        out += _scoped(at.returns, body, self._used)
        return at.result and _ref(at.result)

    def _call(self, callee: Callee, args: list[Any], node: Any, at: _Context, out: Out) -> Any:
        if callee not in self._calls.out_of_line:
            return self._expand(callee, args, at.unroll_nodes, out)
        # A shaped array is always one of the kernel's own, so each gets its own copy of the code.
        arrays = [arg if isinstance(arg.type, Array) else None for arg in args]
        key = (callee, *(array and array.var for array in arrays))
        if key not in self._names:
            name = self._names[key] = f"routine{len(self._names)}"
            inner = [
                a or _ref(replace(p)) for a, p in zip(arrays, callee.function.params, strict=True)
            ]
            body: Out = []
            value = self._expand(callee, inner, _UNROLL_NODES, body)
            result = value and ir.Var("result", value.type)
            body += [ir.Let(result, value)] if result else []
            params = tuple(arg.var for arg in inner if not isinstance(arg.type, Array))
            self.routines.append(Routine(name, params, result, tuple(body)))
        passed = tuple(arg for arg in args if not isinstance(arg.type, Array))
        call = ir.Call(node.type, self._names[key], passed, node.span)
        if node.type != VOID:
            return _declare(callee.function.name, call, out)
        out.append(ir.Eval(call))
        return None

    def _bind(self, var: ir.Var, value: ir.Expr | None, at: _Context, out: Out) -> None:
        if value is not None and not at.writes[var]:
            from_host = isinstance(value, ir.Ref) and value.var.space == "global"
            fixed = isinstance(value, ir.Const | ir.Coordinate)
            if fixed or (from_host and isinstance(var.type, Pointer | Array)):
                at.values[var] = value
                return
            if isinstance(value, ir.Address):
                at.values[var] = replace(value, place=_frozen(value.place, out))
                return
        at.values[var] = _ref(copy := replace(var))
        out.append(ir.Let(copy, value, var.span))

    def _expr(self, node: Any, at: _Context, out: Out) -> Any:
        if isinstance(node, ir.Ref):
            value = at.values.get(node.var, node)
            return value if isinstance(value, ir.Const) else replace(value, span=node.span)
        if isinstance(node, ir.Coordinate) and self._block and node.register == "block-dim":
            return ir.Const(INT, self._block[node.axis])
        if isinstance(node, ir.Coordinate) and self._block and node.register == "thread-idx":
            return _ZERO if self._block[node.axis] == 1 else node
        if isinstance(node, ir.Select):
            return self._select(node, at, out)
        callee = callee_of(node, at.program)
        node = map_children(node, lambda child: self._expr(child, at, out))
        if callee:
            return self._call(callee, list(node.args), node, at, out)
        if isinstance(node, ir.Index):
            return _element(node)
        if isinstance(node, ir.Op) and node.args and BUILTINS[node.name].effect == "atomic":
            target: Any = node.args[0]
            place = _element(ir.Index(target.type.element, target, (_ZERO,), node.span))
            return replace(node, args=(ir.Address(target.type, place), *node.args[1:]))
        return fold(node)

    def _select(self, node: ir.Select, at: _Context, out: Out) -> Any:
        test = self._expr(node.test, at, out)
        if (known := integer(test)) is not None:
            return self._expr(node.then if known else node.otherwise, at, out)
        before: tuple[Out, Out] = ([], [])
        then = self._expr(node.then, at, before[0])
        otherwise = self._expr(node.otherwise, at, before[1])
        if not any(before):
            return replace(node, test=test, then=then, otherwise=otherwise)
        choice = _ref(ir.Var("choice", node.type))
        arms = (*before[0], ir.Assign(choice, then)), (*before[1], ir.Assign(choice, otherwise))
        out += [ir.Let(choice.var, None), ir.If(test, *arms)]
        return choice

    def _body(self, body: ir.Body, at: _Context) -> Out:
        out: Out = []
        starts: dict[ir.Var, ir.Const] = {}
        for node in body:
            if not (isinstance(node, ir.Loop) and self._unroll(node, starts, at, out)):
                self._statement(node, at, out)
            if isinstance(node, ir.Let) and at.writes[node.var] == 1 and node.var.space == "local":
                value = out[-1].value
                starts |= {node.var: value} if isinstance(value, ir.Const) else {}
            if out and isinstance(out[-1], Exit):
                break
        return out

    def _exit(self, label: Label) -> Exit:
        self._used.add(label)
        return Exit(label)

    def _statement(self, node: Any, at: _Context, out: Out) -> None:
        match node:
            case ir.Let(var, value) if var.space == "local":
                self._bind(var, value and self._expr(value, at, out), at, out)
            case ir.Let():
                pass  # shared memory is laid out when it is first used
            case ir.Eval(value):
                if isinstance(value := self._expr(value, at, out), ir.Op):
                    out.append(replace(node, value=value))
            case ir.If(test, then, otherwise):
                test = self._expr(test, at, out)
                if (known := integer(test)) is not None:
                    out += self._body(then if known else otherwise, at)
                else:
                    arms = tuple(self._body(then, at)), tuple(self._body(otherwise, at))
                    out.append(ir.If(test, *arms, node.span))
            case ir.Loop(test, body, step):
                at = updated(at, breaks=Label())
                inner: Out = []
                test = self._expr(test, at, inner)
                if not integer(test):
                    leave: Any = Exit(at.breaks)
                    inner.append(ir.If(ir.Op(BOOL, "not", (test,)), (leave,), (), node.span))
                out.append(Repeat(at.breaks, (*inner, *self._pass(body, step, at))))
            case ir.Break():
                out.append(self._exit(at.breaks))
            case ir.Continue():
                out.append(self._exit(at.continues))
            case ir.Return(value):
                if value is not None and at.result:
                    out.append(ir.Assign(_ref(at.result), self._expr(value, at, out)))
                out.append(self._exit(at.returns))
            case _:
                out.append(map_children(node, lambda child: self._expr(child, at, out)))

    def _pass(self, body: ir.Body, step: ir.Body, at: _Context) -> Out:
        at = updated(at, continues=Label())
        return _scoped(at.continues, self._body(body, at), self._used) + self._body(step, at)

    def _unroll(
        self, loop: ir.Loop, starts: dict[ir.Var, ir.Const], at: _Context, out: Out
    ) -> bool:
        step = loop.step[-1] if loop.step else None
        if not isinstance(step, ir.Assign) or (counter := variable_of(step.place)) not in starts:
            return False
        budget = at.unroll_nodes if loop.unroll in (None, 1) else _DECLARED_UNROLL_NODES
        size = self._calls.size_of(loop.body + loop.step[:-1], at.program) + 1
        values = counter_values(loop, step, starts[counter], at.values, budget // size)
        if values is None or loop.unroll == 1:
            return False
        at = updated(at, breaks=Label(), unroll_nodes=at.unroll_nodes // len(values))
        variable = at.values[counter]
        passes: Out = []
        for value in values:
            passes.append(ir.Assign(variable, value))
            if value is not values[-1]:
                at.values[counter] = value
                passes += self._pass(loop.body, loop.step[:-1], at)
        at.values[counter] = variable
        out += _scoped(at.breaks, passes, self._used)
        return True
