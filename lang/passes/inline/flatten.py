"""Inlines a whole kernel, turns every jump into an `Exit`, and unrolls short counted loops.

On the way it folds constants and replaces each pointer that never changes by the place that it
points to, so that nearly every access names its array and locals stay in registers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from clcuda.lang.analysis.variables import count_writes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, op, ref, substitute
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import Exit, IndexCast, Inlined, Label, Repeat, Routine, Scope, Shape
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import INT, LONG, VOID, Array, Pointer
from clcuda.lang.ir.walk import replace, variable_of, walk
from clcuda.lang.passes.fold import fold, folded
from clcuda.lang.passes.inline import powers
from clcuda.lang.passes.inline.inliner import Frame, Inliner
from clcuda.lang.passes.inline.policy import Callee, Policy, callee_of

_UNROLL_NODES = 500
_DECLARED_UNROLL_NODES = 20_000
_ZERO = ir.Const(INT, 0)


def flatten(
    program: ir.Program, block: Shape | None, fast_math: bool = False, expands_powers: bool = True
) -> Inlined:
    """`program` for one shape of block or, with None, for any."""
    flattener = _Flattener(program, block, fast_math, expands_powers)
    params = tuple(replace(param, space="global") for param in program.entry.params)
    # Every thread stores each `:shared` global's first value, and all wait for that.
    out: Code = [
        ir.Assign(ref(g.var), g.initial) for g in program.globals if g.var.space == "shared"
    ]
    out += [ir.Eval(ir.Op(VOID, "syncthreads", ()))] if out else []
    flattener.expand(Frame(program, program.entry), [*map(ref, params)], out)
    kernel = Routine(program.entry.name, params, None, tuple(out))
    names = {x.name for x in walk(program.functions.values()) if isinstance(x, ir.Op)}
    uses_warps = any(name == "lane-id" or BUILTINS[name].effect == "warp" for name in names)
    return Inlined(program, block, [kernel, *flattener.routines], uses_warps)


def _named(name: str, value: ir.Expr, out: Code) -> ir.Expr:
    return value if isinstance(value, ir.Const) else bind(out, name, value)


def frozen(place: ir.Expr, out: Code) -> ir.Expr:
    """The same place, whatever happens later to what its indices read."""
    if isinstance(place, ir.Field):
        return replace(place, value=frozen(place.value, out))
    if not isinstance(place, ir.Index):
        return place
    base = place.base
    is_hosted = isinstance(base, ir.Ref) and base.var.space == "global"
    if isinstance(base.type, Pointer) and not is_hosted:
        base = _named("pointer", base, out)
    return replace(place, base=base, indices=tuple(_named("index", x, out) for x in place.indices))


def _long(index: ir.Expr) -> Any:
    if index.type == INT and not isinstance(index, ir.Const):
        return IndexCast(LONG, index)
    return index if index.type == LONG else fold(ir.Cast(LONG, index))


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


def _without_last_exit(body: tuple[Any, ...], label: Label) -> tuple[Any, ...]:
    last = body[-1] if body else None
    if isinstance(last, Exit) and last.label is label:
        return body[:-1]
    if isinstance(last, ir.If):
        then, otherwise = (_without_last_exit(arm, label) for arm in (last.then, last.otherwise))
        return (*body[:-1], replace(last, then=then, otherwise=otherwise))
    return body


class _Flattener(Inliner):
    def __init__(
        self, program: ir.Program, block: Shape | None, fast_math: bool, expands_powers: bool
    ) -> None:
        super().__init__(program)
        self._policy = Policy(program)
        self._block = block
        self._fast_math, self._expands_powers = fast_math, expands_powers
        self._count_writes = cache(count_writes)
        self._names: dict[tuple[Any, ...], str] = {}
        self._unroll_nodes = _UNROLL_NODES
        self._jumps: dict[type, Label] = {}  # where `Break` and `Continue` lead
        self.routines: list[Routine] = []

    @property
    def _writes(self) -> Counter[ir.Var]:
        return self._count_writes(self.frame.function)

    def returned(self, value: ir.Expr, out: Code) -> ir.Expr:
        return _named(self.frame.function.name, value, out)

    def scoped(self, label: Label, body: ir.Body) -> Any:
        return (Scope(label, _without_last_exit(body, label)),) if label in self.used else body

    def bind(self, node: ir.Let, out: Code) -> None:
        var, value = node.var, node.value
        if value is not None and not self._writes[var]:
            from_host = isinstance(value, ir.Ref) and value.var.space == "global"
            fixed = isinstance(value, ir.Const | ir.Coordinate)
            if fixed or (from_host and isinstance(var.type, Pointer | Array)):
                self.frame.values[var] = value
                return
            if isinstance(value, ir.Address):
                self.frame.values[var] = replace(value, place=frozen(value.place, out))
                return
        super().bind(node, out)

    def select(self, node: ir.Select, test: ir.Expr, out: Code) -> Any:
        if (known := integer(test)) is None:
            return super().select(node, test, out)
        return self.expression(node.then if known else node.otherwise, out)

    def finish(self, node: Any, out: Code) -> Any:
        if isinstance(node, ir.Coordinate) and self._block and node.register == "block-dim":
            return ir.Const(INT, self._block[node.axis])
        if isinstance(node, ir.Coordinate) and self._block and node.register == "thread-idx":
            return _ZERO if self._block[node.axis] == 1 else node
        program = self.frame.program
        if self._expands_powers and (power := powers.expanded(node, program, self._fast_math, out)):
            return power
        if callee := callee_of(node, self.frame.program):
            if callee in self._policy.out_of_line:
                return self._call(callee, node, out)
            return self.expand(Frame(*callee), node.args, out)
        if isinstance(node, ir.Index):
            return _element(node)
        if isinstance(node, ir.Op) and node.args and BUILTINS[node.name].effect == "atomic":
            target: Any = node.args[0]
            place = _element(ir.Index(target.type.element, target, (_ZERO,), node.span))
            return replace(node, args=(ir.Address(target.type, place), *node.args[1:]))
        return fold(super().finish(node, out))

    def _call(self, callee: Callee, node: ir.Call | ir.Op, out: Code) -> Any:
        # A shaped array is always one of the kernel's own, so each gets its own copy of the code.
        key = (callee, *(getattr(a, "var", None) for a in node.args if isinstance(a.type, Array)))
        if key not in self._names:
            self._names[key] = f"routine{len(self._names)}"
            self.routines.append(self._routine(self._names[key], callee, node.args))
        passed = tuple(arg for arg in node.args if not isinstance(arg.type, Array))
        call = ir.Call(node.type, self._names[key], passed, node.span)
        if node.type != VOID:
            return bind(out, callee.function.name, call)
        out.append(ir.Eval(call))
        return None

    def _routine(self, name: str, callee: Callee, args: Sequence[ir.Expr]) -> Routine:
        params = {p: replace(p) for p in callee.function.params if not isinstance(p.type, Array)}
        pairs = zip(callee.function.params, args, strict=True)
        inner = [ref(params[param]) if param in params else arg for param, arg in pairs]
        body: Code = []
        outer, self._unroll_nodes = self._unroll_nodes, _UNROLL_NODES
        value = self.expand(Frame(*callee), inner, body)
        self._unroll_nodes = outer
        result = value and bind(body, "result", value).var
        return Routine(name, tuple(params.values()), result, tuple(body))

    def body(self, body: ir.Body) -> ir.Body:
        out: Code = []
        starts: dict[ir.Var, ir.Const] = {}  # of the variables that may be counters
        for node in body:
            if not (isinstance(node, ir.Loop) and self._unroll(node, starts, out)):
                self.statement(node, out)
            if isinstance(node, ir.Let) and self._writes[node.var] == 1:
                value = out[-1].value if node.var.space == "local" else None
                starts |= {node.var: value} if isinstance(value, ir.Const) else {}
            if out and isinstance(out[-1], Exit):
                break
        return tuple(out)

    def statement(self, node: Any, out: Code) -> None:
        match node:
            case ir.If(test, then, otherwise):
                test = self.expression(test, out)
                if (known := integer(test)) is not None:
                    out += self.body(then if known else otherwise)
                else:
                    out.append(ir.If(test, self.body(then), self.body(otherwise), node.span))
            case ir.Loop(test, body, step):
                end, first = Label(), Code()
                if not integer(test := self.expression(test, first)):
                    leave: Any = Exit(end)
                    first.append(ir.If(op("not", test), (leave,), (), node.span))
                out.append(Repeat(end, (*first, *self._pass(body, step, end))))
            case ir.Break() | ir.Continue():
                out.append(self.exit(self._jumps[type(node)]))
            case _:
                super().statement(node, out)

    def _pass(self, body: ir.Body, step: ir.Body, end: Label) -> Code:
        outer, self._jumps = self._jumps, {ir.Break: end, ir.Continue: Label()}
        code = [*self.scoped(self._jumps[ir.Continue], self.body(body)), *self.body(step)]
        self._jumps = outer
        return code

    def _unroll(self, loop: ir.Loop, starts: dict[ir.Var, ir.Const], out: Code) -> bool:
        step = loop.step[-1] if loop.step and loop.unroll != 1 else None
        if not isinstance(step, ir.Assign) or (counter := variable_of(step.place)) not in starts:
            return False
        frame, outer = self.frame, self._unroll_nodes
        budget = outer if loop.unroll is None else _DECLARED_UNROLL_NODES
        size = self._policy.size_of(loop.body + loop.step[:-1], frame.program) + 1
        known = {var: x for var, x in frame.values.items() if isinstance(x, ir.Const)}
        values = _counter_values(loop, counter, known | {counter: starts[counter]}, budget // size)
        if values is None:
            return False
        self._unroll_nodes //= len(values)
        variable, end, passes = frame.values[counter], Label(), Code()
        for value in values[:-1]:
            frame.values[counter] = value
            passes += [ir.Assign(variable, value), *self._pass(loop.body, loop.step[:-1], end)]
        frame.values[counter], self._unroll_nodes = variable, outer
        out += self.scoped(end, (*passes, ir.Assign(variable, values[-1])))
        return True


def _counter_values(
    loop: ir.Loop, counter: ir.Var, known: dict[ir.Var, Any], limit: int
) -> list[ir.Const] | None:
    """What `counter` holds at each test, if there are at most `limit` passes. `known` starts it."""
    *others, step = loop.step
    assert isinstance(step, ir.Assign)
    values, writes = [known[counter]], count_writes(loop.step)
    while (going := integer(folded(substitute(loop.test, known)))) is not None:
        if not going:
            return values
        for node in others:
            if isinstance(node, ir.Let) and node.value and not writes[node.var]:
                known[node.var] = folded(substitute(node.value, known))
        known[counter] = folded(substitute(step.value, known))
        if len(values) > limit or integer(known[counter]) is None:
            break
        values.append(known[counter])
    return None
