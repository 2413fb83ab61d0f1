"""Estimates how many sectors of global memory a warp's access touches."""

from __future__ import annotations

from math import inf, prod

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.inequalities import Quantity, typical
from clcuda.lang.passes.loops.survey import Access, Survey

SECTOR = 32  # bytes, which memory moves as one


def is_global(survey: Survey, access: Access) -> bool:
    return array_of(access.node) in survey.launch.strides


def step_of(survey: Survey, access: Access, counter: Quantity) -> float:
    """The bytes by which an access usually moves in a pass. It is infinite if data decide that.

    Unlike `Survey.step`, it sees through clamps and remainders, which seldom do anything.
    """
    strides = survey.launch.strides[array_of(access.node)]
    pairs = zip(access.indices, strides, strict=True)
    return sum(_slope(index, counter) * abs(stride) for index, stride in pairs if stride)


def sectors(lanes: int, step: float) -> float:
    return min(lanes, max(lanes * step / SECTOR, 1))


def _slope(form: Affine, counter: Quantity) -> float:
    total = 0.0
    for monomial, n in form.terms.items():
        for position, factor in enumerate(monomial):
            others = monomial[:position] + monomial[position + 1 :]
            scale = prod(SECTOR if None in x.basis else max(abs(x.typical), 1) for x in others)
            total += abs(n) * scale * _own_slope(factor, counter)
    return total


def _own_slope(quantity: Quantity, counter: Quantity) -> float:
    if quantity is counter or counter not in quantity.loops:
        return quantity is counter
    if quantity.recipe:
        name, left, right = quantity.recipe
        slope = max(_slope(left, counter), _slope(right, counter))
        return slope / max(typical(right), 1) if name == "%floor-divide" else slope
    return max((_slope(value, counter) for value, _ in quantity.cases), default=inf)
