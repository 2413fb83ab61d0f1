"""Finds where the order of a parallel loop's passes could matter, if two parameters were given the
same array: one pass might write through the first what another pass uses through the second."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import Memory
from clcuda.lang.analysis.ownership import Ownership, unwrapped
from clcuda.lang.analysis.references import Indices, LoopReferences, Use, parallel_references
from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.schedule.tile_sizes import has_tiles
from clcuda.lang.passes.schedule.whole_arrays import kept_apart


class Aliasing:
    def __init__(self, program: ir.Program) -> None:
        self._loops = parallel_references(program)
        self._apart = {frozenset(pair) for *pair, same in kept_apart(program) if not same}

    def conflict(
        self, written: ir.Var, shape: Sequence[int], other: ir.Var, other_shape: Sequence[int]
    ) -> bool:
        """Whether the order of passes could matter when the two parameters are one array."""
        if {written, other} in self._apart:
            return True
        for loop in self._loops:
            if has_tiles(loop.loop) and _stay_apart(loop, written, other):
                continue
            pairs = product(_uses(loop, written, shape), _uses(loop, other, other_shape))
            for (ours, here), (theirs, there) in pairs:
                # The order of atomics never was promised.
                if ours == "read" or ours == theirs == "atomic":
                    continue
                agreed = {_moving(a) for a, b in zip(here, there, strict=False) if a == b}
                if here != there and not agreed.issuperset(map(Affine.of_term, loop.indices)):
                    return True
        return False


def _stay_apart(loop: LoopReferences, written: ir.Var, other: ir.Var) -> bool:
    """Each operation on a tile has counters of its own, so their indices are never spelt alike."""
    ours, theirs = (
        [x for x in loop.references if x.memory == Memory(param, is_argument=True)]
        for param in (written, other)
    )
    ownership = Ownership(loop)
    return not any(ownership.may_meet(a, b) for a, b in product(ours, theirs) if a.use != "read")


def _moving(index: Affine) -> Affine:
    """An index without the start of its range, which is the same in every pass."""
    return Affine({term: n for term, n in index.terms.items() if term.sources})


def _uses(loop: LoopReferences, param: ir.Var, shape: Sequence[int]) -> set[tuple[Use, Indices]]:
    """Axes of one element are left out, since all indices along them are equal."""
    found = set()
    for use, memory, indices, *_ in loop.references:
        if memory == Memory(param, is_argument=True):
            indices = tuple(map(unwrapped, indices))  # each name has a length of its own
            if len(shape) == len(indices):
                indices = tuple([x for x, size in zip(indices, shape, strict=True) if size > 1])
            found.add((use, indices))
    return found
