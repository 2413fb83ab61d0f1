"""Define kernels and run them, on CUDA or on the CPU: `import clcuda.api as cu`.

The table of public names is `__init__.pyi`, which editors read too. Each name is imported on
first use, so that a program pays only for what it needs.
"""

import importlib
import pkgutil
import re

from clcuda.api import pickles as pickles  # before a pickle imports a module of 0.1.0

_TABLE = (pkgutil.get_data(__name__, "__init__.pyi") or b"").decode()
_HOMES = {name: home for home, name in re.findall(r"from (\S+) import[\s(]+(\w+) as", _TABLE)}
# Type checkers are told something else of the types: see scripts/editor_stub.py.
_SCALARS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_SCALARS += " complex64 complex128"
_OTHER_TYPES = "Array Pointer real int2 int3 int4 float2 float3 float4 double2 double3 double4"
_OTHER_TYPES += " Const"
_HOMES |= dict.fromkeys(_SCALARS.split(), "numpy")
_HOMES |= dict.fromkeys(_OTHER_TYPES.split(), "clcuda.api.program.type_annotations")
_HOMES |= dict.fromkeys(["Vector", "Matrix"], "clcuda.api.program.vector_types")

__all__ = sorted(_HOMES)
_HOMES["bfloat16"] = _HOMES["real"]  # `import *` leaves it out, as it needs an extra
# And these, which would hide Python's own. Their types are with those of the kernels' min and max.
_HOMES |= dict.fromkeys(["min", "max"], _HOMES["argmin"])


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
