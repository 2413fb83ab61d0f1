"""A kernel as a pure function, for other libraries: it returns the arrays that it would write."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clcuda.api.autodiff.tape import Request, Tape
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.program.kernel import Kernel
from clcuda.lang.ir.types import VOID, Array, Complex, Pointer, Scalar, Struct, Type, is_tuple


class PureKernel:
    """The positions of a kernel's `arrays`, of those that are `written`, and its `results`' dtypes.

    `examples` need only have the arguments' dtypes.
    """

    def __init__(self, kernel: Kernel, examples: Sequence[Any], launch: Mapping[str, Any]) -> None:
        self._kernel, self._launch = kernel, launch
        routine = kernel.routine_for(examples)
        entry, params = routine.program.entry, routine.program.entry.params
        types = _item_types(entry.result)
        for type_ in [x for x in types if not isinstance(x, Scalar | Complex)]:
            raise TypeError(f"{entry.name} returns a {type_}; store it in an array instead")
        self.arrays = [at for at, var in enumerate(params) if isinstance(var.type, Pointer | Array)]
        self.written = [at for at in self.arrays if params[at] in routine.written]
        self.results = [dtype_of(type_) for type_ in types]
        if not self.written and not self.results:
            raise TypeError(f"{entry.name} writes no argument and returns nothing")

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        """The outputs: the written arguments, which the caller has copied, then the results."""
        result = self._kernel(*args, **self._launch)
        return [args[at] for at in self.written] + (_items(result) if self.results else [])


def _item_types(result: Type) -> list[Type]:
    if isinstance(result, Struct) and is_tuple(result):
        return [type_ for _, member in result.fields for type_ in _item_types(member)]
    return [] if result == VOID else [result]


def _items(result: Any) -> list[Any]:
    return [x for item in result for x in _items(item)] if isinstance(result, tuple) else [result]


class RecordedCall:
    """One call, on a tape. No two of `args` may share memory. Scalars at `varying` are followed."""

    def __init__(self, kernel: PureKernel, args: Sequence[Any], varying: Sequence[int]) -> None:
        self._tape, self._args = Tape(), list(args)
        for at in set(varying).difference(kernel.arrays):
            is_narrow = isinstance(args[at], np.generic) and args[at].itemsize == 2
            self._args[at] = self._tape.scalar(np.float32(args[at]) if is_narrow else args[at])
        with self._tape:
            self.outputs = kernel(self._args)

    def vjp(self, cotangents: Mapping[int, Any], positions: Sequence[int]) -> tuple[Any, ...]:
        """`cotangents` are by the number of the output."""
        outputs, wrt = [self.outputs[n] for n in cotangents], [self._args[at] for at in positions]
        request = Request(self._tape, outputs, wrt, reverse=True)
        return request.run(list(cotangents.values()), allow_unconnected=True)

    def jvp(self, tangents: Mapping[int, Any], numbers: Sequence[int]) -> tuple[Any, ...]:
        """`tangents` are by the position of the argument."""
        inputs, of = [self._args[at] for at in tangents], [self.outputs[n] for n in numbers]
        request = Request(self._tape, inputs, of, reverse=False)
        return request.run(list(tangents.values()), allow_unconnected=True)
