"""Fetches a large stencil's arrays ahead of its interior, a gang's worth for each gang."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.codegen.llvm.builder import Builder, Reg, i32
from clcuda.lang.codegen.llvm.emit import nontemporal
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.values import Rows
from clcuda.lang.codegen.llvm.optimize.interiors import Interior
from clcuda.lang.codegen.llvm.target import Target
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk

_LEAST_BYTES = 8 << 20  # a stencil over less is slowed by fetching ahead
_BYTES_AHEAD = 2048


class Front(NamedTuple):
    """If `test` holds, gangs that are `step` bytes apart fetch `size` bytes from `start` on."""

    start: Reg
    step: int
    size: int
    test: Reg

    def fetch(self, b: Builder, gang: Reg) -> None:
        with b.when(self.test):
            place = b.offset(self.start, b.resize(gang, "i64"), f"[{self.step} x i8]")
            nontemporal.prefetch(b, place, 0, self.size)


def gains(target: Target) -> bool:
    """Of AMD's processors, Zen 4 and 5 alone are known to."""
    is_zen = target.cpu.startswith("znver")
    return target.triple.startswith("x86_64") and (not is_zen or target.is_zen_4_or_5)


def find(expressions: Expressions, interior: Interior) -> tuple[list[Front], list[Front]]:
    """Those for each gang of the interior, and those for the edge that follows it."""
    cx = expressions.cx
    if not gains(cx.unit.target):
        return [], []
    starts = _first_accesses(expressions, interior)
    edges = [_edge(cx, var, starts[var][0]) for var in cx.filled if var in starts]
    if all(len(pointers) == 1 for pointers in starts.values()):
        return [], edges  # each load does its own fetching
    return [_furthest(cx, var, pointers) for var, pointers in starts.items()], edges


def _first_accesses(expressions: Expressions, interior: Interior) -> dict[ir.Var, list[Rows]]:
    starts = dict[ir.Var, list[Rows]]()
    expressions.cx.gang = i32(0)
    for node in walk(interior.body):
        if isinstance(node, ir.Index) and node in interior.in_bounds:
            assert isinstance(node.base, ir.Ref)
            pointer = expressions.places.locate(node).pointer
            if isinstance(pointer, Rows) and pointer.stride == getattr(node.type, "size", None):
                starts.setdefault(node.base.var, []).append(pointer)
    return starts


def _furthest(cx: Context, var: ir.Var, pointers: list[Rows]) -> Front:
    """Earlier rows have fetched all the others."""
    b, test = cx.b, nontemporal.is_large(cx, var, _LEAST_BYTES)
    furthest, *others = (pointer.bases[0] for pointer in pointers)
    for other in others:
        furthest = b.select(b.compare("ugt", other, furthest), other, furthest)
    if skips_cache := cx.streamed.get(var):
        test = b.op("and", test, b.invert(skips_cache))
    step = pointers[0].stride * cx.layout.lanes
    return Front(b.offset(furthest, _BYTES_AHEAD), step, min(step, _BYTES_AHEAD // 2), test)


def _edge(cx: Context, var: ir.Var, pointer: Rows) -> Front:
    """This row's last gang and the next row's first: masked stores wait for their lines."""
    step = pointer.stride * cx.layout.lanes
    return Front(pointer.bases[0], step, 2 * step, cx.filled[var])
