"""One OpenCL device, with a context of its own."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import pyopencl as cl

from clcuda.api.backends.opencl.executable import OpenClExecutable
from clcuda.api.backends.opencl.features import features_of
from clcuda.api.backends.opencl.queue import Buffer, Event, Queue
from clcuda.api.backends.opencl.tuned import Tuned
from clcuda.api.devices.checks import compile_checked, for_any_launch
from clcuda.api.devices.geometry import WIDEST
from clcuda.api.devices.interface import Device, Executable, Feature, Options
from clcuda.api.devices.portable import block_tiles, report_at_exit
from clcuda.api.errors import Triple
from clcuda.lang.codegen.c.opencl import Abilities, OpenClSource, emit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.guards.lowering import can_fail
from clcuda.lang.passes.portable.entry import has_barriers
from clcuda.lang.passes.portable.needs import check_needs


class OpenClDevice(Device):
    limits_each_kernel = True

    default_stream: Queue

    def __init__(self, name: str, handle: Any) -> None:
        super().__init__(name)
        self._handle = handle
        self.model: str = handle.name.strip()
        self.driver: str = handle.platform.name.strip()
        if "PoCL 7." in handle.platform.version:
            # Its usual way with barriers can move a load from shared memory past one.
            os.environ.setdefault("POCL_WORK_GROUP_METHOD", "cbs")
        self.default_stream = Queue(self, handle)
        report_at_exit(self)
        self.features = features_of(handle)
        # A processor's driver makes vectors of neighbouring work-items, which packets would hinder.
        self.packet_bytes = 0 if handle.type & cl.device_type.CPU else 16
        x, y, z = map(min, WIDEST.block, handle.max_work_item_sizes)
        self.limits = WIDEST._replace(
            threads=min(WIDEST.threads, handle.max_work_group_size),
            block=(x, y, z),
            shared_bytes=min(WIDEST.shared_bytes, handle.local_mem_size),
        )

    @property
    def is_usable(self) -> bool:
        return self.default_stream.process == os.getpid()

    @property
    def compute_units(self) -> int:
        return int(self._handle.max_compute_units)

    @property
    def tile_target(self) -> Any:
        return block_tiles(self)

    @property
    def _abilities(self) -> Abilities:
        lacks = frozenset(map(str, frozenset(Feature) - self.features))
        return Abilities(self.name, lacks, self._handle.max_parameter_size)

    def allocate(self, nbytes: int) -> Buffer:
        return Buffer(self.default_stream, nbytes)

    def stream(self) -> Queue:
        return self.default_stream

    def event(self, stream: Queue, timing: bool = False) -> Event:
        return Event(stream)

    def flags(self, fast_math: bool) -> list[str]:
        """The options for the driver's compiler."""
        flags = ["-w"]
        if fast_math:  # as in CUDA, infinities and NaNs keep their meaning
            flags += ["-cl-mad-enable", "-cl-denorms-are-zero"]
        elif self._handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            flags.append("-cl-fp32-correctly-rounded-divide-sqrt")
        return flags

    def compile(self, program: ir.Program, options: Options) -> Executable:
        queue, entry, flags = self.default_stream, program.entry, self.flags(options.fast_math)

        def version(lowered: ir.Program, number: int) -> Executable:
            def build(source: OpenClSource) -> Executable:
                return OpenClExecutable(queue, entry, source, flags, number, can_fail(lowered))

            source = partial(emit, lowered, options.dense, self._abilities)
            is_cpu = self._handle.type & cl.device_type.CPU
            return Tuned(entry, source, build) if is_cpu else build(source())

        check_needs(program, self._abilities)  # now, since the rest may wait for a launch
        return compile_checked(program, queue.reports, version, has_barriers(program))

    def source(self, program: ir.Program, options: Options, block: Triple) -> str:
        lowered, _ = for_any_launch(program, has_barriers(program))
        return emit(lowered, options.dense, self._abilities).text

    def synchronize(self) -> None:
        self.default_stream.synchronize()
