"""Refuses what a device lacks, brings a program into the form that OpenCL allows, and prints it."""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import PointsTo, declared_racing
from clcuda.lang.analysis.callgraph import reaching
from clcuda.lang.analysis.effects import effect_of
from clcuda.lang.analysis.ranges import Intervals
from clcuda.lang.analysis.variables import variables_declared
from clcuda.lang.codegen.c.opencl.abilities import Abilities, check_needs, printed_values
from clcuda.lang.codegen.c.opencl.barriers import with_common_barriers
from clcuda.lang.codegen.c.opencl.dialect import OpenCl
from clcuda.lang.codegen.c.opencl.spaces import separate_spaces
from clcuda.lang.codegen.c.opencl.tuning import tuned
from clcuda.lang.codegen.c.printer import Printer, initial_shared_values
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import rewrite
from clcuda.lang.ir.types import Pointer
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.inline.inliner import inline_calls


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
    functions, entry = program.functions, program.entry
    special = {key for key, f in functions.items() if any(map(_needs_kernel, walk([*f.params, f])))}
    special -= {key for key, f in functions.items() if ir.REPORTS in f.declarations}
    chosen = reaching(program, special)

    shared = [ir.Let(item.var, None) for item in program.globals if item.var.space == "shared"]
    body = *shared, *initial_shared_values(program), *inline_calls(program, chosen)
    declarations = {"allow-races": _racing_arrays(program)}
    body = rewrite(body if given is None else tuned(body, given), _reported)
    kernel = replace(entry, body=body, declarations=declarations)
    left = (key for key, f in functions.items() if key not in chosen and f is not entry)
    kept = {key: replace(functions[key], declarations={}) for key in left}
    in_memory = [
        replace(g, qualifiers=frozenset()) for g in program.globals if g.var.space == "global"
    ]
    return ir.Program(kernel, {"": kernel, **kept}, tuple(in_memory))


def _reported(node: Any) -> Any:
    """An assertion only ends its thread, and printf takes a float as it is."""
    if isinstance(node, ir.Assert):
        return ir.Return()
    return replace(node, args=printed_values(node)) if isinstance(node, ir.Print) else node


def _racing_arrays(program: ir.Program) -> tuple[object, ...]:
    """What any function declares under `allow-races`, in the entry's terms."""
    declared = declared_racing(program)
    targets = PointsTo(program).targets_of(declared) if declared else ()
    return *declared, *(x.var if x.is_argument else x.var.name for x in targets)
