"""Traversal and rebuilding of IR, for any kind of node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Scalar

N = TypeVar("N", bound=ir.Node)

_LABELS = (ir.Var, str, int, float, Scalar)
_CHILD_FIELDS: dict[type, tuple[str, ...]] = {}


def _child_fields(kind: type) -> tuple[str, ...]:
    if kind not in _CHILD_FIELDS:
        _CHILD_FIELDS[kind] = tuple(
            name
            for name, annotation in kind.__annotations__.items()
            if "Expr" in annotation or "Body" in annotation
        )
    return _CHILD_FIELDS[kind]


def children(node: ir.Node) -> list[ir.Node]:
    """The expressions and statements directly under `node`, in order. A `Var` is no child."""
    found: list[ir.Node] = []
    for name in _child_fields(type(node)):
        child = getattr(node, name)
        if type(child) is tuple:
            found += child
        elif child is not None:
            found.append(child)
    return found


def walk(root: ir.Node | Iterable[ir.Node]) -> Iterator[ir.Node]:
    """Every node at or under `root`, parents first."""
    pending = [root] if isinstance(root, ir.Node) else list(root)[::-1]
    while pending:
        node = pending.pop()
        yield node
        # As `children` would, but in reverse and with no call: compiling is mostly this loop.
        names = _CHILD_FIELDS.get(type(node))
        for name in reversed(_child_fields(type(node)) if names is None else names):
            child = getattr(node, name)
            if type(child) is tuple:
                pending += child[::-1]
            elif child is not None:
                pending.append(child)


def replace(node: N, **changes: Any) -> N:
    """A copy of `node` with some fields changed."""
    copy = object.__new__(type(node))
    vars(copy).update(vars(node), **changes)
    return copy


def map_children(node: N, change: Callable[[Any], Any]) -> N:
    """`node` with `change` applied to each child; the same object if none changed.

    For a statement in a body, `change` may give a list or tuple of statements to splice in.
    """
    changes: dict[str, Any] = {}
    for name in _child_fields(type(node)):
        old = getattr(node, name)
        if type(old) is tuple:
            if (items := map_body(old, change)) != old:
                changes[name] = items
        elif old is not None and (new := change(old)) is not old:
            changes[name] = new
    return replace(node, **changes) if changes else node


def map_body(body: Iterable[Any], change: Callable[[Any], Any]) -> tuple[Any, ...]:
    """`change` applied to each node of `body`, splicing where it gives several."""
    result: list[Any] = []
    for node in body:
        new = change(node)
        if isinstance(new, ir.Node):
            result.append(new)
        else:
            result += new
    return tuple(result)


def renamed(
    code: Iterable[Any], names: Mapping[ir.Var, ir.Var], values: Mapping[ir.Var, ir.Expr] = {}
) -> ir.Body:
    """`code` with other variables wherever a node names them, and `values` in place of some."""

    def new(held: Any) -> Any:
        return names.get(held, held) if isinstance(held, ir.Var) else type(held)(map(new, held))

    def visit(node: Any) -> Any:
        if isinstance(node, ir.Ref) and node.var in values:
            return values[node.var]
        node = map_children(node, visit)
        if isinstance(node, ir.Ref | ir.Let) and node.var not in names:
            return node
        changes = {name: new(getattr(node, name)) for name in _variable_fields(node.__class__)}
        return replace(node, **changes) if changes else node

    return map_body(code, visit)


def with_new_variables(
    code: Iterable[Any], own: Iterable[ir.Var], values: Mapping[ir.Var, ir.Expr] = {}
) -> ir.Body:
    """`code` with a new variable for each of its `own`, and `values` in place of some others."""
    return renamed(code, {var: replace(var) for var in own}, values)


@cache
def _variable_fields(kind: type) -> tuple[str, ...]:
    return tuple(name for name, annotation in kind.__annotations__.items() if "Var" in annotation)


def variable_of(place: ir.Node) -> ir.Var | None:
    """The variable that a place is, or is a field of; None for an element of an array."""
    while isinstance(place, ir.Field):
        place = place.value
    return place.var if isinstance(place, ir.Ref) else None


def labels(node: ir.Node) -> list[object]:
    """What tells a node from others, besides its children."""
    return [type(node), *[x for x in vars(node).values() if isinstance(x, _LABELS)]]


def is_same(left: ir.Node, right: ir.Node) -> bool:
    """Whether two expressions are spelt alike."""
    return [*map(labels, walk(left))] == [*map(labels, walk(right))]
