"""Rules for tuples, and for the constants that only generic code holds."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.branches import without_declarations
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, a, rule
from clcuda.lang.frontend.typecheck.conversions import convert, literal, literal_values
from clcuda.lang.frontend.typecheck.declarations import constant_integer
from clcuda.lang.frontend.typecheck.generic.code import Closure, Function, Overloads
from clcuda.lang.frontend.typecheck.generic.functions import call_arguments, unpacked
from clcuda.lang.frontend.typecheck.joins import arm_type
from clcuda.lang.frontend.typecheck.operations import conjunction, select
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, negation, op
from clcuda.lang.ir.types import BOOL, LONG, is_integer, is_number
from clcuda.lang.source import Span

_STATIC = (compounds.Static, Function, Overloads, Closure)


@rule("tuple %tuple")
def _tuple(cx: Context, form: List, wanted: bool) -> ir.Expr:
    values, keywords = call_arguments(cx, form.items[1:], by_reference=False)
    if keywords:
        raise CompileError("a tuple has no keywords", form.span)
    return compounds.tuple_of(values, form.span)


@rule("destructuring-bind")
def _destructuring_bind(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    def bind(pattern: Form, value: ir.Expr) -> None:
        if isinstance(pattern, Symbol):
            cx.define(pattern, value, by_reference=False)
            return
        assert isinstance(pattern, List)
        for pair in zip(pattern, unpacked(cx, value, len(pattern), pattern.span), strict=True):
            bind(*pair)

    value = cx.value(form[2])
    with cx.variables, cx.slots:
        bind(form[1], value)
        return cx.body(without_declarations(form.items[3:]), wanted)


def subscript(cx: Context, whole: ir.Expr, index: Form, span: Span) -> ir.Expr:
    """An item or a slice of a tuple."""
    items: Sequence[ir.Expr] = compounds.parts_of(whole)
    if isinstance(index, List) and head_of(index) in ("slice", "%slice"):
        ends = [
            None if is_symbol(x, ":none") else constant_integer(cx, x, "this bound", -(2**31))
            for x in index.items[1:]
        ]
        if ends[2:] == [0]:
            raise CompileError("the step of a slice must not be zero", span)
        return compounds.tuple_of(items[slice(*ends)], span, is_list=compounds.is_list(whole))
    mark = cx.mark()
    position, count = cx.value(index), len(items)
    items = [cx.keep(item, mark) for item in items[::-1]][::-1]
    if not is_integer(position.type):
        raise CompileError(f"an index must be an integer, not {a(position.type)}", index.span)
    least = -count if cx.is_python else 0
    if isinstance(position, ir.Const) and position not in cx.guesses:
        if not least <= position.value < count:
            raise CompileError(f"a tuple of {count} has no item {position.value}", span)
        return items[int(position.value)]
    if len({x.type for x in items}) == 1 and isinstance(row := items[0].type, compounds.Tuple):
        at = Evaluated(cx.share(position))  # in a table, each column is chosen from by itself
        columns = zip(*map(compounds.parts_of, items), strict=True)
        chosen = [subscript(cx, compounds.tuple_of(x, span), at, span) for x in columns]
        return ir.Make(row, tuple(chosen), span)
    if not items or any(compounds.is_compound(x) or hasattr(x.type, "rank") for x in items):
        raise CompileError("the index of this tuple must be a constant", index.span)
    type_ = arm_type(cx, items, span, "item")
    if is_number(type_) and len({x.type for x in items}) > 1:
        items = [
            x if literal_values(cx, x) and x.type == type_ else convert(cx, x, type_) for x in items
        ]
    position = cx.share(convert(cx, position, LONG))
    inside = all_of(op(">=", position, least), op("<", position, count))
    cx.emit(ir.Assert(inside, f"the index is out of range for a tuple of {count}", span))
    if cx.is_python:
        position = cx.share(
            select(cx, op("<", position, 0), op("+", position, count), position, span)
        )
    result = items[-1]
    for number in reversed(range(count - 1)):
        result = select(cx, op("=", position, number), items[number], result, span)
    return result


def operation(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr | None:
    """What an operator does with tuples and constants, or None."""
    listed = [compounds.items(value) for value in values]
    is_list = any(map(compounds.is_list, values))
    is_known = None not in listed or any(isinstance(value.type, _STATIC) for value in values)
    if name in ("=", "/=") and len(values) == 2 and is_known:
        same = _equal(cx, values[0], values[1], span)
        return same if name == "=" else negation(same)
    if name == "+" and None not in listed:
        joined = [x for each in listed for x in each or ()]
        return compounds.tuple_of(joined, span, is_list=is_list)
    if name == "*" and len(values) == 2 and listed.count(None) == 1:
        count = values[listed.index(None)]
        if isinstance(count, ir.Const) and is_integer(count.type) and count.value <= 64:
            items = [cx.share(x) for x in listed[0] or listed[1] or ()]
            return compounds.tuple_of(items * int(count.value), span, is_list=is_list)
    if name == "length" and listed[0] is not None:
        return literal(cx, len(listed[0]), span)
    if name == "bool" and listed[0] is not None:
        return ir.Const(BOOL, bool(listed[0]), span)
    if name == "bool" and isinstance(values[0].type, _STATIC):
        return ir.Const(BOOL, bool(compounds.static_value(values[0], True)), span)
    return None


def _equal(cx: Context, left: ir.Expr, right: ir.Expr, span: Span) -> ir.Expr:
    lefts, rights = compounds.items(left), compounds.items(right)
    if lefts is not None and rights is not None and left.type == right.type:
        return conjunction(
            cx, [_equal(cx, *x, span) for x in zip(lefts, rights, strict=True)], span
        )
    if any(isinstance(x.type, (*_STATIC, compounds.Tuple)) for x in (left, right)):
        return ir.Const(BOOL, left.type == right.type, span)
    return cx.test(List((Symbol("="), Evaluated(left), Evaluated(right)), span))


@rule("%is %is-not")
def _is(cx: Context, form: List, wanted: bool) -> ir.Expr:
    left, right = call_arguments(cx, arguments(form, "a b", 2, 2), positional=2)[0]
    if not any(isinstance(x.type, _STATIC) for x in (left, right)):
        hint = "compare numbers with =="
        raise CompileError("`is` compares with None, a type or a function", form.span, hint)
    return ir.Const(BOOL, (left.type == right.type) == (head_of(form) == "%is"), form.span)


@rule("%in %not-in")
def _in(cx: Context, form: List, wanted: bool) -> ir.Expr:
    forms, span = arguments(form, "value tuple", 2, 2), form.span
    value, among = call_arguments(cx, forms, positional=2)[0]
    if compounds.items(among) is None and not isinstance(among, ir.Table):
        raise CompileError(f"`in` searches a tuple, not {a(among.type)}", span)
    value = cx.share(value)
    differ = [negation(_equal(cx, value, x, span)) for x in unpacked(cx, among, None, span)]
    absent = conjunction(cx, differ, span)
    return negation(absent) if head_of(form) == "%in" else absent
