"""Which calls to take when NetworkX offers them, the user not having named the backend.

We take a call that repays loading the kernels, which a process does once, and reading the graph,
which every call does. benchmarks/networkx_backend.py times each function where we begin to take it.
"""

from __future__ import annotations

from collections.abc import Callable, Sized
from itertools import islice
from typing import Any

from clcuda.cudax.graph.networkx_backend.signatures import arguments

Given = dict[str, Any]

_FEWEST_NODES = 200
_SPARSE_EDGES_A_NODE = 5
_SOURCES_TRIED = 4


def _count(G: Any) -> int:
    """About the graph's edges."""
    return sum(map(len, G._adj.values())) // (1 if G.is_directed() else 2)


def _edges(given: Given, dense_share: float = 1 / 8) -> int:
    """0 for a call about some nodes only. A dense graph's edges count less, as they cost less."""
    if given.get("nodes") is not None or given.get("nodelist") is not None:
        return 0
    edges = _count(given["G"])
    sparse = min(edges, _SPARSE_EDGES_A_NODE * len(given["G"]))
    return sparse + int(dense_share * (edges - sparse))


def _reaches(G: Any, source: Any, count: int) -> bool:
    seen, queue = {source}, [source]
    for node in queue:
        if len(seen) >= count:
            return True
        queue += (fresh := [other for other in G._adj[node] if other not in seen])
        seen.update(fresh)
    return False


def _edges_from_one(given: Given) -> int:
    """NetworkX looks only at what a search reaches, so a search that may end early stays there."""
    G, source = given["G"], given["source"]
    if given.get("target") is not None or given.get("cutoff") is not None or source not in G:
        return 0
    return _edges(given, 0) if _reaches(G, source, len(G) // 20) else 0


def _edges_from_each(given: Given) -> int:
    G = given["G"]
    if given.get("cutoff") is not None:
        return 0
    tried = islice(G, 0, None, len(G) // _SOURCES_TRIED)
    wide = sum(_reaches(G, source, len(G) // 2) for source in tried)
    sources = len(G) if given.get("k") is None else given["k"]
    is_wide = isinstance(sources, int) and wide > _SOURCES_TRIED / 2
    return sources * _edges(given) if is_wide else 0


def _edges_from_several(given: Given) -> int:
    """A few sources do not repay reading the graph."""
    k = given.get("k")
    return 0 if isinstance(k, int) and k < 4 else _edges_from_each(given)


def _pairs(given: Given) -> int:
    G, ebunch = given["G"], given["ebunch"]
    if ebunch is None:
        return len(G) * (len(G) - 1) // 2 - 2 * _count(G)
    return len(ebunch) - _count(G) // 4 if isinstance(ebunch, Sized) else 0


_RULES: dict[Callable[[Given], int], dict[int, str]] = {
    _edges: {
        30_000: "louvain_communities",
        80_000: "eigenvector_centrality katz_centrality overall_reciprocity",
        150_000: "average_clustering clustering k_truss label_propagation_communities transitivity",
        250_000: "adjacency_matrix hits pagerank to_scipy_sparse_array",
        450_000: "core_number triangles",
    },
    _edges_from_one: {
        300_000: """
            single_source_bellman_ford single_source_bellman_ford_path
            single_source_bellman_ford_path_length""",
    },
    _edges_from_each: {
        1_500_000: """
            all_pairs_bellman_ford_path all_pairs_bellman_ford_path_length all_pairs_dijkstra
            all_pairs_dijkstra_path all_pairs_dijkstra_path_length""",
    },
    _edges_from_several: {1_500_000: "betweenness_centrality edge_betweenness_centrality"},
    _pairs: {300_000: "jaccard_coefficient"},
}
LEAST_WORK = {
    name: (measure, least)
    for measure, rules in _RULES.items()
    for least, names in rules.items()
    for name in names.split()
}


def should_run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
    """True, or the reason why not. NetworkX still calls us for what it does not have itself."""
    if name not in LEAST_WORK:
        return "clcuda runs this function only where the call names it"
    if len(args[0] if args else kwargs["G"]) >= _FEWEST_NODES:
        measure, least = LEAST_WORK[name]
        if measure(arguments(name, args, kwargs)) >= least:
            return True
    return "NetworkX is faster for so little work"
