"""The operator that is registered for a kernel. Its derivatives and batches are calls of it too."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch

from clcuda.api.autodiff.frameworks.pure_functions import PureKernel
from clcuda.api.autodiff.frameworks.pytorch import autocast, rules, running
from clcuda.api.autodiff.frameworks.pytorch.backward_kernels import BackwardKernel
from clcuda.api.autodiff.frameworks.pytorch.calls import Call, flatten
from clcuda.api.autodiff.frameworks.pytorch.graph_passes import GraphPasses
from clcuda.api.program.kernel import Kernel

_LIBRARY = torch.library.Library("clcuda", "FRAGMENT")
_SCHEMA = "(Tensor[] tensors, SymInt[] integers, float[] floats, str call) -> Tensor[]"
_SHAPES_REMEMBERED = 256
_ORDINARY = (torch.Tensor, torch.nn.Parameter)
_names: Counter[str] = Counter()

Tensors = Sequence[torch.Tensor]


class Operator:
    def __init__(
        self,
        kernel: Kernel,
        launch: Mapping[str, Any],
        outputs: Mapping[str, Any],
        backward_launch: Mapping[str, Any],
        zero_outputs: bool,
        cast_inputs: Any,
        backward: Kernel | None,
    ) -> None:
        self.name = kernel.name
        self.pure = PureKernel(kernel, **launch, outputs=outputs, zero_outputs=zero_outputs)
        self._cast_inputs = autocast.checked(cast_inputs)
        self.backward = None
        if backward is not None:
            other = Operator(backward, backward_launch, {}, {}, True, None, None)
            self.backward = BackwardKernel(self.pure, other.pure, other.call)
        self._passes = GraphPasses()
        self._bound: dict[Hashable, running.Bound] = {}
        name = _unique_name(kernel, [*launch.values(), *outputs, *outputs.values(), zero_outputs])
        _LIBRARY.define(name + _SCHEMA, tags=(torch.Tag.pt2_compliant_tag,))
        _LIBRARY.impl(name, self._execute, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, self._differentiable, "Autograd")
        self.overload = getattr(torch.ops.clcuda, name).default
        torch.library.register_fake(self.overload, self._fake, lib=_LIBRARY)

    def arguments(self, *args: Any, **keywords: Any) -> tuple[Any, ...]:
        """What the registered operator takes for this call."""
        call, tensors = flatten(args, keywords)
        return tensors, list(call.integers), list(call.floats), call.text

    def apply(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        call, tensors = flatten(args, keywords)
        if torch._C._is_any_autocast_enabled():
            tensors = autocast.cast(self.pure, call, tensors, self._cast_inputs)
        return self._outputs(call, tensors)

    def call(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """`apply`, with no casts."""
        return self._outputs(*flatten(args, keywords))

    def _outputs(self, call: Call, tensors: Tensors) -> Any:
        if _is_traced(tensors) or torch._C._are_functorch_transforms_active():
            outputs = self._through_rules(call, tensors)
        elif rules.is_followed(tensors):
            bound, tensors = self.bound(call, tensors), list(tensors)
            for n in bound.written:  # which the caller may reuse before the backward pass
                tensors[n] = tensors[n].clone()
            outputs = rules.apply_directly(
                rules.Task(self, call, bound.run, bound.captured(tensors)), *tensors
            )
        else:
            outputs = self.bound(call, tensors).run(tensors)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _through_rules(self, call: Call, tensors: Tensors) -> Tensors:
        if _is_eager(tensors):
            call = call._replace(captured=self.bound(call, tensors).captured(tensors))
        elif rules.is_followed(tensors):
            call = call._replace(is_followed=True)
        return rules.apply(self, call, tensors)

    def compute(self, call: Call, tensors: Tensors) -> Tensors:
        """The outputs, unseen by autograd. With no tracer about, the dispatcher is spared."""
        if not _is_traced(tensors):
            return self.bound(call, tensors).run(tensors)
        with torch._C._AutoDispatchBelowAutograd():
            found: Tensors = self.overload(list(tensors), call.integers, call.floats, call.text)
        return found

    def bound(self, call: Call, tensors: Tensors) -> running.Bound:
        if call.holds_objects or (call.captured and call.captured.globals):  # which may differ
            return running.bind(self.pure, call, tensors)
        # The text of the floats tells -0.0 from 0.0, and finds a NaN again.
        key = call, str(call.floats), *[(x.shape, x.dtype) for x in tensors]
        if (found := self._bound.get(key)) is None or not found.is_current():
            if len(self._bound) >= _SHAPES_REMEMBERED:
                self._bound.clear()
            found = self._bound[key] = running.bind(self.pure, call, tensors)
        return found

    def _execute(self, tensors: Tensors, integers: Any, floats: Any, text: str) -> Tensors:
        bound = self.bound(call := Call.parse(text, integers, floats), tensors)
        if call.is_followed:
            self._passes.note(bound, tensors, is_derivative=bool(call.steps))
        return bound.run(tensors)

    def _fake(self, tensors: Tensors, integers: Any, floats: Any, text: str) -> Tensors:
        call = Call.parse(text, integers, floats)
        return running.bind(self.pure, call, tensors).allocated(tensors)

    def _differentiable(self, tensors: Tensors, integers: Any, floats: Any, text: str) -> Tensors:
        if rules.is_followed(tensors):
            return list(self._through_rules(Call.parse(text, integers, floats), tensors))
        with torch._C._AutoDispatchBelowAutograd():
            found: Tensors = self.overload(tensors, integers, floats, text)
        return found


def _is_eager(tensors: Tensors) -> bool:
    """Whether these are `torch.func`'s wrappers at most, and no graph is being made."""
    is_graph = torch._C._len_torch_dispatch_stack() or torch._C._is_tracing()
    return not is_graph and all(type(x) in _ORDINARY and not x.is_meta for x in tensors)


def _is_traced(tensors: Tensors) -> bool:
    for tensor in tensors:
        if type(tensor) not in _ORDINARY or tensor.is_meta or not torch._C._has_storage(tensor):
            return True
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def _unique_name(kernel: Kernel, options: Sequence[Any]) -> str:
    """The same in each process that wraps this kernel so, which lets a saved graph find it."""
    texts = {x.name.span.source.text for x in kernel.module._code.namespace.signature(kernel.name)}
    settings = [getattr(x, "__qualname__", "") if callable(x) else x for x in options]
    digest = hashlib.sha256(repr((sorted(texts), settings)).encode()).hexdigest()[:8]
    name = re.sub(r"^(?=\d)|\W", "_", f"{kernel.name}_{digest}", flags=re.ASCII)
    _names[name] += 1
    return name if _names[name] == 1 else f"{name}_{_names[name]}"
