"""A graph as a SciPy or NumPy matrix."""

from __future__ import annotations

from typing import Any

import networkx as nx
import numpy as np

from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.networkx_backend.graphs import read


def _entries(G: Any, rows: Any, columns: Any, weight: Any) -> tuple[Array, tuple[Array, Array]]:
    """The weights of the edges from the nodes `rows` to `columns`, and where each belongs."""
    adjacency, kinds = read(G, weight)
    if bool in kinds:
        raise NotImplementedError("clcuda makes no matrix of weights that are truth values")
    ends, values = (adjacency.rows(), adjacency.neighbours), adjacency.values
    if rows is not G or columns is not G:
        i, j = (_places(G, nodes)[end] for nodes, end in zip((rows, columns), ends, strict=True))
        kept = np.flatnonzero((i >= 0) & (j >= 0))
        ends, values = (i[kept], j[kept]), values and [values[at] for at in kept.tolist()]
    if not len(ends[0]):
        return np.zeros(0), ends
    return np.ones(len(ends[0]), int) if values is None else np.array(values), ends


def _places(G: Any, nodes: Any) -> Array:
    """Where each node of the graph is among `nodes`, or -1."""
    places = {node: at for at, node in enumerate(nodes)}
    return np.fromiter((places.get(node, -1) for node in G), np.int64, len(G))


def _listed(G: Any, nodelist: Any) -> Any:
    if nodelist is None:
        return G
    for node in (node for node in nodelist if node not in G):
        raise nx.NetworkXError(f"Node {node} in nodelist is not in G")
    if len(set(nodelist)) < len(nodelist):
        raise nx.NetworkXError("nodelist contains duplicates.")
    return nodelist


def _sparse(G: Any, rows: Any, columns: Any, dtype: Any, weight: Any, format: str) -> Any:
    from scipy import sparse

    values, ends = _entries(G, rows, columns, weight)
    if dtype is not None and len(values) and np.dtype(dtype).kind in "iu":
        bounds = np.iinfo(dtype)
        if not bounds.min <= values.min() <= values.max() <= bounds.max:
            raise NotImplementedError(f"a weight does not fit {np.dtype(dtype)}")
    places = tuple(end.astype(np.int64) for end in ends)
    matrix = sparse.coo_array((values, places), shape=(len(rows), len(columns)), dtype=dtype)
    try:
        return matrix.asformat(format)
    except ValueError as error:
        raise nx.NetworkXError(f"Unknown sparse matrix format: {format}") from error


def to_scipy_sparse_array(G: Any, nodelist: Any, dtype: Any, weight: Any, format: str) -> Any:
    if not len(G):
        raise nx.NetworkXError("Graph has no nodes or edges")
    if not len(nodes := _listed(G, nodelist)):
        raise nx.NetworkXError("nodelist has no nodes")
    return _sparse(G, nodes, nodes, dtype, weight, format)


def adjacency_matrix(G: Any, nodelist: Any, dtype: Any, weight: Any) -> Any:
    return to_scipy_sparse_array(G, nodelist, dtype, weight, "csr")


def tournament_matrix(G: Any) -> Any:
    wins = adjacency_matrix(G, None, None, "weight")
    return wins - wins.T


def biadjacency_matrix(
    G: Any, row_order: Any, column_order: Any, dtype: Any, weight: Any, format: str
) -> Any:
    if not len(row_order):
        raise nx.NetworkXError("row_order is empty list")
    if column_order is None:
        column_order = list(set(G) - set(row_order))
    for name, nodes in ("row_order", row_order), ("column_order", column_order):
        if len(set(nodes)) < len(nodes):
            raise nx.NetworkXError(f"Ambiguous ordering: `{name}` contained duplicates.")
    return _sparse(G, row_order, column_order, dtype, weight, format)


def to_numpy_array(
    G: Any, nodelist: Any, dtype: Any, order: Any, weight: Any, nonedge: Any
) -> Array:
    if np.dtype(dtype).kind not in "biufc" or G.is_multigraph():
        raise NotImplementedError("clcuda makes arrays of numbers, from graphs of single edges")
    if nodelist is not None and (missing := {node for node in nodelist if node not in G}):
        raise nx.NetworkXError(f"Nodes {missing} in nodelist is not in G")
    nodes = _listed(G, nodelist)
    values, places = _entries(G, nodes, nodes, weight)
    matrix: Array = np.full((len(nodes), len(nodes)), nonedge, dtype, order)
    matrix[places] = values.tolist()  # so that NumPy refuses an integer that does not fit
    return matrix
