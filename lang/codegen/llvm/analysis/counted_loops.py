"""Finds loops that step a counter towards an end."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.analysis.ranges import comparisons
from clcuda.lang.analysis.variables import count_writes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import Exit, Repeat
from clcuda.lang.ir.types import INT, LONG
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.fold import fold


class CountedLoop(NamedTuple):
    """A pass runs while `counter` stands in `relation` to `end`, and then adds `step` to it.

    That is so if `premise` holds. It, the end and the step may yet change within the loop. `body`
    is the rest of a pass.
    """

    counter: ir.Ref
    relation: str
    end: ir.Expr
    step: ir.Expr
    premise: ir.Expr | None
    body: ir.Body


def recognise(loop: Repeat) -> CountedLoop | None:
    match (*loop.body[:1], *loop.body[-1:]):
        case (
            ir.If(test, (Exit(label),), ()),
            ir.Assign(ir.Ref(_, var), ir.Op(_, "+" | "-" as sign, (ir.Ref(_, old), step))),
        ) if label is loop.label and old is var and var.type in (INT, LONG):
            step = step if sign == "+" else fold(op("-", ir.Const(step.type, 0), step))
        case _:
            return None
    premise, holds = None, False
    while isinstance(test, ir.Op) and test.name == "not":
        test, holds = test.args[0], not holds
    body = loop.body[1:]
    while isinstance(test, ir.Select) and holds and integer(test.otherwise) == 0:  # an `and`
        body = replace(loop.body[0], test=op("not", test.then)), *body
        test = test.test
    if isinstance(test, ir.Select) and integer(step) is None:  # on the direction of a `range`
        premise, test = test.test, test.then
    # A pass starts only if the test fails, and then all these comparisons hold.
    if not isinstance(test, ir.Op) or test.name not in ("<", "<=", ">", ">="):
        return None
    match list(comparisons(test, holds)):
        case [(relation, ir.Ref() as counter, end)] if counter.var is var:
            is_counter = count_writes(loop.body)[var] == 1
            return CountedLoop(counter, relation, end, step, premise, body) if is_counter else None
    return None
