"""Loops over tiles on the CPU, beside NumPy's BLAS and PyTorch's own layers."""

import os
import sys
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np

import clcuda.api as cu
from benchmarks.processes import Process, best_time, settle
from benchmarks.report import Report, Table, Target, cores, ratio
from benchmarks.sections.resources import peak_mebibytes
from examples import tiles as example

SIDE = 1024
LAYERS = {
    "softmax": [(4096, 1024)],
    "layer_norm": [(4096, 1024), (1024,), (1024,)],
    "attention": [(2, 8, 1024, 64)] * 3,
}
# The most time over PyTorch's: forward, and with the backward pass.
_WANTED = {"softmax": (1, 1.5), "layer_norm": (1, 1.5), "attention": (2, 2)}
_LENGTHS = (4096, 8192, 16384)
_TURN = 0.15
# Freed arrays stay in the heap, so that neither side is timed on page faults.
_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
_ready = {}  # in a tool's process


@cu.defkernel
def matmul(a, b, c):
    for i, j in cu.ptiles(c.shape):
        total = np.zeros_like(c[i, j])
        for k in cu.tiles(a.shape[1]):
            total += a[i, k] @ b[k, j]
        c[i, j] = total


def _normal(shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def _product(is_ours):
    a, b, c = _normal([(SIDE, SIDE)] * 3)
    return lambda: ((matmul if is_ours else np.matmul)(a, b, c), [c])[1]


def _layer(name, shapes, is_backward, is_ours):
    import torch

    functions = torch.nn.functional
    layer = {
        "softmax": partial(torch.softmax, dim=1),
        "layer_norm": lambda x, *others: functions.layer_norm(x, x.shape[1:], *others),
        "attention": partial(functions.scaled_dot_product_attention, is_causal=True),
    }[name]
    if is_ours:
        outputs = {"out": lambda x, *_: x}
        layer = cu.torch_function(getattr(example, name), outputs=outputs, zero_outputs=False).apply
    *inputs, seed = [torch.tensor(x) for x in _normal([*shapes, shapes[0]])]
    if not is_backward:
        return lambda: [layer(*inputs)]
    inputs = [x.requires_grad_() for x in inputs]
    return lambda: torch.autograd.grad(layer(*inputs), inputs, seed)


def _start(make, is_ours):
    _ready["call"] = call = make(is_ours)
    results = [np.array(np.asarray(x)) for x in call()]
    settle()
    return results


def _take_turn():
    seconds = best_time(_ready["call"], _TURN)
    settle()
    return seconds


def _race(label, make, processes, options, report):
    """Our milliseconds and the peer's."""
    results = [x.call(_start, make, x is processes[0]) for x in processes]
    for ours, theirs in zip(*results, strict=True):
        if not np.allclose(ours, theirs, 0, 1e-4 * np.abs(theirs).max()):
            report.faults.append(f"{label} differs from its peer's")
    turns = [[x.call(_take_turn) for x in processes] for _ in range(options.rounds)]
    ours, theirs = 1e3 * np.min(turns, 0)
    report.tables[0].announce([label, float(ours), float(theirs), float(ours / theirs)])
    return float(ours / theirs)


def _peak_mebibytes(length):
    """Of this process, after attention and its gradient on one head."""
    *inputs, out, seed = _normal([(1, 1, length, 64)] * 5)
    with cu.Tape() as tape:
        example.attention(*inputs, out)
    tape.vjp([out], [seed], wrt=inputs)
    return peak_mebibytes()


def _memory(report):
    peaks = []
    for length in _LENGTHS:
        for _ in range(2):  # the first compiles, which takes memory too
            with Process() as process:
                peak = process.call(_peak_mebibytes, length)
        peaks.append(peak)
    first, second = np.diff(peaks).tolist()
    report.notes.append(
        f"Attention and its gradient take {first:.0f} MiB more at a length of {_LENGTHS[1]:,} than "
        f"at {_LENGTHS[0]:,}, and {second:.0f} MiB more again at {_LENGTHS[2]:,}."
    )
    what = "attention: the second of those over the first (2 if linear, 4 if square)"
    report.targets.append(Target(what, ratio(second, first), most=2.8))


def measure(options):
    report = Report([Table(["Kernel", "ms", "Peer, ms", "Ratio"])])
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # which would hold the peer back
        os.environ.pop(name, None)
    with ExitStack() as stack:
        both = [
            stack.enter_context(Process(**_ENVIRONMENT, OPENBLAS_NUM_THREADS=str(threads)))
            for threads in (1, cores())
        ]
        found = _race(f"product of {SIDE:,}²", _product, both, options, report)
        report.targets.append(Target("product: time over NumPy's", found, most=1.5))
        report.notes.append(f"NumPy {version('numpy')}.")
        if not find_spec("torch"):
            report.notes.append("Skipped the layers: they need the extra `torch`.")
            return report
        report.notes[-1] = f"NumPy {version('numpy')}; PyTorch {version('torch')}."
        for name, shapes in LAYERS.items():
            for is_backward, most in zip((False, True), _WANTED[name], strict=True):
                label = name.replace("_", " ") + " and gradient" * is_backward
                make = partial(_layer, name, shapes, is_backward)
                found = _race(label, make, both, options, report)
                report.targets.append(Target(f"{label}: time over PyTorch's", found, most=most))
    if sys.platform == "linux":  # where the peak can be read
        _memory(report)
    return report
