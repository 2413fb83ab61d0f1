"""Sparse matrices times dense arrays: by cuSPARSE on a GPU, and by SciPy on the CPU."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.algorithms.arrays import scratch
from clcuda.api.arrays import checked_shape
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.describe import describe
from clcuda.cudax import _arrays as arrays
from clcuda.cudax._work import Work
from clcuda.cudax.library import Library

__all__ = ["CsrMatrix", "library"]

library = Library("cusparse", "cusparse.h")

_TYPES = dict(zip(arrays.REAL + arrays.COMPLEX, ("R_32F", "R_64F", "C_32F", "C_64F"), strict=True))

# With more columns, SpMM's grid is too tall before cuSPARSE 12.7.2, and it silently does nothing.
_MOST_COLUMNS = 65535 * 16


class CsrMatrix:
    """Row i holds `values[offsets[i]:offsets[i + 1]]`, in the columns that `indices` has there.

    The structure is checked and copied. `values` is copied too, unless it is a memory block.
    """

    __array_ufunc__ = None  # so that `array @ matrix` is refused, not tried element by element

    def __init__(self, offsets: Any, indices: Any, values: Any, shape: tuple[int, int]) -> None:
        self._shape = checked_shape(shape)
        if len(self._shape) != 2:
            raise ValueError(f"shape must be (rows, columns), not {shape}")
        values = np.array(values) if isinstance(values, list | tuple) else values
        count = arrays.checked(values, "values", arrays.REAL + arrays.COMPLEX, [1]).size
        starts, columns = _integers(offsets, "offsets"), _integers(indices, "indices")
        _check_structure(starts, columns, count, *self._shape)
        index = np.int32 if max(count, *self._shape) < 2**31 else np.int64
        self._offsets, self._indices = (asblock(each.astype(index)) for each in (starts, columns))
        self._values = asblock(values, copy=not isinstance(values, MemoryBlock))

    @classmethod
    def from_scipy(cls, matrix: Any) -> CsrMatrix:
        """A copy of any of SciPy's sparse matrices, with repeated entries added up."""
        if not hasattr(matrix, "tocsr"):
            raise TypeError(f"matrix must be a SciPy sparse matrix, not {type(matrix).__name__}")
        csr = matrix.tocsr(copy=True)
        csr.sum_duplicates()
        return cls(csr.indptr, csr.indices, csr.data, csr.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def values(self) -> MemoryBlock:
        """The stored entries, which kernels and the host may change between products."""
        return self._values

    def __repr__(self) -> str:
        return f"<CsrMatrix {self._values.dtype} {self._shape}, {self._values.size} entries>"

    def __matmul__(self, x: Any) -> Any:
        return self.matmul(x)

    def matmul(
        self, x: Any, out: Any = None, *, alpha: complex = 1, beta: complex = 0, stream: Any = None
    ) -> Any:
        """`alpha * self @ x + beta * out`, for a vector or a row-major matrix."""
        values = describe(self._values, "the matrix's values")
        dtype, (rows, columns) = values.dtype, self._shape
        dense = arrays.source(x, "x", [dtype], [1, 2])
        if dense.shape[0] != columns:
            raise ValueError(
                f"the matrix has shape {self._shape} and x has shape {dense.shape}, but a product "
                f"needs {columns} to equal {dense.shape[0]}"
            )
        weights = arrays.weights(alpha, beta, out, dtype)
        result = arrays.Result(out, dtype, (rows, *dense.shape[1:]), [dense])
        into = result.buffer
        arrays.keep_apart(into, [values], in_place=False)
        if into.size and not values.size:  # cuSPARSE is spared null pointers
            zero = CsrMatrix([0] + [1] * rows, [0], np.zeros(1, dtype), (rows, 1))
            nothing = np.zeros((1, *dense.shape[1:]), dtype)
            if out is not None:
                zero.matmul(nothing, out, beta=beta, stream=stream)
            return result.value()
        parts = [describe(self._offsets, "offsets"), describe(self._indices, "indices"), values]
        with library._work(stream) as work, np.errstate(all="ignore"):
            if into.size:
                work.hold([*((each, False) for each in (*parts, dense)), (into, True)])
                multiply = _on_host if work.device.is_host else _on_gpu
                multiply(work, self._shape, parts, dense, into, *weights)
        return result.value()


def _on_host(
    work: Work, shape: Any, parts: list[Buffer], x: Buffer, out: Buffer, alpha: Any, beta: Any
) -> None:
    matrix = arrays.scipy("sparse").csr_array(tuple(map(work.array, parts[::-1])), shape)
    arrays.accumulate(work.array(out, True), alpha, matrix @ work.array(x), beta)


def _on_gpu(
    work: Work, shape: Any, parts: list[Buffer], x: Buffer, out: Buffer, alpha: Any, beta: Any
) -> None:
    handle, kind = library._handle(work), getattr(library, f"CUDA_{_TYPES[x.dtype]}")
    index = getattr(library, f"CUSPARSE_INDEX_{8 * parts[0].dtype.itemsize}I")
    if beta == 0:  # cuSPARSE does not promise to ignore a NaN there
        stream = library.ffi.cast("void *", work.stream.handle)
        work.context.call("cuMemsetD8Async", work.address(out), 0, out.nbytes, stream)
    with ExitStack() as descriptors:

        def described(create: str, destroy: str, *arguments: Any) -> Any:
            descriptor = library._made(f"cusparseCreate{create}", *arguments)
            descriptors.callback(getattr(library, f"cusparseDestroy{destroy}"), descriptor)
            return descriptor

        def dense(buffer: Buffer, first: int) -> Any:
            """A vector, or as many of a matrix's columns from `first` on as one call can take."""
            data = library.ffi.cast("char *", work.pointer(buffer)) + first * x.dtype.itemsize, kind
            if len(buffer.shape) == 1:
                return described("DnVec", "DnVec", buffer.size, *data)
            layout = buffer.shape[0], min(width - first, _MOST_COLUMNS), width
            return described("DnMat", "DnMat", *layout, *data, library.CUSPARSE_ORDER_ROW)

        types = index, index, library.CUSPARSE_INDEX_BASE_ZERO, kind
        matrix = described("Csr", "SpMat", *shape, parts[2].size, *map(work.pointer, parts), *types)
        name, width = ("SpMV", 1) if len(x.shape) == 1 else ("SpMM", x.shape[1])
        operations = [library.CUSPARSE_OPERATION_NON_TRANSPOSE] * len(x.shape)
        algorithm = getattr(library, f"CUSPARSE_{name.upper()}_ALG_DEFAULT")
        for first in range(0, width, _MOST_COLUMNS):
            terms = (
                work.scalar(alpha),
                matrix,
                dense(x, first),
                work.scalar(beta),
                dense(out, first),
            )
            arguments = handle, *operations, *terms, kind, algorithm
            needed = library.ffi.new("size_t *")
            getattr(library, f"cusparse{name}_bufferSize")(*arguments, needed)
            room = work.pointer(scratch(np.uint8, max(needed[0], 1)), True)
            getattr(library, f"cusparse{name}")(*arguments, room)


def _integers(value: Any, name: str) -> NDArray[np.int64]:
    if isinstance(value, list | tuple):
        value = np.array(value) if value else np.empty(0, np.int64)
    buffer = describe(value, name)
    if buffer.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {buffer.dtype}")
    if len(buffer.shape) != 1:
        raise ValueError(f"{name} must be 1-D, but has shape {buffer.shape}")
    return asblock(value, copy=True).numpy().astype(np.int64, copy=False)


def _check_structure(
    offsets: NDArray[np.int64], indices: NDArray[np.int64], count: int, rows: int, columns: int
) -> None:
    """Neither cuSPARSE nor SciPy checks these, and both would read out of bounds."""
    if len(offsets) != rows + 1:
        raise ValueError(f"{rows} rows need {rows + 1} offsets, not {len(offsets)}")
    if len(indices) != count:
        raise ValueError(f"there are {count} values, but {len(indices)} indices")
    if offsets[0] != 0 or offsets[-1] != count or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"offsets must run from 0 to {count}, the number of values, and not fall")
    if len(outside := indices[(indices < 0) | (indices >= columns)]):
        raise ValueError(f"indices holds {outside[0]}, but the matrix has {columns} columns")
    row = np.repeat(np.arange(rows), np.diff(offsets))
    same_row = row[1:] == row[:-1]
    if (same_row & (indices[1:] <= indices[:-1])).any():
        indices = indices[np.lexsort((indices, row))]
        for at in np.flatnonzero(same_row & (indices[1:] == indices[:-1])):
            raise ValueError(f"row {row[at]} has column {indices[at]} twice: add the entries up")
