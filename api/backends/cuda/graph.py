"""A sequence of launches as one CUDA graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from clcuda.api.backends.cuda.context import Resource
from clcuda.api.backends.cuda.executable import CudaExecutable
from clcuda.api.backends.cuda.streams import CudaStream
from clcuda.api.devices.checks import Versions
from clcuda.api.devices.interface import Launch, View
from clcuda.driver_api import CudaError, driver


class CudaGraph:
    """Whatever compiles, allocates or waits is done first, so that the capture itself is brief."""

    def __init__(self, default: CudaStream, launches: Sequence[Launch]) -> None:
        self._context = context = default.context
        self._tables: list[View] = []
        steps: list[tuple[CudaExecutable, bytes, Any]] = []
        for kernel, arguments, geometry in launches:
            if isinstance(kernel, Versions):
                kernel = kernel.version_for(arguments, geometry)
            assert isinstance(kernel, CudaExecutable)
            kernel.allow_shared(geometry.shared_bytes)
            steps.append((kernel, kernel.pack(arguments, default, self._tables), geometry))
        self._kernels = {kernel for kernel, _, _ in steps}

        def enqueue(stream: CudaStream) -> None:
            for kernel, request, geometry in steps:
                kernel.enqueue(request, geometry, stream)

        graph = _capture(default, enqueue)
        handle = context.call("cuGraphInstantiateWithFlags", graph.handle, 0)
        self._runnable = Resource(context, handle, "cuGraphExecDestroy")

    def launch(self, stream: CudaStream) -> None:
        for table in self._tables:
            table.allocation.use(stream, write=False)
        for kernel in self._kernels:
            kernel.claim_constants(stream)
            self._context.launched.add(kernel.name)
        self._context.call("cuGraphLaunch", self._runnable.handle, stream.raw)


def _capture(default: CudaStream, enqueue: Callable[[CudaStream], None]) -> Resource:
    # A non-blocking stream and the relaxed mode leave other threads free to use the GPU.
    context = default.context
    stream = CudaStream.create(default.device, context, driver.CU_STREAM_NON_BLOCKING)

    def end() -> Resource:
        return Resource(context, context.call("cuStreamEndCapture", stream.raw), "cuGraphDestroy")

    with context.capture_lock:
        context.capturing = True
        try:
            context.call("cuStreamBeginCapture", stream.raw, driver.CU_STREAM_CAPTURE_MODE_RELAXED)
            try:
                enqueue(stream)
                return end()
            except BaseException:
                with suppress(CudaError):
                    end()
                raise
        finally:
            context.capturing = False
