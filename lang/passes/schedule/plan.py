"""A plan: launches under serial ifs and loops, as plain data that any device can run.

A variable of the serial code is held in one of three ways. The host holds parameters, and the
integers, booleans and array names that it can compute exactly. A value that depends on no memory
is computed again by each launch that needs it. Any other that outlives a launch has a *cell*, a
small array on the device, which the host reads only where an expression of a step names it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL

# Whoever runs a plan sets this if launches run on the processor, and are not being recorded. Then
# one thread is quick, and the host can read a result without waiting.
ON_HOST = ir.Var("on-host", BOOL)


@dataclass(frozen=True, eq=False)
class Set:
    """The host assigns a variable; None is an array with no elements."""

    var: ir.Var
    value: ir.Expr | None


@dataclass(frozen=True, eq=False)
class Serial:
    """Statements for a launch of one thread."""

    body: ir.Body


@dataclass(frozen=True, eq=False)
class Parallel:
    """A parallel loop whose extents the host can evaluate."""

    loop: ir.Pfor | ir.Preduce


@dataclass(frozen=True, eq=False)
class Branch:
    test: ir.Expr
    then: Steps
    otherwise: Steps


@dataclass(frozen=True, eq=False)
class Repeat:
    """`body` then `step`, until a jump."""

    body: Steps
    step: Steps


@dataclass(frozen=True, eq=False)
class Jump:
    kind: Literal["break", "continue", "return"]
    value: ir.Expr | None = None


Step = Set | Serial | Parallel | Branch | Repeat | Jump
Steps = tuple[Step, ...]


def every_step(steps: Steps, in_loop: bool = False) -> Iterator[tuple[Step, bool]]:
    """Each step at any depth, in order, and whether it stands in a loop."""
    for step in steps:
        yield step, in_loop
        if isinstance(step, Branch):
            yield from every_step(step.then + step.otherwise, in_loop)
        elif isinstance(step, Repeat):
            yield from every_step(step.body + step.step, True)


class Plan(NamedTuple):
    """`program` gives the parameters, and the functions and globals that steps refer to."""

    program: ir.Program
    steps: Steps
    launches: tuple[Serial | Parallel, ...]  # every step that launches, in source order
    cells: frozenset[ir.Var]
    in_place: frozenset[ir.Var]  # variables that a launch may not keep a copy of
    recomputed: Mapping[ir.Var, ir.Expr]


class Outlined(NamedTuple):
    """A void, explicit-grid program for one step.

    Its parameters are the plan's variables `captures`, a cell as an array, then the step's own.
    """

    program: ir.Program
    captures: tuple[ir.Var, ...]
