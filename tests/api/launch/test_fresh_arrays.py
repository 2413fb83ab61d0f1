"""A plan that has been recorded for some arrays serves others of their layout."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.launch.routine import Routine


@cu.defkernel
def shift(x: cu.Array[cu.float64, 2], y: cu.Array[cu.float64, 2]) -> float:
    for i, j in cu.prange((len(x) - 1, x.shape[1])):
        y[i + 1, j] = x[i, j]
    return sum(y[i, 0] for i in cu.prange(len(y)))


def test_each_call_uses_its_own_arrays(monkeypatch):
    slow, run = [], Routine.run
    monkeypatch.setattr(Routine, "run", lambda *args: slow.append(1) or run(*args))
    memory = np.random.default_rng(0).random((40, 2, 4, 6))
    with cu.device("cpu"):
        for n, pair in enumerate(memory):
            x, y = pair[:: 1 if n % 2 else -1]
            expected = np.vstack([y[:1], x[:-1]])
            assert shift(x, y) == pytest.approx(expected[:, 0].sum())
            assert (y == expected).all()
        assert len(slow) < 5
        rows = memory[0].reshape(8, 6)
        for _ in range(3):
            with pytest.raises(ValueError, match="overlap"):
                shift(rows[:4], rows[2:6])
