"""The one JAX primitive that runs any pure function. Each of its rules binds it again."""

from __future__ import annotations

import atexit
import pickle
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from clcuda.api.autodiff.frameworks import xla
from clcuda.api.autodiff.frameworks.pure_arrays import is_array
from clcuda.api.autodiff.frameworks.pure_functions import PureFunction, has_derivative
from clcuda.api.devices.registry import current_device

_NAME = "clcuda_kernel"
_primitive = Primitive(_NAME)
_primitive.multiple_results = True


class Operation(NamedTuple):
    """The primitive's operands are the inputs that are arrays.

    The others are `constants`, by position, so that JAX does not narrow them. They are pickled,
    since JAX takes equal parameters for the same, and 0.0 equals -0.0.
    """

    function: PureFunction
    constants: tuple[tuple[int, bytes], ...]
    device: str
    settings: tuple[bytes, ...] = ()  # the module's globals when the kernel was called

    def __repr__(self) -> str:
        return self.function.name + "'" * self.function.question.depth

    @property
    def positions(self) -> list[int]:
        """Of the operands among the function's inputs."""
        fixed = dict(self.constants)
        return [at for at in range(len(self.function.question.given)) if at not in fixed]

    def inputs(self, operands: Sequence[Any]) -> list[Any]:
        found = list(operands)
        for at, value in self.constants:
            found.insert(at, pickle.loads(value))
        return found

    def bind(self, function: PureFunction, *operands: Any) -> Any:
        return _primitive.bind(*operands, operation=self._replace(function=function))


def apply(function: PureFunction, inputs: Sequence[Any]) -> Any:
    plain = [(at, pickle.dumps(_plain(x))) for at, x in enumerate(inputs) if not is_array(x)]
    operands = [jnp.asarray(x) for x in inputs if is_array(x)]
    # Within `shard_map`, the gradient of what the devices share must be summed over them.
    axes = frozenset().union(*[_varying_axes(jax.typeof(x)) for x in operands])
    for n, x in enumerate(operands):
        if missing := axes - _varying_axes(jax.typeof(x)):
            operands[n] = jax.lax.pcast(x, tuple(missing), to="varying")
    settings = function.call.captured.settings()
    operation = Operation(function, tuple(plain), current_device().name, settings)
    return operation.bind(function, *operands)


def _varying_axes(type_: Any) -> Any:
    return type_.manual_axis_type.varying if hasattr(type_, "manual_axis_type") else type_.vma


def _plain(value: Any) -> Any:
    if isinstance(value, np.void):  # whose class may have no name for pickle
        return value.item()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return tuple(map(_plain, value)) if isinstance(value, tuple | list) else value


def _result_types(*types: Any, operation: Operation) -> list[Any]:
    found = []
    for shape, dtype in operation.function.results(operation.inputs(types)):
        type_ = jax.core.ShapedArray(shape, jax.dtypes.canonicalize_dtype(dtype))
        if types and _varying_axes(types[0]):
            sharding = types[0].sharding.update(spec=type_.sharding.spec)
            type_ = types[0].update(
                shape=shape, dtype=type_.dtype, weak_type=False, sharding=sharding
            )
        found.append(type_)
    return found


@lru_cache(256)
def _compiled(operation: Operation) -> Any:
    return jax.jit(partial(_primitive.bind, operation=operation))


def _evaluate(*operands: Any, operation: Operation) -> Any:
    function = operation.function
    if function.question.depth and operation.settings != function.call.captured.settings():
        raise RuntimeError(
            f"a global has changed since {function.name} was called, so its derivative would be "
            "wrong; make that value an argument"
        )
    with jax.disable_jit(False):
        results = _compiled(operation._replace(settings=()))(*operands)
    # The host may change a global as soon as this returns.
    return jax.block_until_ready(results) if operation.settings else results


@cache
def _key(operation: Operation, *dtypes: Any) -> np.int64:
    def run(inputs: Sequence[Any], outputs: Sequence[Any], stream: Any) -> None:
        operation.function(operation.inputs(inputs), outputs, stream)

    return xla.register(xla.Target(run, operation.device, dtypes))


def _lower(context: Any, *operands: Any, operation: Operation) -> Any:
    dtypes = [tuple([x.dtype for x in side]) for side in (context.avals_in, context.avals_out)]
    return jax.ffi.ffi_lowering(_NAME)(context, *operands, key=_key(operation, *dtypes))


def _moving(values: Sequence[Any]) -> list[int]:
    found = (n for n, x in enumerate(values) if type(x) is not ad.Zero)
    return [n for n in found if has_derivative(jnp.result_type(values[n]))]


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, operation: Operation) -> Any:
    results = operation.bind(operation.function, *operands)
    found: list[Any] = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    if (wrt := _moving(tangents)) and (of := _moving(results)):
        derived = operation.function.jvp([operation.positions[n] for n in wrt], of)
        for n, x in zip(
            of, operation.bind(derived, *operands, *[tangents[n] for n in wrt]), strict=True
        ):
            found[n] = x
    return results, found


def _transpose(cotangents: Sequence[Any], *operands: Any, operation: Operation) -> list[Any]:
    found: list[Any] = [None] * len(operands)
    wrt = [n for n, x in enumerate(operands) if ad.is_undefined_primal(x)]
    if not (of := _moving(cotangents)):
        return found
    function, positions = operation.function, operation.positions
    derived = function.transposed([positions[n] for n in wrt], of)
    kept = len(derived.question.given) - len(of) - len(operation.constants)
    known = [ad.zeros_like_aval(x.aval) if n in wrt else x for n, x in enumerate(operands[:kept])]
    # JAX's cotangents are the conjugates of ours.
    gradients = operation.bind(derived, *known, *[_conjugate(cotangents[n]) for n in of])
    for n, x in zip(wrt, map(_conjugate, gradients), strict=True):
        found[n] = x if x.shape == operands[n].aval.shape else x.sum(0, keepdims=True)
    return found


def _conjugate(array: Any) -> Any:
    return jnp.conj(array) if jnp.iscomplexobj(array) else array


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, operation: Operation) -> Any:
    function = operation.function
    moved = [
        jnp.expand_dims(x, 0) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    ]
    if not function.is_batched:
        results = operation.bind(function.batched(), *moved)
        return results, [0] * len(results)
    batch = jnp.broadcast_shapes(*[x.shape[:2] for x in moved])  # two axes, which become one
    count = batch[0] * batch[1]
    joined = [
        x[0]
        if x.shape[:2] == (1, 1)
        else jnp.broadcast_to(x, batch + x.shape[2:]).reshape(count, *x.shape[2:])
        for x in moved
    ]
    results = [x.reshape(batch + x.shape[1:]) for x in operation.bind(function, *joined)]
    return results, [0] * len(results)


_primitive.def_abstract_eval(_result_types)
_primitive.def_impl(_evaluate)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
for _platform, _handler in xla.HANDLERS.items():
    jax.ffi.register_ffi_target(_NAME, jax.ffi.pycapsule(_handler), _platform)
    mlir.register_lowering(_primitive, _lower, _platform.lower())


@atexit.register
def _finish() -> None:
    """Queued work calls Python, which would hang once the interpreter has begun to shut down."""
    for device in jax.local_devices() if _key.cache_info().currsize else ():
        (jax.device_put(0, device) + 1).block_until_ready()  # a device keeps its work in order
