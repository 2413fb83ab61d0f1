"""Random assignments between views of the same arrays, against the plain function."""

import random

import numpy as np
import pytest

from tests.support.python_source import defined
from tests.support.views import agree

SIDE = 5
BOUNDS = [None, *range(-SIDE - 1, SIDE + 2)]
SLICES = [slice(a, b, c) for a in BOUNDS for b in BOUNDS for c in (None, None, 2, -1, -2)]


class Writer:
    """Its kernels have the square arrays `p` and `q`, and `one`, whose value is 1."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []

    def number(self, value):
        if value is None:
            return ""
        return str(value) if self.random.random() < 0.7 else f"one + {value - 1}"

    def axis(self, length):
        chosen = self.random.choice([x for x in SLICES if len(range(SIDE)[x]) == length])
        return ":".join(map(self.number, (chosen.start, chosen.stop, chosen.step)))

    def view(self, shape):
        choice = self.random.choice
        items = [*map(self.axis, shape), self.number(self.random.randrange(-SIDE, SIDE))][:2]
        items = items[:: choice([1, -1]) if len(shape) == 1 else 1]
        return f"{choice(['p', 'p', 'q', 'p.T', 'q[::-1]'])}[{', '.join(items)}]"

    def value(self, shape, depth):
        if not depth:
            return self.view(shape)
        left, right = self.value(shape, depth - 1), self.value(shape, depth - 1)
        if self.random.random() < 0.3:
            self.lines.append(f"v{len(self.lines)} = {left}")
            left = f"v{len(self.lines) - 1}"
            self.lines.append(f"p[{self.number(self.random.randrange(SIDE))}] += 1")
        return self.random.choice(
            [
                f"({left} - {right})",
                f"np.minimum({left}, {right})",
                f"np.where({left} % 2 == 0, {right}, one)",
                f"({left} + {self.view(shape[-1:])})",
                f"({left} ^ {right}.sum())",
                f"({left} + {right}.sum(axis=0, keepdims=True))",
                f"{left}[::-1]",
            ]
        )

    def statement(self):
        shape = [self.random.randint(0, SIDE) for _ in range(self.random.randint(1, 2))]
        value = self.value(shape, self.random.randint(0, 2))
        self.lines.append(f"{self.view(shape)} {self.random.choice(['=', '+=', '^='])} {value}")


def check(tmp_path, seed):
    writer = Writer(seed)
    for _ in range(6):
        writer.statement()
    header = "for i in cu.prange(len(a)):" if seed % 4 else "for i in range(1):"
    body = "".join(f"        {line}\n" for line in ["p, q = a[i], b[i]", *writer.lines])
    text = f"@cu.defkernel\ndef k(a: Cube, b: Cube, one: int):\n    {header}\n{body}"
    kernel = defined(tmp_path, f"Cube = cu.Array[cu.int64, 3]\n{text}")["k"]
    print(text)
    agree(kernel, *np.random.default_rng(seed).integers(-99, 99, (2, 35, SIDE, SIDE)), 1, rtol=0)


@pytest.mark.parametrize("seed", [1])
def test_one_program(tmp_path, seed):
    check(tmp_path, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 10))
def test_more_programs(tmp_path, seed):
    check(tmp_path, seed)
