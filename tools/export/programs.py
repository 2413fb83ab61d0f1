"""Compiles explicit-grid programs for each target, and writes the C tables that describe them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import count, product

import numpy as np

from clcuda.api.devices.interface import Options
from clcuda.api.errors import Triple
from clcuda.api.launch.launcher import Launcher, shaped_positions
from clcuda.lang.analysis.variables import contains
from clcuda.lang.codegen.c import cuda
from clcuda.lang.codegen.llvm import pipeline as cpu
from clcuda.lang.codegen.llvm.optimize.large_grids import for_any_grid
from clcuda.lang.codegen.llvm.runtime.abi import Site, words
from clcuda.lang.codegen.llvm.target import Target
from clcuda.lang.errors import describe
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    DOUBLE,
    INT,
    LONG,
    UINT,
    ULONG,
    Array,
    Pointer,
    Scalar,
    Struct,
    Type,
)
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.guards.extents import with_guards
from clcuda.lang.passes.guards.lowering import Word, can_fail, lower
from clcuda.lang.passes.guards.proofs import proved
from clcuda.tools.export.c_syntax import Unexportable, braces, string
from clcuda.tools.export.instruction_sets import Processor

_PRINTED: dict[Type, str] = {INT: "i", UINT: "u", LONG: "l", ULONG: "m", DOUBLE: "d"}
_MESSAGE = "\0message\0"
RECORD_SYMBOL = "clcuda_failure_record"
_RECORD = f'extern "C" {{ __device__ long long {RECORD_SYMBOL}[{Word.COUNT + 1}]; }}\n'


class Programs:
    """`tables` is C, and `codes` is what goes into the object file. `archs` are newest first."""

    def __init__(self, prefix: str, processors: Sequence[Processor], archs: Sequence[str]) -> None:
        self.tables: list[str] = []
        self.codes: list[tuple[str, cpu.Emitted, Target]] = []
        self.first_gpu_code = "NULL"
        self.most_words = self.most_axes = 1
        self._prefix, self.processors, self._archs = prefix, processors, archs
        self._numbers = count()
        self._known: dict[tuple[str, str], str] = {}

    def table(self, type_: str, rows: Sequence[object]) -> str:
        """The name of a constant array, which is defined unless its like has been."""
        if not rows:
            return "NULL"
        key = type_, ",\n    ".join(map(str, rows))
        if key not in self._known:
            name = self._known[key] = f"rt_table{next(self._numbers)}"
            self.tables.append(f"static {type_} const {name}[] = {{\n    {key[1]},\n}};")
        return self._known[key]

    def inputs(
        self,
        variables: Sequence[ir.Var],
        written: Collection[ir.Var] = (),
        symbols: Mapping[ir.Var, str] | None = None,
    ) -> str:
        """The count and the table of some parameters and globals."""
        rows = []
        for var in variables:
            element, rank = element_and_rank(var)
            self.most_axes = max(self.most_axes, rank)
            address = f"&{symbols[var]}" if symbols and var in symbols else "NULL"
            layout = element.size, element.align, _scalar_alignment(element)
            rows.append(braces([string(var.name), rank, *layout, var in written, address]))
        self.most_words = max(self.most_words, sum(words(var.type) + 2 for var in variables))
        return f"{len(rows)}, {self.table('Input', rows)}"

    def add(
        self, program: ir.Program, options: Options, blocks: Sequence[Triple | None], gpu: bool
    ) -> str:
        """A `Program *`. The CPU's code is made for each of `blocks`, where None is any block."""
        launcher = Launcher(program, options)
        inputs = self.inputs(launcher.inputs)
        shaped = frozenset(shaped_positions(program))
        layouts = [shaped, frozenset[int]()] if shaped else [shaped]
        # Arrays with gaps are rare and slow anyway, so they get only the most general code.
        rows = [
            self._cpu_code(launcher, processor, block, dense, dense != shaped or block is None)
            for processor, dense, block in product(self.processors, layouts, blocks)
            if dense == shaped or block == blocks[-1]
        ]
        if not shaped and blocks[-1] and _reads_grid(program):
            rows += [self._cpu_code(launcher, p, blocks[-1], shaped, True) for p in self.processors]
        gpu_code = "NULL"
        if gpu and self._archs:
            codes = ",\n    ".join([self._gpu_code(launcher, dense) for dense in layouts])
            gpu_code = f"rt_gpu_code{next(self._numbers)}"
            self.tables.append(f"static GpuCode {gpu_code}[] = {{\n    {codes},\n}};")
            if self.first_gpu_code == "NULL":
                self.first_gpu_code = gpu_code
        cpu_code = len(rows), self.table("CpuCode", rows)
        row = braces([inputs, launcher.static_shared_bytes, *cpu_code, gpu_code])
        return self.table("Program", [row])

    def add_tuned(
        self, program: ir.Program, options: Options, lanes: int, processor: Processor
    ) -> str:
        """A `Program *` for one processor, arrays with no gaps, and a grid of the usual size."""
        launcher, dense = Launcher(program, options), frozenset(shaped_positions(program))
        code = self.table("CpuCode", [self._cpu_code(launcher, processor, (lanes, 1, 1), dense)])
        row = braces([self.inputs(launcher.inputs), launcher.static_shared_bytes, 1, code, "NULL"])
        return self.table("Program", [row])

    def _cpu_code(
        self,
        launcher: Launcher,
        processor: Processor,
        block: Triple | None,
        dense: frozenset[int],
        any_grid: bool = False,
    ) -> str:
        target = processor.target
        program = for_any_grid(launcher.program) if any_grid else launcher.program
        emitted = cpu.emit(program, target, block, dense, launcher.options.fast_math)
        symbol = f"{self._prefix}__cpu{len(self.codes)}"
        self.codes.append((symbol, emitted, target))
        self.tables.append(f"void {symbol}(int64_t *, int64_t);")
        regions = [
            braces([string(r.name), r.offset, -1 if r.size is None else r.size, *r[3:]])
            for r in emitted.regions or []
        ]
        layout = emitted.layout
        return braces(
            [
                *(symbol, f"rt_has{self.processors.index(processor)}", bool(dense)),
                any_grid or not _reads_grid(program),
                *(braces(block or [0]), layout.lanes, layout.length, layout.linear, layout.fused),
                self.table("Site", [_site(site) for site in emitted.sites]),
                *(len(regions), self.table("Region", regions)),
            ]
        )

    def _gpu_code(self, launcher: Launcher, dense: frozenset[int]) -> str:
        from clcuda.api.backends.cuda import compiler

        program, is_guarded, failures = self._guarded(launcher.program)
        source, options = cuda.emit(program, dense, is_guarded), launcher.options
        source = source._replace(text=source.text + _RECORD)
        flags = (*["--use_fast_math"] * options.fast_math, *options.cuda_options)
        images = [(int(a[3:]), compiler.cubin(source.text, a, flags)) for a in self._archs]
        images.append((0, compiler.ptx(source.text, self._archs[-1], flags).encode()))
        rows = [braces([number, self._data(image)]) for number, image in images]
        first = len(launcher.program.entry.params)
        symbols = [source.constants.get(at - first) for at in range(len(launcher.inputs))]
        constants = self.table("const char *", [string(s) if s else "NULL" for s in symbols])
        found = string(source.kernel), constants, self.table("Image", rows)
        return braces([bool(dense), *found, first, is_guarded, *failures, "{0}", "{0}"])

    def _guarded(self, program: ir.Program) -> tuple[ir.Program, bool, tuple[str, str]]:
        """`program` with its checks, whether it has changed, and the tables that name a failure."""
        with deep_recursion():
            if (guarded := with_guards(program)) is None:
                return program, False, ("NULL", "NULL")
            lowered = lower(guarded.program, proved(guarded.program.functions.values(), {}))
        sites = [
            Site("index" if message is None else "assert", span, message or "", axis=axis)
            for span, message, axis in (guarded.sites if can_fail(lowered) else ())
        ]
        arrays = self.table("const char *", list(map(string, guarded.names)))
        return lowered, True, (self.table("Site", list(map(_site, sites))), arrays)

    def _data(self, image: bytes) -> str:
        """An aligned copy that ends in a zero."""
        values = np.frombuffer(image + bytes(8 - len(image) % 8), "<u8").tolist()
        lines = [",".join(map(hex, values[at : at + 8])) for at in range(0, len(values), 8)]
        return self.table("uint64_t", lines)


def _reads_grid(program: ir.Program) -> bool:
    return contains(program.functions.values(), ir.Coordinate)


def element_and_rank(var: ir.Var) -> tuple[Scalar | Struct, int]:
    """The rank is -1 for a value, and 0 for a pointer or a global."""
    type_ = var.type
    if isinstance(type_, Scalar | Struct):
        return type_, 0 if var.space == "global" else -1
    if isinstance(type_, Pointer | Array) and not isinstance(type_.element, Pointer):
        return type_.element, type_.rank if isinstance(type_, Array) else 0
    raise Unexportable(f"{var.name} is a {type_}, and a list of arrays has no form in C")


def _scalar_alignment(type_: Scalar | Struct) -> int:
    if isinstance(type_, Scalar):
        return type_.size
    return max(_scalar_alignment(member) for _, member in type_.fields)


def _site(site: Site) -> str:
    before, _, after = describe(_MESSAGE, site.span).partition(_MESSAGE)
    types = "".join(_PRINTED[type_] for type_ in site.types) if site.kind == "print" else ""
    texts = map(string, (before, after, site.text, types))
    return braces([f"RT_{site.kind.upper()}", *texts, -1 if site.axis is None else site.axis])
