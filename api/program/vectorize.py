"""`elementwise` and `vmap`: a kernel function applied over arrays, with NumPy's broadcasting."""

from __future__ import annotations

import numbers
from itertools import zip_longest
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from clcuda.api.devices.streams import Stream
from clcuda.api.launch.arguments import element_axes
from clcuda.api.launch.launcher import read_back
from clcuda.api.launch.routine import Routine
from clcuda.api.launch.scalars import Sourced, python_value
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.program.kernel import Kernel
from clcuda.lang.frontend.syntax.forms import Form, List
from clcuda.lang.ir.types import VOID, Array, Pointer, Scalar, Struct, Type
from clcuda.lang.passes.parallelize import sequential
from clcuda.lang.passes.schedule.lift import Access, Pattern, lift
from clcuda.lang.pickles import stored

_SINGLE_VALUES = (int, float, np.generic, tuple, dict, numbers.Real)
# Keyed weakly by the function's own routine, so that a redefinition frees what was lifted from it.
_lifted: WeakKeyDictionary[Routine, dict[Pattern, Routine]] = WeakKeyDictionary()


class _Mapped(NamedTuple):
    """An array argument and its leading axes."""

    buffer: Buffer
    shape: tuple[int, ...]
    has_core: bool  # whether the function takes the other axes as an array


@stored
class Lifted:
    """What `elementwise` and `vmap` return."""

    def __init__(self, kernel: Kernel, takes_arrays: bool) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"only a Kernel can be lifted, not a {type(kernel).__name__}")
        self._kernel = kernel
        self._takes_arrays = takes_arrays

    def __call__(
        self, *args: Any, out: Any = None, stream: Stream | None = None, **keywords: Any
    ) -> Any:
        """The results go to `out`, else to a NumPy array, or a block if inputs are on a device."""
        kernel, args = _for_elements(self._kernel, args, keywords)
        routine, globals_, _ = kernel._ready_for(args)
        routine.check_count(args)
        function = routine.program.entry
        if not self._takes_arrays:
            _require_scalar_function(routine)
        mapped = [
            _mapped(value, var.type, f"argument {var.name} of {routine.name}")
            for var, value in zip(function.params, args, strict=True)
        ]
        arrays = [item for item in mapped if item]
        if out is not None:
            if function.result == VOID:
                raise TypeError(f"{routine.name} returns nothing, so it takes no out")
            arrays.append(_array(out, function.result, f"out of {routine.name}"))
        shape = _broadcast(arrays)
        for var, value, item in zip(function.params, args, mapped, strict=True):
            if var in routine.written and isinstance(var.type, Array):
                _require_shape(item or _array(value, var.type, f"argument {var.name}"), shape)
        results = []
        if out is not None:
            _require_shape(arrays[-1], shape)
            results.append(out)
        elif function.result != VOID:
            on_host = all(item.buffer.array is not None for item in arrays)
            dtype = dtype_of(function.result)
            results.append(np.empty(shape, dtype) if on_host else MemoryBlock(dtype, shape))
        is_flat = all(a.shape == shape and a.buffer.contiguous and not a.has_core for a in arrays)
        extents = (int(np.prod(shape)),) if is_flat or not shape else shape
        accesses = tuple(_access(item, shape, is_flat) for item in mapped)
        result: Access = "flat" if is_flat else tuple(range(len(shape)))
        loop = _loop(routine, Pattern(len(extents), accesses, result))
        operands = loop.operands((*args, *results, *extents)) + globals_
        loop.run(operands, loop.geometry(None, None, 0), stream)
        if out is None and results and not shape:
            found = results[0][()]
            data = read_back(describe(results[0], "the result"), function.result, found.tobytes())
            if isinstance(data, Sourced):
                return data.traced(function.result)  # type: ignore[arg-type]
            return python_value(found)
        return results[0] if results else None

    def __repr__(self) -> str:
        return f"<{'vmap' if self._takes_arrays else 'elementwise'} {self._kernel.name}>"


def elementwise(kernel: Kernel) -> Lifted:
    """Lift a function of scalars or structs over arrays of them, as a NumPy ufunc is."""
    return Lifted(kernel, takes_arrays=False)


def vmap(kernel: Kernel) -> Lifted:
    """Like `elementwise`; a shaped-array parameter takes the last axes, and the rest are mapped."""
    return Lifted(kernel, takes_arrays=True)


def _for_elements(
    kernel: Kernel, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Kernel, tuple[Any, ...]]:
    """A generic kernel is specialised for one element of each array, or for its last axes."""
    if kernel._state().count >= 0:
        return kernel.adapted(args, keywords)
    parameters = kernel.module._code.namespace.signature(kernel.name)
    types = {each.name.name: each.type for each in parameters}
    arrays: dict[int, Any] = {}

    def sample(value: Any, type_: Form | None) -> Any:
        is_open = type_ is not None and kernel.module._code.namespace.is_open(type_)
        if not (is_open and getattr(value, "shape", ())):
            return value
        rank = int(type_[2]) if isinstance(type_, List) and len(type_) > 2 else 0
        made = np.zeros((0,) * rank, describe(value, "an argument").dtype)
        arrays[id(made)] = value
        return made

    given = [sample(*pair) for pair in zip_longest(args, [*types.values()][: len(args)])]
    named = {name: sample(value, types.get(name)) for name, value in keywords.items()}
    own, passed = kernel.adapted(given, named)
    return own, tuple([arrays.get(id(value), value) for value in passed])


def _require_scalar_function(routine: Routine) -> None:
    function = routine.program.entry
    if not all(
        isinstance(t, Scalar | Struct)
        for t in (function.result, *(v.type for v in function.params))
    ):
        raise TypeError(
            f"elementwise needs a function that takes and returns scalars or structs, "
            f"and {routine.name} does not; use vmap"
        )


def _mapped(value: Any, type_: Type, label: str) -> _Mapped | None:
    if isinstance(type_, Pointer) or isinstance(value, _SINGLE_VALUES):
        return None
    found = _array(value, type_, label)
    return None if found.has_core and not found.shape else found


def _array(value: Any, type_: Type, label: str) -> _Mapped:
    buffer = describe(value, label)
    element, core = (type_.element, type_.rank) if isinstance(type_, Array) else (type_, 0)
    assert isinstance(element, Scalar | Struct)
    axes = element_axes(buffer, element, label)
    if axes < core:
        raise ValueError(f"{label} needs an array of rank {core} or more, but this has rank {axes}")
    return _Mapped(buffer, buffer.shape[: axes - core], core > 0)


def _broadcast(arrays: list[_Mapped]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*(item.shape for item in arrays))
    except ValueError:
        shapes = "; ".join(f"{item.buffer.name} has {item.shape}" for item in arrays)
        raise ValueError(f"the shapes do not broadcast: {shapes}") from None


def _require_shape(written: _Mapped, shape: tuple[int, ...]) -> None:
    if written.shape != shape:
        raise ValueError(
            f"{written.buffer.name} is written, so it cannot be broadcast "
            f"from {written.shape} to {shape}"
        )


def _access(item: _Mapped | None, shape: tuple[int, ...], is_flat: bool) -> Access:
    if item is None:
        return "whole"
    if is_flat:
        return "flat"
    first = len(shape) - len(item.shape)
    return tuple(None if size == 1 else axis for axis, size in enumerate(item.shape, first))


def _loop(routine: Routine, pattern: Pattern) -> Routine:
    known = _lifted.setdefault(routine, {})
    if pattern not in known:
        known.setdefault(
            pattern, Routine(lift(sequential(routine.original), pattern), routine.options)
        )
    return known[pattern]
