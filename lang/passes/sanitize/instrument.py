"""Expands a kernel's marked accesses and barriers into checks, for one coverage of its arrays."""

from __future__ import annotations

from collections.abc import Mapping
from math import gcd, prod
from typing import Any

from clcuda.lang.analysis.usage import Usage
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import IndexCast, Repeat, Routine, Scope
from clcuda.lang.ir.layout import size_of, split_fields
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import DOUBLE, FLOAT, INT, LONG, Array, FixedArray, Pointer, Struct
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.sanitize import pointers, races, unwritten
from clcuda.lang.passes.sanitize.accesses import Access
from clcuda.lang.passes.sanitize.clock import Clock
from clcuda.lang.passes.sanitize.formulas import FALSE, Term, any_of, long, when
from clcuda.lang.passes.sanitize.shadow import MAX_SITES, Coverage, Region, Shadow, Site
from clcuda.lang.passes.sanitize.summary import (
    Summary,
    can_conflict,
    element_of,
    is_operation,
    is_sized_at_launch,
)
from clcuda.lang.passes.sanitize.values import ALLOWS_RACES, KERNEL_END


def _scalars(value: Term, offset: int = 0) -> list[tuple[int, Term]]:
    """Each scalar of `value`, with its offset in bytes."""
    if not isinstance(value.type, Struct):
        return [(offset, value)]
    fields = zip(value.type.fields, value.type.offsets, strict=True)
    return [part for (name, _), at in fields for part in _scalars(value.field(name), offset + at)]


def _bits(value: Term) -> Term:
    if isinstance(value.type, Pointer):
        return pointers.bits_of(value.node)
    if value.type == DOUBLE:
        return value.apply("double-as-long", result=LONG)
    return (
        value.to(FLOAT).apply("float-as-int", result=INT) if value.type.kind == "float" else value
    )


def _differences(one: Term, other: Term) -> list[Term]:
    pairs = zip(_scalars(one), _scalars(other), strict=True)
    return [_bits(a).differs(_bits(b)) for (_, a), (_, b) in pairs]


def _wide(index: ir.Expr) -> Term:
    return Term(IndexCast(LONG, index) if index.type == INT else index)


class Instrumented:
    """`routines` take `shadow.parameters` after the kernel's own.

    `shared` gives each shared array's first cell. One that is sized at launch starts at
    `fixed_cells`, after the others. `compact` code leaves every test for races to a call.
    """

    def __init__(
        self,
        summary: Summary,
        coverage: Mapping[ir.Var, Coverage],
        dense: frozenset[int],
        compact: bool,
    ) -> None:
        self.compact = compact
        self._summary = summary
        self._usage = Usage(summary.routines)
        self._dense = {summary.inputs[position] for position in dense}
        self.coverage = dict(coverage)
        self.shadow = Shadow()
        self.sites: list[Site] = []
        self.shared: dict[ir.Var, int] = {}
        self.fixed_cells = 0
        self._lay_out_shared()
        self._kinds = {kind for each in self.coverage.values() for kind in each.racing}
        self._kinds |= summary.indirect
        self.planes = 2 * max(self._kinds, default=-1) + 2
        self._has_slow_path = bool(summary.indirect)
        self.routines = [self._routine(routine) for routine in summary.routines]
        if summary.indirect:
            self.routines.append(pointers.follow(summary, self.shadow))
        if self._has_slow_path:
            self.routines.append(races.slow_path(summary, self.shadow, self.planes))
        params = (*self.routines[0].params, *self.shadow.parameters.values())
        self.routines[0] = replace(self.routines[0], params=params)

    def _lay_out_shared(self) -> None:
        uses = self._summary.uses
        shared = sorted((var for var in uses if var.space == "shared"), key=is_sized_at_launch)
        for var in shared:
            # All the arrays that a launch sizes are one memory, whatever their types.
            twins = filter(is_sized_at_launch, shared) if is_sized_at_launch(var) else [var]
            alike = [uses[twin] for twin in twins]
            cell_size = gcd(*(use.cell_size for use in alike))
            kinds = {kind for use in alike for kind in use.kinds}
            checked = can_conflict(kinds) and not uses[var].may_race
            self.coverage[var] = Coverage(cell_size, frozenset(kinds if checked else ()), True)
            self.shared[var] = self.fixed_cells
            self.fixed_cells += size_of(var.type) // cell_size

    def _site(self, site: Site) -> int:
        if len(self.sites) == MAX_SITES:
            message = f"the check device follows at most {MAX_SITES:,} accesses in one kernel"
            raise CompileError(message, site.span)
        self.sites.append(site)
        return len(self.sites) - 1

    def _routine(self, routine: Routine) -> Routine:
        is_kernel = routine is self._summary.routines[0]
        clock = self._clock = Clock(self._summary, self.shadow, is_kernel)
        if not is_kernel:
            body = (*clock.opening, *self._body(routine.body))
            return replace(routine, params=(*routine.params, clock.epoch_var), body=body)
        body = (*clock.opening, *self._shared_regions(), *self._body(routine.body, is_all=True))
        return replace(routine, body=body)

    def _shared_regions(self) -> Code:
        """Enters the shared arrays in the table of regions: only the back end has their numbers."""
        out: Code = []
        for var, first in self.shared.items():
            if self._summary.uses[var].escapes:
                place: Any = Term(var).node
                if isinstance(var.type, FixedArray):
                    place = ir.Index(var.type.element, place, (long(0).node,) * var.type.rank)
                cell_size, racing, _ = self.coverage[var]
                for which, value in enumerate((first, cell_size, int(bool(racing)), 1)):
                    cell = pointers.column(self.shadow, pointers.address_of(place), Region(which))
                    out.append(cell.becomes(value))
        return out

    def _body(self, body: ir.Body, is_all: bool = False) -> ir.Body:
        out: Code = []
        for node in body:
            self._statement(node, out)
            # The kernel's last statement is where the threads that have returned end up.
            joins = isinstance(node, ir.If | Scope | Repeat) and not (is_all and node is body[-1])
            if joins and self._usage.of(node).barrier:
                out.append(self._clock.no_missed_barrier())
        return tuple(out)

    def _statement(self, node: Any, out: Code) -> None:
        clock = self._clock
        if isinstance(node, Access):
            self._access(node, out)
        elif isinstance(node, Scope | Repeat):
            out.append(replace(node, body=self._body(node.body)))
        elif isinstance(node, ir.If):
            then, otherwise = self._body(node.then), self._body(node.otherwise)
            out += [ir.If(node.test, then, otherwise)] if then or otherwise else []
        elif is_operation(node, "syncthreads"):
            out += clock.barrier(node, self._site(Site(node.value.span)))
        elif is_operation(node, "syncwarp"):
            out += clock.warp_barrier()
        elif isinstance(node, ir.Assert) and node.message is ALLOWS_RACES:
            if self._summary.indirect:
                pointer = pointers.bits_of(node.details[0])
                out.append(pointers.column(self.shadow, pointer, Region.RACES).becomes(0))
        elif isinstance(call := getattr(node, "value", None), ir.Call):
            out.append(replace(node, value=replace(call, args=(*call.args, clock.epoch.node))))
        elif not (isinstance(node, ir.Assert) and node.message is KERNEL_END):
            out.append(node)

    def _access(self, access: Access, out: Code) -> None:
        store = [ir.Assign(access.place, access.value, access.span)] if access.value else []
        can_race = watched = True
        if access.var:
            _, racing, reads_unwritten = self.coverage[access.var]
            can_race = bool(racing) and access not in self._summary.race_free
            watched = reads_unwritten or not access.kind.only_reads
        if not (can_race or watched):
            return
        # The access comes first, so that a bad index is reported as it is on the plain device.
        place = Term(access.place)
        old = place.named("old", out)
        out += store
        changed = lost = [FALSE] * len(_scalars(place))
        if access.value and can_race:
            changed = _differences(old, Term(access.value))
            lost = _differences(place.named("kept", out), Term(access.value))
        site = self._site(Site(access.span, access.kind, access.var))
        stamp = (self._clock.now + site).named("stamp", out)
        if access.var:
            self._in_array(access, access.var, stamp, changed, lost, can_race, out)
            return
        pointer = pointers.address_of(access.place).named("pointer", out)
        for (offset, part), *flags in zip(_scalars(place), changed, lost, strict=True):
            update = races.CellAccess(access.kind, pointer + offset, stamp, *flags)
            out.append(
                pointers.call_follow(self._clock, access, update, part.type.size, self._kinds)
            )

    def _in_array(
        self,
        access: Access,
        var: ir.Var,
        stamp: Term,
        changed: list[Term],
        lost: list[Term],
        can_race: bool,
        out: Code,
    ) -> None:
        shadow, clock, shared = self.shadow, self._clock, var in self.shared
        cell_size, racing, reads_unwritten = self.coverage[var]
        element, start = split_fields(access.place)
        parts: dict[int, list[int]] = {}
        for position, (offset, part) in enumerate(_scalars(Term(access.place), start)):
            for step in range(offset // cell_size, (offset + part.type.size - 1) // cell_size + 1):
                parts.setdefault(step, []).append(position)
        first = self._first_cell(var, element, cell_size).named("cell", out)
        for step, positions in parts.items():
            cell = first + step
            if can_race:
                flags = (any_of(each[at] for at in positions) for each in (changed, lost))
                update = races.CellAccess(access.kind, cell, stamp, *flags)
                if self.compact:
                    out.append(races.call_slow_path_for(clock, update, racing))
                else:
                    out += races.record(shadow, clock, update, racing, shared)
                self._has_slow_path = True
            if not access.overwrites and (shared or (reads_unwritten and access.kind.only_reads)):
                out += unwritten.test(shadow, clock, cell, stamp)
            if shared and access.overwrites:
                out += unwritten.mark(shadow, clock, cell, shared)
            elif not shared and not access.kind.only_reads:
                watched = shadow.parameter("watched", var).differs(0)
                out.append(when(watched, unwritten.mark(shadow, clock, cell, shared)))

    def _first_cell(self, var: ir.Var, element: ir.Expr, cell_size: int) -> Term:
        cell = long(self.shared[var]) if var in self.shared else self.shadow.parameter("first", var)
        indices, type_ = getattr(element, "indices", ()), var.type
        for axis, index in enumerate(indices):
            step: Term | int = element_of(var).size // cell_size
            if isinstance(type_, FixedArray):
                step *= prod(type_.shape[axis + 1 :])
            elif isinstance(type_, Array) and not (var in self._dense and axis == type_.rank - 1):
                step = self.shadow.parameter("stride", var, axis)
            cell += _wide(index) * step
        return cell
