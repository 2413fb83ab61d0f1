"""A user's backward kernel. The names of its parameters say which values it is given."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from clcuda.api.autodiff.frameworks.pure_functions import PureKernel
from clcuda.api.autodiff.frameworks.pytorch import parameters, running
from clcuda.api.autodiff.frameworks.pytorch.calls import Call, flatten

_GRADIENT, _RESULTS = "d_", rf"{parameters.RESULT}(_\d+)?"

Tensors = Sequence[torch.Tensor]


class BackwardKernel:
    """`apply` calls the operator of `pure`, which is the backward kernel's own."""

    def __init__(self, forward: PureKernel, pure: PureKernel, apply: Callable[..., Any]) -> None:
        self._forward, self._pure, self._apply = forward, pure, apply
        self._kernel = kernel = pure.kernel
        self._names = parameters.names_of(kernel)
        known = "|".join([*map(re.escape, parameters.names_of(forward.kernel)), _RESULTS])
        for name in self._names:
            if not re.fullmatch(f"({_GRADIENT})?({known})", name):
                raise TypeError(
                    f"{kernel.name} takes {name}, which is neither a parameter of "
                    f"{forward.kernel.name}, nor result, nor one of those after {_GRADIENT}"
                )

    def gradients(
        self,
        call: Call,
        tensors: Tensors,
        outputs: Tensors,
        seeds: Sequence[Any],
        wrt: Sequence[int],
    ) -> Tensors:
        seeds = [
            torch.zeros_like(x) if s is None else s for x, s in zip(outputs, seeds, strict=True)
        ]
        item = partial(self._of_item, call._replace(is_batched=False), wrt)
        if not call.is_batched:
            return item(tensors, outputs, seeds)
        tensors = [x.expand(outputs[0].shape[0], *x.shape[1:]) for x in tensors]
        found: Tensors = torch.vmap(item)(tensors, outputs, seeds)
        return found

    def _of_item(
        self, call: Call, wrt: Sequence[int], tensors: Tensors, outputs: Tensors, seeds: Tensors
    ) -> Tensors:
        own = [x.view_as(x) for x in tensors]  # told apart, even if one was passed twice
        values = parameters.by_name(self._forward, *call.rebuilt(iter(own)))
        inputs = {id(value): name for name, value in values.items()}
        bound = running.bind(self._forward, call, tensors)
        written = parameters.output_names(bound.function)
        for name, output, seed in zip(written, outputs, seeds, strict=True):
            values.setdefault(name, output)
            values[_GRADIENT + name] = seed
        wanted = [_GRADIENT + inputs.get(id(own[n]), "a field") for n in wrt]
        for name in set(wanted) - set(self._names):
            raise RuntimeError(
                f"a gradient is needed for {name.removeprefix(_GRADIENT)} of "
                f"{self._forward.kernel.name}, but {self._kernel.name} takes no {name}"
            )
        arguments = {name: values[name] for name in self._names if name in values}
        for name in set(self._names) - set(values):
            if name.startswith(_GRADIENT):
                like = torch.as_tensor(values[name.removeprefix(_GRADIENT)])
                arguments[name] = like.new_zeros(like.shape or (1,))
        found = self._apply((), arguments)
        names = parameters.output_names(running.bind(self._pure, *flatten((), arguments)).function)
        results = dict(zip(names, found if isinstance(found, tuple) else [found], strict=True))
        results = arguments | results
        return [results[name].reshape(own[n].shape) for n, name in zip(wrt, wanted, strict=True)]
