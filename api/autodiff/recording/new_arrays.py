"""Tells which NumPy arrays were allocated in a period of time.

Each array keeps the *handler* that allocated it. A period has its own handler object, for the
very functions that NumPy was using already, so allocation itself is unchanged.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]
from numpy.typing import NDArray

_NAME = b"mem_handler"
_SET_HANDLER, _GET_HANDLER = 304, 305  # in the table of NumPy's C interface
# NumPy's C ABI puts it second after the list of weak references.
_HANDLER_FIELD = np.ndarray.__weakrefoffset__ + 2 * ctypes.sizeof(ctypes.c_void_p)

_function, _object, _address = ctypes.PYFUNCTYPE, ctypes.py_object, ctypes.c_void_p
_contents = _function(_address, _object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_capsule = _function(_object, _address, ctypes.c_char_p, _address)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_table = ctypes.cast(_contents(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(_address))
_set_handler = _function(_object, _object)(_table[_SET_HANDLER])
_get_handler = _function(_object)(_table[_GET_HANDLER])
_owners: dict[int, object] = {}  # the handlers that own the functions, which ours may outlive


class Period:
    """Starts now, on this thread."""

    def __init__(self) -> None:
        self._before = _get_handler()
        _owners.setdefault(functions := _contents(self._before, _NAME), self._before)
        self._handler = _capsule(functions, _NAME, None)
        _set_handler(self._handler)

    def end(self) -> None:
        """End it, and any that started during it."""
        _set_handler(self._before)

    def allocated(self, array: NDArray[Any]) -> bool:
        return ctypes.c_size_t.from_address(id(array) + _HANDLER_FIELD).value == id(self._handler)
