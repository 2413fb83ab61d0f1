"""Copies that are made by kernels, so that a tape follows them."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from clcuda.api.memory.dtypes import type_of
from clcuda.api.program.kernel import Kernel
from clcuda.api.program.modules import module
from clcuda.api.program.vectorize import Lifted, elementwise


@cache
def converter(source: np.dtype[Any], target: np.dtype[Any]) -> Lifted:
    """For arrays of one shape and any strides."""
    old, new = type_of(source), type_of(target)
    return elementwise(
        module(f"(defkernel copy ({new} ((from {old}))) (return ({new} from)))").copy
    )


@cache
def prefix_copier(dtype: np.dtype[Any]) -> Kernel:
    """For the first elements of contiguous arrays."""
    real = type_of(dtype)
    return module(f"""
      (defkernel memcpy (void ((target {real}*) (source {real}*) (count long)))
        (pfor ((i count)) (set (aref target i) (aref source i))))""")["memcpy"]
