"""Run a graph algorithm on a file: an edge list, or one of the usual graph formats."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clcuda.cudax.graph import Graph

# Each algorithm's function, and the flags that it takes.
_ALGORITHMS = {
    "pagerank": ("pagerank", "alpha personalization max_iter tol iterations weight"),
    "katz": ("katz_centrality", "alpha max_iter tol weight"),
    "eigenvector": ("eigenvector_centrality", "max_iter tol weight"),
    "hits": ("hits", "max_iter tol weight"),
    "betweenness": ("betweenness_centrality", "k seed weight"),
    "edge-betweenness": ("edge_betweenness_centrality", "k seed weight"),
    "bfs": ("bfs", "source depth_limit"),
    "sssp": ("sssp", "source cutoff weight"),
    "wcc": ("weakly_connected_components", ""),
    "scc": ("strongly_connected_components", ""),
    "louvain": ("louvain", "resolution seed weight"),
    "leiden": ("leiden", "resolution seed weight"),
    "label-propagation": ("label_propagation", "iterations"),
    "triangles": ("triangles", ""),
    "clustering": ("clustering", "weight"),
    "core-number": ("core_number", ""),
    "k-core": ("k_core", "k"),
    "k-truss": ("k_truss", "k"),
    "jaccard": ("jaccard_coefficient", ""),
    "sorensen": ("sorensen_coefficient", ""),
    "overlap": ("overlap_coefficient", ""),
    "mst": ("minimum_spanning_tree", "weight"),
    "ego": ("ego_graph", "source radius weight"),
    "random-walks": ("random_walks", "source length p q seed weight"),
    "layout": ("forceatlas2_layout", "max_iter seed weight"),
}
_REQUIRED = {"bfs": "source", "sssp": "source", "ego": "source", "k-truss": "k"}
_PARAMETERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "source": (str, "the vertex to start from"),
    "alpha": (float, "the damping factor"),
    "max_iter": (int, "the most iterations"),
    "tol": (float, "stop at this mean change, not at a total error of 1e-4"),
    "iterations": (int, "take exactly this many steps"),
    "k": (int, "the core's or truss's order, or how many sources to sample"),
    "seed": (int, "makes the result repeatable"),
    "resolution": (float, "higher gives smaller communities"),
    "depth_limit": (int, "the most edges in a path"),
    "cutoff": (float, "the most weight in a path"),
    "radius": (float, "the most edges in a path, or with --weighted, the most weight"),
    "length": (int, "the steps in a walk"),
    "p": (float, "node2vec's: higher makes a step back rarer"),
    "q": (float, "node2vec's: higher makes a step outward rarer"),
}
_READING = {
    "format": "edgelist, adjacency, graphml, gexf, gml, pajek, dimacs, mtx, metis or parquet",
    "sep": "what separates columns; \\t is a tab",
    "comments": "what starts a comment",
    "decimal": "the decimal mark",
    "encoding": "such as cp1252",
    "ids": "int or str",
    "vertices": "a file that lists the vertices, or a range such as 1..100",
    "duplicates": "which weight a repeated edge keeps: last, first, min, max, sum, or error",
    "self_loops": "keep, drop or error",
}
# Under the usual gravity, small components drift so far that the largest shrinks to a dot.
_HOLDING_TOGETHER = {"strong_gravity": True, "gravity": 0.2}
_COLUMNS = ("source", "target", "weight")
_SPELLINGS = {
    "header=True": "--header",
    "header=False": "--no-header",
    "directed=True": "--directed",
    "directed=False": "--undirected",
    "weight=False": "--no-weights",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    names = ", ".join(_ALGORITHMS)
    add("algorithm", type=_algorithm, choices=_ALGORITHMS, metavar="ALGORITHM", help=names)
    add("file", type=Path, metavar="FILE")
    add("--top", type=int, default=10, metavar="K", help="how many rows to show (10)")
    add("-o", "--output", type=Path, help="write every row to a .csv or .json file")
    add(
        "--plot",
        type=Path,
        nargs="?",
        const=True,
        help="draw a chart, or the layout (ALGORITHM.png)",
    )
    add("--engine", choices=("auto", "cugraph", "kernels"), default="auto")
    add("-q", "--quiet", action="store_true", help="show no progress")

    add = parser.add_argument_group("the algorithm").add_argument
    for name, (kind, meaning) in _PARAMETERS.items():
        add(*["-k"] * (name == "k"), _flag(name), type=kind, help=f"{meaning} ({_users(name)})")
    add("--personalization", nargs="+", metavar="ID", help="the vertices to jump to (pagerank)")
    add("--weighted", dest="weight", action="store_const", const=True, help="use the weights")
    add("--unweighted", dest="weight", action="store_const", const=False, help="ignore them")

    add = parser.add_argument_group("the file; what is left out is worked out").add_argument
    add("--directed", action="store_const", const=True)
    add("--undirected", dest="directed", action="store_const", const=False)
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--skip-rows", type=int, metavar="N", help="lines to pass over first")
    for role in _COLUMNS:
        add(f"--{role}-column", type=_column, metavar="COLUMN", help="a name, or a number from 0")
    add("--no-weights", dest="weight_column", action="store_const", const=False, help="read none")
    for name, meaning in _READING.items():
        add(_flag(name), help=meaning)


def _algorithm(text: str) -> str:
    """The short name, given that or the function's."""
    short = {function: name for name, (function, _) in _ALGORITHMS.items()}
    return short.get(text.lower().replace("-", "_"), text.lower().replace("_", "-"))


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _users(parameter: str) -> str:
    return ", ".join(name for name, (_, own) in _ALGORITHMS.items() if parameter in own.split())


def run(args: argparse.Namespace) -> int:
    from clcuda.cudax import graph as cg
    from clcuda.tools import graph_output, graph_progress, graph_reports

    options = _options(args)
    chart = Path(f"{args.algorithm}.png") if args.plot is True else args.plot
    graph_output.check_destinations(args.file, args.output, chart)
    with graph_progress.shown(not args.quiet) as reading:
        graph = _read(args, reading)
        _complete(args.algorithm, graph, options)
        start = time.perf_counter()
        try:
            function = getattr(cg, _ALGORITHMS[args.algorithm][0])
            result = function(graph, **options, engine=args.engine)
        except (cg.ConvergenceError, cg.EngineError, NotImplementedError) as error:
            raise ValueError(str(error).replace("max_iter or tol", "--max-iter or --tol")) from None
        seconds = time.perf_counter() - start
        report = graph_reports.report(args.algorithm, graph, result, options)
    # Files come first, so that a closed pipe costs nothing.
    if args.output:
        graph_output.save(report, args.output)
    if chart:
        graph_output.plot(report, args.top, chart)
    kind = ("directed" if graph.directed else "undirected") + ", weighted" * graph.weighted
    lines = [
        f"{args.file.name}: {graph.num_vertices:,} vertices, {graph.num_edges:,} edges, {kind}",
        f"{args.algorithm} took {seconds:.2f} s on the {report.engine} engine",
        *report.summary,
        *graph_output.table(report, args.top),
        *(f"wrote {path}" for path in (args.output, chart) if path),
    ]
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
    return 0


def _options(args: argparse.Namespace) -> dict[str, Any]:
    names = *_PARAMETERS, "personalization", "weight"
    options = {name: value for name in names if (value := getattr(args, name)) is not None}
    for name in options.keys() - _ALGORITHMS[args.algorithm][1].split():
        flag = "--weighted or --unweighted" if name == "weight" else _flag(name)
        raise ValueError(f"{args.algorithm} takes no {flag}; that is for {_users(name)}")
    if (needed := _REQUIRED.get(args.algorithm)) and needed not in options:
        raise ValueError(f"{args.algorithm} needs {_flag(needed)}: {_PARAMETERS[needed][1]}")
    if args.top < 0:
        raise ValueError(f"--top must not be negative, but is {args.top}")
    return options


def _read(args: argparse.Namespace, progress: Callable[[int, int], None]) -> Graph:
    from clcuda.cudax.graph import read

    given = {name: getattr(args, name) for name in (*_READING, "header", "skip_rows", "directed")}
    given |= {role: getattr(args, f"{role}_column") for role in _COLUMNS}
    given["sep"] = "\t" if args.sep in ("\\t", "tab") else args.sep
    if span := re.fullmatch(r"(\d+)\.\.(\d+)", args.vertices or ""):
        given["vertices"] = range(int(span[1]), int(span[2]) + 1)
    try:
        options = {name: value for name, value in given.items() if value is not None}
        graph = read(args.file, progress=progress, **options)
    except ValueError as error:
        raise ValueError(_with_flags(str(error))) from None
    if args.weight and not graph.weighted:
        raise ValueError(f"--weighted was given, but {args.file} has no weights")
    return graph


def _with_flags(message: str) -> str:
    """A reader's message, with its options as this command spells them."""

    def flag(match: re.Match[str]) -> str:
        name = match[1] + "_column" * (match[1] in _COLUMNS)
        return _flag(name) + " " * bool(re.match(r"""[\w'"]""", match.string[match.end() :]))

    for option, spelling in _SPELLINGS.items():
        message = message.replace(option, spelling)
    message = re.sub(r"=range\(1, (\d+)\)", lambda stop: f"=1..{int(stop[1]) - 1}", message)
    return re.sub(rf"(?<=[ (])({'|'.join([*_READING, *_COLUMNS, 'skip_rows'])})=", flag, message)


def _complete(algorithm: str, graph: Graph, options: dict[str, Any]) -> None:
    """Completes the options that need the graph."""
    import numpy as np

    from clcuda.cudax.graph import weakly_connected_components

    def vertex(text: str) -> str | int:
        return int(text) if text not in graph and re.fullmatch(r"[-+]?\d+", text) else text

    if "personalization" in options:
        options["personalization"] = {vertex(text): 1 for text in options["personalization"]}
    if "source" in options and algorithm == "random-walks":
        options["sources"] = [vertex(options.pop("source"))]
    elif "source" in options:
        options["center" if algorithm == "ego" else "source"] = vertex(options.pop("source"))
    if algorithm in ("jaccard", "sorensen", "overlap"):
        options["ebunch"] = np.stack(graph.edges()[:2], axis=1)
    if algorithm == "layout" and len(weakly_connected_components(graph).sizes()) > 1:
        options |= _HOLDING_TOGETHER
