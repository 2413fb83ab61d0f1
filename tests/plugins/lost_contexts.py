"""Ends a worker whose GPU context a fault has spoilt, so that the fault costs one test.

CUDA keeps such a fault for the life of the process. xdist starts another worker, and reports the
test that was running as failed.
"""

import os

import pytest

import clcuda.api as cu


def _context_is_lost():
    try:
        with cu.device("cuda:0"):
            cu.synchronize()
    except (cu.CudaError, cu.KernelError):
        return cu.gpu_count() > 0
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    result = yield
    on_a_worker = hasattr(item.config, "workerinput")
    if on_a_worker and item.get_closest_marker("gpu") and _context_is_lost():
        os._exit(1)
    return result
