"""Gathers in a kernel's entry what only an entry may do, and finds its barriers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clcuda.lang.analysis.alias import PointsTo, declared_racing
from clcuda.lang.analysis.callgraph import reaching
from clcuda.lang.analysis.effects import effect_of
from clcuda.lang.analysis.uniformity import Uniformity
from clcuda.lang.analysis.variance import Variance, of_any
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import SOURCE_LANES, all_of, coordinate, op, ref
from clcuda.lang.ir.types import DOUBLE, FLOAT, LONG, UINT
from clcuda.lang.ir.walk import children, replace, walk
from clcuda.lang.passes.inline.inliner import inline_calls

# For each float type: the integer of its size, and the built-ins that lead to it and back.
FLOAT_BITS = {
    FLOAT: (UINT, "float-as-uint", "uint-as-float"),
    DOUBLE: (LONG, "double-as-long", "long-as-double"),
}


def stops(root: ir.Node) -> bool:
    """Whether there is a barrier or a warp operation at or under `root`."""
    return any(effect_of(node) in ("warp", "barrier") for node in walk(root))


def has_barriers(program: ir.Program) -> bool:
    """Whether a thread that ends early would cost the kernel its plain form."""
    return any(map(stops, program.functions.values()))


def source_lane(shuffle: Any) -> ir.Expr:
    """The lane that a shuffle reads, which may lie outside the warp."""
    lane, name = op("logand", shuffle.args[1], 31), shuffle.name
    return op(SOURCE_LANES[name], op("lane-id"), lane) if name in SOURCE_LANES else lane


class GroupUniformity(Uniformity):
    """Knows too that all of a group load the same from one place of an array that none writes."""

    def __init__(self, program: ir.Program) -> None:
        self._points_to = PointsTo(program)
        super().__init__(program.entry)

    def derive(self, node: ir.Node) -> Variance:
        if isinstance(node, ir.Index):
            memories = self._points_to.storage(node)
            if all(x.is_argument and x not in self._points_to.written for x in memories):
                return of_any([self.of(child) for child in children(node)])
        return super().derive(node)


def initial_shared_values(program: ir.Program) -> ir.Body:
    """The statements with which a block sets the globals of its shared memory."""
    shared = [item for item in program.globals if item.var.space == "shared"]
    stores = tuple(ir.Assign(ref(item.var), item.initial) for item in shared)
    is_first = all_of(*(op("=", coordinate("thread-idx", axis), 0) for axis in range(3)))
    return (ir.If(is_first, stores), ir.Eval(op("syncthreads"))) if shared else ()


def into_entry(program: ir.Program, needs_entry: Callable[[ir.Node], bool]) -> ir.Program:
    """Inlines the functions that reach such a node, and declares shared globals at the start."""
    functions, entry = program.functions, program.entry
    special = {key for key, f in functions.items() if any(map(needs_entry, walk([*f.params, f])))}
    special -= {key for key, f in functions.items() if ir.REPORTS in f.declarations}
    chosen = reaching(program, special)

    shared = [ir.Let(item.var, None) for item in program.globals if item.var.space == "shared"]
    body = *shared, *initial_shared_values(program), *inline_calls(program, chosen)
    kernel = replace(entry, body=body, declarations={"allow-races": _racing_arrays(program)})
    left = (key for key, f in functions.items() if key not in chosen and f is not entry)
    kept = {key: replace(functions[key], declarations={}) for key in left}
    in_memory = [
        replace(g, qualifiers=frozenset()) for g in program.globals if g.var.space == "global"
    ]
    return ir.Program(kernel, {"": kernel, **kept}, tuple(in_memory))


def _racing_arrays(program: ir.Program) -> tuple[object, ...]:
    """What any function declares under `allow-races`, in the entry's terms."""
    declared = declared_racing(program)
    targets = PointsTo(program).targets_of(declared) if declared else ()
    return *declared, *(x.var if x.is_argument else x.var.name for x in targets)
