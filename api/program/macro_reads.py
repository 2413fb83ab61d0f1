"""Finds the Python variables that a macro reads in its own body, or in the functions it calls."""

from __future__ import annotations

import ast
import dis
import os
import sysconfig
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from clcuda.api.program.reads import Read

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_LIBRARIES = os.path.dirname(os.__file__), sysconfig.get_path("purelib")
_DEEPEST = 4  # of containers and objects within one another


def reads_of(macro: Any) -> dict[str, Read]:
    """Each by its code. What can change in place is compared by its contents."""
    reads: dict[str, Read] = {}
    pending = [_function_of(macro)]
    for function in pending:
        if not isinstance(function, FunctionType):
            continue
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for name, *attributes in _paths(function.__code__):
            read = Read.of(ast.Name(name), cells, function.__globals__)
            if read is None or (isinstance(read.value, ModuleType) and _is_library(read.value)):
                continue
            for attribute in attributes:
                if not isinstance(read.value, ModuleType | type):
                    break  # an instance is compared whole, which covers its properties
                if not hasattr(read.value, attribute):
                    break
                value = getattr(read.value, attribute)
                read = read._replace(code=f"{read.code}.{attribute}", value=value)
            for callee in map(_function_of, [read.value, *_methods(read.value, attributes)]):
                if isinstance(callee, FunctionType) and not _is_library(callee):
                    pending += [] if callee in pending else [callee]
            if (contents := _contents(read.value)) is not read.value:
                homes = read.homes | {"contents": _contents}
                read = Read(read.node, f"contents({read.code})", homes, contents)
            reads[read.code] = read
    return reads


def _paths(code: CodeType) -> Iterator[list[str]]:
    """The variables that `code` loads, each followed by the attributes that it takes."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname in _LOADS:
            taken = takewhile(
                lambda x: x.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[position + 1 :]
            )
            yield [step.argval, *(x.argval for x in taken)]
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _paths(inner)


def _function_of(value: Any) -> Any:
    return value.__func__ if isinstance(value, MethodType) else value


def _methods(value: Any, names: list[str]) -> list[Any]:
    return [getattr(type(value), name, None) for name in names[:1]]


def _is_library(value: Any) -> bool:
    """Whether a module, a class or a function is installed code, whose state is its own affair."""
    if isinstance(value, ModuleType):
        name, path = value.__name__, getattr(value, "__file__", None) or _LIBRARIES[0]
    else:
        name, path = value.__module__, value.__code__.co_filename
    return str(name).startswith("clcuda") or (name != "__main__" and path.startswith(_LIBRARIES))


def _contents(value: Any, depth: int = _DEEPEST) -> Any:
    """Nested tuples that change when `value` does; or itself, if it holds nothing."""
    kind, parts = type(value), None
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, MethodType):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, dict):
        parts = [x for pair in value.items() for x in pair]
    elif isinstance(value, list | set | tuple | bytearray):
        parts = [*value]
    elif not (isinstance(value, ModuleType | type | FunctionType) or "clcuda" in kind.__module__):
        slots = [getattr(value, name, None) for name in getattr(kind, "__slots__", ())]
        shared = [x for name, x in vars(kind).items() if "__" not in name and not callable(x)]
        if hasattr(value, "__dict__") or slots:
            parts = [*getattr(value, "__dict__", {}).values(), *slots, *shared]
    if parts is None or not depth:
        return value
    return kind, *(_contents(part, depth - 1) for part in parts)
