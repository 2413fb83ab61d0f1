"""Recognises an index that counts from the end of its array if it is negative."""

from __future__ import annotations

from clcuda.lang.analysis.affine import is_lossless
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import is_same


def wrapped_index(node: ir.Expr, length: ir.Expr | None = None) -> ir.Expr | None:
    """The `i` of `i + n if i < 0 else i`, if `node` is that, and `n` is any `length` given."""
    match node:
        case ir.Select(_, ir.Op(_, "<", (tested, ir.Const(_, 0))), ir.Op(_, "+", (i, n)), index):
            narrow = index.value if isinstance(index, ir.Cast) and is_lossless(index) else index
            if is_same(i, index) and (is_same(tested, index) or is_same(tested, narrow)):
                return index if length is None or is_same(n, length) else None
    return None
