"""Which launches the loop optimiser may improve. This much is quick to import, and it is not."""

from __future__ import annotations

from collections.abc import Iterable

from clcuda.lang.analysis.effects import has_inner_loops, traits
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.passes.schedule.blocked_sums import tests_length
from clcuda.lang.passes.schedule.plan import Serial

# By the depth of a serial nest: with fewer elements in each array, a plan costs more than it saves.
_LEAST_ELEMENTS = {2: 1 << 20, 3: 1 << 14}


def is_candidate(program: ir.Program, step: ir.Pfor | ir.Preduce | Serial) -> bool:
    if isinstance(step, Serial):
        return _depth(step.body) > 1
    if isinstance(step, ir.Preduce) and len(step.indices) > 1:
        return False
    return has_inner_loops(program, step.body) or any(map(_is_component, walk(step)))


def least_elements(program: ir.Program) -> int | None:
    """How large an array makes it worth while to tune a kernel that runs on one thread."""
    if traits(program)[program.entry.name].keys() & {"coordinate", "shared", "barrier", "warp"}:
        return None
    return _LEAST_ELEMENTS.get(min(_depth(program.entry.body), 3))


def _depth(code: Iterable[ir.Node]) -> int:
    statements = (x for x in code if isinstance(x, ir.If | ir.Loop))
    return max((isinstance(x, ir.Loop) + _depth(_as_written(x)) for x in statements), default=0)


def _as_written(node: ir.If | ir.Loop) -> Iterable[ir.Node]:
    return node.then if isinstance(node, ir.If) and tests_length(node) else children(node)


def _is_component(node: ir.Node) -> bool:
    """Whether it is like `position[i, 0]`, whose stride is likely to be short."""
    is_shaped = isinstance(node, ir.Index) and isinstance(node.base.type, Array)
    return (
        is_shaped and len(indices := children(node)[1:]) > 1 and isinstance(indices[-1], ir.Const)
    )
