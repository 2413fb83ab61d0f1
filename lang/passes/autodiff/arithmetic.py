"""Lowers built-in operations to scalar steps, each with its partial derivatives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import EXTREMES
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.builtins.row import FLAT, NO_RULE
from clcuda.lang.ir.spelling import builtin_name
from clcuda.lang.ir.types import BOOL, Type, Vector, is_float
from clcuda.lang.passes.autodiff import rules
from clcuda.lang.passes.autodiff.builder import Builder, Value, is_constant
from clcuda.lang.passes.autodiff.ssa import Atom, Chain, Forbid, Shuffle
from clcuda.lang.source import Span


class Arithmetic:
    def __init__(self, builder: Builder, inline: Callable[[ir.Program, Value], Value]) -> None:
        self._b = builder
        self._inline = inline
        self.wants_partials = True  # false within a partial derivative
        self._overflowing: set[Atom] = set()  # exponentials, and sums and products of them

    def apply(self, node: ir.Op, args: Sequence[Value]) -> Value:
        name, type_, span = node.name, node.type, node.span
        if name.startswith("shfl"):
            var = ir.Var("shuffled", type_, span=span)
            self._b.out.append(Shuffle(var, name, args[0][0], args[1][0]))
            return (var,)
        if name == "dot":
            products = [self._scalar(type_, "*", pair, span) for pair in zip(*args, strict=True)]
            return (reduce(lambda a, b: self._scalar(type_, "+", (a, b), span), products),)
        if isinstance(type_, Vector):
            rows = zip(*[arg * (type_.count // len(arg)) for arg in args], strict=True)
            return tuple([self._scalar(type_.element, name, row, span) for row in rows])
        return (self._scalar(type_, name, tuple([arg[0] for arg in args]), span),)

    def cast(self, type_: Type, atom: Atom, span: Span) -> Atom:
        result = self._b.converted(type_, atom, span)
        if is_float(type_) and is_float(atom.type):
            result = self.chain(result, [(atom, ir.Const(type_, 1.0))], span)
            if atom in self._overflowing:
                self._overflowing.add(result)
        return result

    def chain(
        self, value: Atom, terms: Sequence[tuple[Atom, Atom]], span: Span, is_steep: bool = False
    ) -> Atom:
        kept = [(x, f) for x, f in terms if isinstance(x, ir.Var) and not is_constant(f, 0)]
        if not kept or not self.wants_partials:
            return value
        var = ir.Var("v", value.type, span=span)
        extreme = self._overflowing.intersection(atom for term in kept for atom in term)
        extreme.update(factor for _, factor in kept if is_steep)
        self._b.out.append(Chain(var, value, tuple(kept), frozenset(extreme)))
        return var

    def without_rule(self, what: str, value: Atom, operands: Sequence[Atom], span: Span) -> Atom:
        """`value`, of which asking for the derivative is an error."""
        floats = [x for x in operands if isinstance(x, ir.Var) and is_float(x.type)]
        how = span.either("(declare (derivative f))", "@cu.defkernel(derivative=f)")
        message = (
            f"{what} has no derivative; give a function around it its own derivative with {how}"
        )
        if not is_float(value.type):  # the bits may become a float again
            self._b.out += [Forbid(operand, message, span, always=True) for operand in floats]
            return value
        result = self.chain(value, [(x, ir.Const(value.type, 1.0)) for x in floats], span)
        if isinstance(result, ir.Var):
            self._b.out.append(Forbid(result, message, span))
        return result

    def _scalar(self, type_: Type, name: str, operands: Value, span: Span) -> Atom:
        if name == "%run-start":  # derived kernels must all take one path, whatever their lanes
            return operands[0]
        result, rule = self._b.operation(type_, name, operands, span), BUILTINS[name].derivative
        if rule == NO_RULE:
            return self.without_rule(builtin_name(name, span), result, operands, span)
        if rule == FLAT or not is_float(type_) or not self.wants_partials:
            return result
        self.wants_partials = False
        terms = list(self._terms(name, operands, result))
        self.wants_partials = True
        carried = operands[:1] if name == "/" else operands if name in rules.UNBOUNDED else ()
        overflows = name in rules.EXPONENTIAL or not self._overflowing.isdisjoint(carried)
        is_steep = name in rules.STEEP or (overflows and name == "/")
        value = self.chain(result, terms, span, is_steep)
        if overflows:
            self._overflowing.add(value)
        return value

    def _terms(self, name: str, operands: Value, result: ir.Var) -> Iterator[tuple[Atom, Atom]]:
        types = tuple([operand.type for operand in operands])
        for position, operand in enumerate(operands):
            if isinstance(operand, ir.Const) or not is_float(operand.type):
                continue
            if name in rules.LINEAR:
                slope = rules.LINEAR[name][position]
                yield operand, ir.Const(result.type, slope) if slope else operands[1 - position]
                continue
            (factor,) = self._inline(rules.partial(name, position, types), (*operands, result))
            if name in EXTREMES:  # a choice, like a branch: the loser's NaN stays out
                nothing = ir.Const(factor.type, 0.0)
                factor = self._b.operation(BOOL, "/=", (factor, nothing), result.span)
            yield operand, factor
