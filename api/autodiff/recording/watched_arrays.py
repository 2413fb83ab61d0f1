"""Makes NumPy arrays that exist already report what is done with them, while any tape is open.

NumPy has no hook for reads of a plain array. So the array's type is changed in place, as assigning
to `__class__` would, to a subclass with the same layout whose methods give the same results. The
type is changed back when the last tape closes.
"""

from __future__ import annotations

import ctypes
import operator
import sys
import weakref
from collections.abc import Callable, Iterator
from types import MethodDescriptorType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.autodiff.recording.object_layout import (
    ALLOWS_SUBCLASSES,
    GET_BUFFER,
    function_in_slot,
    keep,
    require,
    set_type,
)
from clcuda.api.memory.watchers import UNKNOWN, WATCHERS, report

_HAS_COLLECTOR_HEADER = 1 << 14
READING_NO_CONTENTS = (np.empty_like, np.zeros_like, np.ones_like, np.full_like)
_SPECIAL_METHODS = [
    "getitem",
    "setitem",
    "float",
    "complex",
    "copy",
    "deepcopy",
    "repr",
    "str",
    "format",
]
_EXPORTING_METHODS = ("__reduce__", "__reduce_ex__", "__dlpack__")
_OPERATORS = (
    *("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "divmod", "pow"),
    *("lt", "le", "eq", "ne", "ge", "gt"),
)
_ON_THE_OBJECT_ITSELF = ("resize", "setflags")
# These convert an array, or ask for its dtype, in order to read it unseen.
_LIBRARIES = ("scipy.", "sklearn.", "jax.", "numba.", "cupy.", "numpy.ma.")

_watched: dict[int, weakref.ref[NDArray[Any]]] = {}
_is_watching = False
_DTYPE = vars(np.ndarray)["dtype"]


class _TypeSpec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("basicsize", ctypes.c_int),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.c_void_p),
    )


_GetBuffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_plain_buffer = _GetBuffer(function_in_slot(np.ndarray, GET_BUFFER))


def _get_buffer(array: Any, buffer: int, flags: int) -> int:
    """Compiled code, or a `memoryview`, is about to use the array's memory."""
    try:
        report([array], UNKNOWN)
        return int(_plain_buffer(array, buffer, flags))
    except Exception:  # which cannot pass through a callback; the caller raises its own
        return -1


_BUFFER_CALLBACK = _GetBuffer(_get_buffer)


def _subclass(name: bytes, base: type, flags: int = 0) -> Any:
    """A `class` statement would not do: its instances have a header for the cycle collector."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_TypeSpec), ctypes.py_object)
    make = prototype(("PyType_FromSpecWithBases", ctypes.pythonapi))
    slots = (ctypes.c_void_p * 4)(GET_BUFFER, ctypes.cast(_BUFFER_CALLBACK, ctypes.c_void_p))
    spec = _TypeSpec(name, 0, 0, flags, ctypes.addressof(slots))
    made = make(spec, (base,))
    ours, theirs = (
        (t.__basicsize__, t.__dictoffset__, t.__flags__ & _HAS_COLLECTOR_HEADER)
        for t in (made, np.ndarray)
    )
    require(ours == theirs)
    return made


# It reports only the ways by which its memory leaves NumPy's methods.
ExportingArray = _subclass(b"clcuda.ExportingArray", np.ndarray, ALLOWS_SUBCLASSES)
WatchedArray = _subclass(b"clcuda.WatchedArray", ExportingArray)


def reads_unseen(module: str) -> bool:
    return f"{module}.".startswith(_LIBRARIES)


def _is_called_by_library() -> bool:
    caller = sys._getframe(1).f_back if WATCHERS else None
    return caller is not None and reads_unseen(str(caller.f_globals.get("__name__")))


def _dtype(array: Any) -> Any:
    if _is_called_by_library():
        report([array], UNKNOWN)
    return _DTYPE.__get__(array)


def watch(array: NDArray[Any]) -> None:
    """Watch an array of floats, unless it belongs to a subclass."""
    if type(array) is np.ndarray and array.dtype.kind in "fcV":
        keep(WatchedArray)
        set_type(array, WatchedArray)
        _enrol(array)


def _enrol(array: NDArray[Any], source: Any = None) -> None:
    """Notes a watched array. NumPy calls this for a view that it makes by no method, as `.T`."""
    _watched[id(array)] = weakref.ref(array)
    if not _is_watching:  # the last tape has closed meanwhile, on another thread
        set_type(array, np.ndarray)
    elif source is not None and array.base is None and _is_called_by_library():
        report([source], array)  # a copy that its compiled code is making


def start_watching() -> None:
    global _is_watching
    _is_watching = True


def stop_watching() -> None:
    global _is_watching
    _is_watching = False
    while _watched:
        if (array := _watched.popitem()[1]()) is not None:
            set_type(array, np.ndarray)


def _call(function: Callable[..., Any], args: Any, options: Any, outcome: Any = None) -> Any:
    """Calls NumPy on plain views, and reports it. What gives no result writes its first array."""
    given: dict[int, Any] = {}  # each array, by the identity of what NumPy got for it

    def plain(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        if not isinstance(value, np.ndarray):
            return value
        view = np.asarray(value) if type(value) is WatchedArray else value
        given[id(view)] = value
        return view

    def original(value: Any) -> Any:
        return tuple(map(original, value)) if type(value) is tuple else given.get(id(value), value)

    views, named = plain(args), {key: plain(value) for key, value in options.items()}
    result = original(function(*views, **named))
    sources = list(given.values())
    first = args[0] if args and isinstance(args[0], np.ndarray) else None
    if function in READING_NO_CONTENTS and first is not None:
        del sources[0]
    report(sources, outcome or (first if result is None else result))
    return result


def _forwarded(function: Callable[..., Any], outcome: Any = None) -> Callable[..., Any]:
    return lambda *args, **options: _call(function, args, options, outcome)


def _ufunc(_: Any, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
    return _call(getattr(ufunc, method), inputs, options)


def _function(self: Any, function: Any, types: Any, args: Any, options: Any) -> Any:
    if not any(self is each for each in _items((*args, *options.values()))):
        # It is in a container that `_call` leaves alone, so NumPy would come here again.
        result = getattr(function, "_implementation", function)(*args, **options)
        report([self], result)
        return result
    return _call(function, args, options)


def _items(values: Any) -> Iterator[Any]:
    for value in values:
        yield from _items(value) if type(value) in (list, tuple) else (value,)


def _operator(name: str) -> Callable[..., Any]:
    """Python asks a subclass on the right first, such as `np.matrix`, if the left is plain."""
    own, apply = getattr(np.ndarray, f"__{name}__"), getattr(operator, name, divmod)

    def call(self: Any, other: Any) -> Any:
        if isinstance(other, np.ndarray) and type(other) not in (np.ndarray, WatchedArray):
            return _call(apply, (self, other), {})
        return own(self, other)

    return call


def _members() -> Iterator[tuple[str, Any]]:
    yield from {"__array_ufunc__": _ufunc, "__array_function__": _function}.items()
    yield "__array_finalize__", _enrol
    yield "_baseclass", np.ndarray  # or a masked array would keep our type for good
    yield from ((f"__{name}__", _operator(name)) for name in _OPERATORS)
    for name, member in vars(np.ndarray).items():
        is_public = isinstance(member, MethodDescriptorType) and not name.startswith("_")
        is_special = name.strip("_") in _SPECIAL_METHODS
        if name not in _ON_THE_OBJECT_ITSELF and (is_public or is_special):
            yield name, _forwarded(member)


def _exporting_members() -> Iterator[tuple[str, Any]]:
    members = vars(np.ndarray)
    yield from {
        "dtype": property(_dtype, _DTYPE.__set__),
        "view": _forwarded(members["view"]),
    }.items()
    yield from ((name, _forwarded(members[name], UNKNOWN)) for name in _EXPORTING_METHODS)
    for name in "flat", "data", "ctypes", "__array_interface__":
        yield name, property(_forwarded(members[name].__get__, UNKNOWN), members[name].__set__)


for _class, _own in (ExportingArray, _exporting_members()), (WatchedArray, _members()):
    for _name, _member in _own:
        setattr(_class, _name, _member)
