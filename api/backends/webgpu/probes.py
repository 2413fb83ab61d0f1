"""Small shaders that show what a driver does, where WebGPU has no way to ask."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.backends.webgpu.executable import Pipeline
from clcuda.api.backends.webgpu.queue import Buffer, Queue
from clcuda.lang.codegen.wgsl import Shader

_MODULE = """
@group(0) @binding(0) var<storage, read_write> x: array<{kind}>;
@compute @workgroup_size(1) fn main() {{ {body} }}
"""
_PASSES = 1 << 17


def fuses(queue: Queue, bits: int) -> bool:
    """Whether `fma` rounds once. WGSL lets it round its product too."""
    step = np.finfo(dtype := np.dtype(f"float{bits}")).eps
    # With x = 1 + epsilon, x x - (1 + 2 epsilon) is not zero only if the product is not rounded.
    numbers = np.array([1 + step, -1 - 2 * step], dtype)
    return bool(_run(queue, "x[0] = fma(x[0], x[0], x[1]);", numbers)[0] == step * step)


def finishes_loops(queue: Queue) -> bool:
    """Old versions of lavapipe silently end a thread's loops after 65,535 passes in all."""
    numbers = np.array([0, _PASSES], np.uint32)
    return bool(_run(queue, "while x[0] < x[1] { x[0] += 1u; }", numbers)[0] == _PASSES)


def _run(queue: Queue, body: str, numbers: NDArray[Any]) -> NDArray[Any]:
    """`numbers`, after one thread has run `body` on them as `x`."""
    text = _MODULE.format(kind=f"{numbers.dtype.kind}{8 * numbers.itemsize}", body=body)
    pipeline = Pipeline(queue, Shader(text, [(0, True)], 16, 0, b""))
    buffer = Buffer(queue, numbers.nbytes)
    buffer._write(numbers.view(np.uint8), 0, queue)
    pipeline.dispatch(pipeline.group([buffer]), bytes(16), (1, 1, 1))
    return buffer.words(0, numbers.nbytes).view(numbers.dtype)
