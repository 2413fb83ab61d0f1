"""OpenGL's buffers as GPU memory, through the driver's graphics interop."""

from __future__ import annotations

from contextlib import ExitStack

from clcuda.api.backends.cuda.context import Context
from clcuda.api.backends.cuda.streams import CudaStream
from clcuda.api.devices.interface import SharedBuffer, Sharing
from clcuda.driver_api import CudaError, ffi

# How drivers say that OpenGL runs elsewhere: on another maker's GPU, or in software.
_NOT_SHARED = frozenset(
    f"CUDA_ERROR_{name}"
    for name in (
        "INVALID_GRAPHICS_CONTEXT",
        "OPERATING_SYSTEM",
        "NOT_SUPPORTED",
        "NO_DEVICE",
        "INVALID_DEVICE",
        "UNKNOWN",
    )
)


def map_buffer(
    sharing: Sharing, context: Context, stream: CudaStream, name: int
) -> SharedBuffer | None:
    """Registers the buffer anew each time, since nothing tells when its storage is replaced."""
    try:
        resource = context.call("cuGraphicsGLRegisterBuffer", name, 0)
    except CudaError as error:
        if error.name in _NOT_SHARED:
            return None
        raise
    resources = ffi.new("CUgraphicsResource[]", [resource])
    with ExitStack() as undo:
        undo.callback(context.call, "cuGraphicsUnregisterResource", resource)
        context.call("cuGraphicsMapResources", 1, resources, stream.raw)
        undo.callback(context.call, "cuGraphicsUnmapResources", 1, resources, stream.raw)
        undo.callback(stream.wait_for_all)  # unmapping orders OpenGL after this one stream
        address, _ = context.call("cuGraphicsResourceGetMappedPointer", resource)
        return SharedBuffer(sharing.borrow(address, None), undo.pop_all().close)
