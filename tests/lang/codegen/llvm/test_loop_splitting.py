"""Random edge tests, clamps and indices in counted loops, whose interiors the CPU runs untested.

Each launch does what the plain function does, or fails where that does. CLCUDA_TEST_PROGRAMS sets
how many kernels are tried.
"""

import os
import random
import runpy

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.codegen.llvm.optimize import loop_splitting

HEADER = """
import clcuda.api as cu

def plain(a: cu.Array[cu.int64, 1], out: cu.Array[cu.int64, 2], n: int, p: int, q: int):
    for x in {outer}(len(out)):
"""
RANGES = ["n", "1, n - 1", "n - 1, -1, -1", "p, n, 3", "0, n, q", "n, p, -2", "-2, p"]


def index(pick, names):
    j = pick(names)
    plain = pick([j, f"{j} + 1", f"{j} - 1", f"{j} + p", f"n - 1 - {j}", f"2 * {j} - q"])
    return pick(
        [
            *(plain, plain, f"max({plain}, 0)", f"min({plain}, n - 1)", f"({plain}) % n"),
            *(f"min(max({plain}, 0), len(a) - 1)", f"({plain} + n) % n", f"({plain}) // 2"),
            *(f"({plain}) & 7", f"{j} * q", f"({plain} if {plain} < n else n - 1)"),
        ]
    )


def condition(pick, names):
    def one():
        relation = pick(["<", "<=", ">", ">=", "==", "!="])
        return (
            f"{pick(names)} + {pick([0, 1, -1])} {relation} {pick(['0', '1', 'n - 1', 'p', 'x'])}"
        )

    return pick([one(), f"{one()} and {one()}", f"{one()} or {one()}", f"not {one()} and p > 0"])


def source(seed, outer):
    pick, lines = random.Random(seed).choice, []
    for number in range(2):
        j = f"j{number}"
        names = [j, j, f"(x + {j})"]
        add = lambda: f"out[x, {number}] = out[x, {number}] % 999 * 3 + a[{index(pick, names)}]"  # noqa: B023, E731
        lines.append(f"for {j} in range({pick(RANGES)}):")
        for _ in range(2):
            test = f"if {condition(pick, names)}:"
            statements = [
                [add()],
                [test, f"    {add()}"],
                [test, f"    {add()}", "else:", f"    {add()}"],
                [test, f"    {pick(['break', 'continue'])}"],
                [f"k = {index(pick, names)}", test, "    k = 0", f"out[x, {number}] += a[k]"],
            ]
            lines += [f"    {line}" for line in pick(statements)]
    start, test, step = pick([("0", "m < n", "+= 1"), ("n - 1", "m > p", "-= 1")])
    lines += [f"m = {start}", f"while {test} and a[{index(pick, ['m'])}] % 41 != x:"]
    lines += [f"    out[x, 0] += a[{index(pick, ['m'])}]", f"    m {step}", "out[x, 1] += m"]
    return HEADER.format(outer=outer) + "".join(f"        {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLCUDA_TEST_PROGRAMS", "12"))))
def test_a_split_loop_does_what_the_plain_function_does(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(loop_splitting, "_STRIP_WORK", 2000)
    is_serial = seed % 3 != 0
    (path := tmp_path / "kernel.py").write_text(source(seed, "range" if is_serial else "cu.prange"))
    plain = runpy.run_path(str(path))["plain"]
    kernel = cu.defkernel(device="cpu", block_dim=None if is_serial else 32)(plain)
    choose = random.Random(seed)
    for _ in range(25):
        n = choose.choice([1, 2, 7, 40, 70])
        a = np.arange(1000)[400 : 400 + choose.choice([n - 1, n, n + 1, 2 * n, 500])] ** 2
        numbers = n, choose.choice([-3, 0, 1, 5, n]), choose.choice([-1, 1, 2, 3])
        expected, out = np.zeros((2, 2 if is_serial else 70, 2), np.int64)
        try:
            plain(a, expected, *numbers)
        except IndexError:
            with pytest.raises(cu.KernelError, match="out of bounds"):
                kernel(a, out, *numbers)
            if not is_serial:
                continue
        else:
            kernel(a, out, *numbers)
        np.testing.assert_array_equal(out, expected)


@cu.defkernel(device="cpu")
def shifted_sum(a: cu.Array[cu.int64, 1], start: int, shift: int) -> int:
    total = 0
    for j in range(start, start + 40):
        total += a[min(j + shift, 39)]
    return total


@pytest.mark.parametrize("start", [2**40, 2**62, -(2**63), 2**63 - 41])
def test_huge_numbers_fool_no_test(start):
    a = np.arange(40)
    assert shifted_sum(a, start, -start if start > -(2**63) else start) == a.sum()
    with pytest.raises(cu.KernelError, match="out of bounds"):
        shifted_sum(a, start, (2**63 - start + 2**63) % 2**64 - 2**63)
