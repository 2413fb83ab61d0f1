"""Makes compiled methods report the arrays that they are given, while a tape is open.

These read an array through NumPy's C interface, which calls no method of a watched one: the methods
of plain arrays, as in `u[:] = y`, and the calls of functions from Numba, JAX and f2py. Assigning to
their classes would use up the versions by which Python caches a class's attributes. So, as in
`conversions`, only the type of each method's descriptor is changed, in place.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, lru_cache
from types import (
    GetSetDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.conversions import subclassed_in
from clcuda.api.autodiff.recording.object_layout import (
    CALL,
    HAS_VECTORCALL,
    INITIALISE,
    SET_ITEM,
    TAKES_SELF_FIRST,
    flags_of,
    forced_subclass,
    keep,
    slot_of,
    type_field,
)
from clcuda.api.autodiff.recording.watched_arrays import ExportingArray
from clcuda.api.memory.watchers import UNKNOWN, report

_CALLABLES = ("numba._dispatcher", "Dispatcher"), ("jaxlib._jax", "PjitFunction")
_NO_ARRAYS = frozenset({int, float, bool, np.float32, np.float64, np.ndarray})
_call_slot, _call_method = WrapperDescriptorType.__call__, MethodDescriptorType.__call__


def _watched_in(values: Any) -> list[Any]:
    return [array for array in subclassed_in(values) if isinstance(array, ExportingArray)]


def _set_item(method: Any, target: Any, key: Any, value: Any) -> None:
    _call_slot(method, target, key, value)
    if type(value) not in _NO_ARRAYS:
        is_whole = key is ... or (type(key) is slice and key == slice(None))
        _report_write(target.base if type(target) is np.flatiter else target, [value], is_whole)


def _set_attribute(attribute: Any, target: Any, value: Any) -> None:
    GetSetDescriptorType.__set__(attribute, target, value)
    _report_write(target, [value])


def _write(method: Any, target: Any, /, *args: Any, **options: Any) -> None:
    _call_method(method, target, *args, **options)
    _report_write(target, (args, options))


def _report_write(target: Any, values: Any, is_whole: bool = False) -> None:
    """A write to a part is reported as a view, since the rest keeps its origins."""
    view = np.ndarray.view(target, np.ndarray)
    if not view.dtype.hasobject and (arrays := _watched_in(values)):
        report([target, *arrays], target if is_whole and target.base is None else view)


def _compute(method: Any, array: Any, /, *args: Any, **options: Any) -> Any:
    result = _call_method(method, array, *args, **options)
    if arrays := _watched_in((args, options)):
        report([array, *arrays] if isinstance(result, np.ndarray) else arrays, result)
    return result


def _call(method: Any, function: Any, /, *args: Any, **options: Any) -> Any:
    result = _call_slot(method, function, *args, **options)
    if arrays := _watched_in((args, options)):
        report(arrays, UNKNOWN)
    return result


_ARRAY_MEMBERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("real", "imag", "flat"), _set_attribute),
    **dict.fromkeys(("put", "setfield", "fill"), _write),
    **dict.fromkeys(("dot", "choose"), _compute),
}


def _bind(method: Any, instance: Any, owner: Any = None) -> Any:
    return method if instance is None else MethodType(method, instance)


@cache
def _reporting(base: type, call: Callable[..., Any]) -> type:
    if base is GetSetDescriptorType:
        return forced_subclass(base, {"__set__": call})
    made = forced_subclass(base, {"__call__": call, "__get__": _bind})
    flags_of(made).value |= TAKES_SELF_FIRST  # so a call need not bind it
    return made


class _LookingUp:
    """Its slots look the method up by name, which those of a compiled class do not."""

    __call__ = __init__ = __setitem__ = _bind


class _Patches:
    """For the classes that exist now. They are kept alive, since their fields are written."""

    def __init__(self) -> None:
        self._fields: list[tuple[Any, int]] = []  # and their values while a tape is open
        self._classes: list[type] = []
        self._undoing: list[int] = []
        for name, call in _ARRAY_MEMBERS.items():
            self._fields.append(_descriptor_patch(np.ndarray, name, call))
        self._add_special(np.ndarray, "__setitem__", _set_item, SET_ITEM)
        self._add_special(np.flatiter, "__setitem__", _set_item, SET_ITEM)
        self._add_special(np.nditer, "__init__", _call, INITIALISE)
        callables = _compiled_callables()
        for owner in callables:
            self._add_special(owner, "__call__", _call, CALL)
        # A call would pass over the slot of a class that has this flag.
        self._flags = [flags_of(x) for x in callables if x.__flags__ & HAS_VECTORCALL]

    def _add_special(self, owner: type, name: str, call: Callable[..., Any], slot: int) -> None:
        self._fields.append(_descriptor_patch(owner, name, call))
        self._classes += (family := _family(owner))
        own, looking_up = slot_of(owner, slot).value, slot_of(_LookingUp, slot).value
        fields = (slot_of(member, slot) for member in family)
        self._fields += [(field, looking_up) for field in fields if field.value == own]

    def apply(self) -> None:
        self._undoing = [field.value for field, _ in self._fields]
        for field, value in self._fields:
            field.value = value
        for flags in self._flags:
            flags.value &= ~HAS_VECTORCALL

    def undo(self) -> None:
        for (field, _), value in zip(self._fields, self._undoing, strict=True):
            field.value = value
        for flags in self._flags:
            flags.value |= HAS_VECTORCALL


@cache
def _descriptor_patch(owner: type, name: str, call: Callable[..., Any]) -> tuple[Any, int]:
    descriptor = vars(owner)[name]
    kind: type = type(descriptor)
    keep(made := _reporting(kind, call))
    return type_field(descriptor), id(made)


def _family(root: type) -> list[type]:
    children: list[type] = type.__subclasses__(root)
    return [root, *(member for child in children for member in _family(child))]


def _compiled_callables() -> set[type]:
    found = {getattr(sys.modules.get(module), name, None) for module, name in _CALLABLES}
    for module in tuple(sys.modules.values()):
        if type(module) is ModuleType and "__f2py_numpy_version__" in vars(module):
            kinds = set(map(type, vars(module).values()))  # each module has a type of its own
            found |= {kind for kind in kinds if kind.__name__ == "fortran"}
    return {x for x in found if x and type(vars(x).get("__call__")) is WrapperDescriptorType}


@lru_cache(1)
def _patches(modules_imported: int) -> _Patches:
    return _Patches()


_applied: list[_Patches] = []


def watch_compiled_calls(is_on: bool) -> None:
    if is_on and not _applied:
        _applied.append(patches := _patches(len(sys.modules)))
        patches.apply()
    elif _applied and not is_on:
        _applied.pop().undo()
