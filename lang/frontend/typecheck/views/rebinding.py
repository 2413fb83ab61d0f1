"""Python variables that hold tiles, and are given new ones in a loop: `m = np.maximum(m, s)`.

Such a variable gets an array of its own, and each new value is copied there. NumPy copies nothing,
so a kernel that could tell the difference is refused.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.compounds import is_compound, is_fixed, map_parts
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import convert
from clcuda.lang.frontend.typecheck.view_values import (
    Elementwise,
    View,
    element_of,
    rank_of,
    shape_of,
    window_of,
)
from clcuda.lang.frontend.typecheck.views.assignment import assign
from clcuda.lang.frontend.typecheck.views.traversal import (
    copy_of,
    element_at,
    generate,
    ready,
    require_length,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Scalar, Type
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.source import Span


def _array(value: ir.Expr) -> ir.Var | None:
    array = window_of(value).array if isinstance(value.type, View) else value
    return array.var if isinstance(array, ir.Ref) else None


def is_other_array(old: ir.Expr, new: ir.Expr) -> bool:
    return isinstance(old.type, View) and rank_of(new) > 0 and _array(old) is not _array(new)


def common_element(name: str, old: ir.Expr, new: ir.Expr, span: Span) -> Type:
    """The elements' type that holds both values."""
    if rank_of(old) == rank_of(new):
        first, second = element_of(old), element_of(new)
        if first == second:
            return first
        if isinstance(first, Scalar) and isinstance(second, Scalar) and first.kind == second.kind:
            for wide, narrow in ((first, second), (second, first)):
                if wide.holds(narrow):
                    return wide
    raise CompileError(f"{name} changes from {a(old.type)} to {a(new.type)}", span)


def _note(cx: Context, target: ir.Expr, source: ir.Expr, start: int) -> None:
    """The stores to `target` that were emitted from `start` on stand for giving `source` a name."""
    for node in walk(cx.out[start:]):
        if isinstance(node, ir.Assign) and array_of(node.place) is _array(target):
            cx.unit.namings[node] = _array(source)


def with_storage(cx: Context, value: ir.Expr, element: Type, span: Span) -> ir.Expr:
    """The first value of a variable that is to be given others."""
    value, start = ready(cx, value), len(cx.out)

    def make(at: Iterable[ir.Expr]) -> ir.Expr:
        item = element_at(cx, value, list(at), span)
        return item if item.type == element else convert(cx, item, element)

    made = generate(cx, value, range(rank_of(value)), element, make, span)
    cx.unit.rebound.add(_array(made))
    _note(cx, made, value, start)
    return made


def rebind(cx: Context, storage: ir.Expr, value: ir.Expr, span: Span) -> None:
    for count, wanted in zip(shape_of(value), shape_of(storage), strict=True):
        require_length(cx, count, wanted, span)
    start = len(cx.out)
    assign(cx, storage, value, span)
    _note(cx, storage, value, start)


def kept(cx: Context, value: ir.Expr, span: Span) -> ir.Expr:
    """`value` as another variable keeps it: worked out once, and safe from a `rebind`."""
    if isinstance(value.type, Elementwise):
        return copy_of(cx, value, span)
    if isinstance(value.type, View):
        if _array(value) not in cx.unit.rebound:
            return value
        start, made = len(cx.out), copy_of(cx, value, span)
        _note(cx, made, value, start)
        return made
    if is_compound(value) and not is_fixed(value):
        return map_parts(value, lambda part: kept(cx, part, span))
    return value


def _in_order(nodes: Iterable[ir.Node]) -> Iterator[ir.Node]:
    """Each node after its operands, with the body of a loop over tiles twice."""
    for node in nodes:
        is_repeated = isinstance(node, ir.Loop) and not _is_over_elements(node)
        parts = [node.value] if isinstance(node, ir.Assign) else children(node)
        yield from _in_order(parts * (1 + is_repeated))
        yield node


def _is_over_elements(loop: ir.Loop) -> bool:
    return any(isinstance(x, ir.Ref) and x.var.name == ir.EACH for x in walk(loop.test))


def refuse_lost_writes(cx: Context, body: Iterable[ir.Stmt]) -> None:
    """Refuses a write in place that NumPy would show through a second name."""
    namings, body = cx.unit.namings, list(body)
    if namings.keys().isdisjoint(walk(body)):
        return
    own = {x.var for x in walk(body) if isinstance(x, ir.Let)}
    same: dict[ir.Var | None, set[ir.Var | None]] = {}  # the arrays that are one in NumPy
    stale: dict[ir.Var | None, Span] = {}
    for node in _in_order(body):
        if isinstance(node, ir.Index) and array_of(node) in stale:
            raise _lost(stale[array_of(node)])
        if not isinstance(node, ir.Let | ir.Assign):
            continue
        target = node.var if isinstance(node, ir.Let) else array_of(node.place)
        if isinstance(node, ir.Let) or node in namings:
            same.pop(target, set()).discard(target)
            stale.pop(target, None)
            if source := namings.get(node):
                same[target] = same.setdefault(source, {source})
                same[target].add(target)
        elif others := same.get(target, set()) - {target}:
            if not others <= own:
                raise _lost(node.span)
            stale |= dict.fromkeys(others, node.span)


def _lost(span: Span) -> CompileError:
    message = "this changes a tile that has two names, one of which is given other tiles in a loop"
    return CompileError(message, span, "give one of the names a .copy()")
