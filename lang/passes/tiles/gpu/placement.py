"""Chooses the size of the block, each update's layout, and the tiles that stay in registers.

A product's layout is fixed by its instruction. Other updates take that of a tile that they touch,
if it has one yet, and else one that suits their accesses to global memory. The choices only matter
for speed: a tile on which two updates disagree goes to memory, where any thread can reach it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import NARROW_FLOATS
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.tiles.gpu import layouts
from clcuda.lang.passes.tiles.gpu.facts import Facts, elements, owner_of, subscripts
from clcuda.lang.passes.tiles.gpu.hardware import Hardware
from clcuda.lang.passes.tiles.gpu.layouts import FRAGMENT, Layout
from clcuda.lang.passes.tiles.gpu.staging import Staged
from clcuda.lang.passes.tiles.nodes import Update
from clcuda.lang.passes.tiles.products import indices_in

_WARP = 1 << layouts.LANE_BITS
_USUAL_SHARE, _LARGEST_SHARE = 16, 64  # of an update's elements, for one thread
_SUMS_A_THREAD = 128
_MOST_THREADS, _MOST_FOR_PRODUCTS, _FOR_LONG_AXES = 512, 256, 256
_INNER_AT_ONCE = 4
_ENDLESS = 1 << 40  # the size of an axis whose count has no bound

ROW, COLUMN, INNER = range(3)  # the indices of a staged product


class Placement(NamedTuple):
    """An update whose layout is smaller than its counts goes through them a *strip* at a time."""

    threads: int
    layouts: dict[Update, Layout]
    registers: dict[ir.Var, Layout]


def instruction_of(update: Update, staged: Staged) -> str | None:
    """The built-in for a product, which is empty if there is none; None for any other update."""
    return staged.products.get(update.indices[-1]) if update.indices else None


def kept_axes(update: Update) -> list[int] | None:
    """The indices that tell its places apart. None if it is unclear which choices share one."""
    found = subscripts(update.place, update)
    return None if found is None else sorted(x.axis for x in found if x.axis is not None)


def place(staged: Staged, facts: Facts, hardware: Hardware) -> Placement:
    return _Placer(staged, facts, hardware).placement()


class _Placer:
    def __init__(self, staged: Staged, facts: Facts, hardware: Hardware) -> None:
        self._staged, self._facts, self._hardware = staged, facts, hardware
        updates = [*dict.fromkeys(x for x in walk(staged.body) if isinstance(x, Update))]
        self._sizes = {update: self._sizes_of(update) for update in updates}
        self._updates = sorted(updates, key=lambda update: -prod(self._sizes[update]))
        self._products = [x for x in updates if instruction_of(x, staged) is not None]
        self._threads = min(max(self._wanted_threads(), _WARP), hardware.threads)
        self._layouts: dict[Update, Layout] = {}
        self._held: dict[ir.Var, Layout] = {}
        # One length of run for all, so that they agree.
        sizes = [size_of(x.type) for var, x in elements(updates) if self._is_packed(var, x)]
        self._run = hardware.packet(max(min(sizes), 2)) if sizes else 1

    def _is_packed(self, array: ir.Var, access: ir.Index) -> bool:
        return len(access.indices) > 0 and self._facts.storage(array).is_aligned

    def _sizes_of(self, update: Update) -> tuple[int, ...]:
        sizes = [self._facts.capacity(count) or _ENDLESS for count in update.counts]
        for var, access in elements(update):
            if var in self._staged.tiles:
                found = subscripts(access, update) or ()
                for x, size in zip(found, self._facts.shape(var), strict=True):
                    if x.axis is not None:
                        sizes[x.axis] = size
        return tuple(sizes)

    def _wanted_threads(self) -> int:
        if not self._products:
            largest = max(map(prod, self._sizes.values()), default=1)
            if largest > _MOST_THREADS * _LARGEST_SHARE:
                return _FOR_LONG_AXES
            return min(largest // _USUAL_SHARE, _MOST_THREADS)
        sums = [prod(self._sizes[update][:INNER]) for update in self._products]
        if not all(instruction_of(update, self._staged) for update in self._products):
            return min(max(sums) // _USUAL_SHARE, _MOST_FOR_PRODUCTS)
        most = _MOST_FOR_PRODUCTS >> (2 * sum(sums) <= _MOST_FOR_PRODUCTS * _SUMS_A_THREAD)
        return min(max(sums) // FRAGMENT**2 * _WARP, most)

    def placement(self) -> Placement:
        for update in self._products:
            self._choose(update, self._for_product(update))
        while pending := [update for update in self._updates if update not in self._layouts]:
            adopted = ((update, x) for update in pending for x in self._adopted(update))
            self._choose(*next(adopted, None) or (pending[0], self._own(pending[0])))
        return Placement(self._threads, self._layouts, self._in_registers())

    def _for_product(self, update: Update) -> Layout:
        sizes = self._sizes[update]
        if instruction_of(update, self._staged):
            # A warp that has whole rows reduces them alone, and feeds them to the next product.
            by_rows = len(self._products) > 1 or any(map(self._is_reduction, self._updates))
            return layouts.for_tensor_cores(sizes, self._threads, ROW, COLUMN, by_rows)
        runs = [1, 1, 1]
        for _, access in elements(update.value):
            if unit := self._facts.unit_subscript(access, update):
                packet = self._hardware.packet(size_of(access.type))
                runs[unit.axis or 0] = min(packet, _INNER_AT_ONCE)
        strip = (*sizes[:INNER], min(sizes[INNER], _INNER_AT_ONCE))
        return layouts.for_outer_products(strip, self._threads, ROW, COLUMN, (runs[0], runs[1]))

    def _is_reduction(self, update: Update) -> bool:
        kept = kept_axes(update)
        return update not in self._products and kept is not None and len(kept) < len(update.indices)

    def _choose(self, update: Update, layout: Layout) -> None:
        self._layouts[update] = layout
        for var, needed in self._needs(update):
            if needed and var not in self._staged.tiles:
                self._held.setdefault(var, needed)

    def _axes(self, access: ir.Index, update: Update) -> list[int | None] | None:
        """The index along each axis of a tile; None unless it could be in registers."""
        found = subscripts(access, update)
        if found is None:
            return None
        shape = self._facts.shape(owner_of(access))
        is_plain = all(x.is_index or size == 1 for x, size in zip(found, shape, strict=True))
        return [x.axis if x.is_index else None for x in found] if is_plain else None

    def _needs(self, update: Update) -> Iterator[tuple[ir.Var, Layout | None]]:
        """Each tile that it touches, and the layout in which its registers would serve."""
        instruction, sizes = instruction_of(update, self._staged), self._sizes[update]
        for var, access in elements((*update.body, update.place, update.value)):
            if var not in self._facts.tiles:
                continue
            layout, axes = self._layouts[update], self._axes(access, update)
            if axes is None or any(x is not None and layout.sizes[x] != sizes[x] for x in axes):
                yield var, None
            elif instruction and INNER in axes:
                is_left = ROW in axes and access.type in NARROW_FLOATS and "tf32" not in instruction
                left = layouts.as_left_operand(layout, ROW, COLUMN, INNER)
                yield var, left.along(axes) if is_left else None
            else:
                needed = layout.along(axes)
                yield var, needed if needed.sizes == self._facts.shape(var) else None

    def _adopted(self, update: Update) -> Iterator[Layout]:
        sizes = self._sizes[update]
        for var, access in elements((update.place, update.value, *update.body)):
            if var in self._held and (axes := self._axes(access, update)) is not None:
                spread = [axes.index(x) if x in axes else None for x in range(len(sizes))]
                if (layout := self._held[var].along(spread)).sizes == sizes:
                    yield layout

    def _own(self, update: Update) -> Layout:
        sizes, facts = [*self._sizes[update]], self._facts
        accesses = [x for _, x in elements((update.value, *update.body, update.place))]
        accesses.sort(key=lambda x: (owner_of(x) in facts.tiles, -len(indices_in(x, update))))
        units = (facts.unit_subscript(access, update) for access in accesses)
        axes = [*(x.axis for x in units if x), *reversed(range(len(sizes)))]
        order = [*dict.fromkeys(x for x in axes if x is not None and sizes[x] > 1)]
        if owner_of(update.place) in self._staged.tiles:
            run = self._hardware.packet(size_of(update.place.type))
            is_packed = facts.storage(owner_of(accesses[0])).is_aligned
            return layouts.coalesced(sizes, self._threads, len(sizes) - 1, run if is_packed else 1)
        if prod(sizes) > self._threads * _LARGEST_SHARE:
            room = self._threads * _USUAL_SHARE
            for axis in order:
                sizes[axis] = min(sizes[axis], room)
                room //= sizes[axis]
        return layouts.coalesced(sizes, self._threads, next(iter(order), None), self._run)

    def _in_registers(self) -> dict[ir.Var, Layout]:
        needs: dict[ir.Var, set[Layout | None]] = defaultdict(set)
        nodes = list(walk(self._staged.body))
        others = Counter(node.var for node in nodes if isinstance(node, ir.Ref))
        for update in (node for node in nodes if isinstance(node, Update)):
            for var, needed in self._needs(update):
                needs[var].add(needed)
                others[var] -= 1
        agreed = {var: found.pop() for var, found in needs.items() if len(found) == 1}
        return {
            var: layout
            for var, layout in agreed.items()
            if layout and (not others[var] or prod(layout.sizes) == 1)
        }
