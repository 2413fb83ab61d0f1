"""How a value differs between the threads of a block, and how operations carry that along.

A *gang* is the threads that run together: a warp, or the lanes of the CPU's vectors. A *segment* is
the `length` lanes of a gang that lie side by side in one row of the block.
"""

from __future__ import annotations

from enum import IntEnum
from math import inf
from typing import NamedTuple

from clcuda.lang.analysis.affine import is_word, slope
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import Scalar

MAX_ALIGN = 1 << 10
_MAX_STRIDE = 1 << 20


class Level(IntEnum):
    BLOCK = 0  # one value for the whole block
    GANG = 1  # one for each gang
    ROW = 2  # in each segment, the first lane's value plus `stride` a lane, with wrapping
    LANE = 3


class Variance(NamedTuple):
    level: Level
    stride: int = 0
    align: int = 1  # a power of two that divides the first lane's value
    most: float = inf  # if this is finite, the value lies between zero and it
    loaded: bool = False  # made from data, so unlikely to count up along the lanes

    def join(self, other: Variance) -> Variance:
        level = max(self.level, other.level)
        loaded = self.loaded or other.loaded
        if level == Level.LANE or self.stride != other.stride:
            return Variance(Level.LANE, loaded=loaded)
        align = min(self.align, other.align)
        most = max(self.most, other.most)
        if self.most != other.most and most < inf:  # in few steps, so that a loop's bound settles
            most = next(top - 1 for top in (1 << 12, 1 << 24, 1 << 31, 1 << 63, inf) if most < top)
        return Variance(level, self.stride, align, most, loaded)

    def at_least(self, level: Level) -> Variance:
        return self.join(self._replace(level=level)) if level > self.level else self

    def carries(self, length: int) -> bool:
        """Whether counting along a segment may change bits at or above the alignment."""
        return not 0 <= self.stride * (length - 1) < self.align


UNIFORM = Variance(Level.BLOCK)
VARYING = Variance(Level.LANE)
LOADED = Variance(Level.LANE, loaded=True)


def of_constant(value: int) -> Variance:
    align = min(value & -value or MAX_ALIGN, MAX_ALIGN)
    return Variance(Level.BLOCK, 0, align, value if value >= 0 else inf)


def of_any(operands: list[Variance]) -> Variance:
    """The result of an operation that nothing more is known about."""
    level = max((Level.LANE if v.stride else v.level for v in operands), default=Level.BLOCK)
    return Variance(level, loaded=level == Level.LANE and any(v.loaded for v in operands))


def of_cast(node: ir.Cast, operand: Variance, length: int) -> Variance:
    source, result = node.value.type, node.type
    if not (is_word(source) and is_word(result)):
        return of_any([operand])
    assert isinstance(source, Scalar) and isinstance(result, Scalar)
    if result.size <= source.size:
        return operand._replace(most=inf)
    # A bounded value has not wrapped in any lane.
    if operand.carries(length) and not (operand.most < inf and source.kind == "signed"):
        return of_any([operand])
    return operand._replace(most=source.limits[1]) if source.kind == "unsigned" else operand


def of_operation(node: ir.Op, operands: list[Variance], length: int) -> Variance:
    unknown = of_any(operands)
    level = max((v.level for v in operands), default=Level.BLOCK)
    if level == Level.LANE or len(operands) != 2 or not is_word(node.type):
        return unknown
    assert isinstance(node.type, Scalar)
    name, (a, b), right = node.name, operands, integer(node.args[1])
    most = a.most + b.most if name == "+" else a.most * b.most if name == "*" else inf
    most = most if node.type.kind == "signed" and most <= node.type.limits[1] else inf
    stride = slope(node, [a.stride, b.stride])
    if stride is not None and name in ("+", "-"):
        result = Variance(level, stride, min(a.align, b.align), most)
    elif stride is not None and name == "shl" and right is not None:
        result = Variance(level, stride, min(a.align << right, MAX_ALIGN))
    elif name == "*" and (stride is not None or not (a.stride or b.stride)):
        result = Variance(level, stride or 0, min(a.align * b.align, MAX_ALIGN), most)
    elif right is not None and not a.carries(length):
        result = _of_split(name, a, right, node.type, length) or unknown
    else:
        result = unknown
    return result if abs(result.stride) < _MAX_STRIDE else VARYING


def _of_split(name: str, a: Variance, right: int, kind: Scalar, length: int) -> Variance | None:
    """Splitting a value at a power of two above its lanes' bits, as in `(mod thread-idx-x 32)`."""
    if name in ("/", "rem") and (a.most < inf or kind.kind == "unsigned"):
        unit = right
    elif name == "shr" and 0 <= right < kind.bits:
        unit = 1 << right
    elif name == "logand":
        unit = right + 1
    else:
        return None
    if unit <= a.stride * (length - 1) or unit & (unit - 1):
        return None
    if name in ("/", "shr"):
        return Variance(a.level, most=a.most // unit if a.most < inf else inf)
    return Variance(a.level, a.stride, min(a.align, unit), unit - 1)
