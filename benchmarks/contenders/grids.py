"""clcuda, on the kernels as they are written for a GPU: bounds checked, and no fast maths."""

import re
from functools import cache, partial
from importlib.metadata import version

import clcuda.api as cu

load = cache(cu.load)
_SIGNATURE = re.compile(r"\(defkernel \S+\s+\(void\s+\((\s*\([^()]*\))*\)\)")


@cache
def load_unchecked(file, declared=""):
    """The same kernels with no bounds checks on a GPU, as hand-written code has none."""
    text = file.read_text()
    return cu.module(_SIGNATURE.sub(rf"\g<0> (declare (unchecked) {declared})", text))


def describe():
    return f"clcuda {version('clcuda')}, llvmlite {version('llvmlite')}"


def launches(workload, arguments):
    kernel = load(workload.file)[workload.name]
    return [partial(kernel, *arguments, grid_dim=workload.grid, block_dim=workload.block)]
