"""The NetworkX backend: `nx.pagerank(G, backend="clcuda")`.

A function is given the NetworkX graph itself and reads it anew, since nothing would tell a copy of
a weight edited in place. It declines a call by raising NotImplementedError. Its module is imported
only once it is called, so that a call which stays with NetworkX costs nothing.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from clcuda.cudax._networkx_info import FUNCTIONS, SUBJECTS
from clcuda.cudax.graph.networkx_backend.dispatch import should_run as should_run
from clcuda.cudax.graph.networkx_backend.signatures import arguments, original, taken_by


def convert_from_nx(graph: Any, **_options: Any) -> Any:
    return graph


def convert_to_nx(result: Any, **_options: Any) -> Any:
    return result


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return partial(_call, name)


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    given = arguments(name, args, kwargs)
    # Found in NetworkX's cache at the next call, the graph would draw a warning about stale copies.
    cache = getattr(given.get("G"), "__networkx_cache__", None) or {}
    cache.get("backends", {}).pop("clcuda", None)
    if name not in SUBJECTS:
        return original(name)(*args, **kwargs, backend="networkx")
    function = getattr(importlib.import_module(f"{__name__}.{SUBJECTS[name]}"), name)
    return function(**taken_by(function, name, given))
