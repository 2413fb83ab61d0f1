"""Searches that take vertices one at a time, and break every tie as NetworkX does.

Which path is found, and in what order, depends on the order of each row, so one thread does it all.
Each starts from the sources at the front of `order`, appends what it reaches, and returns how many
there then are. `arrivals` is -1 but at the sources, and becomes the entry by which each is reached.
A source is its own parent.
"""

from __future__ import annotations

from typing import Any

import clcuda.api as cu


@cu.defkernel
def breadth_first(
    offsets: Any,
    neighbours: Any,
    limit: float,
    target: int,
    count: int,
    order: Any,
    arrivals: Any,
    parents: Any,
    distances: Any,
) -> int:
    head, tail = 0, count
    while head < tail and order[head] != target and distances[order[head]] < limit:
        u = order[head]
        head += 1
        for entry in range(offsets[u], offsets[u + 1]):
            v = neighbours[entry]
            if arrivals[v] < 0:
                arrivals[v], parents[v], distances[v] = entry, u, distances[u] + 1
                order[tail] = v
                tail += 1
    return tail


@cu.defkernel
def dijkstra(
    offsets: Any,
    neighbours: Any,
    weights: Any,
    limit: float,
    target: int,
    order: Any,
    arrivals: Any,
    parents: Any,
    distances: Any,
    keys: Any,
    turns: Any,
    waiting: Any,
) -> int:
    """Has one source. The heap is `keys` and `turns`; `waiting[turn]` is the vertex queued then."""
    keys[0], turns[0], waiting[0] = 0.0, 0, order[0]
    size, queued, settled = 1, 1, 0
    while size > 0:
        nearest, u = keys[0], waiting[turns[0]]
        size -= 1
        key, turn, hole = keys[size], turns[size], 0
        while 2 * hole + 1 < size:
            child = 2 * hole + 1
            if child + 1 < size and _precedes(
                keys[child + 1], turns[child + 1], keys[child], turns[child]
            ):
                child += 1
            if _precedes(key, turn, keys[child], turns[child]):
                break
            keys[hole], turns[hole] = keys[child], turns[child]
            hole = child
        keys[hole], turns[hole] = key, turn
        if nearest > distances[u]:
            continue
        order[settled] = u
        settled += 1
        if u == target:
            break
        for entry in range(offsets[u], offsets[u + 1]):
            v, further = neighbours[entry], nearest + weights[entry]
            if further > limit or (arrivals[v] >= 0 and further >= distances[v]):
                continue
            arrivals[v], parents[v], distances[v] = entry, u, further
            hole = size
            while hole > 0 and further < keys[(hole - 1) // 2]:
                keys[hole], turns[hole] = keys[(hole - 1) // 2], turns[(hole - 1) // 2]
                hole = (hole - 1) // 2
            keys[hole], turns[hole], waiting[queued] = further, queued, v
            size += 1
            queued += 1
    return settled


@cu.defkernel
def _precedes(key: float, turn: int, other_key: float, other_turn: int) -> bool:
    return key < other_key or (key == other_key and turn < other_turn)


@cu.defkernel
def bellman_ford(
    offsets: Any,
    neighbours: Any,
    weights: Any,
    order: Any,
    arrivals: Any,
    parents: Any,
    distances: Any,
    downwards: Any,
    by_vertex: Any,
    by_entry: Any,
) -> int:
    """Has one source. Gives -1 for a negative cycle, or else fills `downwards`, parents first.

    A vertex is passed over while one that ties for its parent is queued, since it will improve.
    The ties are a linked list of entries. The last two arrays start as zeros.
    """
    queue, is_queued, last_tie, version = by_vertex[0], by_vertex[1], by_vertex[2], by_vertex[3]
    tail_of, tie_before, tied_in = by_entry[0], by_entry[1], by_entry[2]
    n, source = len(order), order[0]
    queue[0], last_tie[source], version[source] = source, -1, 1
    head, tail, reached, unchecked = 0, 1, 1, 0
    while head < tail:
        u = queue[head % n]
        head += 1
        is_queued[u] = 0
        tie = last_tie[u]
        while tie >= 0 and is_queued[tail_of[tie]] == 0:
            tie = tie_before[tie]
        if tie >= 0:
            continue
        for entry in range(offsets[u], offsets[u + 1]):
            v, further = neighbours[entry], distances[u] + weights[entry]
            if arrivals[v] < 0 or further < distances[v]:
                if v in (source, u):
                    return -1
                if arrivals[v] < 0:
                    order[reached] = v
                    reached += 1
                arrivals[v], parents[v], distances[v], last_tie[v] = entry, u, further, -1
                version[v] += 1
                unchecked += 1
                if is_queued[v] == 0:
                    queue[tail % n], is_queued[v] = v, 1
                    tail += 1
            if further == distances[v] and tied_in[entry] != version[v]:
                tail_of[entry], tie_before[entry], tied_in[entry] = u, last_tie[v], version[v]
                last_tie[v] = entry
        if unchecked > reached:
            unchecked = 0
            if not _parents_first(reached, order, parents, downwards, by_vertex[4]):
                return -1
    return reached if _parents_first(reached, order, parents, downwards, by_vertex[4]) else -1


@cu.defkernel
def _parents_first(count: int, order: Any, parents: Any, downwards: Any, is_placed: Any) -> bool:
    """False if the parents form a cycle, which only a negative one can."""
    for at in range(count):
        is_placed[order[at]] = 0
    downwards[0], is_placed[order[0]] = order[0], 1
    placed = 1
    for at in range(count):
        v, above = order[at], 0
        while is_placed[v] == 0:
            v = parents[v]
            above += 1
            if above > count:
                return False
        v = order[at]
        for step in range(above):
            downwards[placed + above - 1 - step], is_placed[v] = v, 1
            v = parents[v]
        placed += above
    return True
