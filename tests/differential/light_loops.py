"""Random light parallel loops in Python, coarsened as for a GPU, beside the plain function.

Each is launched on views of one block, with random sizes, offsets and strides. All numbers are
small integers, whose sums are exact in any order. Run as a module, it is a long campaign.
"""

import argparse
import os
import runpy
import tempfile
import textwrap
from pathlib import Path
from random import Random
from types import FunctionType, SimpleNamespace

import numpy as np

import clcuda.api as cu
from tests.support.coarsening import coarsening

_HEADER = """\
def run(a: cu.Array[T, {rank}], b: cu.Array[U, {rank}], w: cu.Array[T, {rank}],
        v: cu.Array[U, {rank}], m: int, n: int, r: cu.int32) -> int:
    total = 0
"""
_TYPES = [np.float32, np.float32, np.float64, np.int32, np.int64, np.int16, np.int8]
_MARGIN = 4


class Loop:
    """A pass owns its elements of `w` and `v`. With `components`, those are a short row each."""

    def __init__(self, seed):
        self.seed, self.random = seed, Random(seed)
        pick = self.random.choice
        self.types = pick(_TYPES), pick(_TYPES)
        self.rows, self.components = pick([False, True]), pick([0, 0, 0, 2, 3])
        self.choices = []  # of the launches that were coarsened
        self._step = 1 if self.components else pick([1, 1, 1, 2])
        self._is_plain = self.random.random() < 0.35  # element by element, with no margin
        self._has_inner_loop = self.components and pick([False, True])
        self._sums = self.random.random() < 0.35
        body = "\n".join(self._statement(0) for _ in range(self.random.randint(1, 3)))
        body += f"\ntotal += int({self._value()})" * self._sums
        starts = ["0"] if self._is_plain else ["0", "1", "r"]
        loops = [f"i in cu.prange({pick(starts)}, m)"] * self.rows
        loops.append(f"j in cu.prange({pick(starts)}, n)")
        loops += [f"c in range({self.components})"] * bool(self._has_inner_loop)
        for loop in reversed(loops):
            body = f"for {loop}:\n{textwrap.indent(body, '    ')}"
        rank = 1 + self.rows + bool(self.components)
        self.source = _HEADER.format(rank=rank) + textwrap.indent(f"{body}\nreturn total", "    ")

    def _place(self, array):
        pick, step = self.random.choice, self._step
        is_free = array in "ab" and not self._is_plain
        last = pick([f"{step} * j + {n}" for n in range(step)])
        if is_free:
            last = pick([last, last, f"{last} + 1", f"{last} + 3", f"{last} + r", "r", "n - j"])
        row = [pick(["i", "i", "i + 1", "0"]) if is_free else "i"] * self.rows
        own = [*map(str, range(self.components)), *["c"] * 12 * self._has_inner_loop]
        return f"{array}[{', '.join([*row, last, *([pick(own)] if own else [])])}]"

    def _value(self):
        x, y = (self._place(self.random.choice("aabbwv")) for _ in "xy")
        kinds = [x, f"{x} + {y}", f"max({x}, {y})", f"({x} if {y} > 2 else 1)"]
        return self.random.choice(kinds + [f"{x} + j % 5"] * (not self._is_plain))

    def _statement(self, depth):
        pick, array = self.random.choice, self.random.choice("wv")
        if depth < 2 and self.random.random() < 0.3:
            arms = [textwrap.indent(self._statement(depth + 1), "    ") for _ in "ab"]
            other = pick(["", f"\nelse:\n{arms[1]}"])
            return f"if {self._value()} > 2:\n{pick([arms[0]] * 4 + ['    continue'])}{other}"
        value = f"{'T' if array == 'w' else 'U'}({self._value()})"
        return f"{self._place(array)} {pick(['=', '=', '+='])} {value}"

    def _arguments(self, seed):
        """The memory, and arguments that are views of it."""
        random, numbers = Random(seed), np.random.default_rng(seed)
        m = random.choice([3, 4, 9])
        n = random.choice([64, 70, 131, 132] if self.rows else [2048, 2311, 4099])
        is_tidy = random.random() < 0.6
        margin = 0 if self._is_plain else _MARGIN
        shape = [*[m + margin] * self.rows, self._step * n + margin]
        shape += [self.components] * bool(self.components)
        is_short = random.random() < 0.08  # so that an index may leave its array
        memory = numbers.integers(0, 5, (4, 2 * np.prod(shape) + 16))
        wholes = [row.astype(kind) for row, kind in zip(memory, self.types * 2, strict=True)]
        views = []
        for whole in wholes:
            start = 0 if is_tidy else random.randrange(5)
            stride = 1 if is_tidy else random.choice([1, 1, 1, 1, 2, -1])
            view = whole[start:][::stride][: np.prod(shape)].reshape(shape)
            views.append(view[:-1] if is_short and whole is wholes[1] else view)
        # An index that might be negative is not known to equal another, so twins are refused.
        if self.types[0] == self.types[1] and random.random() < 0.4 and "(r," not in self.source:
            views[3] = views[2]
        return wholes, [*views, m, n, random.randint(0, 3)]

    def failure(self, folder):
        """What goes wrong on the current device, if anything."""
        path = Path(tempfile.mkdtemp(dir=folder), "loop.py")
        path.write_text(self.source, encoding="utf-8")
        types = dict(zip("TU", self.types, strict=True))
        function = runpy.run_path(str(path), {"cu": cu, **types})["run"]
        kernel = cu.defkernel(function)
        plain = FunctionType(function.__code__, {"cu": SimpleNamespace(prange=range), **types})
        for seed in range(3 * self.seed, 3 * self.seed + 3):
            (found, given), (wanted, own) = (self._arguments(seed) for _ in "ab")
            with coarsening() as choices, cu.resident(*map(cu.asblock, found)):
                ours = _outcome(kernel, given)
            self.choices += choices
            theirs = _outcome(plain, own)
            if ours != theirs or not (ours is None or all(map(np.array_equal, found, wanted))):
                return f"seed {self.seed}, launch {seed}, {ours} and {theirs}:\n{self.source}"
        return None


def _outcome(function, arguments):
    """The result, or None if an index is out of bounds."""
    try:
        with np.errstate(over="ignore"):
            return function(*arguments)
    except (IndexError, cu.KernelError):
        return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="opencl")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--loops", type=int, default=1000, help="how many to run")
    options, failures = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder, cu.device(options.device):
        os.environ |= {"CLCUDA_CACHE_DIR": folder, "CLCUDA_VERIFY_IR": "1"}
        for seed in range(options.first, options.first + options.loops):
            if failure := Loop(seed).failure(folder):
                print("FAILED in", failure, flush=True)
                failures += 1
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
