"""Makes the program of a parallel loop that has loops within it, for a device with vector units."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from clcuda.lang.analysis.inequalities import basis
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, coordinate, op, ref, rewrite, zero, zero_fill
from clcuda.lang.ir.layout import is_wide_element
from clcuda.lang.ir.types import LONG, FixedArray
from clcuda.lang.ir.walk import map_body, renamed, replace
from clcuda.lang.passes.loops.costs import Choice, CostModel, Machine
from clcuda.lang.passes.loops.fission import STRIP, in_strips
from clcuda.lang.passes.loops.interchange import interchanged
from clcuda.lang.passes.loops.jam import jammed
from clcuda.lang.passes.loops.normal_form import Unsupported, kept_as_loop, plain_loop
from clcuda.lang.passes.loops.reuse import with_elements_in_variables, with_one_load
from clcuda.lang.passes.loops.survey import Launch, Survey, has_atomics
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.passes.schedule.layout import unravel

Reshaping = Literal["interchange", "fission"]

_RESHAPING_GAIN = 0.9


class Tuned(NamedTuple):
    """`body` is for blocks of `choice.lanes` threads that run as one gang.

    A block runs `passes` passes of the last parallel index, a multiple of `group`; `parts` blocks
    cover that index.
    """

    body: ir.Body
    passes: ir.Var
    parts: ir.Var
    group: int
    choice: Choice
    model: CostModel
    reshaping: Reshaping | None


def tuned(
    nest: Counted, indices: Sequence[ir.Var], launch: Launch, machine: Machine, fast_math: bool
) -> Tuned:
    """`nest` is in normal form, and its parallel loops have `indices`."""

    def model_of(survey: Survey) -> tuple[Choice, CostModel]:
        if (held := with_elements_in_variables(survey)) is not survey.nest:
            survey = Survey(held, launch, indices)
        model = CostModel(survey, machine, fast_math, indices[-1])
        return model.choose(), model

    survey, reshaping = Survey(nest, launch, indices), None
    for node, access in survey.accesses.items():
        if is_wide_element(node) and any(None in basis(index) for index in access.indices):
            raise Unsupported("it looks up large matrices, which fill the vectors by themselves")
    choice, model = model_of(survey)
    others: dict[Reshaping, Counted | None] = {
        "interchange": interchanged(survey),
        "fission": in_strips(survey.nest) if len(indices) == 1 else None,
    }
    for name, other in others.items():
        found = other and model_of(Survey(other, launch, indices))
        if found and found[0].cycles < choice.cycles * _RESHAPING_GAIN:
            (choice, model), reshaping = found, name
    if choice.on_lanes and has_atomics(nest):
        raise Unsupported("it has atomic updates")
    passes, parts = ir.Var("passes", LONG), ir.Var("parts", LONG)
    group = STRIP if reshaping == "fission" else 1
    body = _Lowering(model, choice).block(indices, op("/", ref(passes), group), parts)
    group *= choice.lanes if indices[-1] in choice.on_lanes else 1
    group *= choice.copies if indices[-1] in choice.jammed else 1
    return Tuned(body, passes, parts, group, choice, model, reshaping)


class _Lowering:
    """Writes a nest with plain loops, as it was chosen to run."""

    def __init__(self, model: CostModel, choice: Choice) -> None:
        self._model = model
        self._choice = choice

    def block(self, indices: Sequence[ir.Var], passes: ir.Expr, parts: ir.Var) -> ir.Body:
        loops = [self._model.survey.loops[index].loop for index in indices]
        out: list[ir.Stmt] = []
        part = block = coordinate("block-idx", 0, LONG)
        if outer := loops[:-1]:
            part = op("rem", block, ref(parts))
            row = bind(out, "row", op("/", block, ref(parts)))
            extents: Any = [loop.count for loop in outer]
            unravel(out, row, indices[:-1], [extent.var for extent in extents])
        loop = loops[-1]
        first = bind(out, "first", op("*", part, passes))
        last = op("min", op("+", first, passes), cast(LONG, loop.count))
        start, stop = (bind(out, "bound", cast(loop.index.type, x)) for x in (first, last))
        return *out, *self._counted(loop, start, stop, in_lanes=False)

    def _counted(
        self, loop: Counted, start: ir.Expr, stop: ir.Expr, in_lanes: bool, as_chosen: bool = True
    ) -> ir.Body:
        choice = self._choice
        if as_chosen and loop.index in choice.on_lanes:
            found = self._model.vectorized[loop.index]
            together = self._body(found.loop.body, True, as_chosen)
            alone = self._body(loop.body, False, False)
            return found.lowered(start, stop, choice.lanes, together, alone)
        body = self._body(loop.body, in_lanes, as_chosen)
        if as_chosen and loop.index in choice.jammed:
            return jammed(loop, start, stop, body, choice.copies)
        return plain_loop(loop, start, stop, body)

    def _body(self, body: ir.Body, in_lanes: bool, as_chosen: bool) -> ir.Body:
        common: dict[ir.Var, ir.Var] = {}

        def lower(node: Any) -> Any:
            match node:
                case Counted(index, count):
                    return self._counted(node, zero(index.type), count, in_lanes, as_chosen)
                case ir.If():
                    arms = (self._body(x, in_lanes, as_chosen) for x in (node.then, node.otherwise))
                    branch = replace(node, then=next(arms), otherwise=next(arms))
                    return with_one_load(branch) if self._choice.lanes == 1 else branch
                case ir.Loop():
                    return replace(node, body=self._body(node.body, in_lanes, as_chosen))
                case ir.Let(ir.Var(type=FixedArray(shape=shape)) as var):
                    if self._choice.lanes > 1 and not in_lanes:  # all lanes see one array
                        common[var] = replace(var, space="shared")
                        return node, *rewrite(zero_fill(var, shape), kept_as_loop)
            return node

        lowered = map_body(body, lower)
        return renamed(lowered, common) if common else lowered
