"""Compiles a kernel with the checks that its arguments call for, runs it, and reports."""

from __future__ import annotations

import time
from collections.abc import Sequence
from math import prod

from clcuda.api.backends.check.memories import Memories
from clcuda.api.backends.check.reports import Reporter
from clcuda.api.backends.check.shadows import Shadows
from clcuda.api.backends.cpu import jit, pool
from clcuda.api.backends.cpu.compiled import Compiled
from clcuda.api.backends.cpu.executable import CpuExecutable
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Argument, Executable, Options
from clcuda.api.errors import KernelError, Triple
from clcuda.lang.codegen.llvm.optimize.large_grids import for_any_grid
from clcuda.lang.codegen.llvm.pipeline import Emitted, emit_inlined
from clcuda.lang.codegen.llvm.runtime.abi import Fault, Site
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.fingerprint import fingerprint
from clcuda.lang.ir.inlined import Inlined
from clcuda.lang.ir.walk import replace
from clcuda.lang.lazy import cached_property
from clcuda.lang.limits import USUAL_BLOCKS, deep_recursion
from clcuda.lang.passes.sanitize.attribution import attribute
from clcuda.lang.passes.sanitize.formulas import Finding
from clcuda.lang.passes.sanitize.instrument import Instrumented
from clcuda.lang.passes.sanitize.shadow import Coverage
from clcuda.lang.passes.sanitize.summary import Summary
from clcuda.lang.passes.sanitize.values import with_value_checks

_MANY_ITEMS = 1 << 18  # threads, or elements of an array
_MANY_SECONDS = 1.0


class _Found(Exception):
    """A check failed: its site, its details, and the block and thread that ran it."""

    args: tuple[Site, list[int], Triple, Triple]


class _Compiled(Compiled):
    def __init__(
        self,
        program: ir.Program,
        digest: str,
        options: Options,
        summary: Summary,
        code: Instrumented,
    ) -> None:
        self._summary = summary
        self._code = code
        super().__init__(program, digest, options, summary.block)

    @cached_property
    def _emitted(self) -> Emitted:
        summary, options = self._summary, self._options
        code = Inlined(self._program, summary.block, self._code.routines, summary.uses_warps)
        emitted = emit_inlined(
            code, jit.host(), options.dense, options.fast_math, in_order=summary.syncs_warps
        )
        return emitted._replace(effort=0) if self._code.compact else emitted

    def failure(self, stop: int, region_names: list[str]) -> BaseException:
        error = super().failure(stop, region_names)
        if isinstance(error, KernelError):
            fault = pool.outcome.fault
            if isinstance((site := self._emitted.sites[fault[Fault.SITE]]).text, Finding):
                place = self._emitted.layout.locate(self._block, fault)
                return _Found(site, fault[Fault.DETAILS :], *place)
        return error


class _Variant(CpuExecutable):
    """The kernel for one shape of block and one coverage of its arrays.

    It runs on one thread, since two that stamped a cell at once could miss each other.
    """

    def __init__(self, summary: Summary, code: Instrumented, options: Options, digest: str) -> None:
        program = summary.program
        signature = replace(program.entry, params=code.routines[0].params, body=(), declarations={})
        super().__init__(ir.Program(signature, {}, program.globals), options)
        self.code = code
        self.seconds = 0.0
        self._run = pool.pool().launch_alone
        self._by_block[summary.block] = _Compiled(self._program, digest, options, summary, code)

    def _for_grid(self, geometry: Geometry) -> Compiled:
        return self.compiled(geometry.block)  # its summary was made for such a grid


class CheckExecutable(Executable):
    def __init__(self, program: ir.Program, options: Options, nan: bool) -> None:
        with deep_recursion():
            self._program = with_value_checks(attribute(program), nan)
        self._digest = f"check {nan} {fingerprint(program)}"
        self._options = options
        self._summaries: dict[tuple[Triple, bool], Summary] = {}
        self._variants: dict[tuple[Summary, tuple[Coverage | None, ...]], _Variant] = {}

    def _summary(self, block: Triple, is_large: bool = False) -> Summary:
        if (key := (block, is_large)) not in self._summaries:
            with deep_recursion():
                program = for_any_grid(self._program) if is_large else self._program
                self._summaries.setdefault(key, Summary(program, block))
        return self._summaries[key]

    def _variant(self, summary: Summary, coverage: dict[ir.Var, Coverage], items: int) -> _Variant:
        """Most checked launches are small, so code is quick to compile until speed would pay."""
        each = tuple(map(coverage.get, summary.inputs))
        variant = self._variants.get((summary, each))
        pays = items >= _MANY_ITEMS or (variant.seconds if variant else 0) >= _MANY_SECONDS
        pays |= summary.recursive  # unoptimised frames would soon fill the stack
        if variant is None or (pays and variant.code.compact):
            with deep_recursion():
                code = Instrumented(summary, coverage, self._options.dense, compact=not pays)
            described = [c and (c.cell_size, sorted(c.racing), c.reads_unwritten) for c in each]
            digest = f"{self._digest} {summary.program is self._program} {pays} {described}"
            variant = _Variant(summary, code, self._options, digest)
            self._variants[summary, each] = variant
        return variant

    def launch(self, arguments: Sequence[Argument], geometry: Geometry, stream: object) -> None:
        grid, block, shared_bytes = geometry
        summary = self._summary(block, grid[0] >= USUAL_BLOCKS)
        memories = Memories(summary, arguments)
        sizes = [prod(array.view.shape) for memory in memories.all for array in memory.arrays]
        items = max([prod(grid) * prod(block), *sizes])
        variant = self._variant(summary, memories.coverage(), items)
        scratch_regions = len(variant.compiled(block).regions or ())
        shadows = Shadows(summary, variant.code, memories, grid, shared_bytes, scratch_regions)
        reporter = Reporter(summary, variant.code, shadows, grid)
        own = len(summary.program.entry.params)
        extended = [*arguments[:own], *shadows.arguments, *arguments[own:]]
        error: KernelError | None
        start = time.thread_time()
        # A read of something unwritten is the likely cause of any later fault but a race.
        try:
            variant.launch(extended, geometry, stream)
        except _Found as found:
            error = reporter.finding(*found.args)
            error = error if error.kind == "race" else reporter.unwritten() or error
        except KernelError as plain:
            error = reporter.unwritten() or plain
        else:
            error = reporter.unwritten()
        finally:
            variant.seconds += time.thread_time() - start
            shadows.store_written()
        if error:
            raise error
