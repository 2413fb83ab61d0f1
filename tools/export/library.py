"""A set of kernels as a C library: its header, its source and its object file."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from clcuda.api.devices import geometry
from clcuda.api.devices.packing import inputs_of
from clcuda.api.errors import Triple
from clcuda.api.launch.nests import MOST_VALUES
from clcuda.api.launch.routine import Routine
from clcuda.api.program.kernel import Kernel
from clcuda.driver_api import driver
from clcuda.lang.analysis.effects import find_grid_use
from clcuda.lang.codegen.llvm.runtime import abi
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import VOID, Array, Pointer, Scalar
from clcuda.lang.limits import OFFSET_BITS, USUAL_BLOCKS, deep_recursion
from clcuda.lang.passes.guards.lowering import Word
from clcuda.lang.passes.loops.nests import BLOCKS_A_CORE
from clcuda.lang.passes.schedule import preduce
from clcuda.lang.passes.schedule.aliasing import Aliasing
from clcuda.tools.export.c_syntax import Spelling, Unexportable, braces, distinct, string
from clcuda.tools.export.instruction_sets import Processor, object_file
from clcuda.tools.export.plans import PlanWriter
from clcuda.tools.export.programs import RECORD_SYMBOL, Programs, element_and_rank

FORMAT = 1
NOTICE = f"Written by `clcuda export`, in format {FORMAT}. Edit the kernels, not this file."
_RUNTIME = ("cpu.c", "gpu.c", "memory.c", "calls.c", "plans.c")
_FUNCTIONS = """\
/* Why this thread's last failed call failed. */
const char *{0}_error(void);
/* Chooses "cpu", "cuda" or "cuda:N" for all threads. */
clcuda_status {0}_use_device(const char *name);
/* The device in use; null if CLCUDA_DEVICE names one that does not work. */
const char *{0}_device(void);"""


class Exported(NamedTuple):
    """A kernel, and the name of its table."""

    routine: Routine
    takes_launch: bool
    table: str


class Library:
    """`blocks` are the shapes that the CPU gets special code for, beside its code for any."""

    def __init__(
        self,
        name: str,
        processors: Sequence[Processor],
        archs: Sequence[str],
        blocks: Sequence[Triple] = (),
    ) -> None:
        self.name = name
        self.kernels: list[Exported] = []
        self.globals: dict[ir.Var, str] = {}
        self._processors, self._blocks = processors, blocks
        self._spelling = Spelling(name)
        self._programs = Programs(name, processors, archs)
        self._prototypes: list[str] = []
        self._variables: list[str] = []
        self._functions: list[str] = []

    def add(self, kernel: Kernel, real: Scalar, likes: Sequence[Sequence[str]] = ()) -> None:
        """Each of `likes` describes arguments that the kernel is to be fast for."""
        routine = kernel.routine(real)
        try:
            with deep_recursion():
                self.kernels.append(self._add(routine, likes))
            self._add_function(self.kernels[-1])
        except Unexportable as error:
            raise Unexportable(
                f"{kernel.name} cannot be exported: {error}. Choose others with --kernel"
            ) from None

    def header(self) -> str:
        guard = f"CLCUDA_EXPORTED_{self.name.upper()}_H"
        parts = [
            f"/* {NOTICE} */\n#ifndef {guard}\n#define {guard}",
            runtime_file("common.h").replace("@FORMAT@", str(FORMAT)).strip(),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            "/* An array's strides are in bytes. */",
            *self._spelling.declarations,
            _FUNCTIONS.format(self.name),
            *self._prototypes,
            "#ifdef __cplusplus\n}\n#endif\n#endif\n",
        ]
        return "\n\n".join(parts)

    def source(self) -> str:
        name, programs = self.name, self._programs
        runtime = "\n".join(map(runtime_file, _RUNTIME))
        parts = [
            f"/* {NOTICE} */\n#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif",
            f'#include "{name}.h"',
            "\n".join(f"#define RT_{key} {value}" for key, value in self._constants().items()),
            runtime_file("base.c"),
            "static GpuCode *rt_first_gpu_code(void);",
            runtime,
            *(
                f"static bool rt_has{at}(void) {{ return {p.test}; }}"
                for at, p in enumerate(self._processors)
            ),
            *self._spelling.layout_checks,
            *self._variables,
            *programs.tables,
            f"static GpuCode *rt_first_gpu_code(void) {{ return {programs.first_gpu_code}; }}",
            f"const char *{name}_error(void) {{ return rt_message; }}",
            f"const char *{name}_device(void) {{ return rt_device_name(); }}",
            f"clcuda_status {name}_use_device(const char *name) {{ return rt_use_device(name); }}",
            *self._functions,
        ]
        return "\n\n".join(parts) + "\n"

    def cpu_object(self) -> bytes:
        return object_file(self._programs.codes, self._processors[-1].target)

    @property
    def most_axes(self) -> int:
        return self._programs.most_axes

    def _constants(self) -> dict[str, object]:
        """What the runtime shares with the compiler and the driver."""
        constants: dict[str, object] = {
            f"{record.__name__.upper()}_{name}": int(member)
            for record in (abi.Request, abi.Job, abi.Stop, abi.Fault, abi.Entry, abi.Kind, Word)
            for name, member in record.__members__.items()
        }
        used = re.findall(r"\bRT_(CU(?:DA_ERROR)?_\w+)", runtime_file("gpu.c"))
        return constants | {
            **{name: int(getattr(driver, name)) for name in sorted(used)},
            "RECORD_SYMBOL": string(RECORD_SYMBOL),
            "OFFSET_BITS": OFFSET_BITS,
            "MAX_SHARED_BYTES": geometry.WIDEST.shared_bytes,
            "MAX_FIXED_SHARED_BYTES": geometry.WIDEST.fixed_shared_bytes,
            "USUAL_BLOCKS": USUAL_BLOCKS,
            "BLOCKS_A_CORE": BLOCKS_A_CORE,
            "MOST_VALUES": MOST_VALUES,
            "SHORTEST_RUN": preduce.SHORTEST_RUN,
            "LONGEST_RUN": preduce.LONGEST_RUN,
            "LONGEST_LATER_RUN": preduce.LONGEST_LATER_RUN,
            "ENOUGH_BLOCKS": preduce.ENOUGH_BLOCKS,
            "MAX_RANK": self.most_axes,
            "MAX_WORDS": self._programs.most_words,
            "CPU_NAMES": string(", ".join(processor.name for processor in self._processors)),
        }

    def _add(self, routine: Routine, likes: Sequence[Sequence[str]] = ()) -> Exported:
        """The kernel's table. A kernel that was parallelised has a second, for its plain form."""
        program, sequential = routine.program, "NULL"
        if routine.is_parallelized and routine.is_parallel:
            sequential = f"&{self._add(routine.sequential).table}"
        takes_launch = routine.launcher is not None and find_grid_use(program) is not None
        shape = None if takes_launch else routine.geometry(None, None, 0)
        for item in program.globals:
            if item.var.space == "global" and item.var not in self.globals:
                self._add_global(item)
        planned = program if routine.launcher else routine.runner.plan.program
        variables = *program.entry.params, *inputs_of(planned)[len(program.entry.params) :]
        inputs = self._programs.inputs(variables, routine.written, self.globals)
        if routine.launcher is None:
            body = PlanWriter(routine, self._programs, self._spelling, likes).body()
        else:
            body = [self._launch(routine, shape.block if shape else None)]
        number = len(self._functions)
        lines = "\n    ".join(["(void)run, (void)operands, (void)result;", *body])
        head = f"static void rt_plan{number}(Run *run, const void *const *operands, void *result)"
        facts = string(routine.name), inputs, _may_be_same(routine, variables), sequential
        limits = routine.is_pinned, braces(routine.declared_block or [0]), _most_threads(routine)
        table = braces([*facts, *limits, f"rt_plan{number}"])
        self._functions.append(
            f"{head} {{\n    {lines}\n}}\n\nstatic const Kernel rt_kernel{number} = {table};"
        )
        return Exported(routine, takes_launch, f"rt_kernel{number}")

    def _launch(self, routine: Routine, only_block: Triple | None) -> str:
        """One launch: of `only_block`, or else as the caller asks."""
        fixed = only_block or routine.declared_block
        special = (block for block in self._blocks if prod(block) <= _most_threads(routine))
        blocks = [fixed] if fixed else [*special, None]
        table = self._programs.add(routine.program, routine.options, blocks, not routine.is_pinned)
        launch = "run->launch"
        if only_block:
            launch = f"&(clcuda_launch){braces([braces([1, 1, 1]), braces(only_block), 0])}"
        return f"rt_launch(run, {table}, operands, {launch});"

    def _add_global(self, item: ir.Global) -> None:
        type_ = self._spelling.type(item.var.type)
        symbol = self._spelling.claim(item.var.name, f"the global {item.var.name}")
        self.globals[item.var] = symbol
        self._prototypes.append(f"extern {type_} {symbol};")
        self._variables.append(f"{type_} {symbol} = {self._spelling.constant(item.initial)};")

    def _add_function(self, exported: Exported) -> None:
        """The typed function, whose parameters have the user's names only in the header."""
        routine, spell = exported.routine, self._spelling.type
        entry = routine.program.entry
        params: list[tuple[str, str]] = []
        operands = []
        for var in entry.params:
            element, rank = element_and_rank(var)
            a = f"a{len(params)}"
            if isinstance(var.type, Pointer):
                const = "" if var in routine.written else "const "
                params += [
                    (f"{const}{spell(element)} *", var.name),
                    ("int64_t ", f"{var.name}-length"),
                ]
                operands.append(
                    f"&(View){{(char *){a}, 1, {{a{len(params) - 1}}}, {{sizeof *{a}}}}}"
                )
                continue
            params.append((f"{spell(var.type)} ", var.name))
            if isinstance(var.type, Array):
                axes = (braces(f"{a}.{f}[{i}]" for i in range(rank)) for f in ("shape", "strides"))
                a = f"(View){braces([f'(char *){a}.data', rank, *axes])}"
            operands.append(f"&{a}")
        types = [type_ for type_, _ in params]
        taken = [word for type_ in types for word in type_.split()]
        shown = distinct((name for _, name in params), ["launch", "result", *taken])
        before = ["clcuda_launch launch"] * exported.takes_launch
        after = [] if entry.result == VOID else [f"{spell(entry.result)} *result"]
        symbol = self._spelling.claim(routine.name, f"the kernel {routine.name}")

        def head(names: Sequence[str]) -> str:
            listed = [*before, *map(str.__add__, types, names), *after]
            return f"clcuda_status {symbol}({', '.join(listed) or 'void'})"

        self._prototypes.append(head(shown) + ";")
        arguments = "&launch" if before else "NULL", "operands", "result" if after else "NULL"
        self._functions.append(
            f"{head([f'a{at}' for at in range(len(params))])} {{\n"
            f"    const void *operands[] = {braces([*operands, 'NULL'])};\n"
            f"    return rt_call(&{exported.table}, {', '.join(arguments)});\n}}"
        )


def _most_threads(routine: Routine) -> int:
    return int(min(routine.most_threads or geometry.WIDEST.threads, geometry.WIDEST.threads))


def _may_be_same(routine: Routine, variables: Sequence[ir.Var]) -> str:
    if not (routine.is_parallel or ir.APART in routine.program.entry.declarations):
        return "NULL"
    aliasing = Aliasing(routine.program)

    def crosses(a: ir.Var, b: ir.Var) -> bool:
        if routine.is_parallelized or not all(isinstance(v.type, Pointer | Array) for v in (a, b)):
            return True
        here, there = ((2,) * getattr(var.type, "rank", 0) for var in (a, b))
        return a in routine.written and aliasing.conflict(a, here, b, there)

    pairs = product(variables, repeat=2)
    return string("".join("n" if crosses(a, b) or crosses(b, a) else "y" for a, b in pairs))


def runtime_file(name: str) -> str:
    return (pkgutil.get_data("clcuda.tools.export", f"runtime/{name}") or b"").decode()
