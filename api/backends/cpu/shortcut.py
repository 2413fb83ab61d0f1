"""A fast way into the CPU device for the usual call: contiguous arrays and plain numbers.

Each kernel gets a generated function that tests its arguments and packs the native request in one
go. Whatever it does not recognise it declines, and the general path then launches or explains.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clcuda.api.backends.cpu import pool
from clcuda.api.backends.cpu.compiled import Compiled
from clcuda.api.backends.cpu.executable import CpuExecutable
from clcuda.api.devices import registry
from clcuda.api.devices.geometry import MAX_FIXED_SHARED_BYTES, Geometry
from clcuda.api.launch.launcher import Launcher, Operand, Session, interceptor, shaped_positions
from clcuda.api.launch.repeats import REMEMBERED, Unrepeatable, is_repeatable, rehearse, remember
from clcuda.api.launch.scalars import format_code
from clcuda.api.memory import regions
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.codegen.llvm.runtime.abi import WORD, Request
from clcuda.lang.ir.types import Array, Pointer, Scalar, Type, Vector

if TYPE_CHECKING:
    from clcuda.api.program.kernel import Ready
    from clcuda.api.program.modules import Module

Steps = Sequence[tuple[Compiled, bytes]]

_C_CONTIGUOUS, _WRITEABLE = 0x1, 0x400  # NumPy's flags
_INTEGERS = frozenset({int, np.int32, np.int64, np.uint32, np.uint64})
_ACCEPTED = {"bool": {bool}, "float": _INTEGERS | {float, np.float32, np.float64}}

_TEMPLATE = """
def usable():
    return (
        module._code.namespace is namespace and namespace.version == version
        and current_device() is cpu and intercepting() is None and not regions
    )

def launch(args, grid, block, shared, stream, bind=False):
    if stream is not None or not usable():
        return None
    try:
        [{names}] = args
        shape = shapes.get((grid, block, shared, type(grid), type(block), type(shared)))
        if (shape := shape or learn(grid, block, shared)) is None:
            return None
{tests}
        request = pack(shape[1], {fields})
    except (TypeError, ValueError, OverflowError, PackError):
        return None
    steps = {steps}
    if bind or not steps:
        return steps
    for compiled, request in steps:
        if (stop := run(request)) or outcome.error:
            raise compiled.failure(stop, [])
    return True
"""


class Shortcut(NamedTuple):
    """`launch` gives a true value if it has launched; with `bind`, the steps that would."""

    usable: Callable[[], bool]
    launch: Callable[..., Any]
    globals: list[MemoryBlock]

    def bind(self, args: Sequence[Any], dimensions: Sequence[Any]) -> Callable[[], bool] | None:
        """A function that repeats one launch, and says whether it still could."""
        blocks = [arg for arg in (*args, *self.globals) if isinstance(arg, MemoryBlock)]
        views = [(block, block._ready) for block in blocks]
        if not (steps := self.launch(args, *dimensions, bind=True)):
            return None
        usable, run, outcome = self.usable, pool.pool().launch, pool.outcome

        def repeat() -> bool:
            if not usable():
                return False
            for block, view in views:
                if block._ready is not view:
                    return False
            for compiled, request in steps:
                if (stop := run(request)) or outcome.error:
                    raise compiled.failure(stop, [])
            return True

        return repeat


def _layout_names(n: int, kind: Pointer | Array) -> list[str]:
    """The variables that hold an argument's length, or its sizes and then its strides."""
    if isinstance(kind, Pointer):
        return [f"n{n}"]
    return [f"{prefix}{n}_{axis}" for prefix in "ns" for axis in range(kind.rank)]


def _array_tests(n: int, kind: Pointer | Array, written: bool) -> str:
    element = kind.element
    flags = _C_CONTIGUOUS | (_WRITEABLE if written else 0)
    if isinstance(kind, Array):
        # Another rank does not unpack, and is declined.
        names = _layout_names(n, kind)
        sizes, steps = ", ".join(names[: kind.rank]), ", ".join(names[kind.rank :])
        strides = f"a{n}.strides if type(a{n}) is ndarray else v{n}[2]"
        layout = f"[{sizes}] = a{n}.shape; [{steps}] = {strides}"
    else:
        layout = f"n{n} = a{n}.size"
    components = "False"
    if isinstance(kind, Pointer) and isinstance(element, Vector):
        components = f"a{n}.dtype is c{n} and a{n}.shape[-1:] == ({element.count},)"
    return f"""
        if type(a{n}) is ndarray and a{n}.flags.num & {flags} == {flags}:
            p{n} = data[id(a{n}) >> 3]
        elif type(a{n}) is MemoryBlock and (v{n} := a{n}._ready) is not None:
            p{n} = v{n}[0]
        else:
            return None
        if p{n} % {min(element.align, 8)}:
            return None
        if a{n}.dtype is d{n} or a{n}.dtype == d{n}:
            {layout}
        elif {components}:
            n{n} = a{n}.size // {getattr(element, "count", 1)}
        else:
            return None"""


def _is_simple(kind: Type) -> bool:
    if isinstance(kind, Pointer | Array):
        return not isinstance(kind.element, Pointer)
    return isinstance(kind, Scalar)


def make_shortcut(module: Module, version: int, ready: Ready) -> Shortcut | None:
    routine = ready.routine
    params = routine.program.entry.params
    if not all(_is_simple(param.type) for param in params) or not is_repeatable(ready):
        return None
    scope: dict[str, Any] = {}
    tests, fields, codes = [], [], []
    for n, param in enumerate(params):
        kind = param.type
        if isinstance(kind, Scalar):
            scope[f"t{n}"] = _ACCEPTED.get(kind.kind, _INTEGERS)
            tests.append(f"        if type(a{n}) not in t{n}: return None")
            fields.append(f"a{n}")
            codes.append(f"{format_code(kind)}{WORD - kind.size}x")
        elif isinstance(kind, Pointer | Array):
            scope[f"d{n}"] = dtype_of(kind.element)
            scope[f"c{n}"] = dtype_of(getattr(kind.element, "element", kind.element))
            tests.append(_array_tests(n, kind, param in routine.written))
            fields += (words := [f"p{n}", *_layout_names(n, kind)])
            codes.append(f"{len(words)}q")
    for n, operand in enumerate(ready.globals):
        scope[f"g{n}"] = getattr(operand, "block", None)
        tests.append(f"        if (w{n} := g{n}._ready) is None: return None")
        fields.append(f"w{n}[0], 1")
        codes.append("2q")
    recorder = _Recorder(ready)
    scope |= {
        "module": module,
        "namespace": module._code.namespace,
        "version": version,
        "current_device": registry.current_device,
        "cpu": recorder.cpu,
        "intercepting": interceptor.get,
        "regions": regions.REGIONS,
        "ndarray": np.ndarray,
        "MemoryBlock": MemoryBlock,
        # An array's data pointer follows the object's header, as NumPy's C ABI promises.
        "data": pool.ffi.cast("uintptr_t *", object.__basicsize__),
        "pack": struct.Struct(f"={WORD * Request.ARGUMENTS}s{''.join(codes)}").pack,
        "PackError": struct.error,
        "shapes": recorder.shapes,
        "learn": recorder.learn,
        "plans": recorder.plans,
        "record": recorder.record,
        "run": pool.pool().launch,
        "outcome": pool.outcome,
    }
    planned = "plans.get(request) or record(request, args, shape[0], bind)"
    source = _TEMPLATE.format(
        names=", ".join(f"a{n}" for n in range(len(params))),
        tests="\n".join(tests),
        fields=", ".join(fields),
        steps="((shape[0], request),)" if routine.launcher else planned,
    )
    exec(compile(source, "<launch shortcut>", "exec"), scope)
    launch = scope["launch"]
    return Shortcut(scope["usable"], launch, [scope[f"g{n}"] for n in range(len(ready.globals))])


class _Recorder:
    """What the general path has worked out, kept for the launches that follow."""

    def __init__(self, ready: Ready) -> None:
        self._routine = ready.routine
        self.cpu = registry.get_device("cpu")
        self.shapes: dict[Any, tuple[Any, bytes]] = {}
        self.plans: dict[bytes, Steps] = {}

    def learn(self, grid: Any, block: Any, shared: Any) -> tuple[Any, bytes] | None:
        """The code for a launch's shape (for a plan, the shape), and how its request starts."""
        routine, launcher = self._routine, self._routine.launcher
        shape = routine.geometry(grid, block, shared)
        if launcher is None:
            found: tuple[Any, bytes] = shape, struct.pack("3q", *shape.block) if shape else b""
        else:
            assert shape is not None
            if 0 in shape.grid or launcher.static_shared_bytes + shared > MAX_FIXED_SHARED_BYTES:
                return None
            executable = launcher.executable(self.cpu, shaped_positions(routine.program))
            assert isinstance(executable, CpuExecutable)
            compiled = executable.compiled(shape.block)
            if compiled.regions is not None:
                return None
            words = (compiled.entry, *shape.grid, *shape.block, shape.shared_bytes, 0, 0)
            found = compiled, struct.pack(f"{Request.ARGUMENTS:d}q", *words)
        remember(self.shapes, (grid, block, shared, type(grid), type(block), type(shared)), found)
        return found

    def record(self, key: bytes, args: Sequence[Any], shape: Geometry | None, bind: bool) -> Any:
        if key not in self.plans:  # arguments met once may never come again
            remember(self.plans, key, ())
            if not bind:
                return None
        steps: list[tuple[Compiled, bytes]] = []

        def note(
            launcher: Launcher, session: Session, operands: Sequence[Operand], at: Geometry
        ) -> None:
            executable, arguments = launcher.prepare(session, operands)
            assert isinstance(executable, CpuExecutable)
            compiled = executable.compiled(at.block)
            if compiled.regions is not None or len(steps) == REMEMBERED:
                raise Unrepeatable
            steps.append((compiled, executable.request(compiled, arguments, *at)))

        if not rehearse(self._routine, args, shape, None, note):
            return None
        self.plans[key] = steps
        return steps
