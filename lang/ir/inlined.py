"""The form that `clcuda.lang.passes.inline.flatten` gives a kernel.

`Scope`, `Repeat` and `Exit` stand in for loops and jumps, and a `Call` names a `Routine`. Every
index is an int or a long, and an atomic's first operand is an `Address`. What the host provides,
the kernel's parameters and the globals, has the space "global".
"""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.nodes import Body, Expr
from clcuda.lang.ir.types import Type
from clcuda.lang.source import NOWHERE, Span

Shape = tuple[int, int, int]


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


class Inlined(NamedTuple):
    """`program` as `routines`, the kernel first, for one shape of block or, with None, for any."""

    program: ir.Program
    block: Shape | None
    routines: list[Routine]
    uses_warps: bool
