"""An NVIDIA GPU as a device."""

from __future__ import annotations

import gc
import itertools
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING

from clcuda.api.backends.cuda.allocation import Allocation
from clcuda.api.backends.cuda.context import Context, Resource, start_driver
from clcuda.api.backends.cuda.pool import Chunk, Pool
from clcuda.api.devices.interface import Device, Executable, Options
from clcuda.driver_api import CudaError, driver

if TYPE_CHECKING:
    from clcuda.api.memory.coherence import Coherent
    from clcuda.lang.ir import nodes as ir

_private_numbers = itertools.count(1)


class CudaDevice(Device):
    """A GPU and one context on it."""

    is_host = False

    def __init__(self, ordinal: int, private: bool = False) -> None:
        start_driver()
        count = driver.cuDeviceGetCount()
        if not 0 <= ordinal < count:
            raise ValueError(f"there is no device cuda:{ordinal}: the driver offers {count} GPU(s)")
        self.ordinal = ordinal
        self.name = f"cuda:{ordinal}" + (f"/private-{next(_private_numbers)}" if private else "")
        self._handle = driver.cuDeviceGet(ordinal)
        self.model: str = driver.cuDeviceGetName(self._handle)
        self.total_memory: int = driver.cuDeviceTotalMem(self._handle)
        major = self.attribute("COMPUTE_CAPABILITY_MAJOR")
        self.arch = f"sm_{major}{self.attribute('COMPUTE_CAPABILITY_MINOR')}"
        self.tenants: weakref.WeakSet[Coherent] = weakref.WeakSet()
        self._peers: weakref.WeakSet[CudaDevice] = weakref.WeakSet()
        self._held: list[tuple[Resource, object]] = []
        self.context = Context(self._handle, self.name, private)
        self.pool = Pool(self.context, self.total_memory)
        self.context.relieve = self._relieve

    def attribute(self, name: str) -> int:
        """The driver's CU_DEVICE_ATTRIBUTE_`name`, such as "MULTIPROCESSOR_COUNT"."""
        code = getattr(driver, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(driver.cuDeviceGetAttribute(code, self._handle))

    def compile(self, program: ir.Program, options: Options) -> Executable:
        from clcuda.api.backends.cuda.executable import build

        return build(self, program, options)

    def synchronize(self) -> None:
        with self.context.capture_lock:
            held = len(self._held)
            self.context.synchronize()
            del self._held[:held]

    def trim(self) -> None:
        """Return to the driver the memory that is kept for reuse."""
        if self.context.usable:
            self.synchronize()
        self.pool.trim()

    def allocate(self, nbytes: int) -> Allocation:
        return Allocation(self, self.pool.take(nbytes) if nbytes else Chunk(0, 0))

    def hold(self, owner: object, stream: int) -> None:
        """Keep `owner` alive until what has been queued on `stream` is done."""
        with self.context.capture_lock:
            try:
                self._held.append((self.context.event(stream), owner))
            except CudaError:
                self.context.retire(owner)
                raise
            while len(self._held) > 1 and self.context.finished(
                "cuEventQuery", self._held[0][0].handle
            ):
                del self._held[0]

    def enable_peer(self, other: CudaDevice) -> None:
        """Let copies from `other` bypass the host where the hardware can."""
        if other in self._peers or other.ordinal == self.ordinal:
            return
        self._peers.add(other)
        with suppress(CudaError):  # it is on already, or the copy goes through the host
            if driver.cuDeviceCanAccessPeer(self._handle, other._handle):
                self.context.call("cuCtxEnablePeerAccess", other.context.handle, 0)

    def close(self) -> None:
        """Move the blocks' data to the host, and give up the context."""
        try:
            for tenant in list(self.tenants) if self.context.usable else ():
                tenant._evacuate(self)
        finally:
            self.context.close()
            self.pool.trim()
            self._held = []

    def _relieve(self) -> None:
        gc.collect()
        self.trim()
