"""Random arithmetic on small integers, which the CPU does in narrow types, against plain Python."""

import os
import random
import runpy

import numpy as np
import pytest

import clcuda.api as cu

HEADER = """
import math
import clcuda.api as cu

def plain(a: cu.Array[cu.uint8, 1], b: cu.Array[cu.int8, 1], c: cu.Array[cu.uint16, 1],
          d: cu.Array[cu.int16, 1], out: cu.Array[cu.int64, 2]):
    for i in {loop}(len(a)):
        s = int(a[i])
"""
LEAVES = ["int(a[i])", "int(a[i])", "int(b[i])", "int(c[i])", "int(d[i])", "s", "s", "int(a[a[i]])"]
LEAVES += ["int(d[b[i]])"]
NUMBERS = [1, 2, 3, 9, 127, 128, 129, 255, 256, 257, 32767, 32768, 65535, 65536]
FORMS = [
    *(f"({{x}} {name} {{y}})" for name in "+-&|^"),
    *(f"({{x}} {name} {{n}})" for name in ["+", "-", "*", "//", "%", "&"]),
    *("({x} >> {k})", "({x} << {k})", "({x} * int(a[i]))", "abs({x})", "({n} - {x})", "(-{x})"),
    *("min({x}, {y})", "max({x}, -{n})", "min({x}, {n})", "({x} if {y} < {n} else {y})"),
    *("({n} if s >= {n} else s)", "int({x} * 0.75)", "int(math.sqrt(abs({x})))"),
    *("int(min(max({x} * 0.5, 0.0), 255.0))", "int(math.floor({x} / 4))"),
]
LINES = 10


def source(seed, loop):
    pick = random.Random(seed).choice

    def value(depth):
        if not depth:
            return pick(LEAVES)
        x, y = value(depth - 1), value(pick([0, depth - 1]))
        return pick(FORMS).format(x=x, y=y, n=pick(NUMBERS), k=pick([1, 4, 7, 8]))

    lines = []
    for number in range(LINES):
        limit = pick(NUMBERS)
        changes = [
            [f"s = {value(1)} % 100000"],
            [f"s = {pick(LEAVES)}"],
            [f"if s {pick(['<', '>', '<=', '>='])} {limit}:", f"    s = {limit}"],
            [f"if a[i] > {limit % 256}:", f"    s += {pick(LEAVES[:5])}"],
            [f"for _{number} in range(a[i] % 3):", f"    s += {limit}"],
        ]
        lines += [*pick(changes), f"out[{number}, i] = {value(2)}"]
    return HEADER.format(loop=loop) + "".join(f"        {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLCUDA_TEST_PROGRAMS", "6"))))
def test_narrow_arithmetic_is_exact(seed, tmp_path):
    (path := tmp_path / "kernel.py").write_text(source(seed, "cu.prange" if seed % 3 else "range"))
    plain, numbers = runpy.run_path(str(path))["plain"], np.random.default_rng(seed)
    arrays = []
    for dtype in (np.uint8, np.int8, np.uint16, np.int16):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [*[low, high, 0] * 50, *numbers.integers(low, high, 151)]
        arrays.append(numbers.permutation(values).astype(dtype)[1:])
    expected, out = np.zeros((2, LINES, 300), np.int64)
    plain(*(array.tolist() for array in arrays), expected)
    cu.defkernel(device="cpu")(plain)(*arrays, out)
    np.testing.assert_array_equal(out, expected)


@cu.defkernel(device="cpu", block_dim=64)
def matched(text: cu.Array[cu.uint8, 1], word: cu.Array[cu.uint8, 1], out: cu.Array[cu.int64, 1]):
    for i in cu.prange(len(out)):
        k = 0
        while k < len(word) and text[i + k] == word[k]:
            k += 1
        out[i] = k


def test_each_lane_keeps_the_count_at_which_it_left():
    text, word = np.random.default_rng(0).integers(0, 2, 1004, np.uint8), np.ones(5, np.uint8)
    matched(text, word, out := np.zeros(1000, np.int64))
    windows = np.lib.stride_tricks.sliding_window_view(text, 5)
    np.testing.assert_array_equal(out, windows.cumprod(1).sum(1))
    with pytest.raises(cu.KernelError, match="index 1000 is out of bounds"):
        matched(np.ones(1000, np.uint8), word, out)
