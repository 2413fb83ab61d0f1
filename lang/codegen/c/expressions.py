"""Expressions as C."""

from __future__ import annotations

from clcuda.lang.codegen.c import atomics, conversions, operations
from clcuda.lang.codegen.c.code import (
    CHOICE,
    OR,
    POSTFIX,
    Code,
    binary,
    call,
    cast,
    literal,
    unary,
)
from clcuda.lang.codegen.c.survey import Survey
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import BOOL, INT, Array, Scalar, Struct
from clcuda.lang.ir.walk import replace

_REGISTERS = {
    "thread-idx": "threadIdx", "block-idx": "blockIdx", "block-dim": "blockDim",
    "grid-dim": "gridDim",
}  # fmt: skip
_OPPOSITES = {"=": "/=", "/=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def _truth(node: ir.Expr) -> bool | None:
    return bool(node.value) if isinstance(node, ir.Const) else None


def _from_unsigned(code: Code) -> Code:
    return cast(INT, code)._replace(unsigned=code)


class Expressions:
    """Spells expressions. `variables` and `functions` hold the C for the names in scope."""

    def __init__(self, unit: Unit, survey: Survey) -> None:
        self.unit = unit
        self.survey = survey
        self.variables: dict[ir.Var, Code] = {}
        self.functions: dict[str, str] = {}

    def code(self, node: ir.Expr) -> Code:
        if kind := self.survey.racing_type(node):
            return atomics.load_uncached(self.unit, kind, self.address(self.place(node)))
        return self.place(node)

    def place(self, node: ir.Expr) -> Code:
        """Like `code`, but a place is named and not loaded."""
        match node:
            case ir.Ref():
                return self.variables[node.var]
            case ir.Const(type=Scalar() as kind):
                self.unit.spell(kind)
                return literal(kind, node.value)
            case ir.Op():
                return self._operation(node)
            case ir.Index():
                return self._element(node)
            case ir.Coordinate():
                return _from_unsigned(Code(f"{_REGISTERS[node.register]}.{'xyz'[node.axis]}"))
            case ir.Cast():
                return self._cast(node)
            case ir.Select():
                return self._select(node)
            case ir.Make(type=Struct() as kind):
                return operations.construct(self.unit, kind, [self.code(f) for f in node.fields])
            case ir.Field():
                assert isinstance(node.value.type, Struct)
                field = self.unit.field(node.value.type, node.name)
                return Code(f"{self.place(node.value).within(POSTFIX)}.{field}")
            case ir.Dimension():
                return Code(f"{self.code(node.array).within(POSTFIX)}.shape[{node.axis}]")
            case ir.Address():
                return self.address(self.place(node.place))
            case ir.Table():
                return Code(self.unit.table(node))
            case ir.Call():
                passed = (self.variables[var] for var in self.survey.passed[node.function])
                arguments = (*map(self.code, node.args), *map(self.address, passed))
                return call(self.functions[node.function], *arguments)
        raise CompilerBug(f"the CUDA emitter has no rule for {node!r}")

    def assigned(self, node: ir.Expr) -> str:
        """The text of a value that C is about to convert to the node's own type."""
        code = self.code(node)
        return (code.unsigned or code).text

    @staticmethod
    def address(place: Code) -> Code:
        return Code(place.text[1:]) if place.text.startswith("*") else unary("&", place)

    def _element(self, node: ir.Index) -> Code:
        base = self.code(node.base).within(POSTFIX)
        indices = [self.assigned(index) for index in node.indices]
        if isinstance(node.base.type, Array):
            return Code(f"{base}({', '.join(indices)})")
        return Code(base + "".join(f"[{index}]" for index in indices))

    def _operation(self, node: ir.Op) -> Code:
        if node.name == "not":
            return self._negation(node.args[0])
        args = [self.code(arg) for arg in node.args]
        if BUILTINS[node.name].effect == "atomic" and args:
            return atomics.atomic(self.unit, node, args, self.survey.may_be_local(node.args[0]))
        if node.name in ("+", "*") and args[0].unsigned and args[1].unsigned:
            return _from_unsigned(binary(args[0].unsigned, node.name, args[1].unsigned))
        return operations.operation(self.unit, node, args)

    def _negation(self, node: ir.Expr) -> Code:
        if isinstance(node, ir.Op):
            if node.name == "not":
                return self.code(node.args[0])
            if node.name in _OPPOSITES:
                kind = node.args[0].type
                if "=" in (node.name, _OPPOSITES[node.name]) or (
                    isinstance(kind, Scalar) and kind.is_integer  # a NaN is in no order
                ):
                    return self.code(replace(node, name=_OPPOSITES[node.name]))
        if isinstance(node, ir.Const):
            return literal(BOOL, not node.value)
        if (
            isinstance(node, ir.Select)
            and (_truth(node.then), _truth(node.otherwise)) != (None,) * 2
        ):
            then, otherwise = (
                ir.Const(BOOL, not arm.value)
                if isinstance(arm, ir.Const)
                else ir.Op(BOOL, "not", (arm,))
                for arm in (node.then, node.otherwise)
            )
            return self._select(replace(node, then=then, otherwise=otherwise))
        return unary("!", self.code(node))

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
        if isinstance(value, ir.Op) and conversions.saturates_in_hardware(source, target):
            mode = conversions.ROUNDING_MODES.get(value.name)
            if mode:
                return call(conversions.intrinsic(source, target, mode), self.code(value.args[0]))
        code = self.code(value)
        if isinstance(value, ir.Coordinate) and code.unsigned and source != target:
            code = code.unsigned
        return conversions.convert(self.unit, code, source, target)
