"""Checks accesses behind pointers that may lead to any array, through the table of regions."""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import BOOL, LONG, VOID, Pointer
from clcuda.lang.limits import OFFSET_BITS
from clcuda.lang.passes.sanitize import races, unwritten
from clcuda.lang.passes.sanitize.accesses import Access, Kind
from clcuda.lang.passes.sanitize.clock import Clock, count
from clcuda.lang.passes.sanitize.formulas import FALSE, TRUE, Term, long, when
from clcuda.lang.passes.sanitize.shadow import Region, Shadow
from clcuda.lang.passes.sanitize.summary import Summary

FOLLOW = "follow"


def bits_of(pointer: ir.Expr) -> Term:
    """The back end's word for a pointer: a value made of one field is that field's register."""
    return Term(ir.Make(LONG, (pointer,)))


def address_of(place: ir.Expr) -> Term:
    return bits_of(ir.Address(Pointer(place.type), place))  # type: ignore[arg-type]


def column(shadow: Shadow, pointer: Term, which: Region) -> Term:
    return shadow.regions[(pointer >> OFFSET_BITS) * int(Region.SIZE) + int(which)]


def call_follow(
    clock: Clock, access: Access, update: races.CellAccess, size: int, kinds: set[Kind]
) -> ir.Eval:
    """`update.cell` is the pointer to `size` bytes."""
    own, against = long(2 * access.kind), races.planes_against(access.kind, kinds)
    args = (update.cell, long(size), update.stamp, own, against, update.changed, update.lost)
    args += (TRUE if access.overwrites else FALSE, clock.epoch)  # type: ignore[assignment]
    return ir.Eval(ir.Call(VOID, FOLLOW, tuple(arg.node for arg in args)))


def follow(summary: Summary, shadow: Shadow) -> Routine:
    clock = Clock(summary, shadow)
    params = [ir.Var(name, LONG) for name in ("pointer", "size", "stamp", "own", "against")]
    params += [ir.Var(name, BOOL) for name in ("changed", "lost", "overwrites")]
    pointer, size, stamp, own, against, changed, lost, overwrites = map(Term, params)
    out = clock.opening
    first, cell_size, can_race, watched = (
        column(shadow, pointer, which).named("column", out)
        for which in (Region.FIRST_CELL, Region.CELL_SIZE, Region.RACES, Region.WATCHED)
    )
    offset = (pointer & (1 << OFFSET_BITS) - 1) - (1 << OFFSET_BITS - 1)

    def visit(cell: Term) -> Code:
        shared = cell < shadow.shared_cells
        reads = own.equals(2 * Kind.READ) | own.equals(2 * Kind.ATOMIC_READ)
        marks = (unwritten.mark(shadow, clock, cell, flag) for flag in (True, False))
        contents = [
            when(reads | (shared & ~overwrites), unwritten.test(shadow, clock, cell, stamp)),
            when(~reads, [when(shared, *marks)]),
        ]
        update = races.CellAccess(Kind.WRITE, cell, stamp, changed, lost)
        return [
            when(can_race.differs(0), [races.call_slow_path(clock, update, own, against)]),
            when(watched.differs(0), contents),
        ]

    inner: Code = []
    stop = (first + (offset + size - 1).apply("/", cell_size) + 1).named("stop", inner)
    inner += count(first + offset.apply("/", cell_size), stop, visit)
    out.append(when((can_race | watched).differs(0), inner))
    return Routine(FOLLOW, (*params, clock.epoch_var), None, tuple(out))
