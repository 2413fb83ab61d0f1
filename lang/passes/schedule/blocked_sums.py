"""Adds up a long serial sum of float32 in blocks, so that rounding does not build up.

The type checker writes the sum of a view as a plain nest, and names its total `SUM`. Here the nest
becomes one arm of a test of its length. The other arm adds terms into blocks, blocks into groups
and groups into the total. These are all ordinary sums, which other passes can share and derive.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from clcuda.lang.analysis.ranges import Facts, rewrite_with_facts
from clcuda.lang.analysis.reductions import NotAReduction, operator_for
from clcuda.lang.analysis.variables import variables_assigned, variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, count_up, fields, op, ref, substituted, zero
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG, Complex
from clcuda.lang.ir.walk import is_same, replace, walk, with_new_variables
from clcuda.lang.limits import SHORT_SUM
from clcuda.lang.passes.fold import folded

_BLOCK = 256  # terms in a block, and blocks in a group
GROUP = "%group"  # names the counter of the groups


def has_sums(function: ir.Function) -> bool:
    return any(map(_is_total, walk(function)))


def tests_length(node: ir.Node) -> bool:
    """Whether it chooses between a plain sum and one in blocks, in any form of their loops."""
    if not isinstance(node, ir.If):
        return False
    counters = (getattr(x, "var", None) or getattr(x, "index", None) for x in node.otherwise)
    return any(isinstance(var, ir.Var) and var.name == GROUP for var in counters)


def with_blocked_sums(body: ir.Body, keeps_tiles: bool = False) -> ir.Body:
    """With `keeps_tiles`, the sums of tiles stay as they are, for a device to lower."""
    out: list[Any] = []
    inner = partial(with_blocked_sums, keeps_tiles=keeps_tiles)
    for node in body:
        if isinstance(node, ir.If):
            node = replace(node, then=inner(node.then), otherwise=inner(node.otherwise))
        elif isinstance(node, ir.Loop | ir.Pfor | ir.Preduce):
            node = replace(node, body=inner(node.body))
        out.append(node)
        if len(out) > 2 and _is_total(out[-3]):
            total, nest = out[-3].var, tuple(out[-2:])
            if _only_adds(nest, total) and not (keeps_tiles and nest[0].var.name == ir.EACH):
                out[-2:] = _by_length(nest, total)
    return tuple(out)


def without_idle_blocks(body: ir.Body) -> ir.Body:
    """Keeps only the plain arm of each sum that is sure to be short, as one over a tile is."""

    def change(old: Any, new: Any, facts: Facts) -> Any:
        return new.then if tests_length(old) and facts.holds(old.test) else new

    return rewrite_with_facts(body, change) if any(map(tests_length, walk(body))) else body


def _is_total(node: ir.Node) -> bool:
    return isinstance(node, ir.Let) and node.var.name == ir.SUM


def _counts(nest: ir.Body) -> list[ir.Expr]:
    """Those of the loops that hold nothing but one another, from the outside in."""
    match nest:
        case ir.Let(var, start), ir.Loop(ir.Op(_, "<", (_, end)), body, step) as loop if start:
            plain: Any = var.type == end.type and count_up(var, end, ())[1]
            is_plain = plain and all(map(is_same, (loop.test, *step), (plain.test, *plain.step)))
            if is_plain and len(step) == 1 and integer(start) == 0:
                return [cast(LONG, end), *_counts(body)]
    return []


def _only_adds(nest: ir.Body, total: ir.Var) -> bool:
    declared, counts = variables_declared(nest), _counts(nest)
    if not counts or variables_assigned(nest) - declared != {total}:
        return False
    try:
        is_sum = isinstance(total.type, Complex) or operator_for(total, nest) == "+"
    except NotAReduction:
        return False
    return is_sum and declared.isdisjoint(variables_used(counts))


def _by_length(nest: Any, total: ir.Var) -> ir.Body:
    counts = _counts(nest)
    is_short = folded(op("<=", reduce(partial(op, "*"), counts), SHORT_SUM))
    if integer(is_short):
        return nest  # type: ignore[no-any-return]
    copy: Any = with_new_variables(nest, variables_declared(nest))
    first, loop = copy

    def term(index: ir.Expr, block: ir.Var) -> ir.Body:
        def adding_to(part: ir.Var) -> ir.Body:
            return substituted(loop.body, {total: ref(part)})

        position = ir.Let(first.var, cast(first.var.type, index))
        if len(counts) == 1:
            return position, *adding_to(block)
        return position, *_added(block, lambda row: _by_length(adding_to(row), row))

    blocked = _in_blocks(counts[0], total, term)
    return blocked if integer(is_short) == 0 else (ir.If(is_short, nest, blocked, loop.span),)


def _in_blocks(
    count: ir.Expr, total: ir.Var, term: Callable[[ir.Expr, ir.Var], ir.Body]
) -> ir.Body:
    """`term` adds the term at an index to a variable."""

    def level(name: str, start: ir.Expr, size: int, into: ir.Var) -> ir.Body:
        """Adds up parts of `size` terms each."""
        counter, out = ir.Var(name, LONG), list[ir.Stmt]()
        left = op("-", count, start)
        parts = left if size == 1 else op("+", op("%floor-divide", op("-", left, 1), size), 1)
        parts = bind(out, "parts", parts if name == GROUP else op("min", parts, _BLOCK))
        if size == 1:
            return *out, *count_up(counter, parts, term(op("+", start, ref(counter)), into))
        own = op("+", start, op("*", ref(counter), size))
        body = _added(into, partial(level, "element", own, size // _BLOCK))
        return *out, *count_up(counter, parts, body)

    return level(GROUP, zero(LONG), _BLOCK**2, total)


def _added(total: ir.Var, fill: Callable[[ir.Var], ir.Body]) -> ir.Body:
    """Adds to `total` what the statements of `fill` add to a new variable."""
    part = ir.Var("part", total.type)
    if isinstance(total.type, Complex):
        pairs = zip(fields(ref(total)), fields(ref(part)), strict=True)
        both: ir.Expr = ir.Make(total.type, tuple([op("+", *pair) for pair in pairs]))
    else:
        both = op("+", ref(total), ref(part))
    return ir.Let(part, zero(part.type)), *fill(part), ir.Assign(ref(total), both)
