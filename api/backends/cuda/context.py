"""A CUDA context: every driver call goes through it, and it owns what those calls create."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from clcuda.api.errors import KernelError
from clcuda.driver_api import CudaError, driver, ffi

OUT_OF_MEMORY, NOT_READY, _ASSERT = 2, 600, 710
# Uncorrectable memory and link errors, bad accesses and instructions, time-outs and traps.
_STICKY = frozenset({214, 220, 700, 702, _ASSERT, 714, 715, 716, 717, 718, 719, 721, 911})
_CONTEXT_EVENTS_SINCE = 12050  # the driver of CUDA 12.5

Destroy = str | Callable[[Any], object]  # a driver function's name, or another library's function

_contexts: weakref.WeakSet[Context] = weakref.WeakSet()
_started_in: dict[Any, int] = {}  # the process that first used each driver


def as_int(handle: Any) -> int:
    return int(ffi.cast("uintptr_t", handle))


def start_driver(driver: Any = driver) -> None:
    if _started_in.get(driver) not in (None, os.getpid()):
        raise _forked("cuInit")
    driver.cuInit(0)
    _started_in[driver] = os.getpid()


def attribute(device: int, name: str) -> int:
    """The driver's CU_DEVICE_ATTRIBUTE_`name`, such as "MULTIPROCESSOR_COUNT"."""
    return int(driver.cuDeviceGetAttribute(getattr(driver, f"CU_DEVICE_ATTRIBUTE_{name}"), device))


def architecture(device: int) -> str:
    major, minor = (attribute(device, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return f"sm_{major}{minor}"


def _forked(call: str) -> CudaError:
    return CudaError(
        call,
        None,
        "FORKED",
        "a GPU cannot be used in a child forked after its parent used it: start processes with "
        'multiprocessing.get_context("spawn"), or use the CPU device in the child',
    )


class Resource:
    """A driver object, destroyed once: on `release`, when dropped, or with its context."""

    def __init__(self, context: Context, handle: Any, destroy: Destroy, wait: bool = False) -> None:
        self.context = context
        self.handle = handle
        self._steps = [(destroy, handle, wait)]
        context.resources.add(self)

    def release(self) -> None:
        try:
            step = self._steps.pop()
        except IndexError:
            return
        self.context.dispose(step)

    __del__ = release


class Context:
    """A GPU's primary context, which other libraries share, or a private one."""

    # A back end whose driver is modelled on CUDA's replaces these, `_open` and `_give_up`.
    driver: Any = driver
    cell_type = ffi.typeof("CUcontext *")  # in which the driver gives the current context
    cell_format: Any = "P"
    stream_type = ffi.typeof("CUstream")
    has_context_events = False

    def __init__(self, device: int, name: str, private: bool) -> None:
        self.name = name
        self.resources: weakref.WeakSet[Resource] = weakref.WeakSet()
        self.launched: set[str] = set()  # since the last synchronisation
        self.free_memory: Callable[[], object] = lambda: None  # before a second try
        self.check_record: Callable[[], None] = lambda: None  # raises what a kernel wrote down
        # Waiting for the whole context would spoil a capture on any of its streams.
        self.capture_lock = threading.RLock()
        self.capturing = False
        self._device = device
        self.is_private = private
        self.refusal: Callable[[str], Exception] | None = None
        self._peers: weakref.WeakSet[Context] = weakref.WeakSet()
        self._unreported: Exception | None = None
        self._to_destroy: list[tuple[Destroy, Any, bool]] = []
        self._gone = False  # whether the driver is to be left alone
        self.closed = False
        self.handle = self._open()
        _contexts.add(self)

    def _open(self) -> Any:
        self.has_context_events = driver.cuDriverGetVersion() >= _CONTEXT_EVENTS_SINCE
        if not self.is_private:
            return driver.cuDevicePrimaryCtxRetain(self._device)
        handle = driver.cuCtxCreate(ffi.NULL, 0, self._device)
        with suppress(CudaError):
            driver.cuCtxPopCurrent()
        return handle

    @property
    def usable(self) -> bool:
        return self.refusal is None

    def attribute(self, name: str) -> int:
        return attribute(self._device, name)

    def call(self, name: str, *arguments: Any) -> Any:
        """`driver.name(*arguments)` in this context. Another that was current is so afterwards."""
        previous = self._enter(name)
        try:
            try:
                return getattr(self.driver, name)(*arguments)
            except CudaError as error:
                if error.code != OUT_OF_MEMORY or self.capturing or name == "cuCtxSynchronize":
                    raise
            self.free_memory()
            return getattr(self.driver, name)(*arguments)
        except CudaError as error:
            raise self._failure(error) from None
        finally:
            if previous is not None:
                self.driver.unchecked.cuCtxSetCurrent(previous)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this context current for calls into other CUDA libraries."""
        previous = self._enter("cuCtxSetCurrent")
        try:
            yield
        finally:
            if previous is not None:
                self.driver.unchecked.cuCtxSetCurrent(previous)

    def _enter(self, call: str) -> Any:
        if self.refusal is not None:
            first, self._unreported = self._unreported, None
            raise first or self.refusal(call)
        return self._switch()

    def _switch(self) -> Any:
        """Make this context current, and give the one to put back, if any."""
        cell = ffi.new(self.cell_type)
        previous = ffi.NULL if self.driver.unchecked.cuCtxGetCurrent(cell) else cell[0]
        if previous == self.handle:
            return None
        try:
            self.driver.cuCtxSetCurrent(self.handle)
        except CudaError as error:
            raise self._failure(error) from None
        return previous if previous != ffi.NULL or self.is_private else None

    def _failure(self, error: CudaError) -> Exception:
        """What to raise for a call that failed, which may mean that the context is lost."""
        return self._lose(error) if error.code in _STICKY and self.usable else error

    def _lose(self, error: CudaError) -> Exception:
        advice = (
            f"The context of {self.name} is lost, with all the data that only it held: restart "
            "the process. A RawKernel, an unchecked kernel or another library can cause this."
        )
        self.refusal = lambda call: CudaError(
            call, error.code, error.name, f"an earlier fault: {error.text}. {advice}"
        )
        kernels = sorted(self.launched)
        where = f" in kernel {' or '.join(kernels[:8])}" if kernels else ""
        if error.code == _ASSERT:
            message = f"an assertion failed{where}; the driver has printed its place. {advice}"
            return KernelError(message, kernel=kernels[0] if len(kernels) == 1 else None)
        return CudaError(error.call, error.code, error.name, f"{error.text}{where}. {advice}")

    def synchronize(self) -> None:
        with self.capture_lock:
            self.call("cuCtxSynchronize")
        self.launched.clear()
        self.sweep()

    def check(self) -> None:
        """After a wait: raise the failure of a kernel here, or on a GPU that data has come from."""
        self.check_record()
        for peer in list(self._peers) if self._peers else ():
            peer.check_record()

    def finished(self, query: str, handle: Any) -> bool:
        """Whether the work behind a stream or an event is done."""
        try:
            self.call(query, handle)
        except CudaError as error:
            if error.code != NOT_READY:
                raise
            return False
        return True

    def enable_peer(self, other: Context) -> None:
        """Let copies from `other` bypass the host where the hardware can."""
        if other in self._peers or other._device == self._device:
            return
        self._peers.add(other)
        with suppress(CudaError):  # it is on already, or the copy goes through the host
            if self.driver.cuDeviceCanAccessPeer(self._device, other._device):
                self.call("cuCtxEnablePeerAccess", other.handle, 0)

    def dispose(self, step: tuple[Destroy, Any, bool]) -> None:
        """Destroy an object. Finalisers call this at any moment, so it never raises or blocks on
        a lock; what cannot be done now is done at the next synchronisation."""
        if not self._gone:
            self._to_destroy.append(step)
            self.sweep()

    def sweep(self) -> None:
        if not self._to_destroy or self._gone or not self.capture_lock.acquire(blocking=False):
            return
        # A finaliser that runs meanwhile sweeps too, and must not try the same steps again.
        failed: list[tuple[Destroy, Any, bool]] = []
        steps, self._to_destroy = (
            ([], self._to_destroy) if self.capturing else (self._to_destroy, [])
        )
        try:
            while steps:
                if not self._destroy(step := steps.pop(0)):
                    failed.append(step)
        finally:
            self._to_destroy += failed + steps
            self.capture_lock.release()

    def _destroy(self, step: tuple[Destroy, Any, bool]) -> bool:
        """False if it is worth another try."""
        name, handle, wait = step
        previous = None
        try:
            previous = self._switch()
            if wait and self.usable and name == "cuStreamDestroy":
                self.driver.cuStreamSynchronize(handle)
            elif wait and self.usable:
                self.driver.cuCtxSynchronize()
            if callable(name):
                name(handle)
            elif name:
                getattr(self.driver, name)(handle)
        except CudaError as error:
            if error.code in _STICKY and self.usable:
                self._unreported = self._lose(error)
            return not self.usable
        except KernelError as error:
            self._unreported = error
        finally:
            if previous is not None:
                self.driver.unchecked.cuCtxSetCurrent(previous)
        return True

    def close(self) -> None:
        """Destroy all that the context owns, and give the context up."""
        if self._gone:
            return
        for resource in list(self.resources):
            resource.release()
        self.sweep()
        self.closed = True
        self._end(lambda call: CudaError(call, None, "CLOSED", f"{self.name} has been closed"))
        try:
            self._give_up()
        except CudaError:
            self._give_up()  # there is no later moment to try again

    def _give_up(self) -> None:
        with suppress(CudaError):
            if driver.cuCtxGetCurrent() == self.handle:
                driver.cuCtxSetCurrent(ffi.NULL)
        if self.is_private:
            driver.cuCtxDestroy(self.handle)
        else:
            driver.cuDevicePrimaryCtxRelease(self._device)

    def _end(self, refusal: Callable[[str], Exception]) -> None:
        self._gone, self.refusal, self._unreported = True, refusal, None


def _after_fork() -> None:
    for context in list(_contexts):
        context._end(_forked)
        context.capture_lock = threading.RLock()


@atexit.register
def _at_exit() -> None:
    """Flush what kernels print, and report a fault that nothing else has. Objects that are dropped
    later leave the driver alone, since it may be gone by then."""
    for context in list(_contexts):
        if not context._gone and (context._unreported or context.usable):
            try:
                if context._unreported or context.launched:
                    context.synchronize()
                context.check()
            except (CudaError, KernelError) as error:
                print(f"clcuda: at exit: {error}", file=sys.stderr)
        context._gone = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
