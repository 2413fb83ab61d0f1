"""Runs a derived or batched pure function, as a sequence of launches that is kept by shape."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.arrays import dense_strides
from clcuda.api.autodiff.frameworks.pure_arrays import (
    Spec,
    by_value,
    dense,
    initialise,
    part_of,
    takes_array,
)
from clcuda.api.autodiff.sequences.derivatives import Derivative, Question, Variable
from clcuda.api.autodiff.sequences.listing import list_launches, require_same_places
from clcuda.api.autodiff.sequences.memory import Contents, allocate, convert
from clcuda.api.autodiff.sequences.rewriting import over_batch
from clcuda.api.autodiff.sequences.steps import Number, whole
from clcuda.api.autodiff.storage import words
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.derivatives import derivative_dtype
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.interface import View
from clcuda.api.devices.packing import inputs_of
from clcuda.api.devices.streams import stream_on
from clcuda.api.launch.launcher import Operand, Session
from clcuda.api.launch.routine import Routine
from clcuda.api.memory.block import written_zeros
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import kind_of
from clcuda.api.program.kernel import Kernel
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import VOID, is_float
from clcuda.lang.passes.batch import NotBatchable
from clcuda.lang.passes.stored_results import storing_result

_SHAPES_REMEMBERED = 256  # of each kernel
_NO_LIMIT = 1 << 62
_DOUBLE = np.dtype(np.float64)


@dataclass(frozen=True)
class Captured:
    """What a call used besides its arguments. The routine has Python's values compiled in."""

    routine: Routine
    globals: list[Operand] = field(compare=False)

    def saved(self, stream: Any) -> Captured:
        """With copies of the globals that the routine reads."""
        routine, copies = self.routine, list(self.globals)
        variables = inputs_of(routine.program)[len(routine.program.entry.params) :]
        with Session(device := routine.device(), stream_on(stream, device)) as session:
            for n, (var, buffer) in enumerate(zip(variables, self.globals, strict=True)):
                if isinstance(buffer, Buffer) and var in routine.read:
                    copies[n] = own = describe(written_zeros(buffer.dtype, buffer.shape), var.name)
                    initialise(session, buffer, own)
        return Captured(routine, copies)

    def settings(self) -> tuple[bytes, ...]:
        """The contents of the globals that the routine only reads."""
        variables = inputs_of(self.routine.program)[len(self.routine.program.entry.params) :]
        return tuple(
            copy_of(buffer).numpy().tobytes()
            for var, buffer in zip(variables, self.globals, strict=True)
            if isinstance(buffer, Buffer) and var not in self.routine.written
        )


class Call(NamedTuple):
    """A typed kernel. Positions count its parameters, then the items of its result.

    `made` has those that are no input. `launch` is the grid, the block and the shared bytes.
    """

    kernel: Kernel
    captured: Captured
    parameters: int
    made: tuple[tuple[int, Spec], ...]
    launch: tuple[Any, ...]
    zeroes_outputs: bool


class _Known:
    """What is kept of a routine. `storing` is the routine that stores its result."""

    def __init__(self, routine: Routine) -> None:
        has_result = routine.program.entry.result != VOID
        self.storing = (
            Routine(storing_result(routine.original), routine.options) if has_result else None
        )
        self.derivatives: dict[Hashable, Derivative | None] = {}  # None if it depends on data


_KNOWN: weakref.WeakKeyDictionary[Routine, _Known] = weakref.WeakKeyDictionary()


def _known(routine: Routine) -> _Known:
    return _KNOWN.get(routine) or _KNOWN.setdefault(routine, _Known(routine))


class SequenceRun:
    """One call of a derived or a batched function. `count` is the number of items, if any."""

    def __init__(
        self, call: Call, question: Question, count: int | None, inputs: Sequence[Any], stream: Any
    ) -> None:
        self._call, self._question, self._count, self._stream = call, question, count, stream
        self._inputs = dict(zip(question.given, inputs, strict=True))
        self._specs: dict[Any, Spec] = dict(call.made)  # of one item, by position
        self._args: dict[Any, Any] = {}
        for (at, is_weight, directions), value in self._inputs.items():
            if not (is_weight or directions):
                self._args[at] = value
                if isinstance(value, Buffer):
                    self._specs[at] = Spec(value.shape[count is not None :], value.dtype)
        self._plain, self._globals = call.captured.routine, call.captured.globals
        self._known = _known(self._plain)
        self._routine = self._known.storing or self._plain
        self._types = [var.type for var in self._routine.program.entry.params]
        self._device = self._routine.device()

    def store(self, args: Sequence[Any], results: Sequence[Any]) -> None:
        """Run the kernel itself, on these arguments, and leave its results on the device."""
        routine, homes = self._routine, [describe(x, "a result") for x in results]
        dtypes = [self._specs[at].dtype for at in range(len(args), len(self._types))]
        places = [
            home if home.dtype == dtype else describe(written_zeros(dtype, ()), home.name)
            for home, dtype in zip(homes, dtypes, strict=True)
        ]
        operands = routine.operands([*args, *places]) + self._globals
        routine.run(operands, self._plain.geometry(*self._call.launch), self._stream)
        with self._session() as session:
            for place, home in zip(places, homes, strict=True):
                if place is not home:
                    source, target = session.view(place, False), session.view(home, True)
                    convert(session, 1, source, place.dtype, target, home.dtype)

    def _session(self) -> Session:
        return Session(self._device, stream_on(self._stream, self._device))

    def fill(self, outputs: Sequence[Buffer]) -> None:
        numbers = self._numbers()
        derivative = self._derivative(numbers)
        with self._session() as session:
            contents = {
                variable: self._contents(session, variable, value)
                for variable, value in self._inputs.items()
                if isinstance(value, Buffer) and self._is_in_memory(variable)
            }
            for at, buffer in enumerate(self._globals, len(self._types)):
                assert isinstance(buffer, Buffer)
                contents[Variable(at)] = Contents(session.view(buffer, False), buffer.nbytes)
            homes, conversions = {}, []
            for variable, output in zip(self._question.wanted, outputs, strict=True):
                if not output.contiguous:
                    raise ValueError(f"{output.name} must be contiguous")
                held, view = self._held(variable, is_input=False), session.view(output, True)
                nbytes = output.size * held.itemsize
                if held != output.dtype:
                    own, view = view, allocate(session, nbytes, False)
                    conversions.append((output.size, view, held, own, output.dtype))
                homes[variable] = Contents(view, nbytes)
            derivative.run(session, contents, homes, numbers, Budget(_NO_LIMIT))
            for conversion in conversions:
                convert(session, *conversion)

    def _is_listed(self, at: Any) -> bool:
        """Whether a batch has one float for each item, for a parameter that takes a number."""
        return self._count is not None and at in self._specs and is_float(self._types[at])

    def _is_in_memory(self, variable: Variable) -> bool:
        at: Any = variable.storage
        return bool(variable.directions) or takes_array(self._types[at]) or self._is_listed(at)

    def _held(self, variable: Variable, is_input: bool) -> np.dtype[Any]:
        """The dtype in which the launches take a variable, or give the derivative by it."""
        at: Any = variable.storage
        dtype = self._specs[at].dtype
        if not takes_array(self._types[at]):
            return np.dtype(np.complex128) if dtype.kind == "c" else _DOUBLE
        is_value = variable.is_weight != is_input and not self._question.component(variable)[1]
        return dtype if is_value else derivative_dtype(dtype)

    def _contents(self, session: Session, variable: Variable, buffer: Buffer) -> Contents:
        spec, held = self._specs[variable.storage], self._held(variable, is_input=True)
        batch = () if self._count is None else (self._count if buffer.shape[0] != 1 else 1,)
        if buffer.shape != (*batch, *spec.shape):
            raise ValueError(f"{buffer.name} has shape {buffer.shape}, not {(*batch, *spec.shape)}")
        view: View = session.view(buffer, False)
        if not buffer.contiguous:
            strides = dense_strides(buffer.shape, size := buffer.dtype.itemsize)
            own, view = view, allocate(session, buffer.nbytes, False).part(0, buffer.shape, strides)
            words.copy(session, own, view, size)
        if held != buffer.dtype:
            own, view = view, allocate(session, buffer.size * held.itemsize, False)
            convert(session, buffer.size, own, buffer.dtype, view, held)
        return Contents(view, prod(spec.shape) * held.itemsize, self._count or 1, batch == (1,))

    def _numbers(self) -> dict[int, bytes]:
        """The bytes of each argument that is passed by value."""
        found = {}
        for at, value in self._args.items():
            if takes_array(self._types[at]):
                continue
            if self._is_listed(at):
                value = 0.0
            elif self._count is not None and isinstance(value, Buffer):
                if value.shape[0] > 1 or kind_of(value.dtype) in "fc":
                    raise NotBatchable
                value = part_of(value, 0)
            found[at] = self._routine._converters[at](by_value(value))
        return found

    def _derivative(self, numbers: Mapping[int, bytes]) -> Derivative:
        """Floats cannot steer the host, so calls that differ in them alone share their launches."""
        floats = [at for at in numbers if all(is_float(x.type) for x in leaves(self._types[at]))]
        steering = tuple([data for at, data in numbers.items() if at not in floats])
        specs, known = tuple(self._specs.items()), self._known.derivatives
        key = self._question, self._call.launch, self._device, self._count, specs, steering
        if found := known.get(key):
            return found
        ends: dict[Hashable, list[Layout]] = {at: self._layouts(at) for at in self._specs}
        listed = {}
        for at in floats:
            offsets = [leaf.offset for leaf in leaves(self._types[at])]
            listed[at] = Number(at, tuple(zip(offsets, ends.get(at, ()), strict=False)))
        is_fixed = key not in known
        if self._count is not None and not is_fixed:
            raise NotBatchable
        operands: list[Operand] = [
            numbers[at] if at in numbers else self._routine._converters[at](self._sample(at))
            for at in range(len(self._types))
        ]
        shape = self._plain.geometry(*self._call.launch)
        steps, is_fixed = list_launches(
            self._routine, operands + self._globals, listed, shape, self._stream, is_fixed
        )
        if self._question.depth:
            weights = [x for x in (*self._question.given, *self._question.wanted) if x.is_weight]
            require_same_places(steps, [whole(at, *self._specs[at]) for at, _, _ in weights])
        if len(known) >= _SHAPES_REMEMBERED:
            known.pop(next(iter(known)), None)
        if not is_fixed:
            known[key] = None
        if self._count is not None:
            if not is_fixed:
                raise NotBatchable
            lists = [at for at in floats if self._is_listed(at)]
            steps = [over_batch(step, self._device, self._count, lists) for step in steps]
        found = Derivative(steps, self._device, self._question, ends)
        known[key] = found if is_fixed else None
        return found

    def _layouts(self, at: int) -> list[Layout]:
        """An array, or a double for each float in a number."""
        (shape, dtype), batch = self._specs[at], () if self._count is None else (self._count,)
        if takes_array(self._types[at]):
            return [whole(at, (*batch, *shape), dtype)]
        count = prod(shape) * {"f": 1, "c": 2}.get(kind_of(dtype), 0)
        return [whole(at, batch, _DOUBLE)._replace(address=8 * n) for n in range(count)]

    def _sample(self, at: int) -> Any:
        """An array for the first item, which the kernel may take."""
        if at not in self._args:
            return written_zeros(self._specs[at].dtype, self._specs[at].shape)
        buffer = self._args[at] if self._count is None else part_of(self._args[at], 0)
        is_written = self._routine.program.entry.params[at] in self._routine.written
        return copy_of(dense(buffer)) if is_written else replace(dense(buffer))
