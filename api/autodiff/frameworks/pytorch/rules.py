"""How autograd and `torch.func` pass through an operator: each rule calls it with one more step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch.autograd import forward_ad

from clcuda.api.autodiff.frameworks.pytorch.calls import Call

Tensors = Sequence[torch.Tensor]


class Computes(Protocol):
    name: str
    backward: Any  # the user's own, if any

    def compute(self, call: Call, tensors: Tensors) -> Tensors: ...


class Task:
    """PyTorch would look inside a tuple."""

    __slots__ = ("call", "captured", "compute", "operator", "own_backward")

    def __init__(
        self,
        operator: Computes,
        call: Call,
        compute: Callable[[Tensors], Tensors],
        captured: Any = None,
    ) -> None:
        self.operator, self.call, self.compute = operator, call, compute
        self.captured = captured or call.captured
        self.own_backward = None if call.steps else operator.backward

    def derived(self, mode: str, wrt: Sequence[int], of: Sequence[int], *tensors: Any) -> Tensors:
        steps = *self.call.steps, (mode, tuple(wrt), tuple(of))
        return apply(
            self.operator, self.call._replace(steps=steps, captured=self.captured), tensors
        )


def apply(operator: Computes, call: Call, tensors: Tensors) -> Tensors:
    if not is_followed(tensors):
        return operator.compute(call, tensors)
    is_transformed = torch._C._are_functorch_transforms_active()
    function: Any = _Transformable.apply if is_transformed else apply_directly
    found: Tensors = function(Task(operator, call, partial(operator.compute, call)), *tensors)
    return found


def is_followed(tensors: Tensors) -> bool:
    """Whether a derivative or a batch may pass through a call."""
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return True
    return bool(torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors))


def _is_inexact(dtype: torch.dtype) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def _remember(ctx: Any, task: Task, tensors: Tensors, outputs: Tensors) -> None:
    ctx.task, ctx.count, ctx.outputs = task, len(tensors), [x.dtype for x in outputs]
    ctx.set_materialize_grads(False)
    if task.own_backward:
        tensors = *tensors, *outputs
    ctx.save_for_backward(*tensors)
    if forward_ad._current_level >= 0:
        ctx.save_for_forward(*tensors)


class _Rules(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        saved, task = ctx.saved_tensors, ctx.task
        wrt = [n for n, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed]
        of = [n for n, x in enumerate(cotangents) if x is not None and _is_inexact(ctx.outputs[n])]
        gradients: list[Any] = [None] * ctx.count
        if not of:
            return None, *gradients
        if own := task.own_backward:
            found = own.gradients(
                task.call, saved[: ctx.count], saved[ctx.count :], cotangents, wrt
            )
        else:
            found = task.derived("vjp", wrt, of, *saved, *[cotangents[n] for n in of])
        for n, gradient in zip(wrt, found, strict=True):
            is_shared = task.call.is_batched and saved[n].shape[0] == 1
            gradients[n] = gradient.sum(0, keepdim=True) if is_shared else gradient
        return None, *gradients

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        if ctx.task.own_backward:
            raise RuntimeError(
                f"{ctx.task.operator.name} was given a backward kernel, so it has no forward mode"
            )
        wrt = [n for n, x in enumerate(tangents) if x is not None]
        of = [n for n, dtype in enumerate(ctx.outputs) if _is_inexact(dtype)]
        # PyTorch has switched forward mode off, which would make an outer one's derivative zero.
        with forward_ad._set_fwd_grad_enabled(True):
            values = [forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
            found = (
                ctx.task.derived("jvp", wrt, of, *values, *[tangents[n] for n in wrt]) if of else ()
            )
        return tuple(map(dict(zip(of, found, strict=True)).get, range(len(ctx.outputs))))


class _Direct(_Rules):
    """A function with a `setup_context` costs more, as each call inspects its signature."""

    @staticmethod
    def forward(ctx: Any, task: Task, *tensors: torch.Tensor) -> Any:
        outputs = tuple(task.compute(tensors))
        _remember(ctx, task, tensors, outputs)
        return outputs


apply_directly = super(torch.autograd.Function, _Direct).apply  # outside torch.func


class _Transformable(_Rules):
    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], outputs: Tensors) -> None:
        _remember(ctx, inputs[0], inputs[1:], outputs)

    @staticmethod
    def forward(task: Task, *tensors: torch.Tensor) -> Any:
        return tuple(task.compute(tensors))

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], task: Task, *tensors: torch.Tensor) -> Any:
        pairs = zip(tensors, axes[1:], strict=True)
        batches = [x.unsqueeze(0) if axis is None else x.movedim(axis, 0) for x, axis in pairs]
        if task.call.is_batched:  # the two axes become one
            sizes = info.batch_size, next((x.shape[1] for x in batches if x.shape[1] != 1), 1)
            batches = [
                (x if x.shape[:2] == (1, 1) else x.expand(*sizes, *x.shape[2:])).flatten(0, 1)
                for x in batches
            ]
        outputs = apply(task.operator, task.call._replace(is_batched=True), batches)
        if task.call.is_batched:
            outputs = [x.unflatten(0, sizes) for x in outputs]
        return tuple(outputs), (0,) * len(outputs)
