"""Ties the arguments and outputs of a call to the names and types of a kernel's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from clcuda.api.autodiff.frameworks.pure_functions import PureFunction, PureKernel
from clcuda.api.program.kernel import Kernel
from clcuda.lang.ir.types import FLOAT, Array, Pointer, Scalar, Vector

RESULT = "result"


def names_of(kernel: Kernel) -> list[str]:
    signature = kernel.module._code.namespace.signature(kernel.name)
    return [parameter.name.name.replace("-", "_") for parameter in signature]


def by_name(pure: PureKernel, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    allocated = {name.replace("-", "_") for name in pure.outputs}
    names = [name for name in names_of(pure.kernel) if name not in allocated]
    return {**dict(zip(names, args, strict=False)), **keywords}


def output_names(function: PureFunction) -> list[str]:
    """The arrays' own, then `result`, or for a tuple `result_0` and so on."""
    names = names_of(function.call.kernel)
    places: list[Any] = [variable.storage for variable in function.question.wanted]
    count = sum(at >= len(names) for at in places)
    names += [RESULT] if count == 1 else [f"{RESULT}_{n}" for n in range(count)]
    return [names[at] for at in places]


def declared_floats(kernel: Kernel, arguments: Sequence[Any]) -> dict[int, str]:
    """By the id of each argument for an array of floats, their dtype. `real` counts as float32."""
    found = {}
    for var, value in zip(kernel._program(FLOAT).entry.params, arguments, strict=True):
        element = var.type.element if isinstance(var.type, Pointer | Array) else None
        element = element.element if isinstance(element, Vector) else element
        if isinstance(element, Scalar) and element.kind == "float":
            found[id(value)] = element.dtype
    return found
