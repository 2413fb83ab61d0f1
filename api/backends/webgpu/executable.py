"""A kernel for a WebGPU device, which is built for each variant that its launches need."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import prod
from typing import Any

import numpy as np
import wgpu

from clcuda.api.backends.webgpu.queue import Buffer, Queue, located
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Argument, Executable, Options, Prepared, View
from clcuda.api.devices.lists import Gathered
from clcuda.api.devices.packing import input_types, struct_format
from clcuda.api.devices.portable import with_guard_arguments
from clcuda.api.errors import Triple
from clcuda.lang.codegen.wgsl import SMALL, TABLES, Shader, Target, Variant, emit
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import INT, LONG, Array, Pointer, round_up
from clcuda.lang.passes.guards.lowering import can_fail

_MOST_BLOCKS = 65535  # along an axis of one dispatch
_GROUPS_KEPT = _REQUESTS_KEPT = 64
_SHARED_STEP = 256  # so that launches of like sizes share their code
_HEADER = struct.Struct("5i").pack
_LONG = struct.Struct("q").unpack_from
_BUFFERS = "separate buffers, with any for its checks and its tables"
_SHARED = "bytes of shared memory, with any for the warp operations of {} threads"


class Pipeline:
    """A compiled module, with the buffer for its arguments."""

    def __init__(self, queue: Queue, shader: Shader) -> None:
        self._queue, self._numbers, gpu = queue, [n for n, _ in shader.bindings], queue.gpu
        kinds = [
            "storage" if is_written else "read-only-storage" for _, is_written in shader.bindings
        ]
        self._layout = gpu.create_bind_group_layout(
            entries=[
                {"binding": n, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for n, kind in enumerate([*kinds, "uniform"])
            ]
        )
        self._pipeline = gpu.create_compute_pipeline(
            layout=gpu.create_pipeline_layout(bind_group_layouts=[self._layout]),
            compute={"module": gpu.create_shader_module(code=shader.text), "entry_point": "main"},
        )
        self._arguments = gpu.create_buffer(size=shader.argument_bytes, usage="UNIFORM|COPY_DST")
        self._tables = Buffer(queue, len(shader.tables)) if shader.tables else None
        if self._tables:
            self._tables._write(np.frombuffer(shader.tables, np.uint8), 0, queue)
        self._held = b""
        self._groups: dict[tuple[int, ...], Any] = {}

    def group(self, buffers: Sequence[Buffer]) -> Any:
        """The bind group for a launch's buffers, in the order of their numbers."""
        gpu = self._queue.gpu
        if (group := self._groups.get(key := tuple([x.address for x in buffers]))) is None:
            if len(self._groups) >= _GROUPS_KEPT:
                self._groups.clear()
            bound: list[Any] = [self._tables if n == TABLES else buffers[n] for n in self._numbers]
            memories = enumerate([*(buffer.memory for buffer in bound), self._arguments])
            entries = [{"binding": n, "resource": {"buffer": memory}} for n, memory in memories]
            group = self._groups[key] = gpu.create_bind_group(layout=self._layout, entries=entries)
        return group

    def dispatch(self, group: Any, arguments: bytes, grid: Triple) -> None:
        gpu = self._queue.gpu
        if arguments != self._held:
            gpu.queue.write_buffer(self._arguments, 0, arguments)
            self._held = arguments
        encoder = gpu.create_command_encoder()
        commands = encoder.begin_compute_pass()
        commands.set_pipeline(self._pipeline)
        commands.set_bind_group(0, group)
        commands.dispatch_workgroups(*grid)
        commands.end()
        gpu.queue.submit([encoder.finish()])


class WebGpuExecutable(Executable):
    """`program` is as the user wrote it, and `lowered` has a `number` if it has guards."""

    def __init__(
        self,
        queue: Queue,
        program: ir.Program,
        lowered: ir.Program,
        number: int,
        options: Options,
        target: Target,
    ) -> None:
        self._queue, self._entry, self._program = queue, program.entry, lowered
        self._number, self._options, self._target = number, options, target
        self._given, self._types = input_types(program), input_types(lowered)
        self._longs = [at for at, kind in enumerate(self._types) if kind == LONG]
        self._fallible = can_fail(lowered)
        self._pipelines: dict[Variant, Pipeline] = {}

    def launch(self, arguments: Sequence[Argument], geometry: Geometry, stream: Queue) -> None:
        gathered = Gathered(arguments, stream) if list in map(type, arguments) else None
        self._bound(gathered.arguments if gathered else arguments, geometry)()
        if gathered:
            gathered.scatter()

    def prepare(self, geometry: Geometry) -> Prepared:
        known: dict[bytes, Callable[[], None]] = {}
        unpack = struct.Struct("=" + "".join(map(struct_format, self._given))).unpack

        def learn(request: bytes) -> Callable[[], None]:
            if len(known) >= _REQUESTS_KEPT:
                known.clear()
            fields = iter(unpack(request))
            arguments = [_unpacked(kind, fields) for kind in self._given]
            return known.setdefault(request, self._bound(arguments, geometry))

        return Prepared(b"", lambda request, _: (known.get(request) or learn(request))())

    def _bound(self, given: Sequence[Any], geometry: Geometry) -> Callable[[], None]:
        """A function that queues this launch. It keeps none of the buffers alive."""
        (x, y, z), block, shared_bytes = geometry
        queue, params = self._queue, self._entry.params
        if self._number:
            given = with_guard_arguments(params, given, geometry, queue.cells, self._number)
        buffers: dict[Any, int] = {}
        numbers, parts, longest = [], [], 0
        for kind, item in zip(self._types, given, strict=True):
            if not isinstance(kind, Pointer | Array):
                parts.append((item + bytes(3))[: round_up(size_of(kind), 4)])
                continue
            numbers.append(buffers.setdefault(item.allocation, len(buffers)))
            words = [item.offset]
            if isinstance(kind, Array):
                words += *item.shape, *item.strides
                longest = max(longest, *item.shape, 0)
            parts.append(struct.pack(f"{len(words)}I", *[word & 0xFFFFFFFF for word in words]))
        if longest > INT.limits[1]:
            limit = f"the limit on {self._queue.device.name} is {INT.limits[1]:,}"
            raise ValueError(f"an array has {longest:,} elements along an axis; {limit}")
        variant = Variant(
            block,
            round_up(shared_bytes, _SHARED_STEP),
            tuple(numbers),
            max(x * block[0], longest) < SMALL,
            tuple([abs(_LONG(given[at])[0]) < SMALL for at in self._longs]),
        )
        packed = b"".join(parts)
        with queue.lock:
            pipeline = self._pipelines.get(variant) or self._build(variant)
            group = pipeline.group([*buffers])

        dispatch, lock, fallible = pipeline.dispatch, queue.lock, self._fallible
        dispatches = [
            (_HEADER(0, first, x, y, z) + packed, (min(x - first, _MOST_BLOCKS), y, z))
            for first in range(0, x, _MOST_BLOCKS)
        ]

        def start() -> None:
            with lock:
                for arguments, grid in dispatches:
                    dispatch(group, arguments, grid)
                queue.may_have_failed |= fallible

        return start

    def _build(self, variant: Variant) -> Pipeline:
        options, device, name = self._options, self._queue.device, self._entry.name
        shader = emit(self._program, options.dense, options.fast_math, self._target, variant)
        limits = self._queue.gpu.limits
        for needed, limit, what in (
            (len(shader.bindings), "storage-buffers-per-shader-stage", _BUFFERS),
            (shader.argument_bytes, "uniform-buffer-binding-size", "bytes of arguments"),
            (
                shader.shared_bytes,
                "compute-workgroup-storage-size",
                _SHARED.format(prod(variant.block)),
            ),
        ):
            if needed > (most := limits[f"max-{limit}"]):
                raise ValueError(
                    f"{name} needs {needed} {what}; the limit is {most} on {device.name}"
                )
        try:
            pipeline = self._pipelines[variant] = Pipeline(self._queue, shader)
        except wgpu.GPUError as error:
            message = f"the compiler of {device.name} refused {name}"
            raise CompileError(message, self._entry.span, str(error)) from None
        return pipeline


def _unpacked(kind: Any, fields: Iterator[Any]) -> Any:
    """The next argument of a prepared launch."""
    if not isinstance(kind, Pointer | Array):
        return next(fields)
    place, rank = located(next(fields)), getattr(kind, "rank", 1)
    shape = tuple(islice(fields, rank))
    return View(*place, shape, tuple(islice(fields, rank)) if isinstance(kind, Array) else ())
