"""Loads the stand-in driver into this process, where `dlopen("libcuda.so.1")` then finds it."""

import ctypes
import functools
import importlib.machinery
import os
import sys
import traceback

from tests.standin import images
from tests.standin.toolchain import driver_library

DEFAULTS = {
    "device_count": 2,
    "architecture": 90,
    "driver_version": 13000,  # older than NVRTC, so that only cubins load
    "capacity": 4 << 30,
    "peer_access": 1,
    "gl_interop": 1,  # 0 is a machine whose OpenGL runs on another maker's GPU
}
_COMPILER = "clcuda.api.backends.cuda.compiler"


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
def _resolver(image, architecture, driver_version, path):
    try:
        found = os.fsencode(images.resolve(image, architecture, driver_version)) + b"\0"
    except images.Refused as refusal:
        return refusal.args[0]
    except BaseException:
        traceback.print_exc()
        return images.INVALID_IMAGE
    ctypes.memmove(path, found, len(found))
    return 0


class _CompilerFinder:
    """Has the product's compiler record its sources, without importing it before the product."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name != _COMPILER:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), images.record_sources(module))
        return spec


@functools.cache
def load():
    """The library. A variable such as STANDIN_DEVICE_COUNT overrides a default setting."""
    library = ctypes.CDLL(str(driver_library()))
    library.standin_set.argtypes = [ctypes.c_char_p, ctypes.c_longlong]
    library.standin_fail.argtypes = [ctypes.c_char_p, ctypes.c_long, ctypes.c_int, ctypes.c_int]
    library.standin_counts.restype = ctypes.c_char_p
    library.standin_translate.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    library.standin_translate.restype = ctypes.c_void_p
    library.standin_set_resolver(_resolver)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_resolver))  # the driver holds it for ever
    for name, value in DEFAULTS.items():
        library.standin_set(name.encode(), int(os.environ.get(f"STANDIN_{name.upper()}", value)))
    if _COMPILER in sys.modules:
        images.record_sources(sys.modules[_COMPILER])
    else:
        sys.meta_path.insert(0, _CompilerFinder)
    return library
