"""Random programs of functions, generators, tuples and objects, against plain Python."""

import random

import numpy as np
import pytest

from tests.support.python_source import defined

PRELUDE = """
from typing import Any

@cu.defstruct
class Box:
    value: Any
    def add(self, by=1):
        self.value = (self.value + by) % 101
        return self.value

@cu.defstruct
class Cell:
    value: int
    def add(self, by=2):
        self.value = (self.value * 3 + by) % 103
        return self.value
"""


class Writer:
    """Each function takes two integers and a struct, and may use those written before it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions, self.generators, self.loops = [], [], 0

    def number(self, names, depth=2):
        pick = self.random.choice
        if not depth:
            return pick([*names, *names, "t[0]", "t[-1]", "s.value", str(self.random.randrange(5))])
        x, y = self.number(names, depth - 1), self.number(names, 0)
        calls = [f"{f}({x}, b={y}, s=s)[{pick('01')}]" for f in self.functions[-1:]]
        if calls and self.calls and self.random.random() < 0.2:
            self.calls -= 1
            return calls[0]
        return pick([
            f"({x} + {y}) % 17", f"({y} * {x}) % 13", f"s.add({x})", "s.add()", f"t[({x}) % 2]",
            f"({x} if {y} % 2 else {y})", f"(lambda v, w={y}: v + w)({x})", y,
        ])  # fmt: skip

    def block(self, names, depth, exits):
        return [
            "    " + line
            for _ in range(self.random.randint(1, 3))
            for line in self.statement(names, depth, exits)
        ]

    def statement(self, names, depth, exits):
        pick, x, y = self.random.choice, self.number(names), self.number(names, 1)
        kind = self.random.randrange(7 if depth else 4)
        if kind < 3:
            return [pick([f"a = {x}", f"b = {x}", f"t = {x}, {y}", "a, b = t", "t = t[::-1]"])]
        if kind == 3:
            return [f"if ({y}) % 3 == 1:", "    " + pick(exits).format(x)]
        if kind == 4:
            arms = [self.block(names, depth - 1, exits) for _ in range(2)]
            return [f"if ({y}) % 2:", *arms[0], "else:", *arms[1]]
        self.loops += 1
        index = f"i{self.loops}"
        own = [f"{g}({y}, b, s)" for g in self.generators[-1:] if self.calls]
        source = pick([f"range(({y}) % 4)", "t", *own, *own])
        self.calls -= source in own
        body = self.block([*names, index], depth - 1, [*exits, "break", "continue"])
        return [f"for {index} in {source}:", *body]

    def function(self, name, is_generator):
        self.calls = 2  # that it may make, since each is inlined
        exits = ["return", "yield {}", "yield {}"] if is_generator else ["return {}, a"]
        lines = [f"def {name}(a, b, s):", "    t = a, 1", *self.block(["a", "b"], 2, exits)]
        (self.generators if is_generator else self.functions).append(name)
        return [*lines, "    yield b" if is_generator else "    return a + t[0], b + t[1]"]

    def program(self):
        lines = [x for n, kind in enumerate("gfgf") for x in self.function(f"f{n}", kind == "g")]
        return PRELUDE + "\n".join([
            *lines, "@cu.defkernel", "def kernel(x, out):", "    for i in cu.prange(len(x)):",
            f"        s = {self.random.choice(['Box', 'Cell'])}(i)",
            "        out[i, 0], out[i, 1] = f3(x[i], 2, s)",
            "        out[i, 2] = sum(f2(3, x[i], s)) + s.value",
        ])  # fmt: skip


def check(folder, seed):
    kernel = defined(folder, text := Writer(seed).program())["kernel"]
    x, found, expected = np.arange(40) * 7 % 23, np.zeros((40, 3), int), np.zeros((40, 3), int)
    kernel(x, found)
    kernel.__wrapped__(x, expected)
    assert found.tolist() == expected.tolist(), text


@pytest.mark.parametrize("seed", range(3))
def test_some_programs(tmp_path, seed):
    check(tmp_path, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3, 15))
def test_more_programs(tmp_path, device, seed):
    check(tmp_path, seed)
