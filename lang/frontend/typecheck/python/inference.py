"""Checks a Python function's body, giving each variable one type that holds all its values.

As in NumPy, a Python number is *weak*: `s = 0.0` then `s += x[i]` makes `s` as wide as `x`. So the
body is checked again for as long as a variable's type changes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck.context import RULES, Context, Evaluated, rule
from clcuda.lang.frontend.typecheck.conversions import convert, literal, literal_values
from clcuda.lang.frontend.typecheck.operations import select
from clcuda.lang.frontend.typecheck.python.indices import wrap_negative_indices
from clcuda.lang.frontend.typecheck.python.reductions import with_reductions
from clcuda.lang.frontend.typecheck.type_syntax import mentions_real, parse_storable
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    SCALARS,
    UINT,
    ULONG,
    Array,
    FixedArray,
    Scalar,
    Type,
    is_integer,
    is_number,
    promoted,
)
from clcuda.lang.ir.walk import variable_of, walk
from clcuda.lang.source import Span

_ARITHMETIC = ("+", "-", "*", "mod", "%floor-quotient", "logand", "logior", "logxor")
_PYTHON_NAMES = {scalar.name: scalar.dtype for scalar in SCALARS}


@dataclass
class Inferred:
    """What is known of one variable, from one check of the body to the next."""

    strong: Type | None = None
    weak: Scalar | None = None  # long or double, if it is given Python numbers
    is_reassigned: bool = False
    is_pinned: bool = False  # a macro or a pointer may change it

    @property
    def type(self) -> Type:
        if self.strong is None or self.weak is None:
            return self.strong or self.weak or LONG
        return LONG if promoted(self.strong) == INT else promoted(self.strong)


class PythonContext(Context):
    """One check of a body. Until it is `settled`, a weak variable reads as a number."""

    def __init__(self, outer: Context, real: Scalar, known: dict[int, Inferred], settled: bool):
        super().__init__(outer.unit, outer.home, real, outer.name)
        self.result, self.variables = outer.result, outer.variables
        self.addressed = outer.addressed
        self.sizes = {var for var in outer.variables.visible.values() if var and var.type == LONG}
        self.known = known
        self.settled = settled
        self.inferred: dict[ir.Var, Inferred] = {}
        self.assigned: set[ir.Var] = set()
        self.numbers: dict[ir.Var, int | float] = {}  # of variables that only name one
        self.reads: list[ir.Var] = []  # of inferred variables, in order
        self.has_guessed = False
        self.is_stale = False

    def check(self, form: Form, wanted: bool) -> ir.Expr | None:
        if isinstance(form, Symbol) and (var := self.variables.find(form)) in self.inferred:
            assert var is not None
            known = self.inferred[var]
            self.reads.append(var)
            if var in self.numbers:
                return literal(self, self.numbers[var], form.span)
            if known.weak and not (known.strong or known.is_pinned or self.settled):
                self.has_guessed = True
                return literal(self, 1.0 if known.weak == DOUBLE else 1, form.span)
        elif isinstance(form, List) and len(form) == 3 and (head := head_of(form)) in _ARITHMETIC:
            is_built_in = self.home.resolve("function", form[0]) is None
            if is_built_in:
                return self.shallow(operate(self, head, self.values(form[1:]), form.span))
        value = super().check(form, wanted)
        match value:
            case ir.Op(name="%negate" | "lognot" | "abs" | "min" | "max") if value.type == INT:
                if all(map(_is_choice, value.args)):
                    return convert(self, value, LONG)
        return value

    def assign(self, place: ir.Expr, value: ir.Expr, span: Span) -> None:
        """An assignment by Lisp code, which takes the variable's type as it finds it."""
        var = variable_of(place)
        if var is not None and var in self.inferred and not self.inferred[var].is_pinned:
            self.inferred[var].is_pinned = self.is_stale = True
        super().assign(place, value, span)

    def infer(self, var: ir.Var, value: ir.Expr, first_read: int, span: Span) -> None:
        """Widens `var` to hold `value`. A variable that counts by itself is not weak."""
        known, numbers = self.inferred[var], literal_values(self, value)
        before = (known.strong, known.weak, known.is_reassigned)
        known.is_reassigned |= var in self.assigned
        self.assigned.add(var)
        is_float = any(isinstance(number, float) for number in numbers)
        given = value.type if not numbers or value.type == ULONG else DOUBLE if is_float else LONG
        if given in (LONG, DOUBLE) and numbers and var not in self.reads[first_read:]:
            known.weak = DOUBLE if DOUBLE in (known.weak, given) else LONG
        else:
            known.strong = _joined(var, known.strong or given, given, span)
        if known.weak and known.strong and (known.weak == DOUBLE or not is_number(known.strong)):
            old, new = (known.strong, known.weak) if numbers else (known.weak, known.strong)
            _joined(var, old, new, span)
        if value in self.literals and not (known.is_reassigned or known.is_pinned):
            self.numbers[var] = self.literals[value]
        else:
            self.numbers.pop(var, None)
        self.is_stale |= any(before) and before != (known.strong, known.weak, known.is_reassigned)
        vars(var).update(type=known.type)  # a check that used the old type is stale, and dropped


def _joined(var: ir.Var, old: Type, new: Type, span: Span) -> Type:
    if old == new:
        return old
    if is_number(old) and is_number(new) and is_integer(old) == is_integer(new):
        assert isinstance(old, Scalar) and isinstance(new, Scalar)
        if old.kind == new.kind:
            return next(x for x in (old, new, FLOAT, DOUBLE) if x.holds(old) and x.holds(new))
        if ULONG not in (old, new):
            return LONG
    raise changes_type(var, old, new, span)


def changes_type(var: ir.Var, old: Type, new: Type, span: Span) -> CompileError:
    message = f"{var.name} changes its type from {old} to {new}"
    return CompileError(message, span, "use another variable, or convert one of the values")


def operate(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """A built-in form on checked operands. Signs mix by value, as in NumPy and unlike C."""
    if name == "-" or (name in ("+", "*") and any(is_number(value.type) for value in values)):
        values = [counted(cx, value) for value in values]
    types = {promoted(value.type) for value in values if not literal_values(cx, value)}
    if name in _ARITHMETIC and (types == {INT, UINT} or _are_chosen_integers(cx, values)):
        values = [convert(cx, value, LONG) for value in values]
    elif name in _ARITHMETIC and types in ({INT, ULONG}, {LONG, ULONG}):
        message = f"{name} mixes a uint64 with a signed integer"
        raise CompileError(message, span, "convert one with cu.uint64 or cu.int64")
    result = RULES[name](cx, List((Symbol(name, span), *map(Evaluated, values)), span), True)
    assert result is not None
    return result


def _is_choice(value: ir.Expr) -> bool:
    """Whether `value` chooses among constants, which Python would not confine to 32 bits."""
    if isinstance(value, ir.Select):
        return _is_choice(value.then) and _is_choice(value.otherwise)
    return isinstance(value, ir.Const)


def counted(cx: Context, value: ir.Expr) -> ir.Expr:
    """A bool beside a number is 1 or 0."""
    if value.type != BOOL:
        return value
    return select(cx, value, literal(cx, 1, value.span), literal(cx, 0, value.span), value.span)


def _are_chosen_integers(cx: Context, values: Sequence[ir.Expr]) -> bool:
    """Whether these are Python integers, which 32 bits may not hold, that cannot be folded."""
    are_weak = all(value.type == INT and literal_values(cx, value) for value in values)
    return are_weak and not all(value in cx.literals for value in values)


@rule("%python")
def _python(cx: Context, form: List, wanted: bool) -> None:
    definition = cx.home.find("function", cx.name)
    real = cx.real if definition is None or _uses_real(definition.form) else DOUBLE
    known: dict[int, Inferred] = {}
    settled = False
    try:
        while True:
            inner = PythonContext(cx, real, known, settled)
            inner.body(form.items[1:])
            if not (inner.is_stale or inner.has_guessed):
                break
            settled |= not inner.is_stale
        cx.out += wrap_negative_indices(with_reductions(cx.unit, tuple(inner.out)))
    except CompileError as error:
        if error.span.source is not form.span.source or error.span.expansion:
            raise
        raise _in_python_terms(error) from error.__cause__
    cx.shared_names.update(inner.shared_names)


def _uses_real(form: Form) -> bool:
    if isinstance(form, List):
        return any(map(_uses_real, form))
    return isinstance(form, Symbol) and mentions_real(Symbol(form.key.removeprefix(":")))


def _in_python_terms(error: CompileError) -> CompileError:
    def rename(text: str) -> str:
        pattern = rf"(?<![\w.-])({'|'.join(_PYTHON_NAMES)})\b(?!-)"
        return re.sub(pattern, lambda match: _PYTHON_NAMES[match[1]], text)

    hint = re.sub(r"write \((\w+) \.\.\.\).*", r"write cu.\1(...)", rename(error.hint))
    hint = hint.replace("cu.floor(", "math.floor(")
    lines = [line for line in hint.splitlines() if not re.search(r"(^| )\([a-z/]+[= )]", line)]
    if hint.startswith("it takes"):
        lines.insert(0, hint.splitlines()[0])
    return CompileError(rename(error.message), error.span, "\n".join(dict.fromkeys(lines)))


def python_context(cx: Context, form: List) -> PythonContext:
    if not isinstance(cx, PythonContext):
        raise CompileError(f"{head_of(form)} belongs in a kernel written in Python", form.span)
    return cx


@rule("%locals")
def _locals(outer: Context, form: List, wanted: bool) -> None:
    cx = python_context(outer, form)
    rows, *body = arguments(form, "((name [type])...) statement...", 1)
    assert isinstance(rows, List)
    variables = []
    with cx.variables:
        for row in rows.items:
            assert isinstance(row, List)
            name = row[0].name
            if len(row) > 1:
                var = ir.Var(name, parse_storable(row[1], cx.home, cx.real), "local", row.span)
            else:
                known = cx.known.setdefault(id(row), Inferred(is_pinned=name in cx.addressed))
                var = ir.Var(name, known.type, "local", row.span)
                cx.inferred[var] = known
            variables.append(var)
            cx.bind(row[0], var)
        cx.sizes.update(variables)  # so a long may stand for an int, and is checked to fit
        with cx.block(form.span) as statements:
            cx.body(body)
    pending = {var for var in variables if not isinstance(var.type, Array | FixedArray)}
    for statement in statements:
        cx.out += _declaring(statement, pending)


def _declaring(statement: ir.Stmt, pending: set[ir.Var]) -> list[ir.Stmt]:
    """`statement`, after the declarations of those `pending` variables that it is first to use."""
    used = [x.var for x in walk(statement) if isinstance(x, ir.Ref) and x.var in pending]
    pending.difference_update(used)
    match statement:
        case ir.Assign(place=ir.Ref(var=var)) if used == [var]:
            return [ir.Let(var, statement.value, statement.span)]
    return [*[ir.Let(var, None, statement.span) for var in dict.fromkeys(used)], statement]
