"""Makes a negative index count from the end, except where it is sure not to be negative."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from clcuda.lang.analysis.variables import variables_addressed, variables_assigned
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.branches import leaves
from clcuda.lang.frontend.typecheck.conversions import is_integer
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, op
from clcuda.lang.ir.types import LONG, Array, FixedArray, Scalar
from clcuda.lang.ir.walk import map_children, replace, walk

Sum = dict[Hashable, int]  # each term's coefficient; the key 1 holds the constant
_STEPS = 4  # how many facts one proof may combine
_OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "=": "/=", "/=": "="}


def wrap_negative_indices(body: ir.Body) -> ir.Body:
    return _Signs(body).body(body, [])


def _plus(left: Sum, right: Sum, factor: int = 1) -> Sum:
    total = {term: left.get(term, 0) + factor * right.get(term, 0) for term in left | right}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


class _Signs:
    """A fact is a sum that is not negative. Overflow is a fault, so it is not considered."""

    def __init__(self, body: ir.Body) -> None:
        self._changing = variables_assigned(body) | variables_addressed(body)
        self._first: dict[ir.Var, Sum] = {}
        self._natural: set[Hashable] = {1}  # the terms that are never negative

    def body(self, body: ir.Body, facts: list[Sum]) -> ir.Body:
        result: list[ir.Stmt] = []
        for node in body:
            result.append(self._statement(node, facts))
            if isinstance(node, ir.Let) and node.value is not None and is_integer(node.var.type):
                self._first[node.var] = self._sum(node.value, facts)
            elif isinstance(node, ir.If) and leaves(node.then):
                facts = [*facts, *self._facts(node.test, False, facts)]
        return tuple(result)

    def _statement(self, node: ir.Stmt, facts: list[Sum]) -> ir.Stmt:
        def each(parts: tuple[ir.Expr, ...]) -> tuple[ir.Expr, ...]:
            return tuple([self._value(part, facts) for part in parts])

        match node:
            case ir.If():
                then, otherwise = [
                    self.body(arm, [*facts, *self._facts(node.test, holds, facts)])
                    for arm, holds in ((node.then, True), (node.otherwise, False))
                ]
                return ir.If(self._value(node.test, facts), then, otherwise, node.span)
            case ir.Loop():
                test, step = self._value(node.test, facts), self.body(node.step, facts)
                return replace(node, test=test, body=self._loop_body(node, facts), step=step)
            case ir.Pfor() | ir.Preduce():
                inside = list(facts)
                self._natural.update(node.indices)
                for index, extent in zip(node.indices, node.extents, strict=True):
                    inside.append(_plus(self._sum(extent, facts), {index: -1, 1: -1}))
                changes: dict[str, Any] = {"body": self.body(node.body, inside)}
                if isinstance(node, ir.Preduce):
                    changes["value"] = self._value(node.value, inside)
                    changes["initial"] = node.initial and self._value(node.initial, facts)
                return replace(node, extents=each(node.extents), **changes)
        return map_children(node, lambda child: self._value(child, facts))

    def _loop_body(self, loop: ir.Loop, facts: list[Sum]) -> ir.Body:
        """Within one pass a counter stands still, on one side of its first value."""
        match loop.step:
            case (ir.Assign(ir.Ref(var=var), ir.Op(name="+", args=(ir.Ref(var=same), step))),):
                untouched = variables_assigned(loop.body) | variables_addressed(loop.body)
                if var is same and var in self._first and var not in untouched:
                    first, amount = self._first.pop(var), self._sum(step, facts)
                    self._changing.discard(var)
                    inside = [*facts, *self._facts(loop.test, True, facts)]
                    for sign in (1, -1):
                        if self._holds(_plus({}, amount, sign), facts):
                            inside.append(_plus({}, _plus({var: 1}, first, -1), sign))
                    body = self.body(loop.body, inside)
                    self._changing.add(var)
                    return body
        return self.body(loop.body, facts)

    def _value(self, node: ir.Expr, facts: list[Sum]) -> ir.Expr:
        if isinstance(node, ir.Select):
            then, otherwise = [
                self._value(arm, [*facts, *self._facts(node.test, holds, facts)])
                for arm, holds in ((node.then, True), (node.otherwise, False))
            ]
            return replace(node, test=self._value(node.test, facts), then=then, otherwise=otherwise)
        new = map_children(node, lambda child: self._value(child, facts))
        if not (isinstance(node, ir.Index) and isinstance(new, ir.Index)):
            return new
        indices = [
            index if self._is_natural(old, facts) else _wrapped(new.base, axis, index)
            for axis, (old, index) in enumerate(zip(node.indices, new.indices, strict=True))
        ]
        return replace(new, indices=tuple(indices))

    def _is_natural(self, value: ir.Expr, facts: list[Sum]) -> bool:
        return self._holds(self._sum(value, facts), facts)

    def _sum(self, value: ir.Expr, facts: list[Sum]) -> Sum:
        assert isinstance(value.type, Scalar)
        term: Hashable = object()  # a value that may differ each time it is met
        is_natural = value.type.kind in ("unsigned", "bool")
        match value:
            case ir.Const():
                return _plus({}, {1: int(value.value)})
            case ir.Ref(var=var) if var.space == "local" and var not in self._changing:
                if var in self._first:
                    return self._first[var]
                term = var
            case _ if is_natural:
                pass
            case ir.Dimension(array=ir.Ref(var=var)):
                term, is_natural = (var, value.axis), True
            case ir.Coordinate():
                term, is_natural = (value.register, value.axis), True
            case ir.Cast() if _is_lossless(value):
                return self._sum(value.value, facts)
            case ir.Select():
                is_natural = all(
                    self._is_natural(arm, [*facts, *self._facts(value.test, holds, facts)])
                    for arm, holds in ((value.then, True), (value.otherwise, False))
                )
            case ir.Op(name="%negate"):
                return _plus({}, self._sum(value.args[0], facts), -1)
            case ir.Op(args=(left, right)) if is_integer(left.type):
                x, y = self._sum(left, facts), self._sum(right, facts)
                if value.name in ("+", "-"):
                    return _plus(x, y, 1 if value.name == "+" else -1)
                if value.name == "*" and (x.keys() <= {1} or y.keys() <= {1}):
                    x, y = (x, y) if y.keys() <= {1} else (y, x)
                    return _plus({}, x, y.get(1, 0))
                signs = self._holds(x, facts), self._holds(y, facts)
                is_natural = _natural_result(value.name, *signs)
            case ir.Op(name="abs" | "lane-id" | "popc" | "clz" | "ffs"):
                is_natural = True
        if is_natural:
            self._natural.add(term)
        return {term: 1}

    def _facts(self, test: ir.Expr, holds: bool, facts: list[Sum]) -> Iterator[Sum]:
        match test:
            case ir.Op(name="not"):
                yield from self._facts(test.args[0], not holds, facts)
            case ir.Select(otherwise=ir.Const(value=False)) if holds:
                yield from self._facts(test.test, True, facts)
                yield from self._facts(test.then, True, facts)
            case ir.Select(then=ir.Const(value=True)) if not holds:
                yield from self._facts(test.test, False, facts)
                yield from self._facts(test.otherwise, False, facts)
            case ir.Op(args=(left, right)) if test.name in _OPPOSITE and is_integer(left.type):
                name = test.name if holds else _OPPOSITE[test.name]
                gap = _plus(self._sum(left, facts), self._sum(right, facts), -1)
                if name[0] in "<>":
                    yield _plus({1: -("=" not in name)}, gap, 1 if name[0] == ">" else -1)
                elif name == "/=" and self._holds(gap, facts):
                    yield _plus(gap, {1: -1})

    def _holds(self, goal: Sum, facts: list[Sum], steps: int = _STEPS) -> bool:
        """Whether taking facts from `goal` leaves only terms that are not negative."""
        doubtful = [x for x in goal if x != 1 and (goal[x] < 0 or x not in self._natural)]
        if not doubtful and goal.get(1, 0) >= 0:
            return True
        for term in (doubtful[:1] or [x for x in goal if x != 1]) if steps else ():
            for fact in facts:
                if fact.get(term, 0) * goal[term] > 0 and goal[term] % fact[term] == 0:
                    rest = _plus(goal, fact, -goal[term] // fact[term])
                    if self._holds(rest, facts, steps - 1):
                        return True
        return False


def _natural_result(name: str, left: bool, right: bool) -> bool:
    if name in ("max", "logand"):
        return left or right
    if name in ("mod", "rem", "shr"):
        return right if name == "mod" else left
    return left and right and name in ("*", "/", "%floor-divide", "min", "logior", "xor")


def _is_lossless(node: ir.Cast) -> bool:
    source, to = node.value.type, node.type
    assert isinstance(source, Scalar) and isinstance(to, Scalar)
    return (
        source.is_integer and to.limits[0] <= source.limits[0] <= source.limits[1] <= to.limits[1]
    )


def _wrapped(base: ir.Expr, axis: int, index: ir.Expr) -> ir.Expr:
    extent: ir.Expr
    if isinstance(base.type, Array):
        extent = ir.Dimension(LONG, base, axis, index.span)
    elif isinstance(base.type, FixedArray) and base.type.shape:
        extent = ir.Const(index.type, base.type.shape[axis])
    elif isinstance(index, ir.Const):
        message = f"a negative index needs a length, which a {base.type} does not know"
        raise CompileError(message, index.span)
    else:
        return index
    index = cast(extent.type, index)
    from_end = op("+", index, extent)
    if any(not isinstance(node, ir.Const | ir.Cast) for node in walk(index)):
        return ir.Select(extent.type, op("<", index, 0), from_end, index, index.span)
    return from_end
