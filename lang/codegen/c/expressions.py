"""Expressions as C."""

from __future__ import annotations

import dataclasses
from typing import Any

from clcuda.lang.codegen.c import operations
from clcuda.lang.codegen.c.code import CHOICE, OR, POSTFIX, UNARY, Code, binary, call, unary
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.codegen.c.memory import load_uncached, store_uncached
from clcuda.lang.codegen.c.survey import Survey
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, element, negation
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import BOOL, Array, Packet, Pointer, Scalar, Struct
from clcuda.lang.ir.walk import replace


def _truth(node: ir.Expr) -> bool | None:
    return bool(node.value) if isinstance(node, ir.Const) else None


def _address(place: Code) -> Code:
    return Code(place.text[1:], UNARY) if place.text.startswith("*") else unary("&", place)


class Expressions:
    """Spells expressions. `variables` and `functions` hold the C for the names in scope."""

    def __init__(self, dialect: Dialect, survey: Survey) -> None:
        self.dialect = dialect
        self.survey = survey
        self.variables: dict[ir.Var, Code] = {}
        self.functions: dict[str, str] = {}

    def code(self, node: ir.Expr) -> Code:
        if self.survey.races(node):
            return self.uncached(address(node))
        return self.dialect.loaded(node, self._plain(node))

    def assigned(self, node: ir.Expr) -> Code:
        """A value that C is about to convert to the node's own type."""
        code = self.code(node)
        return code.unsigned or code

    def uncached(self, pointer: ir.Expr, value: ir.Expr | None = None) -> Code:
        """A load through `pointer`, or a store of `value`, that passes every cache."""
        target = self.dialect, self.dialect.type_of(pointer), self.code(pointer)
        return store_uncached(*target, self.code(value)) if value else load_uncached(*target)

    def _plain(self, node: ir.Expr) -> Code:
        """Like `code`, but a place is only named, however it has to be loaded."""
        dialect = self.dialect
        match node:
            case ir.Ref():
                return self.variables[node.var]
            case ir.Const(type=Scalar() as kind):
                return dialect.literal(kind, node.value)
            case ir.Op():
                return self._operation(node)
            case ir.Index():
                return self._element(node)
            case ir.Coordinate():
                return dialect.coordinate(node)
            case ir.Cast():
                return self._cast(node)
            case ir.Select():
                return self._select(node)
            case ir.Make(type=Struct() as kind):
                return dialect.construct(kind, [self.code(field) for field in node.fields])
            case ir.Field():
                assert isinstance(node.value.type, Struct)
                field = dialect.field(node.value.type, node.name)
                return Code(f"{self._plain(node.value).within(POSTFIX)}.{field}")
            case ir.Dimension() if isinstance(node.array.type, Pointer):
                return dialect.cast(node.type, self._plain(node.array))
            case ir.Stride():
                return Code(f"{self.code(node.array).within(POSTFIX)}.strides[{node.axis}]")
            case ir.Dimension():
                return Code(f"{self.code(node.array).within(POSTFIX)}.shape[{node.axis}]")
            case ir.Address():
                return _address(self._plain(node.place))
            case ir.Table():
                return Code(dialect.table(node))
            case ir.Call():
                passed = (self.variables[var] for var in self.survey.passed[node.function])
                arguments = (*map(self.code, node.args), *map(_address, passed))
                return call(self.functions[node.function], *arguments)
        raise CompilerBug(f"the C printer has no rule for {node!r}")

    def _element(self, node: ir.Index) -> Code:
        if isinstance(node.type, Packet):
            pointer = address(element(node.base, *node.indices))
            kind: Any = self.dialect.type_of(pointer)
            wider = self.dialect.cast(
                dataclasses.replace(kind, element=node.type), self.code(pointer)
            )
            return unary("*", wider)
        base, indices = self.code(node.base), [self._index(index) for index in node.indices]
        if isinstance(node.base.type, Array):
            return self.dialect.array_element(base, node.type, indices)
        return Code(base.within(POSTFIX) + "".join(f"[{index.text}]" for index in indices))

    def _index(self, node: ir.Expr) -> Code:
        return self.assigned(node) if isinstance(node, ir.Coordinate) else self.code(node)

    def _operation(self, node: ir.Op) -> Code:
        if node.name == "not":
            return self._negation(node.args[0])
        if node.name in ("atomic-load", "atomic-store"):
            return self.uncached(*node.args)
        args = [self.code(arg) for arg in node.args]
        if BUILTINS[node.name].effect:
            return self.dialect.cooperate(node, args)
        return operations.operation(self.dialect, node, args, node not in self.survey.unsafe)

    def _negation(self, node: ir.Expr) -> Code:
        if isinstance(node, ir.Select) and {_truth(node.then), _truth(node.otherwise)} != {None}:
            then, otherwise = negation(node.then), negation(node.otherwise)
            return self._select(replace(node, then=then, otherwise=otherwise))
        opposite = negation(node)
        if isinstance(opposite, ir.Op) and opposite.name == "not":
            return unary("!", self.code(opposite.args[0]))
        return self.code(opposite)

    def _select(self, node: ir.Select) -> Code:
        if node.type == BOOL:
            if (fixed := _truth(node.otherwise)) is not None:
                test = self._negation(node.test) if fixed else self.code(node.test)
                return binary(test, "||" if fixed else "&&", self.code(node.then))
            if (fixed := _truth(node.then)) is not None:
                test = self.code(node.test) if fixed else self._negation(node.test)
                return binary(test, "||" if fixed else "&&", self.code(node.otherwise))
        test, then, otherwise = (
            self.code(node.test),
            self.code(node.then),
            self.code(node.otherwise),
        )
        return Code(f"{test.within(OR)} ? {then.within(OR)} : {otherwise.text}", CHOICE)

    def _cast(self, node: ir.Cast) -> Code:
        value, source, target = node.value, node.value.type, node.type
        assert isinstance(source, Scalar) and isinstance(target, Scalar)
        if isinstance(value, ir.Op) and (function := self.dialect.rounding(value, target)):
            return call(function, self.code(value.args[0]))
        code = self.code(value)
        if isinstance(value, ir.Coordinate) and code.unsigned and source != target:
            code = code.unsigned
        return operations.convert(self.dialect, code, source, target)
