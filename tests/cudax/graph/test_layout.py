"""ForceAtlas2 follows its paper's formulas, and its tree of bodies changes little."""

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax import graph as cg

KERNELS = {"engine": "kernels"}


def lengths(vectors):
    return np.linalg.norm(vectors, axis=-1, keepdims=True)


def forces(matrix, places, scaling_ratio=2, gravity=1, **modes):
    masses, apart = (matrix > 0).sum(1, keepdims=True) + 1, places[:, None] - places
    distances = lengths(apart) + np.eye(len(places))[..., None]
    pushes = scaling_ratio * masses * (masses * apart / distances**2).sum(1)
    pulls = apart * np.log1p(distances) / distances if modes.get("linlog") else apart
    pulls = (matrix[..., None] * pulls).sum(1) / (masses if modes.get("distributed_action") else 1)
    inward = places if modes.get("strong_gravity") else places / lengths(places)
    return pushes - pulls - gravity * masses * inward, masses


def example(size):
    graph = nx.powerlaw_cluster_graph(size, 2, 0.3, seed=1)
    nx.set_edge_attributes(graph, {(u, v): 1 + (u + v) % 3 for u, v in graph.edges}, "weight")
    return graph, np.random.default_rng(0).normal(0, 30, (size, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"weight": None},
        {"weight": "weight", "linlog": True, "scaling_ratio": 5},
        {"weight": None, "distributed_action": True, "strong_gravity": True, "gravity": 0.3},
    ],
)
def test_a_step_follows_the_forces(device, options):
    theirs, start = example(75)
    force, masses = forces(nx.to_numpy_array(theirs, weight=options["weight"]), start, **options)
    speed = np.sqrt(0.05 * np.sqrt(75))  # the least jitter; at first the traction is half the swing
    jitter = max(speed, min(10, speed**2 * (masses * lengths(force)).sum() / 2 / 75**2))
    speed = min(jitter / 2, 1.5)
    expected = start + force * speed / (1 + np.sqrt(speed * masses * lengths(force)))
    graph = cg.Graph.from_networkx(theirs)
    found = cg.forceatlas2_layout(graph, start, max_iter=1, theta=0, **options, **KERNELS)
    np.testing.assert_allclose(found.array, expected, rtol=1e-9)


def test_far_groups_repel_nearly_as_their_members_would(device):
    theirs, start = example(1500)
    graph = cg.Graph.from_networkx(theirs)
    exact, rough = (
        cg.forceatlas2_layout(graph, start, max_iter=1, **options, **KERNELS).array - start
        for options in ({"theta": 0}, {})
    )
    assert 1e-6 < np.mean(lengths(rough - exact) / lengths(exact)) < 0.01


def test_the_forces_come_to_rest():
    theirs, start = example(100)
    matrix = nx.to_numpy_array(theirs, weight=None)
    end = cg.forceatlas2_layout(cg.Graph.from_networkx(theirs), start, max_iter=1000, theta=0).array
    before, after = (lengths(forces(matrix, places)[0]).sum() for places in (start, end))
    assert after < before / 100


def test_cliques_lie_apart_and_a_seed_repeats():
    graph = cg.Graph.from_networkx(nx.DiGraph(nx.ring_of_cliques(6, 10).edges))
    layout = cg.forceatlas2_layout(graph, seed=1)
    places = np.array([layout[v] for v in range(60)]).reshape(6, 10, 2)
    nearest = lengths(places[:, :, None] - places.mean(1))[..., 0].argmin(2)
    assert (nearest == np.arange(6)[:, None]).all()
    assert dict(cg.forceatlas2_layout(graph, seed=1)) == dict(layout)


def test_places_to_start_from():
    graph = cg.Graph.from_edges(list("abc"), list("bcd"))
    layout = cg.forceatlas2_layout(graph, {"c": (100, 200), "a": (101, 202)}, max_iter=0)
    assert layout["c"] == (100, 200) and np.ptp(layout.array, axis=0).max() <= 2
    assert dict(cg.forceatlas2_layout(graph, layout, max_iter=0)) == dict(layout)
    assert np.abs(cg.forceatlas2_layout(graph, np.full((4, 2), 0.1), max_iter=5).array).max() < 99
    for bad in {"a": (1, 2, 3)}, {"a": (1, np.nan)}, np.zeros((3, 2)):
        with pytest.raises(ValueError, match="two finite numbers"):
            cg.forceatlas2_layout(graph, bad)


def test_vertices_that_start_at_one_place_part():
    graph = cg.Graph.from_networkx(nx.star_graph(4))
    places = cg.forceatlas2_layout(graph, np.zeros((5, 2)), seed=1, **KERNELS).array
    assert (lengths(places[:, None] - places)[..., 0] + np.eye(5)).min() > 0.5
