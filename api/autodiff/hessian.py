"""Second derivatives of Python functions that launch kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clcuda.api.autodiff.functions import Function, as_array, record, require_one_float
from clcuda.api.autodiff.tape import DEFAULT_LIMIT, Request, Tape


def _products(function: Function, x: Any, args: Any, limit: int) -> Callable[[Any], Any]:
    tape = Tape(limit=limit, order=2)
    inputs, result = record(tape, function, [x, *args], [0])
    require_one_float(as_array(result))
    products = Request(tape, [result], inputs, reverse=True).hessian_products([1.0])
    return lambda direction: products([direction])[0]


def hvp(function: Function, *, limit: int = DEFAULT_LIMIT) -> Function:
    """A function of `(x, v, *args)` that gives the Hessian of `function(x, *args)` times `v`."""
    return lambda x, v, *args: _products(function, x, args, limit)(v)


def hessian(function: Function, *, limit: int = DEFAULT_LIMIT) -> Function:
    """A function of `(x, *args)` that gives the Hessian by `x`, with `x`'s axes twice over."""

    def dense(x: Any, *args: Any) -> Any:
        like = as_array(x)
        if like.dtype.names or like.dtype.kind == "c":
            raise TypeError(f"a Hessian is by real numbers, not by {like.dtype}; use cu.hvp")
        product, dtype = _products(function, x, args, limit), np.result_type(like.dtype, 1.0)
        units = np.eye(like.size, dtype=dtype).reshape(like.size, *like.shape)
        return np.array([as_array(product(unit)) for unit in units]).reshape(like.shape * 2)[()]

    return dense
