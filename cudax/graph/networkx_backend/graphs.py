"""Reads a NetworkX graph for the backend, and declines what we would not treat as NetworkX does."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import networkx as nx
from networkx.classes.filters import no_filter, show_nodes

from clcuda.cudax.graph.adjacency import Adjacency
from clcuda.cudax.graph.core import Graph, Rules
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.errors import ConvergenceError

ByNode = dict[Any, Any]

_EXACT_FLOATS = 2**53


def read(G: Any, weight: Any = None, **options: bool) -> tuple[Adjacency, set[type]]:
    """The graph, and the types of its weights. Declines those that floats would change."""
    if callable(weight):
        raise NotImplementedError("clcuda takes no function as a weight")
    adjacency = Adjacency(G, weight, **options)
    values = adjacency.values or [1]
    kinds = set(map(type, values))
    whole = {kind for kind in kinds if issubclass(kind, numbers.Integral)}
    for kind in kinds - whole:
        if not issubclass(kind, numbers.Real) or issubclass(kind, numbers.Rational):
            raise NotImplementedError(f"clcuda takes no weights of type {kind.__name__}")
    if whole:
        integers = values if kinds == {int} else (int(x) for x in values if type(x) in whole)
        if sum(map(abs, integers)) > _EXACT_FLOATS:
            raise NotImplementedError("these integer weights would not add exactly as floats")
    return adjacency, kinds


def converted(G: Any, weight: Any = None) -> Graph:
    with translated():
        return Graph._from_adjacency(read(G, weight, once=True)[0], Rules())


def without_parallel_edges(G: Any, weight: Any = None) -> Graph:
    if G.is_multigraph():
        raise NotImplementedError("clcuda does not run this function on a multigraph")
    return converted(G, weight)


def by_node(G: Any, values: Array) -> ByNode:
    return dict(zip(G, values.tolist(), strict=True))


def watch(G: Any) -> Callable[[], bool]:
    """A test of whether the graph is sure to have the nodes and edges that it has now.

    NetworkX empties a graph's cache when they change. A view follows the graph behind it, unless
    it has a filter of the user's own, which may change its mind at any time.
    """
    while hasattr(G, "_graph"):
        for test in (getattr(G, name, no_filter) for name in ("_NODE_OK", "_EDGE_OK")):
            if test is not no_filter and not isinstance(test, show_nodes):
                return lambda: False
        G = G._graph
    if (cache := getattr(G, "__networkx_cache__", None)) is None:
        return lambda: False
    mark = cache.setdefault("clcuda", object())
    return lambda: cache.get("clcuda") is mark


@contextmanager
def translated(max_iter: int = 0) -> Iterator[None]:
    """What we refuse is declined, so that NetworkX may answer or raise an error of its own."""
    try:
        yield
    except ConvergenceError as error:
        raise nx.PowerIterationFailedConvergence(max_iter) from error
    except (TypeError, ValueError) as error:
        raise NotImplementedError(str(error)) from error
