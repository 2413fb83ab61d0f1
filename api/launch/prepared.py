"""A cache on the launch path, for the usual call: numbers, and arrays that need no copying.

It keeps what the path has worked out for a shape of launch, or for a plan's arguments. Each kernel
gets a generated function that tests the arguments and packs them in one go. Whatever that does not
recognise it declines, and the path itself then launches or explains.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from math import prod
from types import CodeType
from typing import Any

import numpy as np

from clcuda.api.arrays import dense_strides
from clcuda.api.devices import registry
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.packing import WORD, Packing, input_types, inputs_of, struct_format
from clcuda.api.devices.streams import stream_on
from clcuda.api.launch.changes import ChangeTest
from clcuda.api.launch.launcher import Operand, buffers_in, observer
from clcuda.api.launch.libraries import Library, libraries_for
from clcuda.api.launch.recorded import MOST_WEIGHT, MovablePlan, NotRepeatable, RecordedPlan
from clcuda.api.launch.routine import Routine
from clcuda.api.launch.scalars import format_code, packer
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import REGIONS, Permit
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.memory.raw import DeviceMemory
from clcuda.api.memory.watchers import WATCHERS
from clcuda.lang.ir.types import BFLOAT16, VOID, Array, Pointer, Scalar, Struct, Vector

_REMEMBERED = 256  # shapes or plans of one kernel, and launches of a bound one
_ALIGNMENT = 16  # the most that a plan may rely on
_C_CONTIGUOUS, _WRITEABLE = 0x1, 0x400  # NumPy's flags
_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_ACCEPTED = {"bool": {bool, np.bool_}, "float": _INTEGERS | {float, np.float32, np.float64}}
# Indexed by an array's `id` in words, it gives the pointer that follows the object's header.
_DATA_POINTERS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_size_t))

# Argument N is `aN`. An array has its address in `pN` and dtype in `tN`; a block, a permit in `kN`.
_LAUNCH = """
def launch(args, grid, block, shared, stream, bind=False):
    if (chosen() or registry.default) is not current or observing() or regions or tapes:
        return None
    {captured}
    try:
        queue = default_stream if stream is None else stream_on(stream, device)
        [{names}] = args
        {nothing_lent}
        {tests}
        if {is_for_a_plan} or {is_lent_and_unfit}:
            return None
        key = grid, block, shared, type(grid), type(block), type(shared)
        if (shape := shapes.get(key) or learn(key)) is None:
            return None
        header, start, known_grid, known_block = shape
        # Inside a tuple too, 1.0 and True would pass for 1.
        if grid is not known_grid and type(grid) is not int:
            for extent in grid if isinstance(grid, tuple) else ():
                if type(extent) not in integers:
                    return None
        if block is not known_block and type(block) is not int:
            for extent in block if isinstance(block, tuple) else ():
                if type(extent) not in integers:
                    return None
        request = header + pack({fields})
    except (TypeError, ValueError, OverflowError, RuntimeError, PackError):
        return None
    if {is_plan}:
        plan = plans.get(request) or record_plan(request, args, start, stream, bind)
        if plan is None or {has_scratch} or plan.scratch:
            if plan is None or bind:
                return None
            {plan_notices}
            return plan.run(queue)
        steps = plan.steps
    else:
        steps = ((start, request),)
    if bind or not steps:
        return steps and (steps, queue, [{permits}])
    {notices}
    try:
        for start, request in steps:
            start(request, queue)
    finally:
        {keep}
    return True
"""
_KEEP = """for array in lent:
            if id(array) not in recent:
                add_recent(lent)
                break"""
# A bound launch. Its lists are unrolled, since a loop costs more than the test in it.
_REPEAT = """
def make(current, regions, stream, device, queue, kept, permits, written, steps):
    [{permits}], [{written}], [{steps}] = permits, written, steps

    def repeat(_kept=kept):
        if (chosen() or registry.default) is not current or observing() or regions or tapes:
            return False
        if stream is not None and stream_on(stream, device) is not queue:
            return False
        try:
            if {doubts}:
                return False
        except Exception:
            return False
        {starts}
        return True

    return repeat
"""
# A block's `aN` ends as its view, which keeps the memory even if another thread frees the block.
_ARRAY = """
        if type(a{n}) is host_array and a{n}.flags.num & {flags} == {flags}:
            p{n}, t{n}, k{n} = data[id(a{n}) >> 3], a{n}.dtype, None{layout}
        elif type(a{n}) is MemoryBlock or (
            type(a{n}) is DeviceMemory and (a{n} := a{n}._block) is not None
        ):
            v{n} = (k{n} := a{n}.{permit}).view
            if k{n}.stream is not queue:
                v{n} = (k{n} := a{n}._permit(queue, {written})).view
                if k{n}.stream is not queue:
                    return None
            p{n}, t{n}, a{n} = k{n}.address, a{n}._dtype, v{n}{layout}{libraries}
        else:
            return None"""
_LAYOUT = """
            if p{n} % {alignment}:
                return None
            if t{n} is d{n} or t{n} == d{n}:
                {layout}
            elif {has_components}:
                {component_layout}
            else:
                return None"""


class _NoPlan(Enum):
    """Why no movable plan is kept for some arguments."""

    NEVER_MET = auto()
    MET_ONCE = auto()
    IMMOVABLE = auto()


class LaunchCache:
    """The quick way to one routine, while one device is current.

    `launch(args, grid_dim, block_dim, shared_bytes, stream)` gives a true value if it has launched:
    True, or a tuple of the result.
    """

    def __init__(
        self, routine: Routine, globals_: Sequence[Operand], changes: ChangeTest | None
    ) -> None:
        self._changes = changes
        self._routine = routine
        self._current, self._device = registry.current_device(), routine.device()
        self._regions = REGIONS if self._device.is_host else ()  # host memory may be stale then
        self._shapes: dict[Any, tuple[Any, ...]] = {}
        self._plans: dict[bytes, RecordedPlan | None] = {}
        # By a request with only the alignment of its addresses.
        self._movable: dict[int, MovablePlan | _NoPlan] = {}
        types = input_types(routine.program)
        *offsets, self._size = Packing(types).offsets
        self._arrays = [n for n, kind in enumerate(types) if isinstance(kind, Pointer | Array)]
        places, mask = [offsets[n] for n in self._arrays], bytearray(self._size)
        for at in places:
            struct.pack_into("=q", mask, at, -_ALIGNMENT)
        self._outline = ~int.from_bytes(mask)
        gaps = [at - before - WORD for before, at in pairwise([-WORD, *places])]
        self._addresses = struct.Struct("=" + "".join(f"{gap}xQ" for gap in gaps)).unpack_from
        self.launch = self._generate([buffers_in(operand)[0].block for operand in globals_])

    @classmethod
    def make(
        cls, routine: Routine, globals_: Sequence[Operand], changes: ChangeTest | None
    ) -> LaunchCache | None:
        """None unless the routine makes the same launches whenever its arguments agree."""
        entry = routine.program.entry
        pointers = [var.type for var in entry.params if isinstance(var.type, Pointer)]
        if not routine.device().prepares_launches:
            return None
        if any(isinstance(pointer.element, Pointer) for pointer in pointers):
            return None
        if routine.launcher is None and globals_:
            return None
        if _has_scratch(routine) and not routine.device().is_host:  # streams would share it
            return None
        if routine.launcher and routine.apart:  # only the full path compares the arrays
            return None
        return cls(routine, globals_, changes)

    def bind(self, args: Sequence[Any], *options: Any) -> Callable[[], bool] | None:
        """A function that repeats one launch, and says whether it still could."""
        if not (found := self.launch(args, *options, bind=True)):
            return None
        steps, queue, given = found
        if len(steps) > _REMEMBERED:
            return None
        permits: list[Permit] = [permit for permit in given if permit]
        pairs = zip(self._routine.program.entry.params, args, strict=True)
        written = [a for var, a in pairs if type(a) is np.ndarray and var in self._routine.written]
        # A host kernel runs while other threads do, one of which may free a block.
        kept = [permit.view for permit in permits if self._device.is_host]
        test, scope = (self._changes.expression, self._changes.scope) if self._changes else ("", {})
        make = _defined("make", _repeater(len(permits), len(written), len(steps), test), scope)
        context = self._current, self._regions, options[-1], self._device
        repeat: Callable[[], bool] = make(*context, queue, kept, permits, written, steps)
        return repeat

    def _generate(self, globals_: Sequence[MemoryBlock | None]) -> Callable[..., Any]:
        routine, device = self._routine, self._device
        count = len(routine.program.entry.params)
        libraries = libraries_for(device)
        scope: dict[str, Any] = {k: v for each in libraries for k, v in each.scope.items()}
        tests, fields, formats, permits, large = [], [], [], [], []
        inputs = zip(inputs_of(routine.program), input_types(routine.program), strict=True)
        for n, (var, kind) in enumerate(inputs):
            formats.append(struct_format(kind))
            if isinstance(kind, Scalar) and kind != BFLOAT16:  # for which `struct` has no letter
                scope[f"d{n}"] = _ACCEPTED.get(kind.kind, _INTEGERS)
                tests.append(f"if type(a{n}) not in d{n}: return None")
                fields.append(f"a{n}")
                formats[-1] = f"{format_code(kind)}{WORD - kind.size}x"
            elif isinstance(kind, Scalar | Struct):
                scope[f"d{n}"] = packer(kind, "")
                fields.append(f"d{n}(a{n})")
            elif isinstance(kind, Pointer | Array):
                scope[f"d{n}"] = dtype_of(kind.element)
                if isinstance(kind.element, Vector):
                    scope[f"c{n}"] = dtype_of(kind.element.element)
                if n >= count:
                    scope[f"g{n}"] = globals_[n - count]
                    tests.append(f"a{n} = g{n}")
                others = "".join(each.branch(n, kind, scope) for each in libraries if n < count)
                tests.append(_array_tests(n, kind, var in routine.written, others))
                fields += f"p{n}", *_layout_names(n, kind)
                permits.append(f"k{n}")
                if routine.least_tuned and device.vector_unit:
                    lengths = _layout_names(n, kind)[: getattr(kind, "rank", 1)]
                    large.append(f"grid is None and {' * '.join(lengths)} >= {routine.least_tuned}")
        scope |= {
            "current": self._current,
            "has_changed": self._changes and self._changes.has_changed,
            "device": device,
            "default_stream": device.default_stream,
            "regions": self._regions,
            "host_array": np.ndarray if device.is_host else None,
            "MemoryBlock": MemoryBlock,
            "DeviceMemory": DeviceMemory,
            "prod": prod,
            "integers": _INTEGERS,
            "data": _DATA_POINTERS,
            "pack": struct.Struct(f"={''.join(formats)}").pack,
            "PackError": struct.error,
            "shapes": self._shapes,
            "learn": self._learn,
            "plans": self._plans,
            "record_plan": self._record_plan,
            "recent": device.sharing and device.sharing.recent,
            "add_recent": device.sharing and device.sharing.add_recent,
        }
        source = _LAUNCH.format(
            captured="if has_changed(): return None" if self._changes else "",
            names=", ".join(f"a{n}" for n in range(count)),
            tests="\n        ".join(tests),
            fields=", ".join(fields),
            is_plan=routine.launcher is None,
            is_for_a_plan=" or ".join(large) or False,
            has_scratch=_has_scratch(routine),
            permits=", ".join(permits),
            **self._lending(libraries),
        )
        return _defined("launch", _compiled(source), scope)

    def _lending(self, libraries: Sequence[Library]) -> dict[str, str]:
        """The code that deals with other libraries' arrays, which are noted in `lent`."""
        params, has_streams = self._routine.program.entry.params, not self._device.is_host
        written = [f"a{n}" for n, var in enumerate(params) if var in self._routine.written]
        notices = [x.notice.format(a=name) for x in libraries for name in written if x.notice]
        unfit = [f"by_{x.name} and {x.stream} != queue.handle" for x in libraries if has_streams]
        return {
            "nothing_lent": "".join(f"by_{x.name} = " for x in libraries) + "lent = ()",
            # They may change from one repeat to the next, so no bound launch keeps their fields.
            "is_lent_and_unfit": f"lent and ({' or '.join(['bind', *unfit])})",
            "notices": "\n    ".join(notices),
            "plan_notices": "\n            ".join(notices),
            "keep": _KEEP if libraries and has_streams else "pass",
        }

    def _learn(self, key: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """A shape's header, what starts its requests (for a plan, the shape), grid and block."""
        launcher, shape = self._routine.launcher, self._routine.geometry(*key[:3])
        found: tuple[bytes, Any] | None
        if launcher is None or shape is None:
            found = repr(shape).encode(), shape
        else:
            launcher.check_limits(self._device, shape)
            found = None if 0 in shape.grid else launcher.executable(self._device).prepare(shape)
        if not found:
            return None
        _remember(self._shapes, key, entry := (*found, *key[:2]))
        return entry

    def _record_plan(
        self, key: bytes, args: Sequence[Any], shape: Geometry | None, stream: Any, at_once: bool
    ) -> RecordedPlan | None:
        """A plan's launches, found by running it with an observer that starts none."""
        outline = int.from_bytes(key) & self._outline
        addresses = self._addresses(key, len(key) - self._size)
        movable = self._movable.get(outline, _NoPlan.NEVER_MET)
        if isinstance(movable, MovablePlan) and (moved := movable.at(addresses)):
            _remember(self._plans, key, moved)
            return moved
        # Arguments that are met once may never come again.
        if not (at_once or key in self._plans or movable is _NoPlan.MET_ONCE):
            _remember(self._plans, key, None)
            if movable is _NoPlan.NEVER_MET:
                _remember(self._movable, outline, _NoPlan.MET_ONCE)
            return None
        token = observer.set(plan := RecordedPlan())
        try:
            plan.result = self._routine.run(operands := self._routine.operands(args), shape, stream)
            if not isinstance(plan.result, Buffer | int | float | None):
                raise NotRepeatable
        except Exception:  # the path launches, or raises this again in its own place
            plan = RecordedPlan()
        finally:
            observer.reset(token)
        originals = [x.plan for x in self._movable.values() if isinstance(x, MovablePlan)]
        kept = {*self._plans.values(), *originals, plan}
        if sum(x.weight for x in kept if x) > MOST_WEIGHT:
            self._plans.clear()
            self._movable.clear()
        _remember(self._plans, key, plan)
        if movable not in (_NoPlan.NEVER_MET, _NoPlan.MET_ONCE):
            return plan
        _remember(self._movable, outline, _NoPlan.IMMOVABLE)
        if plan.steps:
            sizes = [buffers_in(operands[n])[0].nbytes for n in self._arrays]
            with suppress(NotRepeatable):
                self._movable[outline] = MovablePlan(plan, list(zip(addresses, sizes, strict=True)))
        return plan


def _has_scratch(routine: Routine) -> bool:
    """Whether a call gives a result, or its launches hand values on in arrays of the plan's own."""
    if routine.launcher:
        return False
    return routine.program.entry.result != VOID or bool(
        (routine.tiled or routine).runner.plan.cells
    )


@lru_cache(_REMEMBERED)
def _repeater(permits: int, written: int, steps: int, changes: str) -> CodeType:
    """What makes a bound launch with so many permits, written NumPy arrays and steps."""
    doubts = [f"k{n}.stream is not queue" for n in range(permits)]
    doubts += [f"not a{n}.flags.writeable" for n in range(written)]
    source = _REPEAT.format(
        permits=", ".join(f"k{n}" for n in range(permits)),
        written=", ".join(f"a{n}" for n in range(written)),
        steps=", ".join(f"(start{n}, request{n})" for n in range(steps)),
        doubts=" or ".join([*doubts, changes or "False"]),
        starts="; ".join(f"start{n}(request{n}, queue)" for n in range(steps)),
    )
    return _compiled(source)


def _compiled(source: str) -> CodeType:
    return compile(source, "<prepared launch>", "exec")


def _defined(name: str, code: CodeType, scope: dict[str, Any]) -> Callable[..., Any]:
    scope |= {
        "registry": registry,
        "chosen": registry.chosen.get,
        "stream_on": stream_on,
        "observing": observer.get,
        "tapes": WATCHERS,
    }
    made: dict[str, Callable[..., Any]] = {}
    exec(code, scope, made)
    return made[name]


def _remember(memory: dict[Any, Any], key: Any, value: Any) -> None:
    if len(memory) >= _REMEMBERED:
        memory.clear()
    memory[key] = value


def _layout_names(n: int, kind: Pointer | Array) -> list[str]:
    """The variables that hold an argument's length, or its sizes and then its strides."""
    if isinstance(kind, Pointer):
        return [f"n{n}"]
    return [f"{prefix}{n}_{axis}" for prefix in "ns" for axis in range(kind.rank)]


def _array_tests(n: int, kind: Pointer | Array, written: bool, libraries: str) -> str:
    """Code that leaves an array's fields in its variables. `libraries` has further branches."""
    element, names = kind.element, _layout_names(n, kind)
    size = f"(a{n}.size if k{n} is None else prod(a{n}.shape))"
    layout, has_components = f"n{n} = {size}", "False"
    own, component_layout = element.shape if isinstance(element, Vector) else (), "pass"
    if isinstance(element, Vector):
        steps = dense_strides(own, element.element.size)
        has_components = f"t{n} is c{n} and a{n}.shape[-{len(own)}:] == {own}"
        has_components += f" and a{n}.strides[-{len(own)}:] == {steps}"
        component_layout = f"{layout} // {element.count}"
    if isinstance(kind, Array):  # another rank does not unpack, and is declined
        sizes, strides = ", ".join(names[: kind.rank]), ", ".join(names[kind.rank :])
        layout = f"[{sizes}] = a{n}.shape; [{strides}] = a{n}.strides"
        component_layout = layout.replace("] =", f"{', _' * len(own)}] =")
    layout = _LAYOUT.format(
        n=n,
        alignment=min(element.align, WORD),
        layout=layout,
        has_components=has_components,
        component_layout=component_layout,
    )
    return _ARRAY.format(
        n=n,
        flags=_C_CONTIGUOUS | (_WRITEABLE if written else 0),
        written=written,
        permit="_to_write" if written else "_to_read",
        layout=layout,
        libraries=libraries,
    )
