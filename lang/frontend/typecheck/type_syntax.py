"""From the forms that name types to types."""

from __future__ import annotations

import math
import re
import weakref

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.definitions import Definition, Definitions
from clcuda.lang.frontend.syntax.forms import Form, List, Number, String, Symbol, head_of, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments, distinct, name_of, parts, suggestion
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.syntax.signatures import AUTO, CONST, Parameter, signature
from clcuda.lang.frontend.typecheck.compounds import Object
from clcuda.lang.ir.types import (
    FLOAT,
    NAMED,
    SCALARS,
    VOID,
    Array,
    Numeric,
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
        if reached is None and _is_object(definition, 0):
            message = f"{name} has a generic field or refers to an array, so cannot be stored"
            raise CompileError(message, definition.form.span)
        return struct_type(definition, reached)
    if match := _SHAPED_NAME.fullmatch(name):
        element, shape = named_type(match[2], home, real), [*map(int, match[3].split("-")[1:])]
        if isinstance(element, Numeric) and math.prod(shape) <= limits.VECTOR_ELEMENTS:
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
    if not isinstance(element, Numeric):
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


class _Home(weakref.ref[Definitions]):
    """Where a struct's methods are. The type may outlive them, in a cache or in a pickle."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()


def home_of(type_: Struct | Object) -> Definitions | None:
    if isinstance(type_, Object):
        return type_.definition.home
    home: _Home | None = vars(type_).get("home")
    return home() if home else None


def slots_of(definition: Definition) -> list[Parameter]:
    """The fields of a `defstruct`, each with its type and any default."""
    rows = [slot for slot in definition.form.items[2:] if not isinstance(slot, String)]
    slots = []
    for field, type_, *default in [parts(row, "(field type)", 2, 3) for row in rows]:
        if isinstance(field, Symbol) and field.key in ("t", "nil"):  # reserved only as variables
            name = field
        else:
            name = name_of(field, "a field")
        slots.append(Parameter(name, type_, next(iter(default), None), ""))
    distinct([Symbol(slot.name.name, slot.name.span) for slot in slots])
    return slots


def _is_object(definition: Definition, depth: int) -> bool:
    types = [slot.type for slot in slots_of(definition)] if depth <= limits.TYPE_NESTING else []
    return any(
        head_of(x) == "array" or _is_pointer(x) or is_open(x, definition.home, depth + 1)
        for x in types
    )


def _is_pointer(form: Form) -> bool:
    return isinstance(form, Symbol) and form.key.endswith("*")


def object_type(form: Form, home: Definitions, depth: int = 0) -> Object | None:
    """The struct that `form` names, if it has a generic field or refers to an array."""
    found = home.resolve("type", form) if isinstance(form, Symbol) else None
    if found is None or not _is_object(found, depth):
        return None
    return Object(found.name, tuple([slot.name.name for slot in slots_of(found)]), found)


def is_open(form: Form, home: Definitions, depth: int = 0) -> bool:
    """Whether values of several types fit `form`, or it is no type of the IR."""
    if isinstance(form, List):
        is_array = head_of(form) == "array" and len(form) > 1
        return head_of(form) == "tuple" or (is_array and is_symbol(form[1], AUTO))
    return is_symbol(form, AUTO, CONST) or object_type(form, home, depth) is not None


def is_generic(definition: Definition) -> bool:
    """Whether a function is specialised for each of its calls."""
    types = [each.type for each in signature(definition.form)]
    return any(is_open(type_, definition.home) for type_ in (definition.form[2][0], *types))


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
    fields = []
    for field, type_form, *_ in slots_of(definition):
        member = parse_type(type_form, definition.home, FLOAT, reached)
        if not isinstance(member, Scalar | Struct) or mentions_real(type_form):
            hint = "a field is a scalar, a vector or another struct, of one fixed precision"
            raise CompileError(f"a field cannot be {brief(type_form)}", type_form.span, hint)
        fields.append((field.name, member))
    if not fields:
        raise CompileError(f"the struct {name} has no fields", span)
    result = reached[definition] = Struct(name, tuple(fields))
    vars(result)["home"] = _Home(definition.home)
    if result.size > limits.STRUCT_BYTES:
        message = f"{name} takes {result.size:,} bytes, over the limit of {limits.STRUCT_BYTES:,}"
        raise CompileError(message, span)
    return result
