"""Checks the arguments that the algorithms have in common."""

from __future__ import annotations

import math
import numbers
import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np

from clcuda.api.convergence import MOST_STEPS
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.results import VertexValues

Weight = str | bool | None


def require_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        kind = f"{type(graph).__module__}.{type(graph).__name__}"
        raise TypeError(f"expected a clcuda Graph, not a {kind}; see read and Graph.from_*")


def require_undirected(graph: Graph, algorithm: str) -> None:
    require_graph(graph)
    if graph.directed:
        raise ValueError(f"{algorithm} is defined for undirected graphs, but this one is directed")


def uses_weights(graph: Graph, weight: Weight) -> bool:
    require_graph(graph)
    return graph._uses_weights(weight)


def summed(graph: Graph, weight: Weight) -> tuple[Graph, bool]:
    """The graph in which a multigraph's parallel edges add up, and whether to use its weights."""
    weighted = uses_weights(graph, weight)
    return (graph._with_totals(weighted), True) if graph._totals else (graph, weighted)


def limits(max_iter: Any, tol: Any, most_steps: int = MOST_STEPS) -> tuple[int, float | None]:
    steps = most_steps if max_iter is None else whole("max_iter", max_iter)
    return steps, None if tol is None else real("tol", tol, 0)


def whole(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def real(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = math.inf if isinstance(value, int) and value.bit_length() > 1023 else float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    if not least <= number <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return number


def seed_or_fresh(seed: int | None) -> int:
    return secrets.randbits(64) if seed is None else whole("seed", seed) % 2**64


def per_vertex(graph: Graph, name: str, values: Any, complete: bool = False) -> Array:
    """A mapping from ids, or an array in the graph's order, as floats. What is left out is 0."""
    if isinstance(values, VertexValues) and values._ids is graph._ids:
        values = values.array
    if isinstance(values, Mapping):
        positions = graph._ids.positions(values, f"{name}'s vertex")
        if complete and len(positions) < len(graph):
            raise ValueError(f"{name} must have a value for every vertex")
        array = np.zeros(len(graph))
        array[positions] = list(values.values())
    elif hasattr(values, "items"):  # a pandas Series goes by its labels
        return per_vertex(graph, name, dict(values.items()), complete)
    else:
        array = np.array(values, np.float64)
        if array.shape != (len(graph),):
            raise ValueError(f"{name} has shape {array.shape}, but there are {len(graph)} vertices")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers")
    return array


def distribution(graph: Graph, name: str, values: Any) -> Array | None:
    """`values` scaled to sum to one."""
    if values is None or not len(graph):
        return None
    array = per_vertex(graph, name, values)
    if array.min() < 0 or array.max() == 0:
        raise ValueError(f"{name} must hold a positive value, and no negative one")
    array /= array.max()
    shares: Array = array / array.sum()
    return shares
