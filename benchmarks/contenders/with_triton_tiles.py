"""A product, softmax and layer norm as Triton's tutorials would write them."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import clcuda.api as cu

_POINTERS = {"float16": "*fp16", "bfloat16": "*bf16", "float32": "*fp32"}


@triton.jit
def product(a, b, c, m, n, k, rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr):
    i = tl.program_id(1) * rows + tl.arange(0, rows)[:, None]
    j = tl.program_id(0) * columns + tl.arange(0, columns)[None, :]
    p = tl.arange(0, depth)
    left, right = a + i % m * k + p[None, :], b + p[:, None] * n + j % n
    total = tl.zeros((rows, columns), tl.float32)
    for start in range(0, k, depth):
        x = tl.load(left, p[None, :] < k - start, 0.0)
        y = tl.load(right, p[:, None] < k - start, 0.0)
        total = tl.dot(x, y, total)
        left += depth
        right += depth * n
    tl.store(c + i * n + j, total, (i < m) & (j < n))


@triton.jit
def softmax(x, out, n, width: tl.constexpr):
    j = tl.arange(0, width)
    at = tl.program_id(0) * n + j
    row = tl.load(x + at, j < n, -float("inf"))
    e = tl.exp(row - tl.max(row))
    tl.store(out + at, e / tl.sum(e), j < n)


@triton.jit
def layer_norm(x, weight, bias, out, n, width: tl.constexpr):
    j = tl.arange(0, width)
    at = tl.program_id(0) * n + j
    row = tl.load(x + at, j < n, 0.0)
    centred = tl.where(j < n, row - tl.sum(row) / n, 0.0)
    scaled = centred / tl.sqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(out + at, scaled * tl.load(weight + j, j < n) + tl.load(bias + j, j < n), j < n)


def compiled(kernel, dtypes, sizes, constants, architecture, **options):
    """Needs no GPU. It assumes what Triton's own launcher would find: multiples of 16."""
    kinds = [*(_POINTERS[str(dtype)] for dtype in dtypes), *["i32"] * len(sizes)]
    signature = dict(zip(kernel.arg_names, kinds + ["constexpr"] * len(constants), strict=True))
    aligned = [at for at, size in enumerate([0] * len(dtypes) + [*sizes]) if size % 16 == 0]
    facts = {(at,): [["tt.divisibility", 16]] for at in aligned}
    named = dict(zip(kernel.arg_names[len(kinds) :], constants, strict=True))
    source, target = ASTSource(kernel, signature, named, facts), GPUTarget("cuda", architecture, 32)
    return triton.compile(source, target=target, options={"enable_fp_fusion": True, **options})


def on_standin(code, dtypes, sizes, grid):
    """A function of the arrays that runs Triton's PTX on the stand-in driver."""
    from tests.standin import images

    images.record(code.asm["cubin"], code.asm["ptx"])
    arrays = [f"{'half' if str(dtype) == 'float16' else dtype}*" for dtype in dtypes]
    # Triton adds two pointers to working memory, which these kernels do not use.
    kinds = [*(kind.replace("float32", "float") for kind in arrays), *["int"] * len(sizes)]
    kernel = cu.RawKernel(code.asm["cubin"], code.name, [*kinds, "long", "long"])
    shape = {"block_dim": 32 * code.metadata.num_warps, "shared_bytes": code.metadata.shared}
    return lambda *given: kernel(*given, *sizes, 0, 0, grid_dim=grid, **shape)
