"""Drops the cases for negative indices and bounds of views, where those cannot be negative."""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.ranges import Facts, rewrite_with_facts
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import rewrite
from clcuda.lang.ir.types import is_integer
from clcuda.lang.ir.walk import replace, walk


def with_signs_settled(body: ir.Body) -> ir.Body:
    """The arm that a test of the sign is sure to take, in place of each such choice."""

    def change(old: ir.Node, new: Any, facts: Facts) -> Any:
        match old:
            case ir.Select(_, ir.Op(_, "<", (value, ir.Const(value=0)))) if is_integer(value.type):
                return new.otherwise if facts.is_natural(value) else new
        return new

    return rewrite_with_facts(body, change) if _has_views(body) else body


def with_plain_indices(body: ir.Body) -> ir.Body:
    """An access through a view is marked `in_bounds` so that it is not counted from the end again.

    The mark goes no further. It rests on assertions, after whose failure a GPU may run on.
    """

    def change(node: ir.Node) -> ir.Node:
        return replace(node, in_bounds=False) if isinstance(node, ir.Index) else node

    return rewrite(body, change) if _has_views(body) else body


def _has_views(body: ir.Body) -> bool:
    return any(isinstance(node, ir.Index) and node.in_bounds for node in walk(body))
