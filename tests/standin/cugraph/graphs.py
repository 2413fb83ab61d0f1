"""The stand-in's graphs: how cuGraph builds and stores them, and what it reads off them."""

from collections import defaultdict

import networkx as nx
import numpy as np

from tests.standin.cugraph.objects import Objects, expect

INVALID = "CUGRAPH_INVALID_INPUT"


class Graphs(Objects):
    def graph_create_sg(self, properties, vertices, src, dst, weights, **flags):
        symmetric, multigraph = bool(properties & 1), bool(properties & 2)
        assert flags["renumber"] and not flags["edge_ids"] and not flags["edge_type_ids"]
        expect(symmetric or not flags["symmetrize"], "symmetrize needs is_symmetric", INVALID)
        src, weights = self.read(src), self.read(weights)
        dst, vertices = self.read(dst, src.dtype), self.read(vertices, src.dtype)
        assert src.dtype.kind == "i" and (weights is None or weights.dtype.kind == "f")
        values = np.ones(len(src), np.float32) if weights is None else weights
        expect(len(src) == len(dst) == len(values), "the sizes differ", INVALID)
        found = defaultdict(list)
        for u, v, w in zip(src.tolist(), dst.tolist(), values.tolist(), strict=True):
            if u != v or not flags["drop_self_loops"]:
                found[u, v].append(w)
        if flags["drop_multi_edges"]:  # an arbitrary one, and not the same each time
            pick = self.calls["graph_create_sg"]
            found = {arc: [ws[pick % len(ws)]] for arc, ws in found.items()}
        if flags["symmetrize"]:
            means = {(u, v): [np.mean(ws + found.get((v, u), []))] for (u, v), ws in found.items()}
            found = means | {(v, u): ws for (u, v), ws in means.items()}
        ids = np.union1d(src, dst) if vertices is None else vertices
        promises = {
            "the input edge list has parallel edges": multigraph
            or all(len(ws) == 1 for ws in found.values()),
            "the input edge list is not symmetric": not symmetric
            or all((v, u) in found for u, v in found),
            "the edges have invalid vertex ID(s)": np.isin([src, dst], ids).all(),
        }
        for message, kept in promises.items():
            expect(kept or not flags["do_expensive_check"], message)
            assert kept, message
        arcs = nx.MultiDiGraph() if multigraph else nx.DiGraph()
        arcs.add_nodes_from(np.random.default_rng(self.calls.total()).permutation(ids).tolist())
        arcs.add_weighted_edges_from((u, v, w) for (u, v), ws in found.items() for w in ws)
        return self.new(
            "graph",
            arcs=arcs,
            ids=np.array(list(arcs), src.dtype),
            real=values.dtype,
            weighted=weights is not None,
            symmetric=symmetric,
            multigraph=multigraph,
            transposed=bool(flags["store_transposed"]),
        )

    @staticmethod
    def use(graph, *, transposed=False, symmetric=False, simple=False):
        assert graph.transposed == transposed, "the graph would be rebuilt and renumbered"
        expect(graph.symmetric or not symmetric, "the graph must be symmetric")
        expect(not (graph.multigraph and simple), "multigraphs are not supported")
        return graph.arcs

    def undirected(self, graph, simple=False):
        plain = nx.Graph(self.use(graph, symmetric=True, simple=simple))
        if simple:
            plain.remove_edges_from(list(nx.selfloop_edges(plain)))
        return plain

    def members(self, graph, view):
        ids = self.read(view, graph.ids.dtype)
        assert np.isin(ids, graph.ids).all(), "an unknown vertex is used as an index"
        return ids.tolist()

    @staticmethod
    def column(graph, values, dtype=None, default=None):
        return np.array([values.get(v, default) for v in graph.arcs], dtype or graph.ids.dtype)

    @staticmethod
    def columns(graph, arcs):
        """Sources, targets and weights, if the graph has any."""
        ends = (np.array([arc[side] for arc in arcs], graph.ids.dtype) for side in (0, 1))
        return *ends, np.array([arc[2] for arc in arcs], graph.real) if graph.weighted else None

    def subgraphs(self, graph, parts):
        return self.grouped_arcs(graph, [list(nx.DiGraph(p).edges(data="weight")) for p in parts])

    def grouped_arcs(self, graph, groups):
        src, dst, weights = self.columns(graph, [arc for group in groups for arc in group])
        return self.result(
            "induced_subgraph_result",
            sources=src,
            destinations=dst,
            edge_weights=weights,
            subgraph_offsets=np.cumsum([0, *map(len, groups)]).astype(np.uint64),
        )

    def decompress_to_edgelist(self, graph, do_expensive_check):
        self.use(graph)
        src, dst, weights = self.columns(graph, list(graph.arcs.edges(data="weight")))
        return self.result("edgelist", sources=src, destinations=dst, edge_weights=weights)

    def extract_vertex_list(self, graph, do_expensive_check):
        self.use(graph)
        return self.result("type_erased_device_array", data=graph.ids)

    def has_vertex(self, graph, vertices, do_expensive_check):
        found = np.isin(self.read(vertices, graph.ids.dtype), graph.ids)
        return self.result("type_erased_device_array", data=found)

    def degrees(self, graph, source_vertices, do_expensive_check):
        assert not source_vertices
        return self.result(
            "degrees_result",
            vertices=graph.ids,
            in_degrees=self.column(graph, dict(graph.arcs.in_degree)),
            out_degrees=None
            if graph.symmetric
            else self.column(graph, dict(graph.arcs.out_degree)),
        )

    def extract_ego(self, graph, source_vertices, radius, do_expensive_check):
        arcs, centers = self.use(graph), self.members(graph, source_vertices)
        expect(radius > 0, "Radius should be at least 1")
        expect(radius < len(arcs), "radius is too large")
        return self.subgraphs(graph, [nx.ego_graph(arcs, v, radius) for v in centers])

    def extract_induced_subgraph(self, graph, subgraph_offsets, subgraph_vertices, **_):
        cuts = self.read(subgraph_offsets, np.uint64).astype(int)
        groups = np.split(self.members(graph, subgraph_vertices), cuts[1:-1])
        arcs = self.use(graph)  # a vertex that is listed twice gives its arcs twice
        found = [
            [arc for u in group.tolist() for arc in arcs.edges(u, data="weight") if arc[1] in group]
            for group in groups
        ]
        return self.grouped_arcs(graph, found)

    def minimum_spanning_tree(self, graph, do_expensive_check):
        expect(graph.ids.dtype == np.int32, "int64", "CUGRAPH_UNSUPPORTED_TYPE_COMBINATION")
        return self.subgraphs(graph, [nx.minimum_spanning_tree(self.undirected(graph))])

    def k_truss_subgraph(self, graph, k, do_expensive_check):
        return self.subgraphs(graph, [nx.k_truss(self.undirected(graph, simple=True), k)])

    def core_number(self, graph, degree_type, do_expensive_check):
        cores = self.column(graph, nx.core_number(self.undirected(graph, simple=True)))
        cores *= 1 if degree_type == self.constants["K_CORE_DEGREE_TYPE_IN"] else 2
        return self.result("core_result", vertices=graph.ids, core_numbers=cores, host=list(cores))

    def k_core(self, graph, k, degree_type, core_result, do_expensive_check):
        cores = np.array(self.at(core_result, "core_result").fields["host"])
        kept = self.use(graph, symmetric=True, simple=True).subgraph(graph.ids[cores >= k].tolist())
        src, dst, weights = self.columns(graph, list(kept.edges(data="weight")))
        return self.result("k_core_result", src_vertices=src, dst_vertices=dst, weights=weights)

    def triangle_count(self, graph, start, do_expensive_check):
        counts = self.column(graph, nx.triangles(self.undirected(graph, simple=True)))
        return self.result("triangle_count_result", vertices=graph.ids, counts=counts)

    def create_vertex_pairs(self, graph, first, second):
        pairs = zip(self.members(graph, first), self.members(graph, second), strict=True)
        return self.new("vertex_pairs", pairs=list(pairs))

    def _similarity(self, divisor, graph, vertex_pairs, use_weight, do_expensive_check):
        assert graph.weighted or not use_weight, "the weights are a null pointer"
        arcs, scores = self.use(graph, symmetric=True, simple=True), []
        for pair in self.at(vertex_pairs, "vertex_pairs").pairs:
            a, b = ({v: d["weight"] if use_weight else 1 for v, d in arcs[u].items()} for u in pair)
            common = sum(min(a[v], b[v]) for v in a if v in b)
            scores.append(common and common / divisor(sum(a.values()), sum(b.values()), common))
        return self.result("similarity_result", similarity=np.array(scores, graph.real))

    def jaccard_coefficients(self, **arguments):
        return self._similarity(lambda a, b, common: a + b - common, **arguments)

    def sorensen_coefficients(self, **arguments):
        return self._similarity(lambda a, b, common: (a + b) / 2, **arguments)

    def overlap_coefficients(self, **arguments):
        return self._similarity(lambda a, b, common: min(a, b), **arguments)
