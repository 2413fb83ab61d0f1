"""Routes the forms whose operands turn out to be views.

The package `views` is slow to import, so that waits until a kernel needs it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from clcuda.lang.frontend.syntax.forms import Form, List, is_nil, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, rule
from clcuda.lang.frontend.typecheck.conversions import literal
from clcuda.lang.frontend.typecheck.matrices import table
from clcuda.lang.frontend.typecheck.view_values import (
    ELLIPSIS,
    Slice,
    element_of,
    is_array,
    is_view,
    rank_of,
    shape_of,
    times,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array
from clcuda.lang.source import Span

_MARKS = {":newaxis": None, ":ellipsis": ELLIPSIS}


@rule("slice %slice")
def _slice(cx: Context, form: List, wanted: bool) -> ir.Expr:
    gap, given = (
        Evaluated(compounds.static(None, form.span)),
        arguments(form, "start stop [step]", 2, 3),
    )
    bounds = cx.values(
        [gap if is_nil(x) or is_symbol(x, ":none") else x for x in (*given, gap)[:3]]
    )
    from clcuda.lang.frontend.typecheck.views import subscripts

    return subscripts.slice_of(cx, bounds, form.span)


def index_form(form: Form) -> Form:
    """An index of `aref`, which may be one of two keywords."""
    key = getattr(form, "key", "")
    return Evaluated(compounds.static(_MARKS[key], form.span)) if key in _MARKS else form


def subscript(cx: Context, base: ir.Expr, indices: Sequence[ir.Expr], span: Span) -> ir.Expr | None:
    """None if it is plain indexing."""
    is_partial = isinstance(base.type, Array) and len(indices) < base.type.rank
    has_slice = any(isinstance(index.type, Slice | compounds.Static) for index in indices)
    if not (is_view(base) or is_partial or has_slice):
        return None
    from clcuda.lang.frontend.typecheck.views import subscripts

    return subscripts.subscript(cx, base, indices, span)


def assign(cx: Context, target: ir.Expr, value: ir.Expr, span: Span, operator: str = "") -> None:
    from clcuda.lang.frontend.typecheck.views import assignment

    assignment.assign(cx, target, value, span, operator)


def extents_of(cx: Context, view: ir.Expr) -> list[ir.Expr]:
    """Like an array's own, they may stand for ints."""
    cx.sizes.update(x.var if isinstance(x, ir.Ref) else x for x in shape_of(view))
    return [
        literal(cx, x.value, view.span) if isinstance(x, ir.Const) else x for x in shape_of(view)
    ]


def attribute(cx: Context, value: ir.Expr, name: str, span: Span) -> ir.Expr | None:
    match name if is_view(value) else "":
        case "shape":
            return compounds.tuple_of(extents_of(cx, value), span)
        case "size":
            return reduce(times, shape_of(value))
        case "ndim":
            return literal(cx, rank_of(value), span)
        case "dtype":
            return compounds.static(element_of(value), span)
    return None


def _apply(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Mapping[str, ir.Expr], span: Span
) -> ir.Expr | None:
    from clcuda.lang.frontend.typecheck.views import functions

    return functions.apply(cx, name, values, keywords, span)


def _read(cx: Context, value: ir.Expr, shape: Sequence[int], span: Span) -> list[ir.Expr] | None:
    if not is_array(value):
        return None
    from clcuda.lang.frontend.typecheck.views import traversal

    return traversal.elements_of(cx, value, shape, span)


def _unpacked(cx: Context, value: ir.Expr, count: int | None, span: Span) -> list[ir.Expr] | None:
    if not is_array(value) or isinstance(value, ir.Table):
        return None
    from clcuda.lang.frontend.typecheck.views import subscripts

    return subscripts.unpacked(cx, value, count, span)


table.ARRAY_RULES.append(_apply)
table.ARRAY_READERS.append(_read)
compounds.UNPACKERS.append(_unpacked)
compounds.ATTRIBUTES.append(attribute)
