"""Finds the pure function that a call stands for, and runs it on tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from clcuda.api.arrays import array_at
from clcuda.api.autodiff.frameworks.pure_arrays import spec_of
from clcuda.api.autodiff.frameworks.pure_functions import PureFunction, PureKernel
from clcuda.api.autodiff.frameworks.pure_runs import items_of, placed
from clcuda.api.autodiff.frameworks.pytorch.calls import Call
from clcuda.api.autodiff.frameworks.sequence_runs import Captured
from clcuda.api.devices import registry
from clcuda.api.interop.foreign import Foreign
from clcuda.api.launch.launcher import observer
from clcuda.api.launch.libraries import pytorch_kind
from clcuda.api.memory.buffer import Buffer

_HOST = torch.device("cpu")


class Bound(NamedTuple):
    """A function for tensors of certain shapes. `places` has each one's position in `inputs`."""

    function: PureFunction
    inputs: list[Any]
    places: list[int]
    results: list[tuple[tuple[int, ...], torch.dtype]]
    parameters: list[int]  # of the typed kernel, for each tensor of the call itself
    written: list[int]  # those of the tensors whose new contents are an output
    is_current: Callable[[], bool]  # whether the kernel is still the one that was bound
    launch: Callable[[Sequence[torch.Tensor]], list[torch.Tensor] | None] | None

    def allocated(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        device = device_of(tensors)
        return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in self.results]

    def run(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if self.launch and (launched := self.launch(tensors)):
            return launched
        outputs, inputs = self.allocated(tensors), self.inputs.copy()
        kept = [x.resolve_conj().resolve_neg() if x.is_conj() or x.is_neg() else x for x in tensors]
        if outputs[0].is_cpu:
            for place, tensor in zip(self.places, kept, strict=True):
                inputs[place] = _on_host(tensor)
            self.function(inputs, [_on_host(x) for x in outputs])
            return outputs
        with self._as_guest(outputs[0].device) as stream:
            on_gpu = partial(_on_gpu, stream=stream.cuda_stream)
            for place, tensor in zip(self.places, kept, strict=True):
                inputs[place] = _on_host(tensor) if tensor.is_cpu else on_gpu(tensor)
            self.function(inputs, [on_gpu(x) for x in outputs], stream)
        return outputs

    def captured(self, tensors: Sequence[torch.Tensor]) -> Captured:
        """For the backward pass, before which the globals may change."""
        found = self.function.call.captured
        if not found.globals:
            return found
        where = device_of(tensors)
        with nullcontext() if where == _HOST else self._as_guest(where) as stream:
            return found.saved(stream)

    @contextmanager
    def _as_guest(self, where: torch.device) -> Iterator[Any]:
        if where.type != "cuda":
            raise TypeError(f"{self.function.name} takes CPU and CUDA tensors, not {where.type}")
        stream = torch.cuda.current_stream(where)
        with registry.device(f"{pytorch_kind(torch)}:{where.index}") as device:
            assert device.sharing is not None
            with device.sharing.as_guest(stream.cuda_stream, partial(_bytes, where)):
                yield stream


def device_of(tensors: Sequence[torch.Tensor]) -> torch.device:
    for tensor in tensors:
        if not tensor.is_cpu:
            return tensor.device
    return _HOST


def outlines(call: Call, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Tensors with no data, for one item of a batch. No function of theirs can depend on values."""
    return [torch.empty(x.shape[call.is_batched :], dtype=x.dtype, device="meta") for x in tensors]


def examples(call: Call, tensors: Sequence[torch.Tensor]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, where a size that is still symbolic has the value that it was traced with."""
    known = [x if isinstance(x, int) else x.node.hint or 0 for x in call.integers]
    return call._replace(integers=tuple(known)).rebuilt(iter(tensors))


def bind(pure: PureKernel, call: Call, tensors: Sequence[torch.Tensor]) -> Bound:
    own = outlines(call, tensors)
    traced = call.rebuilt(further := iter(own))
    function, inputs = pure.bind(*examples(call, own), traced)
    if call.captured:
        function = function._replace(call=function.call._replace(captured=call.captured))
    positions = {id(value): at for at, value in enumerate(inputs)}
    inputs += (added := list(further))
    if any(id(x) not in positions for x in own[: len(own) - len(added)]):
        raise TypeError(f"a tensor reaches {function.name} only as an argument or a struct's field")
    places = [positions[id(x)] for x in own[: len(own) - len(added)]]
    parameters: list[Any] = [function.question.given[at].storage for at in places]
    outputs = {x.storage for x in function.question.wanted}
    written = [n for n, at in enumerate(parameters) if at in outputs]
    places += range(len(inputs) - len(added), len(inputs))
    for mode, wrt, of in call.steps:
        function = getattr(function, mode)([places[n] for n in wrt], of)
    function = function.batched() if call.is_batched else function
    shaped = inputs.copy()
    for place, tensor in zip(places, tensors, strict=True):
        shaped[place], inputs[place] = tensor, None
    results = [(x.shape, getattr(torch, x.dtype.name)) for x in function.results(shaped)]
    kernel = function.call.kernel
    state = kernel._state()
    ready = list(state.ready.values())

    def is_current() -> bool:
        if call.captured:
            return True
        return kernel._state() is state and not any([x.is_stale for x in ready])

    bound = Bound(function, inputs, places, results, parameters, written, is_current, None)
    is_plain = not (call.steps or call.is_batched or call.captured) and all(x.ndim for x in own)
    return bound._replace(launch=_launcher(bound)) if is_plain else bound


def _launcher(bound: Bound) -> Callable[[Sequence[torch.Tensor]], list[torch.Tensor] | None]:
    """Gives contiguous CPU tensors straight to the kernel, whose repeated launches are cheap."""
    call, question = bound.function.call, bound.function.question
    options = dict(zip(("grid_dim", "block_dim", "shared_bytes"), call.launch, strict=True))
    launch = partial(call.kernel, **{name: x for name, x in options.items() if x is not None})
    template, written = placed(call, question, bound.inputs)
    arrays = [
        (at, torch.zeros if is_filled else torch.empty, *spec)
        for (at, is_filled), spec in zip(written.items(), bound.results, strict=False)
    ]
    numbers = [dtype for _, dtype in bound.results[len(arrays) :]]
    places = list(enumerate(bound.parameters))

    def run(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor] | None:
        args, outputs = template.copy(), []
        for n, at in places:
            x = tensors[n]
            if not (x.is_cpu and x.is_contiguous()) or x.is_conj() or x.is_neg():
                return None
            args[at] = x.detach() if x.requires_grad else x
        if observer.get():
            return None
        for at, allocate, shape, dtype in arrays:
            if (old := args[at]) is None:
                args[at] = allocate(*shape or [()], dtype=dtype, device=_HOST)
            else:
                args[at] = old.clone()
            outputs.append(args[at])
        result = launch(*args)
        for item, dtype in zip(items_of(result), numbers, strict=True) if numbers else ():
            outputs.append(torch.tensor(item, dtype=dtype, device=_HOST))
        return outputs

    return run


@cache
def _dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return spec_of(torch.empty(0, dtype=dtype, device="meta")).dtype


def _strides(tensor: torch.Tensor, size: int) -> tuple[int, ...]:
    return tuple([size * step for step in tensor.stride()])


def _on_host(tensor: torch.Tensor) -> Any:
    """Unlike `tensor.numpy()`, this takes bfloat16 and leaves the storage free to be resized."""
    dtype = _dtype(tensor.dtype)
    strides = _strides(tensor, dtype.itemsize)
    return array_at(tensor.data_ptr(), tuple(tensor.shape), strides, dtype, tensor)


def _on_gpu(tensor: torch.Tensor, stream: int) -> Buffer:
    dtype = _dtype(tensor.dtype)
    layout = dtype, tuple(tensor.shape), _strides(tensor, dtype.itemsize), True
    foreign = Foreign(*layout, tensor.data_ptr(), tensor, tensor.device.index, stream)
    foreign.kind = pytorch_kind(torch)
    return Buffer("a tensor", *layout, foreign=foreign)


def _bytes(device: torch.device, count: int) -> tuple[int, object]:
    tensor = torch.empty(count, dtype=torch.uint8, device=device)
    return tensor.data_ptr(), tensor
