"""The stand-in's algorithms, with cuGraph's own conventions where they differ from NetworkX's."""

import ctypes
import random

import networkx as nx
import numpy as np

from tests.standin.cugraph.graphs import Graphs
from tests.standin.cugraph.objects import expect


def _iterate(step, x, tolerance, limit):
    """The last iterate, and how many steps were taken; None if the tolerance was not met."""
    for count in range(1, limit + 1):
        x, last = step(x), x
        if np.abs(x - last).sum() < tolerance:
            return x, count
    return x, None


class CuGraph(Graphs):
    def _matrix(self, graph, weight="weight"):
        """In the weights' type, as all of an iteration is."""
        arcs = self.use(graph, transposed=True)
        return nx.to_scipy_sparse_array(arcs, weight=weight, dtype=graph.real)

    def _centrality(self, graph, values, **fields):
        values = np.asarray(values, graph.real)
        return self.result("centrality_result", vertices=graph.ids, values=values, **fields)

    def _distribution(self, graph, vertices, values, scaled=True):
        if not vertices:
            return np.full(len(graph.ids), 1 / len(graph.ids), graph.real)
        ids = self.read(vertices, graph.ids.dtype)
        expect(np.isin(ids, graph.ids).all(), "vertices have elements that are missing")
        given = dict(zip(ids.tolist(), self.read(values, graph.real), strict=True))
        column = self.column(graph, given, graph.real, 0)
        expect(column.sum() > 0 or not scaled, "the sum of the values should be positive")
        return column / column.sum() if scaled else column

    def personalized_pagerank_allow_nonconvergence(
        self, graph, alpha, epsilon, max_iterations, **given
    ):
        matrix = self._matrix(graph)
        out = matrix.sum(axis=1)
        jump, start = (
            self._distribution(graph, given.get(f"{n}_vertices"), given.get(f"{n}_values"), scaled)
            for n, scaled in (("personalization", True), ("initial_guess", False))
        )

        def step(x):
            sent = x / np.where(out, out, 1)
            return alpha * sent @ matrix + (alpha * x[out == 0].sum() + 1 - alpha) * jump

        ranks, count = _iterate(step, start, epsilon, max_iterations)
        count = count or max_iterations
        return self._centrality(
            graph, ranks, num_iterations=count, converged=count < max_iterations
        )

    pagerank_allow_nonconvergence = personalized_pagerank_allow_nonconvergence

    def katz_centrality(self, graph, betas, alpha, beta, epsilon, max_iterations, **_):
        matrix, start = self._matrix(graph), np.zeros(len(graph.ids), graph.real)
        with np.errstate(all="ignore"):
            x, count = _iterate(lambda x: alpha * x @ matrix + beta, start, epsilon, max_iterations)
        expect(count, "Katz Centrality failed to converge.")
        return self._centrality(graph, x / np.linalg.norm(x))

    def eigenvector_centrality(self, graph, epsilon, max_iterations, **_):
        matrix, start = self._matrix(graph), self._distribution(graph, None, None)

        def step(x):
            x = x + x @ matrix
            return x / np.linalg.norm(x)

        x, count = _iterate(step, start, len(start) * epsilon, max_iterations)
        expect(count, "Eigenvector Centrality failed to converge.")
        return self._centrality(graph, x)

    def hits(self, graph, epsilon, max_iterations, normalize, **given):
        matrix = self._matrix(graph, weight=None)
        guess = given["initial_hubs_guess_vertices"], given["initial_hubs_guess_values"]

        def step(hubs):
            hubs = matrix @ (hubs @ matrix)
            return hubs / hubs.max()

        start = self._distribution(graph, *guess)
        hubs, count = _iterate(step, start, len(start) * epsilon, max_iterations)
        expect(count, "HITS failed to converge.")
        hubs, authorities = (
            (x / (x.sum() if normalize else x.max())).astype(graph.real)
            for x in (hubs, hubs @ matrix)
        )
        return self.result("hits_result", vertices=graph.ids, hubs=hubs, authorities=authorities)

    def _count_paths(self, graph, vertex_list):
        for source in self.members(graph, vertex_list) if vertex_list else graph.arcs:
            counts = {source: 1}
            for v, before in list(nx.predecessor(graph.arcs, source).items())[1:]:
                counts[v] = sum(counts[u] * graph.arcs.number_of_edges(u, v) for u in before)
            assert max(counts.values()) <= np.iinfo(graph.ids.dtype).max, "path counts overflow"

    def betweenness_centrality(self, graph, vertex_list, normalized, include_endpoints, **_):
        self._count_paths(graph, vertex_list)
        arcs = self.undirected(graph) if graph.symmetric else self.use(graph)
        sample = {}
        if vertex_list:
            sources = self.members(graph, vertex_list)
            sample = {"k": len(sources), "seed": Choosing(sources)}
        found = nx.betweenness_centrality(
            arcs, normalized=normalized, endpoints=include_endpoints, **sample
        )
        return self._centrality(graph, self.column(graph, found, float))

    def edge_betweenness_centrality(self, graph, vertex_list, normalized, **_):
        self._count_paths(graph, vertex_list)
        arcs = self.use(graph)
        sources = self.members(graph, vertex_list) if vertex_list else list(arcs)
        found = nx.edge_betweenness_centrality_subset(arcs, sources, list(arcs))
        scale = len(arcs) * (len(arcs) - 1) if normalized else 1 + graph.symmetric
        src, dst, _ = self.columns(graph, [(*arc, 0) for arc in found])
        values = np.array(list(found.values()), graph.real) / scale
        kind = "edge_centrality_result"
        return self.result(kind, src_vertices=src, dst_vertices=dst, values=values)

    def _paths(self, graph, sources, weight, reached, dtype, unreachable):
        distances, paths = nx.multi_source_dijkstra(self.use(graph), set(sources), weight=weight)
        distances = {v: d for v, d in distances.items() if not d or reached(d)}
        before = {v: paths[v][-2] for v in distances if len(paths[v]) > 1}
        return self.result(
            "paths_result",
            vertices=graph.ids,
            distances=self.column(graph, distances, dtype, unreachable),
            predecessors=self.column(graph, before, default=-1),
        )

    def bfs(self, graph, sources, direction_optimizing, depth_limit, compute_predecessors, **_):
        assert compute_predecessors
        self.use(graph, symmetric=direction_optimizing)
        dtype = graph.ids.dtype
        limit = max(int(np.array(depth_limit).astype(dtype)), 1)  # one level always runs
        ids, far = self.members(graph, sources), np.iinfo(dtype).max
        assert ids == [v for v in graph.ids if v in ids], "sources are sorted and distinct"
        return self._paths(graph, ids, lambda *_: 1, lambda d: d <= limit, dtype, far)

    def sssp(self, graph, source, cutoff, compute_predecessors, do_expensive_check):
        assert graph.weighted, "the weights are a null pointer"
        assert compute_predecessors and source in graph.arcs
        negative = any(w < 0 for *_, w in graph.arcs.edges(data="weight"))
        expect(not (negative and do_expensive_check), "weights should have non-negative values")
        assert not negative
        weights = np.array([w for *_, w in graph.arcs.edges(data="weight")], graph.real)
        assert not len(weights) or weights.mean() > 0, "the search's step is zero: it never ends"
        far = np.finfo(graph.real).max
        return self._paths(graph, [source], "weight", lambda d: d < cutoff, graph.real, far)

    def _labels(self, graph, groups):
        return self.column(graph, {v: 7 + i for i, group in enumerate(groups) for v in group})

    def weakly_connected_components(self, graph, do_expensive_check):
        labels = self._labels(graph, nx.connected_components(self.undirected(graph)))
        return self.result("labeling_result", vertices=graph.ids, labels=labels)

    def strongly_connected_components(self, graph, do_expensive_check):
        expect(not graph.symmetric, "call weakly_connected_components for a symmetric graph")
        labels = self._labels(graph, nx.strongly_connected_components(self.use(graph)))
        return self.result("labeling_result", vertices=graph.ids, labels=labels)

    def louvain(self, graph, max_level, resolution, rng_state=None, **_):
        assert graph.symmetric, "Louvain does not check, and gives nonsense"
        plain = nx.Graph()
        plain.add_nodes_from(sorted(graph.arcs))
        plain.add_weighted_edges_from(sorted(self.use(graph).edges(data="weight")))
        seed = int(rng_state.random.integers(2**31)) if rng_state else 0
        groups = nx.community.louvain_communities(
            plain, resolution=resolution, max_level=max_level, seed=seed
        )
        return self.result(
            "hierarchical_clustering_result",
            vertices=graph.ids,
            clusters=self._labels(graph, groups),
            modularity=nx.community.modularity(plain, groups, resolution=resolution),
        )

    def leiden(self, theta, **arguments):
        assert theta == 1, "theta is dropped"
        return self.louvain(**arguments)

    ecg = louvain

    def _walks(self, odds, graph, rng_state, start_vertices, max_length):
        arcs, starts = self.use(graph), self.members(graph, start_vertices)
        paths = np.full((len(starts), max_length + 1), -1, graph.ids.dtype)
        weights = np.zeros((len(starts), max_length), graph.real)
        for row, start in enumerate(starts):
            walk = [start]
            while len(walk) <= max_length and (near := sorted(arcs[walk[-1]])):
                shares = np.array([odds(walk, v, arcs[walk[-1]][v]["weight"]) for v in near])
                walk.append(int(rng_state.random.choice(near, p=shares / shares.sum())))
                weights[row, len(walk) - 2] = arcs[walk[-2]][walk[-1]]["weight"]
            paths[row, : len(walk)] = walk
        weights = weights if graph.weighted else None
        return self.result("random_walk_result", paths=paths, weights=weights)

    def uniform_random_walks(self, **arguments):
        return self._walks(lambda walk, v, weight: 1, **arguments)

    def biased_random_walks(self, graph, **arguments):
        assert graph.weighted, "the weights are a null pointer"
        return self._walks(lambda walk, v, weight: weight, graph, **arguments)

    def node2vec_random_walks(self, graph, p, q, **arguments):
        def odds(walk, v, weight):
            if len(walk) == 1 or v in graph.arcs[walk[-2]]:
                return 1  # the weights are not looked at
            return 1 / (p if v == walk[-2] else q)

        return self._walks(odds, graph, **arguments)

    def neighbor_sample(self, graph, rng_state, start_vertices, fan_out, sampling_options, **rest):
        options = self.at(sampling_options, "sampling_options").fields
        biased, replace = options["use_edge_weights_as_biases"], options["with_replacement"]
        assert rest["num_edge_types"] == 1 and (graph.weighted or not biased)
        view = self.at(fan_out, "type_erased_host_array_view")
        assert view.dtype == np.int32
        frontier, found, offsets = self.members(graph, start_vertices), [], [0]
        for count in np.frombuffer(ctypes.string_at(view.pointer, 4 * view.size), np.int32):
            for u in frontier:
                out = sorted(self.use(graph).edges(u, data="weight"))
                if out and count >= 0 and (replace or count < len(out)):
                    shares = np.array([w if biased else 1 for *_, w in out])
                    picks = rng_state.random.choice(len(out), count, replace, shares / shares.sum())
                    out = [out[pick] for pick in picks]
                found += out
            frontier = [v for _, v, _ in found[offsets[-1] :]]
            offsets.append(len(found))
        src, dst, weights = self.columns(graph, found)
        offsets = np.array(offsets, np.uint64)
        return self.result(
            "sample_result", majors=src, minors=dst, edge_weight=weights, label_hop_offsets=offsets
        )

    def force_atlas2(self, graph, rng_state, max_iter, start_vertices, x_start, y_start, **_):
        start = dict(
            zip(sorted(graph.arcs), rng_state.random.random((len(graph.ids), 2)), strict=True)
        )
        if start_vertices:
            points = np.column_stack([self.read(x_start, "f4"), self.read(y_start, "f4")])
            assert len(points) == len(graph.ids), "the start is read past its end"
            start = dict(zip(self.members(graph, start_vertices), points, strict=True))
        arcs, order = self.use(graph), {v: at for at, v in enumerate(graph.arcs)}
        attracting = nx.empty_graph(arcs)  # only the arcs towards a later vertex
        attracting.add_edges_from((u, v) for u, v in arcs.edges() if order[u] < order[v])
        masses = {v: degree + 1 for v, degree in arcs.out_degree}
        found = nx.forceatlas2_layout(attracting, start, max_iter=max_iter, node_mass=masses)
        x, y = self.column(graph, found, np.float32).T
        return self.result("layout_result", vertices=graph.ids, x_axis=x, y_axis=y)


class Choosing(random.Random):
    """Makes NetworkX sample the given vertices."""

    def __init__(self, chosen):
        super().__init__()
        self._chosen = chosen

    def sample(self, population, k):
        return self._chosen
