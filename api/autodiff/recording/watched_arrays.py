"""Makes NumPy arrays that exist already report what is done with them, while any tape is open.

NumPy has no hook for reads of a plain array. So the array's type is changed in place, as assigning
to `__class__` would, to a subclass with the same layout whose methods give the same results. The
type is changed back when the last tape closes.
"""

from __future__ import annotations

import ctypes
import operator
import weakref
from collections.abc import Callable, Iterator
from types import MethodDescriptorType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.memory.watchers import UNKNOWN, report

_TYPE_FIELD = object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)  # the header's last word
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

_watched: dict[int, weakref.ref[NDArray[Any]]] = {}
_is_watching = False
_word_at = ctypes.c_size_t.from_address
_keep = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


class _TypeSpec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("basicsize", ctypes.c_int),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.c_void_p),
    )


_GET_BUFFER = 1  # the number of a type's slot
_GetBuffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_slot_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)
_plain_buffer = _GetBuffer(_slot_of(np.ndarray, _GET_BUFFER))


def _get_buffer(array: Any, buffer: int, flags: int) -> int:
    """Compiled code, or a `memoryview`, is about to use the array's memory."""
    try:
        report([array], UNKNOWN)
        return int(_plain_buffer(array, buffer, flags))
    except Exception:  # which cannot pass through a callback; the caller raises its own
        return -1


_BUFFER_CALLBACK = _GetBuffer(_get_buffer)


def _subclass() -> Any:
    """A `class` statement would not do: its instances have a header for the cycle collector."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_TypeSpec), ctypes.py_object)
    make = prototype(("PyType_FromSpecWithBases", ctypes.pythonapi))
    slots = (ctypes.c_void_p * 4)(_GET_BUFFER, ctypes.cast(_BUFFER_CALLBACK, ctypes.c_void_p))
    spec = _TypeSpec(b"clcuda.WatchedArray", 0, 0, 0, ctypes.addressof(slots))
    made = make(spec, (np.ndarray,))
    ours, theirs = (
        (t.__basicsize__, t.__dictoffset__, t.__flags__ & _HAS_COLLECTOR_HEADER)
        for t in (made, np.ndarray)
    )
    if ours != theirs:
        raise RuntimeError("this version of Python or NumPy does not let a tape watch arrays")
    return made


WatchedArray = _subclass()


def watch(array: NDArray[Any]) -> None:
    """Watch an array of floats, unless it belongs to a subclass."""
    if type(array) is np.ndarray and array.dtype.kind in "fcV":
        _keep(WatchedArray)  # each instance of a class holds a reference to it
        set_type(array, WatchedArray)
        _enrol(array)


def _enrol(array: NDArray[Any], source: Any = None) -> None:
    """Notes a watched array. NumPy calls this for a view that it makes by no method, as `.T`."""
    _watched[id(array)] = weakref.ref(array)
    if not _is_watching:  # the last tape has closed meanwhile, on another thread
        set_type(array, np.ndarray)


def start_watching() -> None:
    global _is_watching
    _is_watching = True


def stop_watching() -> None:
    global _is_watching
    _is_watching = False
    while _watched:
        if (array := _watched.popitem()[1]()) is not None:
            set_type(array, np.ndarray)


def set_type(instance: object, type_: type) -> None:
    _word_at(id(instance) + _TYPE_FIELD).value = id(type_)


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
        if name in _EXPORTING_METHODS:
            yield name, _forwarded(member, UNKNOWN)
        elif name in ("flat", "data", "ctypes", "__array_interface__"):
            yield name, property(_forwarded(member.__get__, UNKNOWN), member.__set__)
        elif name not in _ON_THE_OBJECT_ITSELF and (is_public or is_special):
            yield name, _forwarded(member)


for _name, _member in _members():
    setattr(WatchedArray, _name, _member)
