"""The derivatives of a tile loop, which are tile loops too.

Reverse mode runs each pass again, and then its statements backwards. Before a statement changes a
tile, the old contents are saved, to be put back on the way down. A serial loop saves what it
carries at each step, and the step is run again from that. Most of this is never needed, and
`simplify` takes it out: of a matrix product's pass only two other products are left.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import EXTREMES, bind, cast, long, op, ref, rewrite, select, zero
from clcuda.lang.ir.constants import DIVISIONS
from clcuda.lang.ir.types import LONG, Struct, is_float, promoted
from clcuda.lang.ir.walk import is_same, replace, walk
from clcuda.lang.passes.tiles.accesses import (
    Code,
    at,
    copied,
    loads,
    new_tile,
    over,
    reduced,
    tiles_in,
    writes,
)
from clcuda.lang.passes.tiles.linearised import Linearised, tidied
from clcuda.lang.passes.tiles.nodes import Steps, Tile, Unsupported, Update
from clcuda.lang.passes.tiles.products import narrow_type


def normalised(body: ir.Body) -> ir.Body:
    """`body` with all its state in tiles, and only sums and new extremes for operators."""
    _check(body)
    return _in_tiles(body, variables_assigned(body), {}, tiles_in(body))


def _check(body: ir.Body) -> None:
    for node in walk(body):
        if isinstance(getattr(node, "type", None), Struct):
            raise Unsupported("it uses structs, vectors or complex numbers")
        arms = walk([node.then, node.otherwise]) if isinstance(node, ir.Select) else ()
        if any(map(_may_fault, arms if arms and is_float(node.type) else ())):  # type: ignore[attr-defined]
            raise Unsupported("it guards a load or a division by a test")


def _may_fault(node: ir.Node) -> bool:
    if isinstance(node, ir.Op):
        return node.name in DIVISIONS and not is_float(node.type)
    return isinstance(node, ir.Index) and not node.in_bounds


def _in_tiles(
    body: ir.Body, changing: set[ir.Var], places: dict[ir.Var, Any], tiles: Collection[ir.Var]
) -> ir.Body:
    def moved(node: Any) -> Any:
        return rewrite([node], lambda x: places.get(x.var, x) if isinstance(x, ir.Ref) else x)[0]  # type: ignore[arg-type]

    def store(var: ir.Var, value: ir.Expr, span: Any) -> Update:
        whole = frozenset([array_of(places[var])])
        return Update((), (), (), places[var], moved(value), span=span, whole=whole)

    out: Code = []
    for node in body:
        if isinstance(node, ir.Let) and (node.var in changing or is_float(node.var.type)):
            tile = new_tile(node.var.name, node.var.type, (), node.span)
            places[node.var] = at(tile.var, [long(0)], node.span)
            out += tile, store(node.var, node.value or zero(node.var.type), node.span)
        elif isinstance(node, ir.Assign):
            out.append(store(array_of(node.place), node.value, node.span))
        elif isinstance(node, ir.If):
            test = bind(out, "test", moved(node.test))
            arms = [_in_tiles(arm, changing, places, tiles) for arm in (node.then, node.otherwise)]
            out.append(ir.If(test, arms[0], arms[1], node.span))
        elif isinstance(node, Steps):
            out.append(replace(node, body=_in_tiles(node.body, changing, places, tiles)))
        elif isinstance(node, Update):
            out += _with_plain_operator(moved(node), tiles)
        else:
            out.append(moved(node))
    return tuple(out)


def _with_plain_operator(update: Update, tiles: Collection[ir.Var]) -> Code:
    place, name = update.place, update.operator
    if name in ("", "+") or not is_float(place.type):
        return [update]
    if not (reduced(update) or update.is_atomic or update.is_fresh):
        return [replace(update, operator="", value=op(name, place, update.value))]
    if name not in EXTREMES or not update.is_fresh:
        raise Unsupported(f"it reduces by {name}")
    if array_of(place) in tiles:
        return [update]
    tile, own = _like_place(update, place.type)
    whole = update.whole | {tile.var}
    return [tile, replace(update, place=own, whole=whole), _over_place(update, place, own, whole)]


def _like_place(update: Update, element: Any) -> tuple[Tile, ir.Index]:
    """A tile with an element for each of the update's places, and that element."""
    kept = _kept(update)
    tile = new_tile("part", element, kept.values(), update.span)
    return tile, at(tile.var, [*map(ref, kept)] or [long(0)], update.span)


def _kept(update: Update) -> dict[ir.Var, ir.Expr]:
    pairs, named = zip(update.indices, update.counts, strict=True), variables_used(update.place)
    return {index: count for index, count in pairs if index in named}


def _over_place(update: Update, place: ir.Expr, value: ir.Expr, whole: Any) -> Update:
    """A store for each of the update's places."""
    kept = _kept(update)
    return Update(tuple(kept), (*kept.values(),), (), place, value, span=update.span, whole=whole)


class _Derivative:
    """`shadows` has the array for the derivatives of each active argument.

    `active` also has the tiles that need one. Every statement is made with the variables of the one
    that it comes from, and `variants` gives each its own.
    """

    def __init__(
        self, body: ir.Body, active: Collection[ir.Var], shadows: Mapping[ir.Var, ir.Var]
    ) -> None:
        self.tiles, self.active, self.shadows = tiles_in(body), {*active}, dict(shadows)

    def shadow_tile(self, tile: Tile) -> Tile:
        element = promoted(tile.var.type.element)  # type: ignore[union-attr]
        made = new_tile(f"d-{tile.var.name}", element, tile.extents, tile.span)
        self.shadows[tile.var] = made.var
        return made

    def shadow(self, leaf: Any) -> ir.Index:
        array = self.shadows[array_of(leaf)]
        if isinstance(leaf, ir.Ref):
            return at(array, [long(0)], leaf.span)
        return replace(at(array, leaf.indices, leaf.span), in_bounds=leaf.in_bounds)

    def whole(self, update: Update, *others: Tile) -> frozenset[ir.Var]:
        shadows = [self.shadows[var] for var in update.whole if var in self.shadows]
        return update.whole.union(shadows, [tile.var for tile in others])

    def like(self, update: Update, linear: Linearised, *others: Tile, **changes: Any) -> Update:
        body, whole = tuple(linear.body), self.whole(update, *others)
        narrow = update.narrow or narrow_type(update)
        return tidied(replace(update, body=body, whole=whole, narrow=narrow, **changes))

    def ties(self, update: Update, out: Code) -> tuple[Tile, ir.Expr]:
        """Counts the terms that equal an extreme, which share its derivative evenly."""
        tile, place = _like_place(update, kind := update.value.type)
        one = select(op("=", update.value, update.place), ir.Const(kind, 1.0), zero(kind))
        whole = update.whole | {tile.var}
        out += tile, replace(update, place=place, value=one, operator="+", whole=whole)
        return tile, place


def _copy(tile: Tile, source: ir.Var, target: ir.Var, *step: ir.Expr) -> Update:
    """Between `tile` and another array, of which `step` gives the first index, if it has more."""

    def element(array: ir.Var, indices: list[ir.Expr]) -> ir.Index:
        return at(array, indices if array is tile.var else [*step, *indices], tile.span)

    made = over(tile, lambda indices: (element(target, indices), element(source, indices)))
    return made if step else replace(made, whole=frozenset([source, target]))


class Reverse(_Derivative):
    """Arguments are not written. The adjoint of one among `unread` is not reset either."""

    def __init__(self, *details: Any, unread: Collection[ir.Var]) -> None:
        super().__init__(*details)
        self._unread = unread

    def sweep(self, body: ir.Body) -> ir.Body:
        forward: Code = []
        backward: list[Code] = []
        start: Code = []
        blank: set[ir.Var] = set()  # the tiles that hold nothing yet
        for node in body:
            if isinstance(node, Tile):
                blank.add(node.var)
                if node.var in self.active:
                    made = self.shadow_tile(node)
                    start += made, _zeroed(made)
                forward.append(node)
                continue
            changed = [var for var in variables_used(node) if var in writes(node)]
            changed = [var for var in changed if var in self.tiles and var not in tiles_in(node)]
            if isinstance(node, Steps):
                backward.append(self._steps(node, changed, forward))
            else:
                restore = self._saved([var for var in changed if var not in blank], forward)
                forward += self._replayed((node,))
                backward.append(self._statement(node, restore))
            blank.difference_update(changed)
        return *forward, *start, *[node for part in backward[::-1] for node in part]

    def _replayed(self, body: tuple[Any, ...]) -> ir.Body:
        """Less the stores to arguments. What stands in a branch or a loop is declared anew."""
        own = self.tiles.keys() | tiles_in(body).keys()

        def change(node: Any) -> Any:
            return () if isinstance(node, Update) and array_of(node.place) not in own else node

        body = rewrite(body, change)
        return copied(body) if body and isinstance(body[0], Steps | ir.If) else body

    def _saved(self, changed: list[ir.Var], out: Code) -> Code:
        """Saves some tiles, and gives the statements that put them back."""
        restore: Code = []
        for tile in map(self.tiles.__getitem__, changed):
            old = replace(tile, var=replace(tile.var))
            out += old, _copy(tile, tile.var, old.var)
            restore.append(_copy(tile, old.var, tile.var))
        return restore

    def _statement(self, node: Any, restore: Code) -> Code:
        if isinstance(node, ir.If):
            arms = self.sweep(node.then), self.sweep(node.otherwise)
            return [*restore, ir.If(node.test, *arms, node.span), *restore]
        if not isinstance(node, Update) or array_of(node.place) not in self.active:
            return restore
        if any(array_of(x) is array_of(node.place) for x in loads(node)):
            return [*restore, *self._update(node, is_own=True)]
        return [*self._update(node, is_own=False), *restore]

    def _steps(self, loop: Steps, changed: list[ir.Var], forward: Code) -> Code:
        save: Code = []
        restore: Code = []
        index, back = replace(loop.index), ir.Var("back", LONG)
        first = self._saved(changed, forward)  # for the statements before the loop
        for tile in map(self.tiles.__getitem__, changed):
            element, extents = tile.var.type.element, (loop.count, *tile.extents)  # type: ignore[union-attr]
            forward.append(history := new_tile("history", element, extents, loop.span))
            self.tiles[history.var] = history
            save.append(_copy(tile, tile.var, history.var, ref(index)))
            restore.append(_copy(tile, history.var, tile.var, ref(loop.index)))
        body = copied(loop.body, {loop.index: ref(index)})
        forward += self._replayed((Steps(index, loop.count, (*save, *body), loop.span),))
        position = ir.Let(loop.index, op("-", op("-", loop.count, 1), ref(back)))
        body = position, *restore, *self.sweep(loop.body)
        return [Steps(back, loop.count, body, loop.span), *first]

    def _update(self, update: Update, is_own: bool) -> Code:
        """With `is_own` its value reads the array that it updates, which is as it was before."""
        out: Code = []
        place, array, others = update.place, array_of(update.place), list[Tile]()
        seed: ir.Expr = (target := self.shadow(place))
        is_store = update.is_fresh or not update.operator
        is_aligned = all(is_same(x, place) for x in loads(update) if array_of(x) is array)
        reset = _over_place(update, target, zero(target.type), self.whole(update))
        resets = [reset] if is_store and array not in self._unread else []
        if not is_aligned:  # it may read the very elements that it stores, or others
            tile, seed = _like_place(update, target.type)
            others.append(tile)
            out += tile, _over_place(update, seed, target, self.whole(update, tile)), *resets
            resets = []
        is_kept = array in self.tiles and not (is_own or update.operator)
        linear = Linearised(update, self.active, place if is_kept else None)
        if update.operator in EXTREMES:
            tile, ties = self.ties(update, out)
            others.append(tile)
            out.append(_over_place(update, ties, op("/", seed, ties), self.whole(update, tile)))
            seed = select(op("=", linear.value, place), ties, zero(ties.type))
        last: Code = []
        for leaf, adjoint in linear.adjoints(seed):
            shadow = self.shadow(leaf)
            changes = {"place": shadow, "value": cast(shadow.type, adjoint), "is_fresh": False}
            is_shared = array_of(leaf) not in self.tiles
            made = self.like(update, linear, *others, **changes, operator="+", is_atomic=is_shared)
            if is_aligned and array_of(leaf) is array:
                last, resets = [replace(made, operator=update.operator, is_atomic=False)], []
            else:
                out.append(made)
        return [*out, *last, *resets]


def _zeroed(tile: Tile) -> Update:
    def store(indices: list[ir.Expr]) -> tuple[ir.Expr, ir.Expr]:
        return (place := at(tile.var, indices, tile.span)), zero(place.type)

    return over(tile, store)


class Forward(_Derivative):
    """With `stores`, the arguments are written as well as their tangents."""

    def sweep(self, body: ir.Body, stores: bool) -> ir.Body:
        self._is_final = not stores

        def change(node: Any) -> Any:
            if isinstance(node, Tile) and node.var in self.active:
                return node, self.shadow_tile(node)
            if not isinstance(node, Update):
                return node
            own = [node] if stores or array_of(node.place) in self.tiles else []
            if array_of(node.place) not in self.active:
                return own
            if node.operator in EXTREMES:
                return *own, *self._extreme(node)
            return *self._update(node), *own

        return rewrite(body, change)

    def _update(self, update: Update) -> Code:
        linear = Linearised(update, self.active, None, self._is_final)
        place = self.shadow(update.place)
        first, *rest = linear.tangents(self.shadow) or [zero(place.type)]
        made = [self.like(update, linear, place=place, value=cast(place.type, x)) for x in rest]
        changes = {"place": place, "value": cast(place.type, first)}
        return [self.like(update, linear, **changes), *[replace(x, is_fresh=False) for x in made]]

    def _extreme(self, update: Update) -> Code:
        out: Code = []
        linear = Linearised(update, self.active, None, self._is_final)
        place = self.shadow(update.place)
        tile, ties = self.ties(update, out)
        [tangent] = linear.tangents(self.shadow) or [zero(place.type)]
        share = select(
            op("=", linear.value, update.place), op("/", tangent, ties), zero(place.type)
        )
        return [*out, self.like(update, linear, tile, place=place, value=share, operator="+")]
