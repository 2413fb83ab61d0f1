"""A kernel built for an OpenCL device, and its launch."""

from __future__ import annotations

import struct
import threading
from collections.abc import Sequence
from math import prod

import pyopencl as cl

from clcuda.api.backends.opencl.queue import Buffer, Queue
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import USUAL_BLOCK_SIZE, Argument, Executable, View
from clcuda.api.devices.lists import Gathered
from clcuda.api.devices.portable import with_guard_arguments
from clcuda.lang.codegen.c.opencl import OpenClSource
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array

_LONG = struct.Struct("q").pack
# A driver for a CPU keeps all the variables of a block on one stack, and crashes past its end.
_STACK_BYTES = 4 << 20


class OpenClExecutable(Executable):
    """`entry` is as the user wrote it. A guarded kernel has a `number`, and may be `fallible`."""

    def __init__(
        self,
        queue: Queue,
        entry: ir.Function,
        source: OpenClSource,
        flags: list[str],
        number: int,
        fallible: bool,
    ) -> None:
        self._params, self._number, self._fallible = entry.params, number, fallible
        self._queue, self._name, self._source = queue, entry.name, source
        self._shaped = {at for at, var in enumerate(entry.params) if isinstance(var.type, Array)}
        try:
            program = cl.Program(queue.context, source.text).build(flags)
        except cl.Error as error:
            message = f"the compiler of {queue.device.name} refused {entry.name}"
            raise CompileError(message, entry.span, str(error)) from None
        self._kernel = cl.Kernel(program, source.kernel)
        handle, info = queue.context.devices[0], cl.kernel_work_group_info
        self.most_threads = self._kernel.get_work_group_info(info.WORK_GROUP_SIZE, handle)
        if handle.type & cl.device_type.CPU:
            self.most_threads = min(self.most_threads, _STACK_BYTES // (source.private_bytes + 1))
        fixed = self._kernel.get_work_group_info(info.LOCAL_MEM_SIZE, handle)
        self._free_shared_bytes = handle.local_mem_size - fixed
        self._lock = threading.Lock()  # a kernel object holds the arguments of its next launch
        self._held: dict[int, bytes] = {}

    def best_block_size(self, shared_bytes: int) -> int:
        return min(USUAL_BLOCK_SIZE, self.most_threads)

    def launch(self, arguments: Sequence[Argument], geometry: Geometry, stream: Queue) -> None:
        grid, block, _ = geometry
        extras = self._extras(geometry)
        gathered = Gathered(arguments, stream) if list in map(type, arguments) else None
        values: list[object] = []
        given = gathered.arguments if gathered else arguments
        if self._number:
            cells = [View(buffer, 0, (), ()) for buffer in (stream.claim, stream.record)]
            given = with_guard_arguments(self._params, given, geometry, cells, self._number)
        for position, argument in enumerate(given):
            if isinstance(argument, View):
                assert isinstance(argument.allocation, Buffer)
                values += argument.allocation.memory, _LONG(argument.offset)
                if position in self._shaped:
                    values += map(_LONG, (*argument.shape, *argument.strides))
            else:
                values.append(argument)
        work_items = grid[0] * block[0], grid[1] * block[1], grid[2] * block[2]
        with self._lock:
            for position, value in enumerate(values + extras):
                if not isinstance(value, bytes) or value != self._held.get(position):
                    self._kernel.set_arg(position, value)
                    if isinstance(value, bytes):  # a buffer that was kept here could not be freed
                        self._held[position] = value
            cl.enqueue_nd_range_kernel(stream.commands, self._kernel, work_items, block)
        if gathered:
            gathered.scatter()
        if self._fallible:
            stream.may_have_failed = True
        stream.commands.flush()

    def _extras(self, geometry: Geometry) -> list[object]:
        """The kernel's last arguments. Raises ValueError if this kernel cannot have such blocks."""
        threads, where = prod(geometry.block), f"{self._name} on {self._queue.device.name}"
        if threads > self.most_threads:
            raise ValueError(
                f"{where} needs so many registers or local arrays that a block holds at most "
                f"{self.most_threads} of its threads, not {threads}"
            )
        sizes = {"dynamic_shared": max(geometry.shared_bytes, 16), "slots": 8 * (threads + 1)}
        extras = self._source.extras
        if (needed := sum(sizes.get(name, 0) for name in extras)) > self._free_shared_bytes:
            raise ValueError(
                f"{where} needs {needed} bytes of shared memory for shared_bytes and for its warp "
                f"operations and barriers, and its fixed arrays leave {self._free_shared_bytes}"
            )
        return [cl.LocalMemory(sizes[name]) for name in extras]
