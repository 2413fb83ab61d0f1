"""Rules for `for-each` and `yield`. The loop's body is checked in place of each `yield`."""

from __future__ import annotations

from collections.abc import Callable

from clcuda.lang.analysis.jumps import leaves
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, a, rule
from clcuda.lang.frontend.typecheck.conversions import convert
from clcuda.lang.frontend.typecheck.generic import functions
from clcuda.lang.frontend.typecheck.generic.code import Generator, symbols
from clcuda.lang.frontend.typecheck.generic.inlining import (
    Call,
    Consumer,
    Leave,
    inline,
    resolved,
)
from clcuda.lang.frontend.typecheck.matrices.table import scalar
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import count_up, ref, replace_jumps
from clcuda.lang.ir.types import LONG, Vector
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

# Each takes (cx, value, consumer, span), and says whether it could loop over the value.
ITERATORS: list[Callable[[Context, ir.Expr, Consumer, Span], bool]] = []


@rule("for-each")
def _for_each(cx: Context, form: List, wanted: bool) -> None:
    (name, source), end = form[1].items, object()
    values, own = cx.value(source), cx.environment

    def consume(inner: Context, item: ir.Expr) -> None:
        again = object()
        with (
            inner.entered(own),
            inner.variables,
            inner.slots,
            inner.loop_block("loop", form.span) as body,
        ):
            inner.define(name, item, by_reference=False)
            inner.body(form.items[2:])

        def leave(jump: ir.Break | ir.Continue) -> Leave:
            return Leave(None, jump.span, end if isinstance(jump, ir.Break) else again)

        inner.out += resolved(replace_jumps(tuple(body), (ir.Break, ir.Continue), leave), again)

    def unroll(inner: Context, item: ir.Expr) -> None:
        """With no block of its own, so that a variable may change its type from item to item."""
        with inner.variables, inner.slots:
            inner.define(name, item, by_reference=False)
            inner.body([] if leaves(inner.out[-1:]) else form.items[2:])

    jumps = any(x.key in ("break", "continue") for x in symbols(form.items[2:]))
    start, is_straight = len(cx.out), isinstance(values.type, compounds.Tuple) and not jumps
    iterate(cx, values, unroll if is_straight else consume, source.span)
    cx.out[start:] = resolved(cx.out[start:], end)


def iterate(cx: Context, values: ir.Expr, consume: Consumer, span: Span) -> None:
    """Emits the code that gives each of `values` in turn to `consume`."""
    kind = values.type
    if isinstance(kind, Generator):
        if kind in cx.consumed or kind.loops < len(cx.loops):
            hint = "it would be empty the second time; pass the function, and call it for each loop"
            raise CompileError("a generator can be looped over only once", span, hint)
        cx.consumed.add(kind)
        given, count = compounds.parts_of(values), len(kind.code.parameters)
        captured = dict(zip(kind.names, given[count:], strict=True))
        inline(cx, kind.code, given[:count], False, span, captured, consume)
    elif (method := functions.method(cx, values, "__iter__")) is not None:
        made = functions.call_definition(cx, method, [values], {}, True, span)
        iterate(cx, made or compounds.static(None, span), consume, span)
    elif isinstance(kind, Vector | compounds.Tuple):
        for item in fixed_items(cx, values, span):
            consume(cx, item)
    elif not any(each(cx, values, consume, span) for each in ITERATORS):
        if not hasattr(kind, "rank"):
            hint = "a loop runs over a range, an array, a tuple or a generator"
            raise CompileError(f"a kernel cannot loop over {a(kind)}", span, hint)
        _elements(cx, cx.held(values), consume, span)


def fixed_items(cx: Context, values: ir.Expr, span: Span) -> list[ir.Expr]:
    """Of a tuple or a vector. A vector's are read late, so that a change on the way is noticed."""
    if isinstance(values.type, Vector):
        return list(functions.unpacked(cx, cx.held(values), None, span))
    return [cx.held(item) for item in functions.unpacked(cx, values, None, span)]


def _elements(cx: Context, array: ir.Expr, consume: Consumer, span: Span) -> None:
    count = cx.share(convert(cx, scalar(cx, "length", [array], span), LONG))
    index = ir.Var("position", LONG, span=span)
    with cx.loop_block("loop", span) as body:
        consume(cx, scalar(cx, "aref", [array, ref(index, span)], span))
    start, loop = count_up(index, count, tuple(body))
    cx.out += [start, replace(loop, span=span)]


@rule("%if-prange-method")
def _if_prange_method(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    """`cu.prange(x)` is `x.__prange__()` if there is such a method, which only its type tells."""
    operand, *arms = arguments(form, "value then else", 3, 3)
    with cx.block(form.span):
        has_method = functions.method(cx, cx.value(operand), "__prange__") is not None
    return cx.check(arms[not has_method], wanted)


@rule("yield")
def _yield(cx: Context, form: List, wanted: bool) -> None:
    given = arguments(form, "[value]", 0, 1)
    if not isinstance(cx.frame, Call) or cx.frame.consumer is None:
        hint = "a generator has the result auto, and is used only by a loop in a kernel"
        raise CompileError("yield is outside any generator", form.span, hint)
    value = functions.argument(cx, given[0]) if given else compounds.static(None, form.span)
    cx.frame.consumer(cx, value)
