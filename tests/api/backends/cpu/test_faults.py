"""A faulty kernel on the CPU device gives a KernelError that says where, and never a crash."""

import numpy as np
import pytest

import clcuda.api as cu

GLOBAL = """
(defkernel-symbol-macro gx (+ (* block-dim-x block-idx-x) thread-idx-x))
(defkernel-symbol-macro gy (+ (* block-dim-y block-idx-y) thread-idx-y))
"""


def kernel(params, body, before=""):
    return cu.module(f"{GLOBAL}{before}\n(defkernel k (void ({params}))\n{body})").k


def fault(k, *args, **shape):
    with pytest.raises(cu.KernelError) as caught:
        k(*args, **shape)
    return caught.value


@pytest.mark.parametrize("block", [(64, 1), (16, 4), (5, 3), (1, 8), (100, 1), (24, 2)])
def test_the_one_bad_thread_is_named_in_every_layout(block):
    k = kernel(
        "(a float*) (x int) (y int) (bad int)",
        "(when (and (= gx x) (= gy y)) (set (aref a (+ gx bad)) 1.0))",
    )
    a = np.zeros(1000, np.float32)
    thread = (block[0] - 1, block[1] // 2, 0)
    x, y = 2 * block[0] + thread[0], block[1] + thread[1]
    for bad in (1000 - x, -x - 1, 2**31 - 1 - x):
        error = fault(k, a, x, y, bad, grid_dim=(4, 3), block_dim=block)
        assert (error.block, error.thread) == ((2, 1, 0), thread)
        assert (error.kernel, error.array, error.index, error.length) == ("k", "a", x + bad, 1000)
    assert not a.any()


def test_a_contiguous_access_stops_at_the_end_of_a_view():
    k = kernel("(a int*)", "(set (aref a gx) 1)")
    for length in (0, 3, 63, 64, 127):
        whole = np.zeros(200, np.int32)
        error = fault(k, whole[:length], grid_dim=2, block_dim=64)
        assert (error.index, error.length) == (length, length)
        assert not whole[length:].any()


def test_idle_lanes_may_hold_any_index_or_divisor():
    k = kernel(
        "(picks int*) (a int*) (out int*)",
        """(let ((p (aref picks gx)))
             (when (< 0 p 10) (set (aref out gx) (/ (aref a p) p))))""",
    )
    picks = np.resize(np.int32([3, -(2**31), 0, 2**31 - 1, 9, -1]), 96)
    a, out = np.arange(10, dtype=np.int32) * 7, np.zeros(96, np.int32)
    k(picks, a, out, grid_dim=1, block_dim=96)
    assert (out == np.where((picks > 0) & (picks < 10), 7, 0)).all()


def test_undefined_arithmetic_does_not_trap():
    k = kernel(
        "(a int*) (b long*) (d int)",
        """(set (aref a gx) (+ (/ (aref a gx) d) (mod (aref a gx) d) (/ (aref a 0) d) (shl 1 d)))
           (set (aref b gx) (+ (/ (aref b gx) d) (rem (aref b 0) d)))""",
    )
    for divisor in (0, -1, 1):
        a, b = np.full(32, -(2**31), np.int32), np.full(32, -(2**63), np.int64)
        k(a, b, divisor, grid_dim=1, block_dim=32)
    assert (b == -(2**63)).all()


@pytest.mark.parametrize(
    ("body", "array", "index", "length"),
    [
        ("(with-shared-memory ((s int 4 8)) (set (aref s 0 n) 1))", "s", 8, 8),
        ("(with-local-memory ((l int 8)) (set (aref a 0) (aref l n)))", "l", 8, 8),
        ("(set (aref (if (> gx 3) a b) n) 1)", "b", 8, 4),
        ("(let ((p (pointer (aref b 2)))) (set (aref p n) 1))", "b", 10, 4),
        ("(let ((v 1)) (set (aref (pointer v) n) 1))", "v", 8, 1),
        ("(atomic-add (pointer (aref b n)) 1)", "b", 8, 4),
        ("(set (aref b (- (uint n) (uint 9))) 1)", "b", 2**32 - 1, 4),
    ],
)
def test_every_kind_of_array_is_checked(body, array, index, length):
    k = kernel("(a int*) (b int*) (n int)", body)
    error = fault(k, np.zeros(16, np.int32), np.zeros(4, np.int32), 8, grid_dim=1, block_dim=32)
    assert (error.array, error.index, error.length) == (array, index, length)


def test_a_wild_pointer_is_caught():
    k = kernel(
        "(a int*) (far long)",
        """(let ((p a))
             (when (> gx 0) (set p (pointer (aref a far))))
             (set (aref p 0) 1))""",
    )
    for far in (2**42, 2**62, -(2**63), 2**44):
        assert fault(k, np.zeros(4, np.int32), far, grid_dim=1, block_dim=8).array == "a"


def test_endless_recursion_is_an_error():
    k = kernel(
        "(a int*)",
        "(set (aref a 0) (down gx))",
        "(defkernel down (int ((n int))) (return (+ 1 (down (+ n 1)))))",
    )
    assert "nest" in str(fault(k, np.zeros(1, np.int32), grid_dim=64, block_dim=32))


def test_a_fault_in_the_prelude_points_at_the_users_line():
    k = kernel(
        "(states curand-state-xorwow*) (out float*)",
        "(set (aref out 0) (curand-uniform-float-xorwow (pointer (aref states gx))))",
    )
    states = cu.MemoryBlock("curand-state-xorwow", 3)
    error = fault(k, states, np.zeros(1, np.float32), grid_dim=1, block_dim=8)
    assert (error.array, error.index) == ("states", 3)
    assert "prelude" not in error.filename
