"""Makes `np.asarray`, `np.array` and their kin report the arrays they get, while a tape is open.

These give a plain array without calling any method of a watched one. Each is redirected in place,
so that it stays the same object: libraries hold it under names of their own, and Numba and JAX
recognise it by identity.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from clcuda.api.memory.watchers import UNKNOWN, report

_FAST_CALL_WITH_KEYWORDS = 0x82  # the convention that `PyObject_Vectorcall` has too
_COMPILED_LIBRARIES = ("scipy", "sklearn")  # which convert an array in order to read it unseen


class _Method(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_void_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_void_p),
    )


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class _Redirection:
    def __init__(self, function: Any) -> None:
        # After a built-in function's header come its definition and the object that it is given.
        self._words: Any = (ctypes.c_size_t * 2).from_address(id(function) + object.__basicsize__)
        self._own = self._words[:]
        is_expected = self._own[1] == id(function.__self__)
        method = _Method.from_address(self._own[0]) if is_expected else None
        if method is None or method.flags != _FAST_CALL_WITH_KEYWORDS:
            raise RuntimeError("this version of Python or NumPy does not let a tape watch arrays")
        call = ctypes.cast(ctypes.pythonapi.PyObject_Vectorcall, ctypes.c_void_p)
        self._method = _Method(method.name, call, method.flags, method.doc)
        self._reporter = _Reporter(_new_function(*self._own, None))

    def set(self, is_on: bool) -> None:
        """One statement stores both words, so no other thread finds them mixed."""
        redirected = ctypes.addressof(self._method), id(self._reporter)
        self._words[:] = redirected if is_on else self._own


class _Reporter(ModuleType):
    """It is a module because a built-in function pickles by its name only if it belongs to one."""

    def __init__(self, convert: Callable[..., Any]) -> None:
        super().__init__("numpy")
        self._convert = convert

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        result = self._convert(*args, **options)
        if (args and type(args[0]) is np.ndarray) or getattr(result, "dtype", "O") == "O":
            return result
        caller = sys._getframe(0).f_back
        module = str(caller.f_globals.get("__name__")) if caller else ""
        if not module.startswith("clcuda."):
            given: list[Any] = [*args[:1], options.get("a"), options.get("object")]
            for item in given:
                given += item if type(item) in (list, tuple) else ()
            watched = [x for x in given if isinstance(x, np.ndarray) and type(x) is not np.ndarray]
            if watched:
                report(watched, UNKNOWN if module.startswith(_COMPILED_LIBRARIES) else result)
        return result


_REDIRECTIONS = [
    _Redirection(function)
    for function in (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
]


def watch_conversions(is_on: bool) -> None:
    for redirection in _REDIRECTIONS:
        redirection.set(is_on)
