"""The C for each built-in without an effect, and the helper functions that some need."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clcuda.lang.codegen.c.code import Code, binary, call, cast, literal, unary
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    UINT,
    ULONG,
    Scalar,
    Struct,
    Type,
    Vector,
)

_ON_BOOLS = {"&": "&&", "|": "||", "^": "!="}  # C's bit operators would give an int


def operation(unit: Unit, op: ir.Op, args: Sequence[Code]) -> Code:
    spelling = BUILTINS[op.name].cuda
    kind = op.args[0].type if op.args else INT
    if spelling.startswith("helper:"):
        return HELPERS[spelling.removeprefix("helper:")](unit, op, *args)
    if spelling[0].isalpha() or spelling[0] == "_":
        if spelling in ("min", "max") and kind in (FLOAT, DOUBLE):
            spelling = f"f{spelling}{{f}}"
        return call(spelling.format(f=_suffix(kind)), *args)
    if isinstance(op.type, Vector):
        _define_operator(unit, spelling, op.type, [arg.type for arg in op.args])
    if len(args) == 1:
        return unary(spelling, args[0])
    return binary(args[0], _ON_BOOLS.get(spelling, spelling) if kind == BOOL else spelling, args[1])


def construct(unit: Unit, kind: Struct, fields: Sequence[Code]) -> Code:
    if isinstance(kind, Vector) and kind.name != "double4":
        return call(f"make_{kind}", *fields)
    return Code(f"{unit.spell(kind)}{{{', '.join(field.text for field in fields)}}}")


def _suffix(kind: Type) -> str:
    return "f" if kind == FLOAT else ""


def _scalar(op: ir.Op) -> Scalar:
    kind = op.args[0].type
    assert isinstance(kind, Scalar)
    return kind


def _define_operator(unit: Unit, sign: str, result: Vector, operands: list[Type]) -> None:
    params = dict(zip("ab", operands, strict=False))
    fields = []
    for axis, _ in result.fields:
        parts = [f"{name}.{axis}" if t == result else name for name, t in params.items()]
        fields.append(Code(f" {sign} ".join(parts) if len(parts) == 2 else sign + parts[0]))
    unit.helper(
        result, f"operator{sign}", params, f"return {construct(unit, result, fields).text};"
    )


def _dot(unit: Unit, op: ir.Op, a: Code, b: Code) -> Code:
    kind = op.args[0].type
    assert isinstance(kind, Vector)
    total = " + ".join(f"a.{axis} * b.{axis}" for axis, _ in kind.fields)
    return call(unit.helper(op.type, "dot", {"a": kind, "b": kind}, f"return {total};"), a, b)


def _power_of_two(divisor: ir.Expr) -> int | None:
    if isinstance(divisor, ir.Const) and divisor.value > 0 and int(divisor.value).bit_count() == 1:
        return int(divisor.value)
    return None


def _floor_div(unit: Unit, op: ir.Op, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    if kind.kind == "unsigned":
        return binary(a, "/", b)
    if power := _power_of_two(op.args[1]):
        return binary(a, ">>", literal(INT, power.bit_length() - 1))
    body = "return a / b - (a % b != 0 && (a % b < 0) != (b < 0));"
    return call(unit.helper(kind, "floor_div", {"a": kind, "b": kind}, body), a, b)


def _mod(unit: Unit, op: ir.Op, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    if kind.kind == "unsigned":
        return binary(a, "%", b)
    if kind.is_integer and (power := _power_of_two(op.args[1])):
        return binary(a, "&", literal(kind, power - 1))
    body = [f"{unit.spell(kind)} r = {_rem(unit, op, Code('a'), Code('b')).text};"]
    if not kind.is_integer:
        body.append(f"if (r == 0) return copysign{_suffix(kind)}(r, b);")
    body.append(f"return {'r != 0 && ' * kind.is_integer}(r < 0) != (b < 0) ? r + b : r;")
    return call(unit.helper(kind, "mod", {"a": kind, "b": kind}, *body), a, b)


def _rem(unit: Unit, op: ir.Op, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    return binary(a, "%", b) if kind.is_integer else call(f"fmod{_suffix(kind)}", a, b)


def _abs(unit: Unit, op: ir.Op, a: Code) -> Code:
    name = {INT: "abs", LONG: "llabs", FLOAT: "fabsf", DOUBLE: "fabs"}.get(_scalar(op))
    return call(name, a) if name else a


def _bits(name: str) -> Callable[[Unit, ir.Op, Code], Code]:
    def spell(unit: Unit, op: ir.Op, a: Code) -> Code:
        assert isinstance(op.type, Scalar)
        result = call(f"__{name}{'ll' * (_scalar(op).size == 8)}", a)
        # Toolkits disagree on whether these give int or unsigned.
        return result if op.type.kind == "unsigned" else cast(op.type, result)

    return spell


def _mul_hi(unit: Unit, op: ir.Op, a: Code, b: Code) -> Code:
    names = {INT: "__mulhi", UINT: "__umulhi", LONG: "__mul64hi", ULONG: "__umul64hi"}
    return call(names[_scalar(op)], a, b)


def _lane_id(unit: Unit, op: ir.Op) -> Code:
    instruction = 'asm("mov.u32 %0, %%laneid;" : "=r"(lane));'
    return call(unit.helper(INT, "lane_id", {}, "int lane;", instruction, "return lane;"))


HELPERS: dict[str, Callable[..., Code]] = {
    "dot": _dot,
    "floor_div": _floor_div,
    "mod": _mod,
    "rem": _rem,
    "abs": _abs,
    "mul_hi": _mul_hi,
    "lane_id": _lane_id,
    **{name: _bits(name) for name in ("popc", "clz", "ffs", "brev")},
}
