"""Keeps a row that belongs to one pass in shared memory, so that it is stored only once."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.inequalities import typical
from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import long
from clcuda.lang.ir.types import Array, Scalar, round_up
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.limits import WARP
from clcuda.lang.passes.coalesce.space import Gpu, accesses_in, axes_of, pass_of
from clcuda.lang.passes.loops.dependences import may_meet
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.survey import Access, Survey
from clcuda.lang.passes.parallelize.counted import Counted


class Row(NamedTuple):
    """`first` is the access to its first element, and `capacity` is at least its length."""

    first: ir.Index
    storage: ir.Var
    length: Affine
    capacity: int
    is_read: bool  # whether the pass may need, or leave, what the row held before

    def spacing(self, width: int) -> int:
        """Elements from one team's copy to the next, so that a warp's teams use other banks."""
        return self.capacity + width % WARP


def own_rows(survey: Survey, gpu: Gpu) -> list[Row]:
    """The rows that a pass stores to and no other uses. Their lengths are yet to be proved."""
    found = []
    addressed = accesses_in(survey, [x for x in walk(survey.nest) if isinstance(x, ir.Address)])
    for storage in dict.fromkeys(x.storage for x in survey.accesses.values() if x.writes):
        accesses = [x for x in survey.accesses.values() if x.storage is storage]
        node = accesses[0].node
        is_plain = isinstance(node.base.type, Array) and isinstance(node.type, Scalar)
        if not (storage and is_plain and len(accesses) > 1 and len(node.indices) > 1):
            continue
        length = survey.extent(node.base, len(node.indices) - 1)
        elements = int(typical(length))
        capacity = round_up(elements, max(WARP, 1 << max(elements.bit_length() - 3, 0)))
        first = replace(node, indices=(*node.indices[:-1], long(0)), in_bounds=True)
        if (
            capacity * node.type.size <= gpu.block_bytes  # type: ignore[union-attr]
            and not any(x.storage is storage for x in addressed)
            and _is_own(survey, accesses, first)
        ):
            found.append(Row(first, storage, length, capacity, _is_read(survey, storage, length)))
    return found


def _is_own(survey: Survey, accesses: list[Access], first: ir.Index) -> bool:
    axes, prover = axes_of(survey), survey.launch.prover
    whole = accesses[0]._replace(indices=accesses[0].indices[:-1], known=())
    return (
        all(access.indices[:-1] == whole.indices for access in accesses)
        and declared(pass_of(survey)).isdisjoint(variables_used(first))
        and not contains(first.indices, ir.Index)
        and not any(may_meet(axis, whole, whole, prover) for axis in axes)
        and survey.is_in_bounds(axes[-1].loop, (ir.Eval(first),))
    )


def _is_read(survey: Survey, storage: ir.Var, length: Affine) -> bool:
    """False if the pass fills the row from its start, and reads only what it has filled."""
    filled, proves = Affine({}), survey.launch.prover.proves
    for node in pass_of(survey):
        accesses = [x for x in accesses_in(survey, node) if x.storage is storage]
        if not accesses:
            continue
        facts = survey.loops[node.index] if isinstance(node, Counted) else None
        certain = facts.loop.body if facts else (node,)
        places = {x.place for x in certain if isinstance(x, ir.Assign)}
        front, is_stored = filled + facts.counter.form if facts else filled, False
        for access in accesses:
            index = access.indices[-1]
            if access.writes:
                is_stored |= access.node in places and index == front
            elif not proves([front - index - int(not is_stored)], access.known):
                return True
        if not is_stored or (facts and not proves([facts.extent])):
            return True
        filled += facts.extent if facts else 1
        if proves([filled - length]):
            return False
    return True
