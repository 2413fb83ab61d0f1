"""A pass as plain IR. Every thread runs its scalar statements, and its share of each update."""

from __future__ import annotations

from math import prod
from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import count_up, long
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.passes.tiles.accesses import copied, tiles_in
from clcuda.lang.passes.tiles.gpu import layouts, tensor_cores
from clcuda.lang.passes.tiles.gpu.facts import Facts, owner_of
from clcuda.lang.passes.tiles.gpu.hardware import Hardware
from clcuda.lang.passes.tiles.gpu.integers import log2
from clcuda.lang.passes.tiles.gpu.layouts import Layout
from clcuda.lang.passes.tiles.gpu.placement import instruction_of, kept_axes, place
from clcuda.lang.passes.tiles.gpu.reuse import with_loads_reused
from clcuda.lang.passes.tiles.gpu.scans import with_wide_scans
from clcuda.lang.passes.tiles.gpu.shared_memory import BARRIER, addresses, touch, with_barriers
from clcuda.lang.passes.tiles.gpu.shares import Code, Share
from clcuda.lang.passes.tiles.gpu.staging import at, new_tile, staged
from clcuda.lang.passes.tiles.gpu.tiles import Tiles
from clcuda.lang.passes.tiles.gpu.updates import lower_update
from clcuda.lang.passes.tiles.nodes import Block, Pass, Steps, Tile, Update
from clcuda.lang.source import NOWHERE

_SECTOR_BYTES, _LINE_BYTES = 32, 128


def lower(work: Pass, hardware: Hardware) -> Block:
    """It gives up shared memory, first that of the largest tiles, until the block fits."""
    for is_thrifty in False, True:
        facts = Facts(work)
        writer = _Writer(work, facts, hardware, is_thrifty)
        shareable = sorted(writer.shareable(), key=writer.bytes_of)
        shareable = [tile for tile in shareable if writer.bytes_of(tile) <= hardware.shared_bytes]
        for count in range(len(shareable), -1 if is_thrifty else len(shareable) - 1, -1):
            if block := writer.block(shareable[:count]):
                return block
    span = next((x.span for x in walk(work.body) if isinstance(x, Update)), NOWHERE)
    message = (
        f"these tiles need more than the device's {hardware.shared_bytes} bytes of shared memory"
    )
    raise CompileError(message, span, "give smaller sizes")


class _Writer:
    def __init__(self, work: Pass, facts: Facts, hardware: Hardware, is_thrifty: bool) -> None:
        self._facts, self._hardware, self._is_thrifty = facts, hardware, is_thrifty
        body = work.body
        if not is_thrifty:
            body = with_loads_reused(with_wide_scans(body, facts), facts)
        self._staged = staged(body, facts, hardware, "tf32" in work.declarations, is_thrifty)
        self._placement = place(self._staged, facts, hardware)

    def shareable(self) -> list[ir.Var]:
        """The tiles that could be in shared memory, or else in global memory."""
        fixed = {*self._placement.registers, *self._staged.tiles}
        return [tile for tile in tiles_in(self._staged.body) if tile not in fixed]

    def bytes_of(self, tile: ir.Var) -> int:
        return prod(self._facts.shape(tile)) * tile.type.element.size  # type: ignore[union-attr]

    def block(self, shared: list[ir.Var]) -> Block | None:
        threads, rings = self._placement.threads, self._staged.rings
        self._tiles = tiles = Tiles(self._facts, self._placement.registers)
        for tile in *shared, *(self._staged.tiles - tiles.registers.keys()):
            shape = self._facts.shape(tile)
            tiles.share(tile, (rings[tile], *shape[1:]) if tile in rings else shape)
        body = self._body(self._staged.body)
        starts = addresses(body)
        size = max((start + region.size for region, start in starts.items()), default=0)
        if size > self._hardware.shared_bytes:
            return None
        return Block(with_barriers(body, starts), threads, {"launch-bounds": (threads,)}, size)

    def _body(self, body: Any) -> ir.Body:
        out: Code = []
        for node in body:
            self._statement(node, out)
        return tuple(out)

    def _statement(self, node: Any, out: Code) -> None:
        tiles = self._tiles
        match node:
            case Update():
                self._update(node, out)
            case Tile(var) if var in tiles.registers:
                out.append(ir.Let(tiles.registers[var].var, None, node.span))
            case Tile(var) if var in tiles.regions:
                out.append(touch(kept=[tiles.regions[var]]))
            case Tile(var):
                out.append(replace(node, extents=tuple(map(long, self._facts.shape(var)))))
            case Steps():
                count = ir.Var("steps", node.count.type)
                self._statement(ir.Let(count, node.count), out)
                start, loop = count_up(node.index, ir.Ref(count.type, count), self._body(node.body))
                out += start, replace(loop, span=node.span, unroll=1)
            case ir.If():
                test, arms = (
                    self._scalar(node.test, out),
                    map(self._body, (node.then, node.otherwise)),
                )
                out.append(ir.If(test, next(arms), next(arms), node.span))
            case _:
                out.append(node if node is BARRIER else self._scalar(node, out))

    def _scalar(self, node: Any, out: Code) -> Any:
        out.append(touch(reads=self._tiles.common(self._facts.memories(node))))
        return self._tiles.lowered(node)

    def _share(self, update: Update, layout: Layout) -> Share:
        is_padded = owner_of(update.place) in self._staged.tiles
        return Share(update, layout, self._facts, self._tiles, self._hardware, is_padded)

    def _update(self, update: Update, out: Code) -> None:
        share, target = self._share(update, self._placement.layouts[update]), owner_of(update.place)
        if target in self._staged.rings:  # whose barriers are in place already
            share.start(out)
            out += *tensor_cores.copy_async(share), touch(kept=[self._tiles.regions[target]])
        elif layout := self._better_layout(share):
            self._store_through_shared_memory(share, layout, out)
        else:
            out += lower_update(share, instruction_of(update, self._staged))

    def _better_layout(self, share: Share) -> Layout | None:
        """One in which to store to an argument, if the update's own would fill no whole sectors."""
        update, own, hardware = share.update, share.layout, self._hardware
        if self._is_thrifty or not hardware.packet_bytes or len(own.sizes) != 2:
            return None
        if owner_of(update.place) in self._facts.tiles or kept_axes(update) != [0, 1]:
            return None
        axis, size = self._facts.unit_axis(update.place, update), size_of(update.place.type)
        if axis is None or any(map(share.has_strips, share.axes)):
            return None
        run = 1 if update.is_atomic else share.packet(update.place, True, hardware.packet(size))[1]
        lanes = min(log2(_LINE_BYTES // (run * size)), layouts.LANE_BITS)
        better = layouts.coalesced(own.sizes, self._placement.threads, axis, run, lanes)
        ours, theirs = (min(x.warp_run(axis, run) * size, _SECTOR_BYTES) for x in (own, better))
        return better if ours < theirs else None

    def _store_through_shared_memory(self, share: Share, layout: Layout, out: Code) -> None:
        update, minor = share.update, share.layout.lane_axis
        indices, counts = ((x[1 - minor], x[minor]) for x in (update.indices, update.counts))
        tile = new_tile(self._facts, "results", update.value.type, counts, Code())
        self._tiles.share(tile, layout.along([1 - minor, minor]).sizes, layout.lane_axis != minor)
        results = at(tile, indices)
        first = replace(update, place=results, operator="", is_fresh=False, is_atomic=False)
        [second] = copied([replace(update, body=(), value=results)])
        for part, chosen in (first, share.layout), (second, layout):
            out += lower_update(self._share(part, chosen), None)  # type: ignore[arg-type]
