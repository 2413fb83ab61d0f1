"""Structs with methods, and objects: the structs that have generic fields or refer to arrays."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.expander import Scope
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.syntax.signatures import AUTO, CONST, Parameter, signature
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.compounds import Object
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, a, rule
from clcuda.lang.frontend.typecheck.conversions import coerce, literal
from clcuda.lang.frontend.typecheck.generic.functions import (
    Keywords,
    call_arguments,
    call_definition,
    call_value,
    in_order,
    method,
)
from clcuda.lang.frontend.typecheck.generic.inlining import conformed, inline
from clcuda.lang.frontend.typecheck.type_syntax import home_of, object_type, slots_of, struct_type
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import LONG, Array, Complex, FixedArray, Pointer, Struct, Vector
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

_UNSET = compounds.Compound()  # the type of a field that `__init__` has yet to assign


def field_names(value: ir.Expr) -> list[str]:
    kind = value.type
    if isinstance(kind, Object | compounds.Tuple):
        return list(kind.names)
    return [name for name, _ in kind.fields] if isinstance(kind, Struct) else []


def position_of(value: ir.Expr, name: str) -> int | None:
    names = field_names(value)
    spellings = [x for x in (name, name.replace("_", "-"), name.replace("-", "_")) if x in names]
    return names.index(spellings[0]) if spellings else None


def attribute(cx: Context, value: ir.Expr, name: str, span: Span) -> ir.Expr | None:
    """A field, a property, or an array's shape or type; None if `value` has no such thing."""
    kind = value.type
    if (position := position_of(value, name)) is not None:
        if isinstance(kind, Struct):
            return builder.field(value, kind.fields[position][0], span)
        part = compounds.parts_of(value)[position]
        if part.type == _UNSET:
            raise CompileError(f"the field {name} is read before it is assigned", span)
        return cx.current(part)
    if (getter := method(cx, value, f"%get-{name}")) is not None:
        return call_definition(cx, getter, [value], {}, True, span)
    if name == "shape" and (
        isinstance(kind, Array) or (isinstance(kind, FixedArray) and kind.shape)
    ):
        sizes: list[ir.Expr] = [ir.Dimension(LONG, value, n, span) for n in range(kind.rank)]
        if isinstance(kind, FixedArray):
            sizes = [literal(cx, size, span) for size in kind.shape]
        return compounds.tuple_of(sizes, span)
    if name == "dtype" and isinstance(kind, Array | FixedArray | Pointer):
        return compounds.static(kind.element, span)
    if name == "type" and compounds.static_value(value, None):  # as in x.dtype.type(1)
        return value
    found = (each(cx, value, name, span) for each in compounds.ATTRIBUTES)
    return next(filter(None, found), None)


def no_attribute(value: ir.Expr, name: str, span: Span) -> CompileError:
    names = field_names(value)
    is_numbered = isinstance(value.type, Vector) and names[0] != "x"
    hint = f"it has {', '.join(names)}" if names and not is_numbered else ""
    message = f"{a(value.type)} has no attribute {name} that a kernel can use"
    return CompileError(message, span, hint)


def call_member(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Keywords, wanted: bool, span: Span
) -> ir.Expr | None:
    """A method of the first value, or the function that one of its fields holds."""
    owner = values[0]
    if (found := method(cx, owner, name)) is not None:
        return call_definition(cx, found, values, keywords, wanted, span)
    if (found := method(cx, owner, f"%static-{name}")) is not None:
        return call_definition(cx, found, values[1:], keywords, wanted, span)
    for built_in in compounds.METHODS:
        if (result := built_in(cx, name, values, keywords, span)) is not None:
            return result
    if (member := attribute(cx, owner, name, span)) is None:
        raise no_attribute(owner, name, span)
    if not (cx.is_python or values[1:] or keywords):
        return member
    return call_value(cx, member, values[1:], keywords, wanted, span)


@rule("%method")
def _method(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    label, *forms = arguments(form, ":name value argument...", 2)
    name = getattr(label, "key", "").removeprefix(":")
    given = call_arguments(cx, forms, by_reference=True, positional=1)
    return call_member(cx, name, *given, wanted, form.span)


def lisp_member(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    """`(.name value argument...)`: a field or a method."""
    forms = arguments(form, "value argument...", 1)
    given = call_arguments(cx, forms, by_reference=True, positional=1)
    return call_member(cx, form[0].key[1:], *given, wanted, form.span)


def _member(cx: Context, kind: Object, position: int, value: ir.Expr, is_own: bool) -> ir.Expr:
    """What stands for a field. The fields of an object that is the kernel's own are variables."""
    slot, home = slots_of(kind.definition)[position], kind.definition.home
    with cx.entered(cx.environment._replace(home=home, variables=Scope())):
        what = f"the {slot.name.name} of {a(kind)}"
        value = conformed(cx, value, slot.type, what, cx.is_python)
    if not is_own or is_symbol(slot.type, CONST):
        return value
    return cx.cell(slot.name.name, value, is_generic=is_symbol(slot.type, AUTO))


def make(
    cx: Context, kind: Struct | Object, values: Sequence[ir.Expr], keywords: Keywords, span: Span
) -> ir.Expr:
    """A struct, from the arguments of its `__init__` or else from those of its fields."""
    blank: ir.Expr
    if isinstance(kind, Object):
        blank = ir.Make(kind, (ir.Make(_UNSET, ()),) * len(kind.names), span)
    else:
        blank = builder.zero(kind, span)
    if (init := method(cx, blank, "__init__")) is not None:
        parameters = signature(init.form)
        given = in_order(cx, kind.name, parameters, init.home, [blank, *values], keywords, span)
        made = inline(cx, cx.unit.code(init), given, True, span, constructs=True)
        assert made is not None
        for name, part in zip(field_names(made), getattr(made, "fields", ()), strict=False):
            if part.type == _UNSET:
                raise CompileError(f"{init.name} does not assign the field {name}", span)
        return made
    if isinstance(kind, Object):
        slots, home = slots_of(kind.definition), kind.definition.home
        given = in_order(cx, kind.name, slots, home, values, keywords, span)
        return ir.Make(kind, tuple([_member(cx, kind, *x, True) for x in enumerate(given)]), span)
    home = home_of(kind) or cx.home
    slots = [Parameter(Symbol(name), Symbol(str(x)), None, "") for name, x in kind.fields]
    if (definition := home.find("type", kind.name)) is not None:
        slots = slots_of(definition)
    given = in_order(cx, kind.name, slots, home, values, keywords, span)
    fields = []
    for value, (name, member) in zip(given, kind.fields, strict=True):
        what = f"the {name} of {a(kind)}"
        value = cx.narrowed(value, member, what, value.span) if cx.is_python else value
        fields.append(coerce(cx, value, member, what))
    return ir.Make(kind, tuple(fields), span)


@rule("%make")
def _make(cx: Context, form: List, wanted: bool) -> ir.Expr:
    forms = arguments(form, "type argument...", 1)
    (type_, *values), keywords = call_arguments(cx, forms, positional=1)
    if not isinstance(kind := compounds.static_value(type_), Struct | Object):
        raise CompileError(f"expected a struct, not {a(type_.type)}", form.span)
    return make(cx, kind, values, keywords, form.span)


@rule("%object")
def _object(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """An object that a launch was given, from its fields."""
    name, *forms = arguments(form, "type field...", 1)
    kind, values = object_type(name, cx.home), call_arguments(cx, forms)[0]
    if kind is None or len(kind.names) != len(values):
        raise CompileError(f"{name} is not a struct with {len(values)} fields", form.span)
    return ir.Make(
        kind, tuple([_member(cx, kind, *x, False) for x in enumerate(values)]), form.span
    )


def lisp_object(cx: Context, head: Symbol, form: List) -> ir.Expr | None:
    """The constructor or an accessor of an object, or the constructor of a struct with a method."""
    home = head.home or cx.home
    for name in (head.key, head.key.removeprefix("make-")):
        kind = object_type(Symbol(name), home)
        found = None if kind else home.find("type", name)
        if found and (
            home.find("function", f"{name}.__init__") or any(x.default for x in slots_of(found))
        ):
            return make(cx, struct_type(found), *call_arguments(cx, form.items[1:]), form.span)
        if kind is not None:
            return make(cx, kind, *call_arguments(cx, form.items[1:]), form.span)
    for cut in [n for n, character in enumerate(head.key[:200]) if character == "-"]:
        kind, field = object_type(Symbol(head.key[:cut]), home), head.key[cut + 1 :]
        if kind is not None and field in kind.names:
            value = cx.value(arguments(form, kind.name, 1, 1)[0])
            if value.type != kind:
                raise CompileError(f"{head.name} takes {a(kind)}, not {a(value.type)}", form.span)
            return attribute(cx, value, field, form.span)
    return None


def initialise(cx: Context, owner: Form, name: str, value: ir.Expr, span: Span) -> bool:
    """Gives a field its first value, if `owner` is the `self` of an `__init__` and it has none."""
    var = cx.variables.find(owner) if isinstance(owner, Symbol) else None
    whole = cx.bound.get(var) if var else None
    position = position_of(whole, name) if whole else None
    if var is None or whole is None or position is None or not isinstance(whole.type, Object):
        return False
    parts = list(compounds.parts_of(whole))
    if parts[position].type != _UNSET:
        return False
    assert isinstance(owner, Symbol)
    if (slot := cx.slots.find(owner)) is None or slot.block is not cx.out:
        message = f"the field {name} gets its first value in a branch or a loop"
        raise CompileError(message, span, "assign it before that")
    parts[position] = _member(cx, whole.type, position, value, True)
    cx.bound[var] = replace(whole, fields=tuple(parts))
    return True


def key_of(cx: Context, indices: Sequence[Form], span: Span) -> ir.Expr:
    """What `__getitem__` is given: one index, or a tuple of several."""
    values = call_arguments(cx, indices, by_reference=False)[0]
    return values[0] if len(values) == 1 else compounds.tuple_of(values, span)


def pieces(cx: Context, value: ir.Expr) -> list[Form] | None:
    """The text and the numbers that Python prints for a tuple, a struct or a constant."""
    kind, listed = value.type, list[Form]()
    if isinstance(kind, compounds.Static):
        return [String(str(getattr(kind.value, "dtype", kind.value)))]
    if isinstance(kind, Array | FixedArray) or hasattr(kind, "rank"):
        return None
    if (items := compounds.items(value)) is not None:
        for item in items:
            is_text = isinstance(text := compounds.static_value(item), str)
            listed += String(repr(text)) if is_text else Evaluated(item), String(", ")
        if compounds.is_list(value):
            return [String("["), *listed[:-1], String("]")]
        return [String("("), *listed[:-1], String(",)" if len(items) == 1 else ")")]
    if not isinstance(kind, Struct | Object) or isinstance(kind, Vector | Complex):
        return None
    for name in field_names(value):
        field = attribute(cx, value, name, value.span)
        assert field is not None
        shown = String("...") if hasattr(field.type, "rank") else Evaluated(field)
        listed += String(f"{name}="), shown, String(", ")
    title = attribute(cx, value, "__name__", value.span)
    return [
        String(f"{compounds.static_value(title) if title else kind}("),
        *listed[:-1],
        String(")"),
    ]
