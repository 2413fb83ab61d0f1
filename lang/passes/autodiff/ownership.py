"""Proves, for one launch's sizes, that no two threads touch the same element of an array.

Its derivatives then need no atomics. An index is taken apart into whole multiples of coordinates
and of loops' pass counts; it tells them apart if each multiple exceeds all the smaller ones' reach.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import evaluate
from clcuda.lang.ir.types import BOOL, Scalar
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.induction import Induction
from clcuda.lang.passes.autodiff.ssa import Block, Guards, Repeat, expression

# Multiples of a coordinate (its register and axis) or a loop (its counter); None is the constant.
Sum = dict[Hashable, int]
_Bounds = dict[Hashable, tuple[float, float]]
OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "=": "/=", "/=": "="}
_Access = ssa.Load | ssa.Store | ssa.Atomic


class Ownership(NamedTuple):
    """Roots of which an element is touched by one thread, stored to by one, and stored to once."""

    private: frozenset[ir.Var] = frozenset()
    stored_privately: frozenset[ir.Var] = frozenset()
    stored_once: frozenset[ir.Var] = frozenset()


class IndexAnalysis:
    """`known` holds the launch's integer parameters."""

    def __init__(
        self, block: Block, grid: Sequence[int], threads: Sequence[int], known: Mapping[ir.Var, int]
    ) -> None:
        self._sizes = {"grid-dim": grid, "block-dim": threads}
        self._sums: dict[ir.Var, Sum | None] = {var: {None: n} for var, n in known.items()}
        self.definitions: dict[ir.Var, ir.Expr] = {}
        self._loop_tests: dict[Repeat, ssa.Atom] = {}
        self.accesses: defaultdict[ir.Var, list[tuple[_Access, Guards]]] = defaultdict(list)
        for step, guards in ssa.guarded_steps(block):
            if isinstance(step, ssa.Define):
                self.definitions[step.var] = step.value
                self._sums[step.var] = self.sum(step.value)
            elif isinstance(step, Repeat):
                self._enter(step)
            elif isinstance(step, _Access):
                self.accesses[step.place.root].append((step, guards))

    def ownership(self, groups: Collection[Collection[ir.Var]]) -> Ownership:
        """Each group is the roots that name the very same array."""
        private, stored_privately, stored_once = (set[ir.Var]() for _ in range(3))
        for group in groups:
            accesses = [access for root in group for access in self.accesses[root]]
            stores = [access for access in accesses if isinstance(access[0], ssa.Store)]
            is_shared = any(root.space == "shared" for root in group)
            if self._separates(accesses, is_shared, passes=False):
                private.update(group)
            if self._separates(stores, is_shared, passes=False):
                stored_privately.update(group)
                is_alone = len({step.place.path for step, _ in stores}) == len(accesses)
                if is_alone and self._separates(stores, is_shared, passes=True):
                    stored_once.update(group)
        return Ownership(frozenset(private), frozenset(stored_privately), frozenset(stored_once))

    def _separates(
        self, accesses: list[tuple[_Access, Guards]], is_shared: bool, passes: bool
    ) -> bool:
        """Whether the element tells which thread it was, and with `passes`, at which pass."""
        if not accesses:
            return True
        forms = [[self.sum(expression(i)) for i in step.place.indices] for step, _ in accesses]
        if any(form != forms[0] for form in forms):
            return False
        each = [self.bounds(guards) for _, guards in accesses]
        counts = {
            key: max(b[key][1] for b in each) - min(b[key][0] for b in each) + 1
            for key in each[0]
            if all(key in b for b in each)
        }
        determined = {key for key, count in counts.items() if count <= 1}
        for index in filter(None, forms[0]):
            determined |= determined_by(self.with_whole_axes(index), counts)
        loops = [o.trips.var for _, guards in accesses for o, _ in guards if isinstance(o, Repeat)]
        registers = ("thread-idx",) if is_shared else ("thread-idx", "block-idx")
        return (not passes or determined.issuperset(loops)) and all(
            ("whole", axis) in determined
            or all((register, axis) in determined for register in registers)
            for axis in range(3)
        )

    def _enter(self, loop: Repeat) -> None:
        induction = Induction(loop)
        self._loop_tests[loop] = induction.test
        for var, initial, _, _ in loop.carried:
            if var in induction.steps:
                start, step = self.sum(expression(initial)), self.sum(induction.steps[var])
                if start is not None and step is not None and step.keys() <= {None}:
                    total = combined(start, {loop.trips.var: 1}, step.get(None, 0))
                    assert isinstance(var.type, Scalar)
                    self._sums[var] = self._fitting(total, var.type)

    def sum(self, value: ir.Expr) -> Sum | None:
        if not (isinstance(value.type, Scalar) and value.type.is_integer and value.type.size >= 4):
            return None
        match value:
            case ir.Const():
                return combined({}, {None: int(value.value)}, 1)
            case ir.Ref():
                return self._sums.get(value.var)
            case ir.Coordinate(register=register, axis=axis):
                sizes = self._sizes.get(register)
                return {None: sizes[axis]} if sizes else {(register, axis): 1}
            case ir.Cast():
                source: Any = value.value.type
                if (total := self.sum(value.value)) is None:
                    return None
                widens = source.size < value.type.size and value.type.kind == "signed"
                return total if widens else self._fitting(total, value.type, wraps=True)
            case ir.Op(args=(left, right)):
                a, b = self.sum(left), self.sum(right)
                if a is not None and b is not None:
                    return self._fitting(_operated(value.name, a, b), value.type)
        return None

    def _fitting(self, total: Sum | None, type_: Scalar, wraps: bool = False) -> Sum | None:
        """`total`, unless it may wrap around, as conversions and unsigned arithmetic do.

        Signed overflow is a fault, so a loop is trusted to end before it.
        """
        if total is None:
            return None
        passes = (0, inf if wraps or type_.kind == "unsigned" else 0)
        bounds = self.bounds(()) | {None: (1, 1)}
        ends = [[n * end for end in bounds.get(key, passes)] for key, n in total.items()]
        least, most = type_.limits
        return total if least <= sum(map(min, ends)) and sum(map(max, ends)) <= most else None

    def with_whole_axes(self, total: Sum) -> Sum:
        """`total` in terms of a thread's position in the whole grid, where it has that form."""
        total = dict(total)
        for axis, width in enumerate(self._sizes["block-dim"]):
            step = total.get(("thread-idx", axis))
            if step and total.get(("block-idx", axis)) == step * width:
                del total["thread-idx", axis], total["block-idx", axis]
                total["whole", axis] = step
        return total

    def bounds(self, guards: Guards) -> _Bounds:
        bounds: _Bounds = {}
        for axis, (blocks, threads) in enumerate(zip(*self._sizes.values(), strict=True)):
            bounds["block-idx", axis] = 0, blocks - 1
            bounds["thread-idx", axis] = 0, threads - 1
            bounds["whole", axis] = 0, blocks * threads - 1
        for owner, taken in guards:
            if isinstance(owner, Repeat):
                # The test is made after a pass, and allows one more.
                limits = self._limits(expression(self._loop_tests[owner]), True)
                last = min((high for key, _, high in limits if key is owner.trips.var), default=inf)
                bounds[owner.trips.var] = 0, max(last + 1, 0)
                continue
            for key, low, high in self._limits(expression(owner.test), taken):
                if key in bounds:
                    bounds[key] = max(low, bounds[key][0]), min(high, bounds[key][1])
        return bounds

    def _limits(self, test: ir.Expr, holds: bool) -> Iterator[tuple[Hashable, float, float]]:
        match test:
            case ir.Ref(var=var) if var in self.definitions:
                yield from self._limits(self.definitions[var], holds)
            case ir.Op(name="not"):
                yield from self._limits(test.args[0], not holds)
            case ir.Op(name=name) if name == ("logand" if holds else "logior"):
                for part in test.args:
                    yield from self._limits(part, holds)
            case ir.Select(test=first, then=then, otherwise=otherwise):
                for taken, arm, other in ((True, then, otherwise), (False, otherwise, then)):
                    if isinstance(other, ir.Const) and other.value != holds:
                        yield from self._limits(first, taken)
                        yield from self._limits(arm, holds)
            case ir.Op(type=type_, name=name) if type_ == BOOL and name in OPPOSITES:
                a, b = map(self.sum, test.args)
                if a is not None and b is not None:
                    difference = self.with_whole_axes(combined(a, b, -1))
                    yield from solved(difference, name if holds else OPPOSITES[name])


def combined(a: Sum, b: Sum, times: int) -> Sum:
    return {key: n for key in a | b if (n := a.get(key, 0) + times * b.get(key, 0))}


def _operated(name: str, a: Sum, b: Sum) -> Sum | None:
    if name in ("+", "-"):
        return combined(a, b, 1 if name == "+" else -1)
    if a.keys() | b.keys() <= {None} and name in ("/", "min", "max") and b:
        return combined({}, {None: int(evaluate(name, [a.get(None, 0), b[None]]) or 0)}, 1)
    for factor, other in ((a, b), (b, a)):
        if name == "*" and factor.keys() <= {None}:
            return combined({}, other, factor.get(None, 0))
    return None


def solved(difference: Sum, relation: str) -> Iterator[tuple[Hashable, float, float]]:
    """The range of the one unknown in `difference`, which stands in `relation` to zero."""
    constant = difference.pop(None, 0)
    if len(difference) == 1:
        ((key, times),) = difference.items()
        for sign, relations in ((1, ("<", "<=", "=")), (-1, (">", ">=", "="))):
            if relation in relations:
                most, step = -sign * constant - (relation == relations[0]), sign * times
                yield (key, -inf, most // step) if step > 0 else (key, -(most // -step), inf)


def determined_by(index: Sum, counts: Mapping[Hashable, float]) -> set[Hashable]:
    unknowns = {k: abs(n) for k, n in index.items() if k is not None and counts.get(k, inf) > 1}
    reach = 0.0
    for key in sorted(unknowns, key=unknowns.__getitem__):
        if unknowns[key] <= reach:
            return set()
        reach += unknowns[key] * (counts.get(key, inf) - 1)
    return set(unknowns)
