"""Routes the calls that `iteration` takes. It is slow to import, so that waits for one of them."""

from __future__ import annotations

from clcuda.lang.frontend.syntax.forms import List
from clcuda.lang.frontend.typecheck.context import Context, rule
from clcuda.lang.ir import nodes as ir


@rule("zip enumerate reversed %range np.ndindex")
def _iterable(cx: Context, form: List, wanted: bool) -> ir.Expr:
    from clcuda.lang.frontend.typecheck.generic.iteration import iterable

    return iterable(cx, form)
