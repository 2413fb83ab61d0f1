"""The arithmetic of ranges of longs, written so that it is right wherever their ends lie."""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, all_of, any_of, cast, long, op, select
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG, ULONG

_LEAST, _MOST = LONG.limits
_SMALL_STEP = 1 << 20


def gap(start: ir.Expr, stop: ir.Expr) -> ir.Expr:
    """How far `stop` is above `start`, or zero. A plain difference can wrap to above zero."""
    above = op("max", stop, start)
    return above if integer(start) == 0 else op("-", above, start)


def passes(start: ir.Expr, stop: ir.Expr, step: ir.Expr) -> ir.Expr:
    """The length of a range. It is negative only if the range has 2**63 passes or more."""
    if None not in (known := (integer(start), integer(stop), integer(step))):
        first, end, by = (x or 0 for x in known)
        return long(LONG.wrap(max(-((first - end) // (by or 1)), 0)))
    if not (stride := integer(step)):  # a step of zero fails before this is used
        is_up, size = op(">", step, 0), cast(ULONG, step)
        low, high = select(is_up, start, stop), select(is_up, stop, start)
        return _parts(low, high, select(is_up, size, op("-", ir.Const(ULONG, 0), size)))
    low, high = (start, stop) if stride > 0 else (stop, start)
    if abs(stride) == 1:
        return gap(low, high)
    if isinstance(low, ir.Const) and low.value >= 0 and stride != _LEAST:  # so the gap fits a long
        return op("+", op("%floor-divide", op("-", gap(low, high), 1), abs(stride)), 1)
    return _parts(low, high, ir.Const(ULONG, abs(stride)))


def _parts(low: ir.Expr, high: ir.Expr, size: ir.Expr) -> ir.Expr:
    """Divides a gap that may need all 64 bits."""
    inner = op("-", op("-", cast(ULONG, high), cast(ULONG, low)), 1)
    return select(op(">", high, low), cast(LONG, op("+", op("/", inner, size), 1)), long(0))


def can_step(value: ir.Expr, step: ir.Expr, slack: int = 0) -> ir.Expr:
    """Whether `value + step` is within `slack` of what a long holds."""
    if (stride := integer(step)) is not None:
        if stride > 0:
            return op("<=", value, _MOST - stride + slack)
        return op(">=", value, _LEAST - stride - slack)
    up, down = op("-", op("max", step, 1), slack), op("+", op("min", step, -1), slack)
    highest, lowest = op("-", long(_MOST), up), op("-", long(_LEAST), down)
    return all_of(op("<=", value, highest), op(">=", value, lowest))


def never_gets_far(start: ir.Expr, step: ir.Expr) -> ir.Expr:
    """Whether no run is long enough to count from `start` to the limit of a long."""
    if (stride := integer(step)) is None or abs(stride) > _SMALL_STEP:
        return FALSE
    return op("<", start, _MOST // 2) if stride > 0 else op(">", start, _LEAST // 2)


def stops_in_time(start: ir.Expr, stop: ir.Expr, step: ir.Expr) -> ir.Expr:
    """Whether a counter is sure to pass `stop` before it wraps."""

    def is_past(value: ir.Expr) -> ir.Expr:
        above, below = op(">=", value, stop), op("<=", value, stop)
        if (stride := integer(step)) is None:
            return select(op(">", step, 0), above, below)
        return above if stride > 0 else below

    has_one_pass = select(can_step(start, step), is_past(op("+", start, step)), FALSE)
    return any_of(can_step(stop, step, 1), is_past(start), has_one_pass)
