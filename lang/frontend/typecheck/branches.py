"""Rules for sequence, binding and choice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clcuda.lang.analysis.jumps import leaves
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_nil, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments, distinct, split_body
from clcuda.lang.frontend.typecheck.compounds import is_compound
from clcuda.lang.frontend.typecheck.context import Context, a, rule
from clcuda.lang.frontend.typecheck.conversions import (
    are_weak,
    convert,
    decay,
    is_size,
    literal_values,
    weakened,
)
from clcuda.lang.frontend.typecheck.joins import arm_type, joined
from clcuda.lang.frontend.typecheck.operations import apply, select
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import negation, op, ref
from clcuda.lang.ir.types import (
    BOOL,
    INT,
    Array,
    Complex,
    FixedArray,
    Type,
    Vector,
    is_integer,
    is_number,
)
from clcuda.lang.source import Span

_CHAIN = 32  # arms in one else-if chain; longer ones are cut so that the IR stays shallow


class _Arm(NamedTuple):
    setup: list[ir.Stmt]
    test: ir.Expr | None
    body: list[ir.Stmt]
    value: ir.Expr | None


@rule("progn")
def _progn(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    return cx.body(form.items[1:], wanted)


def bind_variables(cx: Context, bindings: Sequence[List], in_turn: bool) -> list[ir.Var]:
    """Declares `(name value ...)` bindings. The caller ends their scope."""
    if not in_turn:
        distinct([binding[0] for binding in bindings])
    variables = []
    for binding in bindings:
        name, value = binding[0], cx.value(binding[1])
        whole = isinstance(value.type, Array) or (
            isinstance(value.type, FixedArray) and value.type.rank > 1
        )
        if whole and isinstance(value, ir.Ref):
            var = value.var  # another name for the same array
        else:
            var = cx.declare(name.name, decay(cx, value), binding.span)
            if is_size(cx, value):
                cx.sizes.add(var)
        variables.append(var)
        if in_turn:
            cx.bind(name, var)
    for binding, var in zip(bindings, variables, strict=True):
        cx.bind(binding[0], var)
    return variables


def without_declarations(body: Sequence[Form]) -> Sequence[Form]:
    """A `let` may declare its variables ignored, as in Lisp; that has no effect."""
    declarations, rest = split_body(body)
    for item in declarations:
        if head_of(item) not in ("ignore", "ignorable"):
            raise CompileError("only (ignore ...) can be declared here", item.span)
    return rest


@rule("let let*")
def _let(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    with cx.variables:
        bind_variables(cx, form[1].items, head_of(form) == "let*")
        return cx.body(without_declarations(form.items[2:]), wanted)


@rule("and or")
def _logic(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    span, is_and = form.span, head_of(form) == "and"
    if len(form) == 1:
        return ir.Const(BOOL, is_and, span)
    guesses, result, flag = len(cx.guesses), cx.test(form[1]), None
    for position, operand in enumerate(form.items[2:], 3):
        if (outcome := _decided(cx, result, guesses)) is not None:
            if outcome != is_and:
                return result
            return cx.check(List((form[0], *form.items[position - 1 :]), span), wanted)
        is_statement = not wanted and position == len(form)
        with cx.block(span) as setup:
            value = cx.body((operand,)) if is_statement else cx.test(operand)
        if value is not None and not setup:
            settled = ir.Const(BOOL, not is_and, span)
            then, otherwise = (value, settled) if is_and else (settled, value)
            result = select(cx, result, then, otherwise, span)
            continue
        if value is not None:
            flag = result = result if result is flag else cx.temporary(result, "holds")
            setup.append(ir.Assign(result, value, span))
        cx.emit(ir.If(result if is_and else negation(result), tuple(setup), (), span))
    return result if wanted or len(form) == 2 else None


def _decided(cx: Context, test: ir.Expr, guesses: int) -> bool | None:
    """The outcome of a test in generic code, if it is constant and rests on no new guess."""
    if cx.is_generic and isinstance(test, ir.Const) and len(cx.guesses) == guesses:
        return bool(test.value)
    return None


def _arm(
    cx: Context, test: Callable[[], ir.Expr] | None, body: Sequence[Form], wanted: bool, span: Span
) -> _Arm:
    with cx.block(span) as setup:
        condition = test() if test else None
    with cx.block(span) as statements:
        value = cx.body(body, wanted)
        value = value and decay(cx, value)
    return _Arm(setup, condition, statements, value)


@rule("if")
def _if(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    test, *branches = arguments(form, "test then [else]", 2, 3)
    guesses, condition = len(cx.guesses), cx.test(test)
    if (outcome := _decided(cx, condition, guesses)) is not None:
        return cx.body(branches[:1] if outcome else branches[1:], wanted)
    arms = [_arm(cx, lambda: condition, branches[:1], wanted, form.span)]
    if branches[1:]:
        arms.append(_arm(cx, None, branches[1:], wanted, form.span))
    return _choose(cx, arms, wanted, form.span)


@rule("cond")
def _cond(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    arms: list[_Arm] = []
    for position, clause in enumerate(form[1:], 2):
        if not clause.items:
            raise CompileError("expected (test statement...), found ()", clause.span)
        test, *body = clause.items
        if cx.is_generic:  # as `if`s, which may be decided at once
            then = List((Symbol("progn"), *(body or [Symbol("t", test.span)])), clause.span)
            rest = [List((form[0], *form[position:]), form.span)] if form[position:] else []
            return _if(cx, List((Symbol("if"), test, then, *rest), clause.span), wanted)
        check = None if is_symbol(test, "t") else lambda test=test: cx.test(test)
        arms.append(_arm(cx, check, body or [Symbol("t", test.span)], wanted, clause.span))
        if check is None:
            break
    return _choose(cx, arms, wanted, form.span)


@rule("case")
def _case(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    key = cx.share(cx.value(form[1]))
    if not is_integer(key.type):
        raise CompileError(f"case chooses by an integer, not {a(key.type)}", form[1].span)
    arms: list[_Arm] = []
    for clause in form[2:]:
        keys, *body = clause.items
        if arms and arms[-1].test is None:
            raise CompileError("this clause follows the default one", clause.span)
        default = is_symbol(keys, "t", "otherwise")
        check = None if default else lambda keys=keys: _matches(cx, key, keys)
        arms.append(_arm(cx, check, body, wanted, clause.span))
    return _choose(cx, arms, wanted, form.span)


def _matches(cx: Context, key: ir.Expr, keys: Form) -> ir.Expr:
    result: ir.Expr = ir.Const(BOOL, False, keys.span)
    for form in keys.items if isinstance(keys, List) else () if is_nil(keys) else (keys,):
        value = cx.value(form)
        if not isinstance(value, ir.Const) or not is_integer(value.type):
            raise CompileError("a key of case must be a constant integer", form.span)
        same = apply(cx, "=", (key, value), form.span)
        result = select(cx, result, ir.Const(BOOL, True, form.span), same, form.span)
    return result


def _choose(cx: Context, arms: list[_Arm], wanted: bool, span: Span) -> ir.Expr | None:
    values = [arm.value for arm in arms if arm.value is not None]
    complete = all([arm.value is not None or leaves(arm.body) for arm in arms]) if wanted else False
    if not (values and complete and arms[-1].test is None):
        _emit_chain(cx, arms, span)
        return None
    is_mixed = len({x.type for x in values}) > 1 and isinstance(values[0].type, Vector)
    if is_mixed or any(map(is_compound, values)):
        result, declarations, stores = joined(cx, values, span, "branch")
        for arm, own in zip([arm for arm in arms if arm.value is not None], stores, strict=True):
            arm.body.extend(own)
        cx.out += declarations
        _emit_chain(cx, arms, span)
        return result
    type_ = arm_type(cx, values, span)
    is_weak = cx.is_python and isinstance(type_, Complex) and are_weak(cx, values)
    if isinstance(type_, Complex):
        values = [convert(cx, value, type_) for value in values]
    simple = len(values) == len(arms) <= _CHAIN and not any([x.body or x.setup for x in arms[1:]])
    if simple and not arms[0].body:
        cx.out += arms[0].setup
        values = _alike(cx, values, type_)
        result = values[-1]
        for arm, value in zip(arms[-2::-1], values[-2::-1], strict=True):
            assert arm.test is not None
            result = select(cx, arm.test, value, result, span)
        return weakened(cx, result) if is_weak else result
    # For literals, only the arm's number is stored, so that the result can still adapt.
    adaptable = len(values) > 1 and all([value in cx.literals for value in values])
    stored = INT if adaptable else type_
    chosen = ref(ir.Var("chosen", stored, "local", span), span)
    cx.emit(ir.Let(chosen.var, None, span))
    for number, arm in enumerate([arm for arm in arms if arm.value is not None]):
        value = ir.Const(INT, number, span) if adaptable else values[number]
        value = convert(cx, value, stored) if is_number(stored) else value
        arm.body.append(ir.Assign(chosen, value, value.span))
    _emit_chain(cx, arms, span)
    if is_weak:
        return weakened(cx, chosen)
    return _numbered(chosen, _alike(cx, values, type_), 0) if adaptable else chosen


def _numbered(number: ir.Expr, values: list[ir.Expr], first: int) -> ir.Expr:
    """The one of `values`, counted from `first`, that `number` picks."""
    if len(values) == 1:
        return values[0]
    half, span = len(values) // 2, number.span
    low = _numbered(number, values[:half], first)
    high = _numbered(number, values[half:], first + half)
    return ir.Select(low.type, op("<", number, first + half, span=span), low, high, span)


def _alike(cx: Context, values: list[ir.Expr], type_: Type) -> list[ir.Expr]:
    """The arms of a choice in one type. A choice among literals is still a literal."""
    if not is_number(type_):
        return values
    converted = [value if value.type == type_ else convert(cx, value, type_) for value in values]
    if all([literal_values(cx, value) for value in values]):
        for old, new in zip(values, converted, strict=True):
            if old in cx.literals and new is not old:
                written = cx.literals[old]
                cx.literals[new] = written if is_integer(type_) else float(written)
    return converted


def _emit_chain(cx: Context, arms: list[_Arm], span: Span) -> None:
    if len(arms) <= _CHAIN:
        cx.out += _nested(arms, [], span)
        return
    pending = cx.temporary(ir.Const(BOOL, True, span), "unmatched")
    for start in range(0, len(arms), _CHAIN):
        missed: list[ir.Stmt] = [ir.Assign(pending, ir.Const(BOOL, True, span), span)]
        last = start + _CHAIN >= len(arms)
        chain = _nested(arms[start : start + _CHAIN], [] if last else missed, span)
        matched = ir.Assign(pending, ir.Const(BOOL, False, span), span)
        cx.emit(ir.If(pending, (matched, *chain), (), span))


def _nested(arms: list[_Arm], rest: list[ir.Stmt], span: Span) -> list[ir.Stmt]:
    for arm in arms[::-1]:
        if arm.test is None or isinstance(arm.test, ir.Const):
            rest = arm.setup + (arm.body if arm.test is None or arm.test.value else rest)
        else:
            rest = [*arm.setup, ir.If(arm.test, tuple(arm.body), tuple(rest), span)]
    return rest
