"""Shuffles and votes, for which a kernel runs each warp as one gang; and reductions of a gang."""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Reg, constants, i32
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.operations import RULES, Use
from clcuda.lang.codegen.llvm.emit.values import Leaf, is_uniform
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import Scalar
from clcuda.lang.limits import WARP


def across_lanes(cx: Context, name: str, kind: Scalar, vector: Reg) -> Reg:
    """Combines a vector's halves with the built-in `name`, until one lane is left."""
    b, rule = cx.b, RULES[BUILTINS[name].cpu.removeprefix("native:")]
    use = Use(b, cx.unit.target, name, kind, cx.unit.fast_math)
    while half := vector.lanes // 2:
        vector = rule(use, b.shuffle(vector, range(half)), b.shuffle(vector, range(half, 2 * half)))
    return b.extract(vector, i32(0))


def vote(cx: Context, name: str, test: Leaf) -> Reg:
    b, vector = cx.b, cx.lanes.vector(test)
    if name == "warp-all":
        return b.invert(b.any(cx.narrowed(b.invert(vector))))
    return b.to_bits(cx.narrowed(vector)) if name == "ballot" else b.any(cx.narrowed(vector))


def shuffle(cx: Context, name: str, value: Leaf, operand: Leaf) -> Reg:
    b, vector = cx.b, cx.lanes.vector(value)
    amount = b.op(
        "and", operand if isinstance(operand, Reg) else cx.lanes.vector(operand), WARP - 1
    )
    if name == "shfl" and is_uniform(amount):
        return b.extract(vector, amount)
    own, source = constants("i32", range(WARP)), cx.lanes.vector(amount)
    if name != "shfl":
        source = b.op({"shfl-up": "sub", "shfl-down": "add", "shfl-xor": "xor"}[name], own, source)
    inside = b.compare("ult", source, WARP)
    if not is_uniform(amount):
        pointers = b.offset(cx.by_lane(vector)[1], source, vector.element)
        return b.gather(pointers, inside, vector)
    # One fixed shuffle for each bit of the amount: a constant amount folds to a single one.
    moved = vector
    for bit in (1, 2, 4, 8, 16):
        step = {"shfl-up": -bit, "shfl-down": bit}.get(name)
        picks = [(lane + step) % WARP if step else lane ^ bit for lane in range(WARP)]
        moved = b.select(
            b.compare("ne", b.op("and", amount, bit), 0), b.shuffle(moved, picks), moved
        )
    return b.select(inside, moved, vector)
