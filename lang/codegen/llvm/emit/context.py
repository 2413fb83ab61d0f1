"""The state of one LLVM function while it is written: its gang, its mask, fuel and faults."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from clcuda.lang.codegen.llvm.analysis.arrays import element_type
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.codegen.llvm.builder import Builder, Operand, Reg, constant, constants, i32, i64
from clcuda.lang.codegen.llvm.emit.masks import WideMaskBuilder
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.emit.values import Lanes, Leaf, Strided
from clcuda.lang.codegen.llvm.runtime.abi import Fault, Frame, Job, Request
from clcuda.lang.codegen.llvm.runtime.support import FRAME, call_refuel, define_fault
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, FixedArray

SCRATCH = Reg("ptr", 0, "%scratch")
LAUNCH_SHARED = Reg("ptr", 0, "%launch_shared")
DEPTH = Reg("i32", 0, "%depth")
STOP = "stop"  # the label that leaves the function at once


class Prefetch(NamedTuple):
    """An array is prefetched this many bytes `ahead` of its loads, if `test` is None or holds."""

    ahead: int
    test: Reg | None


class Context:
    def __init__(self, unit: Unit, variances: Variances, is_kernel: bool) -> None:
        self.unit = unit
        self.usage = unit.usage
        self.layout = unit.layout
        self.variances = variances
        self.is_kernel = is_kernel
        self.b = b = (Builder if unit.target.has("avx512f") else WideMaskBuilder)(unit.module)
        self.lanes = Lanes(b, unit.layout)
        self.mask: Reg | None = None  # None when every lane is on
        self._fallback = False
        self.bailout: str | None = None  # where speculative code goes if a lane is out of bounds
        self.nontemporal: dict[ir.Var, Reg] = {}  # outputs, and whether each is large this launch
        self.prefetched: dict[ir.Var, Prefetch] = {}
        self.appended: set[ir.Var] = set()
        self.stack: dict[ir.Var, Reg] = {}  # the local arrays that are not in scratch memory
        self.gang = i32(0)
        self.row = self.fused_width = i32(0)  # in a fused layout
        self.block_index = [i32(0)] * 3
        self._words: dict[tuple[int, str], Reg] = {}
        with b.prologue():
            self.job = b.word(FRAME, Frame.JOB, "ptr")
            self.request = b.word(self.job, Job.REQUEST, "ptr")
            self._fuel = b.slot(i64(0))
            b.store(b.word(FRAME, Frame.FUEL), self._fuel)

    def request_word(self, position: int, element: str = "i64") -> Reg:
        if (position, element) not in self._words:
            with self.b.prologue():
                self._words[position, element] = self.b.word(self.request, position, element)
        return self._words[position, element]

    def length(self, array: ir.Var, axis: int = 0) -> Reg:
        """Of an argument or a global along an axis, or of shared memory that is sized at launch."""
        if isinstance(array.type, FixedArray):
            return self.b.op(
                "udiv", self.request_word(Request.SHARED_BYTES), array.type.element.size
            )
        return self.request_word(self.unit.words[array] + 1 + axis)

    def axes(self, array: ir.Var) -> list[tuple[Reg, int | Reg]]:
        """The length and the stride in bytes along each axis of an argument or a global."""
        size = element_type(array).size
        if not isinstance(array.type, Array):
            return [(self.length(array), size)]
        rank = array.type.rank
        lengths = [self.length(array, axis) for axis in range(rank)]
        first = self.unit.words[array] + 1 + rank
        strides: list[int | Reg] = [self.request_word(first + axis) for axis in range(rank)]
        strides[-1] = size if array in self.unit.dense else strides[-1]
        strides = [self.unit.strides.get((array, axis), x) for axis, x in enumerate(strides)]
        return list(zip(lengths, strides, strict=True))

    def reaches(self, array: ir.Var) -> Iterator[Reg]:
        """The bytes from the first element to the last along each axis, which may be negative."""
        for length, stride in self.axes(array):
            yield self.b.op("mul", self.b.intrinsic("usub.sat", length, 1), stride)

    def has_bytes(self, array: ir.Var, least: int) -> Reg:
        size = i64(element_type(array).size)
        for axis in range(getattr(array.type, "rank", 1)):
            size = self.b.op("mul", size, self.length(array, axis))
        return self.b.compare("uge", size, least)

    def dimension(self, first: int, axis: int) -> Reg:
        if first == Request.BLOCK and self.layout.block:
            return i32(self.layout.block[axis])
        return self.b.resize(self.request_word(first + axis), "i32")

    def enter_gang(self, gang: Reg) -> None:
        self.gang = gang
        self.b.set_word(FRAME, Fault.GANG, gang)

    @property
    def active(self) -> Reg:
        return self.mask or constant("i1", 1, self.layout.lanes)

    @contextmanager
    def under(self, mask: Reg | None) -> Iterator[None]:
        saved, self.mask = self.mask, mask
        yield
        self.mask = saved

    @contextmanager
    def as_fallback(self, fallback: bool) -> Iterator[None]:
        """Code that has a faster twin is not duplicated again."""
        saved, self._fallback = self._fallback, self._fallback or fallback
        yield
        self._fallback = saved

    @contextmanager
    def as_interior(self, variances: Variances) -> Iterator[None]:
        saved, self.variances = (self.variances, self.prefetched), variances
        # A test at every load would cost more than it saves, so those prefetch once a gang.
        self.prefetched = {var: each for var, each in self.prefetched.items() if not each.test}
        yield
        self.variances, self.prefetched = saved

    def may_duplicate(self, nodes: int) -> bool:
        return not self._fallback and self.unit.may_duplicate(nodes)

    def narrowed(self, test: Reg) -> Reg:
        return self.b.op("and", self.mask, test) if self.mask else test

    def each_lane(self, unroll: bool = False) -> Iterator[Reg]:
        """Gives a lane number in a loop over the active lanes, or if it can unroll, each number."""
        lanes = self.layout.lanes
        if not self.mask and (lanes == 1 or (unroll and self.may_duplicate(3 * lanes))):
            yield from map(i32, range(lanes))
        else:
            yield from self.each_set_lane(self.active)

    def each_set_lane(self, mask: Reg) -> Iterator[Reg]:
        """A loop over the lanes that are on in `mask`, of which there is at least one."""
        b = self.b
        b.store(bits := b.to_bits(mask), left := b.slot(bits))
        b.begin(top := b.label("lane"))
        bits = b.load(bits, left)
        yield b.first_lane(bits)
        b.store(rest := b.op("and", bits, b.op("sub", bits, 1)), left)
        b.jump_unless(b.compare("eq", rest, 0), top)

    def by_lane(self, leaf: Leaf) -> tuple[Reg, Reg]:
        """The lanes of `leaf` in stack memory, for `at_lane`."""
        vector = self.lanes.vector(leaf)
        self.b.store(vector, slot := self.b.slot(vector))
        return Reg(vector.element, 0, ""), slot

    def at_lane(self, stored: tuple[Reg, Reg], lane: Reg) -> Reg:
        like, slot = stored
        # Volatile keeps the loads: picked from registers, addresses arrive out of order, and
        # updates of one array then stall on one another.
        place = self.b.offset(slot, lane, like.element)
        return self.b.value(like.element, 0, f"load volatile {like.type}, {place}")

    # Threads

    def row_segments(self) -> Reg:
        width = self.b.op("add", self.dimension(Request.BLOCK, 0), self.layout.length - 1)
        return self.b.op("udiv", width, self.layout.length)

    def gang_count(self) -> Reg:
        b, layout = self.b, self.layout
        if layout.fused:
            return b.op("udiv", b.op("add", self.fused_width, layout.lanes - 1), layout.lanes)
        if layout.block:
            return i32(layout.gangs(layout.block))
        x, y, z = (self.dimension(Request.BLOCK, axis) for axis in range(3))
        rows = b.op("mul", y, z)
        if layout.linear:
            return b.op("udiv", b.op("add", b.op("mul", rows, x), layout.lanes - 1), layout.lanes)
        return b.op("mul", rows, self.row_segments())

    def thread_index(self, axis: int) -> Leaf:
        b, layout = self.b, self.layout
        width, height = self.dimension(Request.BLOCK, 0), self.dimension(Request.BLOCK, 1)

        def coordinate(unit: Reg, row_units: Reg, height: Reg) -> Reg:
            if axis == 0:
                return b.op("urem", unit, row_units)
            return b.op("urem" if axis == 1 else "udiv", b.op("udiv", unit, row_units), height)

        if layout.fused:
            across = Strided((b.op("mul nuw nsw", self.gang, layout.lanes),), 1)
            return b.op("urem" if axis == 1 else "udiv", self.row, height) if axis else across
        if layout.linear:
            first = b.splat(b.op("mul", self.gang, layout.lanes), layout.lanes)
            threads = b.op("add", first, constants("i32", range(layout.lanes)))
            return coordinate(threads, self.lanes.vector(width), self.lanes.vector(height))
        first = b.op("mul", self.gang, layout.segments)
        units = [b.op("add", first, segment) for segment in range(layout.segments)]
        bases = [coordinate(unit, self.row_segments(), height) for unit in units]
        if axis == 0 and layout.length > 1:
            return Strided(tuple(b.op("mul", base, layout.length) for base in bases), 1)
        return Strided(tuple(bases)) if layout.segments > 1 else bases[0]

    def threads(self) -> Reg | None:
        """The lanes of this gang that hold a thread."""
        if not self.layout.ragged:
            return None
        vector = self.lanes.vector
        if self.layout.fused:
            return self.b.compare("ult", vector(self.thread_index(0)), vector(self.fused_width))
        x, z = (
            self.b.compare(
                "ult", vector(self.thread_index(axis)), vector(self.dimension(Request.BLOCK, axis))
            )
            for axis in (0, 2)
        )
        return self.b.op("and", x, z)

    # Stopping

    def burn(self, fuel: Operand, polls: bool = True) -> None:
        """Count work done, and now and then ask the host whether to go on."""
        b = self.b
        b.store(left := b.op("sub", b.load(i64(0), self._fuel), fuel), self._fuel)
        if not polls:
            return
        with b.when(b.compare("slt", left, 0), likely=False):
            b.store(more := call_refuel(b, self.unit.target), self._fuel)
            b.jump_unless(b.compare("ne", more, 0), STOP)

    def save_fuel(self) -> None:
        self.b.set_word(FRAME, Frame.FUEL, self.b.load(i64(0), self._fuel))

    def restore_fuel(self) -> None:
        self.b.store(self.b.word(FRAME, Frame.FUEL), self._fuel)

    def first_active(self) -> Reg:
        return self.b.first_lane(self.b.to_bits(self.mask)) if self.mask else i32(0)

    def fault(self, site: int, lane: Reg, facts: Sequence[Operand] = (0, 0)) -> None:
        """Record a fault, with its index and length, and leave."""
        index, length = (self.b.resize(i64(0).like(fact), "i64", signed=True) for fact in facts)
        name = define_fault(self.b.module)
        self.b.call(name, None, FRAME, i32(site), lane, index, length, declare=False)
        self.b.jump(STOP)
