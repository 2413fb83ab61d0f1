"""Fills the table with every function."""

from clcuda.lang.frontend.typecheck.matrices import (  # noqa: F401
    geometry,
    linalg,
    products,
    reductions,
    shapes,
    type_limits,
    ufuncs,
)
