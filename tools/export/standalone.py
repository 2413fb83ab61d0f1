"""Kernels that need only cffi, NumPy and the shared library beside this file.

Each kernel is an attribute, called as in clcuda. `globals` reads and writes the kernels' globals,
and `use_device("cpu")` or `use_device("cuda:0")` chooses where they run.
"""

# Every lower-case name is left free for a kernel.
import importlib as _importlib
import numbers as _numbers
import operator as _operator
import os as _os
from collections.abc import Iterator, Mapping
from typing import Any

import cffi as _cffi
import numpy as _np

_MANIFEST: dict[str, Any] = {}


class KernelError(Exception):
    """A kernel faulted."""


class DeviceError(RuntimeError):
    """The GPU or the processor cannot run a kernel."""


_ERRORS = {1: ValueError, 2: KernelError, 3: MemoryError, 4: DeviceError}
_ffi = _cffi.FFI()
_ffi.cdef("""
    const char *clcuda_python_build(void);
    const char *clcuda_python_error(void);
    const char *clcuda_python_device(void);
    int clcuda_python_use_device(const char *);
    void *clcuda_python_global(int);
    int clcuda_python_call(int, const int64_t *, void **, void *);""")
_library: Any = None


def _load() -> None:
    global _library
    path = _os.path.join(_os.path.dirname(_os.path.abspath(__file__)), _MANIFEST["library"])
    try:
        _library = _ffi.dlopen(path, _ffi.RTLD_NOW | getattr(_ffi, "RTLD_NODELETE", 0))
    except OSError as error:
        raise ImportError(f"{__name__} needs {path}, built for this machine: {error}") from None
    if _ffi.string(_library.clcuda_python_build()).decode() != _MANIFEST["build"]:
        raise ImportError(f"{path} and {__file__} come from different exports")


def _check(status: int) -> None:
    if status:
        raise _ERRORS[status](_ffi.string(_library.clcuda_python_error()).decode(errors="replace"))


def use_device(name: str) -> None:
    """Run kernels on "cpu", "cuda" or "cuda:N" from now on, in all threads."""
    _check(_library.clcuda_python_use_device(name.encode()))


def device() -> str:
    """The name of the device in use."""
    name = _library.clcuda_python_device()
    _check(0 if name else 4)
    return str(_ffi.string(name).decode())


def _dtype(spec: Any) -> Any:
    if spec == "bfloat16":
        return _np.dtype(_importlib.import_module("ml_dtypes").bfloat16)
    if isinstance(spec, str):
        return _np.dtype(spec)
    return _np.dtype(spec | {"formats": [_dtype(member) for member in spec["formats"]]})


def _fitted(value: Any, dtype: Any, label: str) -> Any:
    """`value` as NumPy takes it for `dtype`, unless something would be lost."""
    if names := dtype.names:
        if isinstance(value, _np.void):
            value = dict(zip(value.dtype.names or (), value.item(), strict=True))
        if isinstance(value, dict) and set(value) == set(names):
            value = [value[name] for name in names]
        if not isinstance(value, tuple | list) or len(value) != len(names):
            raise TypeError(f"{label} takes the fields {', '.join(names)}, not {value!r}")
        return tuple(_fitted(v, dtype[n], label) for v, n in zip(value, names, strict=True))
    kinds = {"b": bool | _np.bool_, "f": _numbers.Real, "V": _numbers.Real | dtype.type}
    wanted: Any = (kinds | {"c": _numbers.Complex}).get(dtype.kind, _numbers.Integral)
    if not isinstance(value, wanted) or (isinstance(value, bool) and dtype.kind != "b"):
        raise TypeError(f"{label} takes a {dtype}, not the {type(value).__name__} {value!r}")
    try:
        with _np.errstate(over="raise"):
            return dtype.type(int(value) if dtype.kind in "iu" else value)
    except (OverflowError, FloatingPointError):
        raise ValueError(f"{label} is {value}, which a {dtype} cannot hold") from None


def _packed(value: Any, dtype: Any, shape: Any, label: str) -> Any:
    """`shape` is that of a vector or a matrix, which may be given as an array."""
    if shape and not isinstance(value, dict | _np.void):
        if (elements := _np.array(value, object)).shape != tuple(shape):
            raise TypeError(f"{label} takes values of the shape {tuple(shape)}, not {value!r}")
        value = elements.ravel().tolist()
    return _np.array(_fitted(value, dtype, label), dtype).tobytes()


def _view(array: Any, dtype: Any, rank: int, written: bool, inner: Any, label: str) -> Any:
    if not isinstance(array, _np.ndarray):
        raise TypeError(f"{label} takes a NumPy array, not a {type(array).__name__}")
    shape, strides = array.shape, array.strides
    if inner and array.dtype == dtype[0] and shape[-len(inner) :] == tuple(inner):
        if array.size and not array[(0,) * (array.ndim - len(inner))].flags.c_contiguous:
            raise ValueError(f"{label} needs the components of each vector side by side")
        shape, strides = shape[: -len(inner)], strides[: -len(inner)]
    elif array.dtype != dtype:
        raise TypeError(f"{label} takes an array of {dtype}, not of {array.dtype}")
    if written and not array.flags.writeable:
        raise ValueError(f"{label} is read-only, but the kernel writes it")
    if not rank and not array.flags.c_contiguous:
        raise ValueError(f"{label} needs C-contiguous memory; pass np.ascontiguousarray(...)")
    if not rank:
        shape, strides = (array.nbytes // dtype.itemsize,), (dtype.itemsize,)
    elif len(shape) != rank:
        raise ValueError(f"{label} has rank {rank}, but the array has shape {array.shape}")
    unused = (0,) * (_MANIFEST["most_axes"] - len(shape))
    address = array.__array_interface__["data"][0]
    return _ffi.new("int64_t[]", [address, len(shape), *shape, *unused, *strides, *unused])


def _triple(name: str, value: Any) -> tuple[int, ...]:
    extents = tuple(value) if isinstance(value, tuple | list) else (value,)
    if value is None or not 1 <= len(extents) <= 3:
        raise TypeError(f"{name} takes one, two or three integers, not {value!r}")
    return (*map(_operator.index, extents), 1, 1)[:3]


def _python_value(record: Any) -> Any:
    return record.copy() if record.dtype.names else record.item()


class _Kernel:
    def __init__(self, number: int, facts: dict[str, Any]) -> None:
        self.name = facts["name"]
        self._number, self._facts = number, facts
        self._result = _dtype(facts["result"]) if facts["result"] else None
        self._params: list[Any] = [
            (_dtype(spec), *rest, f"argument {name} of {self.name}")
            for name, spec, *rest in facts["params"]
        ]

    def __call__(
        self, *args: Any, grid_dim: Any = None, block_dim: Any = None, shared_bytes: int = 0
    ) -> Any:
        if len(args) != len(self._params):
            raise TypeError(f"{self.name} takes {len(self._params)} arguments, not {len(args)}")
        launch: Any = _ffi.NULL
        if self._facts["takes_launch"]:
            block = self._facts["block"] if block_dim is None else block_dim
            launch = [*_triple("grid_dim", grid_dim), *_triple("block_dim", block), shared_bytes]
        elif (grid_dim, block_dim, shared_bytes) != (None, None, 0):
            raise TypeError(f"{self.name} takes no grid_dim, block_dim or shared_bytes")
        operands = [
            _view(value, dtype, rank, written, inner, label)
            if rank >= 0
            else _ffi.new("char[]", _packed(value, dtype, inner, label))
            for value, (dtype, rank, written, inner, label) in zip(args, self._params, strict=True)
        ]
        result = None if self._result is None else _np.zeros(1, self._result)
        place = _ffi.NULL if result is None else _ffi.from_buffer(result.view("u1"))
        _check(_library.clcuda_python_call(self._number, launch, operands, place))
        if result is not None and (shape := self._facts["result_shape"]):
            return result.view(result.dtype[0]).reshape(shape)
        return None if result is None else _python_value(result[0])

    def __repr__(self) -> str:
        return f"<exported kernel {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._facts["attribute"],)


class _Globals(Mapping[str, Any]):
    def _cell(self, name: str) -> Any:
        known = _MANIFEST["globals"]
        number, spec = known[name if name in known else name.lower().replace("_", "-")]
        memory = _ffi.buffer(_library.clcuda_python_global(number), _dtype(spec).itemsize)
        return _np.frombuffer(memory, _dtype(spec))

    def __getitem__(self, name: str) -> Any:
        return _python_value(self._cell(name)[0])

    def __setitem__(self, name: str, value: Any) -> None:
        cell = self._cell(name)
        cell[0] = _fitted(value, cell.dtype, f"global {name}")

    def __iter__(self) -> Iterator[str]:
        yield from _MANIFEST["globals"]

    def __len__(self) -> int:
        return len(_MANIFEST["globals"])


def _find(name: str) -> _Kernel:
    if name not in _kernels:
        raise AttributeError(f"{__name__} has no kernel {name}; it has {', '.join(_kernels)}")
    return _kernels[name]


# Kernels are not variables of this module, where one called `len` would hide Python's.
_kernels = {k["attribute"]: _Kernel(n, k) for n, k in enumerate(_MANIFEST.get("kernels", ()))}
__getattr__ = _find
globals = _Globals()
dtypes = {name: _dtype(spec) for name, spec in _MANIFEST.get("structs", {}).items()}
__all__ = ["DeviceError", "KernelError", "device", "dtypes", "use_device", *_kernels]


def __dir__() -> list[str]:
    return [*__all__, "globals"]


if _MANIFEST:
    _load()
