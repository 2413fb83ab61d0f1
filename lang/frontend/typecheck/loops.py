"""Rules for serial loops and for jumps."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_nil
from clcuda.lang.frontend.syntax.matching import arguments, split_body
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.branches import bind_variables
from clcuda.lang.frontend.typecheck.context import RULES, Context, Evaluated, a, rule
from clcuda.lang.frontend.typecheck.conversions import coerce, convert, is_size, promote
from clcuda.lang.frontend.typecheck.declarations import unroll_count
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import TRUE, negation, op
from clcuda.lang.ir.constants import constant
from clcuda.lang.ir.types import BOOL, VOID, Array, FixedArray, is_integer
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span


def _loop(
    cx: Context,
    setup: list[ir.Stmt],
    test: ir.Expr,
    forms: Sequence[Form],
    step: Sequence[ir.Stmt],
    span: Span,
) -> None:
    """Emits a loop that runs `setup` before each `test`."""
    declarations, forms = split_body(forms)
    with cx.loop_block("loop", span) as body:
        cx.body(forms)
    if setup:
        body[:0] = [*setup, ir.If(negation(test), (ir.Break(span),), (), span)]
        test = ir.Const(BOOL, True, span)
    cx.emit(ir.Loop(test, tuple(body), tuple(step), span, unroll_count(cx, declarations)))


def _loop_test(cx: Context, form: Form) -> tuple[list[ir.Stmt], ir.Expr]:
    with cx.loop_block("loop", form.span) as setup:
        return setup, cx.test(form)


@rule("while")
def _while(cx: Context, form: List, wanted: bool) -> None:
    test, *body = arguments(form, "test statement...", 1)
    _loop(cx, *_loop_test(cx, test), body, (), form.span)


@rule("do do*")
def _do(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    rows, ending, in_turn, span = form[1].items, form[2].items, head_of(form) == "do*", form.span
    with cx.variables:
        variables = bind_variables(cx, rows, in_turn)
        stepped = [(var, row[2]) for var, row in zip(variables, rows, strict=True) if len(row) == 3]
        with cx.loop_block("step", span) as step:
            for group in [[pair] for pair in stepped] if in_turn else [stepped]:
                _step_together(cx, group)
        setup, end = _loop_test(cx, ending[0]) if ending else ([], ir.Const(BOOL, False, span))
        _loop(cx, setup, negation(end), form.items[3:], step, span)
        return cx.body(ending[1:], wanted)


def _step_together(cx: Context, steps: Sequence[tuple[ir.Var, Form]]) -> None:
    values = cx.values([form for _, form in steps])
    for position, (var, form) in enumerate(steps):
        if isinstance(var.type, Array | FixedArray):
            raise CompileError(f"{var.name} is an array and cannot be stepped", form.span)
        values[position] = coerce(cx, values[position], var.type, f"the next {var.name}", form.span)
    start = cx.mark()
    for (var, form), value in zip(steps, values, strict=True):
        cx.assign(ir.Ref(var.type, var, form.span), cx.keep(value, start), form.span)


def count_of(cx: Context, value: ir.Expr, form: Form) -> ir.Expr:
    if not is_integer(value.type):
        raise CompileError(f"a count must be an integer, not {a(value.type)}", form.span)
    return promote(cx, value)


@rule("dotimes")
def _dotimes(cx: Context, form: List, wanted: bool) -> None:
    (name, count_form), span = form[1].items, form.span
    if isinstance((count := cx.value(count_form)).type, compounds.Tuple):
        indices = List((Symbol("np.ndindex", span), Evaluated(count)), span)
        each = Symbol("for-each", span), List((name, indices), span), *form.items[2:]
        RULES["for-each"](cx, List(each, span), False)
        return
    count = count_of(cx, count, count_form)
    count = convert(cx, count, count.type)
    index = ir.Ref(count.type, ir.Var(name.name, count.type, "local", name.span), name.span)
    if is_size(cx, count):
        cx.sizes.add(index.var)
    if not isinstance(count, ir.Const | ir.Ref | ir.Dimension | ir.Coordinate):
        count = cx.temporary(count, "count")
    start = cx.mark()
    cx.emit(ir.Let(index.var, constant(0, count.type, span), span))
    step = ir.Assign(index, op("+", index, 1, span=span), span)
    with cx.variables:
        cx.bind(name, index.var)
        _loop(cx, [], TRUE, form.items[2:], [step], span)
    # Only now is it known whether the body changes the count, which is evaluated once.
    test = op("<", index, cx.keep(count, start), span=span)
    cx.emit(replace(cx.out.pop(), test=test))


@rule("break continue")
def _jump(cx: Context, form: List, wanted: bool) -> None:
    name = head_of(form)
    arguments(form, "", 0, 0)
    innermost = cx.loops[-1] if len(cx.loops) > (cx.frame.loops if cx.frame else 0) else ""
    if innermost != "loop" and (name, innermost) != ("continue", "pfor"):
        problem = {"": "is outside any loop", "step": "cannot stand in the step of a loop"}
        hint = "(continue) ends one pass" if innermost == "pfor" else ""
        message = f"{name} {problem.get(innermost, f'cannot leave a {innermost}')}"
        raise CompileError(message, form.span, hint)
    cx.emit(ir.Break(form.span) if name == "break" else ir.Continue(form.span))


@rule("return")
def _return(cx: Context, form: List, wanted: bool) -> None:
    given = arguments(form, "[value]", 0, 1)
    if cx.frame is not None:
        cx.frame.leave(cx, cx.check(given[0], True) if given else None, form.span)
        return
    if cx.in_parallel:
        hint = "(continue) ends one pass of a pfor"
        raise CompileError("return cannot leave a parallel loop", form.span, hint)
    if "step" in cx.loops:
        raise CompileError("return cannot stand in the step of a loop", form.span)
    if cx.result == VOID:
        if given and not is_nil(given[0]) and cx.check(given[0], True) is not None:
            raise CompileError(f"{cx.name} is void and cannot return a value", form.span)
        cx.emit(ir.Return(None, form.span))
    elif not given:
        raise CompileError(f"{cx.name} must return {a(cx.result)}", form.span)
    else:
        what = f"the result of {cx.name}"
        value = coerce(cx, cx.value(given[0]), cx.result, what, given[0].span)
        cx.emit(ir.Return(value, form.span))
