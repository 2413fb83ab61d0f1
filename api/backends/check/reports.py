"""Turns what a checked kernel has found into a KernelError that says what to do about it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clcuda.api.arrays import dense_strides
from clcuda.api.backends.check.shadows import Shadows
from clcuda.api.errors import KernelError, Triple
from clcuda.lang.codegen.llvm.runtime import abi
from clcuda.lang.errors import describe
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.spelling import builtin_name, type_name
from clcuda.lang.ir.types import SCALARS, Array, FixedArray, Pointer
from clcuda.lang.limits import WARP
from clcuda.lang.passes.sanitize.accesses import Kind
from clcuda.lang.passes.sanitize.instrument import Instrumented
from clcuda.lang.passes.sanitize.shadow import MAX_SITES, THREAD, TICK, VARIED_IN_BLOCK, Site, State
from clcuda.lang.passes.sanitize.summary import Summary, element_of, is_sized_at_launch
from clcuda.lang.source import NOWHERE, Span

_VERBS = {
    Kind.READ: "reads",
    Kind.WRITE: "writes",
    Kind.ATOMIC: "atomically updates",
    Kind.ATOMIC_READ: "atomically reads",
    None: "",
}
_SCALARS = {scalar.name: scalar for scalar in SCALARS}
_SPELLINGS = {"%negate": "-", "%floor-divide": "floor"}


class _Event(NamedTuple):
    """What a stamp says."""

    site: Site
    block: Triple
    thread: Triple
    warp: int

    @property
    def who(self) -> str:
        return _who(self.block, self.thread)


class _Element(NamedTuple):
    array: str
    indices: tuple[int, ...]
    shared: bool

    def __str__(self) -> str:
        return self.array + "".join(f"[{index}]" for index in self.indices)

    @property
    def facts(self) -> dict[str, object]:
        index = self.indices[0] if len(self.indices) == 1 else self.indices or None
        return {"array": self.array, "index": index}


def _who(block: Triple, thread: Triple) -> str:
    return f"thread {thread} of block {block}"


def _triple(number: int, shape: Triple) -> Triple:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])


def _indices(shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> tuple[int, ...]:
    """Those of the element that holds the byte `offset` above the array's lowest."""
    found = [0] * len(shape)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        if shape[axis] > 1 and strides[axis]:
            steps = min(offset // abs(strides[axis]), shape[axis] - 1)
            offset -= steps * abs(strides[axis])
            found[axis] = steps if strides[axis] > 0 else shape[axis] - 1 - steps
    return tuple(found)


def _position(span: Span, prefix: str = "") -> dict[str, object]:
    if span is NOWHERE:
        return {}
    return {f"{prefix}filename": span.source.name, f"{prefix}line": span.line}


def _call(name: str, span: Span) -> str:
    return span.either(f"({name})", f"cu.{name}()")


def _operation(name: str, a: int, b: int, span: Span) -> str:
    head = _SPELLINGS.get(name, name)
    if name in ("%negate", "abs"):
        return span.either(f"({head} {a})", f"{head}({a})")
    return span.either(f"({head} {a} {b})", f"{a} {'//' if head == 'floor' else head} {b}")


def _remedy(one: _Event, other: _Event, element: _Element) -> str:
    kinds, span = {one.site.kind, other.site.kind}, one.site.span
    if one.block != other.block:
        order = "move one access to a later launch, as blocks run in no order"
    elif one.warp == other.warp:
        order = f"put {_call('syncthreads', span)}, or within a warp {_call('syncwarp', span)},"
        order += " between the two accesses"
    else:
        order = f"put {_call('syncthreads', span)} between the two accesses"
    if kinds == {Kind.WRITE}:
        order = f"give each thread its own element, or use an atomic, or {order}"
    elif kinds & {Kind.ATOMIC, Kind.ATOMIC_READ}:
        order = f"make both accesses atomic, or {order}"
    else:
        order += "; to update one element from many threads, use an atomic"
    name = element.array.partition("[")[0]
    allow = span.either(f"(declare (allow-races {name}))", f'give defkernel allow_races=["{name}"]')
    return f"{order}\nif the race is meant, {allow}"


class Reporter:
    def __init__(
        self, summary: Summary, code: Instrumented, shadows: Shadows, grid: Triple
    ) -> None:
        self._summary = summary
        self._code = code
        self._shadows = shadows
        self._grid = grid

    def _event(self, stamp: int) -> _Event:
        thread = stamp % TICK // THREAD
        block = _triple(stamp // self._shadows.block_time - 1, self._grid)
        site = self._code.sites[stamp % MAX_SITES]
        return _Event(site, block, _triple(thread, self._summary.block), thread // WARP)

    def _element(self, cell: int, var: ir.Var | None) -> _Element:
        """The element that a cell is part of: in the array `var`, if that is known."""
        if cell < self._shadows.shared_cells:
            starts = self._code.shared
            var = var or max((v for v in starts if starts[v] <= cell), key=starts.__getitem__)
            offset, size = (
                (cell - starts[var]) * self._code.coverage[var].cell_size,
                element_of(var).size,
            )
            if is_sized_at_launch(var):
                return _Element(var.name, (offset // size,), True)
            shape = var.type.shape if isinstance(var.type, FixedArray) else ()
            return _Element(var.name, _indices(shape, dense_strides(shape, size), offset), True)
        memory = next(m for m in self._shadows.memories.all if 0 <= cell - m.first_cell < m.cells)
        address = memory.start + (cell - memory.first_cell) * memory.cell_size
        holders = [array for array in memory.arrays if array.start <= address < array.end]
        array = next((array for array in holders if array.var is var), holders[0])
        has_axes = isinstance(array.var.type, Pointer | Array)
        indices = _indices(*array.view[2:], address - array.start) if has_axes else ()
        return _Element(array.name, indices, False)

    def _error(
        self,
        kind: str,
        what: str,
        span: Span,
        place: tuple[Triple, Triple],
        fix: str,
        other: tuple[_Event, str] | None = None,
        **facts: object,
    ) -> KernelError:
        name = self._summary.program.entry.name
        parts = [describe(what, span)]
        if other:
            event, text = other
            parts.append(describe(text, event.site.span))
            facts |= _position(event.site.span, "other_")
            facts |= {"other_block": event.block, "other_thread": event.thread}
        parts.append(f"  in kernel {name}, block {place[0]}, thread {place[1]}")
        parts += [f"  {line}" for line in f"fix: {fix}".splitlines()]
        facts |= {"kind": kind, "kernel": name, "block": place[0], "thread": place[1]}
        return KernelError("\n".join(parts), **facts, **_position(span))

    def unwritten(self) -> KernelError | None:
        state = self._shadows.state
        if not state[State.UNWRITTEN_STAMP]:
            return None
        event = self._event(int(state[State.UNWRITTEN_STAMP]))
        element = self._element(int(state[State.UNWRITTEN_CELL]), event.site.var)
        what = f"{event.who} {_VERBS[event.site.kind]} {element}, which nothing has written"
        barrier = _call("syncthreads", event.site.span)
        fix = (
            f"shared memory starts with no values: store to it first, then {barrier}"
            if element.shared
            else "write the element first; if a new block's zeros are meant, say block[...] = 0"
        )
        place = event.block, event.thread
        return self._error("unwritten", what, event.site.span, place, fix, None, **element.facts)

    def _race(self, cell: int, stamp: int, earlier: int) -> KernelError:
        one, other = self._event(stamp), self._event(earlier)
        element, alias = (self._element(cell, event.site.var) for event in (one, other))
        what = f"data race on {element}: {one.who} {_VERBS[one.site.kind]} it"
        seen = "it" if alias == element else f"{alias}, the same memory"
        second = f"and {other.who} {_VERBS[other.site.kind]} {seen}, with no barrier between"
        if one.site.kind == other.site.kind and earlier & VARIED_IN_BLOCK:
            second += " (its block has stored more than one value there)"
        place, fix = (one.block, one.thread), _remedy(one, other, element)
        return self._error(
            "race", what, one.site.span, place, fix, (other, second), **element.facts
        )

    def _barrier(self, arrived: int, site: int, place: tuple[Triple, Triple]) -> KernelError:
        other, who = self._event(arrived), _who(*place)
        if site < 0:
            span, what = other.site.span, f"divergent barrier: {who} goes on without reaching it"
        else:
            span, what = self._code.sites[site].span, f"divergent barrier: {who} waits here"
        fix = (
            "move the barrier out of the branch, or give every thread of the block the same number"
            f" of passes\na thread with nothing left to do may {span.either('(return)', 'return')}"
            " instead"
        )
        return self._error(
            "barrier", what, span, place, fix, (other, f"while {other.who} waits here")
        )

    def finding(
        self, site: abi.Site, details: Sequence[int], block: Triple, thread: Triple
    ) -> KernelError:
        kind, *words = site.text.split()
        a, b, c = details[:3]
        span = site.span
        if kind == "race":
            return self._race(a, b, c)
        if kind == "barrier":
            return self._barrier(a, b, (block, thread))
        if kind == "shuffle":
            what = f"lane {a} shuffles from lane {b}, which does not take part"
            fix = "shuffle outside the branch, in a block of whole warps, or use "
            fix += f"{builtin_name('warp-sum', span)} or its kin"
        elif kind == "overflow":
            name, type_ = words
            type_ = type_name(_SCALARS[type_], span)
            what = f"signed overflow: {_operation(name, a, b, span)} does not fit {type_}"
            fix = "convert an operand to a wider type first, or to an unsigned one, which wraps"
        elif kind == "shift":
            shifted = _SCALARS[words[0]]
            bits, type_ = shifted.bits, type_name(shifted, span)
            what = f"oversized shift: the count is {a % 2**64 if words[1] == 'ulong' else a}"
            fix = f"keep the count from 0 to {bits - 1}, as {type_} has {bits} bits"
        elif kind == "division":
            what, fix = "integer division by zero", "test the divisor first"
        elif kind == "nan":
            what = "this operation makes a NaN"
            fix = "keep its operands in its domain: look for 0 / 0, or an infinity that cancels"
        else:
            most = self._shadows.block_time // TICK - 1
            what = f"a block passes more than {most:,} barriers, the limit for a grid of this size"
            kind, fix = "limit", "check a smaller grid, which leaves room for more"
        return self._error(kind, what, span, (block, thread), fix)
