"""From the forms that name types to types."""

from __future__ import annotations

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.definitions import Definition, Definitions
from clcuda.lang.frontend.syntax.forms import Form, List, Number, String, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import arguments, distinct, name_of, parts, suggestion
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.ir.types import (
    FLOAT,
    NAMED,
    SCALARS,
    VOID,
    Array,
    Pointer,
    Scalar,
    Storable,
    Struct,
    Type,
    vector,
)

REAL_NAMES = ("real", "real2", "real3", "real4")
_FOREIGN_NAMES = {
    **{scalar.dtype: scalar.name for scalar in SCALARS},
    "char": "int8", "short": "int16", "unsigned": "uint",
    "integer": "int", "single-float": "float", "double-float": "double", "boolean": "bool",
}  # fmt: skip
# The structs that one type has reached: None for one whose fields are still being read.
_Reached = dict[Definition, Struct | None]


def named_type(
    name: str, home: Definitions, real: Scalar, reached: _Reached | None = None
) -> Scalar | Struct | None:
    if name in NAMED:
        return NAMED[name]
    if name in REAL_NAMES:
        return real if name == "real" else vector(real, int(name[-1]))
    definition = home.find("type", name)
    return None if definition is None else struct_type(definition, reached)


def parse_type(
    form: Form, home: Definitions, real: Scalar = FLOAT, reached: _Reached | None = None
) -> Type:
    if isinstance(form, List) and head_of(form) == "array":
        return _array(form, home, real, reached)
    if not isinstance(form, Symbol):
        hint = "a type looks like float, float* or (array float 2)"
        raise CompileError(f"{brief(form)} is not a type", form.span, hint)
    if form.key == "void":
        return VOID
    name = form.key.rstrip("*")
    stars = len(form.key) - len(name)
    result: Storable | None = named_type(name, form.home or home, real, reached)
    if result is None:
        known = [*NAMED, *REAL_NAMES, *home.names("type")]
        hint = (
            f"write {_FOREIGN_NAMES[name]}" if name in _FOREIGN_NAMES else suggestion(name, known)
        )
        raise CompileError(f"unknown type {brief(form)}", form.span, hint)
    if stars > limits.TYPE_NESTING:
        raise CompileError(f"pointers nest past the limit of {limits.TYPE_NESTING}", form.span)
    for _ in range(stars):
        result = Pointer(result)
    return result


def parse_storable(form: Form, home: Definitions, real: Scalar) -> Storable:
    result = parse_type(form, home, real)
    if not isinstance(result, Storable):
        raise CompileError(f"{result} cannot be stored", form.span)
    return result


def _array(form: List, home: Definitions, real: Scalar, reached: _Reached | None) -> Array:
    element_form, rank = (*arguments(form, "element-type rank", 1, 2), Number(1))[:2]
    element = parse_type(element_form, home, real, reached)
    if not isinstance(element, Scalar | Struct):
        raise CompileError(f"an array cannot hold {element}", element_form.span)
    axes = rank.value if isinstance(rank, Number) else None
    if not isinstance(axes, int) or not 1 <= axes <= limits.ARRAY_RANK:
        raise CompileError(f"the rank must be an integer from 1 to {limits.ARRAY_RANK}", rank.span)
    return Array(element, axes)


def mentions_real(form: Form) -> bool:
    """Whether a type, or the head of a call, is built on `real`."""
    if isinstance(form, List) and head_of(form) == "array" and len(form) > 1:
        form = form[1]
    return isinstance(form, Symbol) and form.key.rstrip("*") in REAL_NAMES


def struct_type(definition: Definition, reached: _Reached | None = None) -> Struct:
    reached = {} if reached is None else reached
    name, span = definition.name, definition.form.span
    if definition in reached:
        known = reached[definition]
        if known is None:
            raise CompileError(f"the struct {name} contains itself", span)
        return known
    if name in NAMED or name in (*REAL_NAMES, "void") or name.endswith("*"):
        raise CompileError(f"{name} already names a built-in type", span)
    if list(reached.values()).count(None) >= limits.TYPE_NESTING:
        raise CompileError(f"structs nest past the limit of {limits.TYPE_NESTING}", span)
    reached[definition] = None
    slots = [slot for slot in definition.form.items[2:] if not isinstance(slot, String)]
    pairs = [parts(slot, "(field type)", 2, 2) for slot in slots]
    names = [name_of(field, "a field") for field, _ in pairs]
    distinct([Symbol(field.name, field.span) for field in names])
    fields = []
    for field, (_, type_form) in zip(names, pairs, strict=True):
        member = parse_type(type_form, definition.home, FLOAT, reached)
        if not isinstance(member, Scalar | Struct) or mentions_real(type_form):
            hint = "a field is a scalar, a vector or another struct, of one fixed precision"
            raise CompileError(f"a field cannot be {brief(type_form)}", type_form.span, hint)
        fields.append((field.name, member))
    if not fields:
        raise CompileError(f"the struct {name} has no fields", span)
    result = reached[definition] = Struct(name, tuple(fields))
    if result.size > limits.STRUCT_BYTES:
        message = f"{name} takes {result.size:,} bytes, over the limit of {limits.STRUCT_BYTES:,}"
        raise CompileError(message, span)
    return result
