"""Graph analytics on the CPU device beside NetworKit, igraph and SciPy, in one run.

    python benchmarks/graphs.py [--scale 18] [--graphs rmat grid] [--only bfs sssp] [--update-docs]

Each time is the best of several, with the graph already built. Every library's result is checked.
The status is 1 if a result is wrong or, in a whole run, a target is missed.
"""

import argparse
import importlib
import math
import sys
import time
from pathlib import Path
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import clcuda.api as cu

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))

from benchmarks.graph_libraries import ALPHA, ITERATIONS, PEERS, with_clcuda  # noqa: E402
from benchmarks.report import Report, Table, Target, hardware, with_figures  # noqa: E402

TARGET_SCALE = 18
EDGE_FACTOR = 16
SOURCES, PAIRS = 8, 20_000
COMMUNITIES = ["louvain", "leiden"]
ALGORITHMS = [
    *["pagerank", "bfs", "sssp", "components", "clustering", "core number", "spanning tree"],
    *["betweenness", "edge betweenness", "jaccard", "subgraph", *COMMUNITIES],
]
ENOUGH = 1.5  # seconds of a library's runs, after which it is not run again


class Problem(NamedTuple):
    """A simple undirected graph, with each edge once. Paths by weight and trees use the weights."""

    n: int
    src: np.ndarray
    dst: np.ndarray
    weights: np.ndarray
    source: int
    sample: list  # the sources of betweenness, as seed 0 draws them
    pairs: np.ndarray
    half: np.ndarray


def problem(n, src, dst, random):
    keys = np.sort((np.minimum(src, dst) * n + np.maximum(src, dst))[src != dst])
    src, dst = np.divmod(keys[np.diff(keys, prepend=-1) > 0], n)
    weights, source = random.uniform(0.001, 1, len(src)), int(np.bincount(src).argmax())
    edges, half = random.integers(len(src), size=PAIRS), np.flatnonzero(random.random(n) < 0.5)
    pairs = np.stack([src[edges], dst[edges]], axis=1)
    return Problem(n, src, dst, weights, source, Random(0).sample(range(n), SOURCES), pairs, half)


def rmat(scale, random):
    """Graph500's parameters, with the vertices shuffled."""
    n = 1 << scale
    src, dst = np.zeros((2, EDGE_FACTOR * n), np.int64)
    for _ in range(scale):
        quadrant = np.searchsorted([0.57, 0.76, 0.95], random.random(len(src)))
        src, dst = src << 1 | quadrant >> 1, dst << 1 | quadrant & 1
    shuffled = random.permutation(n)
    return problem(n, shuffled[src], shuffled[dst], random)


def grid(scale, random):
    """Like roads: a grid that lacks a tenth of its edges, and has a few diagonals."""
    cells = np.arange(1 << scale).reshape(1 << scale // 2, -1)
    kinds = [
        (cells[:, :-1], cells[:, 1:], 0.9),
        (cells[:-1], cells[1:], 0.9),
        (cells[:-1, :-1], cells[1:, 1:], 0.05),
    ]
    ends = [np.stack([a, b])[:, random.random(a.shape) < share] for a, b, share in kinds]
    return problem(cells.size, *np.concatenate(ends, axis=1), random)


def social(scale, random):
    """Degrees and communities' sizes follow power laws. A fifth of the edges may lead anywhere."""
    n = 1 << scale
    shares = np.append(0, np.cumsum(np.minimum(random.pareto(1.5, n) + 1, math.sqrt(n))))
    bounds = np.append(0, np.cumsum(np.minimum(32 * (random.pareto(1, n) + 1), n / 32).astype(int)))
    src = shares.searchsorted(np.sort(random.uniform(0, shares[-1], EDGE_FACTOR // 2 * n))) - 1
    community, anywhere = bounds.searchsorted(src, "right"), random.random(len(src)) < 0.2
    low = np.where(anywhere, 0, bounds[community - 1])
    high = np.where(anywhere, n, np.minimum(bounds[community], n))
    dst = shares.searchsorted(random.uniform(shares[low], shares[high]), "right") - 1
    shuffled = random.permutation(n)
    return problem(n, shuffled[src], shuffled[dst], random)


GRAPHS = {"rmat": rmat, "grid": grid, "social": social}


def agrees(algorithm, peer, ours, theirs):
    if algorithm == "components":
        pairs = np.unique(ours.astype(np.int64) << 32 | theirs.astype(np.int64))
        return len(pairs) == len(np.unique(ours)) == len(np.unique(theirs))
    if algorithm == "pagerank" and peer != "scipy":  # they reach the same limit by other steps
        return np.abs(ours - theirs).sum() < ALPHA**ITERATIONS / 10
    return np.allclose(ours, theirs, rtol=1e-9, atol=0)


def modularity(p, labels):
    """Computed here, so that no library marks its own work."""
    starts, ends = labels[p.src].astype(np.int64), labels[p.dst].astype(np.int64)
    shares = np.bincount(np.concatenate([starts, ends])) / (2 * len(starts))
    return (starts == ends).mean() - (shares**2).sum()


def timed(run):
    time.sleep(0.03)  # until the last library's threads have stopped spinning
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def measure(entries, repeats):
    """The times and the result of each library. They take turns, to share any disturbance."""
    times, results = {name: [] for name in entries}, {}
    for turn in range(repeats):
        for name, (run, as_array) in entries.items():
            if sum(times[name]) < ENOUGH or (name == "clcuda" and turn < 2):
                seconds, result = timed(run)
                times[name].append(seconds)
                if turn == 0:
                    results[name] = np.array(as_array(result))
    return times, results


def compare(name, p, peers, args, report):
    """Adds a table and the targets for one graph."""
    libraries = {"clcuda": with_clcuda(p)} | {peer: PEERS[peer](p) for peer in peers}
    table = Table([f"{name}, ms", *libraries, "fastest other ÷ ours"])
    speedups, notes = {}, [f"`{name}` has {p.n:,} vertices and {len(p.src):,} edges."]
    for algorithm in args.only:
        entries = {key: own[algorithm] for key, own in libraries.items() if algorithm in own}
        times, results = measure(entries, args.repeats)
        best, ours = {key: 1e3 * min(own) for key, own in times.items()}, results.pop("clcuda")
        if results:
            speedups[algorithm] = min(best[peer] for peer in results) / best["clcuda"]
        row = [*map(best.get, libraries), speedups.get(algorithm, "no peer: not checked")]
        table.announce([algorithm, *row])
        if algorithm not in COMMUNITIES:
            wrong = (peer for peer in results if not agrees(algorithm, peer, ours, results[peer]))
            report.faults += [f"{algorithm} on {name} differs from {peer}'s" for peer in wrong]
            continue
        scores = {
            key: modularity(p, labels) for key, labels in ({"clcuda": ours} | results).items()
        }
        listed = ", ".join(f"{score:.4f} ({key})" for key, score in scores.items())
        notes.append(f"{algorithm.title()}'s modularity is {listed}.")
        if (rival := "networkit" if algorithm == "louvain" else "igraph") in results:
            quality, speedup = scores["clcuda"] / scores[rival], best[rival] / best["clcuda"]
            if algorithm == "louvain":
                speedup = times[rival][0] / times["clcuda"][0]
            report.targets += [
                Target(f"{name}: {algorithm}'s modularity ÷ {rival}'s", quality, 0.99),
                Target(f"{name}: {rival}'s first call of louvain ÷ ours", speedup, 1)
                if algorithm == "louvain"
                else Target(f"{name}: {rival}'s time for leiden ÷ ours", speedup, 3),
            ]
    if speedups:
        least = min(speedups, key=speedups.get)
        report.targets.append(Target(f"{name}: least speedup ({least})", speedups[least], 1))
        notes.append(f"All speedups' geometric mean is {geometric_mean(speedups.values()):.2f}.")
    if name == "rmat" and (exact := [speedups[a] for a in speedups if a not in COMMUNITIES]):
        what = f"{name}: geometric mean, without louvain and leiden"
        report.targets.append(Target(what, geometric_mean(exact), 5))
    report.tables.append(table)
    report.notes.append(" ".join(notes))


def installed_peers():
    for name in PEERS:
        try:
            yield name, importlib.import_module(name).__version__
        except ImportError:
            print(f'{name} is absent, and skipped: pip install ".[bench]"')


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=int, default=TARGET_SCALE, help="log2 of the vertices")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--only", nargs="+", choices=ALGORITHMS, default=ALGORITHMS)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--update-docs", action="store_true", help="write docs/graphs.md's tables")
    args = parser.parse_args()
    peers, report = dict(installed_peers()), Report()
    chosen = args.scale, args.graphs, args.only, list(peers)
    is_whole = chosen == (TARGET_SCALE, list(GRAPHS), ALGORITHMS, list(PEERS))
    if args.update_docs and not is_whole:
        parser.error("--update-docs needs a whole run, with every library installed")
    with cu.device("cpu"):
        small = with_clcuda(rmat(8, np.random.default_rng(0)))
        for algorithm in args.only:
            small[algorithm][0]()  # compiles
        for name in args.graphs:
            compare(name, GRAPHS[name](args.scale, np.random.default_rng(0)), peers, args, report)
    versions = "".join(f", {name} {version}" for name, version in peers.items())
    report.notes.append(f"Measured on {hardware()}{versions}.")
    print(f"\n{report.markdown()}")
    if args.update_docs and not report.faults:
        page = ROOT / "docs" / "graphs.md"
        page.write_text(with_figures(page.read_text("utf-8"), "graphs", report.markdown()), "utf-8")
    return 1 if report.faults or (is_whole and report.misses) else 0


if __name__ == "__main__":
    sys.exit(main())
