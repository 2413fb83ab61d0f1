"""NVRTC's own PTX loads again whatever another thread may have written."""

import re

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.communication import HANDOVERS, WAITS, handover, wait
from tests.support.nvrtc import compile_silently


def ptx_of(kernel):
    return compile_silently(kernel.cuda_source, "sm_90")[1]


@pytest.mark.parametrize("kind", ["int*", "(array int 1)"])
@pytest.mark.parametrize("way", HANDOVERS)
def test_restrict_keeps_no_load_where_threads_meet(way, kind):
    loads = re.findall(r"\bld\.global\S*", ptx_of(handover(HANDOVERS[way], kind)))
    assert loads == ["ld.global.u32"] * 2


def test_an_array_that_is_only_read_stays_restricted_beside_a_barrier():
    kernel = cu.module("""
        (defkernel run (void ((x int*) (out int*)))
          (declare (restrict x out))
          (set (aref out 0) (aref x 0))
          (syncthreads)
          (set (aref out 1) (aref x 0)))""").run
    assert re.findall(r"\bld\.global\S*", ptx_of(kernel)) == ["ld.global.nc.u32"]


@pytest.mark.parametrize("way", WAITS)
def test_a_waiting_loop_loads_from_memory_in_each_pass(way):
    ptx = ptx_of(wait(way, "(unchecked)"))
    assert re.search(r"(\$L\w+):[^:]*\bld\.volatile[^:]*bra\s+\1;", ptx)
    assert "st.volatile" in ptx and ".nc" not in ptx
    checked = ptx_of(wait(way))  # its loop also loads the claim of a thread that has failed
    loops = re.finditer(r"(?=(\$L\w+):(.*)bra(?:\.uni)?\s+\1;)", checked, re.DOTALL)
    assert any(loop[2].count("ld.volatile") >= 2 for loop in loops) and ".nc" not in checked


def test_the_ptx_gives_the_new_values(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_PTX", "1")
    x, out = np.array([1], "i"), np.zeros(64, "i")
    handover(HANDOVERS["barrier"], "int*")(x, out, grid_dim=1, block_dim=64)
    assert out.tolist() == [12] * 64
    wait("restricted")(np.zeros(1, "i"), x, out, 32, grid_dim=1, block_dim=64)
    assert out[:32].tolist() == [42] * 32
