"""Arithmetic on small ints that leaves out what does nothing, and loops that are unrolled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, count_up, op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import INT, Type
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.fold import fold

ZERO = ir.Const(INT, 0)
THREAD = ir.Coordinate(INT, "thread-idx", 0)


def number(value: int) -> ir.Const:
    return ir.Const(INT, value)


def as_type(kind: Type, value: ir.Expr) -> ir.Expr:
    return value if value.type == kind else fold(ir.Cast(kind, value))


def joined(name: str, *terms: ir.Expr) -> ir.Expr:
    """The terms under an operator for which zero changes nothing."""
    kept = [term for term in terms if integer(term) != 0] or terms[:1] or [ZERO]
    return reduce(lambda a, b: fold(op(name, a, b)), kept)


def plus(*terms: ir.Expr) -> ir.Expr:
    return joined("+", *terms)


def times(value: ir.Expr, factor: int) -> ir.Expr:
    return value if factor == 1 else fold(op("*", value, factor))


def masked(value: ir.Expr, mask: int) -> ir.Expr:
    return fold(op("logand", value, mask)) if mask else ZERO


def moved_bits(value: ir.Expr, moves: Iterable[tuple[int, int]]) -> ir.Expr:
    """The number that has, for each pair, the first bit of `value` at the second place."""
    masks: dict[int, int] = defaultdict(int)
    for source, target in moves:
        masks[target - source] |= 1 << source
    parts = [(masked(value, mask), shift) for shift, mask in masks.items()]
    return plus(*(times(x, 1 << n) if n >= 0 else fold(op("shr", x, -n)) for x, n in parts))


def log2(power: int) -> int:
    return power.bit_length() - 1


def when(tests: Sequence[ir.Expr], body: Sequence[ir.Stmt]) -> list[ir.Stmt]:
    return [ir.If(all_of(*tests), tuple(body))] if tests else [*body]


def unrolled(
    counts: Mapping[int, int], make: Callable[[dict[int, ir.Expr]], Sequence[ir.Stmt]]
) -> list[ir.Stmt]:
    """A nest of loops. `make` gives its body, from a counter for each key of `counts`."""
    counters = {key: ir.Var("r", INT) for key, count in counts.items() if count > 1}
    body = tuple(make({key: ref(counters[key]) if key in counters else ZERO for key in counts}))
    for key, counter in reversed(counters.items()):
        start, loop = count_up(counter, number(counts[key]), body)
        body = start, replace(loop, unroll=0)
    return [*body]
