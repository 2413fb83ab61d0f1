"""Turns the forms of a parallel loop's references back into code that can run before the loop."""

from __future__ import annotations

from functools import partial, reduce
from itertools import product
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.references import LoopReferences
from clcuda.lang.analysis.terms import Term, term_of
from clcuda.lang.analysis.variables import variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, bind, cast, field, long, op, ref, select, zero
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import DIVISIONS, constant
from clcuda.lang.ir.types import BOOL, INT, LONG, ULONG, FixedArray, Pointer, Type, is_integer
from clcuda.lang.source import NOWHERE

Counters = dict[Term, ir.Expr]


class Unknowable(Exception):
    """The value cannot be worked out without running the loop."""


def within(index: ir.Expr, length: ir.Expr) -> ir.Expr:
    return op("<", cast(ULONG, index), cast(ULONG, length))


class Formulas:
    """The code never faults, since it may run where a test in the loop would have skipped it.

    It uses the variables that `start` declares.
    """

    def __init__(self, loop: LoopReferences) -> None:
        self.start: list[ir.Stmt] = []
        self._lengths: dict[ir.Var, ir.Expr] = {}
        self._known: Counters = {}
        written = {x.memory for x in loop.references if x.use != "read"}
        self._changing = {term_of(x.old) for x in loop.references if x.memory in written}
        declared = variables_declared(loop.loop)
        self._variables = {
            loop.variables[var]: var
            for var in variables_used(loop.loop)
            if var in loop.variables and var not in declared and not isinstance(var.type, Pointer)
        }

    def value(self, form: Affine, at: Counters | None = None, type_: Type = LONG) -> ir.Expr:
        """`at` has the value of each counter that the form depends on."""
        self._known = at or {}
        return self._form(form, type_)

    def shape(self, array: Affine | None) -> list[ir.Expr]:
        term = array and term_of(array)
        if not term:
            raise Unknowable
        return self._shape(self._term(term))

    def _shape(self, array: ir.Expr) -> list[ir.Expr]:
        kind: Any = array.type
        if isinstance(kind, FixedArray):
            return list(map(long, kind.shape))
        if not isinstance(array, ir.Ref):
            raise Unknowable
        if not isinstance(kind, Pointer):
            return [ir.Dimension(LONG, array, axis) for axis in range(kind.rank)]
        if array.var not in self._lengths:  # which only the host knows
            self._lengths[array.var] = bind(self.start, "length", ir.Dimension(LONG, array, 0))
        return [self._lengths[array.var]]

    def _form(self, form: Affine, type_: Type) -> ir.Expr:
        if form.value is not None:
            return constant(form.value, type_, NOWHERE)
        if var := self._variables.get(form):
            return cast(type_, ref(var))
        if term := term_of(form):
            return cast(type_, self._term(term))
        parts = [(cast(LONG, self._term(term)), n) for term, n in form.terms.items()]
        scaled = [x if n == 1 else op("*", x, constant(n, LONG, NOWHERE)) for x, n in parts]
        scaled += [constant(form.constant, LONG, NOWHERE)] if form.constant else []
        return cast(type_, reduce(partial(op, "+"), scaled))

    def _term(self, term: Term) -> ir.Expr:
        if term in self._known:
            return self._known[term]
        if term.name == "Argument":
            return ref(term.label)
        for form, var in self._variables.items():
            if form.terms == {term: 1}:
                if not form.constant:
                    return cast(term.type, ref(var))
                return cast(term.type, op("-", cast(LONG, ref(var)), form.constant))
        if term in self._changing:
            raise Unknowable
        own = [x.type if (x := term_of(form)) else LONG for form in term.operands]
        spelling: list[Any] = [term.name, *term.operands]
        match spelling:
            case ("Global",):
                return ref(term.label)
            case ("Const",):
                return ir.Const(term.type, term.label)
            case ("Table",):
                return ir.Table(term.type, term.label[2])
            case "Cast", value:
                return cast(term.type, self._form(value, own[0]))
            case "Field", whole:
                return field(self._form(whole, own[0]), term.label[0])
            case "Dimension", array:
                axis: int = term.label[1]
                return self._shape(self._form(array, own[0]))[axis]
            case "Select", test, then, otherwise if not isinstance(term.type, Pointer):
                arms = self._form(then, term.type), self._form(otherwise, term.type)
                return select(self._form(test, BOOL), *arms)
            case "Index", array, *indices if not isinstance(term.type, Pointer):
                base, at = self._form(array, own[0]), tuple(self._form(x, LONG) for x in indices)
                exists = all_of(*map(within, at, self._shape(base)))
                return select(exists, ir.Index(term.type, base, at), zero(term.type))
        return self._operation(term, own)

    def _operation(self, term: Term, own: list[Type]) -> ir.Expr:
        if term.name not in BUILTINS:
            raise Unknowable
        # A form does not say which of the integer types it was computed in.
        choices = [(term.type, LONG, INT) if is_integer(kind) else (kind,) for kind in own]
        for types in product(*choices):
            if BUILTINS[term.name].signatures.get(types) == term.type:
                args = list(map(self._form, term.operands, types))
                if term.name in DIVISIONS and is_integer(term.type) and not term.operands[1].value:
                    args[1] = select(op("=", args[1], 0), constant(1, term.type, NOWHERE), args[1])
                return op(term.name, *args)
        raise Unknowable
