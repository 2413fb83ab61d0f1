"""Refuses a graph's backward pass if the kernel has changed since its forward pass.

A graph hands only tensors from one pass to the other, and so not the values that a kernel captured.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import torch

from clcuda.api.autodiff.frameworks.pytorch.running import Bound


class GraphPasses:
    def __init__(self) -> None:
        # For each typed kernel, the routines of the latest forward passes.
        self._routines: dict[Hashable, set[object]] = {}
        self._answered: set[Hashable] = set()

    def note(self, bound: Bound, tensors: Sequence[torch.Tensor], is_derivative: bool) -> None:
        call = bound.function.call
        key = call.kernel, *[x.dtype for x in tensors[: len(bound.parameters)]]
        if not is_derivative:
            if key in self._answered:
                self._answered.discard(key)
                self._routines.pop(key, None)
            self._routines.setdefault(key, set()).add(call.captured.routine)
            return
        self._answered.add(key)
        if call.captured.globals:
            problem = "uses a global, whose earlier contents a graph does not keep"
        elif self._routines.get(key, set()) - {call.captured.routine}:
            problem = "captures a value that has changed since a forward pass"
        else:
            return
        raise RuntimeError(
            f"{call.kernel.name} {problem}, so its gradient could be wrong; make that an argument"
        )
