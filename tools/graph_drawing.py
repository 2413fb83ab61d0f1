"""Draws a graph that has been laid out, with a colour for each community."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clcuda.cudax.graph import Graph
from clcuda.cudax.graph.tables import Columns

_MOST_EDGES = 100_000
_MOST_SHAPES = 5_000  # more are drawn as an image, even in an SVG or PDF file
_GREY = (0.6, 0.6, 0.6)


def draw(graph: Graph, rows: Columns, labels: int, shown: Callable[[Any], str]) -> Any:
    """A figure. In each of the `labels` largest communities, the vertex of most edges is named."""
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure
    from matplotlib.patheffects import withStroke

    figure = Figure(figsize=(9, 9), layout="constrained")
    axes: Any = figure.subplots()
    axes.set_axis_off()
    if not len(graph):
        return figure
    places, communities = np.stack([rows["x"], rows["y"]], axis=1), rows["community"]
    by_size = (-np.bincount(communities)).argsort(kind="stable")
    pairs = colormaps["tab20"](np.arange(20))[:, :3]
    hues = [colour for colour in (*pairs[::2], *pairs[1::2]) if np.ptp(colour) > 0]
    colours = np.array(hues)[by_size.argsort() % len(hues)][communities]
    colours[np.bincount(communities)[communities] == 1] = _GREY

    ends = np.stack(graph._edge_entries()[:2], axis=1)
    ends = ends[np.random.default_rng(0).permutation(len(ends))[:_MOST_EDGES]]
    is_inner = communities[ends[:, 0]] == communities[ends[:, 1]]
    faintness = float(np.clip(30 / np.sqrt(len(ends) + 1), 0.08, 0.6))
    lines = LineCollection(
        list(places[ends]),
        colors=np.where(is_inner[:, None], colours[ends[:, 0]], _GREY),
        linewidths=0.3 + faintness,
        alpha=faintness,
        zorder=1,
        rasterized=len(ends) > _MOST_SHAPES,
    )
    axes.add_collection(lines)

    degrees = graph.degrees().array
    order = degrees.argsort(kind="stable")
    typical = float(np.clip(20_000 / len(graph), 0.5, 80))
    areas = typical * np.sqrt((degrees + 1) / (degrees.mean() + 1))
    style = {"linewidths": 0, "zorder": 2, "rasterized": len(graph) > _MOST_SHAPES}
    axes.scatter(*places[order].T, s=areas[order], c=colours[order], **style)

    halo = [withStroke(linewidth=2.5, foreground="white")]
    for community in by_size[: min(labels, len(hues))]:
        hub = order[communities[order] == community][-1]
        name = shown(graph.vertices.item(hub))
        axes.text(*places[hub], name, path_effects=halo, parse_math=False, usetex=False, fontsize=9)
    axes.set_aspect("equal", adjustable="datalim")
    return figure
