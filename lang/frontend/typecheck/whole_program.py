"""The rules that concern a whole program: recursion, parallel loops, shared memory."""

from __future__ import annotations

from clcuda.lang import limits
from clcuda.lang.analysis.alias import storage_of
from clcuda.lang.analysis.callgraph import reachable
from clcuda.lang.analysis.effects import EFFECTS, traits
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import FixedArray, Pointer, Storable
from clcuda.lang.ir.walk import walk

_PER_THREAD = {
    "coordinate": "thread or block coordinates",
    "barrier": "a barrier",
    "warp": "a warp operation",
    "shared": "shared memory",
}


def check_whole_program(program: ir.Program) -> None:
    found = traits(program)
    for key, function in program.functions.items():
        for trait, what in (("barrier", "a barrier"), ("parallel", "a parallel loop")):
            if trait in found[key] and key in reachable(program, function):
                message = f"{key} is recursive, so it cannot reach {what}"
                raise CompileError(message, found[key][trait].span)
    entry = found[program.entry.name]
    if "shared" in entry:
        _check_shared_memory(program)
    if "parallel" in entry:
        for trait, what in _PER_THREAD.items():
            if trait in entry:
                hint = f"the parallel loop at {entry['parallel'].span} chooses the threads itself"
                message = f"a kernel with pfor or preduce cannot use {what}"
                raise CompileError(message, entry[trait].span, hint)
        for function in program.functions.values():
            if "parallel" in found[function.name]:
                _check_parallel_loops(function, found)


def _check_shared_memory(program: ir.Program) -> None:
    total, sized_at_launch = 0, None
    for node in walk(program.functions.values()):
        if isinstance(node, ir.Let) and node.var.space == "shared":
            assert isinstance(node.var.type, FixedArray | Storable)
            if isinstance(node.var.type, FixedArray) and not node.var.type.shape:
                if sized_at_launch is not None:
                    hint = f"it would overlap {sized_at_launch}; divide that one by offsets"
                    raise CompileError(
                        "only one shared array can be sized at launch", node.span, hint
                    )
                sized_at_launch = node.var.name
            total += node.var.type.size
            if total > limits.SHARED_BYTES:
                limit = limits.SHARED_BYTES
                message = f"shared memory reaches {total:,} bytes, over the limit of {limit:,}"
                raise CompileError(message, node.span)


def _check_parallel_loops(
    function: ir.Function, found: dict[str, dict[str, ir.Expr | ir.Stmt]]
) -> None:
    for loop in walk(function.body):
        if isinstance(loop, ir.Let | ir.Assign) and loop.value is not None:
            _refuse_escaping_local(loop.value, function, loop)
        elif isinstance(loop, ir.Call) and "parallel" in found[loop.function]:
            for argument in loop.args:
                _refuse_escaping_local(argument, function, loop)
        if isinstance(loop, ir.Preduce) and found[loop.combine].keys() & EFFECTS - {"assert"}:
            message = f"{loop.combine} has effects, so preduce cannot combine with it"
            raise CompileError(
                message, loop.span, "it must only compute a value from its arguments"
            )
        if isinstance(loop, ir.Pfor | ir.Preduce):
            for node in walk(loop):
                if isinstance(node, ir.Call) and "parallel" in found[node.function]:
                    message = f"{node.function} has a parallel loop, and is called inside another"
                    raise CompileError(message, node.span)


def _refuse_escaping_local(value: ir.Expr, function: ir.Function, site: ir.Node) -> None:
    """Serial code and parallel loops run apart, so neither can point at the other's variables."""
    if not isinstance(value.type, Pointer):
        return
    for node in walk(value):
        if isinstance(node, ir.Address) and _is_local(node.place) and _is_serial(function, site):
            message = "a parallel loop cannot be given a pointer to a local variable"
            raise CompileError(message, node.span, "pass an array, or use preduce")


def _is_local(place: ir.Expr) -> bool:
    var = storage_of(place)
    return var is not None and var.space == "local"


def _is_serial(function: ir.Function, site: ir.Node) -> bool:
    loops = [node for node in walk(function) if isinstance(node, ir.Pfor | ir.Preduce)]
    return site not in walk(loops)
