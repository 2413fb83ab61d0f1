"""The casts of a call's tensors under `torch.autocast`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clcuda.api.autodiff.frameworks.pure_functions import PureKernel
from clcuda.api.autodiff.frameworks.pytorch import parameters, running
from clcuda.api.autodiff.frameworks.pytorch.calls import Call

_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)  # autocast leaves float64 alone


def checked(cast_inputs: Any) -> Any:
    if cast_inputs not in (None, "autocast", *_CASTABLE):
        raise ValueError(
            'cast_inputs must be "autocast", torch.float32, torch.float16 or torch.bfloat16, '
            f"not {cast_inputs!r}"
        )
    return cast_inputs


def cast(
    pure: PureKernel, call: Call, tensors: Sequence[torch.Tensor], cast_inputs: Any
) -> list[torch.Tensor]:
    """Each float goes to the type that its parameter declares, or else to `cast_inputs`."""
    device = running.device_of(tensors).type
    if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
        return list(tensors)
    chosen = torch.get_autocast_dtype(device) if cast_inputs == "autocast" else cast_inputs
    outlines = running.outlines(call, tensors)
    outlines = [x.to(chosen) if chosen and x.dtype in _CASTABLE else x for x in outlines]
    typed = pure.adapted(*running.examples(call, outlines), call.rebuilt(iter(outlines)))
    declared = parameters.declared_floats(*typed)
    dtypes = [getattr(torch, declared[id(x)]) if id(x) in declared else x.dtype for x in outlines]
    pairs = zip(tensors, dtypes, strict=True)
    return [x.to(dtype) if x.dtype in _CASTABLE and x.ndim else x for x, dtype in pairs]
