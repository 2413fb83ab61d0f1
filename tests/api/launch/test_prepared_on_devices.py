"""A launch that is repeated on a GPU does what a first launch would."""

import contextlib
import contextvars
import random
import threading
import warnings

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.launch.routine import Routine
from tests.support.runtime import kernels

SOURCE = """
(defglobal calls 0)
(defglobal step 1 :constant)
(defkernel mix (void ((to int*) (from int*) (k int)))
  (let ((i thread-idx-x))
    (when (= i 0) (incf calls step))
    (set (aref to i) (mod (+ (* 3 (aref to i)) (aref from i) k) 1009))))
(defkernel mix-twice (void ((to (array int 1)) (from (array int 1)) (k int)))
  (dotimes (pass 2)
    (pfor ((i (length to)))
      (set (aref to i) (mod (+ (* 3 (aref to i)) (aref from i) k) 1009)))))
"""
SHAPE = {"grid_dim": 1, "block_dim": 8}


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_launches_and_host_accesses(cuda_device, seed):
    rng, m, streams = random.Random(seed), cu.module(SOURCE), [None, None, cu.Stream(), cu.Stream()]
    blocks, model = [cu.MemoryBlock("int", 8) for _ in range(3)], np.zeros((3, 8), np.int32)
    bound, views, calls, step = {}, {}, 0, 1
    warnings.filterwarnings("ignore", ".*copied to the GPU at every launch")
    for _ in range(1200):
        to, source, k, roll = rng.randrange(3), rng.randrange(3), rng.randrange(2), rng.random()
        if roll < 0.75:
            kernel, shape, passes = rng.choice([(m.mix, SHAPE, 1), (m.mix_twice, {}, 2)])
            args, stream = (blocks[to], blocks[source], k), rng.choice(streams)
            key = kernel.name, id(args[0]), id(args[1]), k, stream
            with cu.device("cpu") if roll < 0.03 else contextlib.nullcontext():
                if rng.random() < 0.5:
                    kernel(*args, **shape, stream=stream)
                else:
                    bound.setdefault(key, kernel.bind(*args, **shape, stream=stream))()
            for _ in range(passes):
                model[to] = (3 * model[to] + model[source] + k) % 1009
            calls += step * (passes == 1)
        elif roll < 0.8:
            views.get(to, blocks[to])[source] = model[to, source] = rng.randrange(1000)
        elif roll < 0.81:
            views[to] = blocks[to].numpy()
        elif roll < 0.88:
            views.pop(to, None)
        elif roll < 0.89:
            m.globals["step"] = step = rng.randrange(5)
        elif roll < 0.9:  # its memory goes back to the pool, and to the next block
            views.pop(to, None)
            blocks[to].free()
            blocks[to], model[to] = cu.MemoryBlock("int", 8), 0
        else:
            assert list(views.get(to, blocks[to])) == model[to].tolist()
    assert m.globals["calls"] == calls


def test_a_repeated_launch_is_still_checked(cuda_device):
    m, block = cu.module(SOURCE), cu.MemoryBlock("int", 8)
    other, freed = cu.MemoryBlock("float", 8), cu.MemoryBlock("int", 8)
    for _ in range(3):
        m.mix(block, freed, 1, **SHAPE)
        m.mix_twice(block, freed, 1)
    before = list(block)
    freed.free()
    for args, error, words in [
        ((block, other, 1), TypeError, "from"),
        ((block, freed, 1), ValueError, "freed"),
        ((block, block, 2**31), ValueError, "out of range"),
        ((block, block), TypeError, "takes 3 arguments"),
    ]:
        for kernel, shape in [(m.mix, SHAPE), (m.mix_twice, {})]:
            with pytest.raises(error, match=words):
                kernel(*args, **shape)
    assert list(block) == before
    m.define("(defkernel mix (void ((to int*) (from int*) (k int))) (set (aref to 0) -1))")
    m.mix(block, block, 1, **SHAPE)
    assert block[0] == -1


def test_a_bound_launch_sees_changes_to_a_record(device):
    m = cu.module("""
      (defstruct term (amount float))
      (defkernel add (void ((x float*) (p term))) (incf (aref x 0) (term-amount p)))""")
    x, terms = cu.MemoryBlock("float", 1), np.zeros(1, m.dtype("term"))
    launch = m.add.bind(x, terms[0])
    for terms["amount"] in range(1, 6):
        launch()
    assert x[0] == 15


TERMS = """
(defstruct term (amount float) (at int))
(defkernel add (void ((x (array float 1)) (from float*) (p term)))
  (incf (aref x (term-at p)) (+ (aref from 0) (term-amount p))))
"""


@pytest.mark.parametrize("kind", [cu.MemoryBlock, cu.DeviceMemory])
def test_a_repeat_is_served_from_the_cache(device, kind, monkeypatch):
    add, x, one, result = cu.module(TERMS).add, kind("float", 3), kind("float", 1), np.ones(3, "f4")
    cu.memcpy(one, result, 1)
    with cu.Stream() as stream:
        add(x, one, (0.5, 2), stream=stream)
        if cu.current_device().prepares_launches:
            monkeypatch.setattr(Routine, "run", None)
        for at in (0, 1, 1):
            add(x, one, (1.0, at))
            add(x, one, (2.0, at), stream=stream)
    cu.memcpy(result, x)
    assert result.tolist() == [5, 10, 1.5]


def test_a_repeat_on_a_closed_stream_is_refused(device):
    x = cu.MemoryBlock("float", 8)
    with cu.Stream() as stream:
        bound = kernels.add.bind(x, 1.0, 8, grid_dim=1, block_dim=8, stream=stream)
        for _ in range(3):
            bound()
    with pytest.raises(ValueError, match="closed"):
        bound()
    assert x[0] == 3


def test_a_repeat_asks_the_driver_only_for_the_context_and_the_launch(standin):
    source = 'extern "C" __global__ void add(float *x, float amount, int n) { x[0] += amount; }'
    x, raw = cu.MemoryBlock("float", 8), cu.RawKernel(source, "add", ["float*", "float", "int"])
    launches = [
        lambda: raw(x, 1.0, 1, grid_dim=1, block_dim=1),
        lambda: kernels.add(x, 1.0, 1, grid_dim=1, block_dim=1),
        kernels.add.bind(x, 1.0, 1, grid_dim=1, block_dim=1),
    ]
    for launch in launches * 2:
        launch()
    standin.reset_counts()
    for launch in launches:
        launch()
    assert standin.calls == {"cuCtxGetCurrent": 3, "cuLaunchKernel": 3}
    assert x[0] == 9


def test_a_repeat_makes_its_context_current_and_reports_a_lost_one(standin):
    x = cu.MemoryBlock("float", 8)
    bound = kernels.add.bind(x, 1.0, 8, grid_dim=1, block_dim=8)
    bound()
    bound()
    thread = threading.Thread(target=contextvars.copy_context().run, args=(bound,))
    thread.start()
    thread.join()
    assert x[7] == 3
    bound()
    standin.fail("cuLaunchKernel", code=700, sticky=True)
    with pytest.raises(cu.CudaError, match=r"in kernel add\. The context of cuda:0 is lost"):
        bound()


def test_a_bound_launch_does_not_keep_a_freed_block_on_the_gpu(standin):
    x = cu.MemoryBlock("float", 8)
    bound = kernels.add.bind(x, 1.0, 8, grid_dim=1, block_dim=8)
    for _ in range(3):
        bound()
    x.free()
    assert not standin.leaks()["device_memory"]
    with pytest.raises(ValueError, match="freed"):
        bound()


@pytest.mark.parametrize("seed", range(2))
def test_repeats_follow_blocks_between_devices_loans_and_residency(standin, seed):
    standin.restart(device_count=2)
    rng, mix, streams = random.Random(seed), cu.module(SOURCE).mix_twice, [None, cu.Stream()]
    blocks, model = [cu.MemoryBlock("int", 8) for _ in range(2)], np.zeros((2, 8), np.int32)
    bound, held, residencies, name = {}, {}, contextlib.ExitStack(), "cuda:0"
    warnings.filterwarnings("ignore", ".*copied to the GPU at every launch")
    with residencies:
        for _ in range(800):
            to, source, roll = rng.randrange(2), rng.randrange(2), rng.random()
            name = rng.choice(["cpu", "cuda:0", "cuda:1"]) if rng.random() < 0.1 else name
            with cu.device(name):
                if roll < 0.7:
                    stream = rng.choice(streams)
                    launch = mix.bind(blocks[to], blocks[source], 1, stream=stream)
                    bound.setdefault((to, source, stream), launch)()
                    for _ in range(2):
                        model[to] = (3 * model[to] + model[source] + 1) % 1009
                elif roll < 0.75:
                    blocks[to][source] = model[to, source] = rng.randrange(1000)
                elif roll < 0.78:
                    held[to] = blocks[to].numpy()
                elif roll < 0.8:
                    with contextlib.suppress(BufferError):  # a NumPy array shares it
                        held[to] = blocks[to].__dlpack__()
                elif roll < 0.82:
                    residencies.enter_context(cu.resident(blocks[to]))
                elif roll < 0.85:
                    residencies.close()
                elif roll < 0.92:
                    held.pop(to, None)
                elif roll < 0.94:
                    cu.memcpy(blocks[to], blocks[source], stream=rng.choice(streams))
                    model[to] = model[source]
                else:
                    assert list(blocks[to]) == model[to].tolist()
