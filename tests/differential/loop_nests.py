"""Random loop nests in Python, run as the loop optimiser may choose, beside the plain function.

The cost model is given noise, so that every legal way to run a nest comes up. All numbers are small
integers, whose sums are exact in any order. Run as a module, it is a long campaign.
"""

import argparse
import os
import runpy
import tempfile
import textwrap
from pathlib import Path
from random import Random
from types import FunctionType, SimpleNamespace
from unittest import mock

import numpy as np

import clcuda.api as cu
from clcuda.lang.passes.loops.costs import CostModel

_HEADER = """\
def run(a: cu.Array[T, 2], b: cu.Array[T, 2], picks: cu.Array[cu.int32, 1],
        w: cu.Array[T, 2], v: cu.Array[T, 2], r: int) -> T:
    n, m = w.shape
    total = T(0)
    for i in {outer}:
        s, t, best, where = T(0), T(1), T(3), 0
        own = cu.local_array(8, T)
{body}
        v[i, 0] += s + t + best + where + own[3]
        {last}
    return total
"""
_RANGES = [
    "m", "m", "m", "m", "1, m - 1", "1, m", "m - 2", "i + 1", "i, m", "r", "3", "-r, r + 1",
    "m - 1, -1, -1", "0, m, 2", "picks[i], m", "m // 2", "r, m - r",
]  # fmt: skip


class Nest:
    """A pass owns row `i` of `w` and of `v`. `a` and `b` are square, and larger."""

    def __init__(self, seed):
        self.seed, self.random = seed, Random(seed)
        self._names = (f"j{number}" for number in range(100))
        self.type = self.random.choice([np.int64, np.int32, np.float64, np.float32])
        self.fast_math = self.random.random() < 0.6
        self._is_wild = self.random.random() < 0.15  # whether an index may leave its array
        self._tameness = self.random.choice([0, 0.5, 0.95])  # the share of plain indices
        body = "\n".join(self._loop([], 0) for _ in range(self.random.choice([1, 1, 2])))
        outer = self.random.choice(["cu.prange(n)"] * 3 + ["cu.prange(1, n - 1)", "range(n)"])
        last = self.random.choice(["", "total += s % 9", "w[i, 1] = s // 3 // 5 // 7 + t // 3"])
        self.source = _HEADER.format(outer=outer, body=textwrap.indent(body, " " * 8), last=last)

    def _index(self, counters):
        pick = self.random.choice
        j, k = counters[-1], pick(counters)
        if self.random.random() < self._tameness:
            return pick([j, k])
        safe = [
            j, j, j, k, k, "i", "r", "2", f"{j} - 1", f"max({j} - r, 0)", f"m - 1 - abs({j})",
            f"min({j} + 1, m - 1)", f"({j} + {k}) % m", f"({j} + 1) % m", f"{j} // 2",
            f"picks[{j}]", f"min(max({j} + {k} - 2, 0), m - 1)",
        ]  # fmt: skip
        return pick(safe + [f"{j} + 1", f"{j} + {k}", f"2 * {j}", f"{j} - m - 1"] * self._is_wild)

    def _load(self, counters):
        pick, x, y = self.random.choice, self._index(counters), self._index(counters)
        own = f"w[i, {x}] % 5" if self.random.random() < 0.5 else f"a[{x}, i]"
        return pick([f"a[i, {x}]", f"a[i, {x}]", f"b[{x}, {y}]", f"b[{x}, {y}]", own])

    def _value(self, counters):
        x, y = self._load(counters), self._load(counters)
        return self.random.choice([x, f"{x} + {y}", f"({x}) * ({y})", f"max({x}, {y})"])

    def _test(self, counters):
        j, k = counters[-1], self.random.choice(counters)
        return self.random.choice([
            f"{self._load(counters)} > 1", f"{j} != i", f"0 < {j} < m - 1", f"{j} >= r", "i > 2",
            f"{j} <= {k}", f"{j} == 0 or {j} == m - 1", f"0 <= {j} - {k} < m", f"{j} % 3 == 1",
        ])  # fmt: skip

    def _statement(self, counters, depth):
        pick, value, j = self.random.choice, self._value(counters), counters[-1]
        x, at = next(self._names), pick([j, j, counters[0], self._index(counters)])
        if len(counters) < 3 and self.random.random() < 0.6 / len(counters):
            inner = self._loop(counters, depth + 1)
            total = inner.replace("s +=", f"{x} +=")
            return pick([inner, f"{x} = T(0)\n{total}\nv[i, {at}] = {x}"])
        if depth < 3 and self.random.random() < 0.15:
            arms = [textwrap.indent(self._statement(counters, depth + 1), "    ") for _ in "ab"]
            return f"if {self._test(counters)}:\n{arms[0]}" + pick(["", f"\nelse:\n{arms[1]}"])
        relation = pick(["<", "<=", ">", ">="])
        return pick([
            f"w[i, {at}] = ({value}) % 7", f"v[i, {at}] = {value}", f"v[i, {at}] += {value}",
            f"v[i, {counters[0]}] += {value}", f"s += {value}", f"t = max(t, {value})",
            f"w[i, {j} - 1] = w[i, {j}]", f"w[i, {j}] = (w[i, {j} - 1] + {value}) % 7",
            f"{x} = {value}\nif {x} {relation} best:\n    best = {x}\n    where = {j}",
            f"t = (t * 3 + {value}) % 11", f"if {self._test(counters)}:\n    continue",
            f"own[{j} % 8] += {value}", f"v[i, {at}] = own[{j} & 7]",
            f"w[i, {j}] = min(w[i, {j}], w[i, r] + {self._load(counters)})",
            f"{x} = {j} - r\nif {x} < 0:\n    {x} = 0\ns += a[i, {x}]",
            f"if {self._load(counters)} == 4:\n    break",
        ])  # fmt: skip

    def _loop(self, counters, depth):
        j = next(self._names)
        count = self.random.choice([1, 1, 1, 1, 2, 2])
        body = "\n".join(self._statement([*counters, j], depth) for _ in range(count))
        return f"for {j} in range({self.random.choice(_RANGES)}):\n{textwrap.indent(body, '    ')}"

    def _sizes(self):
        return self.random.randint(9, 13), self.random.randint(17, 22), self.random.randint(1, 3)

    def _arguments(self, n, m, r, are_twins):
        numbers = np.random.default_rng(self.seed)
        a, b = numbers.integers(0, 5, (2, m + 1, m + 1)).astype(self.type)
        w, v = numbers.integers(0, 5, (2, n, m)).astype(self.type)
        return [a, b, numbers.integers(0, m, m + 1, np.int32), w, w if are_twins else v, r]

    def failure(self, folder):
        """What goes wrong, if anything. Later sizes may meet the version that earlier ones made."""
        path = Path(tempfile.mkdtemp(dir=folder), "nest.py")
        path.write_text(self.source, encoding="utf-8")
        function = runpy.run_path(str(path), {"cu": cu, "T": self.type})["run"]
        kernel = cu.defkernel(fast_math=self.fast_math)(function)
        names = {"cu": SimpleNamespace(prange=range, local_array=np.zeros), "T": self.type}
        plain = FunctionType(function.__code__, names)
        n, m, r = self._sizes()
        for sizes in [(n, m, r), (n + 1, m + self.random.choice([-1, 1, 3]), r)]:
            are_twins = self.seed % 7 == 0
            found, wanted = (self._arguments(*sizes, are_twins) for _ in "ab")
            ours, theirs = self._outcome(kernel, found), self._outcome(plain, wanted)
            if ours != theirs or not (ours is None or all(map(np.array_equal, found, wanted))):
                return f"seed {self.seed}, sizes {sizes}, {ours} and {theirs}:\n{self.source}"
        return None

    def _outcome(self, function, arguments):
        """The result, or None if an index is out of bounds."""
        try:
            with self._noise():
                return function(*arguments)
        except (IndexError, cu.KernelError):
            return None

    def _noise(self):
        paced, noise = CostModel._paced, Random(self.seed)

        def noisy(*args):
            found = paced(*args)
            return found._replace(cycles=found.cycles * 8 ** noise.uniform(-1, 1))

        return mock.patch.object(CostModel, "_paced", noisy)


def main(kind=Nest, device="cpu"):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--nests", type=int, default=1000, help="how many to run")
    parser.add_argument("--device", default=device)
    options, failures = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder, cu.device(options.device):
        os.environ |= {"CLCUDA_CACHE_DIR": folder, "CLCUDA_VERIFY_IR": "1"}
        for seed in range(options.first, options.first + options.nests):
            if failure := kind(seed).failure(folder):
                print("FAILED in", failure, flush=True)
                failures += 1
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
