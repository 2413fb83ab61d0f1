"""Calls between functions, and the walks of a graph against NetworkX."""

import networkx as nx

from clcuda.lang.analysis.callgraph import closure, postorder, reachable, recursive
from tests.support.kernels import program

HELPERS = """
(defkernel leaf (int ((n int))) (return n))
(defkernel ping (int ((n int))) (return (if (> n 0) (pong (- n 1)) (leaf n))))
(defkernel pong (int ((n int))) (return (ping n)))
(defkernel add (int ((a int) (b int))) (return (+ a b)))"""


def test_recursion_and_reach():
    made = program("(set i (preduce add ((j 9)) (ping j)))", HELPERS)
    assert recursive(made) == {"ping", "pong"}
    assert reachable(made, made.entry) == {"add", "ping", "pong", "leaf"}
    assert reachable(made, made.functions["leaf"]) == set()


def test_postorder_puts_successors_first_and_breaks_every_cycle():
    for seed in range(40):
        graph = nx.gnp_random_graph(12, 0.15, seed, directed=True)
        order, heads = postorder(0, graph.successors)
        assert set(order) == closure([0], graph.successors) == {0} | nx.descendants(graph, 0)
        for a, b in graph.subgraph(order).edges:
            assert order.index(b) < order.index(a) or b in heads
        assert all(head in closure(graph[head], graph.successors) for head in heads)
