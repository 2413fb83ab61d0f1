"""Bounds on the integers of one loop, in terms of the pass's number and of values known before it.

All sums here are exact. A value's bounds hold wherever its `needs` do, which include that every
term is small, so that neither the loop's longs nor the tests of these sums can wrap.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping
from functools import reduce
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine, weights
from clcuda.lang.analysis.ranges import Interval, interval_of
from clcuda.lang.analysis.usage import Usage
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis.counted_loops import CountedLoop
from clcuda.lang.codegen.llvm.analysis.nodes import LaneExtreme
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, long, negation, op, ref
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import IndexCast
from clcuda.lang.ir.types import INT, LONG, Scalar, Struct, is_integer
from clcuda.lang.ir.walk import children, labels, map_children, walk
from clcuda.lang.passes.fold import fold

_LARGEST_TERM = 1 << 40
_LARGEST_WEIGHT = 1 << 18  # of a sum's coefficients together
_LARGEST_FACTOR = 1 << 31
_HOISTED_NODES = 60
ZERO = Affine({})


class Constraint(NamedTuple):
    """That `form` plus `slope` for each pass so far is not negative."""

    form: Affine
    slope: int = 0


Constraints = tuple[Constraint, ...]


class Bounds(NamedTuple):
    """A value lies from `low` to `high`, plus `slope` for each pass so far."""

    low: Affine
    high: Affine
    slope: int = 0
    needs: Constraints = ()
    steps: bool = False  # whether it goes up or down evenly with the pass or the lane

    def plus(self, other: Bounds | int, factor: int = 1) -> Bounds:
        if isinstance(other, int):
            other = Bounds(ZERO + other, ZERO + other)
        low, high = (other.low, other.high) if factor >= 0 else (other.high, other.low)
        return Bounds(
            self.low + low * factor,
            self.high + high * factor,
            self.slope + other.slope * factor,
            tuple(dict.fromkeys(self.needs + other.needs)),
            self.steps or other.steps,
        )

    def needing(self, constraints: Constraints) -> Bounds:
        return self._replace(needs=self.needs + constraints)

    @property
    def natural(self) -> Constraints:
        """What makes sure that the value is not negative."""
        return (*self.needs, Constraint(self.low, self.slope))

    def below(self, other: Bounds | int) -> Constraints:
        return NOUGHT.plus(other).plus(self, -1).plus(-1).natural


NOUGHT = Bounds(ZERO, ZERO)


class Surroundings(NamedTuple):
    """What is known of the whole kernel.

    `sizes` defines the longs that are sums of the launch's own numbers. `moving` are the variables
    that may hold a position: they depend on a thread's coordinates, a counter or memory.
    """

    usage: Usage
    variances: Variances
    sizes: Mapping[ir.Var, ir.Expr]
    moving: Container[ir.Var]


class PassBounds:
    """Follows one pass from its start. `prelude` defines the terms, and runs before the loop."""

    def __init__(self, around: Surroundings, changed: Container[ir.Var]) -> None:
        self._around = around
        self._changed = changed
        self._terms: dict[Hashable, Bounds | None] = {}
        self._hoisted: dict[ir.Var, ir.Expr | None] = {}
        self._variables: dict[ir.Var, Bounds | None] = {}
        self.prelude: list[Any] = []
        self.intervals: dict[ir.Var, Interval] = {}
        self.positions: set[ir.Var] = set()  # the terms that are made of moving variables
        self.ends: set[ir.Var] = set()  # the others that make the counter's upper end
        self.lengths: set[ir.Var] = set()  # the same, and the lengths of arrays
        self.passes = NOUGHT

    def enter(self, loop: CountedLoop) -> bool:
        """Works out the counter and the number of passes, or says that it cannot."""
        start = self._term(loop.counter)
        end, step = (self.of(x) if self.hoisted(x) else None for x in (loop.end, loop.step))
        premise = self.holds(loop.premise, True) if loop.premise else ()
        if not (start and end and step) or premise is None:
            return False
        if any(x.low != x.high for x in (start, end, step)):
            return False
        sign = 1 if loop.relation[0] == "<" else -1
        gap = NOUGHT.plus(end, sign).plus(start, -sign).plus("=" in loop.relation)
        stride = NOUGHT.plus(step, sign)
        self.passes = gap.needing(premise + stride.plus(-1).natural + gap.below(_LARGEST_TERM))
        if stride.low.value != 1:
            rounded = self.expression(gap.low + stride.low - 1)
            divided = self._named(fold(op("%floor-divide", rounded, self.expression(stride.low))))
            self.passes = divided.needing(self.passes.needs)
        past = end.plus(step)  # the counter gets no further, so it does not wrap
        self.passes = self.passes.needing(self._fitting(past, loop.counter.type))  # type: ignore[arg-type]
        self.ends = (end if sign > 0 else start).low.terms.keys() - self.positions
        self.lengths |= self.ends
        if (slope := step.low.value) is not None:
            counter = start._replace(slope=slope, steps=True)
        elif sign > 0:
            counter = Bounds(start.low, start.low + gap.low - 1)
        else:
            return False
        self._variables[loop.counter.var] = _if_small(counter)
        return True

    def assign(self, var: ir.Var, value: ir.Expr | None) -> None:
        """None stands for any value."""
        if self._around.usage.in_memory(var):
            value = None
        found = (self.hoisted(value), self.of(value)) if value else (None, None)
        self._hoisted[var], self._variables[var] = found

    def save(self) -> Any:
        return dict(self._hoisted), dict(self._variables)

    def restore(self, saved: Any) -> None:
        self._hoisted, self._variables = map(dict, saved)

    def hoisted(self, node: ir.Expr) -> ir.Expr | None:
        """An expression that has the value of `node` before the loop, if that is invariant."""
        usage = self._around.usage
        match node:
            case ir.Const() | ir.Coordinate() | ir.Dimension():
                return node
            case ir.Ref(_, var) if var in self._hoisted:
                return self._hoisted[var]
            case ir.Ref(Scalar() | Struct(), var):
                return None if var in self._changed or usage.in_memory(var) else node
            case ir.Op(_, name) if BUILTINS[name].effect:
                return None
            case ir.Op() | ir.Cast() | IndexCast() | ir.Select() | ir.Field():
                parts = []
                for child in children(node):
                    if not (part := self.hoisted(child)):  # type: ignore[arg-type]
                        return None
                    parts.append(part)
                moved = map_children(node, lambda _: parts.pop(0))
                return moved if usage.of(moved).size <= _HOISTED_NODES else None
        return None

    def holds(self, test: ir.Expr, value: bool) -> Constraints | None:
        """What makes sure that an invariant test is `value`."""
        moved = self.hoisted(test if value else negation(test))
        found = moved and self._term(cast(INT, moved))
        return found.plus(-1).natural if found else None

    def of(self, node: Any) -> Bounds | None:
        if not is_integer(node.type):
            return None
        if (number := integer(node)) is not None:
            return _if_small(NOUGHT.plus(number))
        if isinstance(node, ir.Ref) and node.var in self._variables:
            return self._variables[node.var]
        if isinstance(node, ir.Ref) and node.var in self._around.sizes:
            self._variables[node.var] = self.of(self._around.sizes[node.var])
            return self._variables[node.var]
        moved = self.hoisted(node)
        is_cast = isinstance(node, ir.Cast | IndexCast)
        found = None
        if node.type.size >= INT.size and (node.type == LONG or not moved):
            if is_cast:
                found = self.of(node.value)
            elif isinstance(node, ir.Op):
                found = self._sum(node) or (None if moved else self._other(node))
        if not found:
            return self._term(moved) if moved else None
        return _if_small(found.needing(self._fitting(found, node.type)))

    def whole(self, value: Bounds) -> Bounds:
        """Bounds that hold for all passes alike."""
        reach = (self.passes.low - 1) * value.slope
        low, high = (ZERO, reach) if value.slope > 0 else (reach, ZERO)
        return Bounds(value.low + low, value.high + high, 0, value.needs)

    def expression(self, form: Affine) -> ir.Expr:
        parts = [ref(term) if n == 1 else op("*", ref(term), n) for term, n in form.terms.items()]
        parts += [long(form.constant)] if form.constant or not parts else []
        return reduce(lambda a, b: op("+", a, b), parts)

    def _fitting(self, value: Bounds, kind: Scalar) -> Constraints:
        least, most = kind.limits
        needs = value.plus(-least).natural if kind != LONG else ()
        return needs + (value.below(most + 1) if kind.size < LONG.size else ())

    def _sum(self, node: ir.Op) -> Bounds | None:
        if not (factors := weights(node, [integer(arg) for arg in node.args])):
            return None
        total = NOUGHT
        for arg, factor in zip(node.args, factors, strict=True):
            if not (part := self.of(arg) if factor else NOUGHT):
                return None
            total = total.plus(part, factor)
        return total

    def _other(self, node: ir.Op) -> Bounds | None:
        if node.name not in ("*", "shr", "%floor-divide", "logand", "mod"):
            return None
        if not (right := self.of(node.args[1])):
            return None
        right, known = self.whole(right), integer(node.args[1])
        if node.name == "logand":
            return Bounds(ZERO, right.high, 0, right.natural)
        if node.name == "mod":
            return Bounds(ZERO, right.high - 1, 0, right.plus(-1).natural)
        if not (left := self.of(node.args[0])):
            return None
        left = self.whole(left)
        ends = [(left.low, right.low), (left.high, right.high)]
        if node.name == "*":
            factors = [x.natural + x.below(_LARGEST_FACTOR) for x in (left, right)]
            needs = factors[0] + factors[1]
        elif known is not None and known > 0:
            needs = left.needs
        else:
            return None
        low, high = (self._named(op(node.name, *map(self.expression, end))) for end in ends)
        return Bounds(low.low, high.high, 0, needs + low.needs + high.needs)

    def _term(self, value: ir.Expr) -> Bounds | None:
        """Of a value before the loop. One that differs from lane to lane must do so evenly."""
        key = tuple(
            x.hex() if isinstance(x, float) else x for node in walk(value) for x in labels(node)
        )
        if key not in self._terms:
            self._terms[key] = self._new_term(value)
        return self._terms[key]

    def _new_term(self, value: Any) -> Bounds | None:
        variance, limits = self._around.variances.of(value), Interval(*value.type.limits)
        if variance.level <= Level.GANG:
            is_length = isinstance(value, ir.Dimension)
            known = limits if value.type.size < LONG.size else Interval(0) if is_length else None
            found = self._named(cast(LONG, value), known)
            self.lengths |= found.low.terms.keys() if is_length else set()
            if value.type.kind == "unsigned" and value.type.size == LONG.size:
                found = found.needing(found.natural)
        elif variance.level == Level.ROW and value.type in (INT, LONG):
            low, high = (self._named(LaneExtreme(LONG, name, value)) for name in ("min", "max"))
            found = Bounds(low.low, high.high, 0, low.needs + high.needs, bool(variance.stride))
            found = found.needing(self._fitting(found, value.type))
        else:
            return None
        moving = self._around.moving
        if any(
            isinstance(node, ir.Coordinate) or (isinstance(node, ir.Ref) and node.var in moving)
            for node in walk(value)
        ):
            self.positions |= found.low.terms.keys() | found.high.terms.keys()
        return found

    def _named(self, value: Any, known: Interval | None = None) -> Bounds:
        var = bind(self.prelude, "term", value).var
        self.intervals[var] = known or Interval()
        form = Affine.of_term(var)
        # Each is tested as it stands, by one comparison, so these two cannot wrap.
        small = Constraint(form + _LARGEST_TERM), Constraint(form * -1 + _LARGEST_TERM)
        return Bounds(form, form, 0, tuple(x for x in small if not self.is_sure(x)))

    def is_sure(self, constraint: Constraint) -> bool:
        return constraint.slope >= 0 and interval_of(constraint.form, self.intervals).low >= 0


def _if_small(value: Bounds) -> Bounds | None:
    for form in (value.low, value.high):
        weight = abs(value.slope) + sum(map(abs, form.terms.values()))
        if weight > _LARGEST_WEIGHT or abs(form.constant) > _LARGEST_TERM:
            return None
    return value
