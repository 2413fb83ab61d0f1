"""Literals, conversions and the built-ins with no effect, as WGSL.

An operation is the function NAME_TYPE of support.wgsl if there is one, and else WGSL's own.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from functools import reduce
from typing import Any

from clcuda.lang.codegen.c.names import words
from clcuda.lang.codegen.c.operations import OPERATORS
from clcuda.lang.codegen.wgsl.unit import SCALARS, Unit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    NARROW_FLOATS,
    UINT,
    Scalar,
    Vector,
    is_float,
    narrow_float_bits,
)

_VERBS = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "=": "equal", "<": "less",
    "<=": "at_most",
}  # fmt: skip
_OWN_NAMES = {
    "ffloor": "floor", "fceiling": "ceil", "ftruncate": "trunc", "fround": "round",
    "rsqrt": "inverseSqrt", "__exp": "exp",
}  # fmt: skip
_ARITHMETIC = ("+", "-", "*", "/", "fma")
_HIDDEN = (*_ARITHMETIC, "%negate", "sqrt", "rsqrt")


def literal(kind: Scalar, value: Any) -> str:
    if kind in NARROW_FLOATS:
        return f"{narrow_float_bits(kind, value)}u"
    if kind.kind == "float":
        if kind == FLOAT and math.isfinite(value) and abs(value) > 1e-37:
            return f"({float(value)!r}f)"
        # WGSL may have no literal for it, or a driver would take 0 * x for 0, and 0 - x for -x.
        bits = int.from_bytes(struct.pack(">d" if kind == DOUBLE else ">f", value))
        number = from_bits(kind, _pair(bits) if kind == DOUBLE else f"{bits}u")
        return number if value and kind == DOUBLE else f"rounded_{SCALARS[kind.name]}({number})"
    if kind == BOOL:
        return "true" if value else "false"
    if kind.size == 8:
        return _pair(value)
    return f"{value}u" if kind == UINT else f"{value}i" if value >= 0 else f"i32({value})"


def _pair(bits: int) -> str:
    return f"vec2u({bits & 0xFFFFFFFF}u, {bits >> 32 & 0xFFFFFFFF}u)"


def from_bits(kind: Scalar, bits: str) -> str:
    """The value whose bits these are: a u32, whose other bits are zeros, or else a vec2u."""
    if kind in (FLOAT, DOUBLE):
        return f"{'uint_as_float_u32' if kind == FLOAT else 'long_as_double_long'}({bits})"
    if kind.kind == "signed" and kind.size < 4:
        return f"extractBits(i32({bits}), 0u, {kind.bits}u)"
    return f"{SCALARS[kind.name]}({bits})"


def to_bits(kind: Scalar, value: str) -> str:
    if kind in (FLOAT, DOUBLE):
        return f"{'float_as_uint_f32' if kind == FLOAT else 'double_as_long_f64'}({value})"
    if kind.size == 8 or SCALARS[kind.name] == "u32":
        return value
    return f"u32({value})" if kind == INT else f"(u32({value}) & {(1 << kind.bits) - 1}u)"


class Operations:
    """A driver regroups floats, so each result is hidden from it, unless with `fast_math`.

    A product may still be fused with a sum, as in CUDA, unless the code `is_exact`.
    """

    def __init__(self, unit: Unit, fast_math: bool = False, is_exact: bool = False) -> None:
        self._unit, self._hides, self._is_exact = unit, is_exact or not fast_math, is_exact

    def convert(self, value: str, source: Scalar, target: Scalar) -> str:
        if source == target:
            return value
        if source in NARROW_FLOATS:
            return self.convert(f"f32_of_{source}({value})", FLOAT, target)
        if source == BOOL:
            return self.convert(f"u32({value})", UINT, target)
        held, wanted = (kind.spelling(SCALARS, "WebGPU") for kind in (source, target))
        if target == BOOL:
            return self._plain("/=", source.widens_to or source, [value, f"{held}()"])
        if target in NARROW_FLOATS:
            return f"{target}_of_f32({value if source == FLOAT else f'odd_of_{held}({value})'})"
        if target.size < 4:
            whole, (least, most) = self.convert(value, source, INT), target.limits
            if source.kind == "float":
                return f"clamp({whole}, {least}, {most})"
            return f"extractBits({whole}, 0u, {target.bits}u)" if least else f"({whole} & {most})"
        name = f"{wanted}_of_{held}"
        return f"{name if name in self._unit.support else wanted}({value})"

    def _plain(self, name: str, kind: Scalar, args: Sequence[str]) -> str:
        if name in (">", ">="):
            return self._plain(name.replace(">", "<"), kind, args[::-1])
        if name == "/=":  # WGSL's != may be false for a NaN
            return f"(!{self._plain('=', kind, args)})"
        if name == "%run-start" or (name == "abs" and kind.kind == "unsigned"):
            return args[0]
        if (
            own := f"{_VERBS.get(name) or '_'.join(words(name))}_{SCALARS[kind.name]}"
        ) in self._unit.support:
            return f"{own}({', '.join(args)})"
        sign = {"__divide": "/", "xor": "!=" if kind == BOOL else "^"}.get(name) or OPERATORS.get(
            name
        )
        if not sign:
            return f"{_OWN_NAMES.get(name, name)}({', '.join(args)})"
        return f"({sign}{args[0]})" if len(args) == 1 else f"({args[0]} {sign} {args[1]})"

    def apply(self, node: ir.Op, args: list[str]) -> str:
        name, types = node.name, [arg.type for arg in node.args]
        if vector := next((kind for kind in types if isinstance(kind, Vector)), None):
            params = dict(zip("ab", types, strict=False))
            key = _VERBS.get(name, name), self._hides, self._is_exact, *types
            helper = self._unit.helper(key, params, node.type, lambda: self._fields(node, vector))
            return f"{helper}({', '.join(args)})"
        kind: Any = types[0]
        if name in ("shl", "shr"):
            count: Any = types[1]
            args[1] = f"count_{count}({args[1]})" if count.size == 8 else f"u32({args[1]})"
        fused = None
        if kind.kind == "float" and name in _ARITHMETIC and self._hides:
            for at, arg in enumerate(node.args):  # or 0 * x would be 0 even for a NaN
                if _is_often_zero(arg):
                    args[at] = f"rounded_{SCALARS[kind.name]}({args[at]})"
            products = [at for at, x in enumerate(node.args) if getattr(x, "name", "") == "*"]
            if name in ("+", "-") and products and not self._is_exact:
                fused = products[0]  # only one, or a b + a c would become a (b + c)
                args[fused] = args[fused].removeprefix(f"rounded_{SCALARS[kind.name]}")
        may_cancel = fused is None and not any(isinstance(x, ir.Const) for x in node.args)
        return self._scalar(name, kind, args, may_cancel)

    def _scalar(self, name: str, kind: Scalar, args: Sequence[str], may_cancel: bool = True) -> str:
        is_kept, held = kind.kind == "float" and name in _HIDDEN and self._hides, SCALARS[kind.name]
        if is_kept and may_cancel and name in ("-", "/"):  # the driver may find the operands equal
            second = re.sub(rf"^rounded_{held}\(", "(", args[1])  # hiding it once is enough
            args = args[0], f"another_{held}({second})"
        text = self._plain(
            "fused" if name == "fma" and not self._unit.target.fuses else name, kind, args
        )
        return f"rounded_{held}({text})" if is_kept else text

    def _fields(self, node: ir.Op, vector: Vector) -> str:
        kind: Any = vector.element
        pairs = list(zip("ab", node.args, strict=False))
        parts = [
            self._scalar(
                "*" if node.name == "dot" else node.name,
                kind,
                [f"{name}.f{n}" if arg.type == vector else name for name, arg in pairs],
            )
            for n in range(vector.count)
        ]
        if node.name == "dot":
            return f"return {reduce(lambda a, b: self._scalar('+', kind, [a, b]), parts)};"
        return f"return {self._unit.spell(vector)}({', '.join(parts)});"


def _is_often_zero(value: ir.Expr) -> bool:
    if isinstance(value, ir.Cast):
        return value.value.type == BOOL or _is_often_zero(value.value)
    return isinstance(value, ir.Const) and value.value == 0 and not is_float(value.type)
