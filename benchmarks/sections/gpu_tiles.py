"""Tiles on a GPU: a product beside cuBLAS, and softmax and layer norm beside Triton."""

import math

import numpy as np

from benchmarks import tile_kernels
from benchmarks.contenders.on_a_gpu import upload

_WIDTH = 1024
# The peer of each, and the most that our time may be over the peer's.
TARGETS = {"product": ("cuBLAS", 2), "softmax": ("Triton", 1.05), "layer_norm": ("Triton", 1.05)}


def case(name, length):
    """Its largest arrays have about `length` elements."""
    if name != "product":
        return tile_kernels.rows_case(name, max(length // _WIDTH, 1), _WIDTH)
    side = 1 << round(math.log2(length) / 2)
    return tile_kernels.product_case(side, side, side, "bfloat16")


def ours(case):
    """A function that does the work, and gives the result on the device."""
    arrays = [upload(x) for x in (*case.inputs, np.zeros_like(case.answer))]
    return lambda: (case.kernel(*arrays), arrays[-1])[1]


def theirs(name, case, device="cuda"):
    """The same for the peer. PyTorch's product is cuBLAS's."""
    import torch

    dtype = torch.bfloat16 if name == "product" else torch.float32
    given = (*case.inputs, np.zeros_like(case.answer))
    *inputs, out = (torch.tensor(x.astype(np.float32), device=device).to(dtype) for x in given)
    if name == "product":
        return lambda: torch.mm(*inputs, out=out)
    from benchmarks.contenders import with_triton_tiles

    launch = getattr(with_triton_tiles, name)[(len(out),)]
    return lambda: (launch(*inputs, out, _WIDTH, _WIDTH), out)[1]
