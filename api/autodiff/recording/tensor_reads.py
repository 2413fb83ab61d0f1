"""Makes PyTorch report what it computes from tensors and arrays, on a thread that has a tape."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from clcuda.api.arrays import extent
from clcuda.api.autodiff.recording.borrowed_arrays import BorrowedArray
from clcuda.api.autodiff.storage.layouts import ByteRange
from clcuda.api.memory.watchers import UNKNOWN, report

_EXPORTING = frozenset(
    {"__array__", "__dlpack__", "__reduce_ex__", "data_ptr", "storage", "untyped_storage"}
    | {"backward"}  # which writes to tensors that it is not given
)
_ONE_FOR_EACH = ("broadcast_tensors", "meshgrid", "atleast_1d", "atleast_2d", "atleast_3d")


def watching_tensors() -> AbstractContextManager[Any]:
    torch = sys.modules.get("torch")
    return _mode(torch)() if hasattr(torch, "overrides") else nullcontext()


@cache
def _mode(torch: Any) -> Any:
    def call(_: Any, function: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        result = function(*args, **(options or {}))
        if not (torch.compiler.is_compiling() or torch.jit.is_tracing()):
            _report(torch, getattr(function, "__name__", ""), args, options, result)
        return result

    return type("TensorReads", (torch.overrides.TorchFunctionMode,), {"__torch_function__": call})


def _report(torch: Any, name: str, args: Any, options: Any, result: Any) -> None:
    if name in _EXPORTING or isinstance(result, dict):  # a dict is the CUDA array interface
        results = [UNKNOWN]
    elif name == "tolist":
        results = [result]
    else:
        kinds = torch.Tensor, np.ndarray, float, complex
        made = args[0] if name == "__setitem__" else result
        results = [x for x in _items(made) if isinstance(x, kinds)]
    if not results and result is not None:
        return
    if name.endswith("_like") or name.startswith("new_"):  # the first gives only its shape and type
        args, options = args[1:], {**(options or {}), "input": None}
    elif name.endswith("_as") or name == "to":  # and here the second
        args = args[:1]
    elif name in _ONE_FOR_EACH and len(sources := list(_items(args))) == len(results):
        for source, view in zip(sources, results, strict=True):
            _report(torch, "", (source,), None, view)
        return
    given = [x for x in _items((args, options)) if isinstance(x, torch.Tensor | np.ndarray)]
    if not results and len(given) > 1:  # it may have written any of them
        results = [UNKNOWN]
    known = {id(x): _located(torch, x) for x in (*given, *results)}
    report([known[id(x)] for x in given], tuple([known[id(x)] for x in results]))


def _items(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _items(item)
    else:
        yield value


def _located(torch: Any, value: Any) -> Any:
    """A tensor of floats as a `BorrowedArray`, and any other tensor as None."""
    if not isinstance(value, torch.Tensor):
        return value
    try:
        if not (value.is_floating_point() or value.is_complex()):
            return None
        storage, size = value.untyped_storage(), value.element_size()
        strides = tuple([size * stride for stride in value.stride()])
        ends = extent(value.data_ptr(), tuple(value.shape), strides, size)
        space, start = "host" if value.is_cpu else "gpu", storage.data_ptr()
        whole = ByteRange(space, start, start + storage.nbytes())
    except Exception:  # it has no plain memory: it may be sparse, lazy, or inside vmap
        return UNKNOWN
    # PyTorch cannot resize memory that it shares with another library.
    return BorrowedArray(ByteRange(space, *ends), storage, whole, not storage.resizable())
