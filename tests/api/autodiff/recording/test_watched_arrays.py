"""A watched array behaves as a plain one, and is plain again afterwards."""

import copy
import gc
import pickle
import sys

import numpy as np
import pytest
from scipy.linalg import blas

import clcuda.api as cu
from clcuda.api.autodiff.recording.new_arrays import Period
from clcuda.api.autodiff.recording.watched_arrays import WatchedArray


def in_place(a):
    b = a
    b += 1
    a.flat = [1, 2]
    np.add.at(a, 0, 5)
    a.sort()
    return b is a, np.negative(a, out=a) is a, a


USES = [
    in_place,
    lambda a: (a @ a.T, a.sum(axis=0), divmod(a, 2), a[a > 1], a[1, 2], a.T.copy(), -a),
    lambda a: (np.linalg.svd(a).S, np.split(a, 2), np.block([[a], [a]]), np.ones(2, like=a)),
    lambda a: (repr(a), str(a), f"{a}", a.tolist(), a.tobytes(), list(a), bytes(a.data)),
    lambda a: (np.array(a, ndmin=3), np.asarray(a, dtype=int), np.frombuffer(a), a.ctypes.shape[0]),
    lambda a: (copy.deepcopy(a), pickle.loads(pickle.dumps(a)), np.from_dlpack(a)),
    lambda a: (a * np.ones((3, 2)).view(np.matrix), a == np.ma.masked_less(a, 2), 2**a, a**2),
    lambda a: (repr(np.ma.array(a)), pickle.dumps(np.ma.array(a)), pickle.dumps(a.__reduce__())),
    lambda a: (a.astype("f8", copy=False) is a, np.zeros_like(a), a.view(np.int64), 3 in a),
]


@pytest.mark.parametrize("use", USES)
def test_results_are_numpys(use):
    array = np.arange(6.0).reshape(2, 3)
    expected = use(array.copy())
    with cu.Tape():
        assert type(array) is WatchedArray
        found = use(array)
    assert type(array) is np.ndarray
    assert list(map(type, found)) == list(map(type, expected))
    np.testing.assert_equal(found, expected)


def test_arrays_may_die_while_they_are_watched():
    array, before = np.ones((2, 2)), sys.getrefcount(WatchedArray)
    with pytest.raises(ZeroDivisionError), cu.Tape():
        for _ in range(100):
            kept = (array + 1).T
        gc.collect()
        raise ZeroDivisionError
    assert type(kept) is type(array) is np.ndarray
    assert sys.getrefcount(WatchedArray) >= before


def test_a_period_knows_its_own_arrays():
    before, period = np.ones(3), Period()
    during = np.ones(3)
    period.end()
    (later := Period()).end()
    assert [period.allocated(x) for x in (before, during, np.ones(3))] == [False, True, False]
    assert not later.allocated(during)


def test_numpys_conversions_keep_their_identity_and_their_errors():
    function, kind = np.asarray, type(np.asarray)
    facts = {function: (function.__doc__, function.__module__, function.__self__)}
    with cu.Tape():
        gc.collect()
        # Numba finds its own version of a function in such a dict.
        assert facts[np.asarray] == (function.__doc__, function.__module__, function.__self__)
        assert np.asarray is function is pickle.loads(pickle.dumps(function))
        with pytest.raises(ValueError, match="inhomogeneous"):
            np.asarray([1, [2]])
    assert type(np.asarray) is kind


def test_plain_arrays_and_compiled_functions_keep_their_results_and_their_errors():
    def use():
        class Late(np.ndarray):
            pass

        a, cycle, objects = np.zeros(3), [], np.empty(1, object)
        cycle.append(cycle)
        a[0], a.flat[1], objects[0], late = 1, 2, cycle, a.view(Late)
        late[2] = 3
        for error, wrong in (
            (IndexError, lambda: a.__setitem__(3, 1)),
            (ValueError, lambda: a.__delitem__(0)),
            (ValueError, lambda: a.dot(np.ones(2))),
            (TypeError, lambda: setattr(a, "imag", 1)),
            (TypeError, blas.dasum),
        ):
            with pytest.raises(error):
                wrong()
        return (
            late,
            a.dot,
            blas.dasum(x=a),
            [float(x) for x in np.nditer(a)],
            np.ndarray.dot.__doc__,
        )

    expected, kinds = use(), list(map(type, vars(np.ndarray).values()))
    with cu.Tape():
        gc.collect()
        late, dot, *found = use()
    assert found == list(expected[2:])
    assert list(map(type, vars(np.ndarray).values())) == kinds
    late[0] = 4
    assert dot(np.ones(3)) == 9


def test_a_view_that_is_finished_after_the_tape_is_plain():
    """As when another thread was making it while the tape closed."""
    assert type(np.ones(3).view(WatchedArray)) is np.ndarray
