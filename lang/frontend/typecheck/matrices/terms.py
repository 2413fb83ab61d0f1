"""Floats of one type with Python's operators, so that linear algebra reads as formulas.

A Python number may stand for a term. Exact zeros and ones then cost nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from clcuda.lang.frontend.typecheck.compounds import leaves_of
from clcuda.lang.frontend.typecheck.context import Context
from clcuda.lang.frontend.typecheck.conversions import convert, literal_values
from clcuda.lang.frontend.typecheck.matrices.elements import (
    Elements,
    Shape,
    held,
    pack,
    promoted_together,
    unpack,
)
from clcuda.lang.frontend.typecheck.matrices.table import Call
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import constant
from clcuda.lang.ir.types import DOUBLE, FLOAT, Scalar, is_float, promoted
from clcuda.lang.source import Span

Row = list[Any]  # of terms and numbers
Rows = list[Row]


def _is(value: object, number: int) -> bool:
    return not isinstance(value, Term) and value == number


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Any], Any]:
    def apply(term: Term, other: Any) -> Any:
        if name == "*" and (_is(other, 0) or _is(other, 1)):
            return term if other else 0.0
        if name in ("+", "-") and _is(other, 0):
            return -term if reflected and name == "-" else term
        return term.code.op(name, *((other, term) if reflected else (term, other)))

    return apply


class Term:
    def __init__(self, code: Code, value: ir.Expr) -> None:
        self.code = code
        self.value = value

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __and__, __or__ = _operator("logand"), _operator("logior")

    def __neg__(self) -> Term:
        return self.code.op("%negate", self)

    def __abs__(self) -> Term:
        return self.code.op("abs", self)


class Code:
    """Writes terms of the type `real` into a context."""

    def __init__(self, cx: Context, real: Scalar, span: Span) -> None:
        self.cx, self.real, self.span = cx, real, span
        self.epsilon = 2.0 ** (1 - real.digits)
        self.tiny = 2.0 ** (-124 if real == FLOAT else -1020)  # just above the subnormal numbers

    @classmethod
    def of(cls, call: Call) -> Code:
        """In the precision of a call's operands."""
        cx, types = call.cx, []
        for value in call.given.values():
            for leaf in leaves_of(value):
                type_ = getattr(leaf.type, "element", leaf.type)
                if is_float(type_) and not literal_values(cx, leaf):
                    types.append(promoted(type_))
        default = DOUBLE if cx.is_python else cx.real
        return cls(cx, promoted_together(types or [default]), call.span)  # type: ignore[arg-type]

    def expression(self, term: Any) -> ir.Expr:
        return term.value if isinstance(term, Term) else constant(term, self.real, self.span)

    def op(self, name: str, *terms: Any) -> Term:
        value = builder.op(name, *map(self.expression, terms), span=self.span)
        return Term(self, self.cx.shallow(value))

    def let(self, term: Any) -> Any:
        """A term that is cheap to use twice."""
        return Term(self, held(self.cx, term.value)) if isinstance(term, Term) else term

    def variable(self, term: Any) -> Term:
        return Term(self, self.cx.temporary(self.expression(term)))

    def assign(self, variable: Term, term: Any) -> None:
        self.cx.emit(ir.Assign(variable.value, self.expression(term), self.span))

    def where(self, test: Term, then: Any, otherwise: Any) -> Any:
        if not isinstance(then, Term) and _is(otherwise, then):
            return then
        arms = self.expression(then), self.expression(otherwise)
        return self.let(Term(self, builder.select(test.value, *arms, self.span)))

    def require(self, test: Term, message: str) -> None:
        self.cx.emit(ir.Assert(test.value, message, self.span))

    def sqrt(self, term: Any) -> Any:
        return self.let(self.op("sqrt", term))

    def reciprocal(self, term: Any) -> Any:
        """Zero where there is none."""
        term = self.let(term)
        is_zero = self.let(self.op("<", self.op("abs", term), self.tiny))
        return self.where(is_zero, 0.0, self.let(self.op("/", 1.0, self.where(is_zero, 1.0, term))))

    def largest(self, terms: Iterable[Any]) -> Any:
        """The greatest magnitude, or a NaN."""
        sizes = [self.op("abs", term) for term in terms]
        return self.let(reduce(lambda x, y: self.op("%maximum", x, y), sizes))

    def dot(self, left: Sequence[Any], right: Sequence[Any]) -> Any:
        return self.let(sum(x * y for x, y in zip(left, right, strict=True)))

    def product(self, left: Rows, right: Rows) -> Rows:
        return [[self.dot(row, column) for column in transposed(right)] for row in left]

    def exchange(self, test: Term, first: Row, second: Row) -> tuple[Row, Row]:
        """The two rows, in the other order if `test` holds."""
        test, pairs = self.let(test), list(zip(first, second, strict=True))
        return [self.where(test, y, x) for x, y in pairs], [self.where(test, *x) for x in pairs]

    def read(self, value: ir.Expr) -> Elements[Any]:
        values = unpack(self.cx, value, reused=True)
        return values.map(lambda x: self.let(Term(self, convert(self.cx, x, self.real))))

    def pack(self, shape: Shape, terms: Iterable[Any]) -> ir.Expr:
        return pack(self.cx, Elements(shape, [*map(self.expression, terms)]), self.span, self.real)

    def vector(self, row: Row) -> ir.Expr:
        return self.pack((len(row),), row)

    def matrix(self, rows: Rows) -> ir.Expr:
        return self.pack((len(rows), len(rows[0])), flattened(rows))


def transposed(rows: Rows) -> Rows:
    return [list(column) for column in zip(*rows, strict=True)]


def flattened(rows: Rows) -> Row:
    return [term for row in rows for term in row]


def identity(size: int) -> Rows:
    return [[float(i == j) for j in range(size)] for i in range(size)]
