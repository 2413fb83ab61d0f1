"""From the forms that name types to types."""

from __future__ import annotations

import math
import re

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
    Vector,
    complex_of,
    vector,
)

REAL_NAMES = ("real", "real2", "real3", "real4", "real-complex")
# One symbol for `(vector long 3)` or `(matrix real 3 3)`, which can then be called or starred.
_SHAPED_NAME = re.compile(r"(?:vector|(matrix))-(\w+)((?(1)-[1-9][0-9]{0,2})-[1-9][0-9]{0,2})")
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
    if name == "real-complex":
        return complex_of(real)
    if name in REAL_NAMES:
        return real if name == "real" else vector(real, int(name[-1]))
    if definition := home.find("type", name):
        return struct_type(definition, reached)
    if match := _SHAPED_NAME.fullmatch(name):
        element, shape = named_type(match[2], home, real), [*map(int, match[3].split("-")[1:])]
        if isinstance(element, Scalar) and math.prod(shape) <= limits.VECTOR_ELEMENTS:
            return vector(element, *shape)
    return None


def parse_type(
    form: Form, home: Definitions, real: Scalar = FLOAT, reached: _Reached | None = None
) -> Type:
    if isinstance(form, List) and head_of(form) == "array":
        return _array(form, home, real, reached)
    if isinstance(form, List) and head_of(form) in ("vector", "matrix"):
        return _vector(form, home, real)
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


def _vector(form: List, home: Definitions, real: Scalar) -> Vector:
    usage, count = ("type n", 2) if head_of(form) == "vector" else ("type rows columns", 3)
    element_form, *sizes = arguments(form, usage, count, count)
    element = parse_type(element_form, home, real)
    if not isinstance(element, Scalar):
        raise CompileError(f"a {form[0]} cannot hold {element}", element_form.span)
    shape = [n.value if isinstance(n, Number) and isinstance(n.value, int) else 0 for n in sizes]
    if min(shape) < 1 or math.prod(shape) > limits.VECTOR_ELEMENTS:
        message = f"a {form[0]} has sizes that are integers, and 1 to {limits.VECTOR_ELEMENTS}"
        raise CompileError(f"{message} elements", form.span)
    return vector(element, *shape)


def is_real_name(name: str) -> bool:
    return name in REAL_NAMES or name.startswith(("vector-real-", "matrix-real-"))


def mentions_real(form: Form) -> bool:
    """Whether a type, or the head of a call, is built on `real`."""
    if isinstance(form, List) and head_of(form) in ("array", "vector", "matrix") and len(form) > 1:
        return mentions_real(form[1])
    return isinstance(form, Symbol) and is_real_name(form.key.rstrip("*"))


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
