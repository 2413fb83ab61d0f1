"""Picks, for each launch of a light parallel loop on a GPU, the variant that suits its arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any

from clcuda.api.launch.launcher import Session, as_parameter
from clcuda.api.memory.buffer import Buffer
from clcuda.lang.ir import nodes as ir
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.coarsening.streams import Survey, arrays_of, surveys
from clcuda.lang.passes.coarsening.variants import Choice, Placement, Runs, choose, choose_runs
from clcuda.lang.passes.schedule.plan import Plan

_MOST_VARIANTS = 12  # each is a compile; past this, other launches get the plain program
_CHOICES_REMEMBERED = 64


class Variants:
    def __init__(self, plan: Plan, loop: ir.Pfor | ir.Preduce, packet_bytes: int) -> None:
        self._chooser = choose if isinstance(loop, ir.Pfor) else choose_runs
        self._arrays = arrays_of(plan, loop)
        self._packet_bytes = packet_bytes
        self._surveys = cache(partial(self._survey, plan, loop))
        self._choice = lru_cache(_CHOICES_REMEMBERED)(self._choose)
        self._known: set[object] = set()

    def find(
        self,
        session: Session,
        extents: tuple[int, ...],
        values: Mapping[ir.Var, Any],
        twins: Mapping[int, int],
        is_kept: bool,
    ) -> Choice | Runs | None:
        """`twins` takes an array's `id` to its first name's. A launch that `is_kept` runs later."""
        arrays = [values[var] for var in self._arrays]
        if not all(isinstance(array, Buffer) for array in arrays):
            return None
        if is_kept and any(array.array is not None for array in arrays):
            return None  # the copy of a host array may then lie differently
        identities = [twins.get(id(array), id(array)) for array in arrays]
        firsts = tuple(map(identities.index, identities))
        if not (found := self._surveys(firsts)):
            return None
        placements = {}
        for var, array in zip(self._arrays, arrays, strict=True):
            view = as_parameter(session.find([(array, False)])[0], array.dtype.itemsize, var.type)  # type: ignore[arg-type]
            address = (view.allocation.address or 0) + view.offset
            placements[var] = Placement(address % self._packet_bytes, view.shape, view.strides)
        placed = tuple(placements.values())
        if any(each != placed[first] for each, first in zip(placed, firsts, strict=True)):
            return None
        for survey in found:
            sizes = tuple([_size(x, values, placements) for x in survey.factors[survey.rank :]])
            if choice := self._choice(survey, extents, sizes, placed):
                return choice
        return None

    def _survey(
        self, plan: Plan, loop: ir.Pfor | ir.Preduce, firsts: Sequence[int]
    ) -> list[Survey]:
        names = {var: self._arrays[at] for var, at in zip(self._arrays, firsts, strict=True)}
        if any(var.type != first.type for var, first in names.items()):
            return []
        with deep_recursion():
            return surveys(plan, loop, names)

    def _choose(
        self,
        survey: Survey,
        extents: Sequence[int],
        sizes: Sequence[int],
        placed: Sequence[Placement],
    ) -> Choice | Runs | None:
        arrays = dict(zip(self._arrays, placed, strict=True))
        choice = self._chooser(survey, extents, sizes, arrays, self._packet_bytes)
        variant = choice.variant if isinstance(choice, Choice) else choice
        if choice and len(self._known) < _MOST_VARIANTS:
            self._known.add(variant)
        if variant in self._known:
            return choice
        # Unlike the plain program, this rounds as the other variants do.
        return Runs(survey, 1, ()) if isinstance(choice, Runs) else None


def _size(factor: Any, values: Mapping[ir.Var, Any], arrays: Mapping[ir.Var, Placement]) -> int:
    if isinstance(factor, ir.Ref):
        return int(values[factor.var])
    return int(arrays[factor.array.var].shape[factor.axis])
