"""Graph analytics: one API over cuGraph and over kernels that run on any device.

The table of public names is `__init__.pyi`. Each is imported on first use, so that NetworkX can ask
the backend about a small graph without loading the compiler.
"""

import importlib
import pkgutil
import re

_TABLE = (pkgutil.get_data(__name__, "__init__.pyi") or b"").decode()
_HOMES = {name: home for home, name in re.findall(r"from (\S+) import[\s(]+(\w+) as", _TABLE)}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
