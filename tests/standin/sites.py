"""Numbers the statements of PTX in the order in which the lanes of a warp wait for each other.

A statement comes after all that lead to it. A loop's statements lie together, and its head has a
second number after them all, where lanes wait until the others have finished the pass.
"""

import itertools
import re

import networkx as nx

_JUMP = re.compile(r"\s*(@\S+\s+)?(?:bra[.\w]*\s+([\w$]+)|ret\b|exit\b|trap\b)")


def number(pieces):
    """Two dicts by position in `pieces`: every statement's site, and each loop head's second."""
    labels = {piece["label"]: at for at, piece in enumerate(pieces) if piece["label"]}
    flow = nx.DiGraph()
    flow.add_nodes_from(range(len(pieces) + 1))
    for at, piece in enumerate(pieces):
        jump = _JUMP.match(piece["text"] or "")
        if jump and jump[2]:
            flow.add_edge(at, labels[jump[2]])
        if not jump or jump[1]:
            flow.add_edge(at, at + 1)
    sites, heads, numbers = {}, {}, itertools.count()

    def visit(graph):
        parts = nx.condensation(graph)
        members = dict(parts.nodes(data="members"))
        for part in nx.lexicographical_topological_sort(parts, lambda part: min(members[part])):
            inside = members[part]
            head = min(inside, key=lambda at: (set(flow.pred[at]) <= inside, at))
            sites[head] = next(numbers)
            if len(inside) > 1:
                visit(graph.subgraph(inside - {head}).copy())
                heads[head] = next(numbers)

    visit(flow)
    return sites, heads
