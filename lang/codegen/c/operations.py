"""The built-ins and conversions that C's operators can express, in any dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clcuda.lang.codegen.c.code import Code, binary, call, unary
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, DOUBLE, FLOAT, HALF, INT, Scalar, Vector

OPERATORS = {sign: sign for sign in ("+", "-", "*", "/", "<", ">", "<=", ">=")} | {
    "%negate": "-", "=": "==", "/=": "!=", "not": "!", "lognot": "~", "logand": "&", "logior": "|",
    "xor": "^", "shl": "<<", "shr": ">>",
}  # fmt: skip
_ON_BOOLS = {"&": "&&", "|": "||", "^": "!="}  # C's bit operators would give an int
_VERBS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "%negate": "negate"}


def operation(dialect: Dialect, op: ir.Op, args: Sequence[Code]) -> Code:
    """A built-in with no effect."""
    types = [arg.type for arg in op.args]
    if op.name in COMPOSED:
        return COMPOSED[op.name](dialect, op, *args)
    if op.name not in OPERATORS:
        return dialect.builtin(op.name, op.type, types, args)
    sign = OPERATORS[op.name]
    if isinstance(op.type, Vector):
        name = _define_fieldwise(dialect, op, op.type)
        if not dialect.has_operators:
            return call(name, *args)
    if len(args) == 1:
        return unary(sign, args[0])
    return binary(args[0], _ON_BOOLS.get(sign, sign) if types[0] == BOOL else sign, args[1])


def convert(dialect: Dialect, value: Code, source: Scalar, target: Scalar) -> Code:
    if source == target:
        return value
    if source == HALF:
        return convert(dialect, dialect.convert(value, HALF, FLOAT), FLOAT, target)
    if target == HALF:
        # An integer that a float would round is past the largest half anyway.
        wide = DOUBLE if source == DOUBLE else FLOAT
        return dialect.convert(convert(dialect, value, source, wide), wide, HALF)
    if target == BOOL:
        return binary(value, "!=", Code("0"))
    if source.kind == "float" and target.is_integer:
        return dialect.convert(value, source, target)
    return dialect.cast(target, value)


def _scalar(op: ir.Op) -> Scalar:
    kind = op.args[0].type
    assert isinstance(kind, Scalar)
    return kind


def _define_fieldwise(dialect: Dialect, op: ir.Op, result: Vector) -> str:
    sign, params = (
        OPERATORS[op.name],
        {name: x.type for name, x in zip("ab", op.args, strict=False)},
    )
    fields = []
    for axis, _ in result.fields:
        parts = [f"{name}.{axis}" if t == result else name for name, t in params.items()]
        fields.append(Code(f" {sign} ".join(parts) if len(parts) == 2 else sign + parts[0]))
    name = f"operator{sign}" if dialect.has_operators else _VERBS[op.name]
    return dialect.helper(result, name, params, f"return {dialect.construct(result, fields).text};")


def _dot(dialect: Dialect, op: ir.Op, a: Code, b: Code) -> Code:
    kind = op.args[0].type
    assert isinstance(kind, Vector)
    total = " + ".join(f"a.{axis} * b.{axis}" for axis, _ in kind.fields)
    return call(dialect.helper(op.type, "dot", {"a": kind, "b": kind}, f"return {total};"), a, b)


def _power_of_two(divisor: ir.Expr) -> int | None:
    if isinstance(divisor, ir.Const) and divisor.value > 0 and int(divisor.value).bit_count() == 1:
        return int(divisor.value)
    return None


def _floor_div(dialect: Dialect, op: ir.Op, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    if kind.kind == "unsigned":
        return binary(a, "/", b)
    if power := _power_of_two(op.args[1]):
        return binary(a, ">>", dialect.literal(INT, power.bit_length() - 1))
    body = "return a / b - (a % b != 0 && (a % b < 0) != (b < 0));"
    return call(dialect.helper(kind, "floor_div", {"a": kind, "b": kind}, body), a, b)


def _mod(dialect: Dialect, op: ir.Op, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    if kind.kind == "unsigned":
        return binary(a, "%", b)
    if kind.is_integer and (power := _power_of_two(op.args[1])):
        return binary(a, "&", dialect.literal(kind, power - 1))
    body = [f"{dialect.spell(kind)} r = {_rem(dialect, op, Code('a'), Code('b')).text};"]
    if not kind.is_integer:
        signed = dialect.builtin("copysign", kind, [kind, kind], [Code("r"), Code("b")])
        body.append(f"if (r == 0) return {signed.text};")
    body.append(f"return {'r != 0 && ' * kind.is_integer}(r < 0) != (b < 0) ? r + b : r;")
    return call(dialect.helper(kind, "mod", {"a": kind, "b": kind}, *body), a, b)


def _rem(dialect: Dialect, op: ir.Op, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    return binary(a, "%", b) if kind.is_integer else dialect.builtin("rem", kind, [kind], [a, b])


def _abs(dialect: Dialect, op: ir.Op, a: Code) -> Code:
    kind = _scalar(op)
    return a if kind.kind == "unsigned" else dialect.builtin("abs", kind, [kind], [a])


COMPOSED: dict[str, Callable[..., Code]] = {
    "dot": _dot, "%floor-divide": _floor_div, "mod": _mod, "rem": _rem, "abs": _abs,
}  # fmt: skip
