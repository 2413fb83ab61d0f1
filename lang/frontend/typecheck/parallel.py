"""Rules for `pfor` and `preduce`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_symbol
from clcuda.lang.frontend.syntax.matching import distinct
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.branches import without_declarations
from clcuda.lang.frontend.typecheck.context import Context, a, no_value, rule
from clcuda.lang.frontend.typecheck.conversions import coerce, convert, is_size, promote
from clcuda.lang.frontend.typecheck.loops import count_of
from clcuda.lang.frontend.typecheck.operations import apply
from clcuda.lang.frontend.typecheck.type_syntax import is_generic
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, TRUE, all_of, bind, count_up, identity, op, reducer, ref
from clcuda.lang.ir.types import BOOL, DOUBLE, FLOAT, INT, LONG, UINT, Complex, Type, Vector
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

_OPERATORS = {
    "+": "sum", "*": "product", "min": "least", "max": "greatest",
    "logand": "all-bits", "logior": "any-bits", "logxor": "odd-bits", "xor": "odd-bits",
    "and": "all", "or": "any",
}  # fmt: skip
_ROWS = {"logxor": "xor", "and": "logand", "or": "logior"}


def _is_serial(cx: Context) -> bool:
    """Whether a loop in a parallel one may run in order: it was not written to be in that one."""
    callers = cx.loops[: cx.frame.loops] if cx.frame else []
    return cx.is_python or not {"pfor", "preduce"}.isdisjoint(callers)


def _nest(
    indices: Sequence[ir.Var], extents: Sequence[ir.Expr], body: ir.Body, span: Span
) -> ir.Body:
    for index, extent in reversed(list(zip(indices, extents, strict=True))):
        start, loop = count_up(index, extent, body)
        body = start, replace(loop, span=span)
    return body


def _extents(cx: Context, form: List, ranges: Sequence[List]) -> list[ir.Expr]:
    """A tuple among them gives its index that many axes."""
    if cx.in_parallel and not _is_serial(cx):
        hint = "give the outer loop both ranges, or make this one serial with dotimes"
        raise CompileError(f"{head_of(form)} cannot stand in a parallel loop", form.span, hint)
    if "step" in cx.loops:
        raise CompileError(f"{head_of(form)} cannot stand in the step of a loop", form.span)
    distinct([row[0] for row in ranges])
    values = cx.values([row[1] for row in ranges])
    if not 1 <= len(_axes(values)) <= limits.ARRAY_RANK:
        raise CompileError(f"a parallel loop has 1 to {limits.ARRAY_RANK} ranges", form.span)

    def extent(value: ir.Expr, form: Form) -> ir.Expr:
        count = count_of(cx, value, form)
        count = cx.held(count, "count") if cx.in_parallel else count
        return convert(cx, count, INT if count.type == INT else LONG)

    return [
        compounds.map_parts(value, partial(extent, form=row[1]))
        if isinstance(value.type, compounds.Tuple)
        else extent(value, row[1])
        for value, row in zip(values, ranges, strict=True)
    ]


def _axes(extents: Sequence[ir.Expr]) -> list[ir.Expr]:
    return [x for extent in extents for x in compounds.leaves_of(extent)]


@contextmanager
def _inside(
    cx: Context, kind: str, ranges: Sequence[List], extents: list[ir.Expr]
) -> Iterator[tuple[tuple[ir.Var, ...], list[ir.Stmt]]]:
    indices, outside, is_nested = [], cx.outside, cx.in_parallel
    with cx.variables, cx.loop_block(kind, ranges[0].span) as body:

        def index_for(name: Symbol, extent: ir.Expr) -> ir.Expr:
            if compounds.is_compound(extent):
                return compounds.map_parts(extent, partial(index_for, name))
            indices.append(ir.Var(name.name, extent.type, "local", name.span))
            if is_size(cx, extent):
                cx.sizes.add(indices[-1])
            return ir.Ref(extent.type, indices[-1], name.span)

        for row, extent in zip(ranges, extents, strict=True):
            cx.alias(row[0], index_for(row[0], extent))
        cx.outside = outside if is_nested else cx.named_variables()
        yield tuple(indices), body
    cx.outside = outside
    cx.touch_memory()


@rule("pfor")
def _pfor(cx: Context, form: List, wanted: bool) -> None:
    if has_tiles(form):
        from clcuda.lang.frontend.typecheck import tiles  # slow to import

        tiles.parallel(cx, form, _over_numbers)
    else:
        _over_numbers(cx, form)


def has_tiles(form: Form) -> bool:
    """Whether `form` holds a loop over tiles. Elsewhere `tiles` may be a variable's name."""
    if not isinstance(form, List):
        return False
    head = head_of(form) if len(form) > 1 and isinstance(form[1], List) else ""
    rows = form[1] if head == "pfor" else [form[1]] if head == "for-each" else []
    ranges = [head_of(row[-1]) for row in rows if isinstance(row, List) and row.items]
    return "tiles" in ranges or "ptiles" in ranges or any(map(has_tiles, form.items))


def _over_numbers(cx: Context, form: List) -> None:
    extents = _extents(cx, form, form[1])
    with _inside(cx, "pfor", form[1], extents) as (indices, body):
        cx.body(without_declarations(form.items[2:]))
    if cx.in_parallel:
        cx.out += _nest(indices, _axes(extents), tuple(body), form.span)
    else:
        cx.emit(ir.Pfor(indices, tuple(_axes(extents)), tuple(body), form.span))


@rule("preduce")
def _preduce(cx: Context, form: List, wanted: bool) -> ir.Expr:
    name, forms, span = _function_name(form[1]), form.items[3:], form.span
    extents, mark, initial = _extents(cx, form, form[2]), cx.mark(), None
    if len(forms) > 1 and is_symbol(forms[-2], ":initial"):
        forms, initial = forms[:-2], cx.value(forms[-1])
        extents = [cx.keep(extent, mark) for extent in extents[::-1]][::-1]
    if cx.is_python and initial is None and name.key in ("min", "max"):
        extents = [cx.share(extent) for extent in extents]
        has_passes = all_of(*[op(">", extent, 0) for extent in _axes(extents)])
        cx.emit(ir.Assert(has_passes, f"{name.key} is taken over a range that is empty", span))
    found, is_widened = cx.home.resolve("function", name), False
    is_own = found is not None and found.kind == "kernel"
    with _inside(cx, "preduce", form[2], extents) as (indices, body):
        value = cx.body(forms, True)
        if value is None:
            raise no_value(forms[-1] if forms else form)
        if found is not None and is_own:
            element = value.type.element if isinstance(value.type, Vector) else value.type
            element = element.part if isinstance(element, Complex) else element
            if is_generic(found):
                combine = cx.unit.combiner(cx, found, value.type, name.span)
            else:
                combine = cx.unit.instance(found, DOUBLE if element == DOUBLE else FLOAT, name.span)
            key, type_ = combine.key, combine.result
            if [param.type for param in combine.params] != [type_, type_]:
                message = f"{name.name} must take two values of the type that it returns"
                raise CompileError(message, name.span)
            combine.require_value(name.span)
            value = coerce(cx, value, type_, f"a value for {name.name}")
        else:
            value = promote(cx, value)
            if name.key == "+" and value.type in (BOOL, INT, UINT if cx.is_python else INT):
                value, is_widened = convert(cx, value, LONG), True
            key, type_ = _operator(cx, name, value.type, span), value.type
            initial = initial or identity(_ROWS.get(name.key, name.key), type_, span)
    initial = initial and coerce(cx, initial, type_, "the initial value")
    var = ir.Var(_OPERATORS.get(name.key, "reduced"), type_, "local", span)
    if is_widened:
        cx.sizes.add(var)
    loop = ir.Preduce(var, key, initial, indices, tuple(_axes(extents)), tuple(body), value, span)
    loop = replace(loop, is_ordered=is_own)
    cx.out += _in_order(loop) if cx.in_parallel else [loop]
    return ir.Ref(type_, var, span)


def _in_order(loop: ir.Preduce) -> ir.Body:
    total, item = ref(loop.var, loop.span), ir.Var("item", loop.var.type, "local", loop.span)
    combined = ir.Var("combined", loop.var.type, "local", loop.span)
    call = ir.Call(total.type, loop.combine, (total, ref(item)), loop.span)
    step: ir.Body = ir.Let(combined, call, loop.span), ir.Assign(total, ref(combined), loop.span)
    start: ir.Body = (ir.Let(loop.var, loop.initial, loop.span),)
    if loop.initial is None:
        started = ir.Var("started", BOOL)
        first = ir.Assign(total, ref(item), loop.span), ir.Assign(ref(started), TRUE)
        start, step = (
            (*start, ir.Let(started, FALSE)),
            (ir.If(ref(started), step, first, loop.span),),
        )
    body = (*loop.body, ir.Let(item, loop.value, loop.span), *step)
    return *start, *_nest(loop.indices, loop.extents, body, loop.span)


def as_one_pass(loop: ir.Pfor | ir.Preduce) -> ir.Stmt:
    """A parallel loop whose only pass runs those of `loop` in order."""
    before: list[ir.Stmt] = []
    inner = replace(loop, extents=tuple([bind(before, "count", x) for x in loop.extents]))
    once = {"indices": (ir.Var("once", INT),), "extents": (ir.Const(INT, 1),)}
    if isinstance(inner, ir.Pfor):
        nest = _nest(inner.indices, inner.extents, inner.body, loop.span)
        return replace(loop, **once, body=(*before, *nest))
    total = replace(inner.var)
    body = *before, *_in_order(replace(inner, var=total))
    return replace(loop, **once, initial=None, body=body, value=ref(total))


def _function_name(form: Form) -> Symbol:
    if isinstance(form, List) and head_of(form) in ("function", "quote") and len(form) == 2:
        form = form[1]
    if not isinstance(form, Symbol):
        raise CompileError(f"{brief(form)} does not name a function", form.span)
    return form


def _operator(cx: Context, name: Symbol, type_: Type, span: Span) -> str:
    """The key of a function that applies an operator to two values of `type_`."""
    if name.key not in _OPERATORS:
        hint = f"use {' '.join(_OPERATORS)}, or a kernel function of two values"
        raise CompileError(f"preduce cannot combine with {brief(name)}", name.span, hint)
    if name.key in ("and", "or") and type_ != BOOL:
        raise CompileError(f"{name.key} combines bools, not {a(type_)}", span)
    params = (ir.Var("a", type_, "local", span), ir.Var("b", type_, "local", span))
    operands = [ir.Ref(type_, param, span) for param in params]
    result = apply(cx, reducer(_ROWS.get(name.key, name.key), type_), operands, span, name.key)
    body = (ir.Return(result, span),)
    return cx.unit.generated(
        ir.Function(f"{_OPERATORS[name.key]}-{type_}", params, type_, body, span)
    )
