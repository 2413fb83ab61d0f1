"""A real cluster of two worker processes on this machine."""

import asyncio
import os
import time
from functools import partial
from types import SimpleNamespace

import pytest

pytest.importorskip("distributed")

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

import clcuda.api as cu
import clcuda.api.dask as cd
from clcuda.api.dask import workers
from clcuda.api.devices import registry
from tests.support.dask import KERNELS, networkx_answers, random_edges

LIMIT = 300 * 2**20
pytestmark = [pytest.mark.slow, pytest.mark.timeout(90, func_only=True)]
# Spill early, and never stop a worker for the memory that its libraries take.
MEMORY = {"target": 0.2, "spill": False, "pause": False, "terminate": False}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {f"distributed.worker.memory.{name}": value for name, value in MEMORY.items()}
    settings["distributed.worker.profile.enabled"] = False
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=LIMIT,
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as made,
        Client(made) as client,
    ):
        yield client, cd.pin_workers(client)


@pytest.fixture
def client(cluster, _one_thread):
    with dask.config.set(scheduler="distributed"):
        yield cluster[0]


def cores_by_worker(client):
    def observe():
        return sorted(os.sched_getaffinity(0)), int(os.environ["CLCUDA_NUM_THREADS"])

    return [client.submit(observe, workers=[w], pure=False).result() for w in client.nthreads()]


def assert_cores_are_shared(client):
    if not hasattr(os, "sched_getaffinity"):  # only Linux pins workers
        return
    (a, a_threads), (b, b_threads) = sorted(cores_by_worker(client))
    everything = sorted(os.sched_getaffinity(0))
    assert a + b == everything or a == b == everything[:1] == everything
    assert "CLCUDA_NUM_THREADS" in os.environ or (a_threads, b_threads) == (len(a), len(b))


def test_each_worker_has_its_share_of_the_cores(client, cluster):
    assert_cores_are_shared(client)
    assert cd.pin_workers(client) == cluster[1]


def test_results_equal_one_process_and_compile_once_a_worker(client):
    def count_compiles():
        from clcuda.api.backends.cpu.backend import CpuDevice

        compile_, CpuDevice.compiled = CpuDevice.compile, []
        CpuDevice.compile = lambda *given: (CpuDevice.compiled.append(1), compile_(*given))[1]

    client.run(count_compiles)
    u = np.random.default_rng(0).random((60, 400))
    lazy = da.from_array(u, (15, 200))
    for _ in range(3):
        lazy = cd.map_chunks(KERNELS.relax, lazy, lazy, halo=1)
        KERNELS.relax(u.copy(), u)
    assert (lazy.compute() == u).all()
    assert max(client.run(lambda: len(registry.get_device("cpu").compiled)).values()) == 1


def test_a_kernel_error_keeps_its_position(client):
    keys, table = np.array([0, 1, 2, 9]), np.arange(3)
    with pytest.raises(cu.KernelError) as local:
        KERNELS.look_up(keys[2:].copy(), table)
    with pytest.raises(cu.KernelError) as remote:
        cd.map_chunks(KERNELS.look_up, da.from_array(keys, 2), table).compute()
    assert str(remote.value) == str(local.value)
    assert remote.value.filename.endswith("dask.py")
    assert (remote.value.line, remote.value.index) == (local.value.line, 9)


def test_data_larger_than_the_workers_memory(client):
    n = 2 * LIMIT // 8 + 2**21
    zeros = da.zeros(n, dtype="i8", chunks=2**21)
    x = cd.map_chunks(KERNELS.add_index, zeros, lambda chunk: chunk.origin[0]).persist()
    assert cd.reduce_chunks(KERNELS.total, x, combine="+").compute() == n * (n - 1) // 2
    assert sum(client.run(lambda dask_worker: len(dask_worker.data.slow)).values()) > 0


def test_graphs_survive_the_death_of_a_worker_midway(client, tmp_path):
    def read(folder, chunk):
        """Each step reads the chunks again. The worker that makes the 30th reading dies."""
        with open(folder / "readings", "ab", buffering=0) as log:
            log.write(b".")
            if log.tell() == 30:
                psutil.Process().kill()
        return chunk

    columns = random_edges(300, 600)
    ranks, labels = networkx_answers(300, *columns, directed=True)
    src, dst, weights = (da.from_array(column, 150) for column in columns)
    src = src.map_blocks(partial(read, tmp_path), meta=np.zeros(0, "i8"))
    before = set(client.nthreads())
    found = cd.pagerank(src, dst, weights, vertex_count=300, directed=True, tol=1e-6)
    np.testing.assert_allclose(found, ranks, rtol=1e-9)
    assert (cd.weakly_connected_components(src, dst, vertex_count=300) == labels).all()
    while len(client.nthreads()) < 2:
        time.sleep(0.2)
    assert len(before - set(client.nthreads())) == 1
    assert_cores_are_shared(client)


def test_a_map_survives_the_death_of_a_worker(client, tmp_path):
    def origin(chunk):
        if chunk.origin == (500,) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            psutil.Process().kill()
        return chunk.origin[0]

    x = da.ones(1000, dtype="i8", chunks=100).persist()
    assert cd.map_chunks(KERNELS.add_index, x, origin).compute().tolist() == list(range(1, 1001))
    assert (tmp_path / "died").exists() and (x.compute() == 1).all()


def test_workers_take_the_gpus_in_turn(standin, monkeypatch):
    ranks, scheduler = workers._Ranks(), SimpleNamespace(handlers={})
    ranks.start(scheduler)

    async def ask(**question):
        return scheduler.handlers["clcuda_rank"](**question)

    def join(address):
        worker = SimpleNamespace(address=address, scheduler=SimpleNamespace(clcuda_rank=ask))
        asyncio.run(workers._Pin({}, 2).setup(worker))
        return registry._choose_default().name

    monkeypatch.setenv("CLCUDA_DEVICE", "")
    monkeypatch.setattr(workers, "_use_cores", lambda *_: None)
    unset = workers._resources()._replace(device="")
    monkeypatch.setattr(workers, "_resources", lambda: unset)
    assert [join(name) for name in "abc"] == ["cuda:0", "cuda:1", "cuda:0"]
    ranks.remove_worker(scheduler, "b")
    assert join("d") == "cuda:1"
