"""The worker threads, and the few services that the native scheduler asks of Python."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
import weakref
from contextlib import suppress
from functools import cache, partial
from typing import Any, Protocol

import _cffi_backend

from clcuda.api.backends.cpu import jit, threads
from clcuda.lang.codegen.llvm.runtime.abi import Fault, Job, Request, Stop
from clcuda.lang.codegen.llvm.runtime.scheduler import Pool, Service, Worker, scheduler_text

ffi = _cffi_backend.FFI()

_PATIENCE_NS = 5 * 10**9  # how long a thread may spin while no other makes progress
_RECENT_NS = 10**9


class Reporter(Protocol):
    def printed(self, site: int, values: Any) -> str: ...


# By entry point, for the kernels that print.
printers: weakref.WeakValueDictionary[int, Reporter] = weakref.WeakValueDictionary()


class _Outcome(threading.local):
    """Why this thread's last launch stopped."""

    fault: list[int]
    error: BaseException | None = None


outcome = _Outcome()


def address_of(pointer: Any) -> int:
    return int(ffi.cast("intptr_t", pointer))


def _python_function(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def _hold(kind: type, error: BaseException, traceback: Any) -> None:
    """Keep what a callback raised, KeyboardInterrupt above all, until the launch has stopped."""
    outcome.error = error


def _print(job: Any, site: int, values: Any) -> None:
    request = ffi.cast("int64_t *", job[Job.REQUEST])
    text = printers[request[Request.ENTRY]].printed(site, values)
    with suppress(OSError, ValueError, AttributeError):  # as in C, unwritable output is lost
        try:
            sys.stdout.write(text)
        except UnicodeEncodeError:
            encoding = getattr(sys.stdout, "encoding", None) or "ascii"
            sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


class WorkerPool:
    """`launch(request)` runs a kernel and gives a `Stop`; `launch_alone` uses no workers."""

    def __init__(self) -> None:
        work, launch = jit.resident(scheduler_text(jit.host()), "clcuda_worker", "clcuda_launch")
        self._work = ffi.cast("void(*)(int64_t *, int64_t *)", work)
        native = ffi.cast("int64_t(*)(int64_t *, char *)", launch)
        self._callbacks = (
            ffi.callback("int64_t(int64_t, int64_t *)", self._serve, 1, _hold),
            ffi.callback("void(int64_t *, int64_t, int64_t *)", _print, None, _hold),
            ffi.callback("int64_t(int64_t *, int64_t *)", self._is_stuck, 1, _hold),
        )
        self._idle: dict[int, tuple[Any, int]] = {}  # by thread: its job, and when it last said so
        self._size = Pool.WORKERS + Worker.SIZE * threads.MOST
        # Never freed: sleeping workers outlive the interpreter's objects.
        allocate = ffi.cast("int64_t *(*)(size_t)", _python_function("PyMem_RawMalloc"))
        self.words = allocate(8 * self._size)
        self._reset()
        self.launch = partial(native, self.words)
        alone = ffi.new("int64_t[]", ffi.unpack(self.words, Pool.WORKERS))
        alone[Pool.THREADS] = 1
        self.launch_alone = partial(native, alone)
        threads.on_change.append(self._count_threads)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _count_threads(self) -> None:
        self.words[Pool.THREADS] = threads.thread_count()

    def _reset(self) -> None:
        words = self.words
        ffi.memmove(words, bytes(8 * self._size), 8 * self._size)
        self._count_threads()
        words[Pool.SERVE], words[Pool.PRINT], words[Pool.IS_STUCK] = map(
            address_of, self._callbacks
        )
        words[Pool.ACQUIRE] = _python_function("PyThread_acquire_lock")
        words[Pool.RELEASE] = _python_function("PyThread_release_lock")

    def _serve(self, service: int, job: Any) -> bool:
        """Python runs pending signal handlers on the way in, so checking for them is no work."""
        if service == Service.START_WORKERS:
            self._start_workers()
        elif service == Service.NAP:
            self._idle[threading.get_ident()] = job, time.monotonic_ns()
            time.sleep(0.0002)
        elif service == Service.REPORT and job[Job.STOP] == Stop.FAULTED:
            outcome.fault = ffi.unpack(job + Job.FAULT, Fault.SIZE)
        return outcome.error is not None

    def _is_stuck(self, job: Any, since: Any) -> bool:
        """Whether every thread that runs the job has spun for long, or has no blocks left."""
        now, request = time.monotonic_ns(), ffi.cast("int64_t *", job[Job.REQUEST])
        since[0] = since[0] or now
        is_alone = ffi.unpack(request + Request.GRID, 6) == [1] * 6  # so it waits for the host
        if is_alone or now - since[0] < _PATIENCE_NS:
            return False
        self._idle[threading.get_ident()] = job, now
        idle = sum(its == job and now - at < _RECENT_NS for its, at in list(self._idle.values()))
        return bool(idle > (self.words[Pool.BUSY] if job[Job.OFFERED] else 0))

    def _start_workers(self) -> None:
        self.words[Pool.STARTED] = 1
        new_lock = ffi.cast("int64_t(*)(void)", _python_function("PyThread_allocate_lock"))
        acquire = ffi.cast("int(*)(int64_t, int)", self.words[Pool.ACQUIRE])
        for number in range(1, self.words[Pool.THREADS]):
            record = self.words + Pool.WORKERS + Worker.SIZE * number
            record[Worker.LOCK], record[Worker.ROLE] = new_lock(), number
            acquire(record[Worker.LOCK], 1)
            worker = threading.Thread(
                target=self._work, args=(self.words, record), name=f"clcuda-{number}", daemon=True
            )
            try:
                worker.start()
            except RuntimeError:  # no more threads: the launch is only slower
                return


_only_pool = cache(WorkerPool)


def pool() -> WorkerPool:
    with jit.lock:
        return _only_pool()
