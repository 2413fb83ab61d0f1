"""A Python macro in a module that can be imported, which pickle stores by its name."""

import clcuda.api as cu


@cu.defkernelmacro
def horner(x, *coefficients):
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@cu.defkernel
def curve(x: float) -> float:
    return horner(x, 1, 0, 3)
