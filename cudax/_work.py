"""One library call's use of a device: its arrays, and the small kernels that go around it."""

from __future__ import annotations

import pkgutil
from functools import cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of
from clcuda.api.devices.geometry import geometry
from clcuda.api.devices.host import array_of
from clcuda.api.devices.interface import View
from clcuda.api.devices.registry import current_device, get_device, is_cuda
from clcuda.api.devices.streams import stream_on
from clcuda.api.launch.launcher import Launcher, Operand, Session, observer
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import dtype_of, type_of
from clcuda.api.memory.watchers import Unrecorded, report
from clcuda.driver_api import ffi

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.context import Context
    from clcuda.lang.frontend.namespace import Namespace

_THREADS = 256


class Work(Session):
    """On the current device if that is an NVIDIA GPU, and else on the CPU."""

    def __init__(self, library: str, stream: Any) -> None:
        if observer.get() is not None:
            raise RuntimeError(
                f"a capture or a tape records only kernels, and would miss this call to {library}: "
                "make it outside the `with` block"
            )
        device = current_device()
        if not is_cuda(device):  # NumPy does the work, which only the CPU device would see
            device = get_device("cpu")
        super().__init__(device, stream_on(stream, device))
        self._library = library
        self._scalars: list[NDArray[Any]] = []

    def view(self, buffer: Buffer, write: bool) -> View:
        report((buffer.array, buffer.block), Unrecorded(f"by {self._library} on another thread"))
        return super().view(buffer, write)

    @property
    def context(self) -> Context:
        from clcuda.api.backends.cuda.device import context_of

        return context_of(self.device, self._library)

    def array(self, buffer: Buffer, write: bool = False) -> NDArray[Any]:
        """`buffer` as a NumPy array, on a host device."""
        return array_of(self.find([(buffer, write)])[0], buffer.dtype, write)

    def address(self, buffer: Buffer, write: bool = False) -> int:
        return self.find([(buffer, write)])[0].address

    def pointer(self, buffer: Buffer, write: bool = False) -> Any:
        address = self.address(buffer, write)
        size = buffer.dtype.itemsize
        if buffer.dtype.kind == "c" and address % size and not self.device.is_host:
            raise ValueError(
                f"{buffer.name} is not aligned to {size} bytes, as {buffer.dtype} must be on a "
                "GPU; pass a copy"
            )
        return ffi.cast("void *", address)

    def scalar(self, value: NDArray[Any]) -> Any:
        """A host pointer to `value`, good for as long as this object."""
        self._scalars.append(value)
        return ffi.cast("void *", address_of(value))

    def run(self, kernel: str, dtype: np.dtype[Any], threads: int, *args: Buffer | float) -> None:
        """Launch one of _kernels.lisp, whose `real` is the type of a part of `dtype`."""
        launcher = _launcher(kernel, np.finfo(dtype).dtype)
        operands: list[Operand] = [
            arg if isinstance(arg, Buffer) else np.array(arg, dtype_of(var.type)).tobytes()
            for var, arg in zip(launcher.inputs, (threads, *args), strict=True)
        ]
        launcher.launch(self, operands, geometry(-(-threads // _THREADS), _THREADS, 0))

    def copy(self, target: Buffer, source: Buffer, factor: float = 1.0) -> None:
        """Fill a contiguous array from the start of another, or of itself, times `factor`."""
        self.run("scale", target.dtype, target.size * parts(target.dtype), target, source, factor)


def parts(dtype: np.dtype[Any]) -> int:
    """How many reals make one element."""
    return 2 if dtype.kind == "c" else 1


@cache
def _launcher(kernel: str, real: np.dtype[Any]) -> Launcher:
    return Launcher(_namespace().program(kernel, cast(Any, type_of(real))))


@cache
def _namespace() -> Namespace:
    from clcuda.lang.frontend.namespace import Namespace
    from clcuda.lang.source import Source

    namespace = Namespace()
    text = (pkgutil.get_data(__package__, "_kernels.lisp") or b"").decode()
    namespace.define(Source("_kernels.lisp", text))
    return namespace
