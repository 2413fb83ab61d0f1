"""Pure functions, each derived one checked by finite differences of the one that it comes from."""

from functools import cache

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.autodiff.frameworks.pure_functions import PureKernel
from clcuda.api.launch.launcher import Launcher
from clcuda.api.memory.describe import describe
from tests.support.derivatives import check_pure_function, evaluated, samples
from tests.support.runtime import InterfaceArray

SOURCE = """
(defkernel blend (void ((x real*) (y real*) (a real) (n int)))
  (let ((i (+ thread-idx-x (* block-idx-x block-dim-x))))
    (when (< i n) (set (aref y i) (* (aref y i) a (sin (* a (aref x (mod (+ i 1) n)))))))))
(defkernel norms (real ((x (array real 1)) (y (array real 1))))
  (let ((total (preduce + ((i (length x))) (* (aref x i) (aref x i)))))
    (pfor ((i (length x))) (set (aref y i) (/ (aref x i) total)))
    (return (sqrt total))))
(defkernel halve (int ((x (array real 1))))
  (let ((steps 0))
    (while (> (preduce + ((i (length x))) (aref x i)) 1)
      (pfor ((i (length x))) (set (aref x i) (* 0.5 (sin (aref x i)))))
      (incf steps))
    (return steps)))
(defkernel keep (void ((x (array real 1)) (y real*) (next int*)))
  (pfor ((i (length x))) (set (aref y (atomic-add next 1)) (aref x i))))
(defkernel square (void ((x (array half 1)) (y (array half 1))))
  (pfor ((i (length x))) (set (aref y i) (half (* (aref x i) (aref x i))))))
"""


@cache
def kernels():
    return cu.module(SOURCE)


def bound(name, *args):
    options = {
        "blend": {"grid_dim": lambda x, *_: -(-x.shape[0] // 2), "block_dim": 2},
        "norms": {"outputs": {"y": lambda x: x}},
        "square": {"outputs": {"y": lambda x: (x.shape, np.float16)}},
    }
    return PureKernel(kernels()[name], **options.get(name, {})).bind(args, {})


CALLS = {
    "blend": lambda: bound("blend", *samples(2, 5), np.float64(0.7), 5),
    "norms": lambda: bound("norms", samples(10)[::2]),
    "halve": lambda: bound("halve", samples(5)),
}


def test_outputs_are_allocated_and_inputs_left_alone(device):
    x, y = samples(2, 5)
    before = y.copy()
    (found,) = evaluated(*bound("blend", x, y, 2.0, 5))
    np.testing.assert_allclose(found, before * 2 * np.sin(2 * np.roll(x, -1)))
    assert (y == before).all()
    scaled, norm = evaluated(*bound("norms", x))
    np.testing.assert_allclose([*scaled, norm], [*x / (x @ x), np.sqrt(x @ x)])


@pytest.mark.parametrize("name", ["blend", pytest.param("norms", marks=pytest.mark.slow), "halve"])
def test_second_derivatives_in_each_order_of_modes(name):
    check_pure_function(*CALLS[name](), depth=2)


@pytest.mark.slow
def test_third_derivatives():
    check_pure_function(*CALLS["blend"](), depth=3)


def test_first_derivatives_on_every_device(device):
    check_pure_function(*CALLS["blend"](), depth=1)


@pytest.mark.parametrize("name", CALLS)
def test_a_batch_gives_what_its_items_do(name):
    function, inputs = CALLS[name]()
    wrt = [n for n, x in enumerate(inputs) if hasattr(x, "shape")]
    for each, given in (function, inputs), (function.vjp(wrt, [0]), [*inputs, samples(5)]):
        items = [[x * scale if hasattr(x, "shape") else x for x in given] for scale in (1, 2, 3)]
        for item in items if len(given) > 1 else ():
            item[1] = given[1]  # which all share
        stacked = [
            np.stack(x) if hasattr(x[0], "shape") else x[0] for x in zip(*items, strict=True)
        ]
        stacked[1:2] = [x[:1] for x in stacked[1:2]]
        expected = zip(*[evaluated(each, item) for item in items], strict=True)
        for a, b in zip(evaluated(each.batched(), stacked), expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-12)


def test_a_batch_is_one_launch(device, monkeypatch):
    (function, _), (x, y), a = CALLS["blend"](), samples(2, 7, 5), samples(7)
    started, start = [], Launcher.start
    monkeypatch.setattr(
        Launcher, "start", lambda *args: started.append(args[0].name) or start(*args)
    )
    (found,) = evaluated(function.batched(), [x, y, a, 5])
    np.testing.assert_allclose(found, y * a[:, None] * np.sin(a[:, None] * np.roll(x, -1, 1)))
    assert started.count("blend") == 1


def test_an_item_cannot_reach_into_the_next():
    function, _ = CALLS["blend"]()
    with pytest.raises(cu.KernelError, match="out of bounds"):
        evaluated(function.batched(), [samples(1, 5), samples(3, 6)[:, :5], 1.0, 6])


def test_a_batch_that_is_longer_than_a_grid_is_deep():
    x, y = samples(2, 70_000, 2)
    (found,) = evaluated(bound("blend", x[0], y[0], 1.0, 2)[0].batched(), [x, y[:1], 1.0, 2])
    np.testing.assert_allclose(found, y[0] * np.sin(x[:, ::-1]))


def test_a_batch_in_another_librarys_gpu_memory(cuda_device):
    x = np.float32([[0.25, 0.5], [2, 1]])
    function = bound("halve", x[0])[0].batched()  # whose items run one by one
    given, found = (InterfaceArray(values, shape=(2, 2)) for values in (x.ravel(), [7] * 4))
    function([describe(given, "x")], [describe(found, "y"), np.zeros(2, np.int32)])
    np.testing.assert_allclose(found.read(), [0.25, 0.5, *np.sin(x[1]) / 2], rtol=1e-6)


def test_places_that_atomics_chose_have_no_derivative():
    function, inputs = bound("keep", *samples(2, 4), np.zeros(1, np.int32))
    assert sorted(evaluated(function, inputs)[0]) == sorted(inputs[0])
    with pytest.raises(cu.CompileError, match="acts on the results of atomics"):
        evaluated(function.vjp([0], [0]), [*inputs, samples(4)])


def test_narrow_floats(device):
    x, ones = np.float16([1, 2, 3]), np.ones(3, np.float16)
    function, _ = bound("square", x)
    gradient = function.vjp([0], [0])
    assert evaluated(gradient, [x, ones])[0].tolist() == [2, 4, 6]
    assert evaluated(gradient.jvp([0], [0]), [x, x, ones])[0].tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"x": lambda y: y}, "does not write it"),
        ({"z": lambda x: x}, "no parameter z"),
        ({"y": lambda x: x.shape}, "a pair of a shape and a dtype"),
        ({"y": (3,)}, "must be a function"),
    ],
)
def test_bad_outputs(outputs, message):
    with pytest.raises(TypeError, match=message):
        PureKernel(kernels().norms, outputs=outputs).bind([samples(3)], {})


def test_a_loop_is_measured_again_when_a_float_lengthens_it():
    kernel = cu.defkernel("""
      (defkernel sines (void ((x (array double 1)) (steps double)))
        (pfor ((i (length x)))
          (let ((value (aref x i)))
            (do ((n 0 (+ n 1))) ((>= n steps)) (set value (sin value)))
            (set (aref x i) value))))""")
    for steps in 2.0, 40.0:
        function, inputs = PureKernel(kernel).bind([x := samples(5), steps], {})
        (found,) = evaluated(function.vjp([0], [0]), [*inputs, expected := np.ones(5)])
        for _ in range(int(steps)):
            x, expected = np.sin(x), expected * np.cos(x)
        np.testing.assert_allclose(found, expected)
