"""One update as code for each thread: it loads its elements, computes, reduces, and stores."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, all_of, cast, identity, op, select, zero
from clcuda.lang.ir.types import NARROW_FLOATS, is_float, promoted
from clcuda.lang.ir.walk import children
from clcuda.lang.passes.tiles.gpu import tensor_cores
from clcuda.lang.passes.tiles.gpu.facts import certain
from clcuda.lang.passes.tiles.gpu.integers import unrolled, when
from clcuda.lang.passes.tiles.gpu.placement import kept_axes
from clcuda.lang.passes.tiles.gpu.reductions import across_threads
from clcuda.lang.passes.tiles.gpu.shared_memory import Touch, Uses, touch
from clcuda.lang.passes.tiles.gpu.shares import Code, Share
from clcuda.lang.passes.tiles.gpu.tiles import Counters, Registers
from clcuda.lang.passes.tiles.nodes import Update

Gather = Callable[[Counters, Any], Code]  # what to do with one register's value
_ATOMICS = {
    "+": "add", "-": "sub", "*": "mul", "%minimum": "min", "%maximum": "max", "logand": "and",
    "logior": "or",
}  # fmt: skip


def lower_update(share: Share, instruction: str | None) -> Code:
    """`instruction` is that of a staged product."""
    return _Writer(share, instruction).code()


class _Writer:
    def __init__(self, share: Share, instruction: str | None) -> None:
        self._share, self._update = share, (update := share.update)
        self._instruction = instruction
        kept = kept_axes(update)
        self._scatters = kept is None
        self._kept = [*share.axes] if kept is None else kept
        self._reduced = [axis for axis in share.axes if axis not in self._kept]
        self._held = share.held(update.place)
        # Past the counts, a whole tile has only elements that nothing reads.
        self._is_whole = share.is_padded or share.facts.covers(update.place, update)
        self._is_atomic = not self._held and (
            update.is_atomic or (self._scatters and bool(update.operator))
        )
        self._loaded: dict[int, Registers] = {}

    def code(self) -> Code:
        share, update, facts = self._share, self._update, self._share.facts
        written = share.tiles.common(facts.written(update))
        operands = *update.counts, *update.body, update.value, *children(update.place)
        reads = share.tiles.common(facts.memories(operands))
        self._writes = Uses(atomics=written) if self._is_atomic else Uses(writes=written)
        out: Code = []
        if update.is_fresh and self._scatters:
            start = identity(update.operator, update.value.type)
            fill = update.indices, update.counts, update.body, update.place, start
            clearing = Share(Update(*fill), share.layout, facts, share.tiles, share.hardware)
            out += lower_update(clearing, None)
        out.append(Touch(self._writes | Uses(reads)))
        share.start(out)
        out += share.in_strips(self._kept, self._for_strip)
        return [*out, touch(kept=reads | written)]

    def _for_strip(self) -> Code:
        share, update = self._share, self._update
        if self._scatters:
            return when(share.layout.is_owner(), self._each(self._scatter))
        is_spread = any(bit and bit[0] in self._reduced for bit in share.layout.threads)
        is_in_place = self._is_whole and update.place.type == update.value.type and not is_spread
        held = self._held if self._reduced and is_in_place else None
        results = held or Registers.new("results", update.value.type, share.counts(self._kept))
        out: Code = [] if held else [ir.Let(results.var, None)]
        if self._reduced and (update.is_fresh or not held):
            start = identity(update.operator, update.value.type)
            out += unrolled(share.counts(self._kept), lambda at: [ir.Assign(results.at(at), start)])
        if self._instruction:
            out += tensor_cores.multiply(share, self._instruction, results)
        else:
            out += share.in_strips(self._reduced, lambda: self._each(self._gatherer(results)))
        if is_spread:
            out += *across_threads(share, results, self._reduced, self._join), Touch(self._writes)
        if held:
            return out
        owner = [] if self._held else share.layout.along(self._kept).is_owner()
        if is_spread or self._instruction:
            return out + when(owner, self._store(results))
        return when(owner, out + self._store(results))

    def _each(self, make: Gather) -> Code:
        """Loads what it can beforehand, and then has `make` take each register's value."""
        share, update, out = self._share, self._update, Code()
        self._loaded = {}
        for access in certain(update):
            if share.axes_of(access) and not (share.held(access) or self._known(access)):
                self._loaded[share.facts.key(access)] = share.load(access, out, share.axes)
        is_delicate = self._scatters or any(map(self._may_fail, (*update.body, update.value)))

        def one(at: Counters) -> Code:
            code = [share.lowered(node, at, self._known) for node in update.body]
            value = share.lowered(update.value, at, self._known)
            if is_delicate:
                return when(share.inside(share.axes, at), code + make(at, value))
            if tests := share.inside(self._reduced, at):
                value = select(all_of(*tests), value, identity(update.operator, value.type))
            return code + make(at, value)

        return out + unrolled(share.counts([*self._reduced, *self._kept]), one)

    def _known(self, access: ir.Index) -> Registers | None:
        return self._loaded.get(self._share.facts.key(access))

    def _may_fail(self, node: Any) -> bool:
        """Whether it matters that `node` runs only below the counts."""
        if isinstance(node, ir.Index) and (self._known(node) or self._share.held(node)):
            return False
        kinds = ir.Index | ir.Call | ir.Loop | ir.Assert | ir.Print | ir.Eval
        return isinstance(node, kinds) or any(map(self._may_fail, children(node)))

    def _gatherer(self, results: Registers) -> Gather:
        def gather(at: Counters, value: Any) -> Code:
            result = results.at(at)
            if self._instruction is not None:
                value = op("fma", *value.args, result)
            elif self._reduced:
                value = self._join(result, value)
            return [ir.Assign(result, value, self._update.span)]

        return gather

    def _join(self, a: ir.Expr, b: ir.Expr) -> ir.Expr:
        wide = promoted(a.type)
        return cast(a.type, op(self._update.operator, cast(wide, a), cast(wide, b)))

    def _scatter(self, at: Counters, value: ir.Expr) -> Code:
        return self._change(self._share.lowered(self._update.place, at, self._known), value)

    def _change(self, place: ir.Expr, value: ir.Expr) -> Code:
        if self._is_atomic and self._update.operator:
            return [_atomic(self._update, place, value)]
        return [ir.Assign(place, self._new(place, value), self._update.span)]

    def _new(self, old: ir.Expr, value: ir.Expr) -> ir.Expr:
        update = self._update
        if update.operator and (self._scatters or not update.is_fresh):
            value = self._join(cast(value.type, old), value)
        return cast(update.place.type, value)

    def _store(self, results: Registers) -> Code:
        share, out = self._share, Code()
        place: Any = self._update.place
        is_masked = not (self._is_whole and (self._held or share.is_roomy(place)))

        def value(at: Counters) -> ir.Expr:
            source = self._update.value
            is_zeroed = self._known(source) and not share.is_roomy(source)  # type: ignore[arg-type]
            tests = share.inside(self._kept, at) if share.is_padded and not is_zeroed else []
            return (
                select(all_of(*tests), results.at(at), zero(place.type))
                if tests
                else results.at(at)
            )

        if self._held or self._is_atomic:

            def one(at: Counters) -> Code:
                code = self._change(share.lowered(place, at), value(at))
                return when(share.inside(self._kept, at) if is_masked else [], code)

            return unrolled(share.counts(self._kept), one)
        is_read = self._update.operator and not self._update.is_fresh
        old = share.load(place, out, self._kept) if is_read else results
        return out + share.store(place, lambda at: self._new(old.at(at), value(at)), is_masked)


def _atomic(update: Update, place: ir.Expr, value: ir.Expr) -> ir.Stmt:
    name = _ATOMICS.get(update.operator, "f" * is_float(place.type) + update.operator)
    value = cast(promoted(place.type), value) if place.type in NARROW_FLOATS else value
    return ir.Eval(op(f"atomic-{name}", address(place), value), update.span)
