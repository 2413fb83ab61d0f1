"""Refuses what a device lacks, brings a program into the form that OpenCL allows, and prints it."""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import PointsTo
from clcuda.lang.analysis.callgraph import callees, closure, reachable, recursive
from clcuda.lang.codegen.c.opencl.barriers import with_common_barriers
from clcuda.lang.codegen.c.opencl.dialect import OpenCl
from clcuda.lang.codegen.c.opencl.spaces import separate_spaces
from clcuda.lang.codegen.c.printer import Printer, initial_shared_values
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, negation, rewrite
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import DOUBLE, FLOAT, Pointer, Struct
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.inline.inliner import inline_calls


class Abilities(NamedTuple):
    """What differs between OpenCL devices. The defaults ask nothing of one."""

    device: str = "OpenCL"
    float64: bool = True
    int64_atomics: bool = True
    parameter_bytes: int = 1 << 16


class OpenClSource(NamedTuple):
    """The kernel takes the entry's parameters, then the globals of the "global" space, then `extras`.

    An array, a pointer or a global is a buffer and an offset in bytes, and a shaped array's shape
    and strides follow. `OpenCl.extras` describes the rest. A failed assertion records its position
    in `assertions`, counted from 1.
    """

    text: str
    kernel: str
    extras: tuple[str, ...]
    assertions: list[ir.Assert]


def emit(program: ir.Program, dense: frozenset[int], abilities: Abilities) -> OpenClSource:
    """The OpenCL C for a void entry that holds no parallel loop.

    `dense` holds the positions of the shaped arrays whose last axis has no gaps.
    """
    with deep_recursion():
        program = _with_floats_printed(program)
        _check(program, abilities)
        program = with_common_barriers(separate_spaces(_inlined(program)))
        printer = Printer(program, dialect := OpenCl(program, abilities.parameter_bytes))
        text = printer.text(dense)
    return OpenClSource(text + "\n", printer.kernel, tuple(dialect.extras), dialect.assertions)


def _with_floats_printed(program: ir.Program) -> ir.Program:
    """OpenCL's printf takes a float as it is, and so needs no float64."""

    def narrow(value: ir.Expr) -> ir.Expr:
        return value.value if isinstance(value, ir.Cast) and value.value.type == FLOAT else value

    def change(node: Any) -> Any:
        if isinstance(node, ir.Print):
            return replace(
                node, args=tuple(narrow(x) if x.type == DOUBLE else x for x in node.args)
            )
        return node

    functions = {
        key: replace(f, body=rewrite(f.body, change)) for key, f in program.functions.items()
    }
    entry = next(key for key, function in program.functions.items() if function is program.entry)
    return ir.Program(functions[entry], functions, program.globals)


def _check(program: ir.Program, abilities: Abilities) -> None:
    cycles = recursive(program)

    def lack(node: Any, caller: str) -> str | None:
        if isinstance(node, ir.Call) and node.function in cycles:
            if caller in reachable(program, program.functions[node.function]):
                return "recursion"
        elif isinstance(node, ir.Op) and node.args and BUILTINS[node.name].effect == "atomic":
            if not abilities.int64_atomics and node.args[0].type.element.size == 8:  # type: ignore[union-attr]
                return "64-bit atomics"
        is_wide = not abilities.float64 and _holds_double(getattr(node, "type", None))
        return "float64" if is_wide else None

    def find(key: str, seen: set[str]) -> tuple[str, Any] | None:
        """What is lacking, and the innermost place in the user's own code that needs it."""
        seen.add(key)
        for node in (*walk(program.functions[key].body), *program.functions[key].params):
            if what := lack(node, key):
                return what, node
            if isinstance(node, ir.Call) and node.function not in seen:
                if found := find(node.function, seen):
                    return found if found[1].span.is_users else (found[0], node)
        return None

    entry = next(key for key, function in program.functions.items() if function is program.entry)
    if found := find(entry, set()):
        what, node = found
        raise CompileError(f"{abilities.device} has no {what}", node.span, _HINTS[what])


_HINTS = {
    "recursion": "write a loop, with a local array as its stack",
    "64-bit atomics": "use a type of 32 bits here",
    "float64": "use float here, which Python spells cu.float32",
}


def _holds_double(kind: object) -> bool:
    if isinstance(kind, Struct):
        return any(_holds_double(member) for _, member in kind.fields)
    return kind == DOUBLE or (hasattr(kind, "element") and _holds_double(kind.element))


def _needs_kernel(node: ir.Node) -> bool:
    """Whether `node` involves an address space, the whole work-group or the kernel's own arguments."""
    if isinstance(node, ir.Ref | ir.Let) and node.var.space != "local":
        return True
    if isinstance(node, ir.Op) and BUILTINS[node.name].effect:
        return True
    return isinstance(node, ir.Assert) or isinstance(getattr(node, "type", None), Pointer)


def _inlined(program: ir.Program) -> ir.Program:
    """Only functions of plain values stay. Shared memory is declared first, and an assertion returns."""
    functions, entry = program.functions, program.entry
    calls = {key: callees(function) for key, function in functions.items()}
    special = {key for key, f in functions.items() if any(map(_needs_kernel, walk([*f.params, f])))}
    chosen = {key for key in functions if special & closure([key], calls.__getitem__)}

    def stop_on_failure(node: Any) -> Any:
        if isinstance(node, ir.Assert):
            failure = replace(node, test=FALSE), ir.Return()
            return ir.If(negation(node.test), failure, (), node.span)
        return node

    shared = [ir.Let(item.var, None) for item in program.globals if item.var.space == "shared"]
    body = *shared, *initial_shared_values(program), *inline_calls(program, chosen)
    declarations = {"allow-races": _racing_arrays(program)}
    kernel = replace(entry, body=rewrite(body, stop_on_failure), declarations=declarations)
    kept = {key: f for key, f in functions.items() if key not in chosen and f is not entry}
    in_memory = [
        replace(g, qualifiers=frozenset()) for g in program.globals if g.var.space == "global"
    ]
    return ir.Program(kernel, {"": kernel, **kept}, tuple(in_memory))


def _racing_arrays(program: ir.Program) -> tuple[ir.Var | str, ...]:
    """What any function declares under `allow-races`, in the entry's terms."""
    functions = program.functions.values()
    declared = [item for f in functions for item in f.declarations.get("allow-races", ())]
    targets = PointsTo(program).targets_of(declared) if declared else ()
    return *declared, *(x.var if x.is_argument else x.var.name for x in targets)
