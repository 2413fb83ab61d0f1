"""What the wrappers guard, own and order. The stand-in fails a test that crashes or leaks."""

import gc
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.cudax import cugraph
from clcuda.cudax.cugraph.library import load
from tests.standin.cugraph.build import functions_used
from tests.standin.cugraph.fixtures import *  # noqa: F403

SRC, DST = np.array([0, 1, 1, 2, 2, 0], np.int32), np.array([1, 0, 2, 1, 0, 2], np.int32)
WEIGHTS, ONES = np.ones(6, np.float32), np.ones(3, np.float32)


def triangle(weights=WEIGHTS, symmetric=True, **options):
    return cugraph.Graph(SRC, DST, weights, symmetric=symmetric, **options)


EVERY_CALL = {
    "pagerank": lambda g: cugraph.pagerank(g, personalization=([0], [1])),
    **{
        name: getattr(cugraph, name)
        for name in cugraph.__all__
        if name.startswith(
            ("katz", "eigen", "hits", "louvain", "ecg", "core", "tri", "weak", "min")
        )
    },
    "plain pagerank": cugraph.pagerank,
    "strong": lambda g: cugraph.strongly_connected_components(triangle(symmetric=False)),
    "degrees": lambda g: cugraph.degrees(triangle(symmetric=False)),
    "k-truss": lambda g: cugraph.k_truss(g, 3),
    "ego": lambda g: cugraph.ego_subgraphs(g, [0]),
    "sorensen": lambda g: cugraph.sorensen(g, [0], [1]),
    "overlap": lambda g: cugraph.overlap(g, [0], [1]),
    "biased walks": lambda g: cugraph.random_walks(g, [0], 2, biased=True),
    "node2vec": lambda g: cugraph.random_walks(g, [0], 2, p=2),
    "weighted node2vec": lambda g: cugraph.random_walks(g, [0], 2, biased=True, p=2),
    "directed layout": lambda g: cugraph.force_atlas2(triangle(symmetric=False), max_iterations=1),
    "betweenness": lambda g: cugraph.betweenness_centrality(g, [0, 1]),
    "edge betweenness": lambda g: cugraph.edge_betweenness_centrality(g, [0]),
    "bfs": lambda g: cugraph.bfs(g, [0]),
    "sssp": lambda g: cugraph.sssp(g, 0),
    "leiden": cugraph.leiden,
    "k-core": lambda g: cugraph.k_core(g, 1),
    "jaccard": lambda g: cugraph.jaccard(g, [0], [1]),
    "walks": lambda g: cugraph.random_walks(g, [0], 2),
    "sample": lambda g: cugraph.sample_neighbors(g, [0], [1]),
    "induced": lambda g: cugraph.induced_subgraphs(g, [0, 1]),
    "layout": lambda g: cugraph.force_atlas2(g, max_iterations=1),
}


def test_graphs_that_cugraph_would_crash_on_or_misread_are_refused(cugraph_library):
    plain, directed = triangle(None), triangle(symmetric=False)
    multigraph = triangle(multigraph=True)
    wide = cugraph.Graph([0, 1], [1, 0], [1.0, 1.0], symmetric=True)
    symmetric_only = ["louvain", "leiden", "ecg", "triangle_count", "core_number"]
    symmetric_only += ["weakly_connected_components", "minimum_spanning_tree"]
    for message, name, arguments, options in [
        ("with weights", "sssp", (plain, 0), {}),
        ("with weights", "random_walks", (plain, [0], 2), {"biased": True}),
        ("with weights", "sample_neighbors", (plain, [0], [2]), {"biased": True}),
        ("with weights", "overlap", (plain, [0], [1]), {"weighted": True}),
        *[("a symmetric graph", name, (directed,), {}) for name in symmetric_only],
        ("a symmetric graph", "k_truss", (directed, 3), {}),
        ("a symmetric graph", "jaccard", (directed, [0], [1]), {}),
        ("a symmetric graph", "bfs", (directed, 0), {"direction_optimizing": True}),
        ("not symmetric", "strongly_connected_components", (plain,), {}),
        ("no multigraph", "triangle_count", (multigraph,), {}),
        ("no multigraph", "core_number", (multigraph,), {}),
        ("no multigraph", "k_truss", (multigraph, 3), {}),
        ("int32", "minimum_spanning_tree", (wide,), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(cugraph, name)(*arguments, **options)


def test_bad_arguments_are_refused(cugraph_library):
    graph = triangle()
    for error, message, call in [
        (
            ValueError,
            r"starts\[1\] is not a vertex",
            lambda: cugraph.random_walks(graph, [0, 9], 2),
        ),
        (ValueError, r"second\[0\] is not a vertex", lambda: cugraph.jaccard(graph, [0], [7])),
        (ValueError, "is not a vertex", lambda: cugraph.sssp(graph, 3)),
        (ValueError, "is not a vertex", lambda: cugraph.ego_subgraphs(graph, [3])),
        (ValueError, "does not fit int32", lambda: cugraph.bfs(graph, 2**32)),
        (ValueError, "negative", lambda: cugraph.bfs(graph, -1)),
        (ValueError, "is empty", lambda: cugraph.bfs(graph, [])),
        (ValueError, "depth_limit", lambda: cugraph.bfs(graph, 0, depth_limit=0)),
        (ValueError, "alpha", lambda: cugraph.pagerank(graph, alpha=np.nan)),
        (ValueError, "differ", lambda: cugraph.pagerank(graph, personalization=([0, 1], [1]))),
        (ValueError, "offsets", lambda: cugraph.induced_subgraphs(graph, [0, 1], [0, 3])),
        (ValueError, "has 3", lambda: cugraph.force_atlas2(graph, start=([0], [0.0], [0.0]))),
        (ValueError, "twice", lambda: cugraph.force_atlas2(graph, start=([0, 1, 1], *[ONES] * 2))),
        (ValueError, "theta must be 1", lambda: cugraph.leiden(graph, theta=0.01)),
        (ValueError, "above 0", lambda: cugraph.pagerank(graph, initial_guess=([0], [0]))),
        (ValueError, "too small", lambda: cugraph.sssp(triangle(WEIGHTS * 1e-44), 0)),
        (TypeError, "int32, not int64", lambda: cugraph.bfs(graph, cu.MemoryBlock(np.int64, 1))),
        (TypeError, "must hold int32", lambda: cugraph.bfs(graph, [0.5])),
        (TypeError, "cugraph.Graph", lambda: cugraph.louvain([(0, 1)])),
        (TypeError, "pickled", lambda: pickle.dumps(graph)),
        (ValueError, "differ", lambda: cugraph.Graph([0, 1], [1])),
        (ValueError, "NaN", lambda: cugraph.Graph([0], [1], [np.nan])),
        (ValueError, "one vertex", lambda: cugraph.Graph([], [])),
        (cugraph.CuGraphError, "not symmetric", lambda: cugraph.Graph([0], [1], symmetric=True)),
        (cugraph.CuGraphError, "parallel edges", lambda: cugraph.Graph([0, 0], [1, 1])),
        (cugraph.CuGraphError, "invalid vertex", lambda: cugraph.Graph([0], [1], vertices=[0])),
        (cugraph.CuGraphError, "non-negative", lambda: cugraph.sssp(triangle(-WEIGHTS), 0)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_results_outlive_their_graph(cugraph_library):
    with triangle() as graph:
        counts = cugraph.triangle_count(graph)
    graph.free()
    assert list(counts.values) == [1, 1, 1]
    with pytest.raises(ValueError, match="has been freed"):
        cugraph.degrees(graph)


def test_threads_take_turns(cugraph_library):
    graph = triangle()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: np.array(cugraph.pagerank(graph).values), range(16)))
    np.testing.assert_allclose(found, 1 / 3, rtol=1e-5)


def test_a_kernel_feeds_cugraph_and_reads_its_result(cugraph_library, request):
    module = cu.module("""
      (defkernel star (void ((src int*) (dst int*)))
        (set (aref src thread-idx-x) (+ thread-idx-x 1))
        (set (aref dst thread-idx-x) 0))
      (defkernel scatter (void ((vertices int*) (ranks float*) (out float*)))
        (set (aref out (aref vertices thread-idx-x)) (aref ranks thread-idx-x)))""")
    src, dst, out = cu.MemoryBlock("int", 7), cu.MemoryBlock("int", 7), cu.MemoryBlock("float", 8)
    stream = cu.Stream()  # kept, since dropping it would wait for the kernel
    module.star(src, dst, grid_dim=1, block_dim=7, stream=stream)
    ranks = cugraph.pagerank(cugraph.Graph(src, dst), alpha=0.5)
    module.scatter(ranks.vertices, ranks.values, out, grid_dim=1, block_dim=8)
    if cugraph_library == "standin":
        assert set(request.getfixturevalue("standin").copies) == {"device_to_device"}
    np.testing.assert_allclose(out.numpy(), np.array([9, 2, 2, 2, 2, 2, 2, 2]) / 23, rtol=1e-3)


def test_every_function_is_called_by_its_real_parameter_names_and_may_fail(standin_cugraph):
    for name, call in EVERY_CALL.items():
        for successes in itertools.count():
            standin_cugraph.fail_after = successes
            try:
                with triangle() as graph:
                    call(graph)
                break
            except cugraph.CuGraphError as error:
                assert (error.name, error.text) == ("CUGRAPH_UNKNOWN_ERROR", "an injected failure")
        assert successes >= 2 and not standin_cugraph.live(), name
    assert sorted(f"cugraph_{name}" for name in standin_cugraph.calls) == functions_used()


def test_nothing_leaks_when_the_driver_fails(standin_cugraph, standin):
    with triangle() as graph:
        standin.fail("cuMemcpyDtoD", nth=2)
        with pytest.raises(cu.CudaError, match="cuMemcpyDtoD"):
            cugraph.triangle_count(graph)
    assert not standin.leaks()


def test_each_storage_is_built_once_and_dropping_the_graph_frees_both(standin_cugraph):
    graph = triangle()
    for _ in range(2):
        cugraph.pagerank(graph), cugraph.bfs(graph, 0)
    assert standin_cugraph.calls["graph_create_sg"] == standin_cugraph.live()["graph"] == 2
    del graph
    gc.collect(0)
    assert not standin_cugraph.live()


def test_a_graph_stays_on_its_own_gpu(standin_cugraph):
    with cu.device("cuda:1"):
        graph = triangle()
    with cu.device("cpu"):
        assert list(cugraph.core_number(graph).values) == [2, 2, 2]
    with cu.with_cuda(0, private=True), pytest.raises(cugraph.CuGraphError, match="primary"):
        triangle()


def test_a_changed_signature_is_reported_and_a_reordered_one_followed(standin_cugraph):
    library = load()
    view = library.call(
        "cugraph_type_erased_device_array_view_create",
        dtype=library.lib.INT32,
        n_elems=5,
        pointer=None,
    )
    assert library.call("cugraph_type_erased_device_array_view_size", p=view) == 5
    with pytest.raises(cugraph.CuGraphError, match="differs in p, view"):
        library.call("cugraph_type_erased_device_array_view_free", view=view)
    library.call("cugraph_type_erased_device_array_view_free", p=view)
    with pytest.raises(cugraph.CuGraphError, match="does not export cugraph_pagerank;"):
        library.call("cugraph_pagerank")
