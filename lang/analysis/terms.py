"""Values as affine forms whose terms stand for their spelling, through variables and calls.

Equal forms mean equal values, as long as the memory that they read has not changed.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from clcuda.lang.analysis.affine import Affine, Linearizer, is_word
from clcuda.lang.analysis.variables import variables_addressed
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import BOOL, LONG, Type
from clcuda.lang.ir.walk import children


class Term:
    """`name` is a built-in's, or else the kind of node. `label` is a field, an axis or a constant.

    `sources` are the counters on which it depends within a parallel loop, and `UNTRACED` if it
    may differ between two passes in some other way.
    """

    def __init__(
        self, name: str, type_: Type, operands: Sequence[Affine] = (), label: Any = None
    ) -> None:
        self.name, self.type, self.operands, self.label = name, type_, tuple(operands), label
        self.sources = sources_of(operands)


class Counter(Term):
    """A parallel index, or how far a serial loop has gone: 0, `step`, and so on below each limit.

    A `step` of zero says that only the limits are known.
    """

    def __init__(self, limits: Sequence[Affine], step: int = 1) -> None:
        super().__init__("Counter", LONG)
        self.limits, self.step, self.sources = limits, step, frozenset([self])


def sources_of(forms: Iterable[Affine]) -> frozenset[Term]:
    return frozenset(x for form in forms for term in form.terms for x in term.sources)


UNTRACED = Term("Untraced", LONG)


def term_of(form: Affine) -> Term | None:
    """The term that is the whole of `form`."""
    is_one = not form.constant and list(form.terms.values()) == [1]
    return next(iter(form.terms)) if is_one else None


def before_wrapping(index: Affine) -> Affine:
    """An index as it was written, if Python's spelling counts it from the end when negative."""
    match term_of(index):
        case Term(name="Select", operands=(test, from_end, written)):
            match term_of(test):
                case Term(name="<", operands=(left, Affine(value=0))) if left == written:
                    if not sources_of([from_end - written]):
                        return left
    return index


class Terms:
    """The terms of one program, each made once."""

    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.in_loop = False  # whether the code being read is within a parallel loop
        self._made: dict[Hashable, Term] = {}

    def form(self, name: str, type_: Type, *operands: Affine, label: Hashable = None) -> Affine:
        if (key := (name, type_, operands, label)) not in self._made:
            self._made[key] = Term(name, type_, operands, label)
        return Affine.of_term(self._made[key])

    def untraced(self, type_: Type, label: Hashable = None) -> Affine:
        """A value that nothing is known about; with no `label`, it equals no other."""
        form = self.form("Untraced", type_, label=(label or object(), self.in_loop))
        if self.in_loop:
            next(iter(form.terms)).sources = frozenset([UNTRACED])
        return form


class Frame(Linearizer):
    """The variables of one call, as they are at the statement being read."""

    def __init__(
        self, terms: Terms, function: ir.Function, args: Sequence[Affine], depth: int = 0
    ) -> None:
        self.forms = {var: terms.untraced(var.type) for var in function.params}
        self.forms.update(zip(function.params, args, strict=False))
        self._terms = terms
        self._addressed = variables_addressed(function)
        self._depth = depth

    def forget(self, variables: Iterable[ir.Var]) -> None:
        self.forms.update({var: self._terms.untraced(var.type) for var in variables})

    def opaque(self, value: ir.Expr, operands: list[Affine]) -> Affine:
        terms = self._terms
        if isinstance(value, ir.Ref):
            if value.var.space != "local":
                return terms.form("Global", value.type, label=value.var)
            if value.var in self._addressed:
                return terms.untraced(value.type, (value.var, self))
            return self.forms[value.var]
        parts: list[Any] = children(value)
        operands = operands or [self.form(part) for part in parts]
        match value:
            case ir.Call():
                key = value.function, *operands
                return self._result(value, operands) or terms.untraced(value.type, key)
            case ir.Op() if BUILTINS[value.name].effect:
                return terms.untraced(value.type)
            case ir.Op():
                return terms.form(value.name, value.type, *operands)
        labels = [getattr(value, name, None) for name in ("name", "axis", "values")]
        label = value.value if isinstance(value, ir.Const) else tuple(labels)
        return terms.form(type(value).__name__, value.type, *operands, label=label)

    def _result(self, call: ir.Call, args: list[Affine]) -> Affine | None:
        """What a function gives, if it is a formula for an index or a test."""
        function = self._terms.program.functions[call.function]
        if self._depth > 2 or not (is_word(call.type) or call.type == BOOL):
            return None
        frame = Frame(self._terms, function, args, self._depth + 1)
        return frame._returned(function.body, call.type)

    def _returned(self, body: ir.Body, type_: Type) -> Affine | None:
        for position, statement in enumerate(body):
            match statement:
                case ir.Let(var, value) if value:
                    self.forms[var] = self.form(value)
                case ir.Return(value) if value:
                    return self.form(value)
                case ir.If(test, then, otherwise):
                    first = self._returned(then, type_)
                    second = first and self._returned((*otherwise, *body[position + 1 :]), type_)
                    if first and second:
                        return self._terms.form("Select", type_, self.form(test), first, second)
                    break
                case _ if not isinstance(statement, ir.Assert):
                    break
        return None

    def is_exact(self, value: ir.Op | ir.Cast, form: Affine) -> bool:
        # An index is taken to fit whichever of the index types it is computed in.
        operand = value.value if isinstance(value, ir.Cast) else value
        is_index = form.value is None and is_word(value.type) and is_word(operand.type)
        return is_index or super().is_exact(value, form)
