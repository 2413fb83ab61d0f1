"""Every path from an input to a loss is followed or refused. Here x = [1, 2], and y = 2x."""

import copy
import ctypes
import pickle
import warnings
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

import clcuda.api as cu
from clcuda.cudax import cublas

SOURCE = """
(defkernel times (void ((a double) (x double*) (y double*)))
  (dotimes (i 2) (set (aref y i) (* a (aref x i)))))
(defkernel norm2 (double ((x double*)))
  (return (+ (* (aref x 0) (aref x 0)) (* (aref x 1) (aref x 1)))))
(defkernel misfit (double ((x double*) (target double*)))
  (return (preduce + ((i 2)) (expt (- (aref x i) (aref target i)) 2))))
(defkernel first (double ((p double2))) (return (double2-x p)))
(defglobal kept 0d0)
(defkernel keep (void ((x double*))) (set kept (aref x 0)))
"""


@cache
def kernels():
    return cu.module(SOURCE)


def norm2(x):
    return kernels().norm2(x)


def misfit(x, target):
    return kernels().misfit(x, target)


def doubled(x, y=None, scale=2.0):
    y = np.zeros(2) if y is None else y
    kernels().times(scale, x, y)
    return y


def on_a_tape(loss, x):
    with cu.Tape() as tape:
        value = loss(x)
    (gradient,) = tape.vjp([value], [1], wrt=[x])
    assert tape.jvp([x], [[1, 0]], of=[value])[0] == gradient[0]
    return gradient


@pytest.fixture(params=[on_a_tape, lambda loss, x: cu.grad(loss)(x)], ids=["tape", "grad"])
def gradient(request):
    """Of `norm2(x) + rest(x)`, so that one path is always left."""

    def find(rest, x=None):
        x = np.array([1.0, 2.0]) if x is None else x
        return np.array(request.param(lambda x: rest(x) + norm2(x), x)).tolist()

    return find


def refused():
    return pytest.raises((RuntimeError, TypeError), match=r"cu\.constant")


def assigned(u, value):
    u[:] = value
    return u


def copied(target, source, *count):
    cu.memcpy(target, source, *count)
    return target


def block():
    return cu.MemoryBlock("double", 2)


def in_a_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def through_a_global(x):
    kernels().keep(x)
    return kernels().globals["kept"]


LOST = {
    "arithmetic on the input": lambda x: norm2(2 * x),
    "arithmetic on a result": lambda x: norm2(doubled(x) - 1),
    "an element": lambda x: doubled(x)[0],
    "an element of a like array": lambda x: doubled(x, np.zeros_like(x))[0],
    "a float as an argument": lambda x: norm2(doubled(np.full(2, 3 * float(doubled(x)[0])))),
    "a list": lambda x: doubled(x).tolist()[1],
    "a sum": lambda x: (doubled(x) ** 2).sum(),
    "a function": lambda x: np.linalg.norm(doubled(x)),
    "a function of a container": lambda x: np.concatenate(deque([doubled(x)]))[0],
    "iteration": lambda x: sum(doubled(x)),
    "a transpose": lambda x: doubled(x).T.flat[0],
    "the array behind a view": lambda x: doubled(x, np.zeros((2, 2))[1]).base[1, 0],
    "an assignment": lambda x: norm2(assigned(np.zeros(2), x)),
    "an unseen copy": lambda x: norm2(np.array(x)),
    "arithmetic on an unseen copy": lambda x: norm2(np.array(x) + doubled(np.zeros(2))),
    "an element of a plain view": lambda x: np.asarray(doubled(x))[0],
    "an element of a plain copy": lambda x: np.array(x)[0],
    "an element of a stack": lambda x: np.array([doubled(x), doubled(x)])[1, 0],
    "a copy that is all zeros": lambda x: misfit(np.array(doubled(x, scale=0.0)), x),
    "a buffer": lambda x: memoryview(doubled(x))[0],
    "a raw address": lambda x: ctypes.c_double.from_address(doubled(x).ctypes.data).value,
    "compiled code": lambda x: scipy.linalg.norm(doubled(x), check_finite=False),
    "Fortran": lambda x: scipy.linalg.blas.dasum(x),
    "a method of a plain array": lambda x: np.ones(2).dot(x),
    "an iterator": lambda x: float(next(np.nditer(doubled(x)))),
    "a buffer of the input": lambda x: np.frombuffer(x)[0],
    "a plain view of the input": lambda x: x.view(np.ndarray)[0],
    "a masked array": lambda x: np.ma.array(doubled(x)).sum(),
    "a view of another class": lambda x: doubled(x).view(np.recarray)[0],
    "an assignment of zeros": lambda x: misfit(assigned(np.zeros(2), doubled(x, scale=0.0)), x),
    "an element of an assigned array": lambda x: assigned(np.zeros(2), x)[0],
    "no axes, as an argument": lambda x: norm2(doubled(np.ones(2), scale=doubled(x)[0, ...])),
    "no axes, as an operand": lambda x: norm2(np.ones(2)) * doubled(x)[0, ...],
    "an array as a vector": lambda x: kernels().first(doubled(x)),
    "a copy": lambda x: norm2(copy.deepcopy(doubled(x))),
    "a pickle": lambda x: norm2(pickle.loads(pickle.dumps(doubled(x)))),
    "an element of a block": lambda x: doubled(x, block())[0],
    "a view of a block": lambda x: norm2(doubled(x, block()).numpy() - 1),
    "a block as an array": lambda x: np.asarray(doubled(x, block()))[0],
    "an assignment to a block": lambda x: norm2(assigned(block(), x)),
    "a block over a copy": lambda x: norm2(cu.asblock(np.array(x))),
    "host memory": lambda x: doubled(x, cu.HostMemory("double", 2))[0],
    "device memory": lambda x: copied(np.zeros(2), doubled(x, cu.DeviceMemory("double", 2)))[0],
    "a global": through_a_global,
    "a result on another thread": lambda x: in_a_thread(norm2, doubled(x)),
    "a read on another thread": lambda x: in_a_thread(np.sum, doubled(x)),
}


@pytest.mark.parametrize("path", LOST)
def test_a_path_through_the_host_is_refused(device, gradient, path):
    with refused():
        gradient(LOST[path])


@pytest.mark.parametrize("start", [[0.0, 0.0], [1.0, 1.0], [1.0, 2.0]])
def test_an_assignment_to_an_older_array_is_refused(gradient, start):
    model = SimpleNamespace(buffers=[np.zeros(2)])
    with refused():
        gradient(lambda x: norm2(assigned(model.buffers[0], x)), np.array(start))


@pytest.mark.parametrize(
    "assign",
    [
        assigned,
        lambda u, y: assigned(u.reshape(1, 2), [y]),
        lambda u, y: assigned(u.flat, y),
        lambda u, y: u.put([0, 1], y),
        lambda u, y: setattr(u, "real", y),
    ],
)
@pytest.mark.parametrize("use", [norm2, lambda u: u[1], lambda u: norm2(np.frombuffer(u))])
def test_an_assignment_to_an_array_that_is_not_watched_is_refused(gradient, assign, use):
    states = [np.zeros(2) for _ in range(1000)]  # more than a tape looks through

    def rest(x, source):
        assert type(states[-1]) is np.ndarray
        assign(states[-1], source(doubled(x)))
        return use(states[-1])

    with refused():
        gradient(lambda x: rest(x, lambda y: y))
    assert gradient(lambda x: rest(x, cu.constant)) == [2, 4]


def test_an_older_view_is_watched_in_slots_and_deques(gradient):
    class State:
        __slots__ = ("views",)

    state, y = State(), np.zeros(2)
    state.views = deque([y[1:]])
    with refused():
        gradient(lambda x: (doubled(x, y), state.views[0][0])[1])


def test_snapshots_may_go_to_a_file(gradient, tmp_path):
    frames = np.memmap(tmp_path / "frames", float, "w+", shape=(1, 2))
    assert gradient(lambda x: len(assigned(frames, doubled(x)))) == [2, 4]
    assert frames.tolist() == [[2, 4]]
    with refused():
        gradient(lambda x: norm2(assigned(frames, doubled(x))[0]))


@pytest.mark.slow
def test_numba_reads_are_refused(gradient):
    first = pytest.importorskip("numba").njit(lambda arrays: arrays[0][0])
    target = np.array([3.0, 4.0])
    assert first((target,)) == 3  # so that later calls run no Python
    for rest in (lambda x: first((x,)), lambda x: first((doubled(x),))):
        with refused():
            gradient(rest)
    assert gradient(lambda x: first((target,)) * norm2(x) + first((cu.constant(x),))) == [8, 16]


@pytest.mark.slow
def test_what_jax_reads_from_numpy_is_refused(gradient):
    jax = pytest.importorskip("jax")
    target = np.array([1.0, 2.0])
    for read in (jax.jit(lambda a: 2 * a), jax.numpy.asarray, jax.device_put):
        factor = float(read(target)[0])
        with refused():
            gradient(lambda x, read=read: float(read(doubled(x))[0]))
        found = gradient(lambda x, read=read: float(read(target)[0]) * norm2(x))
        assert found == [2 + 2 * factor, 4 + 4 * factor]


@pytest.mark.slow
def test_what_pytorch_reads_is_refused(gradient):
    torch = pytest.importorskip("torch")

    def old():
        return torch.zeros(2, dtype=torch.float64)

    def through_an_alias(x):
        torch.from_numpy(u := np.zeros(2)).copy_(x)
        return norm2(u)

    for rest in (
        lambda x: torch.from_numpy(doubled(x)).sum().item(),
        lambda x: float(torch.tensor(doubled(x))[0]),
        lambda x: norm2(2 * torch.as_tensor(doubled(x))),
        lambda x: norm2(old().add_(torch.as_tensor(doubled(x)))),
    ):
        with refused():
            gradient(rest)
    for rest in (
        lambda x: x[0].item(),
        lambda x: torch.broadcast_tensors(old(), 2 * x)[1][0].item(),
        lambda x: x.tolist()[1],
        lambda x: x.numpy()[0],
        lambda x: (2 * x).numpy()[0],
        lambda x: np.asarray(doubled(x, old()))[0],
        lambda x, u=old(): norm2(u.copy_(x)),  # noqa: B008
        lambda x, u=old(): norm2(assigned(u[:], x)),  # noqa: B008
        lambda x, u=old(): (assigned(u.numpy(), doubled(x)), norm2(u))[1],  # noqa: B008
        through_an_alias,
    ):
        with refused():
            on_a_tape(lambda x, rest=rest: rest(x) + norm2(x), old() + torch.tensor([1, 2]))


def test_pytorch_may_do_what_loses_nothing():
    torch = pytest.importorskip("torch")
    x, target = torch.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=torch.float64)
    for rest, expected in (
        (lambda x: norm2(doubled(x.detach()[:], torch.empty_like(x))), [10, 20]),
        (lambda x: norm2(doubled(x, torch.empty_like(input=x))), [10, 20]),
        (lambda x: misfit(*torch.broadcast_tensors(x, target)), [-2, 0]),
        (lambda x: norm2(x.numpy()) + norm2(torch.as_tensor(doubled(x))), [12, 24]),
        (lambda x: len([x.clone(), repr(x), x.shape, x.device, x.grad, bool(x[0] > 0)]), [2, 4]),
        (lambda x: misfit(x, target.to(x)) * target.max().item(), [-14, -12]),
        (lambda x: cu.constant(x.sum().item()) + norm2(cu.constant(2 * x + 1)), [2, 4]),
    ):
        assert on_a_tape(lambda x, rest=rest: rest(x) + norm2(x), x).tolist() == expected
    assert not torch.overrides.has_torch_function((x,))


@pytest.mark.slow
def test_pytorch_traces_no_work_of_the_tape():
    torch = pytest.importorskip("torch")
    with cu.Tape(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        traced = torch.jit.trace(lambda a: 2 * a, torch.ones(2))
    assert traced(torch.ones(3)).tolist() == [2, 2, 2]
    assert torch.jit.TracerWarning not in [each.category for each in caught]


def test_an_unseen_copy_of_equal_elements_is_refused(gradient):
    with refused():
        gradient(lambda x: norm2(np.array(x)), np.ones(2))


def test_a_library_call_on_another_thread_is_refused(gradient):
    def dot(x):
        with cu.device("cpu"):
            return cublas.dot(x, x)

    with refused():
        gradient(lambda x: in_a_thread(dot, x))


def test_the_refusal_names_the_line_or_the_argument(gradient):
    with pytest.raises(RuntimeError, match=r"test_lost_paths.py, line \d+"):
        gradient(LOST["an element"])
    with pytest.raises(RuntimeError, match=r"\bx\b.* was computed by the host"):
        gradient(LOST["arithmetic on a result"])


def scaled_in_a_thread(x):
    in_a_thread(kernels().times, cu.sum(x), np.ones(2), y := block())
    return cu.sum(y)


FOLLOWED = {
    "memcpy": (lambda x: norm2(copied(np.zeros(2), x)), [4, 8]),
    "part of a memcpy": (lambda x: norm2(copied(np.zeros(2), x, 1)), [4, 4]),
    "memcpy to a device": (lambda x: norm2(copied(cu.DeviceMemory("double", 2), x)), [4, 8]),
    "asblock": (lambda x: norm2(cu.asblock(x, copy=True)), [4, 8]),
    "asblock of a view": (lambda x: norm2(cu.asblock(x[::-1], copy=True)), [4, 8]),
    "another thread": (lambda x: norm2(in_a_thread(doubled, x)), [10, 20]),
    "memcpy on another thread": (lambda x: norm2(in_a_thread(copied, block(), x)), [4, 8]),
    "a number on another thread": (scaled_in_a_thread, [4, 6]),
    "an element by cu.sum": (lambda x: cu.sum(doubled(x)[:1]), [4, 4]),
    "a constant array": (lambda x: norm2(cu.constant(doubled(x) - 1)), [2, 4]),
    "a constant input": (lambda x: norm2(cu.constant(x)), [2, 4]),
    "a constant block": (lambda x: cu.constant(doubled(x, block()))[0], [2, 4]),
    "a constant element": (lambda x: cu.constant(doubled(x)[0]), [2, 4]),
    "a constant result": (lambda x: cu.constant(norm2(x)), [2, 4]),
    "a constant list": (lambda x: kernels().misfit(x, cu.constant([0.0, 1.0])), [4, 6]),
    "a filled array": (lambda x: kernels().misfit(x, np.full(2, 3.0)), [-2, 2]),
    "an empty array": (lambda x: norm2(doubled(x, np.empty(2))), [10, 20]),
    "a snapshot": (lambda x: len([doubled(x).copy(), repr(doubled(x))]), [2, 4]),
    "a comparison": (lambda x: 1 if (doubled(x) > 0).all() else 0, [2, 4]),
}


@pytest.mark.parametrize("path", FOLLOWED)
def test_a_path_is_followed_or_declared_constant(device, gradient, path):
    rest, expected = FOLLOWED[path]
    assert gradient(rest) == expected


def test_a_repeated_launch_on_another_thread_is_followed():
    x, y = cu.asblock([1.0, 2.0], copy=True), block()
    bound = kernels().times.bind(2.0, x, y)
    with cu.capture() as recording:
        bound()
    for launch in (bound, lambda: doubled(x, y), recording.replay):
        for _ in range(3):
            launch()
        found = on_a_tape(lambda x, launch=launch: (in_a_thread(launch), norm2(x) + norm2(y))[1], x)
        assert np.array(found).tolist() == [10, 20]


def test_an_unrelated_thread_is_left_alone():
    with cu.Tape() as tape:
        found = in_a_thread(lambda: norm2(doubled(np.ones(2))))
    assert type(found) is float
    assert not tape._recorder.steps


def test_the_host_may_use_arrays_that_are_not_differentiated(gradient):
    target = np.array([1.0, 2.0])  # the same as x, as a first guess often is

    def rest(x):
        return kernels().misfit(doubled(x), target.copy() - target[0]) * float(target.max())

    assert gradient(rest) == [18, 28]


def test_a_new_array_may_be_assigned_a_target(gradient):
    target = np.array([3.0, 5.0])
    assert gradient(lambda x: misfit(x, assigned(np.empty(2), target))) == [-2, -2]

    def in_rows(table):
        table[0], table[1] = target, target
        return table

    assert gradient(lambda x: in_rows(np.empty((2, 2))).max() * norm2(x)) == [12, 24]
    with refused():  # the last row may have come from anywhere
        gradient(lambda x: norm2(in_rows(np.random.default_rng(0).normal(x, size=(3, 2)))[2]))


def test_a_library_may_summarise_a_constant(gradient):
    pandas, torch = pytest.importorskip("pandas"), pytest.importorskip("torch")
    for summary in (
        lambda y: np.ma.masked_invalid(y).max(),  # as Matplotlib's images do
        lambda y: pandas.DataFrame({"y": y}).describe()["y"]["max"],
        lambda y: np.arange(2.0).dot(y[:, None]).max(),
        lambda y: (torch.tensor(np.arange(2.0)) * torch.tensor(y)).max().item(),
    ):
        assert gradient(lambda x, f=summary: f(cu.constant(doubled(x))) * norm2(x)) == [10, 20]
        with refused():
            gradient(lambda x, f=summary: f(doubled(x)) * norm2(x))


def test_an_unseen_copy_that_meets_a_watched_array_is_refused(gradient):
    target, noisy = np.array([3.0, 5.0]), np.random.default_rng(0).normal
    with refused():
        gradient(lambda x: (noisy(doubled(x)) - target).sum())


def test_a_simulation_of_a_number_may_make_its_own_arrays():
    def loss(rate):
        u, target = np.linspace(1, 2, 2), np.arange(2.0)
        kernels().times(rate, u, u)
        return kernels().misfit(u, target)

    assert cu.grad(loss)(2.0) == 16


def test_a_read_after_the_last_step_is_harmless():
    with cu.Tape() as tape:
        y = doubled(x := np.array([1.0, 2.0]))
        assert y[0] == 2
    assert tape.vjp([y], [1], wrt=[x])[0].tolist() == [2, 2]


def test_a_plain_view_that_only_kernels_use_is_followed(gradient):
    assert gradient(lambda x: norm2(np.asarray(doubled(x)))) == [10, 20]
