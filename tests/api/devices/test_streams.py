"""Streams, events and timers."""

import time
from types import SimpleNamespace

import pytest

import clcuda.api as cu
from tests.support.runtime import InterfaceArray, add, assign, floats, side_stream


def test_a_block_orders_the_streams_that_use_it(device):
    source, target = cu.MemoryBlock("float", 4), cu.MemoryBlock("float", 4)
    with cu.Stream() as writer, cu.Stream() as reader:
        add(source, 1.0, stream=writer)
        assign(target, source, stream=reader)
        add(source, 10.0, stream=writer)
        writer.synchronize()
        assert writer.done
    assert (source[0], target[0]) == (11, 1)


def test_work_on_one_stream_neither_waits_nor_makes_events(standin):
    block, stream = cu.MemoryBlock("float", 4), cu.Stream()
    add(block, stream=stream)
    standin.reset_counts()
    for _ in range(10):
        add(block, stream=stream)
    assert standin.calls == {"cuCtxGetCurrent": 10, "cuLaunchKernel": 10}


def test_an_event_orders_streams(cuda_device):
    array, out = InterfaceArray([0, 0]), floats(2)
    first, second = cu.Stream(), cu.Stream()
    add(array, stream=first)
    second.wait(event := cu.Event().record(first))
    assign(out, array, stream=second)
    assert out.tolist() == [1, 1] and event.done


def test_another_librarys_stream_is_accepted(cuda_device):
    handle, block = side_stream(), cu.MemoryBlock("float", 4)
    for stream in (
        SimpleNamespace(cuda_stream=handle),
        None,
        SimpleNamespace(ptr=handle),
        SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
    ):
        add(block, stream=stream)
    assert block[0] == 4


def test_a_timer_covers_its_block(device):
    start = time.perf_counter()
    with cu.Timer() as timer:
        add(floats())
        time.sleep(0.02)
    assert 0.019 < timer.seconds < time.perf_counter() - start + 0.001
    assert timer.milliseconds == pytest.approx(1000 * timer.seconds)


def test_misuse_is_named(device):
    with cu.Stream() as stream:
        pass
    with pytest.raises(ValueError, match="closed"):
        add(floats(), stream=stream)
    with pytest.raises(TypeError, match="stream must be"):
        add(floats(), stream="fast")
    with pytest.raises(ValueError, match="recorded"):
        cu.Event().record().seconds_since(cu.Event())
    with pytest.raises(ValueError, match="not been started"):
        cu.Timer().stop()
    with pytest.raises(ValueError, match="not been stopped"):
        _ = cu.Timer().start().seconds


def test_dropped_streams_and_events_are_destroyed(standin):
    with cu.Timer(cu.Stream()) as timer:
        assert standin.live["streams"] == standin.live["events"] == 1
    del timer
    assert not standin.leaks()
