"""The corpus of faulty kernels and their twins. As a script, it runs one on the current device."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import clcuda.api as cu

_CORPUS = Path(__file__).parents[1] / "api" / "backends" / "check" / "corpus.lisp"
_PRELUDE, *_SECTIONS = _CORPUS.read_text(encoding="utf-8").split("\n;;; ")
_PARAMETERS = "((a int*) (b int*) (f float*) (fresh int*) (n int))"


class Case(NamedTuple):
    name: str
    kind: str
    grid: tuple
    block: tuple
    sanitizer: str
    body: str

    def run(self, faulty):
        body = re.sub("«(.*?)¦(.*?)»", r"\1" if faulty else r"\2", self.body)
        module = cu.Module()
        module.define(f"{_PRELUDE}\n(defkernel {self.name} (void {_PARAMETERS})\n{body})")
        a, b = np.arange(1, 257, dtype=np.int32), np.zeros(256, np.int32)
        f, fresh = np.arange(-1, 255, dtype=np.float32), cu.MemoryBlock("int", 256)
        launch = {"grid_dim": self.grid, "block_dim": self.block, "shared_bytes": 256}
        module[self.name](a, b, f, fresh, 64, **launch)
        cu.synchronize()
        return a, b, f


def _case(section):
    heading, body = section.split("\n", 1)
    name, kind, grid, block, *tool = heading.replace(":", "").split()
    shapes = (tuple(map(int, text.split("x"))) for text in (grid, block))
    return Case(name, kind, *shapes, "".join(tool).removeprefix("sanitizer="), body)


CASES = {case.name: case for case in map(_case, _SECTIONS)}

if __name__ == "__main__":
    CASES[sys.argv[1]].run(faulty=sys.argv[2] == "faulty")
