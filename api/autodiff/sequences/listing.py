"""Lists the launches that a call makes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

from clcuda.api.autodiff.recording.configurations import Configuration
from clcuda.api.autodiff.recording.kernels import analysed
from clcuda.api.autodiff.sequences.steps import Number, Step, whole
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Device
from clcuda.api.launch.launcher import Call, Launcher, Observer, Operand, Session, observer
from clcuda.api.launch.routine import Routine
from clcuda.api.launch.scalars import Sourced
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.describe import describe
from clcuda.lang.errors import CompileError


class Listing(NamedTuple):
    """The storage of an operand is its position. Any other is scratch, and starts as zeros.

    Unless `is_fixed`, the host chose the steps by what it read from the arrays.
    """

    steps: list[Step]
    is_fixed: bool


class _HostReads(Exception):
    pass


class _Lister(Observer):
    def __init__(
        self, operands: Sequence[Operand], numbers: Mapping[int, Number], performs: bool
    ) -> None:
        self.steps: list[Step] = []
        self._performs = performs
        self._numbers = {id(operands[at]): number for at, number in numbers.items()}
        # Each operand is kept, so that no other takes its `id`.
        self._storages: dict[int, tuple[Hashable, Operand]] = {
            id(x): (at, x) for at, x in enumerate(operands)
        }

    def launch(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        self.steps.append(Step(launcher, tuple(map(self._listed, operands)), geometry))
        if self._performs:
            launcher.perform(session, operands, geometry)

    @contextmanager
    def summing(self, session: Session, as_atomics: Callable[[], Call | None]) -> Iterator[None]:
        first = len(self.steps)
        yield
        if (tree := self.steps[first:]) and (call := as_atomics()):
            launcher, operands, geometry = call
            atomics = Step(launcher, tuple(map(self._listed, operands)), geometry)
            config = atomics.structure(session.device)
            is_plain = isinstance(config, Configuration) and not config.replay.recording
            if is_plain and len(atomics.written()) == 1:  # so what the terms read is still there
                self.steps[first:] = [step._replace(in_reverse=()) for step in tree]
                self.steps[-1] = tree[-1]._replace(in_reverse=(atomics,))

    def _listed(self, operand: Operand) -> Layout | Number:
        if isinstance(operand, bytes):
            return self._numbers.get(id(operand)) or Number(bytes(operand))
        assert isinstance(operand, Buffer)
        scratch = ("scratch", len(self._storages)), operand
        storage, _ = self._storages.setdefault(id(operand), scratch)
        return whole(storage, operand.shape, operand.dtype)

    def read_back(self, buffer: Buffer, type_: Any, data: bytes) -> bytes:
        if not self._performs:
            raise _HostReads
        return data


def list_launches(
    routine: Routine,
    operands: Sequence[Operand],
    numbers: Mapping[int, Number],
    shape: Geometry | None,
    stream: Any,
    is_fixed: bool = True,
) -> Listing:
    """`numbers` stand for the floats at their positions. No operand is changed.

    Nothing runs unless the host reads an array. Then the whole call runs, on copies.
    """
    own, inputs = list(operands), routine.program.entry.params
    written = {at for at, var in enumerate(inputs) if var in routine.written}
    for at, operand in enumerate(operands):
        if at in numbers and isinstance(operand, bytes):
            own[at] = Sourced(operand, {})  # an object of its own, which a plan passes on as it is
        elif isinstance(operand, Buffer) and not is_fixed and (at in written or at >= len(inputs)):
            own[at] = describe(copy_of(operand), operand.name)
    lister = _Lister(own, numbers, performs=not is_fixed)
    token = observer.set(lister)
    try:
        routine.run(own, shape, stream)
    except _HostReads:
        is_fixed = False
    else:
        if not is_fixed:
            require_repeatable(lister.steps, routine.device())
        return Listing(lister.steps, is_fixed)
    finally:
        observer.reset(token)
    return list_launches(routine, operands, numbers, shape, stream, is_fixed)


def require_repeatable(steps: Sequence[Step], device: Device) -> None:
    """For steps that were chosen by the results of one run, and are to run again."""
    for step in {step.launcher: step for step in steps}.values():
        config = step.structure(device)
        if isinstance(config, Configuration) and config.replay.depends_on_order:
            raise _unrepeatable(step.launcher)


def require_same_places(steps: Sequence[Step], outputs: Iterable[Layout]) -> dict[object, Launcher]:
    """For a derivative that must match, element by element, the `outputs` of another run.

    Gives each space whose contents may depend on the order of threads, and a kernel that is why.
    """
    causes: dict[object, Launcher] = {}
    for step in steps:
        kernel, (grid, block, _) = analysed(step.launcher).ssa, step.geometry
        found = [causes[x.space] for _, x in step.arrays() if x.space in causes]
        if kernel and kernel.stores_by_order and prod(grid) * prod(block) > 1:
            found.append(step.launcher)
        causes |= {layout.space: cause for cause in found[:1] for layout in step.written()}
    for layout in outputs:
        if layout.space in causes and prod(layout.shape) > 1:
            raise _unrepeatable(causes[layout.space])
    return causes


def _unrepeatable(launcher: Launcher) -> CompileError:
    return CompileError(
        f"{launcher.name} acts on the results of atomics, which may differ when this derivative "
        "runs it again",
        launcher.program.entry.span,
        "find the indices in a call of their own, and pass them in",
    )
