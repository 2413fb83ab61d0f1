"""Each driver call of a varied job fails in turn."""

import gc

import pytest

import clcuda.api as cu
from tests.support.runtime import SOURCE, add, assign, floats, kernels


def memory_and_streams():
    block, out, stream = cu.asblock(floats(4)), floats(40), cu.Stream()
    with cu.Timer(stream):
        add(block, stream=stream)
    assign(out[::10], block)
    with cu.resident(out):
        add(out)
    pinned = cu.HostMemory("float", 4, pinned=True)
    cu.memcpy(pinned, block)
    return out[30] == 5 and pinned[3] == 4


def graphs():
    block = cu.asblock(floats(4) + 1)
    with cu.capture() as steps:
        add(block)
        kernels.amplify([block], 1)
    steps.replay()
    return block[0] == 4


def peers_and_exports():
    block = cu.MemoryBlock("float", 4)
    add(block)
    with cu.device("cuda:1"):
        add(block)
    capsule = block.__dlpack__()
    block[0] += 1
    del capsule
    return block[0] == 3


def private_context():
    block = cu.MemoryBlock("float", 4)
    with cu.with_cuda(0, private=True):
        add(block)
    return block[0] == 1


def loading():
    array = floats(1) + 1
    cu.module(SOURCE).amplify([array], 1)
    return array[0] == 2


JOBS = [memory_and_streams, graphs, peers_and_exports, private_context, loading]


@pytest.fixture(autouse=True)
def quick_collections():
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def baseline(job, standin):
    assert job()
    standin.leaks()
    standin.reset_counts()
    assert job()
    standin.leaks()
    return standin.calls.total(), standin.live


@pytest.mark.parametrize("job", JOBS)
def test_after_any_failure_nothing_has_leaked_and_the_job_can_be_done(standin, job):
    calls, live = baseline(job, standin)
    raised = 0
    for nth in range(1, calls + 1):
        standin.fail(nth=nth)
        try:
            assert job(), nth
        except cu.CudaError as error:
            assert error.code == 999, nth
            raised += 1
        standin.cancel_failures()
        standin.leaks()
        assert standin.live == live, nth
    assert job() and raised > 5


@pytest.mark.parametrize("job", [memory_and_streams, graphs])
def test_after_any_sticky_failure_the_message_says_that_the_context_is_lost(standin, job):
    calls, _ = baseline(job, standin)
    for nth in range(1, calls + 1, 3):
        standin.restart()
        with cu.device("cuda:0"):
            kernels.globals["gain"] = 2.0
            standin.fail(nth=nth, code=700, sticky=True)
            with pytest.raises(cu.CudaError, match="context of cuda:0 is lost"):
                assert job(), nth
                cu.synchronize()
            with pytest.raises(cu.CudaError, match="context of cuda:0 is lost"):
                add(floats())
    standin.restart()
    kernels.globals["gain"] = 2.0


@pytest.mark.parametrize("nth", range(1, 9))
def test_a_device_that_failed_to_open_opens_later(standin, nth):
    standin.restart()
    standin.fail(nth=nth)
    with pytest.raises(cu.CudaError), cu.device("cuda:0"):
        pass
    assert not standin.live
    with cu.device("cuda:0"):
        assert memory_and_streams()
