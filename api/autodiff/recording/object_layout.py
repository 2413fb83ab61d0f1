"""The fields of CPython's objects and types that a tape changes in place, in order to see reads."""

from __future__ import annotations

import ctypes
from typing import Any

_WORD = ctypes.sizeof(ctypes.c_void_p)
_TYPE_FIELD = object.__basicsize__ - _WORD  # the header's last word
ALLOWS_SUBCLASSES, HAS_VECTORCALL, TAKES_SELF_FIRST = 1 << 10, 1 << 11, 1 << 17
GET_BUFFER, SET_ITEM, CALL, INITIALISE = 1, 3, 50, 60  # the numbers of a type's slots
_MAPPING_FIELD, _FLAGS_FIELD = 14 * _WORD, 21 * _WORD  # of a type
_SLOT_FIELDS = {SET_ITEM: 2 * _WORD, CALL: 16 * _WORD, INITIALISE: 37 * _WORD}

_word_at = ctypes.c_size_t.from_address
# Each instance of a class holds a reference to it.
keep = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
function_in_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)


def require(is_as_expected: bool) -> None:
    if not is_as_expected:
        raise RuntimeError("this version of Python or NumPy does not let a tape watch arrays")


def type_field(instance: object) -> ctypes.c_size_t:
    return _word_at(id(instance) + _TYPE_FIELD)


def set_type(instance: object, type_: type) -> None:
    _word_at(id(instance) + _TYPE_FIELD).value = id(type_)


def flags_of(type_: type) -> ctypes.c_ulong:
    field = ctypes.c_ulong.from_address(id(type_) + _FLAGS_FIELD)
    require(field.value == type_.__flags__)
    return field


def slot_of(type_: type, slot: int) -> ctypes.c_size_t:
    """The field that holds one of the methods that the type has."""
    table = _word_at(id(type_) + _MAPPING_FIELD).value if slot == SET_ITEM else id(type_)
    field = _word_at(table + _SLOT_FIELDS[slot])
    require(field.value == function_in_slot(type_, slot))
    return field


def forced_subclass(base: type, members: dict[str, Any]) -> type:
    """A subclass with the layout and the name of a built-in type that allows none."""
    kept = {name: vars(base)[name] for name in ("__doc__", "__module__") if name in vars(base)}
    flags = flags_of(base)
    flags.value |= ALLOWS_SUBCLASSES
    try:
        return type(base.__name__, (base,), {**kept, "__slots__": (), **members})
    finally:
        flags.value &= ~ALLOWS_SUBCLASSES
