"""Pure functions on another library's stream, while that library captures it into a graph."""

from types import SimpleNamespace

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.arrays import dense_strides
from clcuda.api.autodiff.frameworks.pure_functions import PureKernel
from clcuda.api.interop.foreign import Foreign
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import element_dtype
from clcuda.driver_api import driver, ffi
from tests.api.autodiff.frameworks.test_pure_functions import bound
from tests.support.derivatives import evaluated

_ARENA_BYTES = 1 << 20


class Library:
    """Has a stream and an allocator, as PyTorch does."""

    def __init__(self, standin):
        self._standin, self._device = standin, cu.current_device()
        self._call, self._arena = self._device.context.call, cu.DeviceMemory("uint8", _ARENA_BYTES)
        self._call("cuCtxSynchronize")
        self._raw = self._call("cuStreamCreate", driver.CU_STREAM_NON_BLOCKING)
        self._stream = SimpleNamespace(cuda_stream=int(ffi.cast("uintptr_t", self._raw)))
        self._start, self._used, self._graph_start = self._arena.address, 0, 0

    def allocate(self, nbytes):
        address, self._used = self._start + self._used, self._used + -(-nbytes // 512) * 512
        assert self._used <= _ARENA_BYTES
        return address, self._arena

    def array(self, like):
        shape, dtype = like.shape, like.dtype
        layout = dtype, shape, dense_strides(shape, dtype.itemsize), True
        memory = self.allocate(int(np.prod(shape)) * dtype.itemsize)
        foreign = Foreign(*layout, *memory, 0, self._stream.cuda_stream)
        return Buffer("an array", *layout, foreign=foreign)

    def fill(self, targets, values):
        """The last graph's own memory is spoiled too, as it may be between two replays."""
        image = np.frombuffer(self._standin.peek(self._start, _ARENA_BYTES), np.uint8).copy()
        image[self._graph_start :] = 0xFF
        for target, value in zip(targets, values, strict=True):
            if isinstance(target, Buffer):
                start = target.foreign.address - self._start
                image[start : start + value.nbytes] = np.frombuffer(value.tobytes(), np.uint8)
        self._call("cuMemcpyHtoD", self._start, ffi.from_buffer(image), image.nbytes)
        self._call("cuCtxSynchronize")

    def read(self, array):
        data = self._standin.peek(array.foreign.address, array.nbytes)
        return np.frombuffer(data, array.dtype).reshape(array.shape)

    def run(self, function, inputs, outputs):
        with self._device.sharing.as_guest(self._stream.cuda_stream, self.allocate):
            function(inputs, outputs, self._stream)

    def captured(self, *call):
        self._graph_start = self._used
        self._call("cuStreamBeginCapture", self._raw, driver.CU_STREAM_CAPTURE_MODE_GLOBAL)
        try:
            self.run(*call)
        finally:
            graph = self._call("cuStreamEndCapture", self._raw)
        return self._call("cuGraphInstantiateWithFlags", graph, 0)

    def replay(self, graph):
        self._call("cuGraphLaunch", graph, self._raw)
        cu.synchronize()


@cu.defkernel
def softmax(x, out):
    for rows in cu.ptiles(len(x)):
        wide = x[rows].astype(np.float32)
        e = np.exp(wide - wide.max(axis=1, keepdims=True))
        out[rows] = e / e.sum(axis=1, keepdims=True)


@cu.defkernel
def iterate(x, y):
    for i in cu.prange(len(x)):
        value = x[i]
        for _ in range(len(x)):
            value = cu.sin(value)
        y[i] = value


@cu.defkernel
def converge(x, y):
    for i in cu.prange(len(x)):
        value = x[i]
        while value > 0.6:
            value = cu.sin(value)
        y[i] = value


def tiles(dtype):
    pure = PureKernel(softmax, outputs={"out": lambda x: x})
    return pure.bind([np.ones((5, 20), element_dtype(dtype))], {})


def batch(name, *args):
    function, inputs = bound(name, *args)
    stacked = [np.stack([x] * 3) if isinstance(x, np.ndarray) else x for x in inputs]
    return function.batched(), stacked


CALLS = {
    "a sum": lambda: bound("norms", np.ones(5)),
    "a number and a grid": lambda: bound("blend", np.ones(5), np.ones(5), 0.7, 5),
    "a batch": lambda: batch("blend", np.ones(5), np.ones(5), 0.7, 5),
    "a batch of sums": lambda: batch("norms", np.ones(5)),
    "a loop": lambda: PureKernel(iterate).bind([np.ones(5), np.ones(5)], {}),
    "tiles": lambda: tiles("float32"),
    "bfloat16 tiles": lambda: tiles("bfloat16"),
}


@pytest.mark.parametrize("name", CALLS)
def test_forward_and_backward_can_be_captured(standin, name):
    """As in `torch.cuda.graph`: nothing waits or allocates, and each replay sees new data."""
    library, rng = Library(standin), np.random.default_rng(0)
    forward, inputs = CALLS[name]()
    seeds = [np.ones(*spec) for spec in forward.results(inputs)]
    backward = forward.vjp([0], range(len(seeds)))

    def fresh(like):
        is_array = isinstance(like, np.ndarray)
        return np.array(rng.uniform(0.5, 2, like.shape)).astype(like.dtype) if is_array else like

    for function, examples in (forward, inputs), (backward, inputs + seeds):
        given = [library.array(x) if isinstance(x, np.ndarray) else x for x in examples]
        outputs = [library.array(spec) for spec in function.results(examples)]
        library.fill(given, examples)
        library.run(function, given, outputs)
        cu.synchronize()
        standin.reset_counts()
        graph = library.captured(function, given, outputs)
        made = {call for call, count in standin.calls.items() if count}
        assert not [x for x in made if x.startswith(("cuMemAlloc", "cuMemcpyH", "cuEventRecord"))]
        for _ in range(2):
            library.fill(given, values := [fresh(x) for x in examples])
            library.replay(graph)
            with cu.device("cpu"):
                expected = evaluated(function, values)
            for output, value in zip(outputs, expected, strict=True):
                found, tolerance = library.read(output), 1e-2 if value.itemsize == 2 else 1e-5
                np.testing.assert_allclose(
                    found.astype(float), value.astype(float), tolerance, 1e-6, equal_nan=False
                )


def test_a_gradient_that_must_wait_says_so(standin):
    library, ones = Library(standin), np.ones(5)
    backward = PureKernel(converge).bind([ones, ones], {})[0].vjp([0], [0])
    *given, gradient = [library.array(ones) for _ in range(4)]
    library.fill(given, [ones] * 3)
    library.run(backward, given, [gradient])
    cu.synchronize()
    with pytest.raises(RuntimeError, match="converge cannot be captured"):
        library.captured(backward, given, [gradient])


def test_globals_are_saved_for_the_backward_pass_within_the_graph(standin):
    library, ones = Library(standin), np.ones(5)
    module = cu.module("""(defglobal rate 2.0d0)
      (defkernel scale (void ((x (array double 1))))
        (pfor ((i (length x))) (set (aref x i) (* rate (aref x i)))))""")
    function = PureKernel(module.scale).bind([ones], {})[0].vjp([0], [0])

    def backward(inputs, outputs, stream):
        call = function.call._replace(captured=function.call.captured.saved(stream))
        function._replace(call=call)(inputs, outputs, stream)

    *given, gradient = [library.array(ones) for _ in range(3)]
    library.run(backward, given, [gradient])
    cu.synchronize()
    graph = library.captured(backward, given, [gradient])
    library.fill(given, [ones] * 2)
    library.replay(graph)
    assert library.read(gradient).tolist() == [2] * 5
