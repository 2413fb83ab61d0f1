"""A call's arguments as an operator takes them: tensors, numbers, and text for the rest."""

from __future__ import annotations

import ast
import copy
import inspect
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.utils.dlpack

from clcuda.api.autodiff.frameworks.sequence_runs import Captured
from clcuda.api.interop import dlpack
from clcuda.api.memory.block import MemoryBlock

Tree = Any  # a letter for a tensor or a number, or a tuple that starts with its kind
Step = tuple[str, tuple[int, ...], tuple[int, ...]]  # "vjp" or "jvp", by tensors, of outputs

_TENSOR, _INTEGER, _FLOAT = "T", "i", "f"
_LITERALS = (bool, str, type(None))
_PROCESS = uuid.uuid4().hex[:12]
_NAMED: dict[str, object] = {}


class _Held:
    """An argument that text cannot hold. Once a graph names it, it lives as long as the process."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __repr__(self) -> str:
        _NAMED[name := f"{_PROCESS}-{id(self.value)}"] = self.value
        return repr(name)


class Call(NamedTuple):
    """All but the tensors. Each of `steps` takes more tensors; a batch gives each a first axis."""

    arguments: tuple[Tree, ...]  # those by position, then those by keyword
    keywords: tuple[str, ...]
    holds_objects: bool
    integers: tuple[int, ...]
    floats: tuple[float, ...]
    steps: tuple[Step, ...] = ()
    is_batched: bool = False
    is_followed: bool = False  # whether it lies in a graph that has its derivative too
    captured: Captured | None = None  # by the forward pass; a graph cannot hold it

    @property
    def text(self) -> str:
        return repr((*self[:3], self.steps, self.is_batched, self.is_followed))

    @classmethod
    def parse(cls, text: str, integers: Sequence[int], floats: Sequence[float]) -> Call:
        arguments, keywords, holds_objects, *derivation = _literal(text)
        return cls(arguments, keywords, holds_objects, tuple(integers), tuple(floats), *derivation)

    def rebuilt(self, tensors: Iterator[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with as many of `tensors` as they had."""
        leaves = {_TENSOR: tensors, _INTEGER: iter(self.integers), _FLOAT: iter(self.floats)}
        values = [_rebuilt(tree, leaves) for tree in self.arguments]
        count = len(values) - len(self.keywords)
        return values[:count], dict(zip(self.keywords, values[count:], strict=True))


_literal = lru_cache(1024)(ast.literal_eval)


def flatten(args: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Call, list[torch.Tensor]]:
    found = _Leaves()
    trees = tuple([found.tree(x) for x in ((*args, *keywords.values()) if keywords else args)])
    numbers = tuple(found.integers), tuple(found.floats)
    return Call(trees, tuple(keywords), found.holds_objects, *numbers), found.tensors


class _Leaves:
    def __init__(self) -> None:
        self.tensors: list[torch.Tensor] = []
        self.integers: list[Any] = []
        self.floats: list[float] = []
        self.holds_objects = False

    def tree(self, value: Any) -> Tree:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return _TENSOR
        if kind is float or kind is torch.SymFloat:
            self.floats.append(float(value))
            return _FLOAT
        if (kind is int and value.bit_length() < 64) or kind is torch.SymInt:
            self.integers.append(value)
            return _INTEGER
        if kind is int or kind in _LITERALS:
            return "value", kind.__name__, value  # True equals 1
        if kind is complex:
            return "complex", self.tree(value.real), self.tree(value.imag)
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            return "scalar", value.dtype.name, self.tree(value.item())
        if isinstance(value, np.ndarray | MemoryBlock):  # a copy, which the backward pass can trust
            return self.tree(torch.utils.dlpack.from_dlpack(dlpack.export(np.array(value))))
        if kind is tuple or kind is list:
            return kind.__name__, *map(self.tree, value)
        if kind is dict and all(type(key) is str for key in value):
            return "dict", *[(key, self.tree(item)) for key, item in value.items()]
        self.holds_objects = True
        if isinstance(value, np.void):  # which may be a view of an array
            return "object", _Held(value.copy())
        bases = () if isinstance(value, type | FunctionType) else kind.__mro__
        fields = {name: None for base in bases for name in inspect.get_annotations(base)}
        fields = {name: None for name in fields if hasattr(value, name)}
        return "object", _Held(value), *[(name, self.tree(getattr(value, name))) for name in fields]


def _rebuilt(tree: Tree, leaves: Mapping[str, Iterator[Any]]) -> Any:
    match tree:
        case str():
            return next(leaves[tree])
        case "value", _, value:
            return value
        case "complex", real, imaginary:
            return complex(_rebuilt(real, leaves), _rebuilt(imaginary, leaves))
        case "scalar", dtype, value:
            return np.dtype(dtype).type(_rebuilt(value, leaves))
        case "tuple", *items:
            return tuple([_rebuilt(item, leaves) for item in items])
        case "list", *items:
            return [_rebuilt(item, leaves) for item in items]
        case "dict", *items:
            return {key: _rebuilt(item, leaves) for key, item in items}
    _, held, *items = tree
    if isinstance(held, str) and held not in _NAMED:
        raise RuntimeError(
            "this graph passes a Python object to a kernel, so it runs only in the process that "
            "traced it; pass tensors and numbers instead"
        )
    original: Any = _NAMED[held] if isinstance(held, str) else held.value
    fields = {name: _rebuilt(item, leaves) for name, item in items}
    if not fields:
        return original
    if isinstance(original, tuple):
        return original._replace(**fields)  # type: ignore[attr-defined]
    made = copy.copy(original)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made
