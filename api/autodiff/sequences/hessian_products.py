"""Hessian-vector products of what a tape recorded, whose launches run again on copies."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of
from clcuda.api.autodiff.recording.recorder import Recorder
from clcuda.api.autodiff.recording.steps import Arithmetic, Dependency, Launch
from clcuda.api.autodiff.sequences.derivatives import Derivative, Question, Variable
from clcuda.api.autodiff.sequences.listing import require_repeatable, require_same_places
from clcuda.api.autodiff.sequences.memory import Contents, allocate, launcher_of
from clcuda.api.autodiff.sequences.replays import Tolerance, flattened
from clcuda.api.autodiff.sequences.steps import Component, Number, Step, widened
from clcuda.api.autodiff.storage import words
from clcuda.api.autodiff.storage.checksums import differ
from clcuda.api.autodiff.storage.derivatives import Derivatives, rounded
from clcuda.api.autodiff.storage.layouts import NUMBERS, Layout, storages
from clcuda.api.devices.geometry import ONE_THREAD
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Launcher, Session
from clcuda.api.memory.block import written_zeros
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.dtypes import type_of
from clcuda.lang.passes.autodiff.signature import Slot

# The host's arithmetic, where the language has another name for it.
_FORMULAS = {
    "add": "(+ a b)", "subtract": "(- a b)", "multiply": "(* a b)", "divide": "(/ a b)",
    "power": "(expt a b)", "hypot": "(hypot a b)", "negative": "(- a)", "positive": "a",
    "absolute": "(abs a)", "square": "(* a a)",
}  # fmt: skip


class HessianProducts:
    """For the outputs `of` and the inputs `wrt`. It can be run for many seeds.

    `recorded` gives the value that the output at a position had on the tape, and `gradients` the
    tape's gradients for some inputs and cotangents, on the host.
    """

    def __init__(
        self,
        recorder: Recorder,
        wrt: Sequence[Layout],
        of: Sequence[Layout],
        recorded: Callable[[int], NDArray[Any]],
        gradients: Callable[[Sequence[Layout], Sequence[Buffer]], Sequence[NDArray[Any]]],
    ) -> None:
        self._recorder, self._wrt, self._of, self._gradients = recorder, wrt, of, gradients
        _require_replayable(recorder)
        used = [layout for step in recorder.steps for layout in step.structure.used]
        self._storage = storages([*wrt, *of, *used])
        self._ranges = list(dict.fromkeys(self._storage.values()))
        self._numbers = {byte_range: n for n, byte_range in enumerate(self._ranges)}
        devices = {step.structure.device for step in recorder.steps if isinstance(step, Launch)}
        self._device = devices.pop() if len(devices) == 1 else get_device("cpu")
        steps = list(self._steps())
        require_repeatable(steps, self._device)
        weighted = {
            self._moved(x).space for x in of if x.space != NUMBERS
        }  # an output may be a part
        causes = require_same_places(
            steps, [x for x in map(self._moved, (*of, *used)) if x.space in weighted]
        )
        # A number, such as a sum, may not depend on the order after all. Each run has to show that.
        before = {x: recorded(n) for n, x in enumerate(of) if self._moved(x).space in causes}
        if causes:  # a step is replayed with the recorded numbers, which would hide a difference
            numbers = (x for step in steps for x in step.operands if isinstance(x, Number))
            taken = {layout for number in numbers for _, layout in number.sources}
            known = (x for x in used if x in recorder.values and self._moved(x) in taken)
            before |= {x: np.array(recorder.values[x]) for x in known}
        self._doubted = [
            (layout, value, causes[self._moved(layout).space])
            for layout, value in before.items()
            if layout.nbytes and self._moved(layout).space in causes
        ]
        ends: dict[Any, list[Layout]] = {}
        for layout in (*wrt, *of, *(x for x, _, _ in self._doubted if x not in of)):
            ends.setdefault(self._numbers[self._storage[layout]], []).append(self._moved(layout))
        inputs, weights = self._variables(wrt, False), self._variables(of, True)
        gradient = Question((), ()).moved(weights, inputs)
        values = dict.fromkeys(self._value_of(layout) for layout, _, _ in self._doubted)
        # The partial derivative by an input's tangent is the gradient.
        slopes = [x._replace(directions=2) for x in inputs if values]
        self._question = gradient.moved(inputs, [*inputs, *slopes, *values])
        self._derivative = Derivative(steps, self._device, self._question, ends)

    def _variables(self, layouts: Sequence[Layout], is_weight: bool) -> dict[Variable, Layout]:
        return {Variable(self._numbers[self._storage[x]], is_weight): x for x in layouts}

    def _value_of(self, output: Layout) -> Variable:
        """The partial derivative by a weight's tangent in both directions is the output itself."""
        return Variable(self._numbers[self._storage[output]], True, 3)

    def _downloaded(self, contents: Contents | None, layout: Layout) -> NDArray[Any]:
        if contents is None:  # a number, or an array that is only written
            return np.full(layout.shape, self._recorder.values.get(layout, 0), layout.dtype)
        memory, start = np.empty(contents.nbytes, np.uint8), contents.start
        start.allocation.download(address_of(memory), memory.nbytes, start.offset)
        offset = self._moved(layout).address
        return np.ndarray(layout.shape, layout.dtype, memory, offset, layout.strides)

    def _inputs(self) -> list[NDArray[Any]]:
        with Session(self._device) as session:
            first = self._first_contents(session)
            variables = (Variable(self._numbers[self._storage[x]]) for x in self._wrt)
            return list(map(self._downloaded, map(first.get, variables), self._wrt))

    def _require_same_values(
        self, values: Sequence[NDArray[Any]], gradients: Derivatives, cotangents: Sequence[Buffer]
    ) -> None:
        tolerance = Tolerance.of(x.dtype for x in self._storage)
        for (layout, before, cause), again in zip(self._doubted, values, strict=True):
            if tolerance.is_close(old := flattened([before]), new := flattened([again])):
                continue
            recorded = flattened(self._gradients(self._wrt, cotangents))
            replayed = flattened(map(gradients.on_host, self._wrt))
            if layout.space == NUMBERS:
                weight = flattened(self._gradients([layout], cotangents))
            else:
                weight = flattened([copy_of(cotangents[self._of.index(layout)]).numpy()])
            change = abs(weight * (new - old)).sum()
            if not tolerance.explains(change, flattened(self._inputs()), recorded, replayed):
                at = abs(new - old).argmax()
                raise RuntimeError(
                    f"a number was {old[at]} on the tape, and {new[at]} when this "
                    "derivative ran the launches again, so it depends on the order of the atomics "
                    f"in {cause.name}; find the indices before the tape starts, and pass them in"
                )

    def _moved(self, layout: Layout) -> Layout:
        storage = self._storage[layout]
        space = Component(self._numbers[storage])
        return layout._replace(space=space, address=layout.address - storage.start)

    def _steps(self) -> Iterator[Step]:
        sums = self._recorder.sums
        in_trees = {at for last, (first, _) in sums.items() for at in range(first, last)}
        for position, recorded in enumerate(self._recorder.steps):
            if isinstance(recorded, Arithmetic) and recorded.terms:
                yield self._arithmetic(recorded)
            elif isinstance(recorded, Launch):
                step = self._launch(recorded)
                if position in sums:
                    step = step._replace(in_reverse=(self._launch(sums[position][1]),))
                yield step._replace(in_reverse=()) if position in in_trees else step

    def _launch(self, launch: Launch) -> Step:
        config = launch.structure
        layouts = {root: self._moved(layout) for root, layout in config.layouts.items()}
        floats = [(*key, root) for key, root in config.replay.kernel.scalars.items()]

        def operand(at: int) -> Layout | Number:
            if at in config.arrays:
                return layouts[config.arrays[at]]
            data = launch.scalars[Slot("input", at)]
            assert isinstance(data, bytes)
            own = [(offset, layouts[x]) for n, offset, x in floats if n == at and x in layouts]
            return Number(data, tuple(own))

        operands = map(operand, range(len(launch.launcher.inputs)))
        return Step(launch.launcher, tuple(operands), config.geometry)

    def _arithmetic(self, step: Arithmetic) -> Step:
        result, (source, _) = self._moved(step.result), step.terms[0]
        if source.space != NUMBERS:
            return Step(_reader(source.dtype), (result, self._moved(source)), ONE_THREAD)
        numbers = [
            Number(struct.pack("=d", value), ((0, self._moved(layout)),) if layout else ())
            for value, layout in step.operands or [(0.0, source)]
        ]
        return Step(_operation(step.function), (result, numbers[0], numbers[-1]), ONE_THREAD)

    def run(
        self, cotangents: Sequence[Buffer], tangents: Sequence[Buffer], on_host: Sequence[bool]
    ) -> list[Any]:
        """For each input an array, or else a block."""
        weights, moves, found, gradients = (
            Derivatives(self._storage, lambda nbytes, _: written_zeros(np.uint8, nbytes))
            for _ in range(4)
        )
        for shadows, layouts, seeds in (
            (weights, self._of, cotangents),
            (moves, self._wrt, tangents),
        ):
            for layout, seed in zip(layouts, seeds, strict=True):
                shadows.seed(layout, seed)
        with Session(self._device) as session:

            def whole(shadows: Derivatives, layout: Layout) -> Contents:
                view, storage = (
                    shadows.view(layout, session, shadows not in (weights, moves)),
                    self._storage[layout],
                )
                wide = widened(self._moved(layout))
                nbytes = (
                    (storage.end - storage.start) * wide.dtype.itemsize // layout.dtype.itemsize
                )
                return Contents(view.part(-wide.address, (), ()), nbytes)

            contents, homes = self._first_contents(session), {}
            for variable, layout in self._variables(self._of, True).items():
                contents[variable._replace(directions=1)] = whole(weights, layout)
            for variable, layout in self._variables(self._wrt, False).items():
                contents[variable._replace(directions=2)] = whole(moves, layout)
                homes[variable] = whole(found, layout)
                if self._doubted:
                    homes[variable._replace(directions=2)] = whole(gradients, layout)
            for layout, _, _ in self._doubted:
                nbytes = self._storage[layout].end - self._storage[layout].start
                homes[self._value_of(layout)] = Contents(allocate(session, nbytes, False), nbytes)
            self._derivative.run(session, contents, homes, {}, self._recorder.budget)
            values = [self._downloaded(homes[self._value_of(x)], x) for x, _, _ in self._doubted]
        if values:
            self._require_same_values(values, gradients, cotangents)
        return [
            rounded(found.on_host(layout), layout.dtype) if is_array else found.as_block(layout)
            for layout, is_array in zip(self._wrt, on_host, strict=True)
        ]

    def _first_contents(self, session: Session) -> dict[Variable, Contents]:
        """Where arrays overlap, the one that was used first has what the tape started with."""
        contents: dict[Variable, Contents] = {}
        for layout, saved in reversed((self._recorder.first_contents or {}).items()):
            start, end = (storage := self._storage[layout])[1:]
            if (variable := Variable(self._numbers[storage])) not in contents:
                contents[variable] = Contents(allocate(session, end - start, True), end - start)
            target = contents[variable].start.part(layout.address - start, *layout[2:4])
            words.copy(session, saved.view(session), target, layout.dtype.itemsize)
        return contents


def _require_replayable(recorder: Recorder) -> None:
    if recorder.first_contents is None:
        raise RuntimeError(
            "a second derivative needs the arrays' first contents: record with cu.Tape(order=2)"
        )
    for position, _, name, expected, found in recorder.tracker.comparisons:
        if position < len(recorder.steps) and differ(expected, found):
            raise RuntimeError(
                f"{name} was changed outside a launch while the tape was recording, so a second "
                "derivative cannot repeat the launches; make the change with a kernel"
            )
    recorder.tracker.verify(recorder.first_contents.values())
    seen: set[Layout] = set()
    for step in recorder.steps:
        if isinstance(step, Dependency) and step.error:
            if any(x.byte_range.overlaps(y.byte_range) for x in step.written for y in seen):
                raise RuntimeError("a second derivative cannot repeat a launch") from step.error
        elif isinstance(step, Launch):
            seen.update(step.structure.used)


@cache
def _operation(name: str) -> Launcher:
    """It adds, so that a number that was computed can still be an input."""
    formula = _FORMULAS.get(name) or f"({name} a)"
    return launcher_of(
        "arithmetic", "(r double*) (a double) (b double)", f"(incf (aref r 0) {formula})"
    )


@cache
def _reader(dtype: np.dtype[Any]) -> Launcher:
    body = "(incf (aref r 0) (double (aref x 0)))"
    return launcher_of("element", f"(r double*) (x {type_of(dtype)}*)", body)
