"""Questions about a program that decide how it is launched."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import FixedArray, Storable, round_up
from clcuda.lang.ir.walk import variable_of, walk
from clcuda.lang.source import Span


def nodes(program: ir.Program) -> Iterator[ir.Node]:
    for function in program.functions.values():
        yield from walk(function.body)


def has_parallel_loop(root: ir.Node | Iterable[ir.Node]) -> bool:
    return contains(root, (ir.Pfor, ir.Preduce))


def is_parallel(program: ir.Program) -> bool:
    return any(has_parallel_loop(function.body) for function in program.functions.values())


def find_grid_use(program: ir.Program) -> tuple[str, Span] | None:
    """The first thing that has a meaning only among the threads of a grid, and where it is."""
    for node in nodes(program):
        if isinstance(node, ir.Coordinate):
            return f"{node.register}-{'xyz'[node.axis]}", node.span
        if isinstance(node, ir.Op) and (
            node.name == "lane-id" or BUILTINS[node.name].effect in ("warp", "barrier")
        ):
            return node.name, node.span
    return None


def static_shared_bytes(program: ir.Program) -> int:
    variables = [node.var for node in nodes(program) if isinstance(node, ir.Let)]
    variables += [item.var for item in program.globals]
    total = 0
    for var in dict.fromkeys(variables):
        if var.space == "shared":
            assert isinstance(var.type, Storable | FixedArray)
            total = round_up(total, var.type.align) + var.type.size
    return total


def contains(root: ir.Node | Iterable[ir.Node], kind: type | tuple[type, ...]) -> bool:
    return any(isinstance(node, kind) for node in walk(root))


def variables_used(root: ir.Node | Iterable[ir.Node]) -> dict[ir.Var, None]:
    """The variables named under `root`, in order of appearance."""
    return {node.var: None for node in walk(root) if isinstance(node, ir.Ref)}


def variables_declared(root: ir.Node | Iterable[ir.Node]) -> set[ir.Var]:
    found: set[ir.Var] = set()
    for node in walk(root):
        if isinstance(node, ir.Let | ir.Preduce):
            found.add(node.var)
        if isinstance(node, ir.Pfor | ir.Preduce):
            found.update(node.indices)
    return found


def variables_assigned(root: ir.Node | Iterable[ir.Node]) -> set[ir.Var]:
    places = (node.place for node in walk(root) if isinstance(node, ir.Assign))
    return {var for place in places if (var := variable_of(place))}


def variables_addressed(root: ir.Node | Iterable[ir.Node]) -> set[ir.Var]:
    places = (node.place for node in walk(root) if isinstance(node, ir.Address))
    return {var for place in places if (var := variable_of(place))}
