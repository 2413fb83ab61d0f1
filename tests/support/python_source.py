"""Kernels from Python text, which the decorator needs to find in a file."""

import runpy
import textwrap

HEADER = """\
import math, numpy as np, clcuda.api as cu
Vec, Mat = cu.Vector[cu.float64, 3], cu.Matrix[cu.float64, 3, 3]
"""


def defined(folder, text):
    """The names that `text` defines, after `HEADER`."""
    path = folder / f"kernels{len(list(folder.iterdir()))}.py"
    path.write_text(HEADER + textwrap.dedent(text), encoding="utf-8")
    return runpy.run_path(str(path))
