"""One WebGPU device."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

from clcuda.api.backends.webgpu import probes
from clcuda.api.backends.webgpu.executable import WebGpuExecutable
from clcuda.api.backends.webgpu.listing import source_of
from clcuda.api.backends.webgpu.queue import Buffer, Event, Queue
from clcuda.api.devices.checks import compile_checked
from clcuda.api.devices.geometry import WIDEST
from clcuda.api.devices.interface import Device, Executable, Feature, Options, Unit
from clcuda.api.devices.portable import block_tiles, report_at_exit
from clcuda.api.errors import Triple
from clcuda.lang.codegen.wgsl import Target
from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.portable.entry import has_barriers
from clcuda.lang.passes.portable.needs import Abilities, check_needs

_USUAL_COMPUTE_UNITS = 32  # WebGPU does not tell


class WebGpuDevice(Device):
    prepares_launches = True

    default_stream: Queue

    def __init__(self, name: str, handle: Any, features: frozenset[Feature], is_gpu: bool) -> None:
        super().__init__(name)
        self.features, self._is_gpu = features, is_gpu
        self.model: str = handle.adapter.info["device"]
        self.driver: str = handle.adapter.info["backend_type"]
        self.default_stream = Queue(self, handle)
        if not (is_gpu or probes.finishes_loops(self.default_stream)):
            raise ValueError(
                f"the driver of {name} ends long loops early, and so would give wrong results: "
                "install a newer one, such as lavapipe 26"
            )
        report_at_exit(self)
        self.packet_bytes = 16 if is_gpu else 0
        most = handle.limits
        sizes = (most[f"max-compute-workgroup-size-{axis}"] for axis in "xyz")
        x, y, z = map(min, WIDEST.block, sizes)
        self.limits = WIDEST._replace(
            threads=min(WIDEST.threads, most["max-compute-invocations-per-workgroup"]),
            block=(x, y, z),
            shared_bytes=min(WIDEST.shared_bytes, most["max-compute-workgroup-storage-size"]),
        )

    @property
    def is_usable(self) -> bool:
        return self.default_stream.process == os.getpid()

    @property
    def compute_units(self) -> int:
        return _USUAL_COMPUTE_UNITS if self._is_gpu else os.cpu_count() or 1

    @property
    def tile_target(self) -> Any:
        return block_tiles(self)

    @cached_property
    def target(self) -> Target:
        lacks = frozenset(map(str, frozenset(Feature) - self.features))
        has_int64 = "shader-int64" in self.default_stream.gpu.features
        floats = [32, 64][: 1 + (Feature.FLOAT64 in self.features)]
        return Target(
            Abilities(self.name, lacks, emulates_doubles=True),
            has_int64,
            all(probes.fuses(self.default_stream, bits) for bits in floats),
        )

    def allocate(self, nbytes: int) -> Buffer:
        return Buffer(self.default_stream, nbytes)

    def stream(self) -> Queue:
        return self.default_stream

    def event(self, stream: Queue, timing: bool = False) -> Event:
        return Event(stream, timing)

    def compile(self, program: ir.Program, options: Options) -> Executable:
        queue, target = self.default_stream, self.target

        def version(lowered: ir.Program, number: int) -> Executable:
            return WebGpuExecutable(queue, program, lowered, number, options, target)

        check_needs(program, target.abilities)  # now, since the rest waits for a launch
        return compile_checked(program, queue.reports, version, has_barriers(program))

    def source(self, program: ir.Program, options: Options, block: Triple) -> str:
        return source_of(Unit(program, options, block), self.target)

    def synchronize(self) -> None:
        self.default_stream.synchronize()
