"""Devices by name, and the choice of the current one."""

from __future__ import annotations

import importlib
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from clcuda.api.devices.backends import BACKENDS
from clcuda.api.devices.interface import Backend, Device

# The launch cache reads these two itself, since a call would slow a short launch measurably.
chosen: ContextVar[Device | None] = ContextVar("clcuda device", default=None)
default: Device | None = None
_devices: dict[str, Device] = {}
_lock = threading.RLock()
_BEST_GPU = "gpu"


def current_device() -> Device:
    """The device of the innermost `with device(...)`, or else the default one."""
    return chosen.get() or default or _choose_default()


def backend(kind: str) -> Backend:
    """The back end of a kind of device, such as "cuda"."""
    found: Backend = importlib.import_module(BACKENDS[kind].module).BACKEND
    return found


def get_device(name: str | Device) -> Device:
    """The device with a name such as "cpu", "check:nan" or "cuda:1"."""
    if isinstance(name, str):
        return _devices.get(name) or _open(name)
    if not isinstance(name, Device):
        raise TypeError(f'a device is named by a string such as "cuda:0", not by {name!r}')
    return name


def cuda_device(ordinal: int) -> Device:
    """The GPU that other CUDA libraries know by that number, in its primary context."""
    return get_device(f"cuda:{ordinal}")


def is_cuda(found: Device) -> bool:
    """Whether NVIDIA's libraries and protocols can use a device's memory."""
    return found.sharing is not None and found.sharing.kind == "cuda"


@contextmanager
def device(name: str | Device) -> Iterator[Device]:
    """Make a device current for the `with` block, in this thread or task, and give it."""
    found = get_device(name)
    token = chosen.set(found)
    try:
        yield found
    finally:
        chosen.reset(token)


@contextmanager
def with_cuda(index: int = 0, *, private: bool = False) -> Iterator[Device]:
    """Make a GPU current, and wait for it at the end.

    With `private`, work runs in a new context, which is destroyed at the end. Memory blocks
    outlive it: what only the context held is copied to the host first.
    """
    gpu = backend("cuda").open_private(str(index)) if private else cuda_device(index)
    try:
        with device(gpu):
            yield gpu
            gpu.synchronize()
    finally:
        if private:
            _close(gpu)


def gpu_count() -> int:
    """How many GPUs NVIDIA's driver offers: 0 if there is no working driver."""
    return backend("cuda").count()


def synchronize() -> None:
    """Wait for all work on the current device, and raise the error of any kernel that failed."""
    current_device().synchronize()


def reconfigure() -> None:
    """Heed changes to the environment: to CLCUDA_DEVICE, and to the open devices' settings."""
    global default
    with _lock:
        default = None
        for known in _devices.values():
            known.reconfigure()


def _open(name: str) -> Device:
    if name == _BEST_GPU:
        return _devices.setdefault(name, get_device(_best_gpu()))
    kind, colon, detail = name.partition(":")
    if kind in BACKENDS and bool(colon) == bool(detail):
        detail = backend(kind).canonical(detail)
        usual = f"{kind}:{detail}" if detail else kind
        with _lock:
            if opened := _devices.get(usual) or backend(kind).open(detail):
                _devices[name] = _devices[usual] = opened
                return opened
    names = ", ".join(f'"{known}"' for entry in BACKENDS.values() for known in entry.names)
    raise ValueError(f'no device is called {name!r}: use {names} or "{_BEST_GPU}"')


def _best_gpu() -> str:
    """The first GPU with memory of its own, in the order of the back ends; or the first of any."""
    integrated = []
    for kind in BACKENDS:
        for adapter in backend(kind).adapters():
            if adapter.is_gpu and adapter.is_discrete:
                return adapter.name
            integrated += [adapter.name] * adapter.is_gpu
    if not integrated:
        raise ValueError(
            "no GPU can be used, and a software driver does not count as one: "
            "clcuda info lists the devices, and says what is missing"
        )
    return integrated[0]


def _close(closing: Device) -> None:
    try:
        for block in list(closing.blocks) if closing.is_usable else ():
            block._evacuate(closing)
    finally:
        closing.close()


def _choose_default() -> Device:
    global default
    with _lock:
        if default is None:
            default = _named_by_environment() or _usable_gpu() or get_device("cpu")
        return default


def _named_by_environment() -> Device | None:
    name = os.environ.get("CLCUDA_DEVICE", "").strip()
    try:
        return get_device(name) if name else None
    except ValueError as error:
        raise ValueError(f"CLCUDA_DEVICE: {error}") from None


def _usable_gpu() -> Device | None:
    obstacles: list[str] = []
    for kind in [kind for kind, entry in BACKENDS.items() if entry.is_automatic]:
        found, obstacle = backend(kind).default()
        if found:
            return found
        obstacles += filter(None, [obstacle])
    if obstacles:
        warnings.warn(
            f"running on the CPU, because the GPU cannot be used: {'; '.join(obstacles)}. "
            "Set CLCUDA_DEVICE=cpu to choose the CPU with no warning.",
            RuntimeWarning,
            stacklevel=4,
        )
    return None


def _forget(kind: str = "cuda") -> None:
    """Close the devices of one kind and drop the default, so that the next use starts afresh."""
    global default
    with _lock:
        default = None
        _devices.pop(_BEST_GPU, None)
        names = [name for name in _devices if name.partition(":")[0] == kind]
        for known in dict.fromkeys([_devices.pop(name) for name in names]):
            _close(known)


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
