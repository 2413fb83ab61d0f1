"""Shortest paths and their lengths."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx

from clcuda.cudax.graph.networkx_backend.graphs import ByNode
from clcuda.cudax.graph.networkx_backend.searches import (
    BELLMAN_FORD,
    DIJKSTRA,
    HOPS,
    Found,
    Searcher,
    limit_of,
)

BySource = Iterator[tuple[Any, Any]]


def _require(G: Any, node: Any, role: str = "Source") -> None:
    if node not in G:
        raise nx.NodeNotFound(f"{role} {node} is not in G")


def _from(
    G: Any, source: Any, cutoff: Any, weight: Any, method: str = DIJKSTRA, target: Any = None
) -> Found:
    _require(G, source)
    return Searcher(G, weight, False, method).search(source, limit=limit_of(cutoff), target=target)


def _to(G: Any, target: Any, cutoff: Any, weight: Any, method: str = DIJKSTRA) -> Found:
    _require(G, target, "Target")
    return Searcher(G, weight, True, method).search(target, limit=limit_of(cutoff))


def _between(
    G: Any, source: Any, target: Any, weight: Any, method: str = DIJKSTRA, cutoff: Any = None
) -> tuple[Any, Any]:
    if source == target and source in G:
        return 0, [source]
    path = _from(G, source, cutoff, weight, method, target).towards(target)
    return path.lengths()[target], path.nodes()


def _lengths_and_paths(found: Found) -> tuple[ByNode, ByNode]:
    return found.lengths(), found.paths()


def _reversed_paths(found: Found) -> ByNode:
    paths = found.paths()
    for path in paths.values():
        path.reverse()
    return paths


def _all_pairs(
    G: Any,
    weight: Any,
    answer: Callable[[Found], Any],
    theirs: Any,
    method: str = DIJKSTRA,
    **cutoff: Any,
) -> BySource:
    """A loop over the answers may edit the graph. From then on `theirs` gives each answer."""
    first, limit = Searcher(G, weight, False, method), limit_of(cutoff.get("cutoff"))
    options = cutoff if weight is HOPS else {"weight": weight, **cutoff}

    def answers(searcher: Searcher | None) -> BySource:
        for source in G:
            if searcher is not None and searcher.is_current():
                yield source, answer(searcher.search(source, limit=limit))
            else:
                searcher = None
                yield source, theirs(G, source, **options, backend="networkx")

    return answers(first)


def single_source_shortest_path(G: Any, source: Any, cutoff: Any) -> ByNode:
    return _from(G, source, cutoff, HOPS).paths()


def single_source_shortest_path_length(G: Any, source: Any, cutoff: Any) -> ByNode:
    return _from(G, source, cutoff, HOPS).lengths()


def single_target_shortest_path(G: Any, target: Any, cutoff: Any) -> ByNode:
    if target not in G:
        raise nx.NodeNotFound(f"Target {target} not in G")
    return _reversed_paths(_to(G, target, cutoff, HOPS))


def single_target_shortest_path_length(G: Any, target: Any, cutoff: Any) -> ByNode:
    return _to(G, target, cutoff, HOPS).lengths()


def bidirectional_shortest_path(G: Any, source: Any, target: Any) -> Any:
    return shortest_path(G, *_ends(G, source, target), None, DIJKSTRA)


def _ends(G: Any, source: Any, target: Any) -> tuple[Any, Any]:
    _require(G, source)
    _require(G, target, "Target")
    return source, target


def has_path(G: Any, source: Any, target: Any) -> bool:
    if source is None or target is None:
        raise NotImplementedError("clcuda's has_path needs a source and a target")
    _ends(G, source, target)
    return _from(G, source, None, HOPS, target=target).reaches(target)


def all_pairs_shortest_path(G: Any, cutoff: Any) -> BySource:
    return _all_pairs(G, HOPS, Found.paths, nx.single_source_shortest_path, cutoff=cutoff)


def all_pairs_shortest_path_length(G: Any, cutoff: Any) -> BySource:
    return _all_pairs(G, HOPS, Found.lengths, nx.single_source_shortest_path_length, cutoff=cutoff)


def dijkstra_path(G: Any, source: Any, target: Any, weight: Any) -> Any:
    return single_source_dijkstra(G, source, target, None, weight)[1]


def dijkstra_path_length(G: Any, source: Any, target: Any, weight: Any) -> Any:
    return _between(G, source, target, weight)[0]


def single_source_dijkstra(
    G: Any, source: Any, target: Any, cutoff: Any, weight: Any
) -> tuple[Any, Any]:
    if target is None:
        return _lengths_and_paths(_from(G, source, cutoff, weight))
    return _between(G, source, target, weight, cutoff=cutoff)


def single_source_dijkstra_path(G: Any, source: Any, cutoff: Any, weight: Any) -> ByNode:
    return _from(G, source, cutoff, weight).paths()


def single_source_dijkstra_path_length(G: Any, source: Any, cutoff: Any, weight: Any) -> ByNode:
    return _from(G, source, cutoff, weight).lengths()


def all_pairs_dijkstra(G: Any, cutoff: Any, weight: Any) -> BySource:
    return _all_pairs(G, weight, _lengths_and_paths, nx.single_source_dijkstra, cutoff=cutoff)


def all_pairs_dijkstra_path(G: Any, cutoff: Any, weight: Any) -> BySource:
    return _all_pairs(G, weight, Found.paths, nx.single_source_dijkstra_path, cutoff=cutoff)


def all_pairs_dijkstra_path_length(G: Any, cutoff: Any, weight: Any) -> BySource:
    theirs = nx.single_source_dijkstra_path_length
    return _all_pairs(G, weight, Found.lengths, theirs, cutoff=cutoff)


def bellman_ford_path(G: Any, source: Any, target: Any, weight: Any) -> Any:
    return single_source_bellman_ford(G, source, target, weight)[1]


def bellman_ford_path_length(G: Any, source: Any, target: Any, weight: Any) -> Any:
    return _between(G, source, target, weight, BELLMAN_FORD)[0]


def single_source_bellman_ford(G: Any, source: Any, target: Any, weight: Any) -> tuple[Any, Any]:
    if target is None:
        return _lengths_and_paths(_from(G, source, None, weight, BELLMAN_FORD))
    return _between(G, source, target, weight, BELLMAN_FORD)


def single_source_bellman_ford_path(G: Any, source: Any, weight: Any) -> ByNode:
    return _from(G, source, None, weight, BELLMAN_FORD).paths()


def single_source_bellman_ford_path_length(G: Any, source: Any, weight: Any) -> ByNode:
    return _from(G, source, None, weight, BELLMAN_FORD).lengths()


def all_pairs_bellman_ford_path(G: Any, weight: Any) -> BySource:
    return _all_pairs(G, weight, Found.paths, nx.single_source_bellman_ford_path, BELLMAN_FORD)


def all_pairs_bellman_ford_path_length(G: Any, weight: Any) -> BySource:
    theirs = nx.single_source_bellman_ford_path_length
    return _all_pairs(G, weight, Found.lengths, theirs, BELLMAN_FORD)


def _measure(weight: Any, method: str) -> Any:
    if method not in (DIJKSTRA, BELLMAN_FORD):
        raise ValueError(f"method not supported: {method}")
    return HOPS if weight is None else weight


def shortest_path(G: Any, source: Any, target: Any, weight: Any, method: str) -> Any:
    measure = _measure(weight, method)
    if source is None and target is None:
        if weight is None:
            return all_pairs_shortest_path(G, None)
        if method == DIJKSTRA:
            return all_pairs_dijkstra_path(G, None, weight)
        return all_pairs_bellman_ford_path(G, weight)
    if source is None:
        return _reversed_paths(_to(G, target, None, measure, method))
    if target is None:
        return _from(G, source, None, measure, method).paths()
    if weight is None or method == DIJKSTRA:
        _ends(G, source, target)
    return _between(G, source, target, measure, method)[1]


def shortest_path_length(G: Any, source: Any, target: Any, weight: Any, method: str) -> Any:
    measure = _measure(weight, method)
    if source is None and target is None:
        if weight is None:
            return all_pairs_shortest_path_length(G, None)
        if method == DIJKSTRA:
            return all_pairs_dijkstra_path_length(G, None, weight)
        return all_pairs_bellman_ford_path_length(G, weight)
    if source is None:
        return _to(G, target, None, measure, method).lengths()
    if target is None:
        return _from(G, source, None, measure, method).lengths()
    if weight is None:
        _ends(G, source, target)
    return _between(G, source, target, measure, method)[0]
