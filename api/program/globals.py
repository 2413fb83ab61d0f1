"""A module's globals as Python sees them. Each lives in a memory block, so it follows kernels."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from clcuda.api.launch.scalars import Sourced, packer
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.program.code import ModuleCode
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Scalar, Struct

# Every module that links to a global reaches the same variable, and so the same block.
_BLOCKS: WeakKeyDictionary[ir.Var, MemoryBlock] = WeakKeyDictionary()


def spelled(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that Python's `name` means: case is ignored, and `_` may stand for `-`."""
    if not isinstance(name, str):
        raise TypeError(f"a name is a str, not a {type(name).__name__}")
    for candidate in (name, name.lower(), name.lower().replace("_", "-")):
        if candidate in names:
            return candidate
    return None


class Globals(Mapping[str, Any]):
    """Reads and writes globals by name. A redefined global starts again from its initial value."""

    def __init__(self, code: ModuleCode, module: Any) -> None:
        self._module = module
        self._code = code
        self._blocks = _BLOCKS

    def __getitem__(self, name: str) -> Any:
        snapshot = self._block(self._find(name)).numpy(copy=True)
        if not snapshot.dtype.names:
            return snapshot.item()
        snapshot.flags.writeable = False  # a write to a field of this copy would be lost
        return snapshot[0]

    def __setitem__(self, name: str, value: Any) -> None:
        found = self._find(name)
        _store(self._block(found), found.var, value)

    def __iter__(self) -> Iterator[str]:
        namespace = self._code.namespace
        return (n for n in namespace.globals() if namespace.global_(n).var.space == "global")

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        return f"<globals {dict(self)}>"

    def _find(self, name: str) -> ir.Global:
        namespace = self._code.namespace
        known = spelled(name, namespace.globals())
        if known is None:
            names = ", ".join(namespace.globals()) or "none"
            raise KeyError(f"no global is named {name}; there are: {names}")
        found = namespace.global_(known)
        if found.var.space == "shared":
            raise KeyError(f"{known} is :shared, so it exists only while a block runs")
        return found

    def _block(self, found: ir.Global) -> MemoryBlock:
        blocks = self._blocks
        if found.var not in blocks:
            block = MemoryBlock(dtype_of(found.var.type), 1)
            _store(block, found.var, _constant(found.initial))
            blocks.setdefault(found.var, block)
        return blocks[found.var]

    def _by_name(self) -> dict[str, MemoryBlock]:
        """The blocks of the module's own globals that have been used, and not redefined since."""
        namespace, found = self._code.namespace, {}
        for name in namespace.globals():
            with suppress(CompileError, KeyError):
                found[name] = self._blocks[namespace.global_(name).var]
        return found

    def _move_to(self, code: ModuleCode) -> None:
        """Keep the values. Modules that share code share its variables, but not their blocks."""
        values = self._by_name()
        blocks = WeakKeyDictionary() if code.is_shared else _BLOCKS
        blocks.update({code.namespace.global_(name).var: block for name, block in values.items()})
        self._code, self._blocks = code, blocks

    def _snapshot(self) -> dict[str, Any]:
        return {name: block[0].item() for name, block in self._by_name().items()}


def _store(block: MemoryBlock, var: ir.Var, value: Any) -> None:
    assert isinstance(var.type, Scalar | Struct)
    data = packer(var.type, f"global {var.name}")(value)
    if isinstance(data, Sourced):
        raise TypeError(f"a tape cannot follow a number into global {var.name}; set it in a kernel")
    block[0] = np.frombuffer(data, dtype_of(var.type))[0]


def _constant(value: ir.Expr) -> Any:
    if isinstance(value, ir.Make):
        return tuple(_constant(field) for field in value.fields)
    assert isinstance(value, ir.Const)
    return value.value
