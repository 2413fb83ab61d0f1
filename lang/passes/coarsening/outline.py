"""The explicit-grid program of a variant."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from math import gcd
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import root_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    FALSE,
    TRUE,
    bind,
    cast,
    coordinate,
    element,
    fields,
    long,
    op,
    ref,
    select,
)
from clcuda.lang.ir.types import INT, LONG, packet
from clcuda.lang.ir.walk import map_body, map_children, replace
from clcuda.lang.passes.coarsening.streams import Stream, Survey
from clcuda.lang.passes.coarsening.variants import Packing, Runs, Variant
from clcuda.lang.passes.loops.normal_form import copied
from clcuda.lang.passes.schedule.layout import Layout
from clcuda.lang.passes.schedule.pfor import outline_pfor
from clcuda.lang.passes.schedule.plan import Outlined, Plan
from clcuda.lang.passes.schedule.warp_tree import WarpTree

# From a stream's number and a pass's last index: the indices of that stream's offset 0.
_Locate = Callable[[int, ir.Expr], Sequence[ir.Expr]]


def outline_variant(plan: Plan, variant: Variant) -> Outlined:
    """Its own parameters are those of `outline_pfor`, then the numbers of a `Choice`."""
    survey, width, groups = variant.survey, variant.width, variant.groups
    own = [ir.Var(name, INT) for name in ("head", "busy", "rest", "thread")]
    head, busy, rest, thread = map(ref, own)
    rows = [] if variant.is_flat else [ir.Var(x.name, INT) for x in survey.indices[:-1]]
    outer = [cast(LONG, ref(row)) for row in rows] or [long(0)] * (survey.rank - 1)

    offsets = [
        [ir.Var(name, INT) for name in ("start", *["step"] * survey.rank)] for _ in variant.leaders
    ]

    def by_offsets(number: int, last: ir.Expr) -> list[ir.Expr]:
        _, *steps = (ref(x) for x in offsets[variant.leaders[number]])
        step = ir.Const(INT, variant.packings[number].step) if variant.packings else steps[-1]
        moves = [op("*", ref(row), each) for row, each in zip(rows, steps, strict=False)]
        offset = _sum([*moves, op("*", cast(INT, last), step), ref(offsets[number][0])])
        return [*(long(0) for _ in survey.streams[number].forms[1:]), cast(LONG, offset)]

    locate = by_offsets if offsets else _by_indices(survey, outer)

    def wide(value: ir.Expr) -> ir.Expr:
        return cast(variant.index_type, value)

    grouped: list[ir.Stmt] = []
    group, gap = wide(thread), op("*", cast(LONG, busy), width)
    if not rows:
        block, threads = coordinate("block-idx", 0, variant.index_type), variant.layout.width
        group = op("+", op("*", block, threads * groups), wide(coordinate("thread-idx", 0)))
        gap = long(threads * width)
    first = bind(grouped, "first", cast(LONG, op("+", op("*", group, width), wide(head))))
    starts = [op("+", first, op("*", gap, n)) if n else first for n in range(groups)]
    grouped += _passes(survey, locate, outer, starts, width, variant.packings)

    single: list[ir.Stmt] = []
    number = thread if rows else op("-", thread, busy)
    skipped = select(op("<", number, head), long(0), op("*", cast(LONG, busy), width * groups))
    position = bind(single, "position", op("+", cast(LONG, number), skipped))
    single += _passes(survey, locate, outer, [position], 1, ())
    left_over = ir.If(op("<", number, rest), tuple(single))
    is_busy = op("<", thread, busy)
    # Rows may be short, so the same threads take what is left over, and none is added for it.
    body = (
        (ir.If(is_busy, tuple(grouped)), left_over)
        if rows
        else (ir.If(is_busy, tuple(grouped), (left_over,)),)
    )
    loop = ir.Pfor((*rows, own.pop()), (), body)
    own += [var for each in offsets for var in each]
    return outline_pfor(plan, loop, variant.layout, own, tests_last_index=False)


def outline_runs(
    plan: Plan, loop: ir.Preduce, layout: Layout, shuffles: bool, runs: Runs
) -> Outlined:
    """A reduction's first pass, with the parameters of `outline_pass`.

    No product is fused with a sum, since a compiler would choose which ones anew for each variant.
    """
    survey, outer = runs.survey, [cast(LONG, ref(index)) for index in loop.indices[:-1]]

    def passes(start: ir.Expr, count: int) -> tuple[ir.Body, list[ir.Expr]]:
        values = [ir.Var("value", loop.var.type) for _ in range(count)]
        packings = runs.packings if count == runs.width else ()
        own = [{loop.var: ref(value)} for value in values]
        body = _passes(survey, _by_indices(survey, outer), outer, [start], count, packings, own)
        return (*(ir.Let(value, None) for value in values), *body), [*map(ref, values)]

    tree = WarpTree(plan, loop, layout, shuffles)
    return tree.outlined(*tree.untested_runs(passes, runs.width), {ir.UNFUSED: ()})


def _by_indices(survey: Survey, outer: Sequence[ir.Expr]) -> _Locate:
    sizes = [cast(LONG, size) for size in survey.factors[survey.rank :]]
    return lambda n, last: [_value(x, [*outer, last, *sizes]) for x in survey.streams[n].forms]


def _passes(
    survey: Survey,
    locate: _Locate,
    outer: Sequence[ir.Expr],
    starts: Sequence[ir.Expr],
    width: int,
    packings: Sequence[Packing],
    own: Sequence[Mapping[ir.Var, ir.Expr]] = (),
) -> ir.Body:
    """`width` passes from each of `starts`: all the loads, then all the work, then the stores.

    `own` has what each pass of a group uses in place of some variables.
    """
    loads: list[ir.Stmt] = []
    work: list[ir.Stmt] = []
    stores: list[ir.Stmt] = []
    for start in starts:
        held = {}
        for number, stream in enumerate(survey.streams):
            packing = packings[number] if packings else None
            held[stream] = each = _Held(stream, locate(number, start), width, packing)
            loads += each.loads()
            stores += each.stores()
        for n in range(width):
            values = zip(survey.indices, (*outer, op("+", start, n)), strict=True)
            indices = {index: cast(index.type, value) for index, value in values}
            places = {x: (held[stream], offset) for x, (stream, offset) in survey.places.items()}
            work += copied(
                _in_registers(survey.body, places, n), {**indices, **(own[n] if own else {})}
            )
    return *loads, *work, *stores


def _in_registers(body: ir.Body, places: dict[Any, tuple[_Held, int]], number: int) -> ir.Body:
    def visit(node: Any) -> Any:
        if node in places:
            held, offset = places[node]
            return ref(held.variables[number * held.step + offset], node.span)
        new = map_children(node, visit)
        stored = places.get(root_of(node.place)) if isinstance(node, ir.Assign) else None
        if stored and (is_changed := stored[0].is_changed):
            return new, ir.Assign(ref(is_changed), TRUE)
        return new

    return map_body(body, visit)


class _Held:
    """A stream's elements for one group of passes, in variables by their offsets from the first."""

    def __init__(
        self, stream: Stream, indices: Sequence[ir.Expr], width: int, packing: Packing | None
    ) -> None:
        self._stream, self._indices, self._packing = stream, indices, packing
        self._type: Any = self._place(0, 0).type
        self.step = packing.step if packing else 0
        shifts = [n * self.step for n in range(width)]
        offsets = sorted({shift + offset for shift in shifts for offset in stream.offsets})
        self.variables = {offset: ir.Var(stream.array.name, self._type) for offset in offsets}
        self._stored = {shift + offset for shift in shifts for offset in stream.stored}
        is_optional = stream.stored and not stream.is_always_stored
        self.is_changed = ir.Var("changed", FALSE.type) if is_optional else None

    def loads(self) -> ir.Body:
        body: list[ir.Stmt] = [ir.Let(self.is_changed, FALSE)] if self.is_changed else []
        if not self._stream.is_loaded:
            return *body, *(ir.Let(var, None) for var in self.variables.values())
        for offsets, place in self._pieces():
            values = [place] if place.type == self._type else fields(bind(body, "packet", place))
            body += map(ir.Let, map(self.variables.__getitem__, offsets), values)
        return tuple(body)

    def stores(self) -> ir.Body:
        body = []
        for offsets, place in self._pieces():
            values = tuple(ref(self.variables[offset]) for offset in offsets)
            value = values[0] if place.type == self._type else ir.Make(place.type, values)
            body += [] if self._stored.isdisjoint(offsets) else [ir.Assign(place, value)]
        return (ir.If(ref(self.is_changed), tuple(body)),) if self.is_changed else tuple(body)

    def _pieces(self) -> Iterator[tuple[range, ir.Index]]:
        """The widest aligned accesses that cover the elements, and nothing beside them."""
        left, size = [*self.variables], self._stream.size
        _, alignment, phase = self._packing or (0, 1, 0)
        while left:
            first, count, best = left[0], 0, self._type.align
            aligned = gcd(alignment, phase + first * size)
            for n, offset in enumerate(left, 1):
                if offset == first + n - 1 and best < gcd(aligned, n * size):
                    count, best = n, gcd(aligned, n * size)
            yield range(first, first + max(count, 1)), self._place(first, count, best)
            del left[: max(count, 1)]

    def _place(self, offset: int, count: int, alignment: int = 0) -> ir.Index:
        """A packet of `count` elements; with none, the plain element."""
        *leading, last = self._indices
        place: Any = element(
            self._stream.array, *leading, op("+", last, offset) if offset else last
        )
        kind = packet(place.type, count, alignment) if count else place.type
        return replace(place, type=kind, in_bounds=True)  # type: ignore[no-any-return]


def _value(form: Affine, factors: Sequence[ir.Expr]) -> ir.Expr:
    parts = []
    for term, n in form.terms.items():
        product = reduce(lambda x, y: op("*", x, y), [factors[number] for number in sorted(term)])
        parts.append(product if n == 1 else op("*", product, LONG.wrap(n)))
    if form.constant or not parts:
        parts.append(long(LONG.wrap(form.constant)))
    return _sum(parts)


def _sum(parts: Sequence[ir.Expr]) -> ir.Expr:
    return reduce(lambda x, y: op("+", x, y), parts)
