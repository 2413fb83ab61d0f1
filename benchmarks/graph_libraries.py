"""How each library is called in graphs.py.

Each gives, by algorithm, what is timed and how its result then becomes an array.
"""

import numpy as np

from clcuda.api.backends.cpu.threads import thread_count
from clcuda.cudax import graph as cg

ALPHA, ITERATIONS = 0.85, 20


def with_clcuda(p):
    g = cg.Graph.from_edges(p.src, p.dst, p.weights, range(p.n))
    values, distances = (lambda r: r.array), (lambda r: r.distances.array)
    sample = len(p.sample), False, None
    return {
        "pagerank": (lambda: cg.pagerank(g, ALPHA, weight=None, iterations=ITERATIONS), values),
        "bfs": (lambda: cg.bfs(g, p.source), distances),
        "sssp": (lambda: cg.sssp(g, p.source), distances),
        "components": (lambda: cg.weakly_connected_components(g), values),
        "clustering": (lambda: cg.clustering(g), values),
        "louvain": (lambda: cg.louvain(g, weight=None, seed=1), values),
        "leiden": (lambda: cg.leiden(g, weight=None, seed=1), values),
        "core number": (lambda: cg.core_number(g), values),
        "spanning tree": (lambda: cg.minimum_spanning_tree(g), lambda r: r.edges()[2].sum()),
        "betweenness": (lambda: cg.betweenness_centrality(g, *sample, seed=0), values),
        "edge betweenness": (lambda: cg.edge_betweenness_centrality(g, *sample, seed=0), values),
        "jaccard": (lambda: cg.jaccard_coefficient(g, p.pairs), values),
        "subgraph": (lambda: cg.induced_subgraph(g, p.half), lambda r: r.num_edges),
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

    def spanning_tree():
        forest = nk.graph.KruskalMSF(weighted)
        forest.run()
        return forest

    pairs, half, jaccard = p.pairs.tolist(), p.half.tolist(), nk.linkprediction.JaccardIndex(plain)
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
        "leiden": (lambda: nk.community.ParallelLeiden(plain).run(), groups),
        "core number": (lambda: nk.centrality.CoreDecomposition(plain).run(), scores),
        "spanning tree": (spanning_tree, lambda r: r.getTotalWeight()),
        "jaccard": (lambda: [jaccard.run(u, v) for u, v in pairs], list),
        "subgraph": (
            lambda: nk.graphtools.subgraphFromNodes(weighted, half, compact=True),
            lambda r: r.numberOfEdges(),
        ),
    }


def with_igraph(p):
    """Its PageRank cannot be given a number of iterations, and runs until it converges."""
    import igraph

    g, weights = igraph.Graph(p.n, np.stack([p.src, p.dst], axis=1)), p.weights.tolist()
    pairs, half = p.pairs.tolist(), p.half.tolist()

    def scaled(sums, ends):
        """From the sums over some sources to NetworkX's estimate, which counts `ends` vertices."""
        sources = np.full(len(sums), len(p.sample))
        sources[p.sample] -= ends < p.n  # a source is not between itself and anything
        return np.multiply(sums, ends) / sources

    return {
        "pagerank": (lambda: g.pagerank(damping=ALPHA), list),
        "bfs": (lambda: g.distances(p.source)[0], list),
        "sssp": (lambda: g.distances(p.source, weights=weights)[0], list),
        "components": (g.connected_components, lambda r: r.membership),
        "clustering": (lambda: g.transitivity_local_undirected(mode="zero"), list),
        "leiden": (lambda: g.community_leiden("modularity"), lambda r: r.membership),
        "core number": (g.coreness, list),
        "spanning tree": (lambda: g.spanning_tree(weights, False), lambda r: p.weights[r].sum()),
        "betweenness": (lambda: g.betweenness(sources=p.sample), lambda r: scaled(r, p.n - 1)),
        "edge betweenness": (
            lambda: g.edge_betweenness(sources=p.sample),
            lambda r: scaled(r, p.n),
        ),
        "jaccard": (lambda: g.similarity_jaccard(pairs=pairs, loops=False), list),
        "subgraph": (lambda: g.induced_subgraph(half), lambda r: r.ecount()),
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
        "spanning tree": (lambda: csgraph.minimum_spanning_tree(upper), lambda r: r.sum()),
        "subgraph": (lambda: weighted[p.half][:, p.half], lambda r: r.nnz // 2),
    }


PEERS = {"networkit": with_networkit, "igraph": with_igraph, "scipy": with_scipy}
