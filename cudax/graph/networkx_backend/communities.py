"""Communities, and the layout that draws them apart."""

from __future__ import annotations

from typing import Any

import networkx as nx

from clcuda.cudax import graph as cg
from clcuda.cudax.graph.networkx_backend.graphs import (
    ByNode,
    converted,
    translated,
    without_parallel_edges,
)


def label_propagation_communities(G: Any) -> Any:
    return dict(enumerate(cg.label_propagation(without_parallel_edges(G)).groups())).values()


def _check_level(max_level: int | None) -> None:
    if max_level is not None and max_level <= 0:
        raise ValueError("max_level argument must be a positive integer or None")


def _drawn(seed: Any) -> int:
    return int(nx.utils.create_py_random_state(seed).randrange(0, 2**31))


def louvain_communities(
    G: Any, weight: Any, resolution: float, threshold: float, max_level: int | None, seed: Any
) -> list[set[Any]]:
    if seed not in (None, nx.utils.create_py_random_state(None)):
        raise NotImplementedError("a seed stands for a partition that only NetworkX can find")
    _check_level(max_level)
    with translated():
        graph = converted(G, weight)
        return cg.louvain(graph, True, resolution, threshold, max_level, _drawn(seed)).groups()


def leiden_communities(
    G: Any, weight: Any, resolution: float, max_level: int | None, seed: Any
) -> list[set[Any]]:
    _check_level(max_level)
    with translated():
        return cg.leiden(converted(G, weight), True, resolution, max_level, _drawn(seed)).groups()


def forceatlas2_layout(
    G: Any,
    pos: ByNode | None,
    max_iter: int,
    jitter_tolerance: float,
    scaling_ratio: float,
    gravity: float,
    distributed_action: bool,
    strong_gravity: bool,
    weight: Any,
    linlog: bool,
    seed: Any,
    store_pos_as: Any = None,
) -> ByNode:
    with translated():
        layout = cg.forceatlas2_layout(
            converted(G, weight),
            pos and {node: place for node, place in pos.items() if node in G},
            max_iter=max_iter,
            jitter_tolerance=jitter_tolerance,
            scaling_ratio=scaling_ratio,
            gravity=gravity,
            distributed_action=distributed_action,
            strong_gravity=strong_gravity,
            weight=True,
            linlog=linlog,
            seed=int.from_bytes(nx.utils.create_random_state(seed).bytes(8)),
        )
    places = dict(zip(G, layout.array.copy(), strict=True))
    if store_pos_as is not None:
        nx.set_node_attributes(G, places, store_pos_as)
    return places
