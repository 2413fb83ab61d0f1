"""Makes `np.asarray`, `np.array` and their kin report the arrays they get, while a tape is open.

These give a plain array without calling any method of a watched one. Libraries hold them under
names of their own and as keys of dicts, as Numba does. So each stays the same object with the same
hash, and only its type is changed in place, to a subclass that reports its calls.
"""

from __future__ import annotations

import sys
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.object_layout import forced_subclass, keep, require, set_type
from clcuda.api.autodiff.recording.watched_arrays import reads_unseen
from clcuda.api.memory.watchers import UNKNOWN, report

_FUNCTIONS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray
_CONTAINERS = list, tuple, dict


def _convert(function: Any, /, *args: Any, **options: Any) -> Any:
    result = BuiltinFunctionType.__call__(function, *args, **options)
    if (args and type(args[0]) is np.ndarray) or getattr(result, "dtype", "O") == "O":
        return result
    caller = sys._getframe(0).f_back
    module = str(caller.f_globals.get("__name__")) if caller else ""
    given = [*args[:1], options.get("a"), options.get("object")]
    if not module.startswith("clcuda.") and (arrays := subclassed_in(given)):
        if reads_unseen(module):  # what went into its own arrays was reported then
            report([x for x in arrays if not reads_unseen(type(x).__module__)], UNKNOWN)
        else:
            report(arrays, result)
    return result


def subclassed_in(items: Any) -> list[Any]:
    """The arrays that may be watched, at any depth. A long list of numbers is passed over in C."""
    kinds = {x for x in set(map(type, items)) if issubclass(x, (np.ndarray, *_CONTAINERS))}
    found = []
    for item in items if kinds - {np.ndarray} else ():
        if isinstance(item, _CONTAINERS):
            found += (
                subclassed_in(item.values() if isinstance(item, dict) else item) if item else []
            )
        elif isinstance(item, np.ndarray) and type(item) is not np.ndarray:
            found.append(item)
    return found


require(all(type(function) is BuiltinFunctionType for function in _FUNCTIONS))
_ReportingFunction = forced_subclass(BuiltinFunctionType, {"__call__": _convert})
for _ in _FUNCTIONS:
    keep(_ReportingFunction)


def watch_conversions(is_on: bool) -> None:
    for function in _FUNCTIONS:
        set_type(function, _ReportingFunction if is_on else BuiltinFunctionType)
