"""A loop nest, as a program that is tuned to the arguments of a launch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.inequalities import Conditions, Prover, Size
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import element, long, pointer_to, ref
from clcuda.lang.ir.types import LONG, Array, Pointer, is_integer
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.passes.loops.costs import Machine
from clcuda.lang.passes.loops.normal_form import Unsupported, as_one_pass, normalized
from clcuda.lang.passes.loops.survey import Launch
from clcuda.lang.passes.loops.tuning import Tuned, tuned
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.passes.schedule.layout import ceiling
from clcuda.lang.passes.schedule.outline import free_variables, outline
from clcuda.lang.passes.schedule.plan import Outlined, Plan, Serial, Set, Steps, every_step

BLOCKS_A_CORE = 64  # so that passes of unequal length still balance
_LARGE = 256  # sizes from here up are all tuned alike


class Arrangement(NamedTuple):
    """How the arrays of a launch lie, each by its position among `Nest.arrays`."""

    twins: tuple[int, ...]  # the first array that is the very same one
    short_strides: tuple[tuple[int, int, int], ...]  # an array, an axis, and its small stride
    is_compact: bool  # whether each has no negative stride, and spans less than 2 GiB
    dense_axes: tuple[int, ...] = ()  # where the choice goes by them: each array's shortest stride

    def loosened(self) -> Arrangement:
        """It keeps the strides of one number, as scratch has where its last axis is one lane."""
        kept = (each for each in self.short_strides if each[2] <= LONG.size)
        return self._replace(short_strides=tuple(kept))


class Version(NamedTuple):
    """A program for the launches that have one arrangement and meet `conditions`.

    Its own parameters are the extents, then what `grid` gives, then for a reduction the array for
    each pass's value. With no program, the loop is to run as any other, for the reason `why`.
    """

    conditions: list[Affine]
    outlined: Outlined | None = None
    tuned: Tuned | None = None
    why: str = ""

    def grid(self, extents: Sequence[int], cores: int) -> tuple[int, int, tuple[int, int]]:
        """The blocks and their threads; then the passes of each, and the blocks of each row."""
        assert self.tuned
        rows, group = prod(extents[:-1]), self.tuned.group
        wanted = ceiling(BLOCKS_A_CORE * cores, rows)
        passes = ceiling(extents[-1], wanted * group) * group
        parts = ceiling(extents[-1], passes)
        return rows * parts, self.tuned.choice.lanes, (passes, parts)


class Nest:
    """`sizes` are the numbers that a version may depend on; the loop's extents come first.

    Serial code counts as a parallel loop of one pass. `counts` give the extents on the host.
    """

    def __init__(self, plan: Plan, step: ir.Pfor | ir.Preduce | Serial) -> None:
        self.plan = plan
        self._before: ir.Body = ()
        if isinstance(step, Serial):
            self._before, body = as_one_pass(step.body, plan.cells)
            span = next(node.span for node in walk(step.body) if isinstance(node, ir.Loop))
            loop: ir.Pfor | ir.Preduce = ir.Pfor((ir.Var("pass", LONG),), (long(1),), body, span)
        else:
            loop = step
        self.counts = loop.extents
        self.extents = [ir.Var(f"{index.name}-extent", index.type) for index in loop.indices]
        body = loop.body
        self.values: list[ir.Var] = []
        if isinstance(loop, ir.Preduce):  # of one index
            self.values = [ir.Var("values", pointer_to(loop.var.type))]
            place = replace(element(self.values[0], ref(loop.indices[0])), in_bounds=True)
            body += (ir.Assign(place, loop.value, loop.span),)
        counts = self.counts if isinstance(step, Serial) else tuple(map(ref, self.extents))
        self.loop = ir.Pfor(loop.indices, counts, body, loop.span)
        free = free_variables((replace(self.loop, extents=()),), plan.recomputed)
        held = [x for x in free if x not in plan.recomputed and x not in self.values]
        held = [x for x in held if x not in plan.cells]
        self.arrays = [x for x in held if isinstance(x.type, Array | Pointer)]
        self.integers = [x for x in held if is_integer(x.type)]
        self.sizes = [Size(var) for var in (*self.extents, *self.integers)]
        for var in (*self.arrays, *self.values):
            self.sizes += [Size(var, axis) for axis in range(getattr(var.type, "rank", 1))]
        changing = _changing(plan.steps)
        pairs = zip(self.extents, loop.extents, strict=True)
        changing |= {var for var, x in pairs if not changing.isdisjoint(variables_used(x))}
        self._steady = {x for x in self.sizes if x.var not in changing or x.axis is not None}

    def version(
        self,
        values: Sequence[int],
        strides: Mapping[ir.Var, tuple[int, ...]],
        arrangement: Arrangement,
        machine: Machine,
        fast_math: bool,
        is_general: bool = False,
    ) -> Version:
        """The best where the `sizes` have `values`; or if it `is_general`, where they are large."""
        launch = self.launch(values, strides, arrangement, is_general)
        prover = launch.prover
        try:
            made = tuned(self.normalized(launch), self.loop.indices, launch, machine, fast_math)
        except Unsupported as why:
            prover.conditions = Conditions()
            note_magnitudes(launch)
            return Version([*prover.conditions], why=str(why))
        launch.estimated.difference_update(map(Size, self.extents[:-1]))  # they sway no choice
        note_magnitudes(launch)
        own = (*self.extents, made.passes, made.parts, *self.values)
        declarations = dict(self._declarations(arrangement, made))
        return Version(
            [*prover.conditions],
            outline(self.plan, self._before + made.body, own, declarations),
            made,
        )

    def launch(
        self,
        values: Sequence[int],
        strides: Mapping[ir.Var, tuple[int, ...]],
        arrangement: Arrangement,
        is_general: bool,
    ) -> Launch:
        prover = Prover(dict(zip(self.sizes, values, strict=True)))
        storage = {x: self.arrays[n] for x, n in zip(self.arrays, arrangement.twins, strict=True)}
        strides = {**strides, **{var: (var.type.element.size,) for var in self.values}}  # type: ignore[union-attr]
        return Launch(prover, self._steady, storage, strides, is_general, set())

    def normalized(self, launch: Launch) -> Counted:
        if any(var.type != twin.type for var, twin in launch.storage.items()):
            raise Unsupported("it is given one array as two types")
        return normalized(self.plan.program, self.loop, {*self.arrays, *self.values})

    def _declarations(self, arrangement: Arrangement, made: Tuned) -> Iterator[tuple[str, Any]]:
        if made.choice.lanes > 1:
            yield ir.ONE_GANG, (made.choice.lanes,)
        if len(set(arrangement.twins)) == len(self.arrays):
            yield ir.DISTINCT, ()
        if arrangement.is_compact:
            yield ir.COMPACT, ()
        known = [(self.arrays[n], axis, size) for n, axis, size in arrangement.short_strides]
        used = variables_used(made.body)
        yield ir.STRIDES, tuple(item for each in known if each[0] in used for item in each)


def note_magnitudes(launch: Launch, large: int = _LARGE) -> None:
    """A version is only for sizes like those that the cost model went by."""
    prover = launch.prover
    for size in [x for x in prover.values if x in launch.estimated and x in launch.steady]:
        form, value = prover.size(size), prover.values[size]
        prover.conditions.add(form - min(value, large) + abs(min(value, large)) // 2)
        if value < large:
            prover.conditions.add(form * -1 + max(2 * value, 1))


def _changing(steps: Steps) -> set[ir.Var]:
    """The variables that the host sets anew from one launch to the next."""
    found: set[ir.Var] = set()
    seen: set[ir.Var] = set()
    every = [(step, in_loop) for step, in_loop in every_step(steps) if isinstance(step, Set)]
    for step, in_loop in every:
        found |= {step.var} if in_loop and step.var in seen else set()
        seen.add(step.var)
    for step, _ in every:
        if step.value and not found.isdisjoint(variables_used(step.value)):
            found.add(step.var)
    return found
