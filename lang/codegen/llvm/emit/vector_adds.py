"""Adds a whole vector to an element of a private copy with one load and one store.

The IR has an atomic for each of the vector's numbers, since a lock covers only one.
"""

from __future__ import annotations

from itertools import groupby
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis.arrays import added_place
from clcuda.lang.codegen.llvm.builder import Reg
from clcuda.lang.codegen.llvm.emit.atomics import Atomic
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.values import element_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.layout import split_fields
from clcuda.lang.ir.walk import is_same, walk


class VectorAdd(ir.Node):
    """Atomics of one kind on neighbouring fields of one element, in order."""

    body: ir.Body


def _parts(node: Any) -> tuple[ir.Index, int, ir.Op]:
    """The element that a statement adds to, the field's offset in it, and the atomic."""
    return *split_fields(added_place(node.value)), node.value


def _may_join(ex: Expressions, node: ir.Stmt) -> bool:
    if not (isinstance(node, ir.Eval) and isinstance(added_place(node.value), ir.Field)):
        return False
    element, _, atomic = _parts(node)
    if not (isinstance(element, ir.Index) and array_of(element) in ex.copies):
        return False
    # Lanes that add to one element, or to neighbours, have better code than lane by lane.
    levels = [ex.cx.variances.of(index).level for index in element.indices]
    is_scattered = ex.cx.layout.lanes == 1 or Level.LANE in levels
    return is_scattered and not any(map(ex.cx.usage.is_load, walk(atomic.args[1])))


def _follows(before: ir.Stmt, node: ir.Stmt) -> bool:
    (element, offset, first), (other, then, second) = _parts(before), _parts(node)
    is_next = then == offset + added_place(first).type.size and first.name == second.name
    return is_next and is_same(element, other)


def grouped(ex: Expressions, body: ir.Body) -> ir.Body:
    out: list[Any] = []
    for may_join, nodes in groupby(body, lambda node: _may_join(ex, node)):
        runs: list[list[ir.Stmt]] = []
        for node in nodes:
            if may_join and runs and _follows(runs[-1][-1], node):
                runs[-1].append(node)
            else:
                runs.append([node])
        out += [VectorAdd(tuple(run)) if len(run) > 1 else run[0] for run in runs]
    return tuple(out)


def write(ex: Expressions, node: VectorAdd) -> None:
    cx, b = ex.cx, ex.b
    element, _, first = _parts(node.body[0])
    private, name = ex.copies[array_of(element)], first.name.removeprefix("atomic-")
    kind, location = private.kind, ex.places.locate(added_place(first))
    pointer = ex.places.leaf_pointer(location, 0, kind.size)
    terms = [ex.evaluate(_parts(each)[2].args[1])[0] for each in node.body]
    like = Reg(element_of(kind), len(terms), "")
    for copy in private.cases(cx, cx.layout.lanes * len(terms)):
        leaves = [private.place(cx, copy, pointer) if copy else pointer, *terms]
        stored = [cx.by_lane(leaf) for leaf in leaves] if cx.layout.lanes > 1 else []
        for lane in cx.each_lane():
            own = [cx.at_lane(part, lane) for part in stored]
            place, *numbers = own or map(cx.lanes.scalar, leaves)
            if not copy:
                for position, number in enumerate(numbers):
                    at = b.offset(place, position * kind.size)
                    Atomic(cx, name, kind, True, False).update(at, [number])
                continue
            vector = like.like(0)
            for position, number in enumerate(numbers):
                vector = b.insert(vector, number, position)
            total = b.op("f" * like.is_float + name, b.load_lanes(like, place, None), vector)
            b.store_lanes(total, place, None)
