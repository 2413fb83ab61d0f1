"""The argument that `grad` hands to a function: an array that the host cannot read unnoticed."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.autodiff.recording.copy_kernels import converter
from clcuda.api.autodiff.recording.recorder import Recorder
from clcuda.api.autodiff.recording.watched_arrays import READING_NO_CONTENTS, ExportingArray
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import kind_of


def _refusing(name: str) -> Callable[..., Any]:
    def method(self: TracedArray, *args: Any, **options: Any) -> Any:
        self._refuse(name)
        return getattr(np.ndarray, name)(self, *args, **options)

    return method


class TracedArray(ExportingArray):  # type: ignore[misc]
    """Views stay traced. Elements, `copy` and `astype` are followed; other results are refused."""

    # Weak, since the tape holds views of this array and NumPy's cycles are never collected.
    _link: weakref.ref[Recorder] | None = None

    @property
    def _recorder(self) -> Recorder | None:
        return self._link() if self._link else None

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, TracedArray) and source._is_followed():
            if self.size and not np.may_share_memory(_plain(self), _plain(source)):
                source._refuse("this copy")
            self._link = source._link

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs or method == "at":
            self._refuse(f"NumPy's {ufunc.__name__}")
        result = getattr(ufunc, method)(*_plain(inputs), **_plain(kwargs))
        return self._checked(result, ufunc.__name__)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.copy:
            return self.copy()
        if function is np.copyto:
            self._refuse("NumPy's copyto")
        result = function(*_plain(args), **_plain(options))
        if function in READING_NO_CONTENTS and self is args[0]:
            return result
        return self._checked(result, function.__name__)

    def __getitem__(self, key: Any) -> Any:
        if not self._is_followed() or isinstance(_plain(self)[key], np.ndarray):
            return super().__getitem__(key)
        assert self._recorder is not None
        if self.dtype.kind == "c":
            return self._recorder.complex_number(self.real[key], self.imag[key])
        if self.dtype.names:
            self._refuse("a whole record")
        element = _plain(self)[(*key, ...) if isinstance(key, tuple) else (key, ...)]
        return self._recorder.element(describe(element, "the argument"), float(element))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._refuse("an assignment")
        super().__setitem__(key, value)

    def copy(self, order: Any = "C") -> Any:
        return self.astype(self.dtype)

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        dtype = np.dtype(dtype)
        if not self._is_followed() or dtype.kind in "biu":
            return _plain(self).astype(dtype, *args, **options)
        if kind_of(self.dtype) + kind_of(dtype) not in ("ff", "fc", "cc"):
            self._refuse("this copy")
        result = converter(self.dtype, dtype)(_plain(self), out=np.empty(self.shape, dtype))
        return traced_array(result, self._recorder)

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __str__(self) -> str:
        return str(_plain(self))

    item, tolist, dot, fill, __float__ = map(
        _refusing, ("item", "tolist", "dot", "fill", "__float__")
    )

    tobytes, __reduce_ex__ = map(_refusing, ("tobytes", "__reduce_ex__"))

    @property
    def flat(self) -> Any:
        self._refuse(".flat")
        return _plain(self).flat

    def _is_followed(self) -> bool:
        return self._recorder is not None and self._recorder.is_open

    def _checked(self, result: Any, name: str) -> Any:
        if isinstance(result, list | tuple):
            return type(result)(self._checked(item, name) for item in result)
        if isinstance(result, np.ndarray) and np.may_share_memory(result, _plain(self)):
            return traced_array(result, self._recorder)
        if (
            isinstance(result, np.ndarray | np.generic | float | complex)
            and np.asarray(result).dtype.kind in "fcV"
        ):
            self._refuse(f"NumPy's {name}")
        return result

    def _refuse(self, what: str) -> None:
        if self._is_followed():
            raise TypeError(
                f"derivatives follow kernels, and would be lost through {what} on an array that "
                "is being differentiated. Use a kernel; or cu.constant(x) to treat it as a constant"
            )


def traced_array(array: NDArray[Any], recorder: Recorder | None) -> TracedArray:
    view: TracedArray = array.view(TracedArray)  # type: ignore[assignment]
    view._link = weakref.ref(recorder) if recorder else None
    return view


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, TracedArray) else value
