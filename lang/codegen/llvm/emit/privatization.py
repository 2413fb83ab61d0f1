"""Gives each worker its own copy of an array that the kernel only adds to.

Histograms and sums then need no lock until the worker adds its copy to the real array at the end.
No thread can tell, as none reads the array or the old values. A worker starts with locked
additions, and makes its copy once those have cost about as much as the copy will.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from clcuda.lang.codegen.llvm.analysis.arrays import element_type, only_added_to
from clcuda.lang.codegen.llvm.builder import NULL, Reg, i64
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.delayed_adds import DelayedAdds
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.emit.values import Leaf, Strided, element_of
from clcuda.lang.codegen.llvm.runtime.abi import Job
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.types import Array, Pointer, Scalar, Vector

_SMALL_BYTES = 1 << 20  # which any number of workers may copy
_MAX_BYTES_IN_ALL = 1 << 27  # of all the workers' larger copies
_BYTES_A_LOCK = 64  # that are zeroed and scanned in the time of one locked addition
_HEADER = 16  # bytes before a copy, which hold its spare element and keep it aligned
_SCANNED = 16  # elements that the merge passes over at once if all are zero
_NEVER = (1 << 63) - 1


class PrivateCopy(NamedTuple):
    slot: Reg  # holds the copy, or null while the worker adds to the array itself
    countdown: Reg  # holds the locked additions that are left before the copy is made
    start: Reg
    length: Reg
    kind: Scalar
    is_flat: bool  # whether an index counts elements of the copy
    delayed: list[DelayedAdds]

    def cases(self, cx: Context, additions: int) -> Iterator[Reg | None]:
        """Gives the copy, to write some additions to it; then None, to write them with locks."""
        b = cx.b
        for exists in b.either(b.compare("ne", copy := b.load(NULL, self.slot), NULL), True):
            yield copy if exists else None
            if not exists:
                b.store(
                    left := b.op("sub", b.load(i64(0), self.countdown), additions), self.countdown
                )
                with b.when(b.compare("slt", left, 0), likely=False):
                    self._allocate(cx)

    def _allocate(self, cx: Context) -> None:
        b = cx.b
        b.store(i64(_NEVER), self.countdown)
        size = b.op("mul", b.op("add", self.length, _SCANNED), self.kind.size)
        memory = b.call("calloc", NULL, b.op("add", size, _HEADER), i64(1))
        b.store(b.select(b.compare("eq", memory, NULL), NULL, b.offset(memory, _HEADER)), self.slot)

    def defer(self, cx: Context, copy: Reg, name: str, indices: Reg, term: Leaf) -> None:
        """Has every lane add or subtract its term at its index, by the end of the launch."""
        term = term if isinstance(term, Reg) else cx.lanes.vector(term)
        self.delayed.append(DelayedAdds(cx, "f" * term.is_float + name, indices, term))
        self.delayed[-1].push(copy, indices, term)

    def moved(self, cx: Context, copy: Reg, pointer: Reg) -> Reg:
        """The same element in the worker's copy."""
        distance = cx.b.op("sub", cx.b.convert("ptrtoint", copy, "i64"), self.start)
        address = cx.b.convert("ptrtoint", pointer, "i64")
        moved = cx.b.op("add", address, cx.lanes.vector(distance) if pointer.lanes else distance)
        return cx.b.convert("inttoptr", moved, "ptr")

    def place(self, cx: Context, copy: Reg, pointer: Leaf) -> Leaf:
        if isinstance(pointer, Strided):
            bases = tuple(self.moved(cx, copy, base) for base in pointer.bases)
            return Strided(bases, pointer.stride)
        return self.moved(cx, copy, pointer)


def candidates(routines: list[Routine], unit: Unit) -> list[ir.Var]:
    found = only_added_to(routines, unit.usage)
    return [var for var in found if var in unit.words and isinstance(_number_type(var), Scalar)]


def _number_type(var: ir.Var) -> Any:
    """An array of vectors is copied as the numbers that it is made of."""
    element = element_type(var)
    return element.element if isinstance(element, Vector) else element


def _is_flat(var: ir.Var, unit: Unit) -> bool:
    if isinstance(element_type(var), Vector):
        return False
    return not isinstance(var.type, Array) or (var.type.rank == 1 and var in unit.dense)


def _addresses(cx: Context, var: ir.Var) -> tuple[Reg, Reg]:
    """The lowest address of an argument, and the one past its end."""
    b = cx.b
    low = high = cx.request_word(cx.unit.words[var])
    for reach in cx.reaches(var):
        low = b.op("add", low, b.intrinsic("smin", reach, 0))
        high = b.op("add", high, b.intrinsic("smax", reach, 0))
    return low, b.op("add", high, element_type(var).size)


def begin(cx: Context, var: ir.Var) -> PrivateCopy:
    b = cx.b
    kind, (low, high) = _number_type(var), _addresses(cx, var)
    # The copy has the array's own layout. What lies in its gaps stays zero, and is never added.
    length = b.op("udiv", size := b.op("sub", high, low), kind.size)
    share = b.op("udiv", i64(_MAX_BYTES_IN_ALL), b.word(cx.job, Job.THREADS))
    possible = b.compare("ule", size, b.intrinsic("umax", share, _SMALL_BYTES))
    for extent, stride in cx.axes(var):
        is_whole = b.compare("eq", b.op("urem", extent.like(stride), kind.size), 0)
        possible = b.op("and", possible, b.op("and", is_whole, b.compare("ne", extent, 0)))
    for other in cx.unit.words:
        if other is not var and (
            isinstance(other.type, Pointer | Array) or other not in cx.usage.parameters
        ):
            start, end = _addresses(cx, other)
            apart = b.op("or", b.compare("ule", end, low), b.compare("ule", high, start))
            possible = b.op("and", possible, apart)
    b.store(NULL, slot := b.slot(NULL))
    locks = b.select(possible, b.op("udiv", size, _BYTES_A_LOCK), _NEVER)
    b.store(locks, countdown := b.slot(locks))
    return PrivateCopy(slot, countdown, low, length, kind, _is_flat(var, cx.unit), [])


def finish(cx: Context, private: PrivateCopy) -> None:
    b, element = cx.b, element_of(private.kind)
    number, differs = Reg(element, 0, ""), "une" if private.kind.kind == "float" else "ne"
    with b.when(b.compare("ne", copy := b.load(NULL, private.slot), NULL)):
        array = b.convert("inttoptr", private.start, "ptr")
        for adds in private.delayed:
            adds.drain(copy)
        with b.count(i64(0), b.op("add", b.op("udiv", private.length, _SCANNED), 1)) as group:
            first = b.op("mul", group, _SCANNED)
            like = number._replace(lanes=_SCANNED)
            totals = b.load_lanes(like, b.offset(copy, first, element), None)
            with b.when(b.any(used := b.compare(differs, totals, 0))):
                for lane in cx.each_set_lane(used):
                    index = b.op("add", first, b.resize(lane, "i64"))
                    total = b.load(number, b.offset(copy, index, element))
                    opcode = "fadd" if total.is_float else "add"
                    b.atomic(opcode, b.offset(array, index, element), total)
        b.call("free", None, b.offset(copy, -_HEADER))
