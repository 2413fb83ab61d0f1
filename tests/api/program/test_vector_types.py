"""Vectors and matrices on the host: as types, arguments and results."""

import pickle

import numpy as np
import pytest

import clcuda.api as cu
from tests.standin.cubin import Cubin
from tests.support.nvrtc import require_nvrtc
from tests.support.python_source import defined

Wide = cu.Matrix[cu.float32, 2, 3]
SHIFT = np.array([1.0, 2.0])


@cu.defkernel
def apply(a: cu.Array[Wide, 1], v: cu.float3, out: cu.Pointer[cu.double2], extra: Wide) -> Wide:
    for i in cu.prange(len(a)):
        out[i] = (a[i] + extra) @ v + SHIFT
    return a[0] * v.z


def test_arrays_of_them_are_ordinary_arrays(device):
    a, v = np.arange(48, dtype=np.float32).reshape(8, 2, 3), cu.float3(1, 0, 2)
    for rows in (a[:4], a[::-2], a[:4], cu.asblock(a[4:])):  # the third goes the quick way
        out, extra = np.zeros((4, 2)), Wide([1, 2, 3], [4, 5, 6])
        result = apply(rows, v, out, extra)
        np.testing.assert_array_equal(out, (np.asarray(rows) + extra) @ v + SHIFT)
        np.testing.assert_array_equal(result, np.asarray(rows)[0] * 2, strict=True)


def test_another_layout_is_refused():
    out, good = np.zeros((4, 2)), np.zeros((4, 2, 3), np.float32)
    with pytest.raises(TypeError, match=r"float32 of shape \(\.\.\., 2, 3\)"):
        apply(good.reshape(4, 6), (1, 2, 3), out, good[0])
    with pytest.raises(ValueError, match="side by side"):
        apply(good.reshape(4, 3, 2).mT, (1, 2, 3), out, good[0])
    with pytest.raises(TypeError, match=r"a matrix of shape \(2, 3\)"):
        apply(good, (1, 2, 3), out, good[0].T)


def test_a_captured_array_is_followed_when_it_changes():
    offset = np.zeros(2)

    @cu.defkernel
    def second() -> float:
        return offset[1]

    assert second() == 0
    offset[1] = 5
    assert second() == 5


def test_cudas_vectors_are_still_dtypes():
    assert cu.float3 == cu.Vector[cu.float32, 3]
    records = np.zeros(2, cu.float4)
    assert records.dtype == cu.float4 == records.dtype and cu.float4.itemsize == 16
    assert np.dtype([("at", cu.float3)])["at"].names == cu.float3.names == ("x", "y", "z")
    assert pickle.loads(pickle.dumps(Wide))(2).tolist() == [[2] * 3] * 2
    v = cu.int3(z=3, y=2, x=1) * 2
    assert (v.x, v["y"], v[2], v.dtype, type(v.max())) == (2, 4, 6, np.int32, np.int32)


@pytest.mark.parametrize("parts", [(float, 0), (float, 145), (float, 2.0), (str, 2), (float, 2, 2)])
def test_bad_vector_types(parts):
    with pytest.raises(TypeError):
        cu.Vector[parts]


def test_a_kernel_survives_pickling_and_its_own_lisp():
    a, out = np.ones((1, 2, 3), np.float32), np.zeros((1, 2))
    for copy in (pickle.loads(pickle.dumps(apply)), cu.module(apply.source).apply):
        assert copy(a, (1, 2, 3), out, a[0]).sum() == 18
        assert out.tolist() == [[13, 14]]


def test_a_tape_follows_a_matrix_that_is_returned():
    @cu.defkernel
    def spread(x: cu.Array[cu.double2, 1], by: cu.double2) -> cu.Matrix[cu.float64, 2, 2]:
        return np.outer(x[0], by)

    def loss(x, scale):
        result = spread(x, (scale, 3))
        return result[0, 1] + result[1].sum()

    by_x, by_scale = cu.grad(loss, (0, 1))(np.array([[1.0, 2.0]]), 5.0)
    assert (by_x.tolist(), by_scale) == ([[3, 8]], 2)


def test_a_users_own_normalize_comes_first(tmp_path):
    text = """
        cu.defkernel("(defkernel normalize (double ((x double))) (return (/ x 255)))")
        @cu.defkernel
        def bright(x: float) -> float:
            return cu.normalize(x)"""
    assert defined(tmp_path, text)["bright"](51) == 0.2


def test_printing(capfd):
    @cu.defkernel(device="cpu")
    def show(m: Wide):
        print(m, m[0] > 1, f"{m[1]:.1f}")

    show(Wide(1, 2, 3, 4, 5, 6.5))
    assert capfd.readouterr().out == "[[1 2 3]\n [4 5 6.5]] [0 1 1] [4.0 5.0 6.5]\n"


def test_indices_known_at_run_time_use_no_local_memory():
    @cu.defkernel
    def churn(a: cu.Array[cu.Matrix[cu.float32, 4, 4], 1], picks: cu.Array[cu.int32, 1]):
        for i in cu.prange(len(a)):
            m = a[i] @ a[i]
            for k in picks:
                m[k] += m[:, k % 4] * m[k, i % 4]
            a[i] = np.linalg.inv(m) * np.linalg.svdvals(m)

    require_nvrtc()
    assert {x.local_bytes for x in Cubin(churn.cubin("sm_90")).kernels.values()} == {0}


def test_quaternions_are_scipys():
    spatial = pytest.importorskip("scipy.spatial.transform")
    turns = spatial.Rotation.random(20, 3)
    for first, second in zip(turns[:10], turns[10:], strict=True):
        p, q, v = first.as_quat(True), second.as_quat(True), second.as_rotvec()
        transform = cu.rigid_transform(p, [1, 2, 3])
        between = spatial.Slerp([0, 1], spatial.Rotation.concatenate([first, second]))(0.3)
        for ours, theirs in [
            (cu.quat_from_matrix(first.as_matrix()), p),
            (cu.quat_from_axis_angle(v, np.linalg.norm(v)), q),
            (cu.quat_to_matrix(cu.quat_multiply(p, q)), (first * second).as_matrix()),
            (cu.quat_rotate(cu.quat_inverse(p), v), first.inv().apply(v)),
            (cu.quat_to_matrix(cu.quat_slerp(p, q, 0.3)), between.as_matrix()),
            (cu.transform_point(transform, v), first.apply(v) + np.array([1, 2, 3])),
            (cu.rigid_inverse(transform), np.linalg.inv(transform)),
        ]:
            np.testing.assert_allclose(ours, theirs, atol=1e-12)
