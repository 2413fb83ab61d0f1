"""Refuses what a device lacks, brings a program into the form that OpenCL allows, and prints it."""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.analysis.effects import effect_of
from clcuda.lang.analysis.ranges import Intervals
from clcuda.lang.analysis.variables import variables_declared
from clcuda.lang.codegen.c.opencl.barriers import with_common_barriers
from clcuda.lang.codegen.c.opencl.dialect import OpenCl
from clcuda.lang.codegen.c.opencl.spaces import separate_spaces
from clcuda.lang.codegen.c.opencl.tuning import tuned
from clcuda.lang.codegen.c.printer import Printer
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import rewrite, with_entry
from clcuda.lang.ir.types import Pointer
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.portable.entry import into_entry
from clcuda.lang.passes.portable.needs import Abilities, check_needs, printed_values


class OpenClSource(NamedTuple):
    """The kernel takes the entry's parameters, the globals of the "global" space, and `extras`.

    An array, a pointer or a global is a buffer and an offset in bytes, and a shaped array's shape
    and strides follow. `OpenCl.extras` describes the rest.
    """

    text: str
    kernel: str
    extras: tuple[str, ...]
    private_bytes: int  # of each work-item's variables


def emit(
    program: ir.Program, dense: frozenset[int], abilities: Abilities, given: Intervals | None = None
) -> OpenClSource:
    """The OpenCL C for a void entry that holds no parallel loop, and whose guards are lowered.

    `dense` holds the positions of the shaped arrays whose last axis has no gaps. With `given`,
    the code is tuned for a CPU, and holds only for launches whose terms lie in those intervals.
    """
    with deep_recursion():
        check_needs(program, abilities)
        program = with_common_barriers(separate_spaces(_inlined(program, given)))
        printer = Printer(program, dialect := OpenCl(program, abilities.parameter_bytes))
        text = printer.text(dense)
    variables = variables_declared(program.functions.values())
    private_bytes = sum(getattr(var.type, "size", 0) for var in variables if var.space == "local")
    return OpenClSource(text + "\n", printer.kernel, tuple(dialect.extras), private_bytes)


def _needs_kernel(node: ir.Node) -> bool:
    """Whether `node` involves an address space, the whole work-group or the host."""
    if isinstance(node, ir.Ref | ir.Let) and node.var.space != "local":
        return True
    is_pointer = isinstance(getattr(node, "type", None), Pointer)
    return is_pointer or bool(effect_of(node)) or isinstance(node, ir.Assert | ir.Print)


def _inlined(program: ir.Program, given: Intervals | None) -> ir.Program:
    """Leaves only functions of plain values, and declares all shared memory at the start."""
    program = into_entry(program, _needs_kernel)
    body = program.entry.body if given is None else tuned(program.entry.body, given)
    return with_entry(program, body=rewrite(body, _reported))


def _reported(node: Any) -> Any:
    """An assertion only ends its thread, and printf takes a float as it is."""
    if isinstance(node, ir.Assert):
        return ir.Return()
    return replace(node, args=printed_values(node)) if isinstance(node, ir.Print) else node
