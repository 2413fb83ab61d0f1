"""Kernels: callable names in a module, which follow its definitions as they change."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.devices.geometry import Dimensions, Geometry
from clcuda.api.devices.interface import USUAL_BLOCK_SIZE, Options
from clcuda.api.devices.packing import inputs_of
from clcuda.api.devices.registry import current_device
from clcuda.api.devices.streams import Stream
from clcuda.api.launch.arguments import choose_real
from clcuda.api.launch.changes import ChangeTest
from clcuda.api.launch.launcher import Operand, buffers_in
from clcuda.api.launch.libraries import imported
from clcuda.api.launch.prepared import LaunchCache
from clcuda.api.launch.routine import Routine
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.raw import DeviceMemory
from clcuda.api.program import captures
from clcuda.api.program.definitions import Addition
from clcuda.api.program.growth import Growing, launch_with_room
from clcuda.api.program.linking import BaseKernel, BaseModule
from clcuda.api.program.reads import Read
from clcuda.lang import pickles
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.frontend.syntax.printer import show
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import FLOAT, Array, Pointer, Scalar

_NO_NAMESPACE: Any = None
_ADAPTERS = 64  # that one kernel remembers
_SPECIALISATIONS = 256  # likewise


class Ready(NamedTuple):
    """A routine, the operands of its globals, and a test of the Python values that it holds."""

    routine: Routine
    globals: list[Operand]
    changes: ChangeTest | None

    @property
    def is_stale(self) -> bool:
        return self.changes is not None and self.changes.has_changed()


class Adapter(NamedTuple):
    """`attempt(args, keywords)` gives the arguments for `kernel`, or None for another call."""

    attempt: Callable[[Sequence[Any], Mapping[str, Any]], tuple[Any, ...] | None]
    kernel: Kernel
    has_objects: bool = False  # whose fields may be replaced between launches


def _launch(kernel: Kernel, args: tuple[Any, ...], /, **options: Any) -> Any:
    return kernel(*args, **options)


def _decline(*_: Any) -> None:
    return None


@dataclass(slots=True, eq=False, repr=False)
class _Current:
    """What is known of a kernel while its namespace stays at one version."""

    namespace: Namespace
    version: int
    real_positions: tuple[int, ...] = ()
    count: int = -1  # of the arguments in a call that needs no adapter; a generic kernel has none
    adapters: list[Adapter] = field(default_factory=list)  # the one that was used last comes first
    ready: dict[Scalar, Ready] = field(default_factory=dict)
    caches: dict[Hashable, LaunchCache | None] = field(default_factory=dict)
    repeat: Callable[..., Any] = _decline  # of the cache that was used last


class Kernel(BaseKernel):
    """A function of a module. It is compiled for a device when first launched there."""

    __wrapped__: Callable[..., Any]  # the plain function, if it was written in Python

    def __init__(self, module: BaseModule, name: str, options: Options) -> None:
        super().__init__(module, name)
        self.options = options
        self._current = _Current(_NO_NAMESPACE, 0)
        self._specialisations: dict[Hashable, Kernel] = {}

    def __call__(
        self,
        /,
        *args: Any,
        grid_dim: Dimensions | None = None,
        block_dim: Dimensions | None = None,
        shared_bytes: int = 0,
        stream: Stream | None = None,
        **keywords: Any,
    ) -> Any:
        """Launch on the current device. NumPy arguments hold the results when this returns."""
        state, namespace = self._current, self.module._code.namespace
        if state.namespace is not namespace or state.version != namespace.version:
            state = self._state()
        kernel = self
        if keywords or len(args) != state.count:
            given = args
            if not (state.adapters and (own := state.adapters[0].attempt(args, keywords))):
                kernel, args = self.adapted(args, keywords)
            else:
                kernel, args = state.adapters[0].kernel, own
            if type(args) is Growing:
                shapes: dict[str, Any] = {"grid_dim": grid_dim, "block_dim": block_dim}
                launch = partial(_launch, **shapes, shared_bytes=shared_bytes, stream=stream)
                return launch_with_room(partial(self.adapted, given, keywords), launch)
            state = kernel._state()
        if done := state.repeat(args, grid_dim, block_dim, shared_bytes, stream):
            return None if done is True else done[0]
        routine, globals_, _ = ready = kernel._ready_for(args)
        shape = routine.geometry(grid_dim, block_dim, shared_bytes)
        result = routine.run(routine.operands(args) + globals_, shape, stream)
        kernel._cache(ready)
        return result

    def __getitem__(self, launch: tuple[Any, ...]) -> Callable[..., Any]:
        """Numba's spelling of a launch: `kernel[grid, block, stream, shared_bytes](...)`."""
        if not isinstance(launch, tuple) or not 2 <= len(launch) <= 4:
            raise TypeError(
                f"write {self.name}[grid, block], or [grid, block, stream, shared_bytes]"
            )
        padded: list[Any] = [*launch, 0, 0]
        grid, block, stream, shared = padded[:4]
        stream = None if stream == 0 else stream
        return partial(self, grid_dim=grid, block_dim=block, shared_bytes=shared, stream=stream)

    def bind(
        self,
        /,
        *args: Any,
        grid_dim: Dimensions | None = None,
        block_dim: Dimensions | None = None,
        shared_bytes: int = 0,
        stream: Stream | None = None,
        **keywords: Any,
    ) -> Callable[[], Any]:
        """Check a launch now, and return a function of no arguments that performs it."""
        dimensions = grid_dim, block_dim, shared_bytes
        if not keywords and len(args) == self._state().count:
            return BoundLaunch(self, args, dimensions, stream)
        return _AdaptedLaunch(
            self, args, keywords, partial(BoundLaunch, dimensions=dimensions, stream=stream)
        )

    def specialised(self, /, *args: Any, **keywords: Any) -> Kernel:
        """The kernel that such a call runs. It takes only the arguments' numbers and arrays."""
        return self.adapted(args, keywords)[0]

    def tune(self, /, *args: Any, **keywords: Any) -> tuple[int, ...]:
        """Time the candidates for the tile sizes that the kernel leaves open, and give the best.

        The arrays are left as they are. Later launches with these shapes on this device use it.
        """
        from clcuda.api.launch.tile_tuning import tune  # the planner is slow to import

        kernel, args = self.adapted(args, keywords)
        routine, globals_, _ = kernel._ready_for(args)
        best, state = tune(routine, routine.operands(args) + globals_), kernel._state()
        state.caches, state.repeat = {}, _decline
        return best

    def with_options(
        self, *, fast_math: bool | None = None, cuda_options: Sequence[str] | None = None
    ) -> Kernel:
        """The same kernel, compiled with other options."""
        options = compile_options(self.options, fast_math, cuda_options)
        return self if options == self.options else Kernel(self.module, self.name, options)

    def best_block_size(self, shared_bytes: int = 0) -> int:
        """The number of threads a block that fills the current device best."""
        routine = self.routine()
        if routine.declared_block:
            return prod(routine.declared_block)
        size, device = USUAL_BLOCK_SIZE, routine.device()
        if routine.launcher:
            size = routine.launcher.executable(device).best_block_size(shared_bytes)
        return min(size, routine.most_threads or size, device.limits.threads)

    @property
    def source(self) -> str:
        """The definition, as an s-expression."""
        self._follow(FLOAT)
        return show(self.module._code.namespace.form(self.name))

    @property
    def cuda_source(self) -> str:
        """The CUDA C that a GPU gets for contiguous arrays, with `real` as float."""
        return self._emit("cuda").decode()

    def ptx(self, arch: str) -> str:
        """`cuda_source` as PTX, for an architecture such as "sm_90". This needs no GPU."""
        return self._emit("ptx", arch).decode()

    def cubin(self, arch: str) -> bytes:
        """`cuda_source` as machine code, for an architecture such as "sm_90". This needs no GPU."""
        return self._emit("cubin", arch)

    # For the tools and libraries that are built on kernels.

    def adapted(
        self, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Kernel, tuple[Any, ...]]:
        """A kernel with a type for each parameter, and all of its arguments, by position."""
        state = self._state()
        if not keywords and state.count >= 0:
            optional = [x for x in state.namespace.signature(self.name) if x.default or x.kind]
            if len(args) >= state.count or not optional:
                return self, tuple(args)
        adapter, own = self._adapter(args, keywords)
        return adapter.kernel, own

    def _adapter(
        self, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Adapter, tuple[Any, ...]]:
        state = self._state()
        for adapter in state.adapters:
            if (own := adapter.attempt(args, keywords)) is not None:
                break
        else:
            adapter = self._new_adapter(args, keywords)
            own = adapter.attempt(args, keywords)
            assert own is not None
        state.adapters = [adapter, *[x for x in state.adapters[:_ADAPTERS] if x is not adapter]]
        return adapter, own

    def _new_adapter(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Adapter:
        from clcuda.api.program.specialisation import adaptation  # slow to import

        attempt, additions, has_objects = adaptation(self, args, keywords)
        known = self._specialisations
        if (kernel := known.get(additions) if additions else self) is None:
            if len(known) >= _SPECIALISATIONS:
                known.pop(next(iter(known)), None)
            kernel = known[additions] = self._defined_by(additions, self.name)
        return Adapter(attempt, kernel, has_objects)

    def _defined_by(self, additions: Sequence[Addition], name: str) -> Kernel:
        """A kernel with the same options, in a module of its own."""
        module = self.module._new()
        for addition in additions:
            module._add(addition)
        return Kernel(module, name, self.options)

    def program(self, real: Scalar = FLOAT) -> ir.Program:
        """The typed form of the kernel and of all that it calls."""
        self._follow(real)
        return self._program(real)

    def routine(self, real: Scalar = FLOAT) -> Routine:
        """What checks the arguments and makes the launches."""
        return self._ready(real).routine

    def routine_for(self, args: Sequence[Any]) -> Routine:
        """The routine that a call with such arguments would run."""
        routine = self._ready_for(args).routine
        routine.check_count(args)
        return routine

    def arrays_used(self, args: Sequence[Any]) -> list[tuple[Buffer, bool, bool]]:
        """Each array and global of such a call, with whether it may be read, and written."""
        routine, globals_, _ = self._ready_for(args)
        pairs = zip(inputs_of(routine.program), routine.operands(args) + globals_, strict=True)
        return [
            (buffer, var in routine.read, var in routine.written)
            for var, operand in pairs
            for buffer in buffers_in(operand)
        ]

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        self._follow(FLOAT)
        options = self.options
        state = self.module, self.name, options.fast_math, options.cuda_options
        return pickles.call, ("api", "kernel._unpickle", *state)

    def _emit(self, form: str, arch: str = "") -> bytes:
        from clcuda.api.program import listing  # the planner is slow to import

        return listing.emit(self.program(), form, self.options, arch)

    def _program(self, real: Scalar) -> ir.Program:
        namespace: Namespace = self.module._code.namespace
        return namespace.program(self.name, real)

    def _follow(self, real: Scalar) -> dict[str, Read]:
        return captures.follow(self.module, lambda: self._program(real))

    def _globals(self, program: ir.Program) -> list[Operand]:
        return [
            describe(self.module.globals._block(item), f"global {item.var.name}")
            for item in program.globals
            if item.var.space == "global"
        ]

    def _state(self) -> _Current:
        current, namespace = self._current, self.module._code.namespace
        version = namespace.version
        if current.version != version or current.namespace is not namespace:
            count = -1 if namespace.is_generic(self.name) else len(namespace.signature(self.name))
            current = _Current(namespace, version, namespace.uses_real(self.name), count)
            self._current = current
        return current

    def _cache(self, ready: Ready) -> LaunchCache | None:
        """Have the next launches try the cache for this routine and the current device first."""
        state = self._state()
        if not any(ready is known for known in state.ready.values()):
            return None
        if (key := (ready.routine, current_device(), imported())) not in state.caches:
            # Only an array's dtype says for certain what `real` stands for.
            kinds = [ready.routine.program.entry.params[at].type for at in state.real_positions]
            is_certain = not kinds or any(isinstance(kind, Pointer | Array) for kind in kinds)
            state.caches[key] = LaunchCache.make(*ready) if is_certain else None
        cache = state.caches[key]
        state.repeat = cache.launch if cache else _decline
        return cache

    def _ready_for(self, args: Sequence[Any]) -> Ready:
        positions = self._state().real_positions
        return self._ready(choose_real(args, positions, self.name) if positions else FLOAT)

    def _ready(self, real: Scalar) -> Ready:
        found = self._state().ready.get(real)
        if found is None or found.is_stale:
            changes = captures.change_test(self._follow(real))
            ready, program = self._state().ready, self._program(real)
            routine = self.module._code.routine(program, real, self.options, self.name)
            found = ready[real] = Ready(routine, self._globals(program), changes)
        return found


@dataclass(slots=True, eq=False, repr=False)
class _Checked:
    """A bound launch at one version of its namespace. Threads replace it whole."""

    namespace: Namespace
    version: int
    ready: Ready
    operands: list[Operand]
    shape: Geometry | None
    is_stable: bool  # whether the operands stay good from one call to the next
    cache: LaunchCache | None = None
    repeat: Callable[[], Any] = _decline

    def still_holds(self) -> bool:
        for operand in self.operands:
            if isinstance(operand, Buffer) and operand.has_become_read_only:
                return False
        return self.is_stable and not self.ready.is_stale


class BoundLaunch:
    """A launch with its arguments checked. It sees later changes to arrays and definitions."""

    def __init__(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        dimensions: tuple[Dimensions | None, Dimensions | None, int],
        stream: Stream | None,
    ) -> None:
        self._kernel, self._module = kernel, kernel.module
        self._args = args
        self._dimensions = dimensions
        self._stream = stream
        self._checked = self._check()

    def __call__(self) -> Any:
        checked, namespace = self._checked, self._module._code.namespace
        is_current = checked.namespace is namespace and checked.version == namespace.version
        if is_current and (checked.repeat() or self._rebind(checked)):
            return None
        if is_current and not checked.is_stable:
            grid, block, shared = self._dimensions
            options: dict[str, Any] = {"shared_bytes": shared, "stream": self._stream}
            return self._kernel(*self._args, grid_dim=grid, block_dim=block, **options)
        if not (is_current and checked.still_holds()):
            checked = self._checked = self._check()
        result = checked.ready.routine.run(checked.operands, checked.shape, self._stream)
        if checked.is_stable:
            checked.cache = self._kernel._cache(checked.ready)
        return result

    def _rebind(self, checked: _Checked) -> bool:
        """Launch from the cache, if it takes these arguments, and keep what it gives."""
        repeat = checked.cache and checked.cache.bind(self._args, *self._dimensions, self._stream)
        checked.repeat = repeat or _decline
        return bool(checked.repeat())

    def _check(self) -> _Checked:
        state, ready = self._kernel._state(), self._kernel._ready_for(self._args)
        shape = ready.routine.geometry(*self._dimensions)
        operands = ready.routine.operands(self._args) + ready.globals
        is_stable = all(map(_is_stable, self._args, operands))
        return _Checked(state.namespace, state.version, ready, operands, shape, is_stable)

    def __repr__(self) -> str:
        return f"<bound launch of {self._kernel.name}>"


class _AdaptedLaunch:
    """A bound launch that follows a generic kernel's definition, and the fields of its objects."""

    def __init__(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        keywords: Mapping[str, Any],
        bind: Callable[[Kernel, tuple[Any, ...]], BoundLaunch],
    ) -> None:
        self._kernel, self._call, self._bind = kernel, (args, keywords), bind
        self._bound = self._bound_anew()

    def _bound_anew(self) -> tuple[_Current, Adapter, tuple[Any, ...], BoundLaunch]:
        state = self._kernel._state()
        adapter, own = self._kernel._adapter(*self._call)
        return state, adapter, own, self._bind(adapter.kernel, own)

    def __call__(self) -> Any:
        state, adapter, own, launch = self._bound
        is_current = state is self._kernel._state()
        if is_current and adapter.has_objects:
            now = adapter.attempt(*self._call)
            is_current = now is not None and all(map(is_, now, own))
        if not is_current:
            *_, own, launch = self._bound = self._bound_anew()
        if type(own) is Growing and any(owner._grows for owner in own.owners):
            adapt = partial(self._kernel.adapted, *self._call)
            return launch_with_room(adapt, lambda kernel, args: self._bind(kernel, args)())
        return launch()

    def __repr__(self) -> str:
        return repr(self._bound[-1])


def _is_stable(arg: Any, operand: Operand) -> bool:
    """A record's value may change, and another library's array must be asked for its stream."""
    if isinstance(operand, bytes):
        return isinstance(arg, int | float | np.number | np.bool_)
    return isinstance(arg, np.ndarray | MemoryBlock | DeviceMemory)


def require_kernel(value: object) -> None:
    if not isinstance(value, Kernel):
        raise TypeError(f"expected a kernel, not a {type(value).__name__}")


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
