"""Random loop nests under the mappings that a GPU may choose, beside the plain function.

Run as a module, it is a long campaign.
"""

import textwrap
from collections import Counter
from contextlib import contextmanager
from typing import ClassVar

import numpy as np

import clcuda.api as cu
from tests.differential.loop_nests import Nest, main
from tests.support.coalescing import coalescing

_HEADER = """\
def run(a: cu.Array[T, 2], b: cu.Array[T, 2], picks: cu.Array[cu.int32, 1],
        w: cu.Array[T, 2], v: cu.Array[T, 2], r: int,
        bins: cu.Array[T, 1], across: cu.Array[T, 2]) -> T:
    n, m = w.shape
    for i in {outer}:
{body}
    return T(0)
"""
_WITH_VARIABLES = """\
s, t, best, where = T(0), T(1), T(3), 0
own = cu.local_array(8, T)
{}
v[i, 0] += s + t + best + where + own[3]"""


class GpuNest(Nest):
    """A pass also owns column `i` of `across`, and all passes share `bins`."""

    steps: ClassVar = Counter()  # that the nests so far have taken

    def __init__(self, seed):
        super().__init__(seed)
        pick = self.random.choice
        self._update = pick(["{0} += {1}", "{0} += {1}", "{0} -= {1}", "{0} = max({0}, {1})"])
        self._width = pick([None, 8, 8, 32, 256])
        if self.random.random() < 0.35:
            body = self._perfect_loop()
        else:
            fill = pick(["", "", "for j in range(m):\n    w[i, j] = a[i, j]"])
            loops = [self._loop([], 0) for _ in range(pick([1, 2, 2, 3]))]
            body = _WITH_VARIABLES.format("\n".join([fill, *loops]))
        outer = pick(["cu.prange(n)"] * 3 + ["cu.prange(1, n - 1)"])
        self.source = _HEADER.format(outer=outer, body=textwrap.indent(body, " " * 8))

    def _perfect_loop(self):
        pick, value = self.random.choice, self._value(["j"])
        statements = [
            f"across[j, i] = a[i, j] + {self._value(['j'])}", f"w[i, j] = ({value}) % 7",
            f"v[i, j] += {value}", self._shared_update(["j"]), self._shared_update(["j"]),
            "across[j, i] = a[i, j] - b[j, i]",
        ]  # fmt: skip
        lines = self.random.sample(statements, pick([1, 1, 2]))
        if self.random.random() < 0.3:
            lines.insert(0, f"if {self._test(['j'])}:\n    continue")
        inner = pick(["m", "m", "1, m - 1", "3", "m - 1, -1, -1", "i + 1", "0, m, 2"])
        return f"for j in range({inner}):\n{textwrap.indent(chr(10).join(lines), '    ')}"

    def _shared_update(self, counters):
        j = counters[-1]
        index = self.random.choice(
            ["i % 5", "1", f"{j} % 5", f"int(a[i, {j}]) - 1", f"int(b[{j}, i])"]
        )
        return self._update.format(f"bins[{index}]", self._value(counters))

    def _statement(self, counters, depth):
        if hasattr(self, "_update") and self.random.random() < 0.08:
            return self._shared_update(counters)
        return super()._statement(counters, depth)

    def _sizes(self):
        return self.random.randint(17, 35), self.random.randint(37, 44), self.random.randint(1, 3)

    def _arguments(self, n, m, r, are_twins):
        more = np.ones(5, self.type), np.zeros((m, n), self.type)
        return [*super()._arguments(n, m, r, are_twins), *more]

    @contextmanager
    def _noise(self):
        with coalescing(self._width) as seen:
            try:
                yield
                cu.synchronize()
            finally:
                self.steps.update(seen)


if __name__ == "__main__":
    try:
        main(GpuNest, "opencl")
    finally:
        print(dict(GpuNest.steps))
