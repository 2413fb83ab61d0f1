"""Python operators that build IR, so that the checks read as the formulas that they are."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import BOOL, INT, LONG, UINT, ULONG, Scalar, Type
from clcuda.lang.source import NOWHERE, Span


class Finding(str):
    """The message of an `Assert` that a check added, which no message of a user's can pass for."""


class Term:
    """An expression. A Python number beside it takes its type; `&`, `|` and `~` suit bools too."""

    def __init__(self, node: Any) -> None:
        self.node: ir.Expr = ir.Ref(node.type, node) if isinstance(node, ir.Var) else node
        self.type: Any = node.type

    def _like(self, other: Term | int) -> ir.Expr:
        return other.node if isinstance(other, Term) else ir.Const(self.type, other)

    def apply(self, name: str, *others: Term | int, result: Type | None = None) -> Term:
        return Term(ir.Op(result or self.type, name, (self.node, *map(self._like, others))))

    def __add__(self, other: Term | int) -> Term:
        return self if other == 0 else self.apply("+", other)

    def __sub__(self, other: Term | int) -> Term:
        return self.apply("-", other)

    def __mul__(self, other: Term | int) -> Term:
        return self if other == 1 else self.apply("*", other)

    def __and__(self, other: Term | int) -> Term:
        return self.apply("logand", other)

    def __or__(self, other: Term | int) -> Term:
        return self.apply("logior", other)

    def __xor__(self, other: Term | int) -> Term:
        return self.apply("xor", other)

    def __rshift__(self, other: Term | int) -> Term:
        return self.apply("shr", other)

    def __invert__(self) -> Term:
        return self.apply("not" if self.type == BOOL else "lognot")

    def __lt__(self, other: Term | int) -> Term:
        return self.apply("<", other, result=BOOL)

    def __ge__(self, other: Term | int) -> Term:
        return self.apply(">=", other, result=BOOL)

    def equals(self, other: Term | int) -> Term:
        return self.apply("=", other, result=BOOL)

    def differs(self, other: Term | int) -> Term:
        return self.apply("/=", other, result=BOOL)

    def within(self, limit: Term | int) -> Term:
        """Whether 0 <= self < limit, in one comparison."""
        unsigned = ULONG if self.type.size == 8 else UINT
        return self.to(unsigned) < (limit.to(unsigned) if isinstance(limit, Term) else limit)

    def has_bit(self, position: Term) -> Term:
        return ((self >> position) & 1).differs(0)

    def to(self, type_: Scalar) -> Term:
        return Term(builder.cast(type_, self.node))

    def pick(self, then: Term, otherwise: Term | int) -> Term:
        return Term(ir.Select(then.type, self.node, then.node, then._like(otherwise)))

    def field(self, name: str) -> Term:
        return Term(builder.field(self.node, name))

    def __getitem__(self, index: Term | int) -> Term:
        position = index.node if isinstance(index, Term) else ir.Const(LONG, int(index))
        return Term(ir.Index(self.type.element, self.node, (position,)))

    def becomes(self, value: Term | int) -> ir.Assign:
        return ir.Assign(self.node, self._like(value))

    def named(self, name: str, out: Code) -> Term:
        """The value as it is now, in a new variable."""
        return self if isinstance(self.node, ir.Const) else Term(builder.bind(out, name, self.node))


TRUE, FALSE = Term(ir.Const(BOOL, True)), Term(ir.Const(BOOL, False))
LANE = Term(ir.Op(INT, "lane-id", ()))


def long(value: int) -> Term:
    return Term(ir.Const(LONG, int(value)))


def active_lanes(out: Code) -> Term:
    return Term(ir.Op(UINT, "ballot", (TRUE.node,))).named("lanes", out)


def any_of(tests: Iterable[Term]) -> Term:
    return reduce(Term.__or__, tests)


def all_of(tests: Iterable[Term]) -> Term:
    return reduce(Term.__and__, tests)


def when(test: Term, body: Iterable[Any], otherwise: Iterable[Any] = ()) -> ir.If:
    return ir.If(test.node, tuple(body), tuple(otherwise))


def require(test: Term, finding: str, *details: Term, span: Span = NOWHERE) -> ir.Assert:
    return ir.Assert(test.node, Finding(finding), span, tuple(d.to(LONG).node for d in details))
