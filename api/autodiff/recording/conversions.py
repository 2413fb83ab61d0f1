"""Makes `np.asarray`, `np.array` and their kin report the arrays they get, while a tape is open.

These give a plain array without calling any method of a watched one. Libraries hold them under
names of their own and as keys of dicts, as Numba does. So each stays the same object with the same
hash, and only its type is changed in place, to a subclass that reports its calls.
"""

from __future__ import annotations

import ctypes
import sys
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.watched_arrays import set_type
from clcuda.api.memory.watchers import UNKNOWN, report

_FUNCTIONS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray
_COMPILED_LIBRARIES = ("scipy", "sklearn")  # which convert an array in order to read it unseen
_FLAGS_FIELD = 21 * ctypes.sizeof(ctypes.c_void_p)  # of a type
_ALLOWS_SUBCLASSES = 1 << 10


def _convert(function: Any, /, *args: Any, **options: Any) -> Any:
    result = BuiltinFunctionType.__call__(function, *args, **options)
    if (args and type(args[0]) is np.ndarray) or getattr(result, "dtype", "O") == "O":
        return result
    caller = sys._getframe(0).f_back
    module = str(caller.f_globals.get("__name__")) if caller else ""
    given = [*args[:1], options.get("a"), options.get("object")]
    if not module.startswith("clcuda.") and (arrays := _subclassed_in(given)):
        report(arrays, UNKNOWN if module.startswith(_COMPILED_LIBRARIES) else result)
    return result


def _subclassed_in(items: Any) -> list[Any]:
    """The arrays that may be watched, at any depth. A long list of numbers is passed over in C."""
    kinds = {kind for kind in set(map(type, items)) if issubclass(kind, np.ndarray | list | tuple)}
    found = []
    for item in items if kinds - {np.ndarray} else ():
        if type(item) in (list, tuple):
            found += _subclassed_in(item)
        elif isinstance(item, np.ndarray) and type(item) is not np.ndarray:
            found.append(item)
    return found


def _subclass() -> type:
    flags = ctypes.c_ulong.from_address(id(BuiltinFunctionType) + _FLAGS_FIELD)
    is_expected = all(type(function) is BuiltinFunctionType for function in _FUNCTIONS)
    if not is_expected or flags.value != BuiltinFunctionType.__flags__:
        raise RuntimeError("this version of Python or NumPy does not let a tape watch arrays")
    kept = {name: vars(BuiltinFunctionType)[name] for name in ("__doc__", "__module__")}
    members = {**kept, "__slots__": (), "__call__": _convert}
    flags.value |= _ALLOWS_SUBCLASSES
    try:
        return type("builtin_function_or_method", (BuiltinFunctionType,), members)
    finally:
        flags.value &= ~_ALLOWS_SUBCLASSES


_ReportingFunction = _subclass()
for _ in _FUNCTIONS:  # the collector expects each instance to hold a reference to its class
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_ReportingFunction))


def watch_conversions(is_on: bool) -> None:
    for function in _FUNCTIONS:
        set_type(function, _ReportingFunction if is_on else BuiltinFunctionType)
