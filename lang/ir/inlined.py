"""The nodes that stand in for loops, jumps and calls once a kernel is inlined."""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.nodes import Body, Expr
from clcuda.lang.ir.types import Type
from clcuda.lang.source import NOWHERE, Span


class Label:
    """Names a `Scope` or a `Repeat`."""


class Scope(ir.Node):
    """Runs `body` once."""

    label: Label
    body: Body


class Repeat(ir.Node):
    """Runs `body` until every thread has left."""

    label: Label
    body: Body


class Exit(ir.Node):
    """Goes on after the `Scope` or `Repeat` with this label."""

    label: Label


class Gangs(ir.Node):
    """A barrier-free run: `body` for each gang of the block in turn."""

    body: Body


class Piece(ir.Node):
    """Statements that jump nowhere, compiled apart. `kept` are their variables that live on."""

    body: Body
    kept: tuple[ir.Var, ...]


class IndexCast(ir.Node):
    """An int as a long, in an index. Only lanes in bounds matter, so it stays lane-affine."""

    type: Type
    value: Expr
    span: Span = NOWHERE


class Routine(ir.Node):
    """The kernel, or a function left out of line. `result` is declared by `body`."""

    name: str
    params: tuple[ir.Var, ...]
    result: ir.Var | None
    body: Body
