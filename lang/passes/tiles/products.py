"""Finds the updates that are matrix products, for which a device has better code than loops."""

from __future__ import annotations

from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import NARROW_FLOATS, Scalar, is_float
from clcuda.lang.passes.tiles.nodes import Product, Update


def as_product(update: Update) -> Product | None:
    """`column` is the index that the place names last."""
    value = update.value
    if update.operator != "+" or update.body or len(update.indices) != 3:
        return None
    if not (isinstance(value, ir.Op) and value.name == "*" and is_float(value.type)):
        return None
    kept = indices_in(update.place, update)
    if len(kept) != 2:
        return None
    row, column = kept
    (inner,) = set(update.indices) - {row, column}
    first, second = [_unwidened(factor) for factor in value.args]
    for left, right in ((first, second), (second, first)):
        if isinstance(left, ir.Index) and isinstance(right, ir.Index):
            named = {*indices_in(left, update)}, {*indices_in(right, update)}
            if named == ({row, inner}, {inner, column}):
                return Product(row, column, inner, left, right)
    return None


def narrow_type(update: Update) -> Scalar | None:
    """The type of a product's factors, if both are halves or both are bfloat16s."""
    product = as_product(update)
    kinds = {product.left.type, product.right.type} if product else set()
    return next((kind for kind in NARROW_FLOATS if kinds == {kind}), None)


def indices_in(node: ir.Node, update: Update) -> list[ir.Var]:
    """The update's indices that `node` names, in the order in which it does."""
    return [var for var in variables_used(node) if var in update.indices]


def _unwidened(value: ir.Expr) -> ir.Expr:
    if isinstance(value, ir.Cast) and is_float(value.value.type):
        return value.value if value.type.holds(value.value.type) else value  # type: ignore[union-attr,arg-type]
    return value
