"""The few calls of OpenGL that reach a buffer's bytes, in whichever context is current."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import POINTER, c_char_p, c_int, c_int64, c_ssize_t, c_ubyte, c_uint, c_void_p
from typing import Any

_TARGET = 0x8F37  # GL_COPY_WRITE_BUFFER, which no drawing depends on; also the name of its binding
_SIZE, _MAP_POINTER, _READ_AND_WRITE = 0x8764, 0x88BD, 0x3
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "glGetError": (c_uint,),
    "glIsBuffer": (c_ubyte, c_uint),
    "glGetIntegerv": (None, c_uint, POINTER(c_int)),
    "glBindBuffer": (None, c_uint, c_uint),
    "glGetBufferParameteri64v": (None, c_uint, c_uint, POINTER(c_int64)),
    "glGetBufferPointerv": (None, c_uint, c_uint, POINTER(c_void_p)),
    "glMapBufferRange": (c_void_p, c_uint, c_ssize_t, c_ssize_t, c_uint),
    "glUnmapBuffer": (c_ubyte, c_uint),
}
# Each window system's library, its query for the current context, and its finder of functions.
_SYSTEMS = {
    "win32": [("opengl32.dll", "wglGetCurrentContext", "wglGetProcAddress")],
    "darwin": [("/System/Library/Frameworks/OpenGL.framework/OpenGL", "CGLGetCurrentContext", "")],
}.get(
    sys.platform,
    [
        ("libEGL.so.1", "eglGetCurrentContext", "eglGetProcAddress"),
        ("libGLX.so.0", "glXGetCurrentContext", "glXGetProcAddressARB"),
        ("libGL.so.1", "glXGetCurrentContext", "glXGetProcAddressARB"),
    ],
)
_libraries: dict[str, ctypes.CDLL] = {}


class Context:
    """An OpenGL context. Its methods may be called only while it is current."""

    def __init__(self, handle: int, library: ctypes.CDLL, finder: str) -> None:
        self.handle = handle
        self._library = library
        self._find = finder and ctypes.CFUNCTYPE(c_void_p, c_char_p)((finder, library))

    def _call(self, name: str, *arguments: Any) -> Any:
        # Windows finds only the newer functions, and exports the rest.
        address = self._find(name.encode()) if self._find else None
        function = ctypes.CFUNCTYPE(*_SIGNATURES[name])
        return (function(address) if address else function((name, self._library)))(*arguments)

    @contextmanager
    def _bound(self, buffer: int) -> Iterator[None]:
        self._call("glGetIntegerv", _TARGET, previous := c_int())
        self._call("glBindBuffer", _TARGET, buffer)
        try:
            yield
        finally:
            self._call("glBindBuffer", _TARGET, previous.value)

    def has(self, buffer: int) -> bool:
        return 0 < buffer < 1 << 32 and bool(self._call("glIsBuffer", buffer))

    def size(self, buffer: int) -> int:
        with self._bound(buffer):
            self._call("glGetBufferParameteri64v", _TARGET, _SIZE, size := c_int64())
        return size.value

    def address(self, buffer: int) -> int | None:
        """Where the buffer is mapped into the host's memory, if it is."""
        with self._bound(buffer):
            self._call("glGetBufferPointerv", _TARGET, _MAP_POINTER, pointer := c_void_p())
        return pointer.value

    def map(self, buffer: int, nbytes: int) -> int:
        with self._bound(buffer):
            address = self._call("glMapBufferRange", _TARGET, 0, nbytes, _READ_AND_WRITE)
            if not address:
                raise BufferError(
                    f"OpenGL cannot map buffer {buffer} (error {self._call('glGetError'):#x}); one "
                    "from glBufferStorage needs GL_MAP_READ_BIT and GL_MAP_WRITE_BIT"
                )
        return int(address)

    def unmap(self, buffer: int) -> bool:
        """False if the contents were lost meanwhile, as a change of the screen's mode may cause."""
        with self._bound(buffer):
            return bool(self._call("glUnmapBuffer", _TARGET))


def current_context() -> Context | None:
    """This thread's context. No library is loaded: one that made a context is there already."""
    for path, query, finder in _SYSTEMS:
        if path not in _libraries:
            with suppress(OSError):
                _libraries[path] = ctypes.CDLL(path, getattr(os, "RTLD_NOLOAD", 0))
        library = _libraries.get(path)
        if library and (handle := ctypes.CFUNCTYPE(c_void_p)((query, library))()):
            return Context(handle, library, finder)
    return None
