"""How values are held: each scalar leaf of a type is a scalar, a scalar a segment, or a vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clcuda.lang.analysis.variance import Level, Variance
from clcuda.lang.codegen.llvm.analysis.layout import Layout
from clcuda.lang.codegen.llvm.builder import Builder, Reg, constant, constants, i32, lane_bits
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import Scalar, Type


class Strided(NamedTuple):
    """The value of each segment's first lane; each later lane adds `stride`."""

    bases: tuple[Reg, ...]
    stride: int = 0


Leaf = Reg | Strided
Value = list[Leaf]

# A narrow float is held as its bits, and needs its casts in conversions.py.
_ELEMENTS = {
    "bool": "i1", "int8": "i8", "uint8": "i8", "int16": "i16", "uint16": "i16", "int": "i32",
    "uint": "i32", "long": "i64", "ulong": "i64", "half": "i16", "float": "float",
    "double": "double", "bfloat16": "i16",
}  # fmt: skip


def element_of(kind: Scalar) -> str:
    """The LLVM type of a scalar in a register."""
    return kind.spelling(_ELEMENTS, "the CPU")


def zero(kind: Type) -> Value:
    return [constant(element_of(leaf), 0) for _, leaf in leaves(kind)]


def is_uniform(leaf: Leaf) -> bool:
    return isinstance(leaf, Reg) and not leaf.lanes


class Lanes:
    """Moves leaves between their three forms."""

    def __init__(self, builder: Builder, layout: Layout) -> None:
        self._b = builder
        self._layout = layout

    def vector(self, leaf: Leaf) -> Reg:
        b, layout = self._b, self._layout
        if isinstance(leaf, Reg):
            return leaf if leaf.lanes else b.splat(leaf, layout.lanes)
        if leaf.bases[0].element == "i1" and layout.segments > 1:
            # LLVM joins vectors of bools one lane at a time, but words at once.
            bits = constant(lane_bits(layout.lanes), 0)
            row = bits.like((1 << layout.length) - 1)
            for number, base in enumerate(leaf.bases):
                bits = b.op("or", bits, b.op("shl", b.select(base, row, 0), number * layout.length))
            return b.from_bits(bits, layout.lanes)
        flat = b.concatenate([b.splat(base, layout.length) for base in leaf.bases])
        if not leaf.stride:
            return flat
        steps = [leaf.stride * lane for lane in range(layout.length)] * layout.segments
        if flat.element == "ptr":
            return b.offset(flat, constants("i64", steps))
        return b.op("add", flat, constants(flat.element, steps))

    @staticmethod
    def scalar(leaf: Leaf) -> Reg:
        assert isinstance(leaf, Reg) and not leaf.lanes
        return leaf

    def segment(self, vector: Reg, number: int) -> Reg:
        length = self._layout.length
        return self._b.shuffle(vector, range(number * length, (number + 1) * length))

    def parts(self, leaf: Leaf, variance: Variance) -> Sequence[Reg]:
        """The registers that hold `leaf` as a value of this variance."""
        if variance.level == Level.LANE:
            return [self.vector(leaf)]
        if isinstance(leaf, Reg) and leaf.lanes == 1:
            return [self._b.extract(leaf, i32(0))]
        count = self._layout.segments if variance.level == Level.ROW else 1
        return leaf.bases if isinstance(leaf, Strided) else [leaf] * count

    @staticmethod
    def leaf(parts: Sequence[Reg], variance: Variance) -> Leaf:
        return Strided(tuple(parts), variance.stride) if variance.level == Level.ROW else parts[0]

    def shaped(self, value: Value, variance: Variance) -> Value:
        return [self.leaf(self.parts(leaf, variance), variance) for leaf in value]

    def templates(self, kind: Scalar, variance: Variance) -> list[Reg]:
        """Nameless registers with the types that `parts` gives."""
        lanes = self._layout.lanes if variance.level == Level.LANE else 0
        count = self._layout.segments if variance.level == Level.ROW else 1
        return [Reg(element_of(kind), lanes, "")] * count


class Cell:
    """Stack slots for one changing value. LLVM turns them into registers."""

    def __init__(
        self,
        builder: Builder,
        lanes: Lanes,
        kind: Type,
        variance: Variance,
        place: Callable[[Reg], Reg] | None = None,
    ) -> None:
        self._b = builder
        self._lanes = lanes
        self._variance = variance
        self.slots = [
            [(like, (place or builder.slot)(like)) for like in lanes.templates(leaf, variance)]
            for _, leaf in leaves(kind)
        ]

    def read(self) -> Value:
        loaded = [[self._b.load(like, slot) for like, slot in leaf] for leaf in self.slots]
        return [self._lanes.leaf(parts, self._variance) for parts in loaded]

    def write(self, value: Value, first: int = 0, mask: Reg | None = None) -> None:
        for leaf, slots in zip(value, self.slots[first:], strict=False):
            parts = self._lanes.parts(leaf, self._variance)
            for part, (like, slot) in zip(parts, slots, strict=True):
                kept = self._b.select(mask, part, self._b.load(like, slot)) if mask else part
                self._b.store(kept, slot)
