"""A sequence of launches as one CUDA graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from clcuda.api.backends.cuda.allocation import Allocation
from clcuda.api.backends.cuda.context import Context, Resource, as_int, as_stream
from clcuda.api.backends.cuda.executable import CudaExecutable
from clcuda.driver_api import CudaError, driver

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.device import CudaDevice
    from clcuda.api.launch.replay import Prepared


class CudaGraph:
    """Whatever compiles, allocates or waits is done first, so that the capture itself is brief."""

    def __init__(self, device: CudaDevice, launches: Sequence[Prepared]) -> None:
        self._context = context = device.context
        self._tables: list[Allocation] = []
        kernels = [cast(CudaExecutable, executable) for executable, _, _ in launches]
        self._kernels = set(kernels)
        self._names = {kernel.name for kernel in kernels}
        values = [
            kernel.prepare(arguments, geometry.shared_bytes, 0, self._tables)
            for kernel, (_, arguments, geometry) in zip(kernels, launches, strict=True)
        ]

        def enqueue(stream: int) -> None:
            for kernel, packed, (_, arguments, shape) in zip(
                kernels, values, launches, strict=True
            ):
                kernel.enqueue(packed, arguments, *shape, stream)

        graph = _capture(context, enqueue)
        handle = context.call("cuGraphInstantiateWithFlags", graph.handle, 0)
        self._runnable = Resource(context, handle, "cuGraphExecDestroy")

    def launch(self, stream: int) -> None:
        for table in self._tables:
            table.use(stream, write=False)
        for kernel in self._kernels:
            kernel.claim_constants(stream)
        self._context.launched.update(self._names)
        self._context.call("cuGraphLaunch", self._runnable.handle, as_stream(stream))


def _capture(context: Context, enqueue: Callable[[int], None]) -> Resource:
    # A non-blocking stream and the relaxed mode leave other threads free to use the GPU.
    stream = context.stream(driver.CU_STREAM_NON_BLOCKING)

    def end() -> Resource:
        return Resource(
            context, context.call("cuStreamEndCapture", stream.handle), "cuGraphDestroy"
        )

    with context.capture_lock:
        context.capturing = True
        try:
            context.call(
                "cuStreamBeginCapture", stream.handle, driver.CU_STREAM_CAPTURE_MODE_RELAXED
            )
            try:
                enqueue(as_int(stream.handle))
                return end()
            except BaseException:
                with suppress(CudaError):
                    end()
                raise
        finally:
            context.capturing = False
