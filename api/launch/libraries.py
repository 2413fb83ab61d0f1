"""How the launch cache reads PyTorch's and CuPy's arrays: by attribute, afresh at each launch.

Their protocols cost several times as much as a launch. The cache takes only a contiguous array
whose library is using the launch's own stream, so that there is nothing to order.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.devices.interface import Device, Sharing
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.ir.types import Array, Pointer, Vector

_BRANCH = """
        elif type(a{n}) is {name}_array:
            if {doubts} or not (p{n} := {address}) or p{n} % {alignment}:
                return None
            {layout}
            by_{name}, k{n} = True, None
            lent += (a{n},)"""


class Library(NamedTuple):
    """Each text is code in which `{a}` is the array, and which may use the names in `scope`."""

    name: str
    scope: dict[str, Any]
    dtype: Callable[[np.dtype[Any]], Any]
    doubts: str
    complex_doubts: str
    address: str
    size: str
    stream: str  # the handle of its current one, on a GPU
    notice: str  # of a write

    def branch(self, n: int, kind: Pointer | Array, scope: dict[str, Any]) -> str:
        """Code that leaves the fields of argument `n` in their variables. It adds to `scope`."""
        element, a, wanted = kind.element, f"a{n}", f"{self.name}_d{n}"
        own: tuple[int, ...] = ()
        count, size, dtype = 1, self.size.format(a=a), dtype_of(element)
        if isinstance(element, Vector):  # whose components have the last axes
            own, count, dtype = element.shape, element.count, dtype_of(element.element)
        scope[wanted] = self.dtype(dtype)
        doubts = [self.doubts, *[self.complex_doubts] * (dtype.kind == "c")]
        doubts += [f"{a}.dtype is not {wanted}", *[f"{a}.shape[-{len(own)}:] != {own}"] * bool(own)]
        if isinstance(kind, Pointer):
            layout = [f"n{n} = {size} // {count}" if own else f"n{n} = {size}"]
        else:  # another rank does not unpack, and is declined
            sizes = [f"n{n}_{axis}" for axis in range(kind.rank)]
            layout = [f"[{', '.join([*sizes, *'_' * len(own)])}] = {a}.shape"]
            layout += [
                " * ".join([f"s{n}_{axis} = {count * dtype.itemsize}", *sizes[axis + 1 :]])
                for axis in range(kind.rank)
            ]
        return _BRANCH.format(
            n=n,
            name=self.name,
            doubts=" or ".join(doubts).format(a=a),
            address=self.address.format(a=a),
            alignment=element.align,
            layout="; ".join(layout),
        )


def imported() -> tuple[bool, ...]:
    """Which of the libraries are in use. None is imported here."""
    return tuple([hasattr(sys.modules.get(name), last) for name, last, _ in _LIBRARIES])


def libraries_for(device: Device) -> list[Library]:
    if not device.is_host and device.sharing is None:
        return []
    gpu = device.sharing
    rows = zip(_LIBRARIES, imported(), strict=True)
    found = [make(sys.modules[name], gpu) for (name, _, make), is_there in rows if is_there]
    libraries = [library for library in found if library]
    if gpu is None or gpu.recent_on_any_stream:
        return libraries
    return [x._replace(stream=f"({x.stream} and None)") for x in libraries]  # only 0 is a handle


def pytorch_kind(torch: Any) -> str:
    """The kind of device that this build of PyTorch calls "cuda"."""
    return "hip" if torch.version.hip else "cuda"


def _pytorch(torch: Any, gpu: Sharing | None) -> Library | None:
    if gpu and gpu.kind != pytorch_kind(torch):
        return None
    ordinal = gpu.ordinal if gpu else None

    def current_stream(ordinal: int) -> Any:
        return torch.cuda.current_stream(ordinal).cuda_stream

    place = (
        "{a}.is_cpu" if ordinal is None else f"({{a}}.is_cuda and {{a}}.get_device() == {ordinal})"
    )
    # The public function is a wrapper that doubles the cost. Older versions take no tuple.
    notice, written = getattr(torch._C, "_increment_version", None), "({a},)"
    if notice is None or torch.__version__ < "2.6":
        notice, written = torch.autograd.graph.increment_version, "{a}"
    return Library(
        "torch",
        {
            "torch_array": torch.Tensor,
            "torch_stream": getattr(torch._C, "_cuda_getCurrentRawStream", current_stream),
            "torch_notice": notice,
        },
        lambda dtype: getattr(torch, dtype.name, None),
        f"not {place} or {{a}}.requires_grad or {{a}}.is_neg() or not {{a}}.is_contiguous()",
        "{a}.is_conj()",
        "{a}.data_ptr()",
        "{a}.numel()",
        f"torch_stream({ordinal})",
        f"if type({{a}}) is torch_array: torch_notice({written})",
    )


def _cupy(cupy: Any, gpu: Sharing | None) -> Library | None:
    if gpu is None or not hasattr(cupy.ndarray, "_c_contiguous"):
        return None
    if gpu.kind != ("hip" if cupy.cuda.runtime.is_hip else "cuda"):
        return None
    ordinal = gpu.ordinal
    return Library(
        "cupy",
        {"cupy_array": cupy.ndarray, "cupy_stream": cupy.cuda.get_current_stream},
        lambda dtype: dtype,
        f"(memory := {{a}}.data).device_id != {ordinal} or not {{a}}._c_contiguous",
        "False",
        "memory.ptr",
        "{a}.size",
        f"cupy_stream({ordinal}).ptr",
        "",
    )


# The second name is one that the library defines late, in case another thread is importing it.
_LIBRARIES = ("torch", "compile", _pytorch), ("cupy", "show_config", _cupy)
