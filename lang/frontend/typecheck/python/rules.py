"""The checker's rules for the operations to which Python gives a meaning of its own."""

from __future__ import annotations

import re
from functools import reduce
from math import isfinite, isnan
from typing import Any

from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck import compounds, names
from clcuda.lang.frontend.typecheck import view_rules as views
from clcuda.lang.frontend.typecheck.complex_numbers import part_of
from clcuda.lang.frontend.typecheck.context import RULES, Context, Evaluated, a, rule
from clcuda.lang.frontend.typecheck.conversions import (
    are_weak,
    coerce,
    common_type,
    convert,
    converted,
    decay,
    literal,
    literal_values,
    weakened,
)
from clcuda.lang.frontend.typecheck.declarations import constant_integer
from clcuda.lang.frontend.typecheck.generic import objects
from clcuda.lang.frontend.typecheck.generic.functions import unpacked
from clcuda.lang.frontend.typecheck.matrices import assignment
from clcuda.lang.frontend.typecheck.matrices.elements import as_type, unpack
from clcuda.lang.frontend.typecheck.numpy_rules import attribute, lift
from clcuda.lang.frontend.typecheck.operations import apply, select
from clcuda.lang.frontend.typecheck.places import assignable, sides
from clcuda.lang.frontend.typecheck.python import targets
from clcuda.lang.frontend.typecheck.python.inference import (
    PythonContext,
    python_context,
)
from clcuda.lang.frontend.typecheck.python.numbers import (
    checked,
    counted,
    exactly,
    is_huge,
    is_narrow,
    operate,
    widened,
)
from clcuda.lang.frontend.typecheck.python.variables import becomes_complex, changes_type
from clcuda.lang.frontend.typecheck.type_syntax import named_type
from clcuda.lang.frontend.typecheck.view_values import is_array, is_view
from clcuda.lang.ir import builder, counts
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import is_constant
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    INT,
    LONG,
    UINT,
    VOID,
    Array,
    Complex,
    FixedArray,
    Pointer,
    Scalar,
    Struct,
    Type,
    Vector,
    is_integer,
    is_number,
)
from clcuda.lang.source import Span


def _word(form: Form) -> str:
    if not (isinstance(form, Symbol) and form.is_keyword):
        raise CompileError("expected a keyword", form.span)
    return form.key[1:]


def _stored(cx: Context, value: ir.Expr, to: Type, span: Span) -> ir.Expr:
    """`value` as NumPy stores it in an element."""
    if isinstance(to, Vector):
        return as_type(cx, value, to, span)
    if becomes_complex(value.type, to):
        return convert(cx, value, to)
    both_scalar = isinstance(to, Scalar) and isinstance(value.type, Scalar)
    if both_scalar and not (value in cx.literals and is_integer(value.type) and is_integer(to)):
        return converted(cx, value, to, span)
    return coerce(cx, value, to, "the value", span)


def _variable(cx: Context, target: Form) -> ir.Var | None:
    var = cx.variables.find(target) if isinstance(target, Symbol) else None
    return var if var is not None and var.space == "local" else None


def _store(cx: PythonContext, target: Form, value: ir.Expr, first_read: int, span: Span) -> None:
    var = _variable(cx, target)
    if var is None:
        if targets.store(cx, target, value, first_read, span, _store):
            return
        mark = cx.mark()
        place = assignable(cx, target)
        if is_view(place):
            views.assign(cx, place, cx.keep(value, mark), span)
        else:
            cx.assign(place, _stored(cx, cx.keep(value, mark), place.type, span), span)
        return
    assert isinstance(target, Symbol)
    if cx.store_variable(target, var, value, first_read, span):
        return
    if isinstance(var.type, Array | FixedArray) and var not in cx.inferred:
        hint = "assign its elements; to exchange two buffers, take them as cu.Pointer[...]"
        raise CompileError(f"the array {var.name} cannot be assigned", span, hint)
    if isinstance(value.type, Array):
        _alias(cx, target, var, value, span)
        return
    cx.store_plain(var, decay(cx, value), first_read, span)


def _alias(cx: PythonContext, name: Symbol, var: ir.Var, array: ir.Expr, span: Span) -> None:
    if var not in cx.inferred or var in cx.assigned or not isinstance(array, ir.Ref):
        raise changes_type(var, var.type, array.type, span)
    cx.bind(name, array.var)


def _held(cx: Context, value: ir.Expr) -> ir.Expr:
    """`value` as it is now, whatever is assigned next."""
    if isinstance(value, ir.Const) or isinstance(value.type, Array | FixedArray):
        return value
    if cx.unit.in_tiles:
        from clcuda.lang.frontend.typecheck.views import rebinding  # slow to import

        value = rebinding.kept(cx, value, value.span)
    if cx.is_generic or compounds.is_compound(value):
        return cx.held(value)
    if isinstance(value.type, Complex) and are_weak(cx, [value]):
        return value if is_constant(value) else weakened(cx, cx.temporary(value))
    if literal_values(cx, value):
        value = convert(cx, value, common_type(cx, [value]))
    return cx.temporary(value)


@rule("%assign")
def _assign(outer: Context, form: List, wanted: bool) -> None:
    """All the values, and then each place in turn."""
    cx, operands = python_context(outer, form), arguments(form, "place value...", 2)
    if len(operands) == 2:
        operands = sides(cx, *operands)
    first_read, values = len(cx.reads), cx.values(operands[1::2])
    values = [_held(cx, value) for value in values] if len(values) > 1 else values
    for target, value in zip(operands[::2], values, strict=False):
        _store(cx, target, value, first_read, form.span)


@rule("%assign-all")
def _assign_all(outer: Context, form: List, wanted: bool) -> None:
    cx, (source, *targets) = python_context(outer, form), arguments(form, "value place...", 2)
    first_read, value = len(cx.reads), _held(cx, cx.value(source))
    for target in targets:
        _store(cx, target, value, first_read, form.span)


@rule("%update %update-atomically")  # the second is in pickles of 0.1.0
def _update(outer: Context, form: List, wanted: bool) -> None:
    cx, span = python_context(outer, form), form.span
    operator, target, operand = arguments(form, ":operator place value", 3, 3)
    name, first_read = _word(operator), len(cx.reads)
    var, target = _variable(cx, target), targets.evaluated(cx, target)
    if var and isinstance(var.type, Vector):
        cx.changes_argument(var)
    if var and compounds.is_list(held := cx.bound.get(var, builder.ref(var))):
        raise targets.unchangeable(held, span)
    is_in_place = var and (isinstance(var.type, Vector) or is_array(var))
    if (var and not is_in_place) or targets.is_special(cx, target):
        _store(cx, target, operate(cx, name, cx.values([target, operand]), span), first_read, span)
        last = cx.out[-1] if cx.out and not var else None
        if isinstance(last, ir.Assign) and isinstance(last.place.type, Vector):
            cx.unit.in_place.add(last)  # a field of an object
        return
    place = cx.value(target) if var else assignable(cx, target, is_update=True)
    if is_array(place):
        place, amount = cx.values([Evaluated(place), operand])
        views.assign(cx, place, amount, span, name)
        return
    if isinstance(place.type, Vector) or place in cx.unit.parts:
        assignment.update(cx, name, place, operand, span)
        return
    place, mark = cx.share_place(place), cx.mark()
    amount = cx.value(operand)
    old = cx.keep(place, mark)
    place = cx.keep_place(place, mark)
    if cx.in_parallel and name in ("+", "-", "logand", "logior", "logxor"):
        cx.unit.augmented[span] = amount.type
        if is_integer(place.type):  # the result wraps, so any integer will do, as in an atomic
            amount = counted(cx, amount)
            if is_integer(amount.type) and not literal_values(cx, amount):
                amount = convert(cx, amount, place.type)
    cx.assign(place, _stored(cx, operate(cx, name, [old, amount], span), place.type, span), span)


@rule("%numpy-rules")
def _numpy_rules(cx: Context, form: List, wanted: bool) -> None:
    """The function spells a type as `cu.Vector[...]`, so its vectors are not plain values."""
    cx.unit.uses_numpy = True


@rule("%return")
def _return(cx: Context, form: List, wanted: bool) -> None:
    (operand,) = arguments(form, "value", 1, 1)
    if cx.frame is not None:
        RULES["return"](cx, form, False)
        return
    if cx.result == VOID:
        hint = "annotate its result, as in -> cu.float32"
        raise CompileError(f"{cx.name} has no result type to return a value in", form.span, hint)
    value = cx.narrowed(cx.value(operand), cx.result, "the result", operand.span)
    RULES["return"](cx, List((Symbol("return"), Evaluated(value)), form.span), False)


@rule("%field")
def _field(cx: Context, form: List, wanted: bool) -> ir.Expr:
    label, operand = arguments(form, ":name value", 2, 2)
    name, span = _word(label), form.span
    value = cx.unit.check(cx, operand, True)  # it may be a place, so it goes in no temporary
    type_ = VOID if value is None else value.type
    if value is not None and isinstance(type_, Scalar | Complex) and name in ("real", "imag"):
        return part_of(cx, value, name, span)
    if value is not None and (found := objects.attribute(cx, value, name, span)):
        return found
    if value is not None and isinstance(type_, Array | FixedArray):
        if name == "ndim":
            return literal(cx, type_.rank, span)
        if name == "size":
            extents = [_extent(cx, value, axis, span) for axis in range(type_.rank)]
            return reduce(lambda x, y: apply(cx, "*", (x, y), span), extents)
    if value is not None and (found := attribute(cx, name, value, span)):
        return found
    raise objects.no_attribute(value or compounds.static(None, span), name, span)


def _field_name(struct: Struct, name: str) -> str:
    return name if name in dict(struct.fields) else name.replace("_", "-")


@rule("%construct")
def _construct(cx: Context, form: List, wanted: bool) -> ir.Expr:
    label, *operands = arguments(form, ":type value...", 1)
    struct = named_type(_word(label), cx.home, cx.real)
    if not isinstance(struct, Struct):
        raise CompileError(f"{_word(label)} is not a struct or a vector", form.span)
    fields, members = [name for name, _ in struct.fields], dict(struct.fields)
    if operands and isinstance(operands[0], Symbol) and operands[0].is_keyword:
        given, operands = [_field_name(struct, _word(x)) for x in operands[::2]], operands[1::2]
    elif isinstance(struct, Vector | Complex) and len(operands) == 1:
        return names.construct(cx, struct, List((label, *operands), form.span))
    else:
        given = fields
    if len(operands) != len(fields) or sorted(given) != sorted(fields):
        raise CompileError(f"{struct} takes one value for each of {', '.join(fields)}", form.span)
    values = {
        name: cx.narrowed(value, members[name], f"the {name} of {a(struct)}", value.span)
        for name, value in zip(given, cx.values(operands), strict=True)
    }
    return ir.Make(struct, tuple([values[name] for name in fields]), form.span)


def _extent(cx: Context, array: ir.Expr, axis: int, span: Span) -> ir.Expr:
    return operate(cx, "array-dimension", [array, literal(cx, axis, span)], span)


@rule("%shape")
def _shape(outer: Context, form: List, wanted: bool) -> ir.Expr:
    cx = python_context(outer, form)
    operand, axis, *expected = arguments(form, "array axis [rank]", 2, 3)
    array = cx.value(operand)
    type_ = array.type
    if not (isinstance(type_, Vector | Pointer) or hasattr(type_, "rank")):
        shape = List((Symbol("%field"), Symbol(":shape"), Evaluated(array)), form.span)
        return cx.value(List((Symbol("aref"), shape, axis), form.span))
    rank = len(type_.shape) if isinstance(type_, Vector) else getattr(type_, "rank", 1)
    if expected and (count := constant_integer(cx, expected[0], "the rank", 0)) != rank:
        raise CompileError(f"this shape has {rank} values, not {count}", form.span)
    position = constant_integer(cx, axis, "the axis", -rank, rank - 1)
    return _extent(cx, array, position % rank, form.span)


def _range_integer(cx: Context, value: ir.Expr, span: Span) -> ir.Expr:
    if not is_integer(value.type):
        raise CompileError(f"a range takes integers, not {a(value.type)}", span)
    return convert(cx, value, LONG)


@rule("%bound")
def _bound(cx: Context, form: List, wanted: bool) -> ir.Expr:
    return _range_integer(cx, cx.value(arguments(form, "integer", 1, 1)[0]), form.span)


@rule("%extents")
def _extents(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """What `cu.prange` is given alone: a bound, or a shape, which may have to be of some rank."""
    operand, *rank = arguments(form, "shape [rank]", 1, 2)
    value, span = cx.value(operand), form.span

    def bound(item: ir.Expr) -> ir.Expr:
        return cx.value(List((Symbol("%bound", span), Evaluated(item)), span))

    if isinstance(value.type, Scalar) and not rank:
        return bound(value)
    count = constant_integer(cx, rank[0], "the rank", 0) if rank else None
    return compounds.tuple_of([*map(bound, unpacked(cx, value, count, span))], span)


@rule("%step")
def _step(cx: Context, form: List, wanted: bool) -> ir.Expr:
    step = cx.value(arguments(form, "integer", 1, 1)[0])
    return checked(cx, "/=", step, "the step of a range must not be zero", form.span)


def _longs(cx: Context, form: List, usage: str, most: int) -> list[ir.Expr]:
    return [_range_integer(cx, x, form.span) for x in cx.values(arguments(form, usage, 3, most))]


@rule("%passes")
def _passes(cx: Context, form: List, wanted: bool) -> ir.Expr:
    return counts.passes(*_longs(cx, form, "start stop step", 3))


@rule("%check-counter")
def _check_counter(cx: Context, form: List, wanted: bool) -> None:
    """Fails a serial loop whose counter would wrap: before it starts, or else in the last pass."""
    start, stop, step, *index = _longs(cx, form, "start stop step [index]", 4)
    is_safe = counts.can_step(index[0], step) if index else counts.stops_in_time(start, stop, step)
    message = (
        "a range ends within one step of the limit of an int64; "
        "bring its stop closer, or loop over the number of its passes"
    )
    cx.emit(
        ir.Assert(builder.any_of(counts.never_gets_far(start, step), is_safe), message, form.span)
    )


@rule("%numbers")
def _numbers(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    """A `%table` of Python's floats, which take the precision of what they meet."""
    table = RULES["%table"](cx, form, wanted)
    assert isinstance(table, ir.Table)
    cx.weak[table] = [max(filter(isfinite, table.values), key=abs, default=1.0)]
    return table


def _operands(cx: Context, form: List, least: int, most: int | None) -> list[ir.Expr]:
    operands = [x for x in form.items[1:] if not (isinstance(x, Symbol) and x.is_keyword)]
    if len(operands) < least or len(operands) > (most or len(operands)):
        count = f"{least}{'' if most else ' or more'} number{'s' * (least > 1)}"
        raise CompileError(f"in a kernel this takes {count}", form.span)
    values = [counted(cx, value) for value in cx.values(operands)]
    for value in values:
        is_complex = isinstance(value.type, Complex)
        if not (is_number(value.type) or (is_complex and head_of(form) == "%power")):
            raise CompileError(
                f"expected a {'real ' * is_complex}number, not {a(value.type)}", value.span
            )
    return values


def _widened(cx: Context, value: ir.Expr) -> ir.Expr:
    """The base of a power or a shift, as a long if it is a Python integer or a narrow one."""
    is_weak = literal_values(cx, value) and value.type == INT
    return widened(cx, value) if is_weak or is_narrow(value.type) else value


@rule("%power")
def _power(cx: Context, form: List, wanted: bool) -> ir.Expr:
    (base, power), span = _operands(cx, form, 2, 2), form.span
    if is_integer(base.type) and is_integer(power.type) and not {base, power} <= cx.literals.keys():
        if isinstance(power, ir.Const) and power.value < 0:
            base = convert(cx, base, DOUBLE)
        else:
            base = _widened(cx, base)
            power = checked(cx, ">=", power, "an integer is raised to a negative power", span)
    return operate(cx, "expt", [base, power], span)


@rule("%shift-left %shift-right")
def _shift(outer: Context, form: List, wanted: bool) -> ir.Expr:
    """As in NumPy, the result's type holds the count too, unless that is a Python int."""
    cx, span = python_context(outer, form), form.span
    value, count = _operands(cx, form, 2, 2)
    name = "shl" if head_of(form) == "%shift-left" else "shr"
    if (folded := exactly(cx, name, (value, count), span)) is not None:
        return folded
    if is_huge(cx, value):
        raise CompileError("this integer does not fit in 64 bits", value.span)
    value = _widened(cx, value)
    if value.type in (INT, UINT) and is_integer(count.type):
        types: set[Any] = cx.types_in(count)
        if value.type == INT:  # an argument may be either; the exact result then suits both
            types |= {var.type for var in variables_used(count) if var in cx.parameters} & {LONG}
        if not all(value.type.holds(type_) for type_ in types if is_integer(type_)):
            value = widened(cx, value)
    return apply(cx, name, [value, count], span, "a shift")


lift("%power %shift-left %shift-right")


@rule("%whole")
def _whole(cx: Context, form: List, wanted: bool) -> ir.Expr:
    (value,) = _operands(cx, form, 1, 1)
    if is_integer(value.type) or is_huge(cx, value):
        return value
    if (rounding := _word(form[1])) not in ("floor", "ceiling", "truncate", "round"):
        raise CompileError(f"{rounding} is not a way to round", form.span)
    return converted(cx, apply(cx, f"f{rounding}", [value], form.span), LONG, form.span)


@rule("%least %greatest %fold-min %fold-max")
def _extreme(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """Python keeps the earlier operand unless the later one beats it, which decides for a NaN."""
    (result, *rest), span, head = _operands(cx, form, 2, None), form.span, head_of(form)
    name, beats = ("min", "<") if head in ("%least", "%fold-min") else ("max", ">")
    for value in rest:
        shared = common_type(cx, [result, value])
        both_literal = all(x in cx.literals and not isnan(cx.literals[x]) for x in (result, value))
        if both_literal:
            best = (min if name == "min" else max)(cx.literals[result], cx.literals[value])
            is_whole = all(isinstance(cx.literals[x], int) for x in (result, value))
            result = literal(cx, best if is_whole else float(best), span)
        elif shared.is_integer or head.startswith("%fold"):
            result = apply(cx, builder.reducer(name, shared), [result, value], span)
        else:
            result, value = [cx.share(convert(cx, x, shared)) for x in (result, value)]
            result = select(cx, apply(cx, beats, [value, result], span), value, result, span)
    return result


@rule("%print")
def _print(cx: Context, form: List, wanted: bool) -> None:
    """A keyword among the operands is the format of the next value."""
    text, specification, operands = "", "", list[Form]()
    pending = list(form.items[:0:-1])
    while pending:
        item = pending.pop()
        if isinstance(item, Evaluated | List) or (isinstance(item, Symbol) and not item.is_keyword):
            item = Evaluated(_held(cx, cx.value(item)))
            if (pieces := objects.pieces(cx, item.value)) is not None:
                pending += pieces[::-1]
                continue
        if item == Symbol(":none"):
            text += "None"
        elif isinstance(item, String):
            text += item.value.replace("%", "%%")
        elif isinstance(item, Symbol) and item.is_keyword:
            specification = _word(item)
            if not re.fullmatch(r"[+ 0]*[0-9]*(\.[0-9]+)?[dxXoeEfFgG]", specification):
                raise CompileError(
                    f"a kernel cannot print in the format {specification}", item.span
                )
        elif isinstance((value := cx.value(item)).type, Complex):
            each = specification.lstrip("+ ") or "g"
            if each[0].isdigit():
                raise CompileError("a kernel cannot print a complex number in a width", item.span)
            text += f"%{specification}%+{each}j" if specification else "(%g%+gj)"
            operands += [Evaluated(part_of(cx, value, x, item.span)) for x in ("real", "imag")]
            specification = ""
        else:
            shape = value.type.shape if isinstance(value.type, Vector) else ()
            parts = unpack(cx, value).items if shape else [value]
            is_whole = is_integer(parts[0].type) or parts[0].type == BOOL
            if is_whole and specification[-1:].lower() in ("e", "f", "g"):
                parts = [convert(cx, part, DOUBLE) for part in parts]
            shown = "%" + (specification or ("d" if is_whole else "g"))
            for size, gap in zip(shape[::-1], (" ", "\n "), strict=False):
                shown = f"[{gap.join([shown] * size)}]"
            text += shown
            operands += map(Evaluated, parts)
            specification = ""
    RULES["printf"](cx, List((form[0], String(text + "\n"), *operands), form.span), False)
