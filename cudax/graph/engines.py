"""Chooses which engine runs an algorithm."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from clcuda.cudax.graph.core import Graph, check_choice
from clcuda.cudax.graph.errors import ConvergenceError, EngineError

Engine = Literal["auto", "cugraph", "kernels"]
_T = TypeVar("_T")


def compute(
    graph: Graph,
    engine: str,
    kernels: Callable[[], _T],
    cugraph: Callable[[Any], _T] | str,
    if_empty: _T | None = None,
) -> tuple[_T, str]:
    """The result, and the engine that gave it.

    `cugraph` is given that engine's module; or it names what cuGraph lacks for this call.
    """
    from clcuda.api.devices.registry import current_device, is_cuda

    check_choice("engine", engine, "auto", "cugraph", "kernels")
    if engine == "cugraph" and isinstance(cugraph, str):
        raise NotImplementedError(f"the cugraph engine does not support {cugraph}")
    wanted = engine == "cugraph" or (engine == "auto" and is_cuda(current_device()))
    if wanted and not isinstance(cugraph, str):
        from clcuda.cudax.graph import cugraph_engine

        if obstacle := cugraph_engine.unavailable():
            if engine == "cugraph":
                raise EngineError(f"the cugraph engine cannot run: {obstacle}")
        else:
            try:
                return (cugraph(cugraph_engine) if len(graph) else _given(if_empty)), "cugraph"
            except (cugraph_engine.Unsupported, ConvergenceError):  # the kernels need fewer steps
                if engine == "cugraph":
                    raise
    return (kernels() if len(graph) else _given(if_empty)), "kernels"


def _given(result: _T | None) -> _T:
    if result is None:
        raise ValueError("the graph has no vertices")
    return result
