"""A kernel as a JAX function. Arrays pass through the host, as those of JAX's callbacks do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any

import numpy as np

from clcuda.api.autodiff.frameworks.pure_calls import PureKernel, RecordedCall
from clcuda.api.devices import registry
from clcuda.api.devices.geometry import Dimensions
from clcuda.api.memory.dtypes import kind_of
from clcuda.api.program.kernel import Kernel, require_kernel


def _conjugate(value: Any) -> Any:
    """JAX's cotangents are the conjugates of a tape's."""
    array = np.asarray(value)
    return np.asarray(array.conj()) if array.dtype.kind == "c" else array


def jax_function(
    kernel: Kernel,
    *,
    grid_dim: Dimensions | None = None,
    block_dim: Dimensions | None = None,
    shared_bytes: int = 0,
) -> Callable[..., Any]:
    """A function for `jax.jit`, `jax.grad` and `jax.vmap` that takes the kernel's arguments.

    It returns the new contents of each array that the kernel writes, then the kernel's result,
    or each number in it if it is a tuple.
    """
    launch = {"grid_dim": grid_dim, "block_dim": block_dim, "shared_bytes": shared_bytes}
    require_kernel(kernel)
    try:
        import jax
    except ImportError as error:
        raise ImportError('this needs JAX: in a clone, pip install ".[jax]"') from error

    def refuse(*_: Any) -> Any:
        raise TypeError(
            f"{kernel.name} has no second derivative. Write its gradient as a kernel and "
            "differentiate that, or use jax.lax.stop_gradient to treat the first as a constant"
        )

    def function(*args: Any, **keywords: Any) -> Any:
        own, args = kernel.adapted(args, keywords)
        if own is not kernel:
            return jax_function(
                own, grid_dim=grid_dim, block_dim=block_dim, shared_bytes=shared_bytes
            )(*args)
        # Numbers and tuples stay as they are, so that JAX does not narrow them.
        traced = [at for at, arg in enumerate(args) if hasattr(arg, "shape")]
        device = registry.current_device().name

        def filled(values: Sequence[Any]) -> list[Any]:
            given = list(args)
            for at, value in zip(traced, values, strict=True):
                given[at] = np.array(value, order="C")[()]
            return given

        arrays = [jax.numpy.asarray(args[at]) for at in traced]
        args = tuple(None if at in traced else arg for at, arg in enumerate(args))
        examples = filled([np.zeros((0,) * x.ndim, x.dtype) for x in arrays])
        pure = PureKernel(kernel, examples, launch)
        types = {
            at: jax.ShapeDtypeStruct(x.shape, x.dtype) for at, x in zip(traced, arrays, strict=True)
        }
        if missing := set(pure.arrays).difference(traced):
            raise TypeError(f"argument {min(missing) + 1} of {kernel.name} must be an array")
        results = [types[at] for at in pure.written]
        for dtype in pure.results:
            results.append(jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(dtype)))

        def call(work: Callable[..., Any], outputs: list[Any], *inputs: Any) -> Any:
            def on_device(*values: Any) -> list[Any]:
                with registry.device(device):
                    found = work(*values)
                return [np.asarray(x, y.dtype) for x, y in zip(found, outputs, strict=True)]

            def callback(*values: Any) -> list[Any]:
                return Context().run(on_device, *values)

            def run_once(*values: Any) -> Any:
                return jax.pure_callback(callback, outputs, *values, vmap_method="sequential")

            (once := jax.custom_jvp(run_once)).defjvp(refuse)
            return once(*inputs)

        def run(*values: Any) -> Any:
            return call(lambda given: pure(filled(given)), results, values)

        def forward(*primals: Any) -> Any:
            values = [primal.value for primal in primals]
            # Which are perturbed is known while tracing, so it travels as structure, not as data.
            varying = {at: () for at, x in zip(traced, primals, strict=True) if x.perturbed}
            return run(*values), (values, varying)

        def backward(saved: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
            values, varying = saved[0], [at for at in saved[1] if kind_of(types[at].dtype) in "fc"]
            seeds = {
                number: seed
                for number, seed in enumerate(cotangents)
                if not isinstance(seed, jax.custom_derivatives.SymbolicZero)
                and kind_of(results[number].dtype) in "fc"
            }

            def pull(values: Sequence[Any], seeds: dict[int, Any]) -> Any:
                recorded = RecordedCall(pure, filled(values), varying)
                found = recorded.vjp({n: _conjugate(x) for n, x in seeds.items()}, varying)
                return [_conjugate(x) for x in found]

            found = call(pull, [types[at] for at in varying], values, seeds)
            return tuple(map(dict(zip(varying, found, strict=True)).get, traced))

        differentiable = jax.custom_vjp(run)
        differentiable.defvjp(forward, backward, symbolic_zeros=True)
        outputs = differentiable(*arrays)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    function.__name__ = kernel.name.replace("-", "_")
    return function
