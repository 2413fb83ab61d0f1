"""Routes the forms whose operands turn out to be vectors or matrices.

The package `matrices` is slow to import, so that waits until a kernel needs it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, head_of, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck import arithmetic, compounds, places  # noqa: F401
from clcuda.lang.frontend.typecheck import view_rules as views
from clcuda.lang.frontend.typecheck.context import RULES, Context, Evaluated, Rule, a, rule
from clcuda.lang.frontend.typecheck.conversions import literal
from clcuda.lang.frontend.typecheck.matrices import table
from clcuda.lang.frontend.typecheck.type_syntax import named_type
from clcuda.lang.frontend.typecheck.view_values import rank_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import VECTORS, FixedArray, Scalar, Vector
from clcuda.lang.source import Span

# The functions that are ours and not NumPy's.
OWN_FUNCTIONS = """
    vector normalize lerp smoothstep polar quat-from-axis-angle quat-from-matrix quat-to-matrix
    quat-multiply quat-inverse quat-rotate quat-slerp rigid-transform rigid-inverse transform-point
    transform-vector""".split()  # noqa: SIM905
_METHODS = """
    all any argmax argmin astype clip conjugate copy cumprod cumsum diagonal dot flatten max mean
    min prod ravel reshape round std sum trace transpose var"""
_OWN_RULES = """
    logxor pow 1+ 1- zerop plusp minusp evenp oddp signum clamp ash logcount floor ceiling round
    truncate %true-divide %floor-quotient"""


def call(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Mapping[str, ir.Expr], span: Span
) -> ir.Expr:
    """A function of the table."""
    from clcuda.lang.frontend.typecheck.matrices import functions  # noqa: F401

    cx.unit.uses_numpy = True
    return table.apply(cx, name, values, keywords, span)


def lift(names: str) -> None:
    """Lets the rules for these forms on numbers take vectors, matrices and arrays too."""

    def lifted(on_numbers: Rule) -> Rule:
        def check(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
            name, values, span = head_of(form), cx.values(form.items[1:]), form.span
            if any(map(table.is_array, values)):
                if found := table.on_arrays(cx, name, values, {}, span):
                    return found
            elif any(isinstance(x.type, Vector) for x in values):
                from clcuda.lang.frontend.typecheck.matrices import elementwise

                return elementwise.operation(cx, name, values, span)
            return on_numbers(cx, List((form[0], *map(Evaluated, values)), span), wanted)

        return check

    RULES.update({name: lifted(RULES[name]) for name in names.split()})


lift(_OWN_RULES)
lift(" ".join(x for x, row in BUILTINS.items() if not row.effect and x not in ("dot", "not")))


@rule(" ".join(OWN_FUNCTIONS))
def function_form(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """`(np.NAME operand... :keyword operand...)`."""
    name, (values, keywords) = head_of(form), _arguments(cx, form.items[1:], form.span)
    if name == "vector":
        name, values = "np.array", [compounds.tuple_of(values, form.span)]
    return call(cx, name, values, keywords, form.span)


def _arguments(
    cx: Context, operands: Sequence[Form], span: Span
) -> tuple[list[ir.Expr], dict[str, ir.Expr]]:
    count = next((n for n, x in enumerate(operands) if _is_keyword(x)), len(operands))
    labels, named = operands[count::2], operands[count + 1 :: 2]
    if len(labels) != len(named) or not all(map(_is_keyword, labels)):
        raise CompileError("each keyword takes one value, after the other operands", span)
    values = _spread(cx, [_operand(cx, operand) for operand in (*operands[:count], *named)])
    count = len(values) - len(named)
    keys = [getattr(label, "key", "")[1:].replace("-", "_") for label in labels]
    return values[:count], dict(zip(keys, values[count:], strict=True))


@rule("%sequence %list")
def _sequence(cx: Context, form: List, wanted: bool) -> ir.Expr:
    items = _spread(cx, [_operand(cx, x) for x in form.items[1:]])
    return compounds.tuple_of(items, form.span, is_list=head_of(form) == "%list")


@rule("%make-vector")
def _make_vector(cx: Context, form: List, wanted: bool) -> ir.Expr:
    label, *operands = arguments(form, ":type value...", 1)
    type_ = named_type(getattr(label, "key", "")[1:], cx.home, cx.real)
    if not isinstance(type_, Vector):
        raise CompileError("expected the name of a vector or a matrix", label.span)
    values = _spread(cx, operands)
    from clcuda.lang.frontend.typecheck.matrices import assignment

    return assignment.construct(cx, type_, values, form.span)


def _spread(cx: Context, operands: Sequence[Form]) -> list[ir.Expr]:
    """The values of operands, with the items of each that is written `*items`."""
    marked = []
    for operand in operands:
        if isinstance(operand, List) and head_of(operand) == "%spread":
            spread = _as_tuple(cx, operand, True)
            assert spread is not None
            values = compounds.items(spread) or ()
        else:
            values = [cx.value(operand)]
        marked += [(value, cx.mark()) for value in values]
    return [cx.keep(value, mark) for value, mark in marked[::-1]][::-1]


def _is_keyword(form: Form) -> bool:
    return isinstance(form, Symbol) and form.is_keyword and form.key != ":none"


def _operand(cx: Context, form: Form) -> Form:
    """These functions also take types, text and `:none`."""
    known: Any = NotImplemented
    if isinstance(form, String) or is_symbol(form, ":none"):
        known = getattr(form, "value", None)
    elif isinstance(form, Symbol) and not cx.variables.find(form):
        is_global = cx.home.resolve("variable", form) is not None
        if not is_global:
            known = named_type(form.key, cx.home, cx.real) or known
    return form if known is NotImplemented else Evaluated(compounds.static(known, form.span))


def _method(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Mapping[str, ir.Expr], span: Span
) -> ir.Expr | None:
    name = "conjugate" if name == "conj" else name
    if name not in _METHODS.split():
        return None
    element = getattr(values[0].type, "element", None)
    if name == "conjugate" and isinstance(element, Scalar) and len(values) + len(keywords) == 1:
        return values[0]  # as in NumPy, this is no copy
    if name == "reshape" and len(values) > 2:
        values = [values[0], compounds.tuple_of(values[1:], span)]
    return call(cx, f"np.{name}", values, keywords, span)


def attribute(cx: Context, name: str, value: ir.Expr, span: Span) -> ir.Expr | None:
    type_ = value.type
    is_matrix = len(type_.shape) == 2 if isinstance(type_, Vector) else rank_of(value) == 2
    if (name == "T" or (name == "mT" and is_matrix)) and (
        isinstance(type_, Vector) or table.is_array(value)
    ):
        return call(cx, "np.transpose", [value], {}, span)
    if name in ("real", "imag") and (isinstance(type_, Vector) or table.is_array(value)):
        return call(cx, f"np.{name}", [value], {}, span)
    if not isinstance(type_, Vector):
        return None
    known = {
        "shape": compounds.tuple_of([literal(cx, size, span) for size in type_.shape], span),
        "size": literal(cx, type_.count, span),
        "ndim": literal(cx, len(type_.shape), span),
        "dtype": compounds.static(type_.element, span),
    }
    return known.get(name)


def _unpacked(cx: Context, value: ir.Expr, count: int | None, span: Span) -> list[ir.Expr] | None:
    """The elements of a vector, or the rows of a matrix."""
    if not isinstance(value.type, Vector):
        return None
    if count not in (None, length := value.type.shape[0]):
        raise CompileError(f"{a(value.type)} has {length} items to unpack, not {count}", span)
    from clcuda.lang.frontend.typecheck.matrices import indexing

    whole, indexed = cx.share(value), indexing.indexed
    return [indexed(cx, whole, [literal(cx, n, span)], span) for n in range(length)]


compounds.METHODS.append(_method)
compounds.UNPACKERS.append(_unpacked)
_ON_ARRAYS = {name: RULES[name] for name in ("aref", "length", "array-dimension", "dot")}


@rule("%as-tuple")
def _as_tuple(cx: Context, form: List, wanted: bool) -> ir.Expr:
    value = cx.value(arguments(form, "vector", 1, 1)[0])
    items = _unpacked(cx, value, None, form.span) or compounds.items(value)
    if items is None:
        raise CompileError(f"a kernel cannot make a tuple of {a(value.type)}", form.span)
    return compounds.tuple_of(items, form.span)


@rule("aref")
def _aref(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    base, *indices = places.flattened(cx, arguments(form, "array index...", 2))
    value, span = cx.value(base), form.span
    type_ = value.type
    if not isinstance(base, Symbol):
        base = Evaluated(value)
    if isinstance(element := getattr(type_, "element", None), Vector):
        rank = getattr(type_, "rank", 1)
        if len(indices) > rank:
            value = cx.value(List((form[0], base, *indices[:rank]), span))
            base, indices = Evaluated(value), indices[rank:]
            if not isinstance(value.type, Vector):
                hint = "take it as an array of numbers, with one more axis"
                raise CompileError("a view cannot reach into an array's vectors", span, hint)
            if value.type != element:  # a vector of positions has added an axis
                indices = [List((Symbol("%slice"), Symbol(":none"), Symbol(":none"))), *indices]
                with cx.block(span):
                    given = [cx.value(views.index_form(x)) for x in indices]
                if any(isinstance(x.type, Vector) or compounds.items(x) for x in given):
                    hint = "take it as an array of numbers, with one more axis"
                    raise CompileError("positions cannot reach into an array's vectors", span, hint)
    if isinstance(value.type, Vector):
        from clcuda.lang.frontend.typecheck.matrices import indexing

        return indexing.subscript(cx, value, indices, span)
    return _ON_ARRAYS["aref"](cx, List((form[0], base, *indices), span), wanted)


@rule("length array-dimension")
def _dimension(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    first, *rest = arguments(form, "array" + " axis" * (head_of(form) != "length"), 1)
    value = cx.value(first)
    if isinstance(type_ := value.type, Vector):
        alike = FixedArray(type_.element, type_.shape)
        value = ir.Ref(alike, ir.Var("vector", alike), form.span)
    return _ON_ARRAYS[head_of(form)](cx, List((form[0], Evaluated(value), *rest), form.span), True)


@rule("dot")
def _dot(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    values = cx.values(form.items[1:])
    types = {value.type for value in values}
    if any(isinstance(x, Vector) for x in types) and not (len(types) == 1 and types <= {*VECTORS}):
        return call(cx, "np.dot", values, {}, form.span)
    return _ON_ARRAYS["dot"](cx, List((form[0], *map(Evaluated, values)), form.span), True)
