"""Gives each worker its own copy of a small array that the kernel only adds to.

Histograms and sums then need no lock until the worker adds its copy to the real array at the end.
No thread can tell, as none reads the array or the old values.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from clcuda.lang.codegen.llvm.builder import NULL, Reg, i64
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.delayed_adds import SPARE, Backlog
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.emit.values import Leaf, Rows, element_of
from clcuda.lang.codegen.llvm.runtime.abi import Request
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.types import Array, Pointer, Scalar
from clcuda.lang.ir.walk import walk

_MAX_BYTES = 1 << 18
_ELEMENTS_A_THREAD = 2  # a copy must be zeroed and scanned, which a small launch cannot repay
_PASSES = 32  # a guess, for a kernel that has loops


class Tally(NamedTuple):
    """`copy` is null when this launch adds to the array itself."""

    copy: Reg
    start: Reg
    length: Reg
    kind: Scalar
    backlogs: list[Backlog]

    def defer(self, cx: Context, name: str, indices: Reg, term: Leaf) -> None:
        """Has every lane add or subtract its term at its index, by the end of the launch."""
        term = term if isinstance(term, Reg) else cx.lanes.vector(term)
        self.backlogs.append(Backlog(cx, self.copy, "f" * term.is_float + name, indices, term))
        self.backlogs[-1].push(indices, term)

    def moved(self, cx: Context, pointer: Reg) -> Reg:
        """The same element in the worker's copy."""
        distance = cx.b.op("sub", cx.b.convert("ptrtoint", self.copy, "i64"), self.start)
        address = cx.b.convert("ptrtoint", pointer, "i64")
        moved = cx.b.op("add", address, cx.lanes.vector(distance) if pointer.lanes else distance)
        return cx.b.convert("inttoptr", moved, "ptr")

    def place(self, cx: Context, pointer: Leaf) -> Leaf:
        if isinstance(pointer, Rows):
            return Rows(tuple(self.moved(cx, base) for base in pointer.bases), pointer.stride)
        return self.moved(cx, pointer)


def array_of(target: ir.Node) -> ir.Var | None:
    """The array that an atomic's first operand points into, if it names one."""
    place = target.place if isinstance(target, ir.Address) else None
    base = place.base if isinstance(place, ir.Index) else place
    return base.var if isinstance(base, ir.Ref) else None


def candidates(routines: list[Routine], unit: Unit) -> list[ir.Var]:
    uses: Counter[ir.Var | None] = Counter()
    added: dict[ir.Var | None, None] = {}
    for node in walk(routines):
        if isinstance(node, ir.Op) and node.name == "threadfence":
            return []
        if isinstance(node, ir.Index) and not unit.usage.is_direct(node.base):
            return []
        if isinstance(node, ir.Ref):
            uses[node.var] += 1
        elif isinstance(node, ir.Dimension) and isinstance(node.array, ir.Ref):
            uses[node.array.var] -= 1
    for node in walk(routines[0]):
        call = node.value if isinstance(node, ir.Eval) else None
        if isinstance(call, ir.Op) and call.name in ("atomic-add", "atomic-sub"):
            uses[var := array_of(call.args[0])] -= 1
            added[var] = None
        match node:  # a load that only checks its index, as the check device makes, sees nothing
            case ir.Let(var=unread, value=ir.Index(base=ir.Ref(var=array))) if unread not in uses:
                uses[array] -= 1
    return [var for var in added if var in unit.words and not uses[var] and _is_flat(var, unit)]


def _is_flat(var: ir.Var, unit: Unit) -> bool:
    if isinstance(var.type, Array) and (var.type.rank > 1 or var not in unit.dense):
        return False
    return isinstance(getattr(var.type, "element", var.type), Scalar)


def _span(cx: Context, var: ir.Var) -> tuple[Reg, Reg]:
    """The lowest address of an argument, and the one past its end."""
    b, word = cx.b, cx.unit.words[var]
    size = getattr(getattr(var.type, "element", var.type), "size", 0)
    low = high = cx.request_word(word)
    rank = var.type.rank if isinstance(var.type, Array) else 1
    for axis in range(rank):
        stride = cx.request_word(word + 1 + rank + axis) if isinstance(var.type, Array) else size
        reach = b.op("mul", b.intrinsic("usub.sat", cx.request_word(word + 1 + axis), 1), stride)
        low = b.op("add", low, b.intrinsic("smin", reach, 0))
        high = b.op("add", high, b.intrinsic("smax", reach, 0))
    return low, b.op("add", high, size)


def begin(cx: Context, var: ir.Var, loops: bool) -> Tally:
    b = cx.b
    kind = getattr(var.type, "element", var.type)
    assert isinstance(kind, Scalar)
    length = cx.request_word(cx.unit.words[var] + 1)
    threads = i64(_ELEMENTS_A_THREAD * (_PASSES if loops else 1))
    for position in range(Request.GRID, Request.BLOCK + 3):
        threads = b.intrinsic("umin", b.op("mul", threads, cx.request_word(position)), 1 << 31)
    worthwhile = b.compare("ule", length, b.intrinsic("umin", threads, _MAX_BYTES // kind.size))
    low, high = _span(cx, var)
    for other in cx.unit.words:
        if other is not var and (
            isinstance(other.type, Pointer | Array) or other not in cx.usage.parameters
        ):
            start, end = _span(cx, other)
            apart = b.op("or", b.compare("ule", end, low), b.compare("ule", high, start))
            worthwhile = b.op("and", worthwhile, apart)
    b.store(NULL, copy := b.slot(NULL))
    with b.when(b.op("and", worthwhile, b.compare("ne", length, 0))):
        memory = b.call("calloc", NULL, b.op("add", length, 1), i64(kind.size))
        with b.when(b.compare("ne", memory, NULL)):
            b.store(b.offset(memory, -SPARE * kind.size), copy)
    return Tally(b.load(NULL, copy), low, length, kind, [])


def finish(cx: Context, tally: Tally) -> None:
    b, element = cx.b, element_of(tally.kind)
    with b.when(b.compare("ne", tally.copy, NULL)):
        copy, array = tally.copy, b.convert("inttoptr", tally.start, "ptr")
        for backlog in tally.backlogs:
            backlog.drain()
        with b.count(i64(0), tally.length) as index:
            total = b.load(Reg(element, 0, ""), b.offset(copy, index, element))
            with b.when(b.compare("une" if total.is_float else "ne", total, 0)):
                opcode = "fadd" if total.is_float else "add"
                b.do(f"atomicrmw {opcode} {b.offset(array, index, element)}, {total} monotonic")
        b.call("free", None, b.offset(copy, SPARE * tally.kind.size))
