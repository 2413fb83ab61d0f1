"""A kernel as a `torch.autograd.Function`."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np

from clcuda.api.autodiff.frameworks.pure_calls import PureKernel, RecordedCall
from clcuda.api.devices.geometry import Dimensions
from clcuda.api.interop import dlpack
from clcuda.api.program.kernel import Kernel, require_kernel


def torch_function(
    kernel: Kernel,
    *,
    grid_dim: Dimensions | None = None,
    block_dim: Dimensions | None = None,
    shared_bytes: int = 0,
) -> Any:
    """A `torch.autograd.Function` whose `apply` takes the kernel's arguments and changes none.

    It returns the new contents of each array that the kernel writes, then the kernel's result,
    or each number in it if it is a tuple.
    """
    launch = {"grid_dim": grid_dim, "block_dim": block_dim, "shared_bytes": shared_bytes}
    require_kernel(kernel)
    try:
        import torch
        import torch.utils.dlpack
    except ImportError as error:
        raise ImportError('this needs PyTorch: in a clone, pip install ".[torch]"') from error

    def function(name: str, *methods: Any) -> Any:
        members = zip(("forward", "backward", "jvp"), map(staticmethod, methods), strict=True)
        return type(name, (torch.autograd.Function,), dict(members))

    def plain(value: Any) -> Any:
        """A tensor of no axes is a number."""
        if not isinstance(value, torch.Tensor):
            return value
        value = value.detach().resolve_conj().resolve_neg()
        if value.ndim:
            return value
        return (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy()[()]

    def is_inexact(value: Any) -> bool:
        return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())

    def tensor(value: Any, dtype: Any, device: Any) -> Any:
        found = np.asarray(value) if isinstance(value, float | complex) else value
        if isinstance(found, np.ndarray):
            found = dlpack.export(found)
        return torch.utils.dlpack.from_dlpack(found).to(device, dtype)

    def refuse(*_: Any) -> Any:
        raise RuntimeError(
            f"{kernel.name} has no second derivative. Write its gradient as a kernel and "
            "differentiate that, or detach() the first derivative to treat it as a constant"
        )

    final = function("FirstDerivative", lambda _, x, *sources: x.detach(), refuse, refuse)

    def guarded(ctx: Any, derivative: Any, seeds: Any) -> Any:
        """`derivative`, tied to all that it depends on. PyTorch takes a missing tie for a zero."""
        return final.apply(derivative, *ctx.inputs, *seeds)

    def forward(ctx: Any, *args: Any) -> Any:
        given = [plain(arg) for arg in args]
        pure, memories = PureKernel(kernel, given, launch), set()
        for at in pure.arrays:
            if not isinstance(args[at], torch.Tensor):
                given[at] = tensor(np.array(args[at]), None, None)
            array = given[at] = torch.as_tensor(given[at]).contiguous()
            if at in pure.written or array.untyped_storage().data_ptr() in memories:
                given[at] = array.clone()
            memories.add(array.untyped_storage().data_ptr())
        ctx.floats = {at: (arg.dtype, arg.device) for at, arg in enumerate(args) if is_inexact(arg)}
        ctx.inputs = [args[at] for at in ctx.floats]
        ctx.call = RecordedCall(pure, given, list(ctx.floats))
        # New tensor objects, since torch ties those that it is given to `ctx`, in a cycle.
        outputs = [given[at].detach() for at in pure.written]
        device = next((given[at].device for at in pure.arrays), None)
        for number, dtype in zip(ctx.call.outputs[len(outputs) :], pure.results, strict=True):
            outputs.append(tensor(np.array(number, dtype), None, device))
        ctx.outputs = {n: (x.dtype, x.device) for n, x in enumerate(outputs) if is_inexact(x)}
        ctx.counts = len(args), len(outputs)
        ctx.mark_non_differentiable(*[x for x in outputs if not is_inexact(x)])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def backward(ctx: Any, *cotangents: Any) -> Any:
        wanted = [at for at in ctx.floats if ctx.needs_input_grad[at]]
        found = ctx.call.vjp({n: plain(cotangents[n]) for n in ctx.outputs}, wanted)
        gradients = {
            at: guarded(ctx, tensor(x, *ctx.floats[at]), cotangents)
            for at, x in zip(wanted, found, strict=True)
        }
        return tuple(map(gradients.get, range(ctx.counts[0])))

    def jvp(ctx: Any, *tangents: Any) -> Any:
        given = {at: plain(tangents[at]) for at in ctx.floats if tangents[at] is not None}
        found = zip(ctx.outputs, ctx.call.jvp(given, list(ctx.outputs)), strict=True)
        results = {n: guarded(ctx, tensor(x, *ctx.outputs[n]), tangents) for n, x in found}
        outputs = tuple(map(results.get, range(ctx.counts[1])))
        return outputs[0] if len(outputs) == 1 else outputs

    typed = function(kernel.name.title().replace("-", ""), forward, backward, jvp)
    for_kernel = lru_cache(64)(partial(torch_function, **launch))  # type: ignore[arg-type]

    def apply(*args: Any, **keywords: Any) -> Any:
        """PyTorch follows only the tensors that are arguments, so an object's are taken out."""
        own, given = kernel.adapted(args, keywords)
        return (typed if own is kernel else for_kernel(own)).apply(*given)

    return type(typed.__name__, (typed,), {"apply": staticmethod(apply)})
