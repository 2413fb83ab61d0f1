"""Packs a launch's arguments as the compiled kernel reads them, and runs it."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from clcuda.api.arrays import extent
from clcuda.api.backends.cpu import pool
from clcuda.api.backends.cpu.compiled import Compiled
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.host import host_view
from clcuda.api.devices.interface import Argument, Executable, Options, Prepared, View
from clcuda.api.devices.packing import Packing, input_types, inputs_of
from clcuda.api.errors import Triple
from clcuda.lang.codegen.llvm.runtime.abi import Entry, Kind, Request, Scratch
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.fingerprint import fingerprint
from clcuda.lang.ir.types import Pointer
from clcuda.lang.lazy import cached_property
from clcuda.lang.limits import OFFSET_BITS, USUAL_BLOCKS, deep_recursion

_pack_header = struct.Struct(f"={Request.ARGUMENTS:d}q").pack


class _Regions:
    """The table that a kernel consults to follow a pointer which it cannot trace to one array."""

    def __init__(self, hosted: int, scratch: list[Scratch], shared_bytes: int) -> None:
        self.names = [""] * (1 + hosted) + [region.name for region in scratch]
        self._rows = [(0, 0, 0, 0)] * (1 + hosted)
        self._rows += [
            (r.offset, shared_bytes if r.size is None else r.size, r.kind, r.gang_stride)
            for r in scratch
        ]
        self._kept: list[View] = []

    def enter(self, number: int, name: str, kind: Any, argument: Argument) -> View:
        """Record an argument as region `number`. A list becomes an array of pointers."""
        if isinstance(argument, list):
            pointers = []
            for position, item in enumerate(argument):
                pointers.append((inner := len(self._rows)) << OFFSET_BITS | 1 << OFFSET_BITS - 1)
                self._rows.append((0, 0, 0, 0))
                self.names.append("")
                self.enter(inner, f"{name}[{position}]", kind.element, item)
            argument = self._keep(pointers)
        assert isinstance(argument, View)
        start, end = extent(argument.address, argument.shape, argument.strides, kind.element.size)
        self._rows[number], self.names[number] = (start, end - start, Kind.HOST, 0), name
        return argument

    def _keep(self, words: Sequence[object]) -> View:
        self._kept.append(host_view(np.array(words, np.int64)))
        return self._kept[-1]

    def table(self) -> tuple[int, int]:
        assert len(self._rows[0]) == Entry.SIZE
        return self._keep(self._rows).address, len(self._rows)


class CpuExecutable(Executable):
    def __init__(self, program: ir.Program, options: Options) -> None:
        self._program = program
        self._options = options
        self._digest = fingerprint(program)
        self._by_block: dict[Triple, Compiled] = {}
        self._run = pool.pool().launch
        self._names = [var.name for var in inputs_of(program)]
        self._types = input_types(program)
        self._has_lists = any(
            isinstance(kind, Pointer) and isinstance(kind.element, Pointer) for kind in self._types
        )
        self._pack = Packing(self._types).pack

    def compiled(self, block: Triple) -> Compiled:
        if (found := self._by_block.get(block)) is None:
            found = Compiled(self._program, self._digest, self._options, block)
            found = self._by_block.setdefault(block, found)
        return found

    def _for_grid(self, geometry: Geometry) -> Compiled:
        """The usual code takes it that there are too few blocks for a thread's index to wrap."""
        if geometry.grid[0] < USUAL_BLOCKS:
            return self.compiled(geometry.block)
        return self._for_any_grid.compiled(geometry.block)

    @cached_property
    def _for_any_grid(self) -> CpuExecutable:
        from clcuda.lang.codegen.llvm.optimize.large_grids import for_any_grid

        with deep_recursion():
            return CpuExecutable(for_any_grid(self._program), self._options)

    def launch(self, arguments: Sequence[Argument], geometry: Geometry, stream: object) -> None:
        grid, block, shared_bytes = geometry
        compiled = self._for_grid(geometry)
        regions, table = None, (0, 0)
        if compiled.regions is not None or self._has_lists:
            regions = _Regions(len(self._types), compiled.regions or [], shared_bytes)
            inputs = zip(self._names, self._types, arguments, strict=True)
            arguments = [
                item if isinstance(item, bytes) else regions.enter(number, name, kind, item)
                for number, (name, kind, item) in enumerate(inputs, 1)
            ]
            table = regions.table()
        header = _pack_header(compiled.entry, *grid, *block, shared_bytes, *table)
        if (stop := self._run(header + self._pack(arguments))) or pool.outcome.error:
            raise compiled.failure(stop, regions.names if regions else [])

    def prepare(self, geometry: Geometry) -> Prepared | None:
        grid, block, shared_bytes = geometry
        compiled, run, outcome = self._for_grid(geometry), self._run, pool.outcome
        if compiled.regions is not None:
            return None

        def start(request: bytes, stream: object) -> None:
            if (stop := run(request)) or outcome.error:
                raise compiled.failure(stop, [])

        return Prepared(_pack_header(compiled.entry, *grid, *block, shared_bytes, 0, 0), start)
