"""Says in words how a nest was chosen to run, and why its other loops are not on the lanes."""

from __future__ import annotations

from collections.abc import Iterator

from clcuda.lang.passes.loops.normal_form import loops_in
from clcuda.lang.passes.loops.reductions import Accumulation
from clcuda.lang.passes.loops.tuning import Tuned
from clcuda.lang.source import Span

_RESHAPINGS = {
    "interchange": "inner loops change places, so that each element stays in a register",
    "fission": "each pass is split after its last loop, and the parts run in strips",
}


def explain(made: Tuned) -> Iterator[tuple[Span, str]]:
    model, choice, nest = made.model, made.choice, made.model.survey.nest
    costs = ", ".join(
        f"{each.cycles:.2g} with {lanes} lane{'s' * (lanes > 1)}"
        for lanes, each in model.tried.items()
    )
    yield nest.span, f"estimated cycles for one core: {costs}"
    if made.reshaping:
        yield nest.span, _RESHAPINGS[made.reshaping]
    around = [x for index in choice.on_lanes for x in loops_in(model.survey.loops[index].loop.body)]
    for loop in loops_in([nest]):
        index, name = loop.index, f"the loop over {loop.index.name}"
        if index in choice.on_lanes:
            found = model.vectorized[index]
            names = [
                (x.var if isinstance(x, Accumulation) else x.best).name for x in found.reductions
            ]
            notes = [f"{name} runs on {choice.lanes} lanes"]
            notes += [f"each lane has its own {' and '.join(names)}"] * bool(names)
            notes += ["each pass first copies the rows that it reuses"] * found.is_packed
            notes += ["a few passes, as at its edges, run alone"] * found.has_edges
            yield loop.span, "; ".join(notes)
        elif index in choice.jammed:
            yield loop.span, f"{name} runs {choice.copies} passes side by side"
        elif index in model.refusals and loop not in around:
            yield loop.span, f"{name} cannot run on lanes: {model.refusals[index]}"
    if not choice.on_lanes:
        yield nest.span, "no loop gains enough from lanes, so the code has one"
