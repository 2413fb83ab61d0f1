"""Finds the arrays that some code can name, so that a tape can watch them before it uses them."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from inspect import CO_OPTIMIZED
from itertools import islice
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from clcuda.api.memory.raw import RawMemory

_MOST_OBJECTS, _MOST_ITEMS = 512, 64  # in all, and of one container: the search must be quick
_LEAVES = frozenset({int, float, bool, str, bytes, type(None), type, ModuleType})
_CONTAINERS: dict[type, Any] = {
    list: list.__iter__, tuple: tuple.__iter__, deque: deque.__iter__, dict: dict.values,
}  # fmt: skip


def arrays_named_in(frame: FrameType) -> Iterator[Any]:
    """The arrays of any library, nearest first."""
    queue, seen = _variables(frame), set()
    for value in islice(queue, _MOST_OBJECTS):
        if (kind := type(value)) in _LEAVES or id(value) in seen:
            continue
        seen.add(id(value))
        if hasattr(kind, "__dlpack__"):
            yield value
        else:
            queue.extend(_parts(value))


def _variables(frame: FrameType) -> list[Any]:
    code, local = frame.f_code, frame.f_locals
    if not code.co_flags & CO_OPTIMIZED:  # a module, a class or a notebook's cell
        return [*_named(code, local), *_named(code, frame.f_globals)]
    values = list(local.values())
    if type(local) is dict:  # a snapshot, before Python 3.13, that would keep the values alive
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            local.pop(name, None)
    return [*values, *_named(code, frame.f_globals)]


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is FunctionType:
        named = _named(value.__code__, value.__globals__)
        return *(value.__closure__ or ()), *(value.__defaults__ or ()), *named
    if kind is MethodType:
        return value.__self__, value.__func__
    if kind is partial:
        return value.func, value.args, value.keywords
    with suppress(AttributeError, ValueError):  # it has no attributes, or is an empty cell
        if kind is CellType:
            return (value.cell_contents,)
        for container, items in _CONTAINERS.items():
            if issubclass(kind, container):
                return tuple(islice(items(value), _MOST_ITEMS))
        if issubclass(kind, RawMemory) or not str(kind.__module__).startswith("clcuda."):
            if getattr(kind, "__slots__", None):
                return gc.get_referents(value)
            return (object.__getattribute__(value, "__dict__"),)
    return ()


def _named(code: CodeType, variables: Any) -> list[Any]:
    if str(variables.get("__name__")).startswith(("clcuda.", "numpy")):
        return []
    return [variables[name] for name in _names(code) if name in variables]


@lru_cache(256)
def _names(code: CodeType) -> tuple[str, ...]:
    inner = [name for each in code.co_consts if type(each) is CodeType for name in _names(each)]
    return tuple(dict.fromkeys((*code.co_names, *inner)))
