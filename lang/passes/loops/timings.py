"""Rough cycles for the operations of a core of today. The cost model only compares their sums."""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import DIVISIONS, integer
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import Scalar, Struct, Type
from clcuda.lang.limits import VectorUnit

SCALAR = 0.35
VECTOR = 0.55  # for each register
LOAD = 0.5
CHECK = 0.6
LANE = 1  # more for each lane of a gather; twice that for a scatter, or for small elements
GATHER = 16  # for each register
STREAM = 1.5  # more, for a lane that walks a row of its own
# More again in a search or a scan along that row. A core runs such a loop better than its
# operations suggest, as it foresees most branches, while a gang waits for its slowest lane.
ROW_WALK = 2.5
ATOMIC = 12
BRANCH = 1
MISPREDICTION = 8  # on average, for a branch on data
STORE_TO_LOAD = 5
FIRST_CACHE, SECOND_CACHE, LINE = 32 << 10, 1 << 20, 64  # bytes

_LIBRARY_OPERATIONS = 24


def widest(node: ir.Expr) -> tuple[Scalar, int]:
    """The largest scalar that an operation works on, and on how many at a time."""
    operands = node.args if isinstance(node, ir.Op) else ()
    types: list[Type] = [node.type, *(x.type for x in operands)]
    types += [node.value.type] if isinstance(node, ir.Cast) else []
    found = [[x for _, x in leaves(each)] for each in types if isinstance(each, Scalar | Struct)]
    scalars = [x for each in found for x in each]
    return max(scalars, key=lambda x: x.size), max(map(len, found))


def registers(size: int, lanes: int, unit: VectorUnit) -> float:
    return max(size * lanes / unit.size, 1)


def throughput(node: ir.Expr, lanes: int, unit: VectorUnit, fast_math: bool) -> float:
    """Cycles from one such operation to the next, on so many lanes."""
    kind, count = widest(node)
    name, size = node.name if isinstance(node, ir.Op) else "", kind.size
    each = SCALAR if lanes == 1 else VECTOR * registers(size, lanes, unit)
    if not isinstance(node, ir.Op):
        return count * each
    if _is_library(node, kind):
        each *= 6 if lanes == 1 else 1  # a lone polynomial mostly waits for itself
        return count * each * _LIBRARY_OPERATIONS * (2 if name == "expt" else 1)
    if name == "sqrt" or (name == "/" and kind.kind == "float"):
        return count * (max(2, lanes * size / 11) if fast_math else max(4, lanes * size / 4.5))
    if name in DIVISIONS and kind.is_integer:
        if (divisor := integer(node.args[1])) is None:
            return count * 10 * lanes
        if divisor.bit_count() > 1:  # by a product's high half, which no vector has for longs
            return count * (2.5 * lanes if size == 8 else 6 * each)
    return count * each * (3 if name == "*" and kind.is_integer and lanes > 1 else 1)


def latency(node: ir.Expr) -> float:
    """Cycles from an operation's operands to its result."""
    if isinstance(node, ir.Index):
        return STORE_TO_LOAD
    if not isinstance(node, ir.Op | ir.Cast | ir.Select):
        return 0
    kind, _ = widest(node)
    if not isinstance(node, ir.Op):
        return 3 if kind.kind == "float" else 0.5
    if _is_library(node, kind):
        return 60
    if node.name == "sqrt" or node.name in DIVISIONS:
        return 14
    return 4 if kind.kind == "float" else 3 if node.name == "*" else 1


def _is_library(node: ir.Op, kind: Scalar) -> bool:
    exponent = node.args[-1]
    if node.name == "expt" and isinstance(exponent, ir.Const) and 2 * exponent.value % 1 == 0:
        return False  # it becomes a few products, and perhaps a root
    is_remainder = node.name in ("mod", "rem") and kind.kind == "float"
    return is_remainder or BUILTINS[node.name].cpu == "library"
