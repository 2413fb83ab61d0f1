"""`elementwise` and `vmap`, against NumPy's own broadcasting."""

import pickle

import numpy as np
import pytest

import clcuda.api as cu

m = cu.module("""
(defglobal bias 0.0)
(defkernel blend (real ((a real) (b real))) (return (+ a (* 2 b) bias)))
(defkernel flip (float2 ((v float2))) (return (float2 (float2-y v) (float2-x v))))
(defkernel last-of (float ((row (array float 1)))) (return (aref row (- (length row) 1))))
(defkernel weigh (float ((row (array float 1)) (weights (array float 1)) (scale float)))
  (let ((sum (last-of row)))
    (dotimes (i (length row)) (incf sum (* (aref row i) (aref weights i))))
    (return (* scale sum))))
(defkernel accumulate (void ((row (array float 1))))
  (dotimes (i (- (length row) 1)) (incf (aref row (+ i 1)) (aref row i))))
""")
blend = cu.elementwise(m.blend)


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (ramp(4, 5), ramp(4, 5)),
        (ramp(3, 1, 5), ramp(4, 1)),
        (ramp(5, 4).T, ramp(10)[::-2]),
        (ramp(7, dtype=np.float64), 0.1),
        (ramp(0, 5), ramp(0, 5)),
        (np.array(3, np.float32), ramp(2, 2)),
    ],
)
def test_broadcasting(a, b):
    found = blend(a, b)
    assert found.dtype == a.dtype
    np.testing.assert_array_equal(found, a + 2 * b, strict=True)


def test_scalars_give_a_scalar():
    assert blend(1.0, 0.25) == 1.5


def test_out_blocks_and_globals(device):
    own = pickle.loads(pickle.dumps(blend))
    own._kernel.module.globals["bias"] = 100
    x = ramp(2, 3)
    assert own(x, x, out=x) is x
    result = own(cu.asblock(x, copy=True), x)
    assert isinstance(result, cu.MemoryBlock)
    assert np.array_equal(result, 9 * ramp(2, 3) + 400)


def test_vectors_as_a_last_axis():
    x, out = ramp(5, 2), np.empty((5, 2), np.float32)
    assert np.array_equal(cu.elementwise(m.flip)(x, out=out), x[:, ::-1])


def test_vmap_maps_leading_axes_of_array_parameters():
    rows, weights, scales = ramp(2, 3, 4), ramp(4), ramp(3)
    expected = scales * (rows @ weights + rows[..., -1])
    assert np.array_equal(cu.vmap(m.weigh)(rows, weights, scales), expected)
    table = ramp(6, 5)
    cu.vmap(m.accumulate)(table.T)
    assert np.array_equal(table, ramp(6, 5).cumsum(axis=0))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: blend(ramp(3), ramp(4)), ValueError, r"argument a.*\(3,\).*argument b.*\(4,\)"),
        (lambda: blend(ramp(3), ramp(3, dtype="i")), TypeError, r"argument b.*int32"),
        (lambda: blend(ramp(2, 3), 1.0, out=ramp(3)), ValueError, "out of blend is written"),
        (lambda: blend(ramp(3)), TypeError, "takes 2 arguments"),
        (lambda: cu.elementwise(m.weigh)(ramp(3), ramp(3), 1.0), TypeError, "use vmap"),
        (lambda: cu.vmap(len), TypeError, "only a Kernel"),
    ],
)
def test_bad_calls(call, error, words):
    with pytest.raises(error, match=words):
        call()
