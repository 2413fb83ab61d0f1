"""Chooses how the passes of a parallel loop are laid over a GPU's threads, for one launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import coordinate, op, pointer_to, substituted, zero
from clcuda.lang.ir.types import INT, LONG
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.coalesce.axes import as_pfor, collapsed
from clcuda.lang.passes.coalesce.costs import choose_teams
from clcuda.lang.passes.coalesce.histograms import with_shared_copies
from clcuda.lang.passes.coalesce.space import Gpu, Kernel, at, with_plain_loops
from clcuda.lang.passes.coalesce.teams import in_teams
from clcuda.lang.passes.coalesce.transposes import in_tiles
from clcuda.lang.passes.coalesce.updates import refuse_signals, with_partial_totals
from clcuda.lang.passes.loops.interchange import interchanged
from clcuda.lang.passes.loops.nests import Arrangement, Nest, note_magnitudes
from clcuda.lang.passes.loops.normal_form import Unsupported
from clcuda.lang.passes.loops.reuse import with_elements_in_variables
from clcuda.lang.passes.loops.survey import Survey
from clcuda.lang.passes.schedule.outline import outline
from clcuda.lang.passes.schedule.plan import Outlined

_LARGE = 1 << 18  # sizes from here up are all mapped alike


class InBlocks(NamedTuple):
    """Its own parameters are `Nest.extents`, which `blocks` may name, and `Nest.values`.

    For a reduction it also takes the count that `outline_last_passes` needs, and sets it to zero.
    """

    outlined: Outlined
    threads: int
    blocks: ir.Expr


def mapped(
    nest: Nest,
    values: Sequence[int],
    strides: Mapping[ir.Var, tuple[int, ...]],
    arrangement: Arrangement,
    gpu: Gpu,
    fast_math: bool,
    is_general: bool,
) -> tuple[list[Affine], InBlocks | ir.Pfor | None]:
    """What is to run in place of the loop, if anything, and the conditions on which it may."""
    launch = nest.launch(values, strides, arrangement, is_general)
    made: Any = None
    try:
        survey = Survey(nest.normalized(launch), launch, nest.loop.indices)
        made = _mapped(survey, nest, gpu, fast_math)
    except Unsupported:
        pass
    note_magnitudes(launch, _LARGE)
    if isinstance(made, Kernel):
        blocks: Any = with_plain_loops([made.blocks])[0]
        body, own = with_plain_loops(made.body), [*nest.extents, *nest.values]
        if nest.values:
            own.append(ended := ir.Var("ended", pointer_to(INT)))
            is_first = op(
                "=", op("+", coordinate("block-idx", 0, LONG), coordinate("thread-idx", 0, LONG)), 0
            )
            body = ir.If(is_first, (ir.Assign(at(ended, 0), zero(INT)),)), *body
        made = InBlocks(outline(nest.plan, body, own), made.threads, blocks)
    elif made:
        given = dict(zip(nest.extents, nest.counts, strict=True))
        made = replace(made, extents=substituted(made.extents, given))
    return [*launch.prover.conditions], made


def _mapped(survey: Survey, nest: Nest, gpu: Gpu, fast_math: bool) -> Kernel | ir.Pfor | None:
    refuse_signals(survey)
    if nest.values:  # only teams gain enough to be worth storing each pass's value
        teams = choose_teams(survey, gpu, fast_math, None)
        return in_teams(survey, teams) if teams.width > 1 else None
    if swapped := interchanged(survey):
        survey = Survey(swapped, survey.launch, survey.parallel)
    survey = collapsed(survey, gpu, {*nest.extents, *nest.integers, *nest.arrays})
    if (held := with_elements_in_variables(survey)) is not survey.nest:
        survey = Survey(held, survey.launch, survey.parallel)
    if found := with_partial_totals(survey, gpu):
        return in_teams(found[0], choose_teams(found[0], gpu, fast_math, found[1]))
    if tiled := in_tiles(survey, gpu):
        return tiled
    if (teams := choose_teams(survey, gpu, fast_math, None)).width > 1:
        return in_teams(survey, teams)
    if copied := with_shared_copies(survey, gpu):
        return copied
    return None if [*survey.parallel] == [*nest.loop.indices] else as_pfor(survey)
