"""Gives each worker its own copy of an array that the kernel only adds to.

Histograms and sums then need no lock until the worker adds its copy to the real array at the end.
No thread can tell, as none reads the array or the old values.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.codegen.llvm.analysis.arrays import added_place, element_type, only_added_to
from clcuda.lang.codegen.llvm.builder import NULL, Reg, i64
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.delayed_adds import SPARE, DelayedAdds
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.emit.values import Leaf, Strided, element_of
from clcuda.lang.codegen.llvm.runtime.abi import Job, Request
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.types import Array, Pointer, Scalar, Vector
from clcuda.lang.ir.walk import walk

_MAX_BYTES = 1 << 20
_MAX_BYTES_IN_ALL = 1 << 26  # of all the workers' larger copies
_ELEMENTS_A_THREAD = 2  # a copy must be zeroed and scanned, which a small launch cannot repay
_PASSES = 32  # a guess, for a kernel that has loops
_LEAST_WITH_LOOPS = 1 << 12  # elements that even a few threads repay, if each may do much


class PrivateCopy(NamedTuple):
    """`copy` is null when this launch adds to the array itself."""

    copy: Reg
    start: Reg
    length: Reg
    kind: Scalar
    is_flat: bool  # whether an index counts elements of the copy
    delayed: list[DelayedAdds]

    def defer(self, cx: Context, name: str, indices: Reg, term: Leaf) -> None:
        """Has every lane add or subtract its term at its index, by the end of the launch."""
        term = term if isinstance(term, Reg) else cx.lanes.vector(term)
        self.delayed.append(DelayedAdds(cx, self.copy, "f" * term.is_float + name, indices, term))
        self.delayed[-1].push(indices, term)

    def moved(self, cx: Context, pointer: Reg) -> Reg:
        """The same element in the worker's copy."""
        distance = cx.b.op("sub", cx.b.convert("ptrtoint", self.copy, "i64"), self.start)
        address = cx.b.convert("ptrtoint", pointer, "i64")
        moved = cx.b.op("add", address, cx.lanes.vector(distance) if pointer.lanes else distance)
        return cx.b.convert("inttoptr", moved, "ptr")

    def place(self, cx: Context, pointer: Leaf) -> Leaf:
        if isinstance(pointer, Strided):
            return Strided(tuple(self.moved(cx, base) for base in pointer.bases), pointer.stride)
        return self.moved(cx, pointer)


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


def _most_elements(cx: Context, var: ir.Var, kernel: Routine, size: int) -> Reg:
    """The longest copy that this launch is likely to repay."""
    b, loops = cx.b, cx.usage.of(kernel).loops
    work = i64(_ELEMENTS_A_THREAD * (_PASSES if loops else 1))
    for position in range(Request.GRID, Request.BLOCK + 3):
        work = b.intrinsic("umin", b.op("mul", work, cx.request_word(position)), 1 << 31)
    if loops:  # a few threads may then go through all the rows of another array
        for other in cx.unit.words:
            if other is not var and isinstance(other.type, Pointer | Array):
                work = b.intrinsic("umax", work, b.intrinsic("umin", cx.length(other), 1 << 31))
        work = b.intrinsic("umax", work, _LEAST_WITH_LOOPS)
    # Every worker merges a copy, so a large one needs more additions than all of them together.
    places = sum(array_of(place) is var for place in map(added_place, walk(kernel)) if place)
    large = b.intrinsic("umin", b.op("mul", work, places), _MAX_BYTES_IN_ALL // size)
    large = b.op("udiv", large, b.word(cx.job, Job.THREADS))
    return b.intrinsic("umax", b.intrinsic("umin", work, _MAX_BYTES // size), large)


def begin(cx: Context, var: ir.Var, kernel: Routine) -> PrivateCopy:
    b = cx.b
    kind, (low, high) = _number_type(var), _addresses(cx, var)
    # The copy has the array's own layout. What lies in its gaps stays zero, and is never added.
    length = b.op("udiv", b.op("sub", high, low), kind.size)
    worthwhile = b.compare("ule", length, _most_elements(cx, var, kernel, kind.size))
    for extent, stride in cx.axes(var):
        is_whole = b.compare("eq", b.op("urem", extent.like(stride), kind.size), 0)
        worthwhile = b.op("and", worthwhile, b.op("and", is_whole, b.compare("ne", extent, 0)))
    for other in cx.unit.words:
        if other is not var and (
            isinstance(other.type, Pointer | Array) or other not in cx.usage.parameters
        ):
            start, end = _addresses(cx, other)
            apart = b.op("or", b.compare("ule", end, low), b.compare("ule", high, start))
            worthwhile = b.op("and", worthwhile, apart)
    b.store(NULL, copy := b.slot(NULL))
    with b.when(worthwhile):
        memory = b.call("calloc", NULL, b.op("add", length, 1), i64(kind.size))
        with b.when(b.compare("ne", memory, NULL)):
            b.store(b.offset(memory, -SPARE * kind.size), copy)
    return PrivateCopy(b.load(NULL, copy), low, length, kind, _is_flat(var, cx.unit), [])


def finish(cx: Context, private: PrivateCopy) -> None:
    b, element = cx.b, element_of(private.kind)
    with b.when(b.compare("ne", private.copy, NULL)):
        copy, array = private.copy, b.convert("inttoptr", private.start, "ptr")
        for adds in private.delayed:
            adds.drain()
        with b.count(i64(0), private.length) as index:
            total = b.load(Reg(element, 0, ""), b.offset(copy, index, element))
            with b.when(b.compare("une" if total.is_float else "ne", total, 0)):
                opcode = "fadd" if total.is_float else "add"
                b.atomic(opcode, b.offset(array, index, element), total)
        b.call("free", None, b.offset(copy, SPARE * private.kind.size))
