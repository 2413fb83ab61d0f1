"""A fast way onto a GPU for the usual call: numbers, and memory blocks that are already there.

Whatever it does not recognise it declines, and the general path then launches or explains.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from clcuda.api.devices.geometry import MAX_FIXED_SHARED_BYTES, Geometry
from clcuda.api.devices.interface import Argument, Executable, View
from clcuda.api.devices.registry import current_device
from clcuda.api.devices.streams import Stream
from clcuda.api.launch.launcher import Launcher, Operand, Session, interceptor, shaped_positions
from clcuda.api.launch.repeats import REMEMBERED, Unrepeatable, is_repeatable, rehearse, remember
from clcuda.api.launch.scalars import packer
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.ir.types import Array, Pointer, Scalar, Struct, Type

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.device import CudaDevice
    from clcuda.api.program.kernel import Ready
    from clcuda.api.program.modules import Module

_Steps = list[tuple[Executable, Sequence[Argument], Geometry]]
# Gives an argument as the device takes it, on a stream; or None.
_Taker = Callable[[Any, int], Argument | None]


def _taker(kind: Type, written: bool, device: CudaDevice) -> _Taker:
    if isinstance(kind, Scalar | Struct):
        pack = packer(kind, "")
        return lambda value, _: pack(value)
    assert isinstance(kind, Pointer | Array)
    dtype, rank = dtype_of(kind.element), getattr(kind, "rank", None)

    def take(block: Any, stream: int) -> View | None:
        if type(block) is not MemoryBlock or (block._dtype is not dtype and block._dtype != dtype):
            return None
        if rank is not None and len(block._shape) != rank:
            return None
        return block._settled_view(device, stream, written)

    return take


def _unheld(argument: Argument) -> Argument:
    """`argument`, without keeping its memory alive."""
    if isinstance(argument, list):
        raise Unrepeatable
    if isinstance(argument, View):
        return View(int(argument.address), argument.shape, argument.strides)
    return argument


class GpuShortcut:
    def __init__(self, module: Module, version: int, ready: Ready, device: CudaDevice) -> None:
        self._module, self._namespace, self._version = module, module._code.namespace, version
        self._routine, self._device = (routine := ready.routine), device
        params = routine.program.entry.params
        self._takers = [_taker(var.type, var in routine.written, device) for var in params]
        stored = routine.launcher.inputs[len(params) :] if routine.launcher else ()
        self._globals = [
            (operand.block, var in routine.written)
            for var, operand in zip(stored, ready.globals, strict=True)
            if isinstance(operand, Buffer) and operand.block is not None
        ]
        assert len(self._globals) == len(stored)
        self._shapes: dict[Any, tuple[Executable | None, Geometry | None]] = {}
        self._plans: dict[Any, _Steps] = {}

    @classmethod
    def make(cls, module: Module, version: int, ready: Ready, device: Any) -> GpuShortcut | None:
        params = ready.routine.program.entry.params
        has_lists = any(isinstance(getattr(var.type, "element", None), Pointer) for var in params)
        if has_lists or ready.routine.is_pinned or not is_repeatable(ready):
            return None
        return cls(module, version, ready, device)

    def launch(self, args: Sequence[Any], grid: Any, block: Any, shared: Any, stream: Any) -> bool:
        """Launches, and says so; or does nothing."""
        device, namespace = self._device, self._module._code.namespace
        if (
            namespace is not self._namespace
            or namespace.version != self._version
            or current_device() is not device
            or interceptor.get() is not None
            or not (stream is None or type(stream) is Stream)
        ):
            return False
        try:
            queue = 0 if stream is None else stream._handle_on(device)
            dimensions = grid, block, shared, type(grid), type(block), type(shared)
            executable, shape = self._shapes.get(dimensions) or self._learn(dimensions)
            given: Any = [take(arg, queue) for take, arg in zip(self._takers, args, strict=True)]
            for stored, written in self._globals:
                given.append(stored._settled_view(device, queue, written))
        except (TypeError, ValueError, OverflowError, Unrepeatable):
            return False
        if None in given:
            return False
        if executable and shape:
            executable.launch(given, *shape, queue)
            return True
        steps = self._plan(args, given, shape, stream)
        for executable, arguments, shape in steps:
            executable.launch(arguments, *shape, queue)
        return bool(steps)

    def bind(self, args: Sequence[Any], dimensions: Sequence[Any]) -> Callable[[], bool]:
        return partial(self.launch, args, *dimensions)

    def _learn(self, dimensions: tuple[Any, ...]) -> tuple[Executable | None, Geometry | None]:
        routine, executable = self._routine, None
        shape = routine.geometry(*dimensions[:3])
        if (launcher := routine.launcher) and shape:
            shared = launcher.static_shared_bytes + shape.shared_bytes
            if 0 in shape.grid or shared > MAX_FIXED_SHARED_BYTES:
                raise Unrepeatable
            executable = launcher.executable(self._device, shaped_positions(routine.program))
        remember(self._shapes, dimensions, (executable, shape))
        return executable, shape

    def _plan(
        self, args: Sequence[Any], given: list[Argument], shape: Geometry | None, stream: Any
    ) -> _Steps:
        key = shape, *map(_unheld, given)
        if key not in self._plans:  # arguments met once may never come again
            remember(self._plans, key, [])
            return []
        if steps := self._plans.get(key):
            return steps
        steps = []

        def note(
            launcher: Launcher, session: Session, operands: Sequence[Operand], at: Geometry
        ) -> None:
            executable, arguments = launcher.prepare(session, operands)
            if len(steps) == REMEMBERED:
                raise Unrepeatable
            steps.append((executable, [*map(_unheld, arguments)], at))

        if not rehearse(self._routine, args, shape, stream, note):
            return []
        self._plans[key] = steps
        return steps
