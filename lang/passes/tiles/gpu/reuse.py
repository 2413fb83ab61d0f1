"""Loads a part of an argument once, into a tile, where several updates in a row read it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from math import prod
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import rewrite
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.tiles.accesses import map_blocks
from clcuda.lang.passes.tiles.gpu.facts import Facts, certain, owner_of, subscripts
from clcuda.lang.passes.tiles.gpu.staging import assignment, at, new_tile
from clcuda.lang.passes.tiles.nodes import Update
from clcuda.lang.passes.tiles.products import as_product

_MOST_ELEMENTS = 1 << 14  # which a block holds in registers, beside a tile of results

Read = tuple[int, ir.Index, list[int]]  # the update's position, the element, and its axes in order


def with_loads_reused(body: ir.Body, facts: Facts) -> ir.Body:
    return map_blocks(body, lambda block: _block(block, facts))


def _reads(update: Update, facts: Facts) -> Iterator[tuple[Hashable, ir.Index, list[int]]]:
    """The elements of arguments that all its indices select, each with a key for that part."""
    sizes = [facts.capacity(count) or _MOST_ELEMENTS + 1 for count in update.counts]
    if as_product(update) or prod(sizes) > _MOST_ELEMENTS:
        return
    for access in certain(update):
        found = subscripts(access, update) or []
        axes = [x.axis for x in found if x.axis is not None]
        parts = [*(x.start for x in found), *(update.counts[axis] for axis in axes)]
        is_whole = len(axes) == len(sizes) > 0 and all(map(facts.is_steady, parts))
        if is_whole and owner_of(access) not in facts.tiles:
            yield (owner_of(access), *(x.step for x in found), *map(facts.key, parts)), access, axes


def _block(body: ir.Body, facts: Facts) -> ir.Body:
    groups: list[list[Read]] = []
    current: dict[Any, list[Read]] = {}
    for position, node in enumerate(body):
        for key, access, axes in _reads(node, facts) if isinstance(node, Update) else ():
            if key not in current:
                groups.append(current.setdefault(key, []))
            current[key].append((position, access, axes))
        written = facts.written(node)
        current = {k: x for k, x in current.items() if facts.storage(k[0]).name not in written}
    out: list[list[Any]] = [[node] for node in body]
    for group in groups:
        first, source, axes = group[0]
        if first == group[-1][0]:
            continue
        code, update = list[Any](), out[first][-1]
        indices, counts = ([part[x] for x in axes] for part in (update.indices, update.counts))
        tile = new_tile(facts, owner_of(source).name, source.type, counts, code)
        out[first][-1:-1] = *code, assignment(indices, counts, at(tile, indices), source)
        for position, access, axes in group:
            update = out[position][-1]
            held = at(tile, [update.indices[axis] for axis in axes])
            out[position][-1] = _replaced(update, access, held)
    return tuple(node for nodes in out for node in nodes)


def _replaced(update: Update, old: ir.Index, new: ir.Index) -> Update:
    *body, value = rewrite([*update.body, update.value], lambda x: new if x is old else x)  # type: ignore[arg-type]
    return replace(update, body=tuple(body), value=value)
