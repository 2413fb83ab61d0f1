"""The one path by which an explicit-grid program is launched, for a user, a plan or a library.

`Launcher.launch` hands the launch to the observer, if there is one. Otherwise `Launcher.perform`
brings the arrays to the device, finds the code that suits their layout, and starts it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from math import prod
from typing import Any

from clcuda.api.devices.geometry import WIDEST, Geometry
from clcuda.api.devices.interface import (
    Argument,
    Device,
    DeviceStream,
    Executable,
    Launch,
    Options,
    View,
)
from clcuda.api.devices.packing import input_types, inputs_of
from clcuda.api.locks import ProcessLock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import Coherent
from clcuda.api.memory.staging import Staging
from clcuda.api.memory.watchers import WATCHERS, Unrecorded, report
from clcuda.lang.analysis.effects import accesses, static_shared_bytes
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer, Type

# A checked argument: the bytes of a scalar or struct, an array, or a list for a `T**`.
Operand = bytes | Buffer | list["Operand"]


class Session(Staging):
    """Launches on one device and stream, between which arrays stay on the device.

    Arrays are copied back, where they need to be, when the `with` block ends without an error.
    """

    def __init__(self, device: Device, stream: DeviceStream | None = None) -> None:
        super().__init__(device, stream)
        self._held: dict[int, View] = {}

    def hold(self, requests: Sequence[tuple[Buffer, bool]]) -> list[View]:
        """Stage arrays once for all launches. The host must leave them alone until the end."""
        views = self.views(requests)
        for (buffer, _), view in zip(requests, views, strict=True):
            self._held[id(buffer)] = view
        return views

    def views(self, requests: Sequence[tuple[Buffer, bool]]) -> list[View]:
        for buffer, write in requests:  # a guard may move a block that another request reads
            if write and buffer.block is not None and buffer.block._guards:
                with buffer.block._changing_under(observer.get()):
                    pass
        return super().views(requests)

    def view(self, buffer: Buffer, write: bool) -> View:
        if write and buffer.block is not None and buffer.block._guards:
            with buffer.block._changing_under(observer.get()):
                return super().view(buffer, write)
        return super().view(buffer, write)

    def block_view(self, block: Coherent, write: bool) -> View:
        view = super().block_view(block, write)
        if capture := current_capture():
            capture.staged(block, view)
        return view

    def is_steady(self, operand: Operand) -> bool:
        """Whether a host device's view of an array is good for every launch of the session."""
        return id(operand) in self._held or (isinstance(operand, Buffer) and operand.block is None)

    def find(self, requests: Sequence[tuple[Buffer, bool]]) -> list[View]:
        """A view of each array, held or not."""
        if not (held := self._held):
            return self.views(requests)
        return [held.get(id(buffer)) or self.view(buffer, write) for buffer, write in requests]


Call = tuple["Launcher", Sequence[Operand], Geometry]


class Observer(ABC):
    """Is given every launch, unstaged, in place of the device: a tape, or a capture."""

    is_tape = False
    capture: Deferrer | None = None  # where launches go instead of running

    @abstractmethod
    def launch(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        """Take note of a launch, and call `launcher.perform` if it is to run."""

    def rehearsals(self, device: Device) -> Generator[bool, None, None]:
        """For each time that a plan is to be followed, whether its loop nests may be tuned.

        A tuned program is only for its device to run: a tape could not derive it.
        """
        yield False

    def summing(
        self, session: Session, as_atomics: Callable[[], Call | None]
    ) -> AbstractContextManager[None]:
        """Surrounds the launches that store a sum in a new array of one element.

        `as_atomics` gives a launch that would add each term to that element instead.
        """
        return nullcontext()

    def will_allocate(self) -> None:  # noqa: B027
        """The plan is about to make an array that lasts only for this call."""

    def read_back(self, buffer: Buffer, type_: Any, data: bytes) -> bytes:
        """`data`, the first element of `buffer`, on its way to Python."""
        return data

    def promise(self, buffer: Buffer) -> Any:
        """What stands for a result, the only element of `buffer`, if no launch has run yet."""
        return None


class Deferrer(Observer):
    """A capture. It also takes the launches that are started with views, as a tape's own are."""

    @abstractmethod
    def staged(self, block: Any, view: View) -> None:
        """`view` is of the whole of a memory block."""

    @abstractmethod
    def start(
        self, launcher: Launcher, session: Session, arguments: Sequence[Any], geometry: Geometry
    ) -> None:
        """`launch`, for parts of views that it has been told of."""


observer: ContextVar[Observer | None] = ContextVar("launch observer", default=None)


def current_capture() -> Deferrer | None:
    return None if (current := observer.get()) is None else current.capture


def summing(
    session: Session, as_atomics: Callable[[], Call | None]
) -> AbstractContextManager[None]:
    current = observer.get()
    return nullcontext() if current is None else current.summing(session, as_atomics)


def promised(buffer: Buffer) -> Any:
    return None if (current := observer.get()) is None else current.promise(buffer)


def is_taping() -> bool:
    return (current := observer.get()) is not None and current.is_tape


def read_back(buffer: Buffer, type_: Type, data: bytes) -> bytes:
    """`data`, the first element of `buffer`, on its way to Python: a tape makes it `Sourced`."""
    if (current := observer.get()) is not None:
        return current.read_back(buffer, type_, data)
    if WATCHERS:
        report((buffer.array, buffer.block), Unrecorded("as a result on another thread"))
    return data


class Launcher:
    """A void, explicit-grid program, compiled for each device and array layout on first use.

    Its operands are one for each parameter, then one for each global in global memory: `inputs`.
    """

    is_raw = False  # whether `program` only declares the parameters of code in another language

    def __init__(self, program: ir.Program, options: Options = Options()) -> None:  # noqa: B008
        self.program = program
        self.name = program.entry.name
        self.options = with_declarations(options, program)
        self.inputs = inputs_of(program)
        self.accesses = accesses(program)
        is_one_gang = ir.ONE_GANG in program.entry.declarations  # a CPU has no limit of its own
        self.static_shared_bytes = 0 if is_one_gang else static_shared_bytes(program)
        if self.static_shared_bytes > WIDEST.fixed_shared_bytes:
            raise CompileError(
                f"{self.name} declares {self.static_shared_bytes} bytes of shared memory; "
                f"the limit is {WIDEST.fixed_shared_bytes}",
                program.entry.span,
                "shared memory that is sized at launch may be larger",
            )
        types = enumerate(input_types(program))
        self._arrays = [(at, t) for at, t in types if isinstance(t, Pointer | Array)]
        self._shaped = [(at, t.element.size) for at, t in self._arrays if isinstance(t, Array)]
        self._executables: dict[tuple[Device, tuple[int, ...]], Executable] = {}
        self._lock = ProcessLock()

    def launch(self, session: Session, operands: Sequence[Operand], geometry: Geometry) -> None:
        """Start the program. The operands suit their types, and the geometry CUDA's limits."""
        self.check_limits(session.device, geometry)
        if 0 in geometry.grid:
            return
        if (current := observer.get()) is None and WATCHERS:  # another thread has a tape
            current = next(filter(None, (x.adopt(operands) for x in tuple(WATCHERS))), None)
        if current is None:
            self.perform(session, operands, geometry)
        else:
            current.launch(self, session, operands, geometry)

    def perform(self, session: Session, operands: Sequence[Operand], geometry: Geometry) -> None:
        """The rest of `launch`, once the observer has seen it."""
        executable, arguments, _ = self.stage(session, operands, geometry)
        executable.launch(arguments, geometry, session.stream)

    def start(self, session: Session, arguments: Sequence[Argument], geometry: Geometry) -> None:
        """`perform`, for arguments that are on the device already and suit their parameters."""
        device = session.device
        self.check_limits(device, geometry)
        for at, type_ in () if device.is_host else self._arrays:
            _check_alignment(arguments[at], type_, self.inputs[at].name)
        if capture := current_capture():
            return capture.start(self, session, arguments, geometry)
        self._executable_for(device, arguments).launch(arguments, geometry, session.stream)

    def stage(self, session: Session, operands: Sequence[Operand], geometry: Geometry) -> Launch:
        """Bring the arrays to the session's device, and find the code that suits their layout."""
        written, device = self.accesses.written, session.device
        requests = [
            (buffer, self.inputs[at] in written)
            for at, _ in self._arrays
            for buffer in buffers_in(operands[at])
        ]
        views = iter(session.find(requests))
        arguments: list[Any] = list(operands)
        for at, type_ in self._arrays:
            arguments[at] = as_argument(operands[at], type_, views, device)
        return Launch(self._executable_for(device, arguments), arguments, geometry)

    def check_limits(self, device: Device, geometry: Geometry) -> None:
        if excess := device.limits.excess(geometry, self.static_shared_bytes):
            where = "" if device.limits is WIDEST else f" on {device.name}"
            raise ValueError(f"{self.name} needs {excess}{where}")

    def executable(self, device: Device, dense: tuple[int, ...] | None = None) -> Executable:
        """The compiled code. `dense` lists the shaped arrays whose last axis has no gaps: by
        default, all."""
        key = device, shaped_positions(self.program) if dense is None else dense
        if key not in self._executables:
            with self._lock:
                if key not in self._executables:
                    options = self.options._replace(dense=frozenset(key[1]))
                    self._executables[key] = self._compile(device, options)
        return self._executables[key]

    def _compile(self, device: Device, options: Options) -> Executable:
        return device.compile(self.program, options)

    def _executable_for(self, device: Device, arguments: Sequence[Any]) -> Executable:
        dense = [
            at
            for at, size in self._shaped
            if arguments[at].strides[-1] == size or arguments[at].shape[-1] <= 1
        ]
        return self.executable(device, tuple(dense))


def buffers_in(operand: Operand) -> Sequence[Buffer]:
    if isinstance(operand, Buffer):
        return (operand,)
    if isinstance(operand, list):
        return [buffer for item in operand for buffer in buffers_in(item)]
    return ()


def with_declarations(options: Options, program: ir.Program) -> Options:
    is_fast = options.fast_math or "fast-math" in program.entry.declarations
    may_fuse = ir.UNFUSED not in program.entry.declarations
    return options._replace(fast_math=is_fast, may_fuse=may_fuse)


def shaped_positions(program: ir.Program) -> tuple[int, ...]:
    """The positions of the entry's shaped arrays."""
    return tuple(at for at, var in enumerate(program.entry.params) if isinstance(var.type, Array))


def as_argument(
    operand: Operand, type_: Pointer | Array, views: Iterator[View], device: Device
) -> Argument:
    """`operand` as a device takes it, given the views of its arrays."""
    if isinstance(type_.element, Pointer):
        assert isinstance(operand, list)
        return [as_argument(item, type_.element, views, device) for item in operand]
    assert isinstance(operand, Buffer)
    view = as_parameter(next(views), operand.dtype.itemsize, type_)
    if not device.is_host:
        _check_alignment(view, type_, operand.name)
    return view


def as_parameter(view: View, itemsize: int, type_: Pointer | Array) -> View:
    """The view of an array whose items have `itemsize` bytes, with a parameter's elements."""
    size = type_.element.size
    if isinstance(type_, Pointer):
        if view.strides != (size,) or itemsize != size:
            return view.part(0, (prod(view.shape) * itemsize // size,), (size,))
    elif len(view.shape) > type_.rank:  # the last axis held a vector's components
        return view.part(0, view.shape[: type_.rank], view.strides[: type_.rank])
    return view


def _check_alignment(argument: Argument, type_: Pointer | Array, name: str) -> None:
    element = type_.element
    if isinstance(argument, View) and not argument.is_aligned(element.align):
        raise ValueError(
            f"{name} is not aligned to {element.align} bytes, as {element} must be on a GPU; "
            "pass a copy"
        )
