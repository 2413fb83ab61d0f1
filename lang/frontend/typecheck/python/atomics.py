"""The rule for `cu.atomic.add(array, index, value)` and its kin, which mean what Numba's do."""

from __future__ import annotations

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck.context import Context, a, rule
from clcuda.lang.frontend.typecheck.conversions import converted
from clcuda.lang.frontend.typecheck.operations import apply
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import Pointer, Scalar, is_float, promoted


@rule("%atomic")
def _atomic(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    """The values take the element's type. A NaN value never replaces an element."""
    label, *operands = arguments(form, ":name pointer value...", 3)
    span, word = form.span, brief(label).removeprefix(":")
    pointer, *values = cx.values(operands)
    if not isinstance(pointer.type, Pointer):
        raise CompileError(f"expected a pointer, not {a(pointer.type)}", span)
    element = pointer.type.element
    name = "atomic-" + word.replace("nan", "f" if is_float(element) else "")
    signatures = BUILTINS[name].signatures if name in BUILTINS else {}
    if not any(signature[0] == pointer.type for signature in signatures):
        raise CompileError(f"atomic.{word} cannot update {a(element)}", span)
    for position, value in enumerate(values):
        if not isinstance(value.type, Scalar):
            raise CompileError(f"expected a number, not {a(value.type)}", value.span)
        to = promoted(element) if is_float(element) else element
        values[position] = converted(cx, value, to, span)
    if word in ("min", "max") and is_float(element):
        value = cx.share(values[0])
        neutral = builder.identity(word, value.type, span)
        values = [builder.select(builder.op("isnan", value), neutral, value, span)]
    return cx.effect(apply(cx, name, [pointer, *values], span), wanted)
