"""Scalar operations with their partial derivatives: the built-ins', and those that users give."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import EXTREMES, cast, op, select
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import BOOL, Type, is_float
from clcuda.lang.source import Source, Span

# None stands for the other operand of a product.
LINEAR: dict[str, tuple[float | None, ...]] = {
    "+": (1.0, 1.0),
    "-": (1.0, -1.0),
    "%negate": (-1.0,),
    "*": (None, None),
}
# An exponential overflows at ordinary arguments, and unbounded operations pass that on.
EXPONENTIAL = frozenset({"exp", "exp2", "exp10", "expm1", "__exp", "expt", "sinh", "cosh"})
UNBOUNDED = frozenset({*LINEAR, "fma", "abs", "sqrt", "cbrt", "hypot", "log", "log1p", *EXTREMES})
# Their slopes may not be finite where a function that is built from them is flat. A pole is left
# out: 1 / (1 + 1 / x) is not flat at zero.
STEEP = EXPONENTIAL | {"sqrt", "cbrt", "hypot", "asin", "acos", "acosh", "atan2"}
_QUOTIENT = ("(/ 1 b)", "(* (- r) (/ 1 b))")


@cache
def partial(name: str, position: int, types: tuple[Type, ...]) -> ir.Program:
    """A function of a built-in's operands and result that gives one partial derivative."""
    text = (_QUOTIENT if name == "/" else BUILTINS[name].derivative)[position]
    real = BUILTINS[name].signatures[types]
    params = " ".join(f"({letter} {type_})" for letter, type_ in zip("abc", types, strict=False))
    definition = f"(defkernel partial ({real} ({params} (r {real}))) (return ({real} {text})))"
    namespace = Namespace()
    namespace.define(Source(f"<derivative of {name}>", definition))
    return namespace.program("partial")


def product(derivative: ir.Expr, factor: ir.Expr) -> ir.Expr:
    """A derivative times a term's factor."""
    type_ = derivative.type
    if factor.type == BOOL:
        return select(factor, derivative, ir.Const(type_, 0.0))
    if isinstance(factor, ir.Const) and abs(factor.value) == 1:
        return derivative if factor.value > 0 else op("%negate", derivative)
    return op("*", derivative, cast(type_, factor))


def holds_floats(type_: Type) -> bool:
    return any(is_float(x.type) for x in leaves(type_))


def takes_tangents(function: ir.Function, rule: ir.Function, span: Span) -> bool:
    """Which of the two signatures a declared derivative has."""
    own = [param.type for param in function.params]
    varying = [type_ for type_ in own if holds_floats(type_)]
    given = [param.type for param in rule.params]
    if rule.result == function.result and holds_floats(rule.result):
        if given == own + varying:
            return True
        if given == own and len(varying) == 1 and is_float(varying[0]):
            return False
    raise CompileError(
        f"{rule.name} cannot be the derivative of {function.name}",
        span,
        f"it must take ({_listed(own + varying)}), the arguments and then a tangent for each that "
        f"holds floats,\nand return the tangent of the {function.result} result",
    )


def _listed(types: Sequence[Type]) -> str:
    return " ".join(map(str, types))
