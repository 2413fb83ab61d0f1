"""The built-ins and conversions that C's operators can express, in any dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from clcuda.lang.codegen.c import bfloat16
from clcuda.lang.codegen.c.code import Code, binary, call, unary
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import SHIFTS, integer
from clcuda.lang.ir.types import (
    BFLOAT16,
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    UINT,
    ULONG,
    Scalar,
    Type,
    Vector,
)

OPERATORS = {sign: sign for sign in ("+", "-", "*", "/", "<", ">", "<=", ">=")} | {
    "%negate": "-", "=": "==", "/=": "!=", "not": "!", "lognot": "~", "logand": "&", "logior": "|",
    "xor": "^", "shl": "<<", "shr": ">>",
}  # fmt: skip
_ON_BOOLS = {"&": "&&", "|": "||", "^": "!="}  # C's bit operators would give an int
_VERBS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "%negate": "negate"}


def operation(dialect: Dialect, op: ir.Op, args: Sequence[Code], is_safe: bool) -> Code:
    """A built-in with no effect. It `is_safe` if C defines it for any operands that it can meet."""
    types = [arg.type for arg in op.args]
    if op.name in COMPOSED:
        return COMPOSED[op.name](dialect, op, is_safe, *args)
    if op.name not in OPERATORS:
        return dialect.builtin(op.name, op.type, types, args)
    if isinstance(op.type, Vector):
        name = _define_fieldwise(dialect, op, op.type)
        if not dialect.has_operators:
            return call(name, *args)
    elif not is_safe or (op.name in ("+", "*") and all(arg.unsigned for arg in args)):
        return _on_any_operands(dialect, op.name, _scalar(op), args, op.args[-1])
    return _operator(op.name, types[0], args)


def _operator(name: str, kind: Type, args: Sequence[Code]) -> Code:
    sign = OPERATORS[name]
    if len(args) == 1:
        return unary(sign, args[0])
    return binary(args[0], _ON_BOOLS.get(sign, sign) if kind == BOOL else sign, args[1])


def _on_any_operands(
    dialect: Dialect, name: str, kind: Scalar, args: Sequence[Code], last: ir.Expr | None = None
) -> Code:
    """An operator with the language's meaning where C gives it none. `last` is the last operand."""
    if not kind.is_integer:
        return _operator(name, kind, args)
    if name == "/":
        return _quotient(dialect, kind, False, *args)
    unsigned = UINT if kind.size == 4 else ULONG
    first, rest = args[0].unsigned or args[0], [arg.unsigned or arg for arg in args[1:]]
    if kind != unsigned and not (args[0].unsigned or (args[-1].unsigned and name not in SHIFTS)):
        first = dialect.cast(unsigned, first)
    if last and name in SHIFTS and integer(last) not in range(kind.bits):
        return _shift(dialect, name, kind, last.type, *args)
    result = _operator(name, kind, [first, *rest])
    return dialect.cast(kind, result)._replace(unsigned=result)


def _shift(dialect: Dialect, name: str, kind: Scalar, count: Type, a: Code, b: Code) -> Code:
    assert isinstance(count, Scalar)
    fits = f"{dialect.cast(UINT if count.size == 4 else ULONG, Code('b')).text} < {kind.bits}"
    if name == "shr" and kind.kind == "signed":
        result = f"a >> ({fits} ? b : {kind.bits - 1})"
    else:
        shifted = _on_any_operands(dialect, name, kind, [Code("a"), Code("b")])
        result = f"{fits} ? {(shifted.unsigned or shifted).text} : 0"
    return call(dialect.helper(kind, name, {"a": kind, "b": count}, f"return {result};"), a, b)


def _quotient(dialect: Dialect, kind: Scalar, is_safe: bool, a: Code, b: Code) -> Code:
    if is_safe:
        return binary(a, "/", b)
    result = "b == 0 ? 0 : a / b"
    if kind.kind == "signed":
        result = (
            f"b == -1 ? {_on_any_operands(dialect, '%negate', kind, [Code('a')]).text} : {result}"
        )
    return call(dialect.helper(kind, "quotient", {"a": kind, "b": kind}, f"return {result};"), a, b)


def convert(dialect: Dialect, value: Code, source: Scalar, target: Scalar) -> Code:
    if source == target:
        return value
    if source == BFLOAT16:
        return convert(dialect, bfloat16.widened(dialect, value), FLOAT, target)
    if source == HALF:
        return convert(dialect, dialect.convert(value, HALF, FLOAT), FLOAT, target)
    if target == BFLOAT16:
        return bfloat16.rounded(dialect, value, source)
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
    params = {name: x.type for name, x in zip("ab", op.args, strict=False)}
    assert isinstance(result.element, Scalar)
    fields = []
    for axis, _ in result.fields:
        parts = [Code(f"{name}.{axis}" if t == result else name) for name, t in params.items()]
        fields.append(_on_any_operands(dialect, op.name, result.element, parts))
    name = f"operator{OPERATORS[op.name]}" if dialect.has_operators else _VERBS[op.name]
    return dialect.helper(result, name, params, f"return {dialect.construct(result, fields).text};")


def _dot(dialect: Dialect, op: ir.Op, is_safe: bool, a: Code, b: Code) -> Code:
    kind = op.args[0].type
    assert isinstance(kind, Vector)

    def applied(name: str, *operands: Code) -> Code:
        assert isinstance(kind.element, Scalar)
        return _on_any_operands(dialect, name, kind.element, operands)

    products = [applied("*", Code(f"a.{axis}"), Code(f"b.{axis}")) for axis, _ in kind.fields]
    total = reduce(partial(applied, "+"), products).text
    return call(dialect.helper(op.type, "dot", {"a": kind, "b": kind}, f"return {total};"), a, b)


def _power_of_two(divisor: ir.Expr) -> int | None:
    if isinstance(divisor, ir.Const) and divisor.value > 0 and int(divisor.value).bit_count() == 1:
        return int(divisor.value)
    return None


def _floor_div(dialect: Dialect, op: ir.Op, is_safe: bool, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    if kind.kind == "unsigned":
        return _quotient(dialect, kind, is_safe, a, b)
    if power := _power_of_two(op.args[1]):
        return binary(a, ">>", dialect.literal(INT, power.bit_length() - 1))
    quotient = _quotient(dialect, kind, False, Code("a"), Code("b")).text
    body = (
        f"if (b == 0 || b == -1) return {quotient};",
        "return a / b - (a % b != 0 && (a % b < 0) != (b < 0));",
    )
    return call(dialect.helper(kind, "floor_div", {"a": kind, "b": kind}, *body), a, b)


def _mod(dialect: Dialect, op: ir.Op, is_safe: bool, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    if kind.kind == "unsigned":
        return _rem(dialect, op, is_safe, a, b)
    if kind.is_integer and (power := _power_of_two(op.args[1])):
        return binary(a, "&", dialect.literal(kind, power - 1))
    body = [f"{dialect.spell(kind)} r = {_rem(dialect, op, False, Code('a'), Code('b')).text};"]
    if not kind.is_integer:
        signed = dialect.builtin("copysign", kind, [kind, kind], [Code("r"), Code("b")])
        body.append(f"if (r == 0) return {signed.text};")
    body.append(f"return {'r != 0 && ' * kind.is_integer}(r < 0) != (b < 0) ? r + b : r;")
    return call(dialect.helper(kind, "mod", {"a": kind, "b": kind}, *body), a, b)


def _rem(dialect: Dialect, op: ir.Op, is_safe: bool, a: Code, b: Code) -> Code:
    kind = _scalar(op)
    if not kind.is_integer:
        return dialect.builtin("rem", kind, [kind], [a, b])
    if is_safe:
        return binary(a, "%", b)
    body = f"return b == 0 ? a : {'b == -1 ? 0 : ' * (kind.kind == 'signed')}a % b;"
    return call(dialect.helper(kind, "rem", {"a": kind, "b": kind}, body), a, b)


def _abs(dialect: Dialect, op: ir.Op, is_safe: bool, a: Code) -> Code:
    kind = _scalar(op)
    if is_safe or kind.kind != "signed":
        return a if kind.kind == "unsigned" else dialect.builtin("abs", kind, [kind], [a])
    body = f"return a < 0 ? {_on_any_operands(dialect, '%negate', kind, [Code('a')]).text} : a;"
    return call(dialect.helper(kind, "magnitude", {"a": kind}, body), a)


def _extreme_or_nan(dialect: Dialect, op: ir.Op, is_safe: bool, a: Code, b: Code) -> Code:
    kind, name = _scalar(op), op.name.removeprefix("%")
    of_numbers = dialect.builtin(name[:3], kind, [kind, kind], [Code("a"), Code("b")]).text
    body = [f"return isnan(a) || isnan(b) ? a + b : {of_numbers};"]
    lines = dialect.quicker(name, body) if kind == FLOAT else body
    return call(dialect.helper(kind, name, {"a": kind, "b": kind}, *lines), a, b)


COMPOSED: dict[str, Callable[..., Code]] = {
    "dot": _dot, "%floor-divide": _floor_div, "mod": _mod, "rem": _rem, "abs": _abs,
    "%minimum": _extreme_or_nan, "%maximum": _extreme_or_nan,
    "%run-start": lambda dialect, op, is_safe, x, n: x,
}  # fmt: skip
HELPERS = "dot floor_div mod rem quotient shl shr magnitude minimum maximum"  # names kept for these
