"""A program as a translation unit: its globals, its device functions and its kernel."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.codegen.c.code import UNARY, Code
from clcuda.lang.codegen.c.expressions import Expressions
from clcuda.lang.codegen.c.lockstep import with_masks
from clcuda.lang.codegen.c.names import identifier, words
from clcuda.lang.codegen.c.statements import Statements, always_leaves
from clcuda.lang.codegen.c.survey import Survey, callees
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import VOID, Array, Pointer
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import deep_recursion

# Unused names, unreachable code, constant tests, and constant arithmetic that overflows.
_QUIET = (
    "#pragma nv_diag_suppress 39,61,62,63,68,69,111,128,174,175,177,179,181,186,222,514,550,1056"
)


class CudaSource(NamedTuple):
    """CUDA C that needs no header.

    The kernel takes the entry's parameters, then a pointer to each global of the "global" space,
    except those in `constants`. That maps their positions among those globals to `__constant__`
    variables, which must be filled before a launch.
    """

    text: str
    kernel: str
    constants: dict[int, str]


def emit(program: ir.Program, dense: frozenset[int] = frozenset()) -> CudaSource:
    """The CUDA C for a void entry that holds no parallel loop.

    `dense` holds the positions of the shaped arrays whose last axis has no gaps.
    """
    with deep_recursion():
        return _Emitter(with_masks(_with_uncalled_entry(program))).source(dense)


def _with_uncalled_entry(program: ir.Program) -> ir.Program:
    """Nothing can call a `__global__` function, so a recursive entry gets a wrapper."""
    entry = program.entry
    key = next(name for name, function in program.functions.items() if function is entry)
    if not any(key in callees(function) for function in program.functions.values()):
        return program
    params = tuple(replace(param) for param in entry.params)
    call = ir.Call(VOID, key, tuple(ir.Ref(param.type, param) for param in params))
    kernel = replace(entry, params=params, body=(ir.Eval(call),))
    return ir.Program(kernel, {**program.functions, f"{key} (kernel)": kernel}, program.globals)


class _Emitter:
    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._unit = Unit()
        self._survey = Survey(program)
        self._expressions = Expressions(self._unit, self._survey)
        self._out = Statements(self._expressions)
        self._begun: set[str] = set()
        self._written: set[str] = set()
        self._announced: set[str] = set()

    def source(self, dense: frozenset[int]) -> CudaSource:
        program, names = self._program, self._unit.names
        # The suffixes keep these unmangled symbols apart from the C library's.
        kernel = names.lasting("_".join([*words(program.entry.name), "kernel"]))
        constants = self._declare_globals()
        helpers = {k: f for k, f in program.functions.items() if f is not program.entry}
        for key in helpers:
            self._expressions.functions[key] = names.lasting(identifier(key))
        for key in helpers:
            self._device_function(key)
        self._kernel(kernel, dense)
        parts = [*self._unit.declarations, "\n".join(self._out.lines)]
        if self._unit.declarations or helpers:
            parts = ["namespace clcuda {", *parts, "}  // namespace clcuda"]
        return CudaSource("\n\n".join([_QUIET, *parts]) + "\n", kernel, constants)

    def _declare_globals(self) -> dict[int, str]:
        unit, variables = self._unit, [item.var for item in self._program.globals]
        for var in variables:
            if var.space == "shared":
                name = unit.names.lasting(identifier(var.name))
                unit.require(f"__shared__ {unit.declare(var.type, name)};")
                self._expressions.variables[var] = Code(name)
        constants = {}
        for position, var in enumerate(var for var in variables if var.space == "global"):
            if var in self._survey.constants:
                name = unit.names.lasting("_".join([*words(var.name), "constant"]))
                unit.require(f'extern "C" {{ __constant__ {unit.declare(var.type, name)}; }}')
                self._expressions.variables[var] = Code(name)
                constants[position] = name
        return constants

    def _parameters(self, function: ir.Function, pointed: list[ir.Var]) -> str:
        listed = []
        for var in function.params:
            alone = var in self._survey.restricted and isinstance(var.type, Pointer)
            listed.append(
                self._unit.declare(var.type, "__restrict__ " * alone + self._out.bind(var))
            )
        for var in pointed:
            name = self._out.bind(var)
            self._expressions.variables[var] = Code(f"*{name}", UNARY)
            alone = var not in self._survey.changed
            listed.append(self._unit.declare(var.type, f"*{'__restrict__ ' * alone}{name}"))
        return ", ".join(listed)

    def _signature(self, key: str) -> str:
        function = self._program.functions[key]
        head = self._unit.declare(function.result, self._expressions.functions[key])
        return f"static __device__ {head}({self._parameters(function, self._survey.passed[key])})"

    def _device_function(self, key: str) -> None:
        """Write the function after those that it calls; in a cycle, a prototype comes first."""
        if key in self._begun:
            if key not in self._written | self._announced:
                self._announced.add(key)
                with self._unit.names.block():
                    self._out.write(self._signature(key) + ";")
                self._out.write("")
            return
        self._begun.add(key)
        for callee in self._survey.calls[key]:
            if callee != key:
                self._device_function(callee)
        function = self._program.functions[key]
        self._out.function_name = function.name
        with self._unit.names.block():
            self._out.write(self._signature(key) + " {", function.span)
            with self._out.indented():
                self._describe_arrays(function, frozenset())
                self._out.body(function.body)
                if function.result != VOID and not always_leaves(function.body):
                    self._out.write("return {};")
        self._out.write("}")
        self._out.write("")
        self._written.add(key)

    def _kernel(self, name: str, dense: frozenset[int]) -> None:
        entry, out = self._program.entry, self._out
        out.function_name = entry.name
        bounds = ", ".join(str(int(n)) for n in entry.declarations.get("launch-bounds", ()))
        head = f'extern "C" __global__ void {f"__launch_bounds__({bounds}) " if bounds else ""}'
        out.write(f"{head}{name}({self._parameters(entry, self._survey.pointed)}) {{", entry.span)
        with out.indented():
            self._describe_arrays(entry, dense)
            self._initialise_shared_globals()
            out.body(entry.body)
        out.write("}")

    def _describe_arrays(self, function: ir.Function, dense: frozenset[int]) -> None:
        """Tell the C compiler what is known of the shaped arrays."""
        for position, var in enumerate(function.params):
            if not isinstance(var.type, Array):
                continue
            array = self._expressions.variables[var].text
            if position in dense and var.type.rank:
                self._out.write(f"{array}.strides[{var.type.rank - 1}] = sizeof *{array}.data;")
            if var in self._survey.restricted:
                # The qualifier has no effect on a member, so the pointer passes through a local.
                data = self._unit.names.local(f"{array}-data")
                declaration = self._unit.declare(var.type.element, f"*__restrict__ {data}")
                self._out.write(f"{declaration} = {array}.data;")
                self._out.write(f"{array}.data = {data};")

    def _initialise_shared_globals(self) -> None:
        shared = [item for item in self._program.globals if item.var.space == "shared"]
        if shared:
            self._out.write("if (threadIdx.x == 0 && threadIdx.y == 0 && threadIdx.z == 0) {")
            with self._out.indented():
                self._out.body(
                    tuple(ir.Assign(ir.Ref(g.var.type, g.var), g.initial) for g in shared)
                )
            self._out.write("}")
            self._out.write("__syncthreads();")
