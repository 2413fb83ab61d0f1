"""Atomic updates whose order is free, and so may be combined before they reach global memory."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.effects import effect_of, is_atomic, kind_of
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, TRUE, address, bind, cast, identity, op, reducer, ref
from clcuda.lang.ir.types import LONG, Scalar, is_integer
from clcuda.lang.ir.walk import is_same, replace, walk
from clcuda.lang.limits import WARP
from clcuda.lang.passes.coalesce.sectors import is_global
from clcuda.lang.passes.coalesce.space import (
    BUSY_WARPS,
    Gpu,
    accesses_in,
    axes_of,
    parts,
    pass_of,
    passes_in,
    surveyed,
)
from clcuda.lang.passes.loops.dependences import Dependent, pivots
from clcuda.lang.passes.loops.normal_form import Unsupported, declared, with_nodes
from clcuda.lang.passes.loops.survey import Access, LoopFacts, Survey
from clcuda.lang.passes.parallelize.counted import Counted

_OPERATORS = {
    "add": "+", "min": "min", "max": "max", "and": "logand", "or": "logior", "xor": "xor",
}  # fmt: skip
_KINDS = {*_OPERATORS, "mul", "fmin", "fmax"}
_LONGEST_RUN = 32  # passes whose updates one thread combines
_SHORTEST_AXIS = 16


class Update(NamedTuple):
    statement: ir.Eval
    atomic: ir.Op
    place: ir.Expr
    access: Access

    @property
    def operator(self) -> str | None:
        """The built-in that combines two operands, if they can be combined."""
        type_, name = self.place.type, _OPERATORS.get(kind_of(self.atomic))
        return (
            name and reducer(name, type_) if isinstance(type_, Scalar) and type_.size > 2 else None
        )


def refuse_signals(survey: Survey) -> None:
    """Passes that talk to each other through atomics must each keep a thread of their own."""
    plain = {update.statement.value for update in _updates(survey)}
    if any(effect_of(node) and node not in plain for node in walk(survey.nest)):
        raise Unsupported("it has atomics that are no plain updates")


def free_updates(survey: Survey) -> dict[ir.Var, list[Update]]:
    """The arrays that the nest uses for nothing but atomic updates of one kind."""
    found = defaultdict[Any, list[Update]](list)
    for update in _updates(survey):
        found[update.access.storage].append(update)
    storages = [access.storage for access in survey.accesses.values()]
    return {
        storage: updates
        for storage, updates in found.items()
        if storages.count(storage) == len(updates) and len({kind_of(x.atomic) for x in updates}) < 2
    }


def are_independent(survey: Survey, facts: LoopFacts) -> bool:
    """Whether memory lets the passes of a loop run in any order."""
    free = free_updates(survey)
    accesses = [access for access in facts.accesses if access.storage not in free]
    try:
        return not pivots(facts._replace(accesses=accesses), survey.launch.prover)
    except Dependent:
        return False


def with_atomic_counts(survey: Survey, facts: LoopFacts, gpu: Gpu) -> ir.Body | None:
    """A loop's body with atomics, if its passes meet only where they add integers to an array.

    Such sums are the same in any order. A histogram of each row is the usual case.
    """
    atomics = defaultdict[Any, dict[ir.Node, ir.Stmt]](dict)
    for node in walk(facts.loop):
        if isinstance(node, ir.Assign) and (access := survey.accesses.get(node.place)):  # type: ignore[arg-type]
            type_: Any = access.node.type
            fits = is_integer(type_) and 4 <= type_.size <= gpu.atomic_bytes
            if fits and is_global(survey, access) and (atomic := _as_atomic(node, type_)):
                atomics[access.storage][node] = atomic
    storages = [access.storage for access in facts.accesses]
    counts = {x: each for x, each in atomics.items() if storages.count(x) == 2 * len(each)}
    others = [access for access in facts.accesses if access.storage not in counts]
    if not (counts and are_independent(survey, facts._replace(accesses=others))):
        return None
    return with_nodes(facts.loop.body, ChainMap(*counts.values()))


def _as_atomic(store: ir.Assign, type_: Scalar) -> ir.Stmt | None:
    def unwidened(value: Any) -> Any:
        while isinstance(value, ir.Cast) and is_integer(value.value.type):
            if value.value.type.size < type_.size:  # type: ignore[union-attr]
                break
            value = value.value
        return value

    match unwidened(store.value):
        case ir.Op(_, "+" | "-" as name, (old, operand)) if is_same(unwidened(old), store.place):
            atomic = "atomic-add" if name == "+" else "atomic-sub"
            return ir.Eval(op(atomic, address(store.place), cast(type_, operand)), store.span)
    return None


def with_partial_totals(survey: Survey, gpu: Gpu) -> tuple[Survey, ir.Var] | None:
    """Cuts an axis into strips, if all its passes update one element, as in `b[i] += a[i, j]`.

    A strip combines its operands in a variable, and makes one update. This also gives the index
    of the loop over a strip, whose passes may still run in any order.
    """
    axes, body = axes_of(survey), pass_of(survey)
    updates = [x for each in free_updates(survey).values() for x in each if x.operator]
    own = declared(body)

    def unmoved(axis: LoopFacts) -> list[Update]:
        moving = own | {axis.loop.index}
        return [
            update
            for update in updates
            if moving.isdisjoint(variables_used(update.place))
            and all(x.storage not in survey.written for x in _loads(survey, update))
        ]

    long_enough = [axis for axis in reversed(axes) if axis.passes >= _SHORTEST_AXIS]
    axis = max(long_enough, key=lambda each: len(unmoved(each)), default=None)
    if axis is None or not (chosen := unmoved(axis)):
        return None
    # Threads take longer runs only while there are enough of them to fill the device.
    spare = int(passes_in(axes) / (4 * gpu.units * BUSY_WARPS * WARP))
    run = min(1 << max(spare.bit_length() - 1, 0), _LONGEST_RUN)
    size = run * WARP if axis is axes[-1] else run
    if size < 4:
        return None
    before, after, changes = list[Any](), list[ir.Stmt](), dict[ir.Node, Any]()
    for update in chosen:
        assert update.operator
        target, operand = update.atomic.args
        total = bind(before, "total", identity(update.operator, operand.type))
        changes[update.statement] = [ir.Assign(total, op(update.operator, total, operand))]
        last: ir.Stmt = ir.Eval(replace(update.atomic, args=(target, total)), update.statement.span)
        if update.statement not in body:
            is_due = bind(before, "is-due", FALSE)
            changes[update.statement].append(ir.Assign(is_due, op("logior", is_due, TRUE)))
            last = ir.If(is_due, (last,))
        after.append(last)
    loop = axis.loop
    strip, within = (ir.Var(loop.index.name, LONG, span=loop.span) for _ in range(2))
    first = op("*", ref(strip), size)
    index = ir.Let(loop.index, cast(loop.index.type, op("+", first, ref(within))))
    count = op("min", op("-", cast(LONG, loop.count), first), size)
    inner = Counted(within, count, (index, *with_nodes(body, changes)), loop.span)
    strips = replace(loop, index=strip, count=parts(loop.count, size))
    loops = [strips if each is axis else each.loop for each in axes]
    return surveyed(survey, loops, (*before, inner, *after)), within


def _loads(survey: Survey, update: Update) -> list[Access]:
    return accesses_in(survey, update.access.node.indices)


def _updates(survey: Survey) -> list[Update]:
    found = []
    for node in walk(survey.nest):
        if isinstance(node, ir.Eval) and is_atomic(atomic := node.value):
            place = atomic.args[0].place  # type: ignore[union-attr]
            access = survey.accesses.get(root_of(place))  # type: ignore[call-overload]
            if access and is_global(survey, access) and kind_of(atomic) in _KINDS:
                found.append(Update(node, atomic, place, access))
    return found
