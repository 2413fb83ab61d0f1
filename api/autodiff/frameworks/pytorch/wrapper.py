"""A kernel as a `torch.autograd.Function`, over an operator that PyTorch's tools can trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from clcuda.api.program.kernel import Kernel, require_kernel


def torch_function(
    kernel: Kernel,
    *,
    grid_dim: Any = None,
    block_dim: Any = None,
    shared_bytes: Any = 0,
    outputs: Mapping[str, Callable[..., Any]] | None = None,
    zero_outputs: bool = True,
    cast_inputs: Any = None,
    backward: Kernel | None = None,
    backward_launch: Mapping[str, Any] | None = None,
) -> Any:
    """A `torch.autograd.Function` whose `apply` takes the kernel's arguments and changes none.

    It returns the new contents of each array that the kernel writes, then the kernel's result,
    or each number in it if it is a tuple. `outputs` names arrays that are left out of the call,
    each with a function of the arguments that gives a tensor to imitate, or a shape and a dtype.
    The parts of the launch may be such functions too. `backward` is a kernel that replaces the
    derivative, and `cast_inputs` is a dtype, or "autocast", for floats under `torch.autocast`.
    """
    for given in (kernel, backward or kernel):
        require_kernel(given)
    launch = {"grid_dim": grid_dim, "block_dim": block_dim, "shared_bytes": shared_bytes}
    parts = [_items(x) for x in (launch, outputs, backward_launch)]
    return _function(kernel, *parts, zero_outputs, cast_inputs, backward)


def _items(options: Mapping[str, Any] | None) -> tuple[tuple[str, Any], ...]:
    return tuple([(k, tuple(x) if isinstance(x, list) else x) for k, x in (options or {}).items()])


@cache  # an operator stays registered, as traced graphs name it
def _function(kernel: Kernel, launch: Any, outputs: Any, backward_launch: Any, *rest: Any) -> Any:
    try:
        import torch
    except ImportError as error:
        raise ImportError('this needs PyTorch: in a clone, pip install ".[torch]"') from error
    from clcuda.api.autodiff.frameworks.pytorch.operators import Operator

    operator = Operator(kernel, dict(launch), dict(outputs), dict(backward_launch), *rest)

    def apply(*args: Any, **keywords: Any) -> Any:
        return operator.apply(args, keywords)

    members = {"apply": staticmethod(apply), "operator": operator.overload}
    members["operator_arguments"] = staticmethod(operator.arguments)
    made = type(kernel.name.title().replace("-", ""), (torch.autograd.Function,), members)
    # Dynamo would trace into the compiler. The next stage traces `apply`, down to the operator.
    torch.compiler.allow_in_graph([made, apply])
    return made
