"""Where the kernels of a context write down a failure, and how a wait learns of it."""

from __future__ import annotations

import threading

from clcuda.api.backends.cuda.context import Context, Resource
from clcuda.api.devices.checks import RECORD_BYTES, Reports
from clcuda.driver_api import driver, ffi
from clcuda.lang.passes.guards.lowering import Word

_CLAIM_BYTES = 4


class Failures(Reports):
    """The record is host memory that the GPU can write, so a look at it is no driver call.

    The claim, which kernels update atomically and may read often, is in the GPU's own memory.
    """

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._addresses: tuple[int, int] | None = None
        self._opening = threading.Lock()

    def addresses(self) -> tuple[int, int]:
        """Those of the claim and the record, which are allocated when a kernel first needs them."""
        context = self._context
        with self._opening:
            if self._addresses is None:
                host = context.call(
                    "cuMemHostAlloc", RECORD_BYTES, driver.CU_MEMHOSTALLOC_DEVICEMAP
                )
                record = Resource(context, host, "cuMemFreeHost", wait=True)
                mapped = context.call("cuMemHostGetDevicePointer", host, 0)
                handle = context.call("cuMemAlloc", _CLAIM_BYTES)
                self._clear(host, (claim := Resource(context, handle, "cuMemFree", wait=True)))
                self._record, self._claim = record, claim
                self._words = memoryview(ffi.buffer(host, RECORD_BYTES)).cast("q")
                self._addresses, context.check_record = (claim.handle, mapped), self._check
        return self._addresses

    def _clear(self, host: object, claim: Resource) -> None:
        ffi.buffer(host, RECORD_BYTES)[:] = bytes(RECORD_BYTES)
        self._context.call("cuMemsetD8Async", claim.handle, 0, _CLAIM_BYTES, ffi.NULL)
        with self._context.capture_lock:
            self._context.call("cuStreamSynchronize", ffi.NULL)

    def _check(self) -> None:
        if not (self._context.usable and self._words[Word.FAILED]):
            return
        with self._context.capture_lock:
            self._context.synchronize()  # a kernel on another stream may still be writing
            if (words := self._words.tolist())[Word.FAILED]:
                self._clear(self._record.handle, self._claim)
                raise self.error(words)
