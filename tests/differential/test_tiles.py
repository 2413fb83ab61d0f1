"""Random kernels on tiles, against plain Python and finite differences.

For more of them, run `python -m tests.differential.test_tiles FIRST LAST`.
"""

import random
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.derivatives import check_with_one_seed

# What each shape of tile can be loaded from. Its letters are the slices that it runs along.
LOADS = {
    "ij": ["x[i, j]", "y[j, i].T", "x[i, j][::-1]"],
    "i": ["x[i, 0]", "y[1, i]"],
    "j": ["w[j]", "x[2, j]"],
    "ik": ["x[i, k]", "y[k, i].T"],
    "kj": ["x[k, j]", "y[j, k].T"],
}


class Writer:
    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def value(self, shape, names, depth):
        """An expression. With no `depth` it may be a second name for a tile."""
        if not depth:
            return self.pick(*LOADS[shape], *[x for x in names if names[x] == shape] * 3)

        def of(other=shape):
            return self.value(other, names, self.random.randrange(depth))

        ways = [
            lambda: f"np.{self.pick('sin', 'tanh', 'arctan')}({of()})",
            lambda: f"({of()} {self.pick(*'+-*')} {of()})",
            lambda: f"({of()} / (2 + np.cos({of()})))",
            lambda: f"np.where({of()} > 0.6, {of()}, 0.5 * {of()})",
            lambda: f"np.maximum({of()}, 0.9 * {of()})",
            lambda: f"({of()} * s)",
        ]
        reduction = self.pick("sum", "max", "min", "mean", "var")
        if shape == "ij":
            ways += [
                lambda: f"({of()} * {of('i')}[:, None])",
                lambda: f"({of()} - {of('j')})",
                lambda: f"({of()} - {of()}.{reduction}(axis={self.pick(0, 1)}, keepdims=True))",
                lambda: f"np.cumsum({of()} / 9, axis={self.pick(0, 1)})",
                lambda: f"({of()} + np.arange(j.start, j.stop) / 50.0)",
                lambda: f"({of()} @ {of()}.T @ {of()} / 99)",
            ]
            if "k" in names:
                ways += [lambda: f"({of('ik')} @ {of('kj')} / 9)"] * 4
        elif shape in ("i", "j"):
            ways += [lambda: f"({of('ij')} / 5).{reduction}(axis={int(shape == 'i')})"] * 3
            ways += [lambda: f"({of('ij')}{'.T' * (shape == 'j')} @ {of('ij'[shape == 'i'])} / 9)"]
        return self.pick(*ways)()

    def block(self, names, indent, length):
        names = dict(names)
        for _ in range(length):
            self.statement(names, indent)
        return names

    def statement(self, names, indent):
        def emit(line):
            self.lines.append("    " * indent + line)

        name = self.pick(*[x for x in names if names[x]])
        shape, kind = names[name], self.random.randrange(10 if indent < 4 else 7)
        value = self.value(shape, names, self.pick(1, 2))
        if kind == 0:
            self.count += 1
            shape = self.pick("ij", "ij", "i", "j")
            emit(f"t{self.count} = {self.value(shape, names, 2)}")
            names[f"t{self.count}"] = shape
        elif kind == 1:
            emit(f"{name} = {self.pick(value, value, self.value(shape, names, 0))}")
        elif kind == 2:
            emit(f"{name} {self.pick(*'++-*')}= {value}")
        elif kind == 3:
            part = self.pick("0", "-1", "::2", "1:")
            emit(f"{name}[{part}] {self.pick('', '+')}= ({self.value(shape, names, 1)})[{part}]")
        elif kind == 4:
            emit(f"{name} = {name} * 0.5 + {value}")
        elif kind == 5:
            emit(f"s = np.sin(s + {value}.{self.pick('mean', 'max')}())")
        elif kind == 6:
            target = {"ij": "out[i, j]", "i": "sums[i]", "j": "sums[j]"}[shape]
            emit(f"{target} {self.pick('', '+') if shape == 'ij' else '+'}= {value}")
        elif kind == 7 or "k" in names:
            emit(self.pick("if i.start > j.start:", "if s > 0.8:", f"for n{indent} in range(2):"))
            self.block(names, indent + 1, 2)
        else:
            emit(f"for k in cu.tiles({self.pick('len(x)', 'i.stop')}, {self.pick(6, 20)}):")
            self.block({**names, "k": ""}, indent + 1, self.pick(1, 2, 3))

    def source(self):
        names = self.block({"a": "ij", "b": "ij", "r": "i", "c": "j"}, 2, 4)
        return "\n".join([
            "import numpy as np",
            "import clcuda.api as cu",
            "def kernel(x, y, w, sums, out):",
            f"    for i, j in cu.ptiles(x.shape, ({self.pick(3, 8, 50)}, {self.pick(7, 20, 50)})):",
            "        a, b, s = x[i, j].copy(), np.zeros_like(x[i, j]), w[0]",
            "        r, c = np.ones_like(w[i]), w[j] * y[0, j]",
            *self.lines,
            f"        out[i, j] {self.pick('', '+')}= a + b * r[:, None] + c * s",
            f"        sums[i] += {self.value('i', names, 1)}",
        ])  # fmt: skip


def check(seed, folder):
    """Says whether the kernel could be lowered and differentiated as tiles."""
    (path := Path(folder, f"tiles_{seed}.py")).write_text(source := Writer(seed).source())
    function = runpy.run_path(str(path))["kernel"]
    rng, kernel = np.random.default_rng(seed), cu.defkernel(function)
    arrays = [rng.uniform(0.5, 1.5, x) for x in ((37, 37), (37, 37), 37, 37, (37, 37))]
    found, expected = [x.copy() for x in arrays], [x.copy() for x in arrays]
    try:
        kernel(*found)
    except cu.CompileError as error:
        assert "two names" in str(error), f"{error}\n{source}"
        return False
    function(*expected)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9, err_msg=source)
    assert kernel.specialised(*arrays).routine().tiled.launchers[0].kernel, source
    check_with_one_seed(kernel, *arrays)
    return True


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 6, 2))
def test_a_sample(first, tmp_path):
    with cu.device("cpu"):
        assert sum(check(seed, tmp_path) for seed in range(first, first + 2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for number in range(*map(int, sys.argv[1:])):
            print(number, check(number, temporary), flush=True)
