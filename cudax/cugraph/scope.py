"""One stretch of cuGraph calls: owns what they make, and orders them with the GPU's other work."""

from __future__ import annotations

import operator
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from typing import Any

import numpy as np

from clcuda.api.backends.cuda.device import context_of
from clcuda.api.devices.interface import Device
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.describe import describe
from clcuda.api.memory.staging import Staging
from clcuda.api.memory.watchers import Unrecorded, report
from clcuda.cudax.cugraph.errors import CuGraphError
from clcuda.cudax.cugraph.library import Library

# cuGraph promises no thread safety, so one thread at a time is inside it.
LOCK = threading.RLock()

_TYPES = {
    "INT32": np.int32,
    "INT64": np.int64,
    "FLOAT32": np.float32,
    "FLOAT64": np.float64,
    "SIZE_T": np.uint64,
    "BOOL": np.bool_,
}
_FREE_VIEW = "cugraph_type_erased_device_array_view_free"


@contextmanager
def scope(library: Library, device: Device, **defaults: Any) -> Iterator[Scope]:
    """`defaults` are passed to each call that has a parameter of their name."""
    if (context := context_of(device, "cuGraph")).capturing:
        raise RuntimeError("cuGraph waits for the GPU, so its calls cannot be captured")
    with LOCK, context.current(), Staging(device) as staging, ExitStack() as owned:
        yield Scope(library, device, staging, owned, defaults)


def whole(value: Any, name: str, low: int = 0, high: int = 2**31 - 1) -> int:
    """An integer argument, checked before C narrows it."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {number}")
    return number


def real(value: float, name: str, low: float = 0.0, high: float = np.finfo(float).max) -> float:
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value}")
    return float(value)


def seed_of(seed: int | None) -> int:
    return secrets.randbits(64) if seed is None else whole(seed, "seed", 0, 2**64 - 1)


def vector(value: Any, name: str, *dtypes: Any) -> Any:
    """A dense vector of one of `dtypes`. Host data is converted to the last, if nothing is lost."""
    if isinstance(value, list | tuple | range):
        value = np.array(value) if len(value) else np.empty(0, dtypes[-1])
    buffer = describe(value, name)
    report((buffer.array, buffer.block), Unrecorded("by cuGraph"))
    if len(buffer.shape) != 1:
        raise ValueError(f"{name} must have one dimension, not shape {buffer.shape}")
    wanted = " or ".join(np.dtype(dtype).name for dtype in dtypes)
    floats = np.dtype(dtypes[-1]).kind == "f"
    if buffer.array is not None and buffer.dtype.kind in ("iuf" if floats else "iu"):
        dtype = buffer.dtype if buffer.dtype in dtypes else dtypes[-1]
        with np.errstate(over="ignore"):
            array = np.ascontiguousarray(buffer.array, dtype)
        if floats and not np.isfinite(array).all():
            raise ValueError(f"{name} holds a value that is NaN or infinite as {array.dtype}")
        if not floats and not np.array_equal(array, buffer.array):
            raise ValueError(f"{name} holds a value that does not fit {wanted}")
        if not floats and array.min(initial=0) < 0:
            raise ValueError(f"{name} holds {array.min()}, but cuGraph takes no negative id")
        return array
    if buffer.dtype not in dtypes:
        raise TypeError(f"{name} must hold {wanted}, not {buffer.dtype}")
    if not buffer.contiguous:
        raise ValueError(f"{name} is strided: pass a contiguous copy")
    return value


def length(value: Any) -> int:
    return describe(value, "the array").size


def same_length(**vectors: Any) -> None:
    lengths = {name: length(value) for name, value in vectors.items() if value is not None}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the lengths differ: {lengths}")


class Scope:
    def __init__(
        self,
        library: Library,
        device: Device,
        staging: Staging,
        owned: ExitStack,
        defaults: dict[str, Any],
    ) -> None:
        self.library = library
        self.defaults = defaults
        self._device = device
        self._staging = staging
        self._owned = owned

    def constant(self, name: str) -> int:
        return int(getattr(self.library.lib, name))

    def get(self, getter: str, result: Any) -> Any:
        return self.library.function(getter)(result)

    def own(self, pointer: Any, free: str) -> Any:
        """Frees `pointer` when the scope ends, unless it is NULL, which cuGraph would follow."""
        if pointer:
            self._owned.callback(self.library.function(free), pointer)
        return pointer

    def call(self, name: str, /, **arguments: Any) -> Any:
        """Calls a function, and answers with what it left in its one other parameter, if any."""
        parameters = self.library.parameters(name)
        arguments = {k: v for k, v in self.defaults.items() if k in parameters} | arguments
        outputs = {
            parameter: self.library.ffi.new(ctype)
            for parameter, ctype in parameters.items()
            if parameter not in (*arguments, "error") and ctype.count("*") == 2
        }
        # cuGraph works on a stream of its own, which neither waits for ours nor is waited for.
        self._device.synchronize()
        self.library.call(name, **arguments, **outputs)
        for output in outputs.values():
            if not output[0]:
                raise CuGraphError(name, None, "NULL", "it reported success, but gave no result")
            return output[0]
        return None

    def make(self, name: str, free: str, /, **arguments: Any) -> Any:
        return self.own(self.call(name, **arguments), free)

    def view(self, value: Any) -> Any:
        """cuGraph's view of what `vector` has passed, on the GPU. None stays None."""
        if value is None:
            return None
        buffer = describe(value, "the array")
        view = self.library.call(
            "cugraph_type_erased_device_array_view_create",
            pointer=self.library.ffi.cast("void *", self._staging.view(buffer, False).address),
            n_elems=buffer.size,
            dtype=self._type_id(buffer.dtype),
        )
        return self.own(view, _FREE_VIEW)

    def host_view(self, array: np.ndarray[Any, Any]) -> Any:
        memory = self._owned.enter_context(self.library.ffi.from_buffer(array))
        view = self.library.call(
            "cugraph_type_erased_host_array_view_create",
            pointer=memory,
            n_elems=array.size,
            dtype=self._type_id(array.dtype),
        )
        return self.own(view, "cugraph_type_erased_host_array_view_free")

    def random_state(self, seed: int | None) -> Any:
        return self.make("cugraph_rng_state_create", "cugraph_rng_state_free", seed=seed_of(seed))

    def _type_id(self, dtype: np.dtype[Any]) -> int:
        return self.constant(next(name for name, known in _TYPES.items() if dtype == known))

    def optional_block(self, getter: str, result: Any, rows: int = 0) -> MemoryBlock | None:
        """A copy, made on the GPU, of one of a result's arrays; with `rows`, as a matrix."""
        if not (view := self.own(self.get(getter, result), _FREE_VIEW)):
            return None
        size = self.get("cugraph_type_erased_device_array_view_size", view)
        type_id = self.get("cugraph_type_erased_device_array_view_type", view)
        pointer = self.get("cugraph_type_erased_device_array_view_pointer", view)
        dtype = {self.constant(name): known for name, known in _TYPES.items()}.get(type_id)
        shape = (rows, size // rows) if rows else (size,)
        if dtype is None or prod(shape) != size:
            text = f"it gave {size} elements of type {type_id}"
            raise CuGraphError(getter, None, "UNEXPECTED", text)
        block = MemoryBlock(dtype, shape)
        if size:
            target = block._view(self._device.default_stream, True).address
            source = int(self.library.ffi.cast("uintptr_t", pointer))
            self._device.synchronize()
            context_of(self._device, "cuGraph").call("cuMemcpyDtoD", target, source, block.nbytes)
            self._device.synchronize()  # before the result is freed
        return block

    def block(self, getter: str, result: Any, rows: int = 0) -> MemoryBlock:
        if (block := self.optional_block(getter, result, rows)) is None:
            raise CuGraphError(getter, None, "NULL", "the result lacks this array")
        return block

    def array(self, name: str, /, **arguments: Any) -> MemoryBlock:
        """Calls a function whose result is one bare array."""
        result = self.make(name, "cugraph_type_erased_device_array_free", **arguments)
        return self.block("cugraph_type_erased_device_array_view", result)


class Pending:
    """Frees what a finaliser gives up. One may run at any moment, so it never waits for a lock."""

    def __init__(self) -> None:
        self._steps: list[tuple[Device, Callable[[], None]]] = []

    def add(self, device: Device, free: Callable[[], None]) -> None:
        self._steps.append((device, free))
        self.sweep()

    def sweep(self) -> None:
        if not LOCK.acquire(blocking=False):
            return
        try:
            steps, self._steps = self._steps, []
            for device, free in steps:
                if (context := context_of(device, "cuGraph")).capturing:
                    self._steps.append((device, free))
                elif context.usable:  # else its memory has gone with it
                    with context.current():
                        free()
        finally:
            LOCK.release()


PENDING = Pending()
