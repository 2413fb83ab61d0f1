"""Conversions of bfloat16, which is a float's upper half, in the C that every dialect takes."""

from __future__ import annotations

from clcuda.lang.codegen.c.code import Code, call
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.ir.types import BFLOAT16, FLOAT, UINT, Scalar


def widened(dialect: Dialect, value: Code) -> Code:
    bits = Code(f"({dialect.spell(UINT)})x.bits << 16")
    wide = dialect.builtin("uint-as-float", FLOAT, [UINT], [bits])
    return call(dialect.helper(FLOAT, "to_float", {"x": BFLOAT16}, f"return {wide.text};"), value)


def rounded(dialect: Dialect, value: Code, source: Scalar) -> Code:
    """The nearest bfloat16; a tie goes to even."""
    bits = dialect.builtin("float-as-uint", UINT, [FLOAT], [Code("single")])
    body = ["float single = (float)x;", f"{dialect.spell(UINT)} bits = {bits.text};"]
    if source.size >= 4 and source != FLOAT:  # rounding to a float may have made a tie of it
        back = f"({dialect.spell(source)})single"
        body += [
            f"if ((bits & 0xffff) == 0x8000 && x != {back})",
            f"    bits += (x > {back}) == (single > 0) ? 1 : -1;",
        ]
    body += [
        f"{dialect.spell(BFLOAT16)} result;",
        "result.bits = isnan(single) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;",
        "return result;",
    ]
    lines = dialect.quicker("to_bfloat16", body) if source == FLOAT else body
    return call(dialect.helper(BFLOAT16, "to_bfloat16", {"x": source}, *lines), value)
