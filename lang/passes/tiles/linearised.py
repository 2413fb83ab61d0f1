"""The derivative of one update's value with respect to each number that it reads."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import contains, count_uses
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, op, select, substitute, substituted, zero
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.builtins.row import FLAT, NO_RULE
from clcuda.lang.ir.types import is_float, promoted
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.passes.autodiff import rules
from clcuda.lang.passes.tiles.accesses import Code, copied, key_of, pruned
from clcuda.lang.passes.tiles.nodes import Unsupported, Update
from clcuda.lang.passes.tiles.products import as_product

Scale = Callable[[ir.Expr], ir.Expr]  # multiplies a derivative by one partial derivative


class Linearised:
    """`body` works out `value`, one operation at a time.

    A *leaf* is an element of an `active` array, or an active parameter. `result` is where the value
    can be loaded from, if anywhere. Unless it is final, the derivative may be differentiated.
    """

    def __init__(
        self,
        update: Update,
        active: Container[ir.Var],
        result: ir.Expr | None,
        is_final: bool = True,
    ) -> None:
        self._is_final = is_final
        self.body: Code = []
        self._active, self._is_product = active, bool(as_product(update))
        self._values: dict[ir.Var, ir.Expr] = {}
        self._leaves: dict[Hashable, tuple[ir.Expr, ir.Ref]] = {}
        self._terms: list[tuple[ir.Var, ir.Var, Scale]] = []  # a result, an operand, their slope
        self._varied: set[ir.Var] = set()
        for node in update.body:
            if isinstance(node, ir.Let) and node.value and is_float(node.var.type):
                self._values[node.var] = self._visit(node.value)
            elif isinstance(node, ir.Let) and node.value:
                self.body.append(substitute(node, self._values))  # type: ignore[arg-type]
            elif not isinstance(node, ir.Assert):
                raise Unsupported("an operation on its tiles has branches or loops")
        self.value = self._visit(update.value, result)

    def _visit(self, node: ir.Expr, result: ir.Expr | None = None) -> ir.Expr:
        if isinstance(node, ir.Const) or not is_float(node.type):
            return substitute(node, self._values)
        if isinstance(node, ir.Ref) and node.var in self._values:
            return self._values[node.var]
        if isinstance(node, ir.Ref | ir.Index):
            return self._leaf(substitute(node, self._values))
        terms: list[tuple[ir.Expr, Scale]]
        if isinstance(node, ir.Cast):
            inner = self._visit(node.value)
            made, terms = (
                bind(self.body, "value", replace(node, value=inner)),
                [(inner, lambda d: d)],
            )
        elif isinstance(node, ir.Select):
            test = bind(self.body, "test", self._visit(node.test))
            a, b = self._visit(node.then), self._visit(node.otherwise)
            made = bind(self.body, "value", select(test, a, b))
            terms = [(a, lambda d: _only_if(test, d)), (b, lambda d: _only_if(op("not", test), d))]
        elif isinstance(node, ir.Op) and BUILTINS[node.name].derivative != NO_RULE:
            node = replace(node, args=tuple(map(self._visit, node.args)))
            made = bind(self.body, "value", result or node)
            slopes = () if BUILTINS[node.name].derivative == FLAT else range(len(node.args))
            varied = [n for n in slopes if array_of(node.args[n]) in self._varied]
            terms = [(node.args[n], self._slope(node, n, made)) for n in varied]
        else:
            raise Unsupported("it calls a function on its tiles, or uses vectors")
        for operand, scale in terms:
            if isinstance(operand, ir.Ref) and operand.var in self._varied:
                self._terms.append((made.var, operand.var, scale))
                self._varied.add(made.var)
        return made

    def _leaf(self, node: ir.Expr) -> ir.Expr:
        if array_of(node) not in self._active:
            return node
        if (key := key_of(node)) not in self._leaves:
            self._leaves[key] = node, bind(self.body, "value", node)
            self._varied.add(self._leaves[key][1].var)
        return self._leaves[key][1]

    def _slope(self, node: ir.Op, position: int, result: ir.Expr) -> Scale:
        if linear := rules.LINEAR.get(node.name):
            sign = linear[position]
            factor = node.args[1 - position] if sign is None else ir.Const(node.type, sign)
        else:
            if node.name == "/":  # whose divisor is often the same for a whole row
                result = op("*", node.args[0], op("/", ir.Const(node.type, 1.0), node.args[1]))
            entry = rules.partial(node.name, position, tuple([x.type for x in node.args])).entry
            values = dict(zip(entry.params, (*node.args, result), strict=True))
            *before, end = copied(entry.body, values)
            if contains(entry, ir.Call) or not isinstance(end, ir.Return) or not end.value:
                raise Unsupported(f"the derivative of {node.name} is a function")
            self.body += before
            factor = bind(self.body, "slope", end.value)
        # A derivative that is zero may have one of its own, which a test for zero would lose.
        if isinstance(factor, ir.Const) or self._is_product or not self._is_final:
            return lambda d: rules.product(d, factor)
        # What only an untaken arm of np.where needs may be infinite, and must not spread a NaN.
        return lambda d: _only_if(op("/=", d, zero(d.type)), rules.product(d, factor))

    def _add(self, totals: dict[ir.Var, ir.Expr], var: ir.Var, term: ir.Expr) -> None:
        term = cast(promoted(var.type), term)
        term = op("+", totals[var], term) if var in totals else term
        totals[var] = bind(self.body, "derivative", term)

    def adjoints(self, seed: ir.Expr) -> list[tuple[ir.Expr, ir.Expr]]:
        """Each leaf that the value depends on, with its adjoint if the value's is `seed`."""
        totals: dict[ir.Var, ir.Expr] = {}
        if isinstance(self.value, ir.Ref) and self.value.var in self._varied:
            self._add(totals, self.value.var, seed)
        for result, operand, scale in self._terms[::-1]:
            if result in totals:
                self._add(totals, operand, scale(totals[result]))
        return [(leaf, totals[x.var]) for leaf, x in self._leaves.values() if x.var in totals]

    def tangents(self, tangent_of: Callable[[ir.Expr], ir.Expr]) -> list[ir.Expr]:
        """Terms that add up to the value's tangent. A product has one for each active operand."""
        leaves, found = list(self._leaves.values()), []
        for group in [[each] for each in leaves] if self._is_product else [leaves]:
            totals: dict[ir.Var, ir.Expr] = {}
            for leaf, held in group:
                self._add(totals, held.var, tangent_of(leaf))
            for result, operand, scale in self._terms:
                if operand in totals:
                    self._add(totals, result, scale(cast(promoted(result.type), totals[operand])))
            found += [totals[var]] if (var := array_of(self.value)) in totals else []
        return found


def _only_if(test: ir.Expr, derivative: ir.Expr) -> ir.Expr:
    return select(test, derivative, zero(derivative.type))


def tidied(update: Update) -> Update:
    """With no variable for a load, or for what is used only once."""
    update = pruned(update)
    uses = count_uses(update)
    changing = {array_of(node.place) for node in walk(update.body) if isinstance(node, ir.Assign)}
    values: dict[ir.Var, Any] = {}
    body: Code = []
    for node in update.body:
        [node] = substituted([node], values)
        is_let = isinstance(node, ir.Let) and not changing
        if is_let and (uses[node.var] == 1 or isinstance(node.value, ir.Ref | ir.Index | ir.Const)):  # type: ignore[union-attr]
            values[node.var] = node.value  # type: ignore[union-attr]
        else:
            body.append(node)
    return replace(update, body=tuple(body), value=substitute(update.value, values))
