"""Derivatives of any order of a sequence of steps, which compute `y = f(x)`.

Let `L` be the sum of `y` times weights `w`. Then `y` is the partial derivative of `L` by `w`, and
the vector-Jacobian product is that by `x`. To take a further derivative in either mode, move some
of these variables in a new *direction*, let `L` become its own rate of change, and again ask for
partial derivatives of it. So any nesting of the two modes is one forward derivative for each
direction, and then at most one reverse derivative.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from clcuda.api.autodiff.evaluation.schedule import Schedule
from clcuda.api.autodiff.recording.configurations import Configuration
from clcuda.api.autodiff.recording.kernels import analysed
from clcuda.api.autodiff.recording.steps import Launch, Values
from clcuda.api.autodiff.sequences.memory import Adjoints, Contents, Memory
from clcuda.api.autodiff.sequences.rewriting import with_tangents
from clcuda.api.autodiff.sequences.steps import Component, Number, Step, tangent, widened
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.interface import Device, View
from clcuda.api.devices.packing import input_types
from clcuda.api.launch.launcher import Session, as_parameter
from clcuda.lang.analysis.variables import contains
from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.autodiff.signature import Slot


class Variable(NamedTuple):
    """Part of `x`, or with `is_weight` of `w`; or its tangent in some `directions`, as bits."""

    storage: Hashable
    is_weight: bool = False
    directions: int = 0


class Question(NamedTuple):
    """The variables that are not zero, and those by which the partial derivatives are wanted."""

    given: tuple[Variable, ...]
    wanted: tuple[Variable, ...]
    depth: int = 0  # the number of directions

    def moved(self, moving: Iterable[Variable], wanted: Iterable[Variable]) -> Question:
        """With a new direction. The tangents of `moving` come after all else that is given."""
        tangents = [x._replace(directions=x.directions | 1 << self.depth) for x in moving]
        return Question((*self.given, *tangents), tuple(wanted), self.depth + 1)

    def component(self, variable: Variable) -> Component:
        """The memory that an input starts in, or that a weight multiplies."""
        others = (1 << self.depth) - 1 if variable.is_weight else 0
        return Component(variable.storage, variable.directions ^ others)


class Derivative:
    """The launches that answer a question. `ends` has the arrays that lie in each variable."""

    def __init__(
        self,
        steps: Sequence[Step],
        device: Device,
        question: Question,
        ends: Mapping[Hashable, Collection[Layout]],
    ) -> None:
        self._question = question

        def layouts(variables: Iterable[Variable], mask: int = -1) -> tuple[Layout, ...]:
            parts = map(question.component, variables)
            found = (tangent(x, bits & mask) for storage, bits in parts for x in ends[storage])
            return tuple(dict.fromkeys(found))

        gradients, values = _split(question.wanted)
        inputs, weights = _split(question.given)
        inputs, outputs = inputs + gradients, values + (weights if gradients else [])
        bits = [1 << n for n in range(question.depth)]
        bits = [bit for bit in bits if any(x.directions & bit for x in inputs)]
        for number, bit in enumerate(bits):
            sides = [
                [x for x in side if question.component(x)[1] & bit] for side in (inputs, outputs)
            ]
            wrt, of = (layouts(side, bit - 1) for side in sides)
            order = len(bits) - number + bool(gradients)
            steps = with_tangents(steps, device, (wrt, of), bit, order)
        self._steps, self._structures = steps, []
        self._schedule: Schedule | None = None
        if gradients:
            self._structures = [step.reverse_structure(device) for step in steps]
            sides_ = layouts(gradients), layouts(weights)
            self._schedule = Schedule(tuple(self._structures), *sides_, reverse=True)
        used = [x for step in steps for _, x in step.arrays()]
        used += [x for structure in self._structures for x in structure.used]
        self._sizes, self._adjoint_sizes = _sizes(used), _sizes(map(widened, used))
        self._performed = self._needed(layouts(values), with_assertions=bool(bits))

    def _needed(self, results: Iterable[Layout], with_assertions: bool) -> set[int]:
        """The steps that `results` depend on, or the values that reverse mode reads.

        A dual kernel may assert that its derivative exists.
        """
        spaces, found = {layout.space for layout in results}, set()
        derived = self._schedule.launches if self._schedule else {}
        for position, step in reversed(list(enumerate(self._steps))):
            config = derived[position].config if position in derived else None
            if (
                any(layout.space in spaces for layout in step.written())
                or (config and config.replay.recording)
                or (
                    with_assertions
                    and contains(step.launcher.program.functions.values(), ir.Assert)
                )
            ):
                found.add(position)
                spaces.update(layout.space for _, layout in step.arrays())
            if config:
                spaces.update(config.layouts[config.arrays[at]].space for at in config.needed)
        return found

    def run(
        self,
        session: Session,
        contents: Mapping[Variable, Contents],
        homes: Mapping[Variable, Contents],
        numbers: Mapping[int, bytes],
        budget: Budget,
    ) -> None:
        """Write what is wanted to its home. The derivatives of 16-bit floats are float32."""
        component = self._question.component
        given, wanted = (
            [{component(x): at for x, at in side.items() if x.is_weight == kind} for kind in (0, 1)]
            for side in (contents, homes)
        )
        values = Memory(self._sizes, given[0], wanted[1])
        launches = self._forward(session, values, numbers, budget)
        values.finish(session)
        if schedule := self._schedule:
            adjoints: Any = Adjoints(self._adjoint_sizes, given[1], wanted[0])
            for position, step in reversed(list(enumerate(self._steps))):
                if launch := launches.pop(position, None):
                    derived = schedule.launches[position]
                    derived.run(launch, launch.saved, adjoints, budget, session.stream)
                for layout in step.written() if step.in_reverse else ():  # stored, and not added
                    adjoints.clear(layout.space)
            adjoints.finish(session)

    def _forward(
        self, session: Session, memory: Memory, numbers: Mapping[int, bytes], budget: Budget
    ) -> dict[int, Launch]:
        """Perform the steps, and give those that reverse mode will go through."""
        launches: dict[int, Launch] = {}
        in_place: dict[Layout, list[tuple[Values, Slot]]] = {}  # saved, and not yet overwritten
        for position, step in enumerate(self._steps):
            launch = None
            if self._schedule and position in self._schedule.launches:
                config = self._structures[position]
                assert isinstance(config, Configuration)
                (own,) = step.in_reverse or (step,)
                launch = Launch(
                    own.launcher, analysed(own.launcher), config, _scalars(own, numbers)
                )
                launches[position] = launch
                for at in config.needed:
                    layout, slot = config.layouts[config.arrays[at]], Slot("input", at)
                    launch.saved[slot] = memory.view(layout, session, False)
                    in_place.setdefault(layout, []).append((launch.saved, slot))
            if position not in self._performed:
                continue
            written = step.written()
            for old in [
                x for x in in_place if any(x.byte_range.overlaps(y.byte_range) for y in written)
            ]:
                view = memory.view(old, session, False)
                copy = budget.copy(
                    session, view, old.dtype, f"what {step.launcher.name} overwrites"
                )
                for saved, slot in in_place.pop(old):
                    saved[slot] = session.block_view(copy, False)
            for layout in written:  # first, since a write may move a space
                memory.view(layout, session, True)
            views = {at: memory.view(layout, session, False) for at, layout in step.arrays()}
            if launch and launch.structure.replay.recording:
                launch.saved |= launch.run_tracing(session, views, budget)
            else:
                _start(step, session, views, _scalars(step, numbers))
        return launches


def _scalars(step: Step, numbers: Mapping[int, bytes]) -> Values:
    return {
        Slot("input", at): x.data if isinstance(x.data, bytes) else numbers[x.data]
        for at, x in enumerate(step.operands)
        if isinstance(x, Number)
    }


def _start(step: Step, session: Session, views: Mapping[int, View], scalars: Values) -> None:
    types: list[Any] = input_types(step.launcher.program)
    arguments: list[Any] = [
        as_parameter(views[at], x.dtype.itemsize, types[at])
        if isinstance(x, Layout)
        else scalars[Slot("input", at)]
        for at, x in enumerate(step.operands)
    ]
    step.launcher.start(session, arguments, step.geometry)


def _split(variables: Sequence[Variable]) -> tuple[list[Variable], list[Variable]]:
    return [x for x in variables if not x.is_weight], [x for x in variables if x.is_weight]


def _sizes(layouts: Iterable[Layout]) -> dict[object, int]:
    sizes: dict[object, int] = {}
    for layout in layouts:
        sizes[layout.space] = max(sizes.get(layout.space, 0), layout.byte_range.end)
    return sizes
