"""Graph analytics on the CPU device beside NetworKit, igraph and SciPy, in one run.

    python benchmarks/graphs.py [--scale 18] [--graphs rmat grid] [--only bfs sssp]

Each time is the best of several, with the graph already built. Every library's result is checked.
The status is 1 if a result is wrong or, at the default scale, a target is missed.
"""

import argparse
import importlib
import math
import platform
import sys
import time
from typing import NamedTuple

import numpy as np

import clcuda.api as cu
from clcuda.api.backends.cpu.threads import thread_count
from clcuda.cudax import graph as cg

TARGET_SCALE = 18
EDGE_FACTOR = 16
ALPHA, ITERATIONS = 0.85, 20
KERNELS = ["pagerank", "bfs", "sssp", "components", "clustering"]
LEAST_SPEEDUP, LEAST_MEAN_SPEEDUP = 1.0, 2.0
MOST_LOUVAIN_TIME, LEAST_LOUVAIN_QUALITY = 1.5, 0.99
LONG_RUN = 3.0  # seconds, beyond which a peer is not run again


class Problem(NamedTuple):
    """A simple undirected graph, with each edge once. Only SSSP uses the weights."""

    n: int
    src: np.ndarray
    dst: np.ndarray
    weights: np.ndarray
    source: int


def problem(n, src, dst, random):
    keys = np.unique((np.minimum(src, dst) * n + np.maximum(src, dst))[src != dst])
    src, dst = np.divmod(keys, n)
    return Problem(n, src, dst, random.uniform(0.001, 1, len(keys)), int(np.bincount(src).argmax()))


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


# Each library gives, by algorithm, what is timed and how its result then becomes an array.


def with_clcuda(p):
    g = cg.Graph.from_edges(p.src, p.dst, p.weights, range(p.n))
    values, distances = (lambda r: r.array), (lambda r: r.distances.array)
    return {
        "pagerank": (lambda: cg.pagerank(g, ALPHA, weight=None, iterations=ITERATIONS), values),
        "bfs": (lambda: cg.bfs(g, p.source), distances),
        "sssp": (lambda: cg.sssp(g, p.source), distances),
        "components": (lambda: cg.weakly_connected_components(g), values),
        "clustering": (lambda: cg.clustering(g), values),
        "louvain": (lambda: cg.louvain(g, weight=None, seed=1), values),
    }


def with_networkit(p):
    import networkit as nk

    nk.setNumberOfThreads(thread_count())
    ends = p.src.astype(np.uint64), p.dst.astype(np.uint64)
    plain, weighted = nk.Graph(p.n), nk.Graph(p.n, weighted=True)
    plain.addEdges(ends)
    weighted.addEdges((p.weights, ends))

    def pagerank():
        ranker = nk.centrality.PageRank(plain, ALPHA, 0.0)
        ranker.maxIterations = ITERATIONS
        return ranker.run()

    def distances(search):
        found = np.array(search.getDistances())
        return np.where(found > 1e300, np.inf, found)

    scores, groups = (lambda r: r.scores()), (lambda r: r.getPartition().getVector())
    coefficient = nk.centrality.LocalClusteringCoefficient
    return {
        # It lets the rank of isolated vertices leak away, which changes only the scale.
        "pagerank": (pagerank, lambda r: np.divide(r.scores(), sum(r.scores()))),
        "bfs": (lambda: nk.distance.BFS(plain, p.source, False).run(), distances),
        "sssp": (lambda: nk.distance.Dijkstra(weighted, p.source, False).run(), distances),
        "components": (lambda: nk.components.ConnectedComponents(plain).run(), groups),
        "clustering": (lambda: coefficient(plain, turbo=True).run(), scores),
        "louvain": (lambda: nk.community.PLM(plain).run(), groups),
    }


def with_igraph(p):
    """Its PageRank cannot be given a number of iterations, and runs until it converges."""
    import igraph

    g, weights = igraph.Graph(p.n, np.stack([p.src, p.dst], axis=1)), p.weights.tolist()
    return {
        "pagerank": (lambda: g.pagerank(damping=ALPHA), list),
        "bfs": (lambda: g.distances(p.source)[0], list),
        "sssp": (lambda: g.distances(p.source, weights=weights)[0], list),
        "components": (g.connected_components, lambda r: r.membership),
        "clustering": (lambda: g.transitivity_local_undirected(mode="zero"), list),
    }


def with_scipy(p):
    """Both directions are stored and searched as arcs, which spares SciPy a transposition."""
    from scipy.sparse import csgraph, csr_array

    ends = np.array([p.src, p.dst], np.int32)
    upper = csr_array((p.weights, tuple(ends)), shape=(p.n, p.n))
    weighted = (upper + upper.T).tocsr()
    plain = (weighted > 0).astype(np.float64)
    degrees = np.diff(plain.indptr)
    shares, stranded = 1 / np.maximum(degrees, 1), np.flatnonzero(degrees == 0)

    def pagerank():
        x = np.full(p.n, 1 / p.n)
        for _ in range(ITERATIONS):
            x = ALPHA * (plain @ (x * shares)) + (ALPHA * x[stranded].sum() + 1 - ALPHA) / p.n
        return x

    def hops(search):
        found, (order, parents) = np.full(p.n, np.inf), search
        found[p.source] = 0
        for vertex in order[1:].tolist():
            found[vertex] = found[parents[vertex]] + 1
        return found

    def components():
        return csgraph.connected_components(plain, connection="strong")[1]

    return {
        "pagerank": (pagerank, list),
        "bfs": (lambda: csgraph.breadth_first_order(plain, p.source), hops),
        "sssp": (lambda: csgraph.dijkstra(weighted, indices=p.source), list),
        "components": (components, list),
    }


PEERS = {"networkit": with_networkit, "igraph": with_igraph, "scipy": with_scipy}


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


def measure(entries, repeats):
    """The best time and the result of each library. They take turns, to share any disturbance."""
    best, results = dict.fromkeys(entries, math.inf), {}
    for turn in range(repeats):
        for name, (run, as_array) in entries.items():
            if turn == 0 or best[name] < LONG_RUN or name == "clcuda":
                start = time.perf_counter()
                result = run()
                best[name] = min(best[name], time.perf_counter() - start)
                if turn == 0:
                    results[name] = np.array(as_array(result))
                time.sleep(0.05)  # until the library's threads have stopped spinning
    return best, results


def compare(p, peers, algorithms, repeats):
    """Prints a table. Gives the speedups, our share of PLM's modularity, and any disagreements."""
    libraries = {"clcuda": with_clcuda(p)} | {name: PEERS[name](p) for name in peers}
    print(f"{'ms':<12}" + "".join(f"{name:>11}" for name in [*libraries, "speedup"]))
    speedups, quality, wrong = {}, None, []
    for algorithm in algorithms:
        entries = {name: own[algorithm] for name, own in libraries.items() if algorithm in own}
        best, results = measure(entries, repeats)
        cells = [f"{best[name] * 1e3:,.1f}" if name in best else "-" for name in libraries]
        ours, note = results.pop("clcuda"), "" if results else "  no peer: not checked"
        if results:
            speedups[algorithm] = min(best[name] for name in results) / best["clcuda"]
            cells.append(f"{speedups[algorithm]:.2f}x")
        for name, theirs in results.items():
            if algorithm == "louvain":
                quality = modularity(p, ours) / modularity(p, theirs)
                note = f"  modularity {modularity(p, ours):.4f}, PLM {modularity(p, theirs):.4f}"
            elif not agrees(algorithm, name, ours, theirs):
                wrong.append(f"{algorithm} differs from {name}'s")
        print(f"{algorithm:<12}" + "".join(f"{cell:>11}" for cell in cells) + note, flush=True)
    return speedups, quality, wrong


def missed_targets(speedups, quality):
    timed = {name: speedups[name] for name in KERNELS if name in speedups}
    missed = [f"{name} is slower than a peer" for name in timed if timed[name] < LEAST_SPEEDUP]
    if len(timed) == len(KERNELS):
        mean = math.prod(timed.values()) ** (1 / len(timed))
        print(f"geometric mean, without louvain: {mean:.2f}x (target {LEAST_MEAN_SPEEDUP}x)")
        if mean < LEAST_MEAN_SPEEDUP:
            missed.append("the mean speedup is too low")
    if quality is not None and 1 / speedups["louvain"] > MOST_LOUVAIN_TIME:
        missed.append(f"louvain takes over {MOST_LOUVAIN_TIME} times as long as PLM")
    if quality is not None and quality < LEAST_LOUVAIN_QUALITY:
        missed.append(f"louvain has {quality:.1%} of PLM's modularity")
    return missed


def installed_peers():
    for name in PEERS:
        try:
            print(f"{name} {importlib.import_module(name).__version__}")
            yield name
        except ImportError:
            print(f'{name} is absent, and skipped: pip install ".[bench]"')


def main():
    makers = {"rmat": rmat, "grid": grid}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=int, default=TARGET_SCALE, help="log2 of the vertices")
    parser.add_argument("--graphs", nargs="+", choices=makers, default=list(makers))
    parser.add_argument("--only", nargs="+", choices=[*KERNELS, "louvain"])
    parser.add_argument("--repeats", type=int, default=5, help="the first one compiles")
    args = parser.parse_args()
    print(f"{thread_count()} threads, {platform.machine()}")
    peers, faults = list(installed_peers()), []
    for name in args.graphs:
        p = makers[name](args.scale, np.random.default_rng(0))
        print(f"\n{name}: {p.n:,} vertices, {len(p.src):,} edges")
        with cu.device("cpu"):
            *figures, wrong = compare(p, peers, args.only or [*KERNELS, "louvain"], args.repeats)
        faults += [f"WRONG on {name}: {what}" for what in wrong]
        if name == "rmat" and args.scale == TARGET_SCALE:
            faults += [f"MISSED: {what}" for what in missed_targets(*figures)]
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
