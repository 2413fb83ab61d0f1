"""Random walks and neighbour sampling."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from clcuda.cudax.cugraph.graph import Graph, require
from clcuda.cudax.cugraph.node2vec import weighted_walks
from clcuda.cudax.cugraph.results import Edges, Walks
from clcuda.cudax.cugraph.scope import length, real, seed_of, whole


def random_walks(
    graph: Graph,
    starts: Any,
    steps: int,
    *,
    biased: bool = False,
    p: float = 1.0,
    q: float = 1.0,
    seed: int | None = None,
) -> Walks:
    """A walk from each start. `biased` follows the weights; `p` and `q` are node2vec's."""
    node2vec = p != 1 or q != 1
    require(graph, "a biased walk", *["weights"] * bool(biased))
    ids = graph._ids(starts, "starts")
    steps = whole(steps, "steps", 1)
    arguments: dict[str, Any] = {"max_length": steps}
    name = "cugraph_biased_random_walks" if biased else "cugraph_uniform_random_walks"
    if node2vec:
        name = "cugraph_node2vec_random_walks"
        p, q = real(p, "p", 1e-30, 1e30), real(q, "q", 1e-30, 1e30)
        arguments |= {"p": p, "q": q}
    with graph._use() as run:
        view = graph._members(run, ids, "starts")
        if node2vec and biased:
            return weighted_walks(graph._compressed(), ids, steps, p, q, seed_of(seed))
        result = run.make(
            name,
            "cugraph_random_walk_result_free",
            rng_state=run.random_state(seed),
            start_vertices=view,
            **arguments,
        )
        paths = run.block("cugraph_random_walk_result_get_paths", result, length(ids))
        if not graph.weighted:
            return Walks(paths, None)
        return Walks(paths, run.block("cugraph_random_walk_result_get_weights", result, len(paths)))


def sample_neighbors(
    graph: Graph,
    starts: Any,
    fan_out: Iterable[int],
    *,
    replace: bool = False,
    biased: bool = False,
    seed: int | None = None,
) -> Edges:
    """At hop h, up to `fan_out[h]` arcs (-1: all) out of each vertex that the last hop reached."""
    require(graph, "biased sampling", *["weights"] * bool(biased))
    ids = graph._ids(starts, "starts")
    counts = np.array([whole(count, "fan_out", -1) for count in fan_out], np.int32)
    if not len(counts):
        raise ValueError("fan_out is empty")
    with graph._use() as run:
        options = run.make("cugraph_sampling_options_create", "cugraph_sampling_options_free")
        for setter, value in (
            ("cugraph_sampling_set_with_replacement", replace),
            ("cugraph_sampling_set_use_edge_weights_as_biases", biased),
            ("cugraph_sampling_set_return_hops", True),
        ):
            run.library.call(setter, options=options, value=bool(value))
        result = run.make(
            "cugraph_neighbor_sample",
            "cugraph_sample_result_free",
            rng_state=run.random_state(seed),
            edge_biases=None,
            start_vertices=graph._members(run, ids, "starts"),
            starting_vertex_start_times=None,
            starting_vertex_end_times=None,
            starting_vertex_label_offsets=None,
            vertex_type_offsets=None,
            fan_out=run.host_view(counts),
            num_edge_types=1,
            sampling_options=options,
        )
        return Edges(
            run.block("cugraph_sample_result_get_majors", result),
            run.block("cugraph_sample_result_get_minors", result),
            run.optional_block("cugraph_sample_result_get_edge_weight", result),
            run.optional_block("cugraph_sample_result_get_label_hop_offsets", result),
        )
