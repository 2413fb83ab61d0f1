"""Packs a launch's arguments as the compiled kernel reads them, and runs it."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from clcuda.api.backends.cpu import pool
from clcuda.api.backends.cpu.compiled import Compiled
from clcuda.api.devices.interface import Argument, Executable, Options, View
from clcuda.api.errors import Triple
from clcuda.lang.codegen.llvm.runtime.abi import (
    OFFSET_BITS,
    WORD,
    Entry,
    Kind,
    Request,
    Scratch,
    words,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.fingerprint import fingerprint
from clcuda.lang.ir.types import Array, Pointer, Type


class _Regions:
    """The table that a kernel consults to follow a pointer which it cannot trace to one array."""

    def __init__(self, hosted: int, scratch: list[Scratch], shared_bytes: int) -> None:
        self.names = [""] * (1 + hosted) + [region.name for region in scratch]
        self._rows = [(0, 0, 0, 0)] * (1 + hosted)
        self._rows += [
            (r.offset, shared_bytes if r.size is None else r.size, r.kind, r.gang_stride)
            for r in scratch
        ]
        self._kept: list[Any] = []

    def enter(self, number: int, name: str, kind: Type, argument: Argument) -> View:
        """Record an argument as region `number`. A list becomes an array of pointers."""
        element: Any = getattr(kind, "element", kind)
        if isinstance(argument, list):
            pointers = []
            for position, item in enumerate(argument):
                pointers.append((inner := len(self._rows)) << OFFSET_BITS | 1 << OFFSET_BITS - 1)
                self._rows.append((0, 0, 0, 0))
                self.names.append("")
                self.enter(inner, f"{name}[{position}]", element, item)
            argument = View(self._keep(pointers), (len(pointers),), (WORD,))
        assert isinstance(argument, View)
        reaches = [(n - 1) * step for n, step in zip(argument.shape, argument.strides, strict=True)]
        size = 0 if 0 in argument.shape else sum(map(abs, reaches)) + element.size
        lowest = argument.address + sum(reach for reach in reaches if reach < 0)
        self._rows[number], self.names[number] = (lowest, size, Kind.HOST, 0), name
        return argument

    def _keep(self, values: list[int]) -> int:
        self._kept.append(pool.ffi.new("int64_t[]", values))
        return pool.address_of(self._kept[-1])

    def table(self) -> tuple[int, int]:
        assert len(self._rows[0]) == Entry.SIZE
        return self._keep([word for row in self._rows for word in row]), len(self._rows)


class CpuExecutable(Executable):
    def __init__(self, program: ir.Program, options: Options) -> None:
        self._program = program
        self._options = options
        self._digest = fingerprint(program)
        self._by_block: dict[Triple, Compiled] = {}
        self._run = pool.pool().launch
        params = program.entry.params
        self._hosted = [*params, *(g.var for g in program.globals if g.var.space == "global")]
        self._shaped = [isinstance(var.type, Array) for var in self._hosted]
        self._has_lists = any(
            isinstance(p.type, Pointer) and isinstance(p.type.element, Pointer) for p in params
        )
        codes = [
            f"{words(p.type)}q"
            if isinstance(p.type, Pointer | Array)
            else f"{WORD * words(p.type)}s"
            for p in params
        ]
        codes += ["2q"] * (len(self._hosted) - len(params))
        self._pack = struct.Struct(f"={Request.ARGUMENTS:d}q{''.join(codes)}").pack

    def compiled(self, block: Triple) -> Compiled:
        if (found := self._by_block.get(block)) is None:
            found = Compiled(self._program, self._digest, self._options, block)
            found = self._by_block.setdefault(block, found)
        return found

    def launch(
        self,
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        stream: int,
    ) -> None:
        compiled = self.compiled(block)
        regions, table = None, (0, 0)
        if compiled.regions is not None or self._has_lists:
            regions = _Regions(len(self._hosted), compiled.regions or [], shared_bytes)
            arguments = [
                item if isinstance(item, bytes) else regions.enter(number, var.name, var.type, item)
                for number, (var, item) in enumerate(zip(self._hosted, arguments, strict=True), 1)
            ]
            table = regions.table()
        stop = self._run(self.request(compiled, arguments, grid, block, shared_bytes, table))
        if stop or pool.outcome.error:
            raise compiled.failure(stop, regions.names if regions else [])

    def request(
        self,
        compiled: Compiled,
        arguments: Sequence[Any],
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        table: tuple[int, int] = (0, 0),
    ) -> bytes:
        fields: list[Any] = []
        for item, shaped in zip(arguments, self._shaped, strict=True):
            if isinstance(item, bytes):
                fields.append(item)
            else:
                fields += (item[0], *item[1], *item[2]) if shaped else (item[0], item[1][0])
        return self._pack(compiled.entry, *grid, *block, shared_bytes, *table, *fields)
