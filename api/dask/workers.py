"""Gives each worker of a cluster its own GPU and its share of the machine's cores.

The scheduler gives each the lowest rank that is free on its machine, so a worker that replaces a
dead one takes its place.
"""

from __future__ import annotations

import contextlib
import os
import socket
from collections import Counter
from collections.abc import Mapping
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import psutil
from distributed.diagnostics.plugin import SchedulerPlugin, WorkerPlugin

from clcuda.api.devices import registry
from clcuda.api.devices.backends import BACKENDS

_PLUGIN = "clcuda"


class Placement(NamedTuple):
    """A worker's default device, and the cores that it runs on."""

    device: str
    cores: tuple[int, ...]


class _Resources(NamedTuple):
    """What a process started with. Workers share out what they see alike."""

    process: tuple[str, int]
    cores: tuple[int, ...]
    core_group: str
    gpu_group: str
    device: str
    threads: str


def pin_workers(client: Any, workers_per_host: int | None = None) -> dict[str, Placement]:
    """Place the workers of a `distributed.Client`, and those that join later, by address.

    `workers_per_host` is the number of shares; by default, the number of workers there now.
    """
    if workers_per_host is not None and (type(workers_per_host) is not int or workers_per_host < 1):
        raise ValueError(f"workers_per_host must be a positive integer, not {workers_per_host!r}")
    found = list(client.run(_resources).values())
    if len({own.process for own in [*found, _resources()]}) <= len(found):
        raise ValueError("each worker needs a process of its own to be pinned; use processes=True")
    if not found and not workers_per_host:
        raise ValueError("the cluster has no worker yet; wait for them, or give workers_per_host")
    shares = Counter(own.core_group for own in found)
    client.register_plugin(_Ranks(), name=_PLUGIN)
    usual = workers_per_host or max(shares.values())
    client.register_plugin(_Pin({} if workers_per_host else shares, usual), name=_PLUGIN)
    return dict(client.run(_placement))


def _resources() -> _Resources:
    return _first_resources(os.getpid())


@cache
def _first_resources(process: int) -> _Resources:
    host, setting = socket.gethostname(), os.environ.get
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    cores = tuple(sorted(usable or range(os.cpu_count() or 1)))
    groups = f"{host} cores {cores}", f"{host} GPUs {setting('CUDA_VISIBLE_DEVICES')}"
    chosen = (setting(name, "").strip() for name in ("CLCUDA_DEVICE", "CLCUDA_NUM_THREADS"))
    return _Resources((host, process), cores, *groups, *chosen)


def _placement(dask_worker: Any) -> Placement:
    placement: Placement = dask_worker.plugins[_PLUGIN].placement
    return placement


class _Ranks(SchedulerPlugin):
    idempotent = True

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        self._taken: dict[tuple[str, str], int] = {}
        scheduler.handlers["clcuda_rank"] = self._rank

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        self._taken = {key: rank for key, rank in self._taken.items() if key[1] != worker}

    def _rank(self, group: str, address: str) -> int:
        taken = {rank for key, rank in self._taken.items() if key[0] == group}
        return self._taken.setdefault((group, address), next(n for n in count() if n not in taken))


class _Pin(WorkerPlugin):
    def __init__(self, shares: Mapping[str, int], usual: int) -> None:
        self._shares, self._usual = dict(shares), usual

    async def setup(self, worker: Any) -> None:
        own, ask = _resources(), worker.scheduler.clcuda_rank
        rank = await ask(group=own.core_group, address=worker.address)
        cores = share_of(own.cores, rank, self._shares.get(own.core_group, self._usual))
        device = own.device or "cpu"
        for kind, entry in BACKENDS.items():
            is_wanted = kind == own.device if own.device else entry.is_automatic
            if is_wanted and (gpus := registry.backend(kind).count()):
                device = f"{kind}:{await ask(group=own.gpu_group, address=worker.address) % gpus}"
                break
        _use_cores(cores, own.threads)
        os.environ["CLCUDA_DEVICE"] = device
        registry.reconfigure()
        self.placement = Placement(device, cores)


def share_of(cores: tuple[int, ...], rank: int, shares: int) -> tuple[int, ...]:
    """With more shares than cores, or more ranks than shares, they are dealt round again."""
    shares = min(shares, len(cores))
    start, end = (len(cores) * (rank % shares + side) // shares for side in (0, 1))
    return cores[start:end]


def _use_cores(cores: tuple[int, ...], threads: str) -> None:
    if hasattr(os, "sched_setaffinity"):
        for thread in psutil.Process().threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)
    os.environ["CLCUDA_NUM_THREADS"] = threads or str(len(cores))
