"""One kernel compiled for one shape of block, loaded and ready to run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from clcuda.api.backends.cpu import jit, pool, reports
from clcuda.api.devices.interface import Options
from clcuda.api.errors import Triple
from clcuda.driver_api import disk_cache
from clcuda.lang.codegen.llvm.runtime.abi import ENTRY, Fault, Scratch, Stop
from clcuda.lang.ir import nodes as ir
from clcuda.lang.lazy import cached_property

if TYPE_CHECKING:
    from clcuda.lang.codegen.llvm.pipeline import Emitted


def emit_for_host(program: ir.Program, options: Options, block: Triple) -> Emitted:
    from clcuda.lang.codegen.llvm.pipeline import (
        emit,
    )  # slow to import, and a warm start needs none

    return emit(program, jit.host(), block, options.dense, options.fast_math)


class Compiled:
    """The cache holds the object code alone; sites are worked out again when one is needed."""

    def __init__(self, program: ir.Program, digest: str, options: Options, block: Triple) -> None:
        self._program = program
        self._options = options
        self._block = block
        key = jit.cache_key(digest, sorted(options.dense), options.fast_math, block)
        entry = disk_cache.load("cpu", key)
        if entry is None:
            emitted = self._emitted
            code = jit.compile_object(emitted.text, jit.host(), emitted.effort)
            disk_cache.save("cpu", key, entry := bytes([emitted.regions is not None]) + code)
        self.regions: list[Scratch] | None = self._emitted.regions if entry[0] else None
        vars(self).pop("_emitted", None)
        self._loaded = jit.Loaded(entry[1:])
        self.entry = self._loaded.address(ENTRY)
        pool.printers[self.entry] = self

    @cached_property
    def _emitted(self) -> Emitted:
        return emit_for_host(self._program, self._options, self._block)

    def printed(self, site: int, values: Any) -> str:
        where = self._emitted.sites[site]
        return reports.printed(where, pool.ffi.unpack(values, len(where.types)))

    def failure(self, stop: int, region_names: list[str]) -> BaseException:
        """What to raise for this thread's last launch."""
        error, pool.outcome.error = pool.outcome.error, None
        name = self._program.entry.name
        if error is not None:
            return error
        if stop == Stop.OUT_OF_MEMORY:
            return MemoryError(f"no memory for the shared and local arrays of kernel {name}")
        fault, emitted = pool.outcome.fault, self._emitted
        block, thread = emitted.layout.locate(self._block, fault)
        site = emitted.sites[fault[Fault.SITE]]
        return reports.kernel_error(name, site, fault, block, thread, region_names)
