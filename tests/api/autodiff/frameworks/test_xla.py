"""The handler for CUDA, called as XLA would call it: with raw pointers and a stream of its own."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.autodiff.frameworks import xla
from clcuda.api.autodiff.frameworks.pure_functions import PureKernel
from tests.standin.toolchain import compile_shared
from tests.support.runtime import ForeignMemory, queue_fill, side_stream

pytestmark = pytest.mark.slow

kernels = cu.module("""
  (defkernel cubes (float ((x (array float 1)) (y (array float 1)) (by int)))
    (pfor ((i (length x))) (incf (aref y i) (* (aref x i) (aref x (+ i by)))))
    (return (preduce + ((i (length x))) (* (aref x i) (aref y i)))))""")


def call(function, plain, arrays, lengths, stream, device="cuda:0"):
    """The first array is x, and `plain` follows it. Gives the handler's error."""
    include = pytest.importorskip("jax").ffi.include_dir()
    text = Path(__file__).with_name("xla_caller.cpp").read_text()
    library = ctypes.CDLL(str(compile_shared("xla_caller.so", text, [f"-I{include}"])))
    library.call.restype = ctypes.c_char_p
    count, inputs = len(arrays), len(function.question.given) - 1

    def run(given, outputs, stream):
        function([given[0], plain, *given[1:]], outputs, stream)

    dtypes = [[np.dtype("f4")] * n for n in (inputs, count - inputs)]
    return library.call(
        xla.HANDLERS["CUDA"],
        ctypes.c_int64(xla.register(xla.Target(run, device, dtypes))),
        ctypes.c_void_p(stream),
        inputs,
        count,
        (ctypes.c_void_p * count)(*[int(x.address) for x in arrays]),
        (ctypes.c_int64 * count)(*lengths),
    )


def cubes():
    pure = PureKernel(kernels.cubes, outputs={"y": lambda x, by: x})
    return pure.bind([np.zeros(3, "f4"), 0], {})[0]


@pytest.mark.parametrize("where", ["cuda:0", "cpu"])
def test_values_and_derivatives_follow_the_stream(cuda_device, where):
    function, stream = cubes(), side_stream()
    x, y, total, one, ones = map(ForeignMemory, ([0] * 3, [7] * 3, [7], [1], [1] * 3))
    before = cu.transfers()
    queue_fill(x.address, 2, 3, stream)
    assert call(function, 0, [x, y, total], [3, 3, -1], stream, where) is None
    assert (y.read(stream), total.read(stream)) == ([4] * 3, [24])
    queue_fill(x.address, 3, 3, stream)
    gradient = function.vjp([0], [1])
    assert call(gradient, 0, [x, one, y], [3, -1, 3], stream, where) is None
    assert y.read(stream) == [27] * 3
    second = gradient.jvp([0], [0])
    assert call(second, 0, [x, one, ones, y], [3, -1, 3, 3], stream, where) is None
    assert y.read(stream) == [18] * 3
    assert bool((cu.transfers() - before).uploads) == (where == "cpu")


def test_a_failure_is_reported_by_the_call_that_fails(cuda_device):
    arrays = [ForeignMemory([1] * n) for n in (3, 3, 1)]
    assert b"out of bounds" in call(cubes(), 1, arrays, [3, 3, -1], side_stream())
