"""Rewrites a kernel for a driver that runs a work-group as a loop on a processor.

That loop counts in 64 bits, and its vectoriser loses track of an index that wraps at 32. It also
runs a short inner loop one pass at a time for the whole group, with every variable kept in memory.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.ranges import Facts, Intervals, rewrite_with_facts
from clcuda.lang.analysis.variables import count_nodes, variables_changed
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, cast, op, ref
from clcuda.lang.ir.types import INT, LONG, ULONG
from clcuda.lang.ir.walk import replace

_MOST_PASSES, _MOST_NODES = 16, 1000  # of a loop that is unrolled, the nodes over all its passes


def tuned(body: ir.Body, given: Intervals) -> ir.Body:
    """Code that does what `body` does in any launch whose terms lie as `given`."""
    body = rewrite_with_facts(body, _unrolled)
    return rewrite_with_facts(body, _Widener(body).change, given=given)


def _unrolled(old: Any, new: Any, facts: Facts) -> Any:
    match old:
        case ir.Loop(step=(ir.Assign(counter, ir.Op(_, "+", (_, ir.Const(_, size)))),)):
            if old.unroll is None and counter.type in (INT, LONG) and size > 0:
                passes = facts.within(old).interval(counter).size / size
                if passes <= _MOST_PASSES and passes * count_nodes(old) <= _MOST_NODES:
                    return replace(new, unroll=0)
    return new


class _Widener:
    """Works out in longs the ints that come from a thread's coordinates and cannot wrap."""

    def __init__(self, body: ir.Body) -> None:
        self._changed = variables_changed(body)
        self._variables: dict[ir.Var, ir.Var] = {}
        self._longs: dict[ir.Node, ir.Expr] = {}  # for each int made here, the long that it equals

    def change(self, old: Any, new: Any, facts: Facts) -> Any:
        longs = self._longs
        match new:
            case ir.Coordinate():
                return self._as_int(replace(new, type=LONG))
            case ir.Ref(_, var) if var in self._variables:
                return self._as_int(ref(self._variables[var], new.span))
            case ir.Let(var, value) if value in longs and var not in self._changed:
                if var.space == "local":
                    self._variables[var] = replace(var, type=LONG)
                    return replace(new, var=self._variables[var], value=longs[value])
            case ir.Cast(kind, value) if value in longs and kind in (LONG, ULONG):
                return cast(kind, longs[value])
            case ir.Index(_, _, indices):
                return replace(new, indices=tuple([longs.get(x, x) for x in indices]))
            case ir.Op(_, name, args) if any(x in longs for x in args):
                if name in OPPOSITE:
                    return op(name, *map(self._as_long, args))
                if name in ("+", "-", "*") and new.type == INT and facts.cannot_wrap(old):
                    return self._as_int(op(name, *map(self._as_long, args)))
        return new

    def _as_int(self, value: ir.Expr) -> ir.Expr:
        self._longs[narrow := ir.Cast(INT, value, value.span)] = value
        return narrow

    def _as_long(self, value: ir.Expr) -> ir.Expr:
        return self._longs.get(value) or cast(LONG, value)
