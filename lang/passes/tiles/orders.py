"""Orders the passes of a tile loop so that those which add to one element never run together.

A product's gradient adds a whole tile to each operand's, and on a CPU atomics would cost several
times as much as the product does.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import permutations
from math import prod
from typing import NamedTuple

Axes = frozenset[int]


class Order(NamedTuple):
    """Blocks differ along the `parallel` axes, and each block runs through the others in turn.

    With a `diagonal`, there is a launch for each position along its second axis. In launch `t`,
    the block that is at `n` along the first is at `n + t` along the second, wrapping round. So no
    two blocks of a launch are alike along either.
    """

    parallel: Axes
    diagonal: tuple[int, ...] = ()

    def keeps_apart(self, owners: Axes) -> bool:
        """Whether blocks share no element of an array that is divided along these axes."""
        return self.parallel <= owners and not (self.diagonal and owners.isdisjoint(self.diagonal))

    def blocks(self, extents: Sequence[int]) -> int:
        return prod(extents[axis] for axis in (*self.parallel, *self.diagonal[:1]))

    def launches(self, extents: Sequence[int]) -> int:
        return extents[self.diagonal[1]] if self.diagonal else 1


def choose_order(extents: Sequence[int], free: Axes, costly: Collection[Axes], cores: int) -> Order:
    """Only the `free` axes may be parallel.

    `costly` has the axes that divide each array whose atomics are worth avoiding.
    """
    every = frozenset([axis for axis in free if extents[axis] > 1])
    common = every.intersection(*costly)
    pairs = [x for x in permutations(every - common, 2) if extents[x[0]] <= extents[x[1]]]
    for order in (Order(common), *[Order(common, pair) for pair in pairs]):
        blocks = order.blocks(extents)
        is_even = blocks >= 0.7 * cores * -(-blocks // cores)
        if is_even and all(map(order.keeps_apart, costly)):
            return order
    return Order(every)
