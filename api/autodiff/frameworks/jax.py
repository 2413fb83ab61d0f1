"""A kernel as a JAX function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from clcuda.api.autodiff.frameworks.pure_functions import PureKernel
from clcuda.api.program.kernel import Kernel


def jax_function(
    kernel: Kernel,
    *,
    grid_dim: Any = None,
    block_dim: Any = None,
    shared_bytes: Any = 0,
    outputs: Mapping[str, Callable[..., Any]] | None = None,
    zero_outputs: bool = True,
) -> Callable[..., Any]:
    """A function for `jax.jit`, `jax.vmap` and JAX's derivatives that takes the kernel's arguments.

    It returns the new contents of each array that the kernel writes, then the kernel's result,
    or each number in it if it is a tuple. The parameters in `outputs` are left out of the call.
    """
    pure = PureKernel(
        kernel,
        grid_dim=grid_dim,
        block_dim=block_dim,
        shared_bytes=shared_bytes,
        outputs=outputs,
        zero_outputs=zero_outputs,
    )
    if find_spec("jax") is None:
        raise ImportError('this needs JAX: in a clone, pip install ".[jax]"')
    from clcuda.api.autodiff.frameworks.jax_primitive import apply

    def function(*args: Any, **keywords: Any) -> Any:
        results = apply(*pure.bind(args, keywords))
        return results[0] if len(results) == 1 else tuple(results)

    function.__name__ = kernel.name.replace("-", "_")
    return function
