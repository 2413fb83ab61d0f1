"""The parallel loops of `gpu_loops` as Triton's tutorials would write them."""

import math
from typing import NamedTuple

import triton
import triton.language as tl


@triton.jit
def saxpy(x, y, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, 2 * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def stencil(a, out, side):
    i = tl.program_id(1) * 8 + tl.arange(0, 8)[:, None]
    j = tl.program_id(0) * 128 + tl.arange(0, 128)[None, :]
    inside = (i > 0) & (i < side - 1) & (j > 0) & (j < side - 1)
    at = a + i * side + j
    around = tl.load(at - side, inside) + tl.load(at + side, inside)
    around = around + tl.load(at - 1, inside) + tl.load(at + 1, inside)
    tl.store(out + i * side + j, around, inside)


@triton.jit
def stencil_3d(a, out, side):
    h, plane = tl.program_id(2) + 1, side * side
    i = tl.program_id(1) * 16 + tl.arange(0, 16)[:, None]
    j = tl.program_id(0) * 64 + tl.arange(0, 64)[None, :]
    inside = (i > 0) & (i < side - 1) & (j > 0) & (j < side - 1)
    at = h * plane + i * side + j
    around = tl.load(a + at - plane, inside) + tl.load(a + at + plane, inside)
    around += tl.load(a + at - side, inside) + tl.load(a + at + side, inside)
    around += tl.load(a + at - 1, inside) + tl.load(a + at + 1, inside)
    tl.store(out + at, around, inside)


@triton.jit
def transpose(a, out, side):
    i = tl.program_id(1) * 32 + tl.arange(0, 32)[:, None]
    j = tl.program_id(0) * 32 + tl.arange(0, 32)[None, :]
    inside = (i < side) & (j < side)
    tl.store(out + j * side + i, tl.load(a + i * side + j, inside), inside)


@triton.jit
def total(x, out, n):
    i = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    tl.atomic_add(out, tl.sum(tl.load(x + i, i < n, 0.0)), sem="relaxed")


@triton.jit
def row_sums(a, out, side):
    sums = tl.zeros([512], tl.float32)
    for start in range(0, side, 512):
        j = start + tl.arange(0, 512)
        sums += tl.load(a + tl.program_id(0) * side + j, j < side, 0.0)
    tl.store(out + tl.program_id(0), tl.sum(sums))


class Launch(NamedTuple):
    """`kernel` takes the loop's arrays and then `size`."""

    kernel: object
    size: int
    grid: tuple


def launch_for(name, shape):
    """How to do the loop `name` on a first array of this shape, or None."""
    size = shape[0]

    def blocks(*tile):
        return tuple(math.ceil(size / extent) for extent in tile)

    return {
        "saxpy": Launch(saxpy, size, blocks(1024)),
        "stencil": Launch(stencil, size, blocks(128, 8)),
        "stencil_3d": Launch(stencil_3d, size, (*blocks(64, 16), size - 2)),
        "transpose": Launch(transpose, size, blocks(32, 32)),
        "total": Launch(total, size, blocks(4096)),
        "row_sums": Launch(row_sums, size, (size,)),
    }.get(name)


def compiled(launch, architecture):
    """Needs no GPU. It assumes what Triton's own launcher would find: multiples of 16."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    *arrays, size = names = launch.kernel.arg_names
    signature = dict.fromkeys(arrays, "*fp32") | {size: "i32"}
    aligned = range(len(names) - (launch.size % 16 != 0))
    facts = {(position,): [["tt.divisibility", 16]] for position in aligned}
    source = ASTSource(launch.kernel, signature, attrs=facts)
    target = GPUTarget("cuda", architecture, 32)
    return triton.compile(source, target=target, options={"enable_fp_fusion": True})
