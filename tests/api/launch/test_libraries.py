"""PyTorch's and CuPy's arrays repeat quickly, and a repeat does what a first launch would."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.launch.routine import Routine
from tests.support import gpu_libraries
from tests.support.runtime import ForeignMemory, InterfaceArray, add, queue_fill, side_stream

SOURCE = """
(defkernel bump (void ((x float*) (n int)))
  (dotimes (i n) (incf (aref x i) 1.0)))
(defkernel fill (void ((x (array float 1))))
  (pfor ((i (length x))) (set (aref x i) (float (length x)))))
(defkernel number (void ((x (array float2 2))))
  (pfor ((i (array-dimension x 0)) (j (array-dimension x 1)))
    (set (aref x i j) (float2 (float i) (float j)))))
(defkernel first (float ((x float*))) (return (aref x 0)))
"""


@pytest.fixture
def m():
    return cu.module(SOURCE)


def installed(name, monkeypatch):
    if name == "torch":
        pytest.importorskip("torch")
    return {"torch": gpu_libraries.pytorch, "cupy": gpu_libraries.cupy}[name](monkeypatch)


@pytest.fixture(params=["torch", "cupy"])
def library(request, standin, monkeypatch):
    return installed(request.param, monkeypatch)


@pytest.fixture(params=["cpu", "standin"])
def tensors(request, monkeypatch):
    """A function from values to a tensor and a function that reads all of its memory."""
    if request.param == "cpu":
        torch = pytest.importorskip("torch")
        with cu.device("cpu"):
            yield lambda values: (x := torch.tensor(values).float(), x.view(-1).tolist)
        return
    request.getfixturevalue("standin")
    torch = installed("torch", monkeypatch)
    yield lambda values: (torch.over((x := ForeignMemory(values)).address, len(x)), x.read)


def thrice(kernel, *args, **options):
    for _ in range(3):
        kernel(*args, **options)


def test_a_repeat_is_one_call_of_the_driver(m, library, standin):
    memory = ForeignMemory([0, 0])
    x = library.over(memory.address, 2)
    bound = m.bump.bind(x, 2)
    thrice(m.fill, x)
    thrice(m.bump, x, 2)
    library.asked = 0
    standin.reset_counts()
    m.fill(x), m.bump(x, 2), bound()
    assert (library.asked, dict(standin.calls)) == (0, {"cuCtxGetCurrent": 3, "cuLaunchKernel": 3})
    assert memory.read() == [4, 4]


@pytest.mark.parametrize(("they_step_aside", "we_follow"), [(True, False), (True, True), (0, 0)])
def test_a_repeat_is_ordered_with_the_librarys_stream(m, library, they_step_aside, we_follow):
    memory = ForeignMemory([0, 0])
    thrice(m.bump, x := library.over(memory.address, 2), 2)
    cu.synchronize()
    library.current, library.asked = side_stream() if they_step_aside else 0, 0
    ours = SimpleNamespace(ptr=library.current if we_follow else side_stream())
    for value in (5, 7):
        queue_fill(memory.address, value, 2, library.current)
        m.bump(x, 2, stream=ours if we_follow or not they_step_aside else None)
        assert memory.read(library.current) == [value + 1] * 2
    assert bool(library.asked) != bool(we_follow)


def test_an_array_lives_until_its_kernel_has_run_but_not_for_ever(m, library):
    memory, alive = ForeignMemory([0]), []
    thrice(m.bump, library.over(memory.address, 1), 1)
    for _ in range(300):
        m.bump(x := library.over(memory.address, 1), 1)
        alive.append(weakref.ref(x))
    del x
    gc.collect()
    assert alive[-1]() is not None and sum(each() is not None for each in alive) < 150
    cu.synchronize()
    assert all(each() is None for each in alive) and memory.read() == [303]


def test_arrays_that_do_not_suit_are_still_refused(m, library):
    memory = ForeignMemory([0] * 4)
    thrice(m.bump, library.over(memory.address, 2), 2)
    with pytest.raises(TypeError, match="takes an array of float32"):
        m.bump(library.over(memory.address, 2, "int32"), 2)
    with pytest.raises(ValueError, match="not aligned"):
        m.bump(library.over(memory.address + 2, 2), 2)
    with cu.device("cuda:1"):
        thrice(m.bump, cu.MemoryBlock("float", 2), 2)
        with pytest.raises(ValueError, match="is on cuda:0"):
            m.bump(library.over(memory.address, 2), 2)
    with pytest.raises(cu.KernelError, match="out of bounds"):
        m.bump(library.over(memory.address, 2), 3)
        cu.synchronize()
    assert memory.read()[2:] == [0, 0]


def test_a_strided_cupy_array(m, standin, monkeypatch):
    cupy, memory = installed("cupy", monkeypatch), ForeignMemory([0] * 4)
    thrice(m.fill, cupy.over(memory.address, 4))
    thrice(m.fill, cupy.over(memory.address, 2, step=2))
    assert memory.read() == [2, 4, 2, 4]


def test_a_tensor_is_read_afresh_at_each_launch(m, tensors, monkeypatch):
    (x, read), (other, read_other) = tensors([0] * 4), tensors([0] * 3)
    bound = m.fill.bind(x)
    thrice(bound)
    x.resize_(2)
    thrice(bound)
    x.set_(other)
    thrice(bound)
    assert (read(), read_other()) == ([2, 2, 4, 4], [3, 3, 3])
    x.as_strided_((2,), (2,))
    thrice(bound)
    assert read_other() == [2, 3, 2]
    grid, read_grid = tensors([0] * 12)
    grid.resize_(2, 3, 2)
    thrice(m.number, grid)
    cu.memcpy(grid, np.zeros((2, 3, 2), np.float32))
    monkeypatch.setattr(Routine, "run", None)
    m.number(grid)
    assert read_grid() == np.indices((2, 3)).transpose(1, 2, 0).ravel().tolist()


def test_pytorch_is_told_of_each_write_and_keeps_its_refusals(m, tensors):
    x, read = tensors([0, 0])
    for kernel, args, writes in (m.bump, (x, 2), 1), (m.fill, (x,), 1), (m.first, (x,), 0):
        thrice(kernel, *args)
        before = x._version
        kernel(*args)
        assert x._version == before + writes
    with pytest.raises(TypeError, match="detach"):
        m.fill(x.requires_grad_())
    negated = x.requires_grad_(False)._neg_view()
    with pytest.raises(TypeError, match="resolve_neg"):
        m.fill(negated)
    assert read() == [2, 2]


def test_a_tensor_with_no_plain_memory_is_refused_by_name(m):
    torch = pytest.importorskip("torch")
    with cu.device("cpu"):
        thrice(m.bump, torch.zeros(2), 2)
        for tensor in torch.ones(2).to_sparse(), torch.ones(2).to_mkldnn():
            with pytest.raises(TypeError, match="argument x of bump cannot be shared"):
                m.bump(tensor, 2)


def test_dropping_an_adopted_array_waits_for_nothing_and_frees_nothing_early(standin):
    add(cu.MemoryBlock("float", 2))
    array = InterfaceArray([1, 2])
    alive, address = weakref.ref(array), array.address
    standin.reset_counts()
    add(cu.asblock(array), stream=(stream := cu.Stream()))
    del array
    gc.collect()
    assert alive() and not standin.work["waits"]
    assert np.frombuffer(standin.peek(address, 8), np.float32).tolist() == [1, 2]  # not yet run
    stream.synchronize()
    for _ in range(3):
        cu.asblock(InterfaceArray([0]))
    assert not alive()
