"""Sparse Jacobians: one forward pass for each set of columns that share no row."""

from __future__ import annotations

import pkgutil
from functools import cache
from typing import Any

import numpy as np

from clcuda.api.autodiff.evaluation.evaluator import Evaluator
from clcuda.api.autodiff.functions import Function, record
from clcuda.api.autodiff.tape import Request, Tape
from clcuda.api.memory.block import written_zeros
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.describe import describe
from clcuda.api.memory.residency import resident
from clcuda.api.program.modules import Module, module

_ROUNDINGS_ALLOWED = 1000


def jacobian(function: Function, x: Any, pattern: Any) -> Any:
    """The Jacobian at `x` of a function from an array to an array, as a SciPy CSR array.

    `pattern` has a row for each element of the result and a column for each of `x`, in C order,
    and an entry wherever the Jacobian may have one. A last pass confirms that it lacks none.
    """
    try:
        from scipy import sparse
    except ImportError as error:
        message = 'sparse Jacobians need SciPy: in a clone, pip install ".[sparse]"'
        raise ImportError(message) from error
    by_rows = sparse.csr_array(pattern, copy=True)
    by_rows.sum_duplicates()
    inputs, result = record(tape := Tape(), function, [x], [0])
    request = Request(tape, inputs, [result], reverse=False)
    (_, _, shape, _, dtype), output = request.sources[0].layout, request.targets[0].layout
    if not all(x in (np.float32, np.float64) for x in (dtype, output.dtype)):
        raise TypeError(
            "a Jacobian is between arrays of plain floats, of 32 or 64 bits; view structs as such"
        )
    if by_rows.shape != (sizes := (int(np.prod(output.shape)), int(np.prod(shape)))):
        raise ValueError(f"the pattern has shape {by_rows.shape}, and the Jacobian {sizes}")
    evaluator = request.evaluator()
    kernels, by_columns = _kernels(), by_rows.tocsc()
    row_starts, columns, column_starts, rows = (
        asblock(part.astype(np.int64))
        for matrix in (by_rows, by_columns)
        for part in (matrix.indptr, matrix.indices)
    )
    colours, taken = written_zeros(np.int32, sizes[1]), written_zeros(np.int64, sizes[1] + 1)
    count = kernels.colour_columns(row_starts, columns, column_starts, rows, colours, taken)
    values, seed = written_zeros(output.dtype, by_rows.nnz), written_zeros(dtype, shape)
    with resident(*evaluator.host_arrays()):
        for colour in range(count):
            kernels.seed_colour(seed, colours, colour)
            (tangent,) = evaluator.run([describe(seed, "the seed")], [False])
            kernels.collect_colour(tangent, values, row_starts, columns, colours, colour)
        matrix = sparse.csr_array((np.array(values), by_rows.indices, by_rows.indptr), sizes)
        _confirm(matrix, evaluator, np.random.default_rng(0).uniform(1, 2, shape).astype(dtype))
    return matrix


def _confirm(matrix: Any, evaluator: Evaluator, direction: Any) -> None:
    """An entry that the pattern lacks is lost, or added to another: a product then differs."""
    expected = evaluator.run([describe(direction, "the direction")], [True])[0].ravel()
    scale = abs(matrix) @ direction.ravel()
    precision = max(np.finfo(dtype).eps for dtype in (direction.dtype, expected.dtype))
    # Terms may cancel within a row's entries, so its neighbours' size counts too.
    slack = precision * _ROUNDINGS_ALLOWED * (scale + np.nanmedian(scale) if scale.size else 0)
    if (wrong := np.flatnonzero(np.abs(matrix @ direction.ravel() - expected) > slack)).size:
        raise ValueError(
            f"the pattern lacks entries of the Jacobian in {wrong.size} rows, the first being "
            f"row {wrong[0]}"
        )


@cache
def _kernels() -> Module:
    return module((pkgutil.get_data(__package__, "jacobian.lisp") or b"").decode())
