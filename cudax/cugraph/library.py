"""Finds libcugraph_c, binds the headers installed with it, and calls it by parameter name.

Signatures change between releases under the same symbol, so no position is written down here.
"""

from __future__ import annotations

import functools
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from clcuda.api.backends.cuda.device import context_of
from clcuda.api.devices.registry import current_device, is_cuda
from clcuda.cudax._loading import Loaded
from clcuda.cudax.cugraph.errors import ConvergenceError, CuGraphError
from clcuda.driver_api.bindgen import BindError, bind

_HEADERS = ("algorithms.h", "graph_functions.h", "layout_algorithms.h", "array.h", "random.h")
_VERSION_ADVICE = "the wrappers are written for libcugraph 26.10"


class Library(Loaded):
    def __init__(self, root: Path, path: Path) -> None:
        include = root / "include"
        binding = bind([include / "cugraph_c" / name for name in _HEADERS], path, [include])
        super().__init__(binding, CuGraphError, _VERSION_ADVICE)
        self.path = path

    def parameters(self, name: str) -> dict[str, str]:
        """The C type of each parameter, in order."""
        self.function(name)
        return {str(parameter): ctype for parameter, ctype in self.functions[name].parameters}

    def call(self, name: str, /, **arguments: Any) -> Any:
        """Calls a function with an argument for each parameter but `error`; None is NULL."""
        parameters = self.parameters(name)
        error = self.ffi.new(parameters["error"]) if "error" in parameters else None
        if error is not None:
            arguments["error"] = error
        if differing := parameters.keys() ^ arguments.keys():
            text = f"the installed header differs in {', '.join(sorted(differing))}"
            raise CuGraphError(name, None, "SIGNATURE", f"{text}; {_VERSION_ADVICE}")
        values = (arguments[parameter] for parameter in parameters)
        result = self.function(name)(*(self.ffi.NULL if v is None else v for v in values))
        if error is not None and result:
            raise self._failure(name, result, error[0])
        return result

    def _failure(self, name: str, code: int, error: Any) -> CuGraphError:
        text = "cuGraph gave no reason"
        if error:
            if message := self.function("cugraph_error_message")(error):
                text = self.ffi.string(message).decode(errors="replace")
            self.function("cugraph_error_free")(error)
        text = text.partition("\nObtained ")[0].strip()  # a C++ stack trace follows
        kind = ConvergenceError if "failed to converge" in text else CuGraphError
        return kind(name, code, self.status_name(name, code), text)


def _absent(text: str) -> CuGraphError:
    return CuGraphError("loading cuGraph", None, "NOT_FOUND", text)


def installation() -> Path:
    """The folder that holds include/cugraph_c and the library."""
    if chosen := os.environ.get("CLCUDA_CUGRAPH_ROOT"):
        if not Path(chosen, "include", "cugraph_c").is_dir():
            raise _absent(f"CLCUDA_CUGRAPH_ROOT is {chosen}, which has no include/cugraph_c")
        return Path(chosen).resolve()
    wheel = find_spec("libcugraph")
    for root in [*((wheel and wheel.submodule_search_locations) or ()), sys.prefix]:
        if Path(root, "include", "cugraph_c").is_dir():
            return Path(root)
    raise _absent('libcugraph is not installed: pip install ".[cugraph]"')


def load() -> Library:
    return _load(installation())


@functools.cache
def _load(root: Path) -> Library:
    paths = [root / folder / "libcugraph_c.so" for folder in ("lib64", "lib")]
    if (path := next(filter(Path.exists, paths), None)) is None:
        raise _absent(f"{root} has cuGraph's headers but no lib64/libcugraph_c.so")
    try:
        if (root / "load.py").exists():
            # This finds the wheels of the dependencies. It hides a failure; opening below does not.
            import_module("libcugraph").load_library()
        library = Library(root, path)
        library.function("cugraph_error_free")
    except (BindError, ImportError, OSError) as error:
        raise _absent(f"{path} cannot be used: {error}") from None
    return library


def gpu_obstacle() -> str | None:
    # cuGraph cannot be asked: it makes a resource handle with no GPU, and fails only later.
    device = current_device()
    if not is_cuda(device):
        return f"cuGraph needs an NVIDIA GPU, but the current device is {device.name}"
    if context_of(device, "cuGraph").is_private:
        return f"cuGraph works in a GPU's primary context, but the current device is {device.name}"
    return None


def unavailable() -> str | None:
    """Why cuGraph cannot run on the current device, or None if it can."""
    if obstacle := gpu_obstacle():
        return obstacle
    try:
        load()
    except CuGraphError as error:
        return error.text
    return None
