"""A long reduction as one over strips of its passes, where the order of combining is free.

A tuned reduction stores each pass's value, which for light passes costs more than they do.
"""

from __future__ import annotations

from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.reductions import OPERATORS
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, count_up, fields, identity, op, ref
from clcuda.lang.ir.types import is_integer
from clcuda.lang.ir.walk import is_same, replace, walk

LEAST_PASSES = 1 << 17
_STRIP = 1024


def by_strips(program: ir.Program, loop: ir.Preduce, fast_math: bool) -> ir.Preduce | None:
    operators = _operators(program.functions[loop.combine])
    if len(loop.indices) > 1 or not operators or any(map(is_atomic, walk(loop.body))):
        return None
    values = _parts(loop.value, len(operators))
    for name, value in zip(operators, values, strict=True):
        is_exact = is_integer(value.type) or name in ("%minimum", "%maximum")
        if not (is_exact or (fast_math and name in ("+", "*"))):
            return None
    (index,), (extent,), body = loop.indices, loop.extents, list[ir.Stmt]()
    strip, within = replace(index), replace(index)
    pairs = list(zip(operators, values, strict=True))
    totals = [bind(body, "total", identity(name, value.type)) for name, value in pairs]
    first = op("*", ref(strip), _STRIP)
    updates = [ir.Assign(x, op(name, x, y)) for x, (name, y) in zip(totals, pairs, strict=True)]
    one = ir.Let(index, op("+", first, ref(within))), *loop.body, *updates
    body += count_up(within, op("min", op("-", extent, first), _STRIP), one)
    value = totals[0] if len(totals) == 1 else ir.Make(loop.var.type, tuple(totals))
    strips = op("+", op("%floor-divide", op("-", extent, 1), _STRIP), 1)
    return replace(loop, indices=(strip,), extents=(strips,), body=tuple(body), value=value)


def _operators(combine: ir.Function) -> list[str]:
    """The built-in that combines each part, if that is all the function does."""
    match combine.body:
        case (ir.Return(value),) if value:
            results = value.fields if isinstance(value, ir.Make) else (value,)
        case _:
            return []
    operands = zip(*(_parts(ref(var), len(results)) for var in combine.params), strict=True)
    names = [
        result.name
        for result, own in zip(results, operands, strict=True)
        if isinstance(result, ir.Op) and result.name in OPERATORS
        if all(map(is_same, result.args, own))
    ]
    return names if len(names) == len(results) else []


def _parts(value: ir.Expr, count: int) -> list[ir.Expr]:
    if count == 1:
        return [value]
    return [*(value.fields if isinstance(value, ir.Make) else fields(value))]
