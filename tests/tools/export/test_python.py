"""The exported Python module, against NumPy and against clcuda itself."""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.tools.cli import main
from tests.support.nvrtc import require_nvrtc

SOURCE = Path(__file__).with_name("varied.lisp")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_nvrtc()
    folder = tmp_path_factory.mktemp("exported")
    oldest = "x86-64" if platform.machine() == "x86_64" else "aarch64"
    flags = ["--python", "--arch", "sm_90", "--cpu", oldest, "--block", "8,4"]
    assert main(["export", str(SOURCE), "-o", str(folder), *flags]) == 0
    return folder


@pytest.fixture(scope="module")
def original():
    return cu.load(SOURCE)


@pytest.fixture
def varied(folder, tmp_path):
    """A fresh copy, on the CPU."""
    copy = shutil.copytree(folder, tmp_path / "copy")
    spec = importlib.util.spec_from_file_location("varied", copy / "varied.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def anywhere(varied, export_device):
    varied.use_device("cpu" if export_device == "cpu" else "cuda")
    return varied


def test_any_block_shape_works(anywhere):
    for block in [(1, 1, 1), (8, 4, 1), (3, 5, 2), (33, 2, 1), (1, 1024, 1), (1000, 1, 1)]:
        size = np.prod(block)
        out = np.zeros((6, size), np.int32)
        anywhere.number_threads(out, grid_dim=(3, 2), block_dim=block)
        assert (out == np.arange(size) + 10000 * np.arange(6)[:, None]).all()
        if block[2] == 1:
            expected = out[:, ::-1].copy()
            anywhere.reverse_blocks(out, grid_dim=6, block_dim=block, shared_bytes=60_000)
            assert (out == expected).all()


def test_reductions_round_as_in_clcuda(anywhere, original):
    rng = np.random.default_rng(0)
    for shape in [(0, 3), (1, 1), (5000, 3), (70, 301)]:
        x = rng.random(shape, np.float32)
        with cu.device("cpu"):
            assert anywhere.len(x) == original.len(x) == pytest.approx(x.sum(dtype="f8"), rel=1e-6)


def test_a_reduction_whose_second_pass_has_long_runs(varied, original):
    noise = np.random.default_rng(0).standard_normal(16383, np.float32)
    x = np.lib.stride_tricks.sliding_window_view(noise, 8192)
    with cu.device("cpu"):
        assert varied.len(x) == original.len(x) == pytest.approx(x.sum(dtype="f8"), rel=1e-4)


def test_serial_code_steers_parallel_loops(anywhere):
    x = np.array([1, 1000, 8], np.float32)
    assert anywhere.halve_until(x, 1.0) == 4 and x.tolist() == [1 / 16, 62.5, 0.5]
    anywhere.globals["steps"] = 100
    assert anywhere.halve_until(x, 1.0) == 6 and x.max() == 1000 / 1024


def test_strided_arrays_keep_their_gaps(anywhere):
    table = np.arange(30, dtype=np.int32).reshape(10, 3)
    expected = table.copy()
    expected[::-1, 2] = expected[:, 0]
    anywhere.copy(table[:, 0], table[::-1, 2], 10, 1)
    assert (table == expected).all()


def test_one_array_may_come_twice_where_that_is_safe(varied):
    x, y = np.arange(1000, dtype=np.int32), ints(1000)
    varied.copy(x, x, 1000, 1)
    with pytest.raises(ValueError, match="from and to of mirror may overlap"):
        varied.mirror(x, x, 1000)
    varied.mirror(x, y, 1000)
    assert y.tolist() == list(range(1000))[::-1]


def test_a_parallelised_kernel_is_sequential_where_arguments_overlap(anywhere):
    x, y = ints(1000), ints(1000)
    anywhere.shift(x, y, 999)
    anywhere.shift(x, x, 999)
    assert (y[1:] == 3).all() and (x == 3 * np.arange(1000)).all()


def test_integer_arithmetic_between_launches(varied, original):
    for a, b in [(-7, 2), (7, -2), (9, 4), (-(2**31), -1), (2**31 - 1, 1)]:
        ours, theirs = np.zeros((2, 40), np.int32)
        varied.copy(np.ones(40, np.int32), ours, a, b)
        original.copy(np.ones(40, np.int32), theirs, a, b)
        assert (ours == theirs).all()


def test_structs_halves_and_vectors(anywhere):
    points = np.zeros((2, 2), np.float32)
    assert anywhere.widen((1, 2), 0.25, False, points).item() == (0.75, 2)
    assert points.tolist() == [[0.5, -1], [0, 0]]
    anywhere.globals["offset"] = {"y": 4, "x": 3}
    span = np.array([(5, 6)], anywhere.dtypes["span"])[0]
    assert anywhere.widen(span, 1, True, points).item() == (4, 0)
    assert points[0].tolist() == [3, 4]


def test_a_pointer_chosen_at_run_time(anywhere):
    a, b = np.zeros((2, 3), np.int32)
    anywhere.either(a, b, 2, grid_dim=1)
    assert (a.tolist(), b.tolist()) == ([0, 0, 7], [0, 0, 8])


def ints(n):
    return np.zeros(n, np.int32)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.number_threads(ints(179), grid_dim=(3, 2), block_dim=(3, 5, 2)),
        lambda m: m.number_threads(ints(95), grid_dim=3, block_dim=(8, 4)),
        lambda m: m.either(ints(9), ints(2), 2, grid_dim=1),
        lambda m: m.either(ints(9), ints(9), 4, grid_dim=1),
        lambda m: m.copy(ints(3), ints(3), 1, 0),
        lambda m: m.say(1, 2**64 - 1, 0.5),
    ],
)
def test_a_fault_reads_as_in_clcuda(varied, original, call):
    with pytest.raises(cu.KernelError) as theirs:
        call(original)
    with pytest.raises(varied.KernelError) as ours:
        call(varied)
    assert str(ours.value) == str(theirs.value)


def test_text_stays_text(varied, capfd):
    varied.say(-2, 2**64 - 1, 0.5)
    assert capfd.readouterr().out == f'*/ "??/ %n é    -2 fffffffe {2**64 - 1} A 0.50 100%s\n'


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.number_threads(ints(179), grid_dim=(3, 2), block_dim=(3, 5, 2)),
        lambda m: m.either(ints(9), ints(2), 2, grid_dim=1),
        lambda m: m.say(1, 0, 0),
    ],
)
def test_a_fault_on_a_gpu_reads_the_same_and_harms_nothing(standin, varied, original, call):
    with cu.device("cpu"), pytest.raises(cu.KernelError) as theirs:
        call(original)
    varied.use_device("cuda:1")
    with pytest.raises(varied.KernelError) as ours:
        call(varied)
    assert str(ours.value) == str(theirs.value)
    varied.copy(np.arange(3, dtype=np.int32), x := ints(3), 3, 1)
    assert x.tolist() == [0, 1, 2]


def test_bad_arguments_are_refused_before_anything_runs(varied):
    x, frozen = np.arange(8, dtype=np.int32), np.broadcast_to(ints(1), 8)
    repeated = np.lib.stride_tricks.as_strided(x, (8,), (0,))
    for error, message, call in [
        (ValueError, "may overlap", lambda: varied.copy(x[1:], x[:-1], 7, 1)),
        (ValueError, "may overlap", lambda: varied.copy(x[2::2], x[:-2:2], 3, 1)),
        (ValueError, "elements overlap", lambda: varied.copy(ints(8), repeated, 8, 1)),
        (ValueError, "to of copy is read-only", lambda: varied.copy(x, frozen, 8, 1)),
        (TypeError, "array of int32, not of float64", lambda: varied.copy(np.ones(8), x, 8, 1)),
        (ValueError, "has rank 1", lambda: varied.copy(ints((2, 4)), x, 8, 1)),
        (TypeError, "a of copy takes", lambda: varied.copy(ints(8), x, 8.0, 1)),
        (ValueError, "cannot hold", lambda: varied.copy(ints(8), x, 2**31, 1)),
        (ValueError, "cannot hold", lambda: varied.halve_until(np.ones(1, "f4"), 1e300)),
        (TypeError, "takes 4 arguments", lambda: varied.copy(x)),
        (TypeError, "takes no grid_dim", lambda: varied.copy(x, x, 8, 1, grid_dim=1)),
        (TypeError, "grid_dim takes", lambda: varied.number_threads(x)),
        (ValueError, "C-contiguous", lambda: varied.either(x[::2], x, 0, grid_dim=1)),
        (ValueError, "declares block-dim", lambda: varied.either(x, x, 0, grid_dim=1, block_dim=8)),
        (
            ValueError,
            "shared_bytes is -1",
            lambda: varied.either(x, x, 0, grid_dim=1, shared_bytes=-1),
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert x.tolist() == list(range(8))


def test_threads_may_call_at_once(varied):
    def total(value):
        return varied.len(np.full((512, 1024), value, np.float32))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(total, range(32))) == [n * 2**19 for n in range(32)]


def test_it_needs_no_clcuda_and_survives_a_fork(folder):
    script = """if True:
        import os, sys
        sys.modules.update(clcuda=None, llvmlite=None, cuda=None)
        import numpy as np
        from varied import len as total
        x = np.ones((1024, 1024), np.float32)
        assert total(x) == x.size
        if not os.fork():
            os._exit(total(x) != x.size)
        sys.exit(os.wait()[1] != 0)"""
    environment = os.environ | {"PATH": "", "CLCUDA_NUM_THREADS": "2"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=environment, check=True, timeout=60
    )
