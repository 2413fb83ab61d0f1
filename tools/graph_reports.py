"""Turns each kind of graph result into columns: all of it for a file, and a ranking to show."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from clcuda.cudax import graph as cg
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.tables import Columns


class Report(NamedTuple):
    """`rows` is the whole result, in which None and infinity mean that there is no value."""

    title: str
    engine: str
    summary: list[str]
    rows: Columns
    ranking: Columns  # the most interesting first; the last column is what is plotted
    is_histogram: bool = False
    drawn: cg.Graph | None = None  # the graph that `rows` lays out


def report(algorithm: str, graph: cg.Graph, result: Any, options: dict[str, Any]) -> Report:
    if isinstance(result, cg.Paths):
        return _paths(algorithm, result)
    if isinstance(result, cg.Partition):
        return _groups(algorithm, graph, result, options.get("weight", True))
    if isinstance(result, cg.Walks):
        return _walks(algorithm, result)
    if isinstance(result, cg.Layout):
        return _layout(graph, result, options)
    if isinstance(result, cg.Graph):
        return _part(algorithm, result)
    rows: Columns = {}
    if algorithm == "hits":
        rows, result = result[0]._columns(), result[1]
    rows |= result._columns()
    summary = [f"{len(result):,} edges"] if isinstance(result, cg.EdgeValues) else []
    if algorithm == "triangles":
        summary = [f"{result.array.sum() // 3:,} triangles"]
    elif algorithm == "clustering" and len(graph):
        summary = [f"mean clustering {result.array.mean():.6g}"]
    return Report(algorithm, result.engine, summary, rows, _in_order(rows, -result.array))


def _in_order(columns: Columns, keys: Array) -> Columns:
    order = keys.argsort(kind="stable")
    return {name: column[order] for name, column in columns.items()}


def _paths(algorithm: str, paths: cg.Paths) -> Report:
    distances, reached = paths.distances.array, np.isfinite(paths.distances.array)
    summary = (
        f"reached {reached.sum():,} of {len(distances):,} vertices, "
        f"the farthest at {distances[reached].max():.6g}"
    )
    rows = {
        "vertex": paths.vertices,
        "distance": np.fromiter(paths.distances.values(), object, len(distances)),
        "predecessor": np.fromiter(paths.predecessors.values(), object, len(distances)),
    }
    shown = {name: rows[name][reached] for name in ("vertex", "predecessor", "distance")}
    ranking = _in_order(shown, distances[reached])
    return Report(algorithm, paths.engine, [summary], rows, ranking, is_histogram=True)


def _groups(algorithm: str, graph: cg.Graph, groups: cg.Partition, weight: bool) -> Report:
    name, sizes = groups.name, groups.sizes()
    plural = "components" if name == "component" else "communities"
    summary = [f"{len(sizes):,} {name if len(sizes) == 1 else plural}"]
    weights = graph.csr()[2]
    if (
        algorithm in ("louvain", "leiden")
        and graph.num_edges
        and (weights is None or weights.any())
    ):
        summary[0] += f", modularity {cg.modularity(graph, groups, weight):.4f}"
    firsts = np.sort(np.unique(groups._numbers, return_index=True)[1])
    shown = {"first vertex": graph.vertices[firsts], name: groups.array[firsts], "size": sizes}
    return Report(algorithm, groups.engine, summary, groups._columns(), _in_order(shown, -sizes))


def _layout(graph: cg.Graph, layout: cg.Layout, options: dict[str, Any]) -> Report:
    weight = options.get("weight", False)
    communities = cg.leiden(graph, weight, seed=options.get("seed"))
    found = _groups("leiden", graph, communities, weight)
    rows = layout._columns() | found.rows
    return Report("layout", layout.engine, found.summary, rows, found.ranking, drawn=graph)


def _part(algorithm: str, part: cg.Graph) -> Report:
    rows = part._columns()
    weights = rows.setdefault("weight", np.ones(part.num_edges))
    summary = (
        f"{len(part):,} vertices, {len(weights):,} edges, weight {weights.sum(dtype=float):.6g}"
    )
    return Report(algorithm, str(part.engine), [summary], rows, _in_order(rows, -weights))


def _walks(algorithm: str, walks: cg.Walks) -> Report:
    visits = np.bincount(walks.array[walks.array >= 0], minlength=len(walks.vertices))
    ranking = _in_order({"vertex": walks.vertices, "visits": visits}, -visits)
    return Report(algorithm, walks.engine, [f"{len(walks):,} walks"], walks._columns(), ranking)
