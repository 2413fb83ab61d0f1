"""Combines what the threads of a block have reduced, so that each of them has the whole result."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import reduce
from math import prod

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, op
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import NUMBERS
from clcuda.lang.passes.tiles.gpu.integers import (
    THREAD,
    log2,
    masked,
    moved_bits,
    number,
    plus,
    times,
    unrolled,
    when,
)
from clcuda.lang.passes.tiles.gpu.layouts import LANE_BITS
from clcuda.lang.passes.tiles.gpu.shared_memory import touch
from clcuda.lang.passes.tiles.gpu.shares import Code, Share
from clcuda.lang.passes.tiles.gpu.tiles import Counters, Registers

_BITS_AT_ONCE = 4  # through shared memory, where each thread reads a value for every choice of them

Combine = Callable[[ir.Expr, ir.Expr], ir.Expr]


def across_threads(share: Share, parts: Registers, reduced: Container[int], join: Combine) -> Code:
    """Every thread combines in the same order, so all that hold one result hold the same bits."""
    threads = share.layout.threads
    distinct = [at for at, bit in enumerate(threads) if bit]
    pending = [at for at, bit in enumerate(threads) if bit and bit[0] in reduced]
    own = Registers(parts.var, {0: prod(parts.counts.values())})
    can_shuffle = share.hardware.has_shuffles and own.at({0: THREAD}).type in NUMBERS
    lanes = [at for at in pending if at < LANE_BITS and can_shuffle]

    def by_shuffles(counters: Counters) -> Code:
        code, part = Code(), own.at(counters)
        for at in lanes:
            other = bind(code, "other", op("shfl-xor", part, number(1 << at)))
            code.append(ir.Assign(part, join(part, other)))
        return code

    out = unrolled(own.counts, by_shuffles) if lanes else []
    distinct, pending = ([at for at in bits if at not in lanes] for bits in (distinct, pending))
    for first in range(0, len(pending), _BITS_AT_ONCE):
        now = pending[first : first + _BITS_AT_ONCE]
        distinct = [at for at in distinct if at not in now]
        out += _through_memory(share, own, distinct, now, join)
    return out


def _through_memory(
    share: Share, own: Registers, kept: list[int], joined: list[int], join: Combine
) -> Code:
    """Combines the threads that agree in the `kept` bits of their number and differ in `joined`."""
    bits, kind, count = kept + joined, own.at({0: THREAD}).type, own.counts[0]
    room = share.hardware.shared_bytes // 4 // (size_of(kind) << len(bits))
    batch = min(count, 1 << log2(max(room, 1)))
    region = share.tiles.region("parts", kind, [batch << len(bits)])
    copies = sum(1 << at for at in range(len(share.layout.threads)) if at not in bits)

    def slot(at: Counters, among: list[int], more: int = 0) -> ir.Expr:
        mine = moved_bits(THREAD, ((bit, to) for to, bit in enumerate(among)))
        return region.at([plus(times(at[0], 1 << len(bits)), mine, number(more))])

    def exchange(outer: Counters) -> Code:
        def part(at: Counters) -> ir.Expr:
            return own.at({0: plus(times(outer[0], batch), at[0])})

        def gather(at: Counters) -> Code:
            parts = (slot(at, kept, n << len(kept)) for n in range(1 << len(joined)))
            return [ir.Assign(part(at), reduce(join, parts))]

        offers = unrolled({0: batch}, lambda at: [ir.Assign(slot(at, bits), part(at))])
        return [
            touch(writes=[region]),
            *when([op("=", masked(THREAD, copies), 0)] if copies else [], offers),
            touch(reads=[region]),
            *unrolled({0: batch}, gather),
        ]

    return unrolled({0: count // batch}, exchange)
