"""Devices by name, and the choice of the current one."""

from __future__ import annotations

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, cast

from clcuda.api.devices.interface import Device

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.device import CudaDevice

_chosen: ContextVar[Device | None] = ContextVar("clcuda device", default=None)
_default: Device | None = None
_devices: dict[str, Device] = {}
_lock = threading.RLock()


def current_device() -> Device:
    """The device of the innermost `with device(...)`, or else the default one."""
    return _chosen.get() or _default or _choose_default()


def get_device(name: str | Device) -> Device:
    """The device called "cpu", "check", "check:nan", "cuda" or "cuda:N"."""
    if isinstance(name, Device):
        return name
    if not isinstance(name, str):
        raise TypeError(f'a device is named by a string such as "cuda:0", not by {name!r}')
    if name == "cuda":
        name = "cuda:0"
    if name not in _devices:
        with _lock:
            if name not in _devices:
                _devices[name] = _open(name)
    return _devices[name]


def gpu(index: int) -> CudaDevice:
    """The GPU of that index, in its primary context."""
    return cast("CudaDevice", get_device(f"cuda:{index}"))


@contextmanager
def device(name: str | Device) -> Iterator[Device]:
    """Make a device current for the `with` block, in this thread or task, and give it."""
    chosen = get_device(name)
    token = _chosen.set(chosen)
    try:
        yield chosen
    finally:
        _chosen.reset(token)


@contextmanager
def with_cuda(index: int = 0, *, private: bool = False) -> Iterator[Device]:
    """Make a GPU current, and wait for it at the end.

    With `private`, work runs in a new context, which is destroyed at the end. Memory blocks
    outlive it: what only the context held is copied to the host first.
    """
    if not private:
        with device(gpu(index)) as shared:
            yield shared
            shared.synchronize()
        return
    from clcuda.api.backends.cuda.device import CudaDevice

    own = CudaDevice(index, private=True)
    try:
        with device(own):
            yield own
            own.synchronize()
    finally:
        own.close()


def gpu_count() -> int:
    """How many GPUs the driver offers: 0 if there is no working driver."""
    from clcuda.api.backends.cuda import discovery

    return discovery.count()


def synchronize() -> None:
    """Wait for all work on the current device, and raise the error of any kernel that failed."""
    current_device().synchronize()


def _open(name: str) -> Device:
    if name == "cpu":
        from clcuda.api.backends.cpu.device import CpuDevice

        return CpuDevice()
    if name in ("check", "check:nan"):
        from clcuda.api.backends.check.device import CheckDevice

        return CheckDevice(nan=name != "check")
    if match := re.fullmatch(r"cuda:(0|[1-9][0-9]{0,5})", name):
        from clcuda.api.backends.cuda.device import CudaDevice

        return CudaDevice(int(match[1]))
    raise ValueError(f'no device is called {name!r}: use "cpu", "check", "cuda" or "cuda:N"')


def _choose_default() -> Device:
    global _default
    with _lock:
        if _default is None:
            _default = _named_by_environment() or _usable_gpu() or get_device("cpu")
        return _default


def _named_by_environment() -> Device | None:
    name = os.environ.get("CLCUDA_DEVICE", "").strip()
    try:
        return get_device(name) if name else None
    except ValueError as error:
        raise ValueError(f"CLCUDA_DEVICE: {error}") from None


def _usable_gpu() -> Device | None:
    from clcuda.api.backends.cuda import discovery

    found, obstacle = discovery.first_usable()
    if obstacle:
        warnings.warn(
            f"running on the CPU, because the GPU cannot be used: {obstacle}. "
            "Set CLCUDA_DEVICE=cpu to choose the CPU with no warning.",
            RuntimeWarning,
            stacklevel=4,
        )
    return found


def _forget() -> None:
    """Close every GPU and drop the default, so that the next use starts afresh."""
    global _default
    with _lock:
        _default = None
        for name in [name for name, known in _devices.items() if not known.is_host]:
            cast("CudaDevice", _devices.pop(name)).close()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
