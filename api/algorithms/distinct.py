"""The distinct elements of an array, found as the runs of its sorted copy."""

from __future__ import annotations

from typing import Any

import numpy as np

from clcuda.api.algorithms import sums
from clcuda.api.algorithms.arrays import Output, on_host, packed, require_numbers, unset
from clcuda.api.algorithms.launching import Kernels
from clcuda.api.algorithms.radix import require_sortable_size
from clcuda.api.algorithms.sorting import order_of, sort_into
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.describe import describe


def unique(
    array: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """The distinct elements in ascending order. All NaNs count as one.

    The flags add, in a tuple: the first index of each in the flattened array, the index among
    them of each element of the array, and how often each occurs.
    """
    x = describe(array, "the array given to unique")
    require_numbers(x)
    require_sortable_size(x)
    n, for_host, index = x.size, on_host(x), np.dtype(np.int64)
    with Session(current_device()) as session:
        x, ordered = packed(array, x), unset(session, x.dtype, n)
        if return_index or return_inverse:
            order = order_of(session, x, ordered)
        else:
            sort_into(session, x, ordered)
        kernels = Kernels(session, "runs", item=x.dtype, result=x.dtype)
        on_indices = Kernels(session, "runs", item=np.dtype(np.uint32), result=index)
        firsts, runs = unset(session, np.bool_, n), unset(session, np.uint32, n)
        kernels.on_elements("mark-firsts", n, ordered, firsts)
        sums.scan_into(session, firsts, runs, np.uint32, exclusive=False)
        count = int(sums.sum(firsts.block, dtype=np.uint32))
        starts = unset(session, np.uint32, count + 1)
        on_indices.on_elements("find-starts", n, firsts, runs, starts)
        outputs = [Output(x.dtype, (count,), for_host, session)]
        kernels.on_elements("take-firsts", count, starts, ordered, outputs[-1].buffer)
        if return_index:
            outputs.append(Output(index, (count,), for_host, session))
            on_indices.on_elements("take-firsts", count, starts, order, outputs[-1].buffer)
        if return_inverse:
            outputs.append(Output(index, x.shape, for_host, session))
            on_indices.on_elements("number-by-run", n, runs, order, outputs[-1].buffer)
        if return_counts:
            outputs.append(Output(index, (count,), for_host, session))
            on_indices.on_elements("measure-runs", count, starts, outputs[-1].buffer)
    results = tuple(output.result() for output in outputs)
    return results if len(results) > 1 else results[0]
