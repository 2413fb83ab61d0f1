"""Removes the copies, the zeroing and the unused work that raising and derivatives leave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import contains, count_nodes, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, identity, rewrite
from clcuda.lang.ir.types import Array, Pointer, is_float, promoted
from clcuda.lang.ir.walk import is_same, replace, walk
from clcuda.lang.passes.tiles.accesses import (
    Code,
    copied,
    key_of,
    loads,
    map_blocks,
    pruned,
    reads,
    reduced,
    tiles_in,
    updates_in,
    writes,
)
from clcuda.lang.passes.tiles.nodes import Steps, Tile, Update
from clcuda.lang.passes.tiles.products import as_product


def simplified(body: ir.Body, are_apart: bool) -> ir.Body:
    """With `are_apart`, no argument that is read overlaps another that is written."""
    tiles, size = tiles_in(body), None
    while size != (size := count_nodes(body)):
        body = _live(map_blocks(body, _with_fresh_sums), set(), tiles)
        body = _live(map_blocks(body, _Forwarding(tiles, are_apart).block), set(), tiles)
    return body


def _overwrites(update: Update) -> bool:
    """Whether nothing of the tile's old contents is left."""
    return array_of(update.place) in update.whole and (update.is_fresh or not update.operator)


def _live(body: ir.Body, live: set[ir.Var], tiles: Container[ir.Var]) -> ir.Body:
    """The statements that matter if the variables in `live` do. It becomes those needed before."""
    out: Code = []
    named: set[ir.Var] = set()
    node: Any
    for node in body[::-1]:
        if isinstance(node, Update):
            target = array_of(node.place)
            if target in tiles and target not in live and not contains(node, ir.Assert):
                continue
            if not node.operator and is_same(node.place, node.value):
                continue
            node = pruned(node)
            live -= {target} if _overwrites(node) else set()
            live |= reads(node)
        elif isinstance(node, ir.If):
            other = set(live)
            then, otherwise = _live(node.then, live, tiles), _live(node.otherwise, other, tiles)
            live |= other
            if not (then or otherwise):
                continue
            node = replace(node, then=then, otherwise=otherwise)
            live.update(variables_used(node.test))
        elif isinstance(node, Steps):
            while True:
                inner = _live(node.body, before := set(live), tiles)
                if before <= live:
                    break
                live |= before
            if not inner:
                continue
            node = replace(node, body=inner)
            live.update(variables_used(node.count))
        elif isinstance(node, ir.Assign):
            if live.isdisjoint(variables_used(node.place)):
                continue
            live -= {node.place.var} if isinstance(node.place, ir.Ref) else set()
            live.update(variables_used(node.value))
        elif isinstance(node, ir.Let | Tile) and node.var not in named:
            continue
        else:
            live -= {node.var} if isinstance(node, ir.Let | Tile) else set()
            live.update(variables_used(node))
        named.update(variables_used(node))
        out.append(node)
    return tuple(out[::-1])


def _is_fill(update: Update) -> bool:
    return _overwrites(update) and not update.operator and isinstance(update.value, ir.Const)


def _with_fresh_sums(body: ir.Body) -> ir.Body:
    """An update of a tile that holds its operator's identity need not look at that."""
    out: Code = []
    fills: dict[ir.Var, ir.Expr] = {}
    node: Any
    for node in body:
        if isinstance(node, Update) and node.operator and (target := array_of(node.place)) in fills:
            start = identity(node.operator, node.place.type)
            is_own = target in map(array_of, loads(node))
            if target in node.whole and not is_own and is_same(fills[target], start):
                is_plain = not reduced(node) and node.value.type == node.place.type
                node = replace(node, operator="") if is_plain else replace(node, is_fresh=True)
        for var in writes(node):
            fills.pop(var, None)
        if isinstance(node, Update) and _is_fill(node):
            fills[array_of(node.place)] = node.value
        out.append(node)
    return tuple(out)


class _Forwarding:
    """Moves the work that fills a tile to where that is read, so that the tile goes."""

    def __init__(self, tiles: Container[ir.Var], are_apart: bool) -> None:
        self._tiles, self._are_apart = tiles, are_apart

    def block(self, body: ir.Body) -> ir.Body:
        out: Code = list(body)
        own = {node.var for node in body if isinstance(node, Tile)}
        stores = Counter(array_of(update.place) for update in updates_in(body))
        for position in range(len(out)):
            node = out[position]
            if not (isinstance(node, Update) and _overwrites(node)):
                continue
            if (tile := array_of(node.place)) in own and stores[tile] == 1:
                self._forward(node, tile, out, position)
            if len(out) > len(body):
                return self.block(tuple(out))
        return tuple(out)

    def _forward(self, source: Update, tile: ir.Var, out: Code, position: int) -> None:
        readers = [n for n in range(position + 1, len(out)) if tile in variables_used(out[n])]
        if not readers or tile in reads(source) or contains(source, ir.Assert):
            return
        last = out[readers[-1]]
        between = out[position + 1 : readers[-1] + (not isinstance(last, Update))]
        if any(self._may_alias(a, b) for a in writes(between) for b in reads(source)):
            return
        is_only = len(readers) == 1 and isinstance(last, Update)
        if source.operator:
            if is_only and (merged := self._merged(source, last)):
                out[readers[0] : readers[0] + 1] = merged
            return
        if not (self._is_cheap(source) or (is_only and _reads_each_once(last, tile))):
            return
        if isinstance(last, Update) and self._disturbs(last, source):
            return
        for n in readers:
            if isinstance(out[n], ir.Let | ir.Assign) and not source.body:
                out[n] = _inlined(source, out[n], [])
            else:
                [out[n]] = rewrite([out[n]], lambda x: self._into(source, x))  # type: ignore[arg-type]

    def _may_alias(self, a: ir.Var, b: ir.Var) -> bool:
        are_arguments = all(
            isinstance(x.type, Array | Pointer) and x not in self._tiles for x in (a, b)
        )
        return a is b or (are_arguments and not self._are_apart)

    def _is_cheap(self, source: Update) -> bool:
        """Whether it only copies a tile, or makes numbers from its indices."""
        if isinstance(source.value, ir.Index):
            return array_of(source.value) in self._tiles and not source.body
        nodes = list(walk(source.value))
        is_exact = not any(isinstance(x, ir.Op) and is_float(x.type) for x in nodes)
        return is_exact and not source.body and len(nodes) < 16 and not loads(source)

    def _disturbs(self, reader: Update, source: Update) -> bool:
        """Whether `reader` could store to an element before `source` had read it for another."""
        target = array_of(reader.place)
        if not any(self._may_alias(target, var) for var in reads(source)):
            return False
        merged = self._into(source, reader)
        used = [x for x in loads(merged) if self._may_alias(target, array_of(x))]
        is_aligned = all(key_of(*x.indices) == key_of(*merged.place.indices) for x in used)
        return not is_aligned or bool(reduced(reader)) or reader.is_fresh

    def _into(self, source: Update, reader: Any) -> Any:
        tile = array_of(source.place)
        if not isinstance(reader, Update) or tile not in reads(reader):
            return reader
        before: Code = []
        made = _inlined(source, reader, before)
        whole = made.whole - {tile}
        others, used = {*map(array_of, loads(source))}, {*variables_used(reader)}
        for var in others:
            is_whole = tile in reader.whole and var in source.whole
            is_whole &= var in reader.whole or var not in used
            whole = whole | {var} if is_whole else whole - {var}
        made = replace(made, body=(*before, *made.body), whole=whole)
        return reader if as_product(reader) and not as_product(made) else _as_sum(made)

    def _merged(self, source: Update, reader: Update) -> list[Update]:
        """`reader` as a reduction straight into its place, if it only stores or adds `source`."""
        target, tile, first = array_of(reader.place), array_of(source.place), list[Update]()
        value, operator = reader.value, reader.operator
        if reader.body or reduced(reader) or tile not in reader.whole or source.body:
            return []
        if any(self._may_alias(target, var) for var in reads(source)):
            return []
        if as_product(source) and not operator and isinstance(value, ir.Op) and value.name == "+":
            rest, value = sorted(value.args, key=lambda x: array_of(x) is tile)
            first, operator = [replace(reader, value=rest, whole=reader.whole - {tile})], "+"
            if tile in variables_used(rest) or target not in self._tiles:
                return []
        if not (isinstance(value, ir.Index) and array_of(value) is tile):
            return []
        if operator not in ("", source.operator) or not _reads_each_once(reader, tile):
            return []
        if promoted(value.type) != reader.place.type or (
            reader.is_atomic and not as_product(source)
        ):
            return []
        [source] = copied([source])  # type: ignore[assignment]
        pairs = zip(value.indices, source.place.indices, strict=True)  # type: ignore[union-attr]
        [place] = copied([reader.place], {x.var: y for x, y in pairs if isinstance(x, ir.Ref)})
        whole = source.whole - {tile} | reader.whole & {target}
        changes = {"is_fresh": reader.is_fresh or not operator, "is_atomic": reader.is_atomic}
        return [*first, replace(source, place=place, whole=whole, **changes)]


def _reads_each_once(reader: Update, tile: ir.Var) -> bool:
    used = {key_of(x): x for x in loads(reader) if array_of(x) is tile}
    return len(used) == 1 and all({*reader.indices} <= {*variables_used(x)} for x in used.values())


def _inlined(source: Update, reader: Any, before: Code) -> Any:
    """`reader`, with what `source` stores in place of each load. That may need `before` to run."""
    tile, made = array_of(source.place), dict[object, ir.Expr]()
    count = sum(array_of(x) is tile for x in loads(reader))

    def change(node: Any) -> Any:
        if not (isinstance(node, ir.Index) and array_of(node) is tile):
            return node
        if (key := key_of(node)) not in made:
            pairs = zip(source.place.indices, node.indices, strict=True)  # type: ignore[union-attr]
            values = {x.var: y for x, y in pairs if isinstance(x, ir.Ref)}
            *body, value = copied([*source.body, source.value], values)
            before.extend(body)
            is_shared = count > 1 and isinstance(reader, Update) and bool(loads(source))
            is_shared &= not isinstance(value, ir.Index)
            made[key] = bind(before, "value", value) if is_shared else value  # type: ignore[arg-type,assignment]
        return made[key]

    return rewrite([reader], change)[0]  # type: ignore[arg-type]


def _as_sum(update: Update) -> Update:
    """`x = x + y` as an update of `x`."""
    match update.value:
        case ir.Op(_, "+", (old, term)) if not update.operator and is_same(old, update.place):
            return replace(update, operator="+", value=term)
    return update
