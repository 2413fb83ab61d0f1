"""What the back ends for portable GPU interfaces share, whose buffers have no addresses."""

from __future__ import annotations

import atexit
import struct
import sys
from collections.abc import Sequence
from typing import Any

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import USUAL_BLOCK_SIZE, Argument, Device, View
from clcuda.api.errors import KernelError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Pointer

_LONG = struct.Struct("q").pack
_SPARE_SHARED_BYTES = 3 * 1024  # through which barriers under branches and warp operations go


def with_guard_arguments(
    params: Sequence[ir.Var],
    arguments: Sequence[Any],
    geometry: Geometry,
    cells: Sequence[View],
    number: int,
) -> list[Argument]:
    """The arguments of a guarded kernel. `cells` are the claim and the record."""
    count, pairs = len(params), zip(params, arguments, strict=False)
    lengths = [view.shape[0] for var, view in pairs if isinstance(var.type, Pointer)]
    sizes = map(_LONG, (*lengths, geometry.shared_bytes))
    return [*arguments[:count], *sizes, *cells, _LONG(number), *arguments[count:]]


def report_at_exit(device: Device) -> None:
    """At exit, queued kernels still print, and a failure that nothing waited for is shown."""

    @atexit.register
    def finish() -> None:
        try:
            if device.is_usable:
                device.synchronize()
        except KernelError as error:
            print(f"clcuda: a kernel on {device.name} failed: {error}", file=sys.stderr)


def block_tiles(device: Device) -> Any:
    """The `tile_target` of a device with no tensor cores."""
    if not device.packet_bytes:  # a processor gains little from blocks, and compiles them slowly
        return None
    from clcuda.lang.passes.tiles.gpu.target import Blocks, Hardware  # slow to import

    most = min(USUAL_BLOCK_SIZE, device.limits.threads, device.limits.block[0])
    shared_bytes = device.limits.shared_bytes - _SPARE_SHARED_BYTES
    sizes = 1 << most.bit_length() - 1, shared_bytes, device.packet_bytes
    return Blocks(Hardware(*sizes, device.has_shuffles, has_tensor_cores=False))
