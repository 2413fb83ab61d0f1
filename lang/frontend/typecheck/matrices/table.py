"""The table of NumPy's functions. Lisp calls `np.sum(a, axis=0)` as `(np.sum a :axis 0)`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, Symbol
from clcuda.lang.frontend.syntax.matching import suggestion
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, a
from clcuda.lang.frontend.typecheck.view_values import axes_of, is_view
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, Array, Complex, FixedArray, Numeric, Type, Vector, is_integer
from clcuda.lang.source import Span

# Each takes (cx, name, values, keywords, span), and gives the result of an operator or a function
# on arrays in memory, or None if that is not its case.
ARRAY_RULES: list[Callable[..., ir.Expr | None]] = []
# Each takes (cx, value, shape, span), and gives the elements of an array in memory row by row, or
# None. The array must turn out to have that shape.
ARRAY_READERS: list[Callable[..., Sequence[ir.Expr] | None]] = []
_COMPLEX_NAMES = """
    array asarray copy astype full zeros_like ones_like empty_like full_like transpose reshape ravel
    flatten flip roll diag diagonal triu tril concatenate stack hstack vstack column_stack append
    add subtract multiply divide power equal not_equal negative positive absolute sign square
    reciprocal where isclose allclose array_equal any all count_nonzero real imag conjugate angle
    matmul dot inner vdot outer cross sum prod mean cumsum cumprod trace linalg.norm"""
_ON_COMPLEX = {f"np.{name}" for name in _COMPLEX_NAMES.split()}


class Call(NamedTuple):
    """One use of a function. `given` has the arguments by name, less any that are None."""

    cx: Context
    name: str
    given: Mapping[str, ir.Expr]
    span: Span

    def error(self, problem: str, hint: str = "") -> CompileError:
        return CompileError(f"{self.name} {problem}", self.span, hint)

    def constant(self, name: str, default: Any = None) -> Any:
        """An argument that must be known at compile time, as a Python value."""
        return self._known(name, self.given[name]) if name in self.given else default

    def _known(self, name: str, value: ir.Expr) -> Any:
        if (items := compounds.items(value)) is not None:
            return tuple([self._known(name, item) for item in items])
        if isinstance(value, ir.Const):
            return value.value
        if isinstance(value, ir.Table):
            return value.values
        if (known := compounds.static_value(value)) is NotImplemented:
            raise self.error(f"needs a constant for {name}, not {a(value.type)} that varies")
        return known

    def integer(self, name: str, default: int | None = None) -> int:
        value = self.constant(name, default)
        if type(value) is not int:
            raise self.error(f"needs an integer for {name}")
        return value

    def axis(self, rank: int, default: int | None = None) -> int:
        axis = self.integer("axis", default)
        if not -rank <= axis < rank:
            raise self.error(f"has no axis {axis} in a value of {rank} axes")
        return axis % rank

    def dtype(self) -> Numeric | None:
        type_ = self.constant("dtype")
        if type_ is not None and not isinstance(type_, Numeric):
            raise self.error("needs a scalar type for dtype, such as np.float32")
        return type_


class Function(NamedTuple):
    required: list[str]
    optional: list[str]  # a `*` ends those that may be given by position
    apply: Callable[[Call], ir.Expr]


FUNCTIONS: dict[str, Function] = {}
_Apply = Callable[[Call], ir.Expr]


def function(names: str, parameters: str) -> Callable[[_Apply], _Apply]:
    """Enters each of `names`. Among the `parameters`, `axis=` is optional."""
    words = parameters.split()
    optional = [word.rstrip("=") for word in words if word[-1] in "=*"]

    def enter(apply: _Apply) -> _Apply:
        row = Function(words[: len(words) - len(optional)], optional, apply)
        FUNCTIONS.update(dict.fromkeys(names.split(), row))
        return apply

    return enter


def scalar(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """The built-in form or function `name`, on operands that are checked already."""
    return cx.value(List((Symbol(name, span, home=PRELUDE), *map(Evaluated, values)), span))


def spliced(cx: Context, index: ir.Expr) -> list[ir.Expr]:
    """The indices that one operand of `aref` stands for. A list is a vector of positions."""
    items = [index] if compounds.is_list(index) else compounds.items(index) or [index]
    return [_positions(cx, item) for item in items]


def _positions(cx: Context, index: ir.Expr) -> ir.Expr:
    """A sequence, or a view whose length is spelt out, as a vector."""
    if compounds.items(index):
        return scalar(cx, "np.array", [index], index.span)
    if is_view(index) and all(axis.length for axis in axes_of(index)):
        return scalar(cx, "np.concatenate", [compounds.tuple_of([index], index.span)], index.span)
    return index


def is_array(value: ir.Expr) -> bool:
    """Whether `value` is or holds an array in memory, or a view of one."""
    if (items := compounds.items(value)) is not None:
        return any(map(is_array, items))
    if isinstance(value.type, compounds.Static) or isinstance(value, ir.Table):
        return False
    return isinstance(value.type, Array | FixedArray | compounds.Compound)


def converted_elements(cx: Context, value: ir.Expr, to: Type, span: Span) -> ir.Expr | None:
    """What `np.float32` and its kin make of a vector, a sequence or an array; else None."""
    if not (isinstance(value.type, Vector | compounds.Tuple) or hasattr(value.type, "rank")):
        return None
    return scalar(cx, "np.asarray", [value, compounds.static(to, span)], span)


def holds_complex(value: ir.Expr) -> bool:
    if (items := compounds.items(value)) is not None:
        return any(map(holds_complex, items))
    return isinstance(getattr(value.type, "element", value.type), Complex)


def on_arrays(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Mapping[str, ir.Expr], span: Span
) -> ir.Expr | None:
    found = (rule(cx, name, values, keywords, span) for rule in ARRAY_RULES)
    return next(filter(None, found), None)


def apply(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Mapping[str, ir.Expr], span: Span
) -> ir.Expr:
    """Arrays in memory are tried first, with the optional arguments by name."""
    row, given = FUNCTIONS.get(name), dict[str, ir.Expr]()
    if row is not None:
        given = by_name(name, row, values, keywords, span)
        values = [given[parameter] for parameter in row.required]
        keywords = {key: given[key] for key in row.optional if key in given}
    operands = given.values() if name == "np.clip" else values  # its bounds are optional
    if any(map(is_array, operands)) and (found := on_arrays(cx, name, values, keywords, span)):
        return found
    if row is None:
        raise CompileError(f"a kernel cannot call {name}", span, suggestion(name, FUNCTIONS))
    if name not in _ON_COMPLEX and any(map(holds_complex, given.values())):
        hint = "take the real or the imaginary part, or the abs"
        raise CompileError(f"in a kernel, {name} cannot take complex numbers", span, hint)
    return row.apply(Call(cx, name, given, span))


def by_name(
    name: str, row: Function, values: Sequence[ir.Expr], keywords: Mapping[str, ir.Expr], span: Span
) -> dict[str, ir.Expr]:
    names = [*row.required, *row.optional, "*"]
    given = dict(zip(names[: names.index("*")], values, strict=False))
    unknown = [key for key in keywords if key not in names or key in given]
    if unknown or len(given) < len(values) or not {*row.required} <= {*given, *keywords}:
        listed = [*row.required, *(x if x == "*" else f"{x}=..." for x in row.optional)]
        raise CompileError(f"in a kernel, {name} takes ({', '.join(listed)})", span)
    return {
        key: value
        for key, value in (given | dict(keywords)).items()
        if key in row.required or compounds.static_value(value) is not None
    }


def is_whole(value: ir.Expr) -> bool:
    return is_integer(value.type) or value.type == BOOL
