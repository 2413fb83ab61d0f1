"""Tapes over the very same arrays share what they work out, and must share nothing else."""

import copyreg
import gc
import threading
import tracemalloc
import weakref
from functools import partial

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.passes.autodiff.kernel import SsaKernel

STEP = """(defkernel step (void ((x double*) (y double*) (a double) (stride int)))
            (let ((v (aref x (* stride thread-idx-x))))
              (set (aref y thread-idx-x) (* a {}))))"""
POWER = """(defkernel power (void ((x double*) (y double*)))
             (let ((p 1d0))
               (while (< p 1000) (set p (* p (aref x 0))))
               (set (aref y 0) p)))"""
SQUARE = """(defkernel square (void ((x (array double 1)) (y (array double 1))))
              (pfor ((i (length x))) (set (aref y i) (* (aref x i) (aref x i)))))"""


def gradient(run, x, y, **options):
    with cu.Tape(**options) as tape:
        run()
    return tape.vjp([y], [1], wrt=[x])[0]


def test_other_contents_arguments_and_definitions(device):
    m, x, y = cu.module(STEP.format("v v")), np.zeros(64), np.zeros(64)
    random = np.random.default_rng(0)

    def check(slope, a=1.0, stride=1, threads=64, **options):
        x[:], y[:] = random.uniform(1, 2, 64), 0
        expected, read = np.zeros(64), stride * np.arange(threads)
        np.add.at(expected, read, a * slope(x[read]))
        run = lambda: m.step(x, y, a, stride, grid_dim=1, block_dim=threads)  # noqa: E731
        np.testing.assert_allclose(gradient(run, x, y, **options), expected)

    for change in {}, {}, {"a": 3.0}, {"stride": 0}, {"threads": 32}, {"checkpoint": True}, {}:
        check(lambda v: 2 * v, **change)
    m.define(STEP.format("(sin v)"))
    check(np.cos)


def test_a_loop_whose_length_depends_on_the_contents(device):
    m, x, y = cu.module(POWER), np.zeros(1), np.zeros(1)
    for x[0], passes in (100, 2), (2, 10), (1.01, 695), (40, 2):
        found = gradient(lambda: m.power(x, y), x, y)
        np.testing.assert_allclose(found, passes * x ** (passes - 1))


def test_each_tape_looks_for_changes_by_the_host():
    m, x, y = cu.module(POWER), np.full(1, 10.0), np.zeros(1)
    assert gradient(lambda: m.power(x, y), x, y) == 300
    with pytest.raises(RuntimeError, match="changed outside"):
        gradient(lambda: (m.power(x, y), y.fill(0)), x, y)
    assert gradient(lambda: m.power(x, y), x, y) == 300


@pytest.mark.parametrize("as_under_dask", [False, True])
def test_no_array_outlives_its_tape(as_under_dask, monkeypatch):
    if as_under_dask:
        with_frames = pytest.importorskip("tblib.pickling_support").pickle_exception
        monkeypatch.setitem(copyreg.dispatch_table, cu.CompileError, with_frames)
    m, arrays = cu.module(POWER), [np.full(1, 10.0), np.zeros(1)]
    m.define("(defkernel listed (void ((x double**))) (set (aref x 0 0) (aref x 1 0)))")
    gradient(lambda: (m.power(*arrays), m.listed([np.ones(1), np.ones(1)])), *arrays)
    with pytest.raises(cu.CompileError, match="a list of arrays"):
        gradient(lambda: m.listed(arrays[::-1]), *arrays)
    references = list(map(weakref.ref, arrays))
    arrays.clear()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def squared_twice(m, make, checkpoint):
    x, y = make(), make()
    m.square(x, y)
    with cu.Tape(checkpoint=checkpoint) as tape:
        m.square(x, y)
        m.square(y, x)
    tape.vjp([x], [make()], wrt=[x])
    tape.jvp([x], [make()], of=[x])


@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.parametrize("kind", [np.zeros, partial(cu.MemoryBlock, "double")])
def test_gradients_of_new_arrays_take_no_more_memory(kind, checkpoint):
    m, size = cu.module(SQUARE), 1 << 16
    with cu.device("cpu"):
        squared_twice(m, partial(kind, size), checkpoint)
        tracemalloc.start()
        try:
            for _ in range(20):
                squared_twice(m, partial(kind, size), checkpoint)
            gc.collect()
            traces = tracemalloc.take_snapshot().traces
        finally:
            tracemalloc.stop()
    assert [trace.size for trace in traces if trace.size >= 8 * size] == []


@pytest.mark.parametrize("checkpoint", [False, True])
def test_gradients_leave_nothing_on_a_gpu(standin, checkpoint):
    m = cu.module(SQUARE)
    squared_twice(m, partial(cu.MemoryBlock, "double", 5000), checkpoint)
    assert not standin.leaks()


def test_derived_code_is_unloaded_with_its_kernel(standin):
    loaded = []
    for constant in range(3):
        m, x, y = cu.module(STEP.format(f"v {constant + 2}")), np.ones(1), np.zeros(1)
        run = partial(m.step, x, y, 1.0, 1, grid_dim=1, block_dim=1)
        assert gradient(run, x, y) == constant + 2
        del m, run
        gc.collect()
        loaded.append(standin.live["modules"])
    gc.collect()
    assert loaded == [standin.live["modules"]] * 3


def test_a_tape_waits_for_no_other_thread_s_analysis(monkeypatch):
    """Or a child that was forked meanwhile would wait for ever."""
    prove, started, done, in_time = SsaKernel._prove, threading.Event(), threading.Event(), []

    def slowly(*args):
        if not started.is_set():
            started.set()
            in_time.append(done.wait(60))
        return prove(*args)

    def work():
        m, x, y = cu.module(POWER), np.full(1, 10.0), np.zeros(1)
        with cu.device("cpu"):
            return gradient(lambda: m.power(x, y), x, y)

    monkeypatch.setattr(SsaKernel, "_prove", slowly)
    (other := threading.Thread(target=work)).start()
    assert started.wait(60) and work() == 300
    done.set()
    other.join()
    assert in_time == [True]
