"""What functions do besides giving a value, and which arguments a program reads and writes."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

from clcuda.lang.analysis.alias import PointsTo, storage_of
from clcuda.lang.analysis.callgraph import callees, reachable
from clcuda.lang.analysis.variables import Code, contains
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import VOID, FixedArray, Storable, round_up
from clcuda.lang.ir.walk import walk
from clcuda.lang.source import Span

# The traits that make a call more than an expression. The others are "coordinate" and "shared".
EFFECTS = frozenset({"write", "atomic", "warp", "barrier", "print", "assert", "parallel"})

Traits = dict[str, ir.Expr | ir.Stmt]  # each with a node that shows it
_STATEMENTS = {ir.Print: "print", ir.Assert: "assert", ir.Pfor: "parallel", ir.Preduce: "parallel"}


def own_traits(function: ir.Function) -> Traits:
    """The traits of a function's own statements, leaving out those of its callees."""
    found: Traits = {}
    trait: str | None
    for node in walk(function):
        if isinstance(node, ir.Op):
            trait = "coordinate" if node.name == "lane-id" else BUILTINS[node.name].effect
        elif isinstance(node, ir.Ref | ir.Let):
            trait = "shared" if node.var.space == "shared" else None
        elif isinstance(node, ir.Assign):
            var = storage_of(node.place)
            trait = "write" if var is None or var.space != "local" else None
        else:
            trait = "coordinate" if isinstance(node, ir.Coordinate) else _STATEMENTS.get(type(node))
        if trait is not None:
            found.setdefault(trait, node)  # type: ignore[arg-type]
    return found


def traits(program: ir.Program) -> dict[str, Traits]:
    """The traits of each function, with those of everything that it calls."""
    found = {key: own_traits(function) for key, function in program.functions.items()}
    calls = [(key, other) for key, f in program.functions.items() for other in callees(f)]
    while stale := [(key, other) for key, other in calls if found[other].keys() - found[key]]:
        for key, other in stale:
            found[key] = found[other] | found[key]
    return found


def effect_of(node: ir.Node) -> str | None:
    """The effect of a built-in: "atomic", "warp" or "barrier". Any other node has none."""
    return BUILTINS[node.name].effect if isinstance(node, ir.Op) else None


def kind_of(atomic: ir.Op) -> str:
    """Atomics of one kind commute."""
    name = atomic.name.removeprefix("atomic-")
    return {"sub": "add", "div": "mul"}.get(name, name)


def is_atomic(node: ir.Node) -> TypeGuard[ir.Op]:
    """Whether `node` updates the place that its first operand points to. A fence does not."""
    return isinstance(node, ir.Op) and bool(node.args) and BUILTINS[node.name].effect == "atomic"


class Accesses(NamedTuple):
    read: frozenset[ir.Var]
    written: frozenset[ir.Var]


def accesses(program: ir.Program) -> Accesses:
    """The entry's pointer and array parameters, and the globals, that may be read and written."""
    points_to, globals_ = PointsTo(program), {item.var for item in program.globals}
    read, written = [
        frozenset(x.var for x in memories if x.is_argument or x.var in globals_)
        for memories in (points_to.read, points_to.written)
    ]
    return Accesses(read, written)


def has_parallel_loop(root: Code) -> bool:
    return contains(root, (ir.Pfor, ir.Preduce))


def has_inner_loops(program: ir.Program, body: ir.Body) -> bool:
    """Whether `body`, or what it calls, has a loop that may run more than once.

    One round a compare-and-swap does not count, since it seldom needs a second try.
    """
    called = reachable(program, ir.Function("", (), VOID, body))
    nodes = walk([*body, *map(program.functions.__getitem__, called)])
    return any(
        isinstance(node, ir.Loop)
        and not (node.body and isinstance(node.body[-1], ir.Break))
        and not any(isinstance(x, ir.Op) and x.name == "atomic-cas" for x in walk(node))
        for node in nodes
    )


def is_parallel(program: ir.Program) -> bool:
    return has_parallel_loop(program.functions.values())


def find_grid_use(program: ir.Program) -> tuple[str, Span] | None:
    """The first thing that has a meaning only among the threads of a grid, and where it is."""
    for node in walk(program.functions.values()):
        if isinstance(node, ir.Coordinate):
            return f"{node.register}-{'xyz'[node.axis]}", node.span
        if isinstance(node, ir.Op) and (
            node.name == "lane-id" or BUILTINS[node.name].effect in ("warp", "barrier")
        ):
            return node.name, node.span
    return None


def static_shared_bytes(program: ir.Program) -> int:
    """The shared memory that a block needs, besides that which is sized at launch."""
    variables = [node.var for node in walk(program.functions.values()) if isinstance(node, ir.Let)]
    variables += [item.var for item in program.globals]
    total = 0
    for var in dict.fromkeys(variables):
        if var.space == "shared":
            assert isinstance(var.type, Storable | FixedArray)
            total = round_up(total, var.type.align) + var.type.size
    return total
