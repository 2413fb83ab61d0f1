"""How a kernel uses its arrays, which decides how they are best loaded, stored and added to."""

from __future__ import annotations

from collections import Counter
from typing import Any

from clcuda.lang.analysis.alias import array_of, root_of
from clcuda.lang.analysis.usage import Usage
from clcuda.lang.analysis.variables import Code, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.types import NARROW_FLOATS
from clcuda.lang.ir.walk import walk

_STENCIL_ACCESSES = 5


def element_type(var: ir.Var) -> Any:
    """What an array is made of, or a lone variable's own type."""
    return getattr(var.type, "element", var.type)


def added_place(node: ir.Node) -> Any:
    """The place that `node` adds to or subtracts from atomically; else None."""
    match node:
        case ir.Op(_, "atomic-add" | "atomic-sub", (ir.Address(_, place), _)):
            return None if place.type in NARROW_FLOATS else place  # which are held as bits
    return None


def _mentions(code: Code) -> Counter[ir.Var]:
    """How often each variable is named, other than to take its length."""
    nodes = list(walk(code))
    lengths = Counter(array_of(node.array) for node in nodes if isinstance(node, ir.Dimension))
    return Counter(node.var for node in nodes if isinstance(node, ir.Ref)) - lengths


def _stores(code: Code) -> Counter[ir.Var]:
    places = (node.place for node in walk(code) if isinstance(node, ir.Assign))
    return Counter(array_of(place) for place in places if isinstance(place, ir.Index))


def loads(code: Code) -> Counter[ir.Var]:
    """At how many places each array is loaded from."""
    elements = Counter(array_of(node) for node in walk(code) if isinstance(node, ir.Index))
    return elements - _stores(code)


def appended_to(code: Code) -> set[ir.Var]:
    """The arrays that are filled at places which another array counts up, as in a counting sort."""
    nodes = list(walk(code))
    loaded = {
        node.var: array_of(node.value)
        for node in nodes
        if isinstance(node, ir.Let) and isinstance(node.value, ir.Index)
    }
    stores = [x for x in nodes if isinstance(x, ir.Assign) and isinstance(x.place, ir.Index)]
    cursors = {
        var
        for store in stores
        for var in variables_used(store.value)
        if var in loaded and loaded[var] is array_of(store.place)
    }
    return {array_of(x.place) for x in stores if cursors.intersection(variables_used(x.place))}


def only_stored_to(routines: list[Routine], usage: Usage) -> list[ir.Var]:
    """The array parameters whose stores may be weakly ordered and write whole cache lines."""
    for node in walk(routines):
        if isinstance(node, ir.Op) and BUILTINS[node.name].effect == "atomic":
            return []
        if isinstance(node, ir.If) and is_stencil(node.then):
            return []  # a masked store at each edge would wait for its cache line
    mentions, stores = _mentions(routines), _stores(routines)
    return [var for var in stores if var in usage.parameters and mentions[var] == stores[var]]


def is_stencil(body: ir.Body) -> bool:
    """Whether `body` makes many loads, and has no effect until its last statement."""
    return (
        bool(body)
        and all(isinstance(node, ir.Let) for node in body[:-1])
        and isinstance(body[-1], ir.Assign)
        and sum(isinstance(node, ir.Index) for node in walk(body)) >= _STENCIL_ACCESSES
        and not any(
            isinstance(node, ir.Call) or (isinstance(node, ir.Op) and BUILTINS[node.name].effect)
            for node in walk(body)
        )
    )


def only_added_to(routines: list[Routine], usage: Usage) -> list[ir.Var]:
    """The arrays and globals that the kernel adds to atomically, and whose values it never sees."""
    for node in walk(routines):
        if isinstance(node, ir.Op) and node.name == "threadfence":
            return []
        if isinstance(node, ir.Index) and not usage.is_direct(node.base):
            return []
    mentions, additions = _mentions(routines), Counter[ir.Var]()
    for node in walk(routines[0]):
        if isinstance(node, ir.Eval) and (place := added_place(node.value)):
            additions[array_of(root_of(place))] += 1
        # A load that only checks its index, as the check device makes, sees nothing.
        elif isinstance(node, ir.Let) and isinstance(node.value, ir.Index):
            mentions[array_of(node.value)] -= not mentions[node.var]
    return [var for var, count in additions.items() if mentions[var] == count]
