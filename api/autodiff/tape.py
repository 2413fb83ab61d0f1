"""The tape: records launches, and gives derivatives of their results in either mode."""

from __future__ import annotations

import numbers
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from contextvars import Token
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from clcuda.api.autodiff.evaluation.evaluator import Evaluator
from clcuda.api.autodiff.recording.recorder import Recorder
from clcuda.api.autodiff.recording.traced_numbers import Traced
from clcuda.api.autodiff.recording.watching import TapeWatcher
from clcuda.api.autodiff.sequences.hessian_products import HessianProducts
from clcuda.api.autodiff.storage.derivatives import derivative_dtype
from clcuda.api.autodiff.storage.layouts import NUMBERS, Layout, layout_of
from clcuda.api.autodiff.storage.shadows import floats_of
from clcuda.api.launch.launcher import current_capture, observer
from clcuda.api.launch.replay import Capture
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import kind_of

DEFAULT_LIMIT = 4 << 30
_SECOND = "for a second derivative use cu.hvp, cu.hessian or Tape.hvp"
Items = Sequence[Any]


class Tape:
    """Records the launches in its `with` block.

    What it keeps may grow to `limit` bytes. With `checkpoint`, it keeps far less and runs the
    launches again when asked for a derivative. With an `order` of 2, it keeps what `hvp` needs.
    """

    def __init__(
        self, *, limit: int = DEFAULT_LIMIT, checkpoint: bool = False, order: int = 1
    ) -> None:
        if order not in (1, 2):
            raise ValueError(f"order is {order!r}; a tape gives derivatives of order 1 or 2")
        if operator.index(limit) < 0:
            raise ValueError(f"limit is {limit}; it is a number of bytes")
        self._recorder = Recorder(limit, bool(checkpoint), order)
        self._watcher = TapeWatcher(self._recorder)
        self._token: Token[Any] | None = None
        self._renewing = ExitStack()

    def __enter__(self) -> Self:
        if self._token is not None:
            raise RuntimeError("a tape records one `with` block; make another Tape()")
        if isinstance(outer := observer.get(), Capture):
            self._recorder.capture = self._recorder.tracker.capture = outer
            self._renewing.enter_context(outer.renewing())
        elif outer is not None:
            raise RuntimeError(f"a tape cannot start inside another tape; {_SECOND}")
        self._watcher.start(sys._getframe(1))
        self._token = observer.set(self._recorder)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        assert self._token is not None
        recorder = self._recorder
        observer.reset(self._token)
        self._watcher.stop()
        self._renewing.close()
        if recorder.failure is None:
            recorder.tracker.close(len(recorder.steps))

    @property
    def nbytes(self) -> int:
        """The bytes that the tape holds now."""
        return self._recorder.budget.used

    @property
    def peak_nbytes(self) -> int:
        """The most that it has held, while recording or differentiating."""
        return self._recorder.budget.peak

    def scalar(self, value: Any) -> Any:
        """`value` as a number to pass to kernels, and to name in `wrt`."""
        if isinstance(value, Traced) and value.recorder.is_open:
            raise TypeError("this number is being followed already")
        if not isinstance(value, numbers.Complex):
            raise TypeError(f"scalar takes a number, not a {type(value).__name__}")
        recorder = self._recorder
        number: Any
        if isinstance(value, numbers.Real):
            number = recorder.number(float(value))
        else:
            number = recorder.complex_number(float(value.real), float(value.imag))
        if isinstance(value, np.inexact):
            number._stands_for = value
        return number

    def vjp(self, outputs: Items, cotangents: Items, *, wrt: Items) -> tuple[Any, ...]:
        """Reverse mode: the gradient of the sum of outputs times cotangents, for each of `wrt`."""
        return Request(self, outputs, wrt, reverse=True).require_used().run(cotangents)

    def jvp(self, inputs: Items, tangents: Items, *, of: Items) -> tuple[Any, ...]:
        """Forward mode: the rate of change of each of `of`, as the inputs move along tangents."""
        return Request(self, inputs, of, reverse=False).require_used().run(tangents)

    def hvp(
        self, outputs: Items, cotangents: Items, tangents: Items, *, wrt: Items
    ) -> tuple[Any, ...]:
        """The rate at which `vjp`'s gradients change, as `wrt` move along the tangents."""
        request = Request(self, outputs, wrt, reverse=True).require_used()
        return request.hessian_products(cotangents)(tangents)


class End(NamedTuple):
    """An array or a number that a derivative starts from or arrives at."""

    layout: Layout
    label: str
    on_host: bool


class Request:
    """A derivative that is asked of a tape: seeds enter at `sources`, and `targets` are wanted."""

    def __init__(self, tape: Tape, sources: Items, targets: Items, reverse: bool) -> None:
        self._recorder, self._reverse = tape._recorder, reverse
        self.sources = self._ends(sources, "outputs" if reverse else "inputs")
        self._given = sources
        self.targets = self._ends(targets, "wrt" if reverse else "of")

    def require_used(self) -> Self:
        for layout, label, _ in (*self.sources, *self.targets):
            is_array = layout.space != NUMBERS and layout.nbytes
            if is_array and not self._recorder.tracker.overlaps(layout):
                raise ValueError(
                    f"no launch on the tape used {label}; name the very array that a kernel "
                    "read or wrote, or a view of it, not a copy"
                )
        return self

    def evaluator(self) -> Evaluator:
        recorder = self._recorder
        if recorder.is_open:
            raise RuntimeError("ask a tape for derivatives after its `with` block has ended")
        if isinstance(observer.get(), Recorder):
            raise RuntimeError(f"a tape cannot record another's derivatives; {_SECOND}")
        if current_capture() is not recorder.capture:
            raise RuntimeError("a tape and its derivatives must be in the same capture, or in none")
        if recorder.failure is not None:
            raise RuntimeError("a launch failed while this tape recorded") from recorder.failure
        sides = [tuple([end.layout for end in side]) for side in (self.sources, self.targets)]
        wrt, of = sides[::-1] if self._reverse else sides
        evaluator = Evaluator(recorder, wrt, of, self._reverse)
        has_both_ends = all(any(layout.nbytes for layout in side) for side in sides)
        if has_both_ends and not evaluator.is_connected:
            raise ValueError(
                "no recorded launch leads from these inputs to these outputs. A tape follows "
                "kernels and cu.memcpy, and not what NumPy computes or copies from an array"
            )
        return evaluator

    def run(self, seeds: Items) -> tuple[Any, ...]:
        checked = _seeds(seeds, self.sources, "cotangents" if self._reverse else "tangents")
        on_host = [end.on_host for end in self.targets]
        return self._results(self.evaluator().run(checked, on_host))

    def hessian_products(self, cotangents: Items) -> Callable[[Items], tuple[Any, ...]]:
        """A function of the targets' tangents, which gives those of their gradients."""
        weights = _seeds(cotangents, self.sources, "cotangents")
        if current_capture() is not None:
            raise RuntimeError("a capture cannot record a second derivative")
        self.evaluator()  # whatever spoils the first derivative spoils the second
        wrt, of = ([end.layout for end in side] for side in (self.targets, self.sources))
        products = HessianProducts(self._recorder, wrt, of, self._value, self._gradients)
        on_host = [end.on_host for end in self.targets]
        return lambda tangents: self._results(
            products.run(weights, _seeds(tangents, self.targets, "tangents"), on_host)
        )

    def _value(self, position: int) -> NDArray[Any]:
        if isinstance(given := self._given[position], Traced):
            return np.array(given.value)
        return copy_of(describe(given, self.sources[position].label)).numpy(copy=True)

    def _gradients(self, wrt: Sequence[Layout], cotangents: Sequence[Buffer]) -> list[Any]:
        of = tuple([end.layout for end in self.sources])
        return Evaluator(self._recorder, tuple(wrt), of, True).run(cotangents, [True] * len(wrt))

    def _results(self, arrays: Items) -> tuple[Any, ...]:
        found = zip(arrays, self.targets, strict=True)
        return tuple(x.item() if end.layout.space == NUMBERS else x for x, end in found)

    def _ends(self, values: Items, name: str) -> list[End]:
        return [self._end(value, f"{name}[{n}]") for n, value in enumerate(_listed(values, name))]

    def _end(self, value: Any, label: str) -> End:
        if isinstance(value, Traced):
            if value.recorder is not self._recorder:
                raise ValueError(f"{label} is a number of another tape")
            return End(value.layout, label, True)
        if isinstance(value, numbers.Number | np.generic):
            raise TypeError(
                f"{label} is a plain number, which a tape cannot follow. For an input, pass "
                "kernels tape.scalar(value); for an output, name the array or a kernel's result"
            )
        buffer = describe(value, label)
        if buffer.dtype.kind != "f" and not list(floats_of(np.empty(0, buffer.dtype))):
            raise TypeError(f"{label} holds {buffer.dtype}, and only floats have derivatives")
        layout = layout_of(buffer)
        if layout.overlaps_itself:
            raise ValueError(
                f"the elements of {label} overlap; name the array that it is a view of"
            )
        return End(layout, label, buffer.array is not None)


def _listed(values: Any, name: str) -> Items:
    if not isinstance(values, list | tuple):
        raise TypeError(f"{name} takes a list, even of one item, not a {type(values).__name__}")
    return values


def _seeds(values: Items, ends: Sequence[End], name: str) -> list[Buffer]:
    if len(_listed(values, name)) != len(ends):
        raise ValueError(f"there are {len(values)} {name} for {len(ends)} arrays")
    return [_seed(values[n], end, f"{name}[{n}]") for n, end in enumerate(ends)]


def _seed(value: Any, end: End, label: str) -> Buffer:
    shape, dtype = end.layout.shape, end.layout.dtype
    held = derivative_dtype(dtype)
    if isinstance(value, numbers.Real):
        value = np.full(shape, float(value), held)
    elif isinstance(value, complex | np.generic) and not dtype.names:
        value = np.full(shape, value)
    seed = describe(np.array(value) if isinstance(value, list | tuple) else value, label)
    convertible = {"f": "biuf", "c": "biufc"}.get(held.kind, "")
    if seed.array is not None and kind_of(seed.dtype) in convertible:
        seed = describe(seed.array.astype(held, copy=False), label)
    if seed.shape != shape or seed.dtype not in (dtype, held):
        raise ValueError(
            f"{label} has shape {seed.shape} and dtype {seed.dtype}, but {end.label} has "
            f"shape {shape} and dtype {dtype}"
        )
    return seed
