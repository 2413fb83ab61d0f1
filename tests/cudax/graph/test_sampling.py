"""node2vec's walks and samples of neighbours have the odds that define them, on both engines."""

from collections import Counter
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax import graph as cg
from tests.standin.cugraph.fixtures import *  # noqa: F403

COPIES = 3000


def check_odds(drawn, odds):
    counts, total = Counter(drawn), sum(odds.values())
    assert set(counts) <= {outcome for outcome in odds if odds[outcome]}
    for outcome in odds:
        share = odds[outcome] / total
        spread = (share * (1 - share) * len(drawn)) ** 0.5
        assert abs(counts[outcome] - share * len(drawn)) <= 4.5 * spread + 1


def check_node2vec(engine):
    """From 0 the only step is to 1, whence a walk can go back, stay near 0, or go further."""
    arcs = [0, 0, 1, 1, 1, 1], [1, 2, 0, 2, 3, 4], [1, 1e-9, 1, 2, 3, 4]
    graph = cg.Graph.from_edges(*arcs, directed=True)
    for weight, p, q in ("weight", 0.25, 2), (None, 4, 0.5), ("weight", 1e9, 1e9):
        walks = cg.random_walks(graph, [0] * COPIES, 2, weight, 1, p=p, q=q, engine=engine)
        weights = arcs[2][2:] if weight else [1] * 4
        odds = dict(zip(arcs[1][2:], np.divide(weights, [p, 1, q, q]), strict=True))
        check_odds([walk[2] for walk in walks if walk[1] == 1], odds)


def check_samples(engine, copies):
    """Many copies of one star, since each vertex is sampled once in a hop."""
    hubs, weights = np.arange(copies) + 6, [1, 2, 3, 4, 0.5, 9]
    arcs = hubs.repeat(6), list(range(6)) * copies, weights * copies
    graph = cg.Graph.from_edges(*arcs, directed=True)

    def drawn(count, **options):
        found = cg.sample_neighbors(graph, hubs, [count], seed=2, engine=engine, **options)
        assert found.sources.tolist() == hubs.repeat(count).tolist()
        assert found.weights.tolist() == np.take(weights, found.targets).tolist()
        return [tuple(sorted(row)) for row in found.targets.reshape(copies, count).tolist()]

    for count in 2, 4:
        check_odds(drawn(count), dict.fromkeys(combinations(range(6), count), 1))
    odds = Counter()
    for a, b in permutations(range(6), 2):
        odds[min(a, b), max(a, b)] += weights[a] * weights[b] / (sum(weights) - weights[a])
    check_odds(drawn(2, weight="weight"), odds)
    check_odds(np.ravel(drawn(7, weight="weight", replace=True)).tolist(), dict(enumerate(weights)))


def check_hops(engine):
    theirs = nx.karate_club_graph()
    graph, fan_out = cg.Graph.from_networkx(theirs), [3, -1, 2, 0, 5]
    found = cg.sample_neighbors(graph, [0, 11, 0], fan_out, seed=5, engine=engine)
    assert found.engine == engine
    reached = {0, 11}
    for hop, count in enumerate(fan_out):
        arcs = list(
            zip(*(e[found.hops == hop] for e in (found.sources, found.targets)), strict=True)
        )
        assert len(set(arcs)) == len(arcs) and all(theirs.has_edge(*arc) for arc in arcs)
        expected = {v: len(theirs[v]) if count < 0 else min(count, len(theirs[v])) for v in reached}
        assert Counter(u for u, _ in arcs) == Counter(expected)
        reached = {v for _, v in arcs}
    again = cg.sample_neighbors(graph, [0, 11], fan_out, seed=5, engine=engine)
    for name in ("sources", "targets", "hops"):
        assert getattr(again, name).tolist() == getattr(found, name).tolist()


def test_kernels(device):
    check_node2vec("kernels")
    check_samples("kernels", COPIES)
    check_hops("kernels")


def test_cugraph(cugraph_library):
    check_node2vec("cugraph")
    check_samples("cugraph", 300)
    check_hops("cugraph")


@pytest.mark.parametrize("count, replace, size", [(-1, False, 2), (3, False, 2), (50, True, 50)])
def test_an_arc_that_weighs_nothing_is_never_drawn(count, replace, size):
    graph = cg.Graph.from_edges([0, 0, 0, 1], [1, 2, 3, 2], [1, 0, 1, 0], directed=True)
    found = cg.sample_neighbors(graph, [0, 1], [count], replace=replace, weight="weight", seed=0)
    assert set(found.targets) == {1, 3} and len(found) == size


def test_bad_arguments():
    graph = cg.Graph.from_edges([5, 5], [6, 8], [1e308, 1e308])
    for call, error, words in [
        (lambda: cg.sample_neighbors(graph, [5], 3), TypeError, r"such as \[3\]"),
        (lambda: cg.sample_neighbors(graph, [5], []), ValueError, "fan_out is empty"),
        (lambda: cg.sample_neighbors(graph, [5], [-2]), ValueError, "at least -1"),
        (lambda: cg.sample_neighbors(graph, [7], [1]), cg.UnknownVertexError, "source 7"),
        (lambda: cg.random_walks(graph, p=0), ValueError, "p must be from"),
        (lambda: cg.random_walks(graph), ValueError, "more than a float holds"),
    ]:
        with pytest.raises(error, match=words):
            call()
