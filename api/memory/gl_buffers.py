"""`map_gl_buffer`: an OpenGL buffer as a memory block, for a stretch of code."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from clcuda.api.arrays import address_of, bytes_at
from clcuda.api.devices.interface import SharedBuffer
from clcuda.api.devices.registry import current_device
from clcuda.api.interop import opengl
from clcuda.api.memory.block import MemoryBlock, written_zeros
from clcuda.api.memory.coherence import Guard
from clcuda.api.memory.dtypes import element_dtype

# By context and name. One that ended while its context was not current stays until the next use.
_MAPPINGS: dict[tuple[int, int], _Mapping] = {}


@contextmanager
def map_gl_buffer(
    buffer: Any, type: Any, shape: int | tuple[int, ...] | None = None
) -> Iterator[MemoryBlock]:
    """Give an OpenGL buffer to kernels as a memory block, and back to OpenGL at the end.

    `buffer` is moderngl's, or the integer name of a buffer in the current context. `type` and
    `shape` are those of `MemoryBlock`, and must fill the buffer; by default it has one axis.
    """
    name = _name_of(buffer)
    if (context := opengl.current_context()) is None:
        raise RuntimeError(f"OpenGL buffer {name} cannot be mapped: {_NO_CONTEXT}")
    key = context.handle, name
    if key in _MAPPINGS and not _MAPPINGS[key].is_open:
        _MAPPINGS.pop(key).abandon()
    if not context.has(name):
        raise ValueError(f"OpenGL buffer {name} has been deleted, or is of another context")
    if key in _MAPPINGS or context.address(name):
        raise BufferError(f"OpenGL buffer {name} is mapped already")
    nbytes, dtype = context.size(name), element_dtype(type)
    # moderngl does not tell which context a buffer is of, but it does remember its size.
    if hasattr(buffer, "orphan") and buffer.size != nbytes:
        raise ValueError(
            f"this buffer has {buffer.size} bytes, but the current context's buffer {name} has "
            f"{nbytes}: make its own context current, or give its name if other code resized it"
        )
    block = written_zeros(dtype, nbytes // dtype.itemsize if shape is None else shape)
    if block.nbytes != nbytes:
        raise ValueError(
            f"OpenGL buffer {name} has {nbytes} bytes, but {dtype} in the shape {block.shape} "
            f"takes {block.nbytes}: was it resized?"
        )
    mapping = _MAPPINGS[key] = _Mapping(context, name, block)
    try:
        mapping.open()
        yield block
    finally:
        is_held = mapping.close()
    if is_held:
        raise BufferError(
            f"OpenGL has buffer {name} back, with all that was written, but an array that shares "
            "the block's memory is still alive: delete it first, or take block.numpy(copy=True)"
        )


_NO_CONTEXT = "its OpenGL context is not current in this thread"


def _name_of(buffer: Any) -> int:
    # moderngl keeps the name of a released buffer, which OpenGL may have given to another.
    if type(getattr(buffer, "mglo", None)).__name__ == "InvalidObject":
        raise ValueError("the OpenGL buffer has been deleted")
    try:
        # Its textures and other objects have names too, from sequences of their own.
        return operator.index(buffer.glo if hasattr(buffer, "orphan") else buffer)
    except TypeError:
        kind = type(buffer).__name__
        raise TypeError(f"expected a moderngl.Buffer or a buffer's name, not {kind}") from None


class _Mapping(Guard):
    """The block is the buffer itself on the GPU that holds it, and otherwise a copy.

    Kernels never get OpenGL's host mapping, which may be uncached and goes with the buffer.
    """

    def __init__(self, context: opengl.Context, name: int, block: MemoryBlock) -> None:
        self.is_open = True
        self._context, self._name, self._block = context, name, block
        self._shared: SharedBuffer | None = None
        self._address: int | None = None
        self._is_changed = False

    def before_change(self) -> None:
        self._is_changed = True

    def open(self) -> None:
        block, sharing = self._block, current_device().sharing
        if not block.nbytes:
            return
        if sharing and (shared := sharing.map_gl_buffer(self._name)):
            self._shared = shared
            block._borrow(shared.allocation)
            return
        self._address = self._context.map(self._name, block.nbytes)
        target = bytes_at(address_of(block._on_host(write=True)), block.nbytes, block)
        target[:] = bytes_at(self._address, block.nbytes, None)
        block._add_guard(self)

    def close(self) -> bool:
        """Give the buffer back, and say whether other code still holds the block's memory."""
        block, name, self.is_open = self._block, self._name, False
        current = opengl.current_context()
        is_current = current is not None and current.handle == self._context.handle
        if is_current:
            del _MAPPINGS[self._context.handle, name]
        problem = self._problem() if is_current else _NO_CONTEXT
        if problem is None and block._freed and self._is_changed:
            self.abandon()
            raise ValueError(f"the block was freed before OpenGL buffer {name} had its contents")
        if problem is None and not self._hand_back():
            problem = "OpenGL lost its contents"
        if problem is not None:
            try:
                if self._shared is not None:
                    block._evacuate(self._shared.allocation.device)
            finally:
                if is_current:
                    self.abandon()
            raise RuntimeError(
                f"OpenGL buffer {name} cannot be given back: {problem}. The block keeps the results"
            )
        block._permanent_lease = None
        is_held = block._host_is_shared() or bool(block._lease and block._lease())
        if not block._freed:
            block.free()
        return is_held

    def abandon(self) -> None:
        """Unmap whatever is left of the buffer."""
        context, name = self._context, self._name
        if self._shared is not None:
            with suppress(Exception):  # the error that led here says more
                self._shared.unmap()
        elif self._address and context.has(name) and context.address(name) == self._address:
            context.unmap(name)

    def _problem(self) -> str | None:
        context, name = self._context, self._name
        if not context.has(name):
            return "it was deleted while it was mapped"
        if context.size(name) != self._block.nbytes:
            return "it was resized while it was mapped"
        if self._address and context.address(name) != self._address:
            return "it was given new storage while it was mapped"
        return None

    def _hand_back(self) -> bool:
        block = self._block
        if self._shared is not None:
            try:
                block._settle()
            finally:
                self._shared.unmap()
        elif self._address:
            try:
                if self._is_changed:
                    source = bytes_at(address_of(block._on_host(write=False)), block.nbytes, block)
                    bytes_at(self._address, block.nbytes, None)[:] = source
            finally:
                is_intact = self._context.unmap(self._name)
            return is_intact
        return True
