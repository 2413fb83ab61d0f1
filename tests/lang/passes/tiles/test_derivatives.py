"""The derivatives of loops over tiles, against finite differences and PyTorch."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.autodiff.frameworks.pure_functions import PureKernel
from clcuda.lang.passes.tiles.accesses import updates_in
from clcuda.lang.passes.tiles.products import as_product
from examples import tiles as example
from tests.support import tile_kernels
from tests.support.derivatives import check_pure_function, check_with_one_seed, evaluated, samples
from tests.support.tile_kernels import SHAPES, arguments, matmul

EVERY = pytest.mark.parametrize("kernel", SHAPES, ids=lambda kernel: kernel.name)


def check(kernel):
    args = arguments(kernel)

    def run(*arrays):
        given = iter(arrays)
        kernel(*[next(given) if isinstance(x, np.ndarray) else x for x in args])

    check_with_one_seed(run, *[x for x in args if isinstance(x, np.ndarray)])


def derived_loops(kernel, args):
    launchers = kernel.specialised(*args).routine().tiled.launchers
    return [loop for launcher in launchers for loop in launcher.kernel.loops.values()]


@pytest.mark.parametrize("name", ["control", "in_place"])
def test_by_differences(name):
    kernel = getattr(tile_kernels, name)
    check(kernel)
    assert derived_loops(kernel, arguments(kernel))


@pytest.mark.slow
@EVERY
def test_on_every_device(device, kernel):
    check(kernel)


@pytest.mark.slow
@EVERY
def test_the_check_device_finds_nothing(kernel):
    with cu.device("check"):
        check(kernel)


def test_the_gradient_of_a_product_is_two_products():
    """Its sizes give each core several tiles, and adjoints that the launch must zero itself."""
    a, b, seed = samples(530, 300), samples(300, 520, seed=2), samples(530, 520, seed=3)
    with cu.Tape() as tape:
        matmul(a, b, c := np.zeros_like(seed))
    for _ in range(2):
        found = tape.vjp([c], [seed], wrt=[a, b])
        np.testing.assert_allclose(found[0], seed @ b.T)
        np.testing.assert_allclose(found[1], a.T @ seed)
    body = derived_loops(matmul, (a, b, c))[0].body
    assert sum(as_product(update) is not None for update in updates_in(body)) == 2


@pytest.mark.slow
def test_one_array_as_both_operands():
    a, seed = samples(400, 400), samples(400, 400, seed=2)
    with cu.Tape() as tape:
        matmul(a, a.T, c := np.zeros_like(a))
    np.testing.assert_allclose(tape.vjp([c], [seed], wrt=[a])[0], (seed + seed.T) @ a)


def test_a_number_has_a_gradient():
    *inputs, _, out = arguments(tile_kernels.elementwise)
    function, given = PureKernel(tile_kernels.elementwise).bind([*inputs, np.float64(1), out], {})
    [result] = evaluated(function, given)
    [gradient] = evaluated(function.vjp([3], [0]), [*given, np.ones_like(out)])
    assert gradient == pytest.approx((result - 1).sum())


def test_equal_extremes_share_the_gradient():
    @cu.defkernel
    def greatest(x, out):
        for i in cu.ptiles(len(x)):
            out[i] = x[i].max(axis=1)

    x, out = np.array([[1.0, 3, 3], [5, 0, 0]]), np.zeros(2)
    with cu.Tape() as tape:
        greatest(x, out)
    assert tape.vjp([out], [np.ones(2)], wrt=[x])[0].tolist() == [[0, 0.5, 0.5], [1, 0, 0]]


def test_the_output_may_be_the_input():
    def run(x):
        tile_kernels.running_sums(x, x)

    check_with_one_seed(run, samples(4, 3))


@pytest.mark.slow
def test_second_derivatives_and_batches():
    args = samples(5, 3), samples(4, 3, seed=2), samples(3, 3, seed=3)
    function, inputs = PureKernel(tile_kernels.chained).bind(args, {})
    check_pure_function(function, inputs, depth=2)
    a, b = samples(3, 5, 3), samples(1, 4, 3)
    [found] = evaluated(function.batched(), [a, b, np.zeros((3, 3, 3))])
    for item, result in zip(a, found, strict=True):
        tile_kernels.chained.__wrapped__(item, b[0], expected := np.zeros((3, 3)))
        np.testing.assert_allclose(result, expected)


LAYERS = {
    "linear": [(70, 45), (45, 133), (133,), (70, 133)],
    "softmax": [(2700, 101)] * 2,
    "layer_norm": [(2700, 101), (101,), (101,), (2700, 101)],
    "attention": [(2, 3, 150, 24)] * 4,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 4e-3)])
def test_the_examples_agree_with_pytorch(name, dtype, tolerance):
    torch = pytest.importorskip("torch")
    functions, rng = torch.nn.functional, np.random.default_rng(0)
    layer = {
        "linear": lambda x, weight, bias: (x @ weight + bias).relu(),
        "softmax": lambda x: x.softmax(1),
        "layer_norm": lambda x, *others: functions.layer_norm(x, x.shape[1:], *others),
        "attention": lambda *x: functions.scaled_dot_product_attention(*x, is_causal=True),
    }[name]
    *inputs, seed = [rng.standard_normal(shape).astype(dtype) for shape in LAYERS[name]]
    with cu.Tape() as tape:
        getattr(example, name)(*inputs, out := np.zeros_like(seed))
    tensors = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in inputs]
    expected = torch.autograd.grad(result := layer(*tensors), tensors, torch.tensor(seed).double())
    found = tape.vjp([out], [seed], wrt=inputs)
    for ours, theirs in zip([out, *found], [result.detach(), *expected], strict=True):
        np.testing.assert_allclose(ours, theirs, 0, tolerance * float(theirs.abs().max()))


@pytest.mark.slow
def test_attention_keeps_no_scores():
    """Those of this sequence would take 64 MiB, in the tape or in one worker's tiles."""
    q, k, v, seed = np.random.default_rng(0).standard_normal((4, 1, 1, 4096, 8), np.float32)
    with cu.Tape(limit=1 << 20) as tape:
        example.attention(q, k, v, out := np.zeros_like(q))
    (gradient,) = tape.vjp([out], [seed], wrt=[v])
    np.testing.assert_allclose(gradient.sum(axis=2), seed.sum(axis=2), atol=1e-2)
