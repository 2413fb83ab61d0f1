"""`np.finfo` and `np.iinfo` of a type that only the checker knows, such as `x.dtype`."""

from __future__ import annotations

from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.matrices.table import Call, function
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import constant
from clcuda.lang.ir.types import Scalar


@function("np.finfo np.iinfo", "dtype")
def _limits(call: Call) -> ir.Expr:
    type_, wants_float = call.dtype(), call.name == "np.finfo"
    if not isinstance(type_, Scalar) or not (type_.digits if wants_float else type_.is_integer):
        raise call.error(f"needs a type of {'floats' if wants_float else 'integers'}, not {type_}")
    limits: dict[str, float]
    if wants_float:
        eps, top = 2.0 ** (1 - type_.digits), 2 ** (type_.bits - type_.digits - 1)
        most, tiny = (2 - eps) * 2.0 ** (top - 1), 2.0 ** (2 - top)
        limits = {"min": -most, "max": most, "eps": eps, "tiny": tiny, "smallest_normal": tiny}
    else:
        limits = dict(zip(("min", "max"), type_.limits, strict=True))
    values = [constant(value, type_, call.span) for value in limits.values()]
    return compounds.tuple_of(values, call.span, names=" ".join(limits))
