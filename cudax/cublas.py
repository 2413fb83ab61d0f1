"""Dense products, in NumPy's row-major terms: by cuBLAS on a GPU, and by NumPy on the CPU.

cuBLAS thinks in columns, and so sees each row-major matrix as its transpose.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from clcuda.api.devices.interface import View
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.cudax import _arrays as arrays
from clcuda.cudax._work import Work
from clcuda.cudax.library import Library

__all__ = ["axpy", "dot", "gemm", "gemv", "library"]

library = Library("cublas", ["cublas_v2.h", "cublasXt.h"])


def dot(x: Any, y: Any, *, stream: Any = None) -> Any:
    """The sum of `x * y` over two vectors, with no conjugation. It waits for the device."""
    xs = arrays.source(x, "x", ranks=[1], fits=_fits)
    ys = arrays.source(y, "y", [xs.dtype], [1], _fits)
    _same_shape(xs, ys)
    total = np.zeros((), xs.dtype)
    with library._work(stream) as work, np.errstate(all="ignore"):
        work.hold([(xs, False), (ys, False)])
        if work.device.is_host:
            total[...] = np.dot(work.array(xs), work.array(ys))
        elif xs.size:
            name = "dotu" if xs.dtype.kind == "c" else "dot"
            _call(work, name, xs, xs.size, *_vector(work, xs), *_vector(work, ys), total)
    return total[()]


def axpy(alpha: complex, x: Any, y: Any, *, stream: Any = None) -> Any:
    """Add `alpha * x` to `y`, an array of the same shape, and return `y`."""
    xs = arrays.source(x, "x", fits=_is_vector)
    ys = arrays.target(y, "y", [xs.dtype], _is_vector)
    _same_shape(xs, ys)
    arrays.keep_apart(ys, [xs], in_place=True)
    factor = arrays.scalar(alpha, "alpha", xs.dtype)
    with library._work(stream) as work, np.errstate(all="ignore"):
        if xs.size and factor != 0:
            work.hold([(xs, False), (ys, True)])
            if work.device.is_host:
                work.array(ys, True)[...] += factor * work.array(xs)
            else:
                _call(work, "axpy", xs, xs.size, factor, *_vector(work, xs), *_vector(work, ys))
    return y


def gemv(
    a: Any,
    x: Any,
    out: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    transpose: bool = False,
    stream: Any = None,
) -> Any:
    """`alpha * a @ x + beta * out`, for a matrix, or its transpose, and a vector."""
    return _product(a, transpose, x, "x", 1, False, out, alpha, beta, stream)


def gemm(
    a: Any,
    b: Any,
    out: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    stream: Any = None,
) -> Any:
    """`alpha * a @ b + beta * out`, for two matrices or their transposes."""
    return _product(a, transpose_a, b, "b", 2, transpose_b, out, alpha, beta, stream)


def _product(
    a: Any,
    transpose_a: bool,
    b: Any,
    name: str,
    rank: int,
    transpose_b: bool,
    out: Any,
    alpha: Any,
    beta: Any,
    stream: Any,
) -> Any:
    left = arrays.source(a, "a", ranks=[2], fits=_fits)
    dtype = left.dtype
    right = arrays.source(b, name, [dtype], [rank], _fits)
    rows, inner = shape_a = left.shape[::-1] if transpose_a else left.shape
    shape_b = right.shape[::-1] if transpose_b else right.shape
    if inner != shape_b[0]:
        raise ValueError(
            f"a{'.T' * transpose_a} has shape {shape_a} and {name}{'.T' * transpose_b} has shape "
            f"{shape_b}, but a product needs {inner} to equal {shape_b[0]}"
        )
    alpha, beta = arrays.weights(alpha, beta, out, dtype)
    result = arrays.Result(out, dtype, (rows, *shape_b[1:]), [left, right], _fits)
    into = result.buffer
    if not inner or alpha == 0:  # there is no product to add, but `out` must still be scaled
        left = describe(MemoryBlock(dtype, (rows, 1)), "a")
        right = describe(MemoryBlock(dtype, (1, *shape_b[1:])), name)
        transpose_a = transpose_b = False
    with library._work(stream) as work, np.errstate(all="ignore"):
        if into.size:
            work.hold([(left, False), (right, False), (into, True)])
            if work.device.is_host:
                p, q, r = work.array(left), work.array(right), work.array(into, True)
                direct = alpha == 1 and beta == 0
                p, q = p.T if transpose_a else p, q.T if transpose_b else q
                product = np.matmul(p, q, out=r if direct else None)
                if not direct:
                    arrays.accumulate(r, alpha, product, beta)
            elif rank == 1:
                _gemv(work, left, transpose_a, right, into, alpha, beta)
            else:
                _gemm(work, (left, transpose_a), (right, transpose_b), into, alpha, beta)
    return result.value()


def _gemv(
    work: Work, a: Buffer, transpose: bool, x: Buffer, y: Buffer, alpha: Any, beta: Any
) -> None:
    by_rows, matrix = _matrix(work, a)
    stored = a.shape[::-1] if by_rows else a.shape
    operation = _operation(by_rows != bool(transpose))
    vectors = *_vector(work, x), beta, *_vector(work, y)
    _call(work, "gemv", a, operation, *stored, alpha, *matrix, *vectors)


def _gemm(
    work: Work, a: tuple[Buffer, bool], b: tuple[Buffer, bool], c: Buffer, alpha: Any, beta: Any
) -> None:
    by_rows, product = _matrix(work, c)
    inner = a[0].shape[0 if a[1] else 1]
    operations, matrices = [], []
    # For a row-major c, cuBLAS computes its transpose: b.T @ a.T.
    for buffer, transpose in (b, a) if by_rows else (a, b):
        flipped, matrix = _matrix(work, buffer)
        operations.append(_operation(flipped ^ bool(transpose) ^ by_rows))
        matrices += matrix
    shape = c.shape[::-1] if by_rows else c.shape
    _call(work, "gemm", c, *operations, *shape, inner, alpha, *matrices, beta, *product)


def _call(work: Work, name: str, like: Buffer, *arguments: Any) -> None:
    """Call the 64-bit function for the dtype of `like`. NumPy arguments are scalars on the host."""
    function = getattr(library, f"cublas{arrays.LETTERS[like.dtype]}{name}_64")
    values = [work.scalar(each) if isinstance(each, np.ndarray) else each for each in arguments]
    function(library._handle(work), *values)


def _operation(transposed: bool) -> Any:
    return library.CUBLAS_OP_T if transposed else library.CUBLAS_OP_N


def _vector(work: Work, buffer: Buffer) -> tuple[Any, int]:
    """A held array's pointer and increment."""
    (view,) = work.find([(buffer, False)])
    strided = len(view.shape) == 1 and buffer.size > 1
    return work.pointer(buffer), view.strides[0] // buffer.dtype.itemsize if strided else 1


def _matrix(work: Work, buffer: Buffer) -> tuple[bool, list[Any]]:
    """Whether a held matrix is stored by rows, and its pointer and leading dimension."""
    layout = _layout(work.find([(buffer, False)])[0], buffer.dtype.itemsize)
    assert layout is not None
    return layout[0], [work.pointer(buffer), layout[1]]


def _layout(matrix: View | Buffer, itemsize: int) -> tuple[bool, int] | None:
    axes = list(zip(matrix.shape, matrix.strides, strict=True))
    for by_rows, ((lines, gap), (length, step)) in ((True, axes), (False, axes[::-1])):
        if length <= 1 or step == itemsize:
            if lines <= 1:
                return by_rows, max(length, 1)
            if gap % itemsize == 0 and gap >= length * itemsize:
                return by_rows, gap // itemsize
    return None


def _is_vector(buffer: Buffer) -> bool:
    if buffer.contiguous or len(buffer.shape) != 1:
        return buffer.contiguous
    return buffer.strides[0] > 0 and buffer.strides[0] % buffer.dtype.itemsize == 0


def _fits(buffer: Buffer) -> bool:
    is_matrix = len(buffer.shape) == 2 and _layout(buffer, buffer.dtype.itemsize) is not None
    return is_matrix or _is_vector(buffer)


def _same_shape(x: Buffer, y: Buffer) -> None:
    if x.shape != y.shape:
        raise ValueError(f"x has shape {x.shape}, but y has shape {y.shape}")
