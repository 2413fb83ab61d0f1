"""The nodes that the back end's own passes add to inlined code."""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Label, Repeat
from clcuda.lang.ir.nodes import Body, Expr
from clcuda.lang.ir.types import Type
from clcuda.lang.source import NOWHERE, Span


class Unpolled(Repeat):
    """A loop whose work a `Work` has counted beforehand, so that it never calls the scheduler."""

    label: Label
    body: Body


class Work(ir.Node):
    """Counts `amount`, a uniform long, towards the next call of the scheduler."""

    amount: Expr
    polls: bool = True  # or else the code round it makes that call


class RowStart(ir.Node):
    """Says that a loop is about to read on from `place`, and that later rows lie beyond it."""

    place: Expr


class LaneExtreme(ir.Node):
    """As a long, the "min" or "max" over all lanes of a lane-affine integer, if it did not wrap."""

    type: Type
    name: str
    value: Expr
    span: Span = NOWHERE


class FittingCast(ir.Cast):
    """Of a float whose whole part the integer type is known to hold, in each lane that is on."""

    type: Type
    value: Expr
    span: Span = NOWHERE


class FittingStep(ir.Op):
    """A uniform sum that is known not to wrap."""

    type: Type
    name: str
    args: tuple[Expr, ...]
    span: Span = NOWHERE


class Versioned(ir.If):
    """`then` is a faster copy for nearly all cases, and `test` is uniform."""

    test: Expr
    then: Body
    otherwise: Body = ()
    span: Span = NOWHERE
