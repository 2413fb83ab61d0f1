"""Kernels: callable names in a module, which follow its definitions as they change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from clcuda.api.devices.geometry import Dimensions
from clcuda.api.devices.interface import Device, Options
from clcuda.api.devices.registry import current_device
from clcuda.api.devices.streams import Stream
from clcuda.api.launch.arguments import choose_real
from clcuda.api.launch.launcher import Operand, shaped_positions
from clcuda.api.launch.routine import Routine
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.describe import describe
from clcuda.api.program.linking import BaseModule
from clcuda.lang import pickles
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import FLOAT, Array, Pointer, Scalar

if TYPE_CHECKING:
    from clcuda.api.backends.cpu.shortcut import Shortcut
    from clcuda.api.backends.cuda.shortcut import GpuShortcut

_USUAL_BLOCK_SIZE = 256


class Ready(NamedTuple):
    """A routine, and the operands of the globals that it uses."""

    routine: Routine
    globals: list[Operand]


class _Current(NamedTuple):
    """What is known of a kernel while its namespace stays at one version."""

    namespace: Namespace
    version: int
    real_positions: tuple[int, ...]
    ready: dict[Scalar, Ready]
    shortcuts: dict[tuple[Routine, Device], Shortcut | GpuShortcut | None]


def _decline(*_: Any) -> None:
    return None


class Kernel:
    """A function of a module. It is compiled for a device when first launched there."""

    def __init__(self, module: BaseModule, name: str, options: Options) -> None:
        self.module: Any = module  # to its users a `Module`, which is built on this class
        self.name = name
        self._options = options
        self._current: _Current | None = None
        self._fast: Callable[..., Any] = _decline

    def __call__(
        self,
        *args: Any,
        grid_dim: Dimensions | None = None,
        block_dim: Dimensions | None = None,
        shared_bytes: int = 0,
        stream: Stream | None = None,
    ) -> Any:
        """Launch on the current device. NumPy arguments hold the results when this returns."""
        if self._fast(args, grid_dim, block_dim, shared_bytes, stream):
            return None
        routine, globals_ = ready = self._ready_for(args)
        shape = routine.geometry(grid_dim, block_dim, shared_bytes)
        result = routine.run(routine.operands(args) + globals_, shape, stream)
        self._shortcut(ready)
        return result

    def bind(
        self,
        *args: Any,
        grid_dim: Dimensions | None = None,
        block_dim: Dimensions | None = None,
        shared_bytes: int = 0,
        stream: Stream | None = None,
    ) -> BoundLaunch:
        """Check a launch now, and return a function of no arguments that performs it."""
        return BoundLaunch(self, args, (grid_dim, block_dim, shared_bytes), stream)

    def with_options(
        self, *, fast_math: bool | None = None, cuda_options: Sequence[str] | None = None
    ) -> Kernel:
        """The same kernel, compiled with other options."""
        options = compile_options(self._options, fast_math, cuda_options)
        return self if options == self._options else Kernel(self.module, self.name, options)

    def best_block_size(self, shared_bytes: int = 0) -> int:
        """The number of threads a block that fills the current device best."""
        routine = self._ready(FLOAT).routine
        if routine.declared_block:
            return prod(routine.declared_block)
        size = _USUAL_BLOCK_SIZE
        if (launcher := routine.launcher) and not (device := routine.device()).is_host:
            executable = launcher.executable(device, shaped_positions(routine.program))
            size = cast(Any, executable).best_block_size(shared_bytes)
        return min(size, routine.most_threads or size)

    @property
    def source(self) -> str:
        """The definition, as an s-expression."""
        from clcuda.lang.frontend.syntax.printer import show

        return show(self.module._code.namespace.form(self.name))

    @property
    def cuda_source(self) -> str:
        """The CUDA C that a GPU gets for contiguous arrays, with `real` as float."""
        from clcuda.api.program.listing import cuda_source

        return cuda_source(self._program())

    def ptx(self, arch: str) -> str:
        """`cuda_source` as PTX, for an architecture such as "sm_90". This needs no GPU."""
        from clcuda.api.program.listing import ptx

        return ptx(self._program(), arch, self._options)

    def cubin(self, arch: str) -> bytes:
        """`cuda_source` as machine code, for an architecture such as "sm_90". This needs no GPU."""
        from clcuda.api.program.listing import cubin

        return cubin(self._program(), arch, self._options)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        options = self._options
        state = self.module, self.name, options.fast_math, options.cuda_options
        return pickles.call, ("api", "kernel._unpickle", *state)

    def _program(self, real: Scalar = FLOAT) -> ir.Program:
        namespace: Namespace = self.module._code.namespace
        return namespace.program(self.name, real)

    def _globals(self, program: ir.Program) -> list[Operand]:
        return [
            describe(self.module.globals._block(item), f"global {item.var.name}")
            for item in program.globals
            if item.var.space == "global"
        ]

    def _state(self) -> _Current:
        current, namespace = self._current, self.module._code.namespace
        version = namespace.version
        if current is None or current.version != version or current.namespace is not namespace:
            current = _Current(namespace, version, namespace.uses_real(self.name), {}, {})
            self._fast = _decline
            self._current = current
        return current

    def _shortcut(self, ready: Ready) -> Shortcut | GpuShortcut | None:
        """Have the next launches try the fast way to this routine, on this device, first."""
        state, device = self._state(), current_device()
        if device.checks or not any(ready is known for known in state.ready.values()):
            return None
        if (key := (ready.routine, device)) not in state.shortcuts:
            state.shortcuts[key] = self._make_shortcut(state, ready, device)
        shortcut = state.shortcuts[key]
        self._fast = shortcut.launch if shortcut else _decline
        return shortcut

    def _make_shortcut(
        self, state: _Current, ready: Ready, device: Device
    ) -> Shortcut | GpuShortcut | None:
        # Only an array's dtype says for certain what `real` stands for.
        kinds = [ready.routine.program.entry.params[at].type for at in state.real_positions]
        if kinds and not any(isinstance(kind, Pointer | Array) for kind in kinds):
            return None
        if device.is_host:
            from clcuda.api.backends.cpu.shortcut import make_shortcut

            return make_shortcut(self.module, state.version, ready)
        from clcuda.api.backends.cuda.shortcut import GpuShortcut

        return GpuShortcut.make(self.module, state.version, ready, device)

    def _ready_for(self, args: Sequence[Any]) -> Ready:
        positions = self._state().real_positions
        return self._ready(choose_real(args, positions, self.name) if positions else FLOAT)

    def _ready(self, real: Scalar) -> Ready:
        ready = self._state().ready
        found = ready.get(real)
        if found is None:
            program = self._program(real)
            routine = self.module._code.routine(program, real, self._options, self.name)
            found = ready[real] = Ready(routine, self._globals(program))
        return found


class BoundLaunch:
    """A launch with its arguments checked. It sees later changes to arrays and definitions."""

    def __init__(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        dimensions: tuple[Dimensions | None, Dimensions | None, int],
        stream: Stream | None,
    ) -> None:
        self._kernel = kernel
        self._args = args
        self._dimensions = dimensions
        self._stream = stream
        self._repeat: Callable[[], Any] = _decline
        self._is_stable = all(map(_is_stable, args, self._check()[2]))

    def __call__(self) -> Any:
        if self._repeat():
            return None
        state, routine, operands, shape = self._checked
        if not self._is_stable or state is not self._kernel._state():
            state, routine, operands, shape = self._check()
        result = routine.run(operands, shape, self._stream)
        if self._is_stable:
            shortcut = self._kernel._shortcut(self._kernel._ready_for(self._args))
            repeat = shortcut and shortcut.bind(self._args, (*self._dimensions, self._stream))
            self._repeat = repeat or _decline
        return result

    def _check(self) -> tuple[Any, ...]:
        state = self._kernel._state()
        routine, globals_ = self._kernel._ready_for(self._args)
        shape = routine.geometry(*self._dimensions)
        self._checked = state, routine, routine.operands(self._args) + globals_, shape
        return self._checked

    def __repr__(self) -> str:
        return f"<bound launch of {self._kernel.name}>"


def _is_stable(arg: Any, operand: Operand) -> bool:
    """A record's value may change, and another library's array must be asked for its stream."""
    if isinstance(operand, bytes):
        return isinstance(arg, int | float | np.number | np.bool_)
    return isinstance(arg, np.ndarray | MemoryBlock)


def compile_options(
    base: Options, fast_math: bool | None, cuda_options: Sequence[str] | None
) -> Options:
    """`base`, with the options that are not None."""
    if fast_math is not None:
        base = base._replace(fast_math=bool(fast_math))
    if cuda_options is not None:
        if isinstance(cuda_options, str) or not all(isinstance(o, str) for o in cuda_options):
            raise TypeError('cuda_options takes a list of strings, such as ["--maxrregcount=64"]')
        base = base._replace(cuda_options=tuple(cuda_options))
    return base


def _unpickle(
    module: BaseModule, name: str, fast_math: bool, cuda_options: tuple[str, ...]
) -> Kernel:
    return Kernel(module, name, compile_options(Options(), fast_math, cuda_options))
