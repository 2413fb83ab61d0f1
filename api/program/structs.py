"""What `defstruct` makes of a class, and how its values behave on the host.

A struct of numbers, vectors and such structs has a layout in memory, and serves as a NumPy dtype.
One with a generic field, or with a field that refers to an array, stays an ordinary class.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import cached_property
from types import FunctionType
from typing import Any, Generic, NamedTuple

import numpy as np

from clcuda.api.memory.dtypes import VectorValue, dtype_of, require_writable
from clcuda.api.program.vector_types import DtypeLike
from clcuda.lang import pickles
from clcuda.lang.ir.types import Scalar, Struct, Vector

_KEY = "__clcuda_struct__"
_NOT_MEMBERS = ("__dict__", "__weakref__", "__slots__", "__orig_bases__", "__parameters__")
_HOST_METHODS = ("__repr__", "__str__", "__del__", "__reduce__", "__getstate__", "__setstate__")


class Declared(NamedTuple):
    """A class as the user wrote it. A property is the methods `%get-name` and `%set-name`."""

    name: str
    fields: dict[str, Any]
    defaults: dict[str, Any]
    methods: dict[str, FunctionType]


def declared(kind: Any) -> Declared | None:
    """Of what `defstruct` returned, or of the type of one of its values."""
    kind = kind.record if isinstance(kind, StructType) else kind
    return getattr(kind, _KEY, None) if isinstance(kind, type) else None


def declaration(definition: type, name: str, fields: dict[str, Any]) -> Declared:
    if not fields or not set(definition.__bases__) <= {object, Generic}:
        message = "needs annotated fields, and can have no base class"
        raise TypeError(f"the struct {definition.__name__} {message}")
    members, methods = vars(definition), dict[str, Any]()
    for key, member in members.items():
        if isinstance(member, property):
            methods |= {f"%get-{key}": member.fget, f"%set-{key}": member.fset}
        elif isinstance(member, staticmethod):
            methods[f"%static-{key}"] = member.__func__
        elif key not in fields and key not in _HOST_METHODS and not key.startswith("__annotate"):
            methods[key] = member
    methods = {key: x for key, x in methods.items() if isinstance(x, FunctionType)}
    return Declared(name, fields, {key: members[key] for key in fields if key in members}, methods)


def object_class(definition: type, found: Declared) -> type:
    """The class itself, with the `__init__` and the `__repr__` of a dataclass if it has none."""
    has_init = "__init__" in vars(definition)
    made: type = dataclasses.dataclass(eq=False, init=not has_init)(definition)
    setattr(made, _KEY, found)
    return made


def stored_struct(definition: type, found: Declared, type_: Struct) -> StructType:
    members = {key: x for key, x in vars(definition).items() if key not in _NOT_MEMBERS}
    members |= {name: _field(name, member) for name, member in type_.fields}
    members |= {_KEY: found, "__qualname__": f"{definition.__qualname__}.record", "_type": type_}
    members.pop("__init__", None)
    members.setdefault("__repr__", _shown)
    members.setdefault("__str__", members["__repr__"])
    return StructType(type(definition.__name__, (np.void,), members))


class StructType(DtypeLike):
    """Serves wherever NumPy takes a dtype, and makes values, which are NumPy's records."""

    def __init__(self, record: type) -> None:
        self.record = record

    @property
    def kernel_type(self) -> Struct:
        type_: Struct = vars(self.record)["_type"]
        return type_

    @cached_property
    def _record_dtype(self) -> np.dtype[Any]:
        members = self._declared.fields.items()
        own = {n: x._record_dtype for n, x in members if isinstance(x, StructType) and x.has_code}
        return np.dtype((self.record, _aligned(dtype_of(self.kernel_type), own)))

    @cached_property
    def dtype(self) -> np.dtype[Any]:  # type: ignore[override]
        """It names the class only if that has code, since a pickled array then needs the class."""
        return self._record_dtype if self.has_code else dtype_of(self.kernel_type)

    @property
    def has_code(self) -> bool:
        found = self._declared
        inner = [x.has_code for x in found.fields.values() if isinstance(x, StructType)]
        return bool(found.methods or found.defaults or any(inner))

    @property
    def _declared(self) -> Declared:
        found: Declared = getattr(self.record, _KEY)
        return found

    def __call__(self, *values: Any, **named: Any) -> Any:
        made, found = np.zeros(1, self._record_dtype)[0], self._declared
        if "__init__" in found.methods:
            found.methods["__init__"](made, *values, **named)
            return made
        given = dict(zip(found.fields, values, strict=False))
        fields = found.defaults | given | named
        if len(given) < len(values) or given.keys() & named or fields.keys() != found.fields.keys():
            raise TypeError(f"{self!r} takes one value for each of {', '.join(found.fields)}")
        for name, value in fields.items():
            setattr(made, name, value)
        return made

    def __getattr__(self, name: str) -> Any:
        if name == "record" or (name.startswith("_") and name not in ("__name__", "__qualname__")):
            raise AttributeError(name)
        is_own = name.startswith("_") or name in vars(self.record)
        is_field = name in self._declared.fields
        return getattr(self.record if is_own and not is_field else self.dtype, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not self.has_code:
            return self.dtype.__reduce__()
        return pickles.call, ("api", "StructType", self.record)

    def __repr__(self) -> str:
        return self.record.__name__


def _aligned(plain: np.dtype[Any], own: dict[str, np.dtype[Any]]) -> np.dtype[Any]:
    """Without this flag, `np.array` of a list of records drops their padding and their class."""
    if not (names := plain.names):
        return plain
    formats = [own[name] if name in own else _aligned(plain[name], {}) for name in names]
    offsets = [plain.fields[name][1] for name in names]  # type: ignore[index]
    layout: Any = {"names": names, "formats": formats, "offsets": offsets}
    layout["itemsize"] = plain.itemsize
    aligned: np.dtype[Any] = np.dtype(layout, align=True)
    return aligned


def _field(name: str, member: Scalar | Struct) -> property:
    """A vector is an array that shares the record's memory, as a struct within it does."""

    def get(record: Any) -> Any:
        if isinstance(member, Vector):
            elements = np.asarray(record)[name].reshape(1).view(dtype_of(member.element))
            return elements[: member.count].reshape(member.shape).view(VectorValue)
        inner = getattr(record, _KEY).fields[name]
        value = np.void.__getitem__(record, name)
        return value.view(inner._record_dtype) if isinstance(inner, StructType) else value

    def put(record: Any, value: Any) -> None:
        require_writable(record)
        if isinstance(member, Vector) and not isinstance(value, np.void):
            get(record)[...] = value
        else:
            np.asarray(record)[name] = value

    getter: Callable[[Any], Any] = get
    return property(getter, put)


def _shown(record: Any) -> str:
    fields = (f"{name}={getattr(record, name)}" for name in getattr(record, _KEY).fields)
    return f"{type(record).__name__}({', '.join(fields)})"
