"""Which variables a piece of code names, declares and changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import variable_of, walk

Code = ir.Node | Iterable[ir.Node]


def contains(root: Code, kind: type | tuple[type, ...]) -> bool:
    return any(isinstance(node, kind) for node in walk(root))


def count_nodes(root: Code) -> int:
    return sum(1 for _ in walk(root))


def variables_used(root: Code) -> dict[ir.Var, None]:
    """The variables named under `root`, in order of appearance."""
    return {node.var: None for node in walk(root) if isinstance(node, ir.Ref)}


def variables_declared(root: Code) -> set[ir.Var]:
    found: set[ir.Var] = set()
    for node in walk(root):
        if isinstance(node, ir.Let | ir.Preduce):
            found.add(node.var)
        if isinstance(node, ir.Pfor | ir.Preduce):
            found.update(node.indices)
    return found


def variables_assigned(root: Code) -> set[ir.Var]:
    places = (node.place for node in walk(root) if isinstance(node, ir.Assign))
    return {var for place in places if (var := variable_of(place))}


def variables_addressed(root: Code) -> set[ir.Var]:
    places = (node.place for node in walk(root) if isinstance(node, ir.Address))
    return {var for place in places if (var := variable_of(place))}


def variables_changed(root: Code) -> set[ir.Var]:
    """The variables that are assigned, or that could be through a pointer."""
    return set(count_writes(root))


def count_uses(root: Code) -> Counter[ir.Var]:
    """How many places name each variable."""
    return Counter(node.var for node in walk(root) if isinstance(node, ir.Ref))


def count_writes(root: Code) -> Counter[ir.Var]:
    """How many places assign each variable; taking its address counts as two."""
    writes: Counter[ir.Var] = Counter()
    for node in walk(root):
        if isinstance(node, ir.Assign | ir.Address) and (var := variable_of(node.place)):
            writes[var] += 1 if isinstance(node, ir.Assign) else 2
    return writes
