"""Prepares a program for CUDA, and prints it with its globals in their own kinds of memory."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.analysis.callgraph import with_uncalled_entry
from clcuda.lang.codegen.c.code import Code
from clcuda.lang.codegen.c.cuda.dialect import Cuda
from clcuda.lang.codegen.c.cuda.lockstep import with_masks
from clcuda.lang.codegen.c.names import words
from clcuda.lang.codegen.c.printer import Printer
from clcuda.lang.ir import nodes as ir
from clcuda.lang.limits import deep_recursion


class CudaSource(NamedTuple):
    """CUDA C that needs no header.

    The kernel takes the entry's parameters, then a pointer to each global of the "global" space,
    except those in `constants`. That maps their positions among those globals to `__constant__`
    variables, which must be filled before a launch.
    """

    text: str
    kernel: str
    constants: dict[int, str]


def emit(
    program: ir.Program, dense: frozenset[int] = frozenset(), is_guarded: bool = False
) -> CudaSource:
    """The CUDA C for a void entry that holds no parallel loop.

    `dense` holds the positions of the shaped arrays whose last axis has no gaps. In a program
    that `is_guarded`, an assertion only ends its thread; in any other it ends the context.
    """
    return translate(Cuda, program, dense, is_guarded)


def translate(
    kind: type[Cuda], program: ir.Program, dense: frozenset[int], is_guarded: bool
) -> CudaSource:
    with deep_recursion():
        program = with_masks(with_uncalled_entry(program))
        printer = Printer(program, dialect := kind(program, is_guarded))
        constants = _declare_globals(program, printer, dialect)
        text = printer.text(dense)
    if dialect.declarations or len(program.functions) > 1:
        text = f"namespace clcuda {{\n\n{text}\n\n}}  // namespace clcuda"
    return CudaSource(f"{dialect.preamble}\n\n{text}\n", printer.kernel, constants)


def _declare_globals(program: ir.Program, printer: Printer, dialect: Cuda) -> dict[int, str]:
    names, variables = dialect.names, [item.var for item in program.globals]
    for var in variables:
        if var.space == "shared":
            name = names.lasting(names.identifier(var.name))
            dialect.require(f"__shared__ {dialect.declare(var.type, name)};")
            printer.variables[var] = Code(name)
    constants = {}
    for position, var in enumerate(var for var in variables if var.space == "global"):
        if var in printer.survey.constants:
            name = constants[position] = names.lasting("_".join([*words(var.name), "constant"]))
            dialect.require(f'extern "C" {{ __constant__ {dialect.declare(var.type, name)}; }}')
            printer.variables[var] = Code(name)
    return constants
