"""The tape: records launches, and gives derivatives of their results in either mode."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Sequence
from contextvars import Token
from typing import Any, NamedTuple, Self

import numpy as np

from clcuda.api.autodiff.evaluation.evaluator import Sweep
from clcuda.api.autodiff.recording.recorder import Recorder
from clcuda.api.autodiff.recording.traced_numbers import Traced
from clcuda.api.autodiff.storage.layouts import NUMBERS, Layout, layout_of
from clcuda.api.autodiff.storage.shadows import floats_of
from clcuda.api.launch.launcher import observer
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe

DEFAULT_LIMIT = 4 << 30
_Results = tuple[Any, ...]


class _Named(NamedTuple):
    layout: Layout
    label: str
    on_host: bool


class Tape:
    """Records the launches in its `with` block.

    What it keeps may grow to `limit` bytes. With `checkpoint`, it keeps far less and runs the
    launches again when asked for a derivative.
    """

    def __init__(self, *, limit: int = DEFAULT_LIMIT, checkpoint: bool = False) -> None:
        if operator.index(limit) < 0:
            raise ValueError(f"limit is {limit}; it is a number of bytes")
        self._recorder = Recorder(limit, bool(checkpoint))
        self._token: Token[Any] | None = None

    def __enter__(self) -> Self:
        if self._token is not None:
            raise RuntimeError("a tape records one `with` block; make another Tape()")
        if observer.get() is not None:
            raise RuntimeError("a tape cannot start inside another tape, or inside a capture")
        self._token = observer.set(self._recorder)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        assert self._token is not None
        recorder = self._recorder
        observer.reset(self._token)
        recorder.is_open = False
        if recorder.failure is None:
            recorder.watch.close(len(recorder.steps))

    @property
    def nbytes(self) -> int:
        """The bytes that the tape holds now."""
        return self._recorder.budget.used

    @property
    def peak_nbytes(self) -> int:
        """The most that it has held, while recording or differentiating."""
        return self._recorder.budget.peak

    def scalar(self, value: float) -> Traced:
        """`value` as a number to pass to kernels, and to name in `wrt`."""
        if isinstance(value, Traced) and value._recorder.is_open:
            raise TypeError("this number is being followed already")
        if not isinstance(value, numbers.Real):
            raise TypeError(f"scalar takes a number, not a {type(value).__name__}")
        number = self._recorder.number(float(value))
        if isinstance(value, np.floating):
            number._stands_for = value
        return number

    def vjp(
        self, outputs: Sequence[Any], cotangents: Sequence[Any], *, wrt: Sequence[Any]
    ) -> tuple[Any, ...]:
        """Reverse mode: the gradient of the sum of outputs times cotangents, for each of `wrt`."""
        sources, targets = self._named(outputs, "outputs"), self._named(wrt, "wrt")
        self._require_seen([*sources, *targets])
        return self._carry(cotangents, sources, targets, True)

    def jvp(
        self, inputs: Sequence[Any], tangents: Sequence[Any], *, of: Sequence[Any]
    ) -> tuple[Any, ...]:
        """Forward mode: the rate of change of each of `of`, as the inputs move along tangents."""
        sources, targets = self._named(inputs, "inputs"), self._named(of, "of")
        self._require_seen([*sources, *targets])
        return self._carry(tangents, sources, targets, False)

    def _vjp(self, outputs: Any, seeds: Any, wrt: Any, may_be_apart: bool = False) -> _Results:
        sources, targets = self._named(outputs, "outputs"), self._named(wrt, "wrt")
        return self._carry(seeds, sources, targets, True, may_be_apart)

    def _jvp(self, inputs: Any, seeds: Any, of: Any, may_be_apart: bool = False) -> _Results:
        sources, targets = self._named(inputs, "inputs"), self._named(of, "of")
        return self._carry(seeds, sources, targets, False, may_be_apart)

    def _carry(
        self,
        seeds: Any,
        sources: list[_Named],
        targets: list[_Named],
        reverse: bool,
        may_be_apart: bool = False,
    ) -> _Results:
        checked = _seeds(seeds, sources, "cotangents" if reverse else "tangents")
        wrt, of = (targets, sources) if reverse else (sources, targets)
        return _results(self._sweep(wrt, of, reverse, may_be_apart), checked, targets)

    def _sweep(
        self, wrt: list[_Named], of: list[_Named], reverse: bool, may_be_apart: bool = False
    ) -> Sweep:
        recorder = self._recorder
        if self._token is None or recorder.is_open:
            raise RuntimeError("ask a tape for derivatives after its `with` block has ended")
        if isinstance(observer.get(), Recorder):
            raise RuntimeError("a tape cannot record another's derivatives: no second derivatives")
        if recorder.failure is not None:
            raise RuntimeError("a launch failed while this tape recorded") from recorder.failure
        sweep = Sweep(recorder, [x.layout for x in wrt], [x.layout for x in of], reverse)
        has_both_ends = all(any(x.layout.nbytes for x in side) for side in (wrt, of))
        if has_both_ends and not (sweep.is_connected or may_be_apart):
            raise ValueError(
                "no recorded launch leads from these inputs to these outputs. A tape follows "
                "kernels alone: what the host computes or copies from an array is a constant to it"
            )
        return sweep

    def _named(self, values: Sequence[Any], name: str) -> list[_Named]:
        return [self._one(value, f"{name}[{n}]") for n, value in enumerate(_listed(values, name))]

    def _one(self, value: Any, label: str) -> _Named:
        if isinstance(value, Traced):
            if value._recorder is not self._recorder:
                raise ValueError(f"{label} is a number of another tape")
            return _Named(value._layout, label, True)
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
        return _Named(layout, label, buffer.array is not None)

    def _require_seen(self, named: Sequence[_Named]) -> None:
        regions = self._recorder.watch.regions.values()
        for layout, label, _ in named:
            stretch = layout.stretch
            is_array = layout.space != NUMBERS and layout.nbytes
            if is_array and not any(stretch.overlaps(region.stretch) for region in regions):
                raise ValueError(
                    f"no launch on the tape used {label}; name the very array that a kernel "
                    "read or wrote, or a view of it, not a copy"
                )


def _listed(values: Any, name: str) -> Sequence[Any]:
    if not isinstance(values, list | tuple):
        raise TypeError(f"{name} takes a list, even of one item, not a {type(values).__name__}")
    return values


def _seeds(values: Sequence[Any], named: list[_Named], name: str) -> list[Buffer]:
    if len(_listed(values, name)) != len(named):
        raise ValueError(f"there are {len(values)} {name} for {len(named)} arrays")
    return [_seed(value, named[n], f"{name}[{n}]") for n, value in enumerate(values)]


def _seed(value: Any, named: _Named, label: str) -> Buffer:
    shape, dtype = named.layout.shape, named.layout.dtype
    if isinstance(value, numbers.Real):
        value = np.full(shape, float(value), dtype)
    seed = describe(np.array(value) if isinstance(value, list | tuple) else value, label)
    if seed.array is not None and seed.dtype.kind in "biuf" and dtype.kind == "f":
        seed = describe(seed.array.astype(dtype, copy=False), label)
    if (seed.shape, seed.dtype) != (shape, dtype):
        raise ValueError(
            f"{label} has shape {seed.shape} and dtype {seed.dtype}, but {named.label} has "
            f"shape {shape} and dtype {dtype}"
        )
    return seed


def _results(sweep: Sweep, seeds: list[Buffer], targets: list[_Named]) -> tuple[Any, ...]:
    found = sweep.run(seeds, [target.on_host for target in targets])
    return tuple(
        float(result) if target.layout.space == NUMBERS else result
        for result, target in zip(found, targets, strict=True)
    )
