"""A kernel as a pure function, for other libraries: it returns the arrays that it would write."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.autodiff.tape import Tape
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.program.kernel import Kernel
from clcuda.lang.ir.types import VOID, Array, Pointer, Scalar


class Form(NamedTuple):
    """The positions of a kernel's arrays, of those that it writes, and its result's dtype."""

    arrays: list[int]
    written: list[int]
    result: np.dtype[Any] | None


def form_of(kernel: Kernel, examples: Sequence[Any]) -> Form:
    """`examples` need only have the arguments' dtypes."""
    routine = kernel._ready_for(examples).routine
    routine.check_count(examples)
    entry = routine.program.entry
    if not (entry.result == VOID or isinstance(entry.result, Scalar)):
        raise TypeError(f"{entry.name} returns a {entry.result}; store it in an array instead")
    arrays = [at for at, var in enumerate(entry.params) if isinstance(var.type, Pointer | Array)]
    written = [at for at in arrays if entry.params[at] in routine.written]
    if not written and entry.result == VOID:
        raise TypeError(f"{entry.name} writes no argument and returns nothing")
    return Form(arrays, written, None if entry.result == VOID else dtype_of(entry.result))


class Recorded:
    """One call, on a tape. Its `outputs` are the written arguments, then any result.

    No two of `args` may share memory. Scalars at the positions `varying` are followed.
    """

    def __init__(
        self,
        kernel: Kernel,
        form: Form,
        args: Sequence[Any],
        varying: Sequence[int],
        launch: Mapping[str, Any],
    ) -> None:
        self._tape, self._args = Tape(), list(args)
        for at in set(varying).difference(form.arrays):
            self._args[at] = self._tape.scalar(args[at])
        with self._tape:
            result = kernel(*self._args, **launch)
        self.outputs = [self._args[at] for at in form.written]
        self.outputs += [] if form.result is None else [result]

    def vjp(self, cotangents: Mapping[int, Any], positions: Sequence[int]) -> tuple[Any, ...]:
        """`cotangents` are by the number of the output."""
        outputs = [self.outputs[number] for number in cotangents]
        wrt = [self._args[at] for at in positions]
        return self._tape._vjp(outputs, list(cotangents.values()), wrt, may_be_apart=True)

    def jvp(self, tangents: Mapping[int, Any], numbers: Sequence[int]) -> tuple[Any, ...]:
        """`tangents` are by the position of the argument."""
        inputs, of = [self._args[at] for at in tangents], [self.outputs[n] for n in numbers]
        return self._tape._jvp(inputs, list(tangents.values()), of, may_be_apart=True)


def checked_launch(kernel: Kernel, launch: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"expected a kernel, not a {type(kernel).__name__}")
    return launch
