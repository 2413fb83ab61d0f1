"""The one place where an explicit-grid program is launched, for a user or for a plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from clcuda.api.devices.geometry import MAX_FIXED_SHARED_BYTES, MAX_SHARED_BYTES, Geometry
from clcuda.api.devices.interface import Argument, Device, Executable, Options, View
from clcuda.api.locks import ProcessLock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.staging import Staging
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

    def __init__(self, device: Device, stream: int = 0) -> None:
        super().__init__(device, stream)
        self.device = device
        self.stream = stream
        self._held: dict[int, View] = {}

    def hold(self, requests: Sequence[tuple[Buffer, bool]]) -> list[View]:
        """Stage arrays once for all launches. The host must leave them alone until the end."""
        views = self.views(requests)
        for (buffer, _), view in zip(requests, views, strict=True):
            self._held[id(buffer)] = view
        return views

    def find(self, requests: Sequence[tuple[Buffer, bool]]) -> list[View]:
        """A view of each array, held or not."""
        if not (held := self._held):
            return self.views(requests)
        return [held.get(id(buffer)) or self.view(buffer, write) for buffer, write in requests]


Interceptor = Callable[["Launcher", Session, Sequence[Operand], Geometry], None]

# While one is set it is given every launch, unstaged, and calls `Launcher.perform` to run it.
interceptor: ContextVar[Interceptor | None] = ContextVar("interceptor", default=None)


def is_taping() -> bool:
    return hasattr(interceptor.get(), "read_back")


def read_back(buffer: Buffer, type_: Type, data: bytes) -> bytes:
    """`data`, the first element of `buffer`, on its way to Python: a tape makes it `Sourced`."""
    tape: Any = interceptor.get()
    return tape.read_back(buffer, type_, data) if is_taping() else data


class Launcher:
    """A void, explicit-grid program, compiled for each device and array layout on first use.

    Its operands are one for each parameter, then one for each global in global memory: `inputs`.
    """

    def __init__(self, program: ir.Program, options: Options = Options()) -> None:  # noqa: B008
        self.program = program
        self.options = with_declarations(options, program)
        self.inputs = inputs_of(program)
        self.accesses = accesses(program)
        self.static_shared_bytes = static_shared_bytes(program)
        if self.static_shared_bytes > MAX_FIXED_SHARED_BYTES:
            raise CompileError(
                f"{program.entry.name} declares {self.static_shared_bytes} bytes of shared memory; "
                f"the limit is {MAX_FIXED_SHARED_BYTES}",
                program.entry.span,
                "shared memory that is sized at launch may be larger",
            )
        count = len(program.entry.params)
        self._arrays = [
            (position, type_, var in self.accesses.written)
            for position, var in enumerate(self.inputs)
            if isinstance(type_ := var.type if position < count else _pointer(var), Pointer | Array)
        ]
        self._shaped = [(at, t.element.size) for at, t, _ in self._arrays if isinstance(t, Array)]
        self._executables: dict[tuple[Device, tuple[int, ...]], Executable] = {}
        self._lock = ProcessLock()

    def launch(self, session: Session, operands: Sequence[Operand], geometry: Geometry) -> None:
        """Start the program. The operands suit their types, and the geometry CUDA's limits."""
        shared = self.static_shared_bytes + geometry.shared_bytes
        if shared > MAX_SHARED_BYTES:
            raise ValueError(
                f"{self.program.entry.name} needs {shared} bytes of shared memory, of which "
                f"shared_bytes is {geometry.shared_bytes}; the limit is {MAX_SHARED_BYTES}"
            )
        if 0 not in geometry.grid:
            (interceptor.get() or Launcher.perform)(self, session, operands, geometry)

    def perform(self, session: Session, operands: Sequence[Operand], geometry: Geometry) -> None:
        executable, arguments = self.prepare(session, operands)
        executable.launch(arguments, *geometry, session.stream)

    def prepare(
        self, session: Session, operands: Sequence[Operand]
    ) -> tuple[Executable, list[Argument]]:
        """Bring the arrays to the session's device, and find the code that suits their layout."""
        requests = [
            (buffer, written)
            for position, _, written in self._arrays
            for buffer in buffers_in(operands[position])
        ]
        views = iter(session.find(requests))
        device = session.device
        arguments: list[Argument] = list(operands)  # type: ignore[arg-type]
        for position, type_, _ in self._arrays:
            arguments[position] = as_argument(operands[position], type_, views, device.is_host)
        dense = tuple([at for at, size in self._shaped if _is_dense(arguments[at], size)])
        return self.executable(device, dense), arguments

    def executable(self, device: Device, dense: tuple[int, ...]) -> Executable:
        """The compiled code; `dense` lists the shaped arrays whose last axis has no gaps."""
        key = device, dense
        if key not in self._executables:
            with self._lock:
                if key not in self._executables:
                    options = self.options._replace(dense=frozenset(dense))
                    self._executables[key] = device.compile(self.program, options)
        return self._executables[key]


def buffers_in(operand: Operand) -> Sequence[Buffer]:
    if isinstance(operand, Buffer):
        return (operand,)
    if isinstance(operand, list):
        return [buffer for item in operand for buffer in buffers_in(item)]
    return ()


def with_declarations(options: Options, program: ir.Program) -> Options:
    is_fast = options.fast_math or "fast-math" in program.entry.declarations
    return options._replace(fast_math=is_fast)


def inputs_of(program: ir.Program) -> tuple[ir.Var, ...]:
    """The entry's parameters, then the globals that live in memory blocks."""
    stored = (item.var for item in program.globals if item.var.space == "global")
    return (*program.entry.params, *stored)


def shaped_positions(program: ir.Program) -> tuple[int, ...]:
    """The positions of the entry's shaped arrays."""
    return tuple(at for at, var in enumerate(program.entry.params) if isinstance(var.type, Array))


def as_argument(
    operand: Operand, type_: Pointer | Array, views: Iterator[View], is_host: bool
) -> Argument:
    """`operand` as a device takes it, given the views of its arrays."""
    element = type_.element
    if isinstance(element, Pointer):
        assert isinstance(operand, list)
        return [as_argument(item, element, views, is_host) for item in operand]
    assert isinstance(operand, Buffer)
    view, size = next(views), element.size
    if isinstance(type_, Pointer):
        if view.strides != (size,) or operand.dtype.itemsize != size:
            view = View(view.address, (operand.nbytes // size,), (size,))
    elif len(view.shape) > type_.rank:  # the last axis held a vector's components
        view = View(view.address, view.shape[:-1], view.strides[:-1])
    if not is_host and not is_aligned(view, element.align):
        raise ValueError(
            f"{operand.name} is not aligned to {element.align} bytes, "
            f"as {element} must be on a GPU; pass a copy"
        )
    return view


def _pointer(var: ir.Var) -> Type:
    return Pointer(var.type)  # type: ignore[arg-type]


def _is_dense(view: Argument, size: int) -> bool:
    assert isinstance(view, View)
    return view.strides[-1] == size or view.shape[-1] <= 1


def is_aligned(array: View | Buffer, alignment: int) -> bool:
    offsets = array.address
    for extent, stride in zip(array.shape, array.strides, strict=True):
        if extent > 1:
            offsets |= stride
    return offsets % alignment == 0 or 0 in array.shape
