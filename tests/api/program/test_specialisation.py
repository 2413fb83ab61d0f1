"""Launches of generic kernels, and all that is built on launches."""

import math
import pickle
from typing import Any

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.python_source import defined

GAIN = 2.0


def amplified(x):
    return GAIN * x


@cu.defkernel
def apply(f: cu.Const, x, out, mode: cu.Const = "same", *, plus=0.0):
    for i in cu.prange(len(x)):
        if mode == "same":
            out[i] = f(x[i]) + plus
        else:
            out[i] = f(x[i, 0] + x[i, 1])


@cu.defstruct
class Line:
    slopes: Any
    offset: float

    def terms(self, x):
        for slope in self.slopes:
            if slope < 0:
                return
            yield slope * x, self.offset


@cu.defkernel
def energy(line, x, f: cu.Const = amplified):
    total = 0.0
    for i in cu.prange(len(x)):
        for term, offset in line.terms(x[i]):
            total += f(term * term + offset)
    return total


X, SLOPES = np.linspace(-1, 2, 7), np.array([0.5, 3.0, -1.0, 8.0])
BY_X, BY_SLOPES = 4 * X * 9.25, 4 * SLOPES * (X @ X) * [1, 1, 0, 0]


def test_each_call_gets_its_own_types_and_constants(device):
    for _ in range(2):
        for dtype in (np.float32, np.int16):
            x, out = np.arange(6).astype(dtype), np.zeros(6)
            apply(amplified, x, out, plus=0.5)
            assert out.tolist() == (2 * x + 0.5).tolist()
        apply(math.fabs, -x.reshape(3, 2), out=out, mode="pairs")
        assert out[:3].tolist() == [1, 5, 9]
    assert apply.specialised(abs, x, out) is apply.specialised(abs, x.copy(), out)


def test_keywords_and_defaults_of_a_typed_kernel():
    @cu.defkernel
    def fill(out: cu.Array[cu.int32, 1], value: int = 3, at: cu.int2 = (0, 1)):
        out[at.x], out[at.y] = value, -value

    @cu.defkernel
    def caller(out: cu.Array[cu.int32, 1]):
        fill(out, value=9, at=cu.int2(2, 0))

    out = np.zeros(3, np.int32)
    for launch, expected in [
        (lambda: fill(out), [3, -3, 0]),
        (lambda: fill(at=(1, 2), out=out), [3, 3, -3]),
        (fill.bind(out, value=5), [5, -5, -3]),
        (lambda: caller(out), [-9, -5, 9]),
    ]:
        launch()
        launch()
        assert out.tolist() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: apply(abs, X), "apply is given no value for out"),
        (lambda: apply(abs, X, X, minus=1), "apply has no parameter minus"),
        (lambda: apply(abs, X, X, x=X), "apply is given x twice"),
        (lambda: apply(abs, [1.0], X), "argument x of apply: a kernel cannot take a list"),
        (lambda: apply(X, X, X), "argument f of apply: a constant cannot be an array"),
        (lambda: energy(Line(SLOPES, "a"), X), "argument line.offset of energy takes a number"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_plain_functions_follow_their_values_and_definitions(tmp_path):
    made = defined(tmp_path, """
        @cu.defkernel
        def kernel(x: float, f: cu.Const = None):
            return later(x) if f is None else f(x)

        STEP = 1
        def later(x):
            return inner(x) + STEP
        def inner(x):
            return x * STEP
        def negated(x):
            return -x
        first, second = (lambda x: lambda: x + STEP), lambda x: x - STEP""")  # fmt: skip
    kernel, names = made["kernel"], made["later"].__globals__
    names.update(made)
    assert (kernel(5), kernel(5, made["second"])) == (6, 4)
    names["STEP"] = 2
    assert (kernel(5), kernel(5, made["second"])) == (12, 3)
    names["inner"] = made["negated"]
    assert kernel(5) == -3
    inner = made["first"](10)
    assert cu.defkernel(lambda_caller)(inner) == 12


def lambda_caller(f):
    return f()


def test_pickling_and_capture(device):
    line = Line(SLOPES, 1.5)
    expected = energy.__wrapped__(line, X)
    assert pickle.loads(pickle.dumps(energy))(line, X) == pytest.approx(expected)
    flat = pickle.loads(pickle.dumps(energy.specialised(line, X)))
    assert flat(SLOPES, 1.5, X) == pytest.approx(expected)
    x, out = cu.asblock(X.copy()), cu.MemoryBlock(np.float64, 7)
    with cu.capture() as recording:
        apply(amplified, x, out)
    recording.replay()
    assert out.numpy().tolist() == (2 * X).tolist()


def test_a_tape(device):
    by_x, by_slopes = cu.grad(lambda x, s: energy(Line(s, 1.0), x), (0, 1))(X, SLOPES)
    np.testing.assert_allclose(by_x, BY_X)
    np.testing.assert_allclose(by_slopes, BY_SLOPES)


def test_a_tapes_number_is_an_argument():
    def loss(plus):
        out = np.zeros(7)
        apply(amplified, X, out, plus=plus)
        return energy(Line(SLOPES, plus), out)

    assert cu.grad(loss)(0.25) == pytest.approx((4 * (2 * X + 0.25) * 9.25).sum() + 28)


def test_pytorch():
    torch = pytest.importorskip("torch")
    x, slopes = (torch.tensor(each, requires_grad=True) for each in (X, SLOPES))
    cu.torch_function(energy).apply(Line(slopes, 1.0), x, f=amplified).backward()
    np.testing.assert_allclose(x.grad, BY_X)
    np.testing.assert_allclose(slopes.grad, BY_SLOPES)


def test_jax():
    jax = pytest.importorskip("jax")
    function = cu.jax_function(energy)
    found = jax.jit(jax.grad(lambda s, x: function(Line(s, 1.0), x)))(SLOPES, X)
    np.testing.assert_allclose(found, BY_SLOPES, rtol=1e-5)


def test_dask():
    da = pytest.importorskip("dask.array")
    from clcuda.api.dask import map_chunks, reduce_chunks

    x, line = da.from_array(X, 3), Line(SLOPES, 1.0)
    out = map_chunks(apply, lambda v: v * v, x, da.zeros_like(x), plus=1)
    assert out.compute().tolist() == (X * X + 1).tolist()
    total = reduce_chunks(energy, line, x, combine="+").compute()
    assert total == pytest.approx(energy.__wrapped__(line, X))


def test_elementwise_and_vmap():
    @cu.defkernel
    def shifted(x, by=1):
        return x + by

    @cu.defkernel
    def ends(row: cu.Array[Any, 1]):
        return row[0] + row[-1]

    found = cu.elementwise(shifted)(X.astype(np.float32), by=0.5)
    assert (found.dtype, found.tolist()) == (np.float32, (X + 0.5).tolist())
    assert cu.vmap(ends)(np.arange(6).reshape(2, 3)).tolist() == [2, 8]


def test_declarations_hold_for_each_specialisation(device):
    @cu.defkernel(block_dim=4, restrict=["x"])
    def reverse(x):
        own = cu.shared_array(4, x.dtype)
        t = cu.thread_idx_x
        own[t] = x[t]
        cu.syncthreads()
        x[t] = own[3 - t]

    x = np.arange(4.0)
    reverse(x, grid_dim=1)
    assert x.tolist() == [3, 2, 1, 0]
    assert reverse.specialised(x).routine().declared_block == (4, 1, 1)
