"""The native rules of the built-in table, on scalars or vectors alike.

No rule gives poison or traps, whatever an inactive lane or a faulty kernel holds.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from clcuda.lang.codegen.llvm.builder import Builder, Reg, constant
from clcuda.lang.codegen.llvm.emit import estimates
from clcuda.lang.codegen.llvm.emit.division import Division
from clcuda.lang.codegen.llvm.target import Target
from clcuda.lang.ir.types import Scalar

_FALSE = constant("i1", 0)
_PREDICATES = {"=": "eq", "/=": "ne", "<": "lt", ">": "gt", "<=": "le", ">=": "ge"}
_ROUNDINGS = {"ffloor": "floor", "fceiling": "ceil", "ftruncate": "trunc", "fround": "rint"}


class Use(NamedTuple):
    """One application of a built-in. `kind` is the type of its first operand."""

    b: Builder
    target: Target
    name: str
    kind: Scalar
    fast_math: bool = False
    reorders: bool = False  # not in the maths library, which relies on exact sums and products
    may_estimate: bool = False  # a root or a quotient, whose operand or divisor is not uniform

    @property
    def sign(self) -> str:
        return "s" if self.kind.kind == "signed" else "u"

    @property
    def division(self) -> str:
        return f"fdiv{self.flags} arcp afn" if self.fast_math else "fdiv"

    @property
    def flags(self) -> str:
        """Infinities and NaNs keep their meaning, since a check may rest on a test for them."""
        return " reassoc nsz contract" if self.reorders else ""


def _arithmetic(opcode: str) -> Callable[..., Reg]:
    return lambda u, x, y: u.b.op(f"f{opcode}{u.flags}" if x.is_float else opcode, x, y)


def negate(u: Use, x: Reg) -> Reg:
    return u.b.value(x.element, x.lanes, f"fneg {x}") if x.is_float else u.b.op("sub", x.like(0), x)


def _division(u: Use, floors: bool = False) -> Division:
    return Division(u.b, u.target, u.sign, floors)


def _divide(u: Use, x: Reg, y: Reg) -> Reg:
    if u.may_estimate and estimates.apply_to(u.target, y):
        return estimates.quotient(u.b, x, y)
    return u.b.op(u.division, x, y) if x.is_float else _division(u).quotient(x, y)


def _absolute(u: Use, x: Reg) -> Reg:
    if x.is_float:
        return u.b.intrinsic("fabs", x)
    return u.b.intrinsic("abs", x, _FALSE) if u.sign == "s" else x


def _extreme(u: Use, x: Reg, y: Reg) -> Reg:
    return u.b.intrinsic(u.name + "imumnum" if x.is_float else u.sign + u.name, x, y)


def _extreme_or_nan(u: Use, x: Reg, y: Reg) -> Reg:
    return u.b.intrinsic(u.name.removeprefix("%"), x, y)


def _compare(u: Use, x: Reg, y: Reg) -> Reg:
    predicate = _PREDICATES[u.name]
    if x.is_float:
        return u.b.compare("une" if predicate == "ne" else "o" + predicate, x, y)
    return u.b.compare(predicate if predicate in ("eq", "ne") else u.sign + predicate, x, y)


def _shift(u: Use, x: Reg, count: Reg) -> Reg:
    opcode = "shl" if u.name == "shl" else "ashr" if u.sign == "s" else "lshr"
    b, last = u.b, x.bits - 1
    if opcode == "ashr":
        return b.op(opcode, x, b.resize(b.intrinsic("umin", count, last), x.element))
    return b.select(b.compare("ule", count, last), b.op(opcode, x, b.resize(count, x.element)), 0)


def _first_set(u: Use, x: Reg) -> Reg:
    position = u.b.op("add", u.b.intrinsic("cttz", x, _FALSE), 1)
    return u.b.resize(u.b.select(u.b.compare("ne", x, 0), position, 0), "i32")


def _high_product(u: Use, x: Reg, y: Reg) -> Reg:
    wide = [u.b.resize(operand, f"i{2 * x.bits}", u.sign == "s") for operand in (x, y)]
    return u.b.resize(u.b.op("lshr", u.b.op("mul", *wide), x.bits), x.element)


def _classify(u: Use, x: Reg) -> Reg:
    predicate = {"isnan": "uno", "isinf": "oeq", "isfinite": "olt"}[u.name]
    return u.b.compare(predicate, u.b.intrinsic("fabs", x), math.inf)


def _root(u: Use, x: Reg) -> Reg:
    is_estimated = u.may_estimate and estimates.apply_to(u.target, x)
    return estimates.root(u.b, x) if is_estimated else u.b.intrinsic("sqrt", x)


def _reciprocal_root(u: Use, x: Reg) -> Reg:
    if (x.element == "float" or u.fast_math) and estimates.apply_to(u.target, x):
        return estimates.inverse_root(u.b, x)
    return u.b.op(u.division, x.like(1), u.b.intrinsic("sqrt", x))


def _same_bits(u: Use, x: Reg) -> Reg:
    other = {"float": "i32", "double": "i64", "i32": "float", "i64": "double"}
    return u.b.convert("bitcast", x, other[x.element])


RULES: dict[str, Callable[..., Reg]] = {
    "add": _arithmetic("add"),
    "subtract": _arithmetic("sub"),
    "multiply": _arithmetic("mul"),
    "divide": _divide,
    "negate": negate,
    "floor_divide": lambda u, x, y: _division(u, floors=True).quotient(x, y),
    "mod": lambda u, x, y: _division(u, floors=True).remainder(x, y),
    "rem": lambda u, x, y: _division(u).remainder(x, y),
    "abs": _absolute,
    "min": _extreme,
    "max": _extreme,
    "extreme_or_nan": _extreme_or_nan,
    "fma": lambda u, x, y, z: u.b.intrinsic("fma", x, y, z),
    "compare": _compare,
    "invert": lambda u, x: u.b.invert(x),
    "bitwise": lambda u, x, y: u.b.op({"logand": "and", "logior": "or"}.get(u.name, "xor"), x, y),
    "shift": _shift,
    "popc": lambda u, x: u.b.resize(u.b.intrinsic("ctpop", x), "i32"),
    "clz": lambda u, x: u.b.resize(u.b.intrinsic("ctlz", x, _FALSE), "i32"),
    "ffs": _first_set,
    "brev": lambda u, x: u.b.intrinsic("bitreverse", x),
    "mul_hi": _high_product,
    "bitcast": _same_bits,
    "round": lambda u, x: u.b.intrinsic(_ROUNDINGS[u.name], x),
    "sqrt": _root,
    "rsqrt": _reciprocal_root,
    "copysign": lambda u, x, y: u.b.intrinsic("copysign", x, y),
    "classify": _classify,
}
