"""`python checks.py NAME` opens one sample before clcuda is imported, and uses what it holds."""

import pickle
import pickletools
import sys
from pathlib import Path

import numpy as np


def lisp(module, weigh):
    assert module.globals["gain"] == 3
    assert weigh((1.5, 0)) == 9
    x = np.zeros(5, np.int32)
    module.count_up(x)
    assert x.tolist() == [0, 1, 2, 3, 4]


def _energy(energy):
    bodies = np.zeros(3, energy.module.dtype("body"))
    bodies["mass"], bodies["at"]["x"] = (1, 2, 3), 4
    assert energy(bodies) == (1 + 2.5 * 4 + 4 * 9 + 3 * 2) * 3 + 10


def python(energy, double, reverse, curve, body):
    _energy(energy)
    assert body == energy.module.dtype("body")
    x, order = np.ones(3, np.float32), np.arange(4, dtype=np.int32)
    double(x)
    reverse(order, grid_dim=1)
    assert (x.tolist(), order.tolist(), curve(2)) == ([2, 2, 2], [3, 2, 1, 0], 7)


def lifted(square, last_of):
    assert square(np.arange(3.0)).tolist() == [0, 1, 4]
    assert last_of(np.arange(6.0).reshape(2, 3)).tolist() == [2, 5]


def blocks(numbers, vectors):
    assert numbers.numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert vectors.numpy().tolist() == [(0, 0, 0, 0)] * 2


def types(real, float3, floats, table, pointer):
    import clcuda.api as cu

    @cu.defkernel
    def mix(a: real, v: float3, x: floats, y: table, p: pointer) -> real:
        return a + v.z + x[0] + y[0, 0] + p[0]

    assert mix(1.0, (0, 0, 2), np.ones(1, "f4"), np.ones((1, 1)), np.ones(1, "i4")) == 6


def errors(compiling, running):
    assert "in the expansion of m" in str(compiling)
    assert "nothing" in compiling.message
    assert (running.kernel, running.index, running.length) == ("poke", 5, 2)


def names(**functions):
    import clcuda.api as cu

    assert len(functions) > 50
    assert [name for name, value in functions.items() if value is not getattr(cu, name)] == []


def graph(*vertices):
    assert vertices == ("a", "b", "c")


def cloud(module, energy):
    assert module.weigh((1.5, 0)) == 9
    _energy(energy)


def bytecode(tripled, total):
    assert tripled(2) == 6
    assert total(np.arange(4.0)) == 6


def _check(name, sample):
    if name == "names":
        names(**sample)
    else:
        globals()[name](*(sample.vertices if name == "graph" else sample))


if __name__ == "__main__":
    name = sys.argv[1]
    sample = pickle.loads(Path(__file__).with_name(f"{name}.pickle").read_bytes())
    _check(name, sample)
    # Functions pickle by their own paths, and the graph's are as they were.
    if name not in ("names", "bytecode", "graph"):
        again = pickle.dumps(sample)
        _check(name, pickle.loads(again))
        words = {word for _, word, _ in pickletools.genops(again) if isinstance(word, str)}
        paths = {word for word in words if word.startswith("clcuda.")}
        fixed = {"lang.pickles", "lang.source", "lang.errors", "api.errors"}
        assert paths <= {f"clcuda.{path}" for path in fixed}, paths
