"""What the statements of a tile loop read and write, and small ways to rebuild them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import (
    contains,
    variables_assigned,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import long, ref
from clcuda.lang.ir.types import LONG, Array, Pointer, Type
from clcuda.lang.ir.walk import labels, replace, walk, with_new_variables
from clcuda.lang.passes.tiles.nodes import Steps, Tile, Update
from clcuda.lang.source import Span

Code = list[Any]


def key_of(*nodes: ir.Node) -> Hashable:
    """Equal for expressions that are spelt alike."""
    return tuple([tuple(labels(node)) for node in walk(nodes)])


def at(array: ir.Var, indices: Iterable[ir.Expr], span: Span) -> ir.Index:
    assert isinstance(array.type, Array | Pointer)
    return ir.Index(array.type.element, ref(array), tuple(indices), span, in_bounds=True)


def new_tile(name: str, element: Type, extents: Iterable[ir.Expr], span: Span) -> Tile:
    """With no extents, it has one element."""
    extents = tuple(extents) or (long(1),)
    return Tile(ir.Var(name, Array(element, len(extents)), span=span), extents, span)  # type: ignore[arg-type]


def over(tile: Tile, make: Callable[[list[ir.Expr]], tuple[ir.Expr, ir.Expr]]) -> Update:
    """Stores once for each element of `tile`. `make` gives the place and the value."""
    indices = {ir.Var("i", LONG): n for n in tile.extents}
    place, value = make([long(0) if is_one(n) else ref(var) for var, n in indices.items()])
    indices = {var: n for var, n in indices.items() if not is_one(n)}
    parts = tuple(indices), tuple(indices.values()), (), place, value
    return Update(*parts, span=tile.span, whole=frozenset([tile.var]))


def is_one(count: ir.Expr) -> bool:
    return isinstance(count, ir.Const) and count.value == 1


def loads(node: Any) -> list[ir.Index]:
    """The elements that some code names, less the place if it is one `Update`."""
    roots = node
    if isinstance(node, Update):
        assert isinstance(node.place, ir.Index)
        roots = [*node.body, *node.place.indices, node.value]
    return [x for x in walk(roots) if isinstance(x, ir.Index) and isinstance(x.base, ir.Ref)]


def reads(update: Update) -> set[ir.Var]:
    """The arrays and the scalars whose values it needs."""
    found = {*variables_used([*update.counts, *update.body, update.value])}
    found.update(variables_used(update.place.indices))  # type: ignore[union-attr]
    if update.operator and not update.is_fresh:
        found.add(array_of(update.place))
    return found


def arrays_read(body: ir.Body) -> set[ir.Var]:
    """The arrays whose old elements matter."""
    stores = [x.place for x in updates_in(body) if x.is_fresh or not x.operator]
    return {*(Counter(map(array_of, loads(body))) - Counter(map(array_of, stores)))}


def writes(code: Any) -> set[ir.Var]:
    """The arrays and the scalars that it changes."""
    arrays = {array_of(node.place) for node in walk(code) if isinstance(node, Update)}
    return arrays | variables_assigned(code)


def declared(code: Any) -> set[ir.Var]:
    found = variables_declared(code)
    for node in walk(code):
        if isinstance(node, Update):
            found.update(node.indices)
        elif isinstance(node, Steps | Tile):
            found.add(node.var if isinstance(node, Tile) else node.index)
    return found


def tiles_in(code: Any) -> dict[ir.Var, Tile]:
    return {node.var: node for node in walk(code) if isinstance(node, Tile)}


def updates_in(code: Any) -> Iterator[Update]:
    return (node for node in walk(code) if isinstance(node, Update))


def reduced(update: Update) -> list[ir.Var]:
    named = variables_used(update.place)
    return [index for index in update.indices if index not in named]


def pruned(update: Update) -> Update:
    """Without the statements of its body that nothing needs."""
    needed, kept = {*variables_used([update.place, update.value])}, list[ir.Stmt]()
    for node in update.body[::-1]:
        made = variables_assigned(node) | variables_declared(node)
        if contains(node, ir.Assert) or not needed.isdisjoint(made):
            kept.append(node)
            needed.update(variables_used(node))
    return replace(update, body=tuple(kept[::-1]))


def copied(code: Iterable[Any], values: Mapping[ir.Var, ir.Expr] = {}) -> ir.Body:
    """A copy that declares variables of its own, and has `values` in place of some others."""
    code = tuple(code)
    return with_new_variables(code, declared(code), values)


def map_blocks(body: ir.Body, change: Callable[[ir.Body], ir.Body]) -> ir.Body:
    """`change` applied to each list of statements, the innermost first."""
    out: Code = []
    for node in body:
        if isinstance(node, Steps):
            node = replace(node, body=map_blocks(node.body, change))
        elif isinstance(node, ir.If):
            then, otherwise = map_blocks(node.then, change), map_blocks(node.otherwise, change)
            node = replace(node, then=then, otherwise=otherwise)
        out.append(node)
    return change(tuple(out))
