"""Any of NVIDIA's C libraries, bound whole from its installed headers, with checked calls."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clcuda.api.backends.cuda.toolchains import header_folders
from clcuda.api.devices.registry import current_device, gpu_count
from clcuda.api.locks import ProcessLock
from clcuda.api.memory.describe import describe
from clcuda.cudax._handles import Handles
from clcuda.cudax._loading import Loaded
from clcuda.cudax._work import Work
from clcuda.driver_api import CudaError
from clcuda.driver_api.bindgen import BindError, Binding, bind

__all__ = ["Library", "Session"]

_INSTALL = 'pip install ".[cudax]"'


class Library:
    """`library.f(...)` is the C function `f`, raising CudaError for a failed status, and
    `library.NAME` is a constant. Nothing is read or loaded until one of them is used.

    `name` is the library's name to `cuda.pathfinder`. Its handle comes from the functions
    `Create`, `SetStream` and `Destroy` after `prefix`, which is `name` unless given.
    """

    def __init__(self, name: str, headers: str | Sequence[str], prefix: str | None = None) -> None:
        self.name = name
        self._headers = [headers] if isinstance(headers, str) else list(headers)
        self._prefix = prefix or name
        self._lock = ProcessLock()  # a handle serves one thread at a time
        self._loaded: Loaded | None = None
        self._handles = Handles()

    def __repr__(self) -> str:
        return f"<library {self.name}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        loaded = self._load()
        value = self._checked(name) if name in loaded.functions else getattr(loaded.lib, name)
        self.__dict__[name] = value
        return value

    @property
    def binding(self) -> Binding:
        """The binding as `bindgen` made it, with no checks."""
        return self._load().binding

    @property
    def ffi(self) -> Any:
        return self._load().ffi

    def unavailable(self) -> str | None:
        """Why the library cannot be loaded, or None if it can."""
        try:
            self._load()
        except CudaError as error:
            return error.text
        return None

    @contextmanager
    def session(self, stream: Any = None) -> Iterator[Session]:
        """A stretch of calls on the current GPU. Host arrays get their results at its end."""
        with self._work(stream) as work:
            if work.device.is_host:
                text = f"it needs an NVIDIA GPU, but the current device is {current_device().name}"
                raise CudaError(f"a session of {self.name}", None, "NO_DEVICE", text)
            yield Session(self, work)

    def release(self) -> None:
        """Destroy the cached handles and plans, on all GPUs. Later calls make new ones."""
        with self._lock:
            self._handles.clear()

    def _load(self) -> Loaded:
        if self._loaded is None:
            with self._lock:
                self._loaded = self._loaded or _load(self.name, self._headers)
        return self._loaded

    def _checked(self, name: str) -> Callable[..., Any]:
        loaded = self._load()
        function, null = loaded.function(name), loaded.ffi.NULL
        gives_status = bool(loaded.statuses(name))

        def call(*arguments: Any) -> Any:
            result = function(*[null if value is None else value for value in arguments])
            if not gives_status:
                return result
            if result:
                raise self._failure(name, result)
            return None

        call.__name__ = call.__qualname__ = name
        parameters = loaded.functions[name].parameters
        call.__doc__ = ", ".join(f"{ctype} {parameter or ''}" for parameter, ctype in parameters)
        return call

    def _failure(self, name: str, code: int) -> CudaError:
        loaded = self._load()
        label = loaded.status_name(name, code)
        text = label.partition("_")[2].removeprefix("STATUS_").replace("_", " ").lower() or label
        for explain in (f"{self.name}GetStatusString", f"{self.name}GetErrorString"):
            if explain in loaded.functions:
                text = loaded.ffi.string(getattr(loaded.lib, explain)(code)).decode()
        if not gpu_count():
            text += "; this machine has no usable NVIDIA GPU"
        return CudaError(name, code, label, text)

    @contextmanager
    def _work(self, stream: Any) -> Iterator[Work]:
        """Work on the current device, whichever it is."""
        with Work(self.name, stream) as work:
            if work.device.is_host:
                yield work
            else:
                with work.context.current(), self._lock:
                    yield work

    def _made(self, create: str, *arguments: Any) -> Any:
        """What a function leaves in its first parameter."""
        function = getattr(self, create)
        cell = self.ffi.new(self._load().functions[create].parameters[0][1])
        function(cell, *arguments)
        return cell[0]

    def _cached(self, work: Work, key: Hashable, create: Callable[[], Any], destroy: str) -> Any:
        """A handle or plan of the GPU's context, set to the work's stream."""
        handle = self._handles.get(work.context, key, create, self._load().function(destroy))
        getattr(self, f"{self._prefix}SetStream")(
            handle, self.ffi.cast("void *", work.stream.handle)
        )
        return handle

    def _handle(self, work: Work) -> Any:
        # A handle has working memory of its own, which two streams must not share.
        create, destroy = f"{self._prefix}Create", f"{self._prefix}Destroy"
        return self._cached(work, work.stream.handle, lambda: self._made(create), destroy)


class Session:
    """What C calls need: a handle, a stream, and the addresses of arrays on the GPU."""

    def __init__(self, library: Library, work: Work) -> None:
        self._library = library
        self._work = work

    @property
    def handle(self) -> Any:
        """The library's cached handle, set to the session's stream."""
        return self._library._handle(self._work)

    @property
    def stream(self) -> Any:
        return self._library.ffi.cast("void *", self._work.stream.handle)

    def pointer(self, array: Any, write: bool = False) -> Any:
        """Where a contiguous array lies on the GPU, up to date, until the session ends."""
        buffer = describe(array, "the array")
        if not buffer.contiguous:
            raise ValueError("the array is strided or not in C order: pass a contiguous copy")
        return self._work.pointer(buffer, write)


def _load(name: str, headers: list[str]) -> Loaded:
    def absent(text: str) -> CudaError:
        return CudaError(f"loading {name}", None, "NOT_FOUND", text)

    try:
        from cuda import pathfinder

        path = pathfinder.load_nvidia_dynamic_lib(name).abs_path
        folders = header_folders(name)
    except (ImportError, AttributeError, RuntimeError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise absent(f"{name} is not installed: {_INSTALL} ({reason})") from None
    found = [
        next(filter(Path.is_file, (Path(folder, header) for folder in folders)), header)
        for header in headers
    ]
    try:
        binding = bind(found, os.fspath(path), folders)
    except BindError as error:
        raise absent(f"the headers of {name} cannot be used: {_INSTALL} ({error})") from None
    return Loaded(binding, CudaError, f"this release of {name} lacks it")
