"""Exported loop nests give NumPy's answer, whether or not a call suits their tuned code."""

import importlib.util
import platform
import shutil

import numpy as np
import pytest

from clcuda.tools.cli import main

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
SOURCE = """
(defkernel running (void ((a (array long 2)) (b (array long 2)) (n int) (m int)))
  (pfor ((i n))
    (do ((j 1 (+ j 1))) ((>= j m))
      (set (aref b i j) (+ (aref a i j) (aref a i (- j 1)))))))

(defkernel squares (long ((a (array long 2)) (n int) (m int)))
  (return (preduce + ((i n))
            (let ((sum (long 0)))
              (dotimes (j m) (incf sum (aref a i j)))
              (* sum sum)))))

(defkernel wrapped (void ((out long*)))
  (when (= block-idx-x (- grid-dim-x 1))
    (set (aref out thread-idx-x) (rem (+ (* block-dim-x block-idx-x) thread-idx-x) 64))))
"""


def export(folder, *flags):
    (source := folder / "nests.lisp").write_text(SOURCE)
    cpu = "x86-64" if platform.machine() == "x86_64" else "aarch64"
    return main(["export", str(source), "-o", str(folder), "--no-gpu", "--cpu", cpu, *flags])


@pytest.fixture(scope="module")
def nests(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nests")
    flags = "--python", "--block", "1024", "--like", "running 1000x3 1000x3 1000 3"
    assert export(folder, *flags) == 0
    spec = importlib.util.spec_from_file_location("nests", folder / "nests.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("shape", [(1000, 3), (777, 3), (1000, 4), (300, 301), (2, 50), (0, 3)])
@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::-1, :], np.s_[:, ::-1]])
def test_any_sizes_and_strides_work(nests, shape, view):
    a, b = np.random.default_rng(0).integers(0, 99, (2, *shape))
    a, expected = a[view], b.copy()
    expected[:, 1:] = a[:, 1:] + a[:, :-1]
    nests.running(a, b, *shape)
    np.testing.assert_array_equal(b, expected)
    assert nests.squares(a, *shape) == (a.sum(1) ** 2).sum()


@pytest.mark.parametrize("shape", [(1000, 3), (300, 301)])
def test_one_array_may_be_given_twice(nests, shape):
    a = np.ones(shape, np.int64)
    nests.running(a, a, *shape)
    assert (a == np.arange(1, shape[1] + 1)).all()


@pytest.mark.parametrize("more", [(1, 0), (0, 1)])
def test_bounds_are_still_checked(nests, more):
    a, b = np.ones((2, 300, 301), np.int64)
    with pytest.raises(nests.KernelError, match="out of bounds"):
        nests.running(a, b, 300 + more[0], 301 + more[1])


def test_an_index_wraps_in_a_grid_of_very_many_blocks(nests):
    nests.wrapped(out := np.zeros(1024, np.int64), grid_dim=2**21 + 1, block_dim=1024)
    np.testing.assert_array_equal(out, np.fmod(np.arange(1024) - 2**31, 64))


@pytest.mark.parametrize(
    ("like", "message"),
    [
        ("walking 1", "one of: running"),
        ("running 5x5", "for each of: a b n m"),
        ("running 5 _ _ _", "a shape such as 100x100 for a"),
        ("running _ _ 5x5 _", "an integer for n"),
    ],
)
def test_a_bad_example_is_explained(tmp_path, capsys, like, message):
    assert export(tmp_path, "--like", like) != 0
    assert message in capsys.readouterr().err
