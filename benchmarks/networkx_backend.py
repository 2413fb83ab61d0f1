"""Times the NetworkX backend's first call in a fresh process, beside NetworkX.

Each function is timed on the smallest graph on which the backend takes it unasked. The status is 1
if a target is missed. docs/networkx.md has the method.
"""

import argparse
import collections
import gc
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import networkx as nx

from benchmarks.places import ROOT
from benchmarks.report import Report, Table, Target, hardware, with_figures
from clcuda.cudax.graph.networkx_backend.dispatch import LEAST_WORK, should_run
from clcuda.cudax.graph.networkx_backend.signatures import original

PAGE = ROOT / "docs" / "networkx.md"
DIRECTED = ("overall_reciprocity",)
EDGES_A_NODE, MANY_NODES = 5, 100_000


def options_of(name):
    if name.startswith("single_source"):
        return {"source": 0}
    return {"katz_centrality": {"alpha": 0.01}, "k_truss": {"k": 3}}.get(name, {})


def grown(name, nodes):
    """A graph of so many nodes, or else grown by a twentieth until the backend takes the call."""
    draw, G = random.Random(1).random, nx.DiGraph() if name in DIRECTED else nx.Graph()
    G.add_node(0)
    while len(G) < nodes if nodes else should_run(name, (G,), options_of(name)) is not True:
        for v in range(len(G), nodes or len(G) + len(G) // 20 + 1):
            for _ in range(EDGES_A_NODE):
                u, weight = int(draw() * v), 1 + int(draw() * 9)
                G.add_edge(*((u, v) if draw() < 0.5 else (v, u)), weight=weight)
    return G


def seconds(name, G, backend):
    options = options_of(name)
    start = time.perf_counter()
    if backend == "clcuda":
        should_run(name, (G,), options)
    result = original(name)(G, **options, backend=backend)
    if isinstance(result, Iterator):
        collections.deque(result, 0)
    return time.perf_counter() - start


def race(name, nodes):
    """Ours goes first, so that it alone pays for importing NumPy."""
    gc.disable()
    G = grown(name, nodes)
    gc.collect()
    gc.enable()
    times = [seconds(name, G, backend) for backend in ("clcuda", "networkx")]
    print(json.dumps([len(G), G.number_of_edges(), *times]), flush=True)
    os._exit(0)  # without freeing the graph, which takes long


def compile_kernels(names):
    for name in names:
        seconds(name, grown(name, 200), "clcuda")


def in_fresh_process(call, **environment):
    code = f"from benchmarks.networkx_backend import *; {call}"
    environment = {**os.environ, "CLCUDA_DEVICE": "cpu", **environment}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment)


def measure(names):
    table = Table(["Function", "Nodes", "Edges", "clcuda, s", "NetworkX, s", "Times as fast"])

    def speed(label, name, nodes=None, **environment):
        found = in_fresh_process(f"race({name!r}, {nodes})", **environment)
        nodes, edges, ours, theirs = json.loads(found)
        table.announce([label, f"{nodes:,}", f"{edges:,}", ours, theirs, theirs / ours])
        return theirs / ours

    in_fresh_process(f"compile_kernels({[*names, 'pagerank']})")
    large = speed("`pagerank`, large", "pagerank", MANY_NODES)
    with tempfile.TemporaryDirectory() as empty:
        speed("the same, with nothing compiled yet", "pagerank", MANY_NODES, CLCUDA_CACHE_DIR=empty)
    least = min(speed(f"`{name}`", name) for name in names)
    targets = [
        Target(f"PageRank's first call at {MANY_NODES:,} nodes, times as fast", large, least=2),
        Target("the slowest function where it is first taken, times as fast", least, least=1),
    ]
    return Report([table], targets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", nargs="+", choices=LEAST_WORK, metavar="NAME")
    parser.add_argument("--update-docs", action="store_true", help=f"write docs/{PAGE.name}")
    options = parser.parse_args()
    if options.update_docs and options.functions:
        parser.error("--update-docs needs every function")
    report = measure(options.functions or sorted(LEAST_WORK))
    text = f"{report.markdown()}\n\nMeasured with NetworkX {nx.__version__} on {hardware()}."
    print(text)
    if options.update_docs:
        PAGE.write_text(with_figures(PAGE.read_text("utf-8"), "networkx", text), "utf-8")
    return bool(report.misses)


if __name__ == "__main__":
    sys.exit(main())
