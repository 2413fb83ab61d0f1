"""Checks a Python function's body, giving each variable one type that holds all its values.

As in NumPy, a Python number is *weak*: `s = 0.0` then `s += x[i]` makes `s` as wide as `x`. So the
body is checked again for as long as a variable's type changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from clcuda.lang.analysis.affine import is_word
from clcuda.lang.analysis.ranges import Facts, Interval
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, Slot, a, rule
from clcuda.lang.frontend.typecheck.conversions import (
    are_weak,
    coerce,
    convert,
    converted,
    literal,
    literal_values,
    weakened,
)
from clcuda.lang.frontend.typecheck.generic.cleanup import cleaned
from clcuda.lang.frontend.typecheck.generic.code import uses_real
from clcuda.lang.frontend.typecheck.matrices.aliases import check_aliases
from clcuda.lang.frontend.typecheck.matrices.table import converted_elements
from clcuda.lang.frontend.typecheck.operations import COMPARISONS
from clcuda.lang.frontend.typecheck.parallel import has_tiles
from clcuda.lang.frontend.typecheck.places import storable_type
from clcuda.lang.frontend.typecheck.python.indices import wrap_negative_indices
from clcuda.lang.frontend.typecheck.python.narrowing import narrowed
from clcuda.lang.frontend.typecheck.python.numbers import (
    OPERATORS,
    counted,
    guess,
    is_narrow,
    operate,
    widened,
)
from clcuda.lang.frontend.typecheck.python.reductions import with_reductions
from clcuda.lang.frontend.typecheck.python.variables import (
    Inferred,
    Variables,
    changes_type,
    is_vector_sum,
)
from clcuda.lang.frontend.typecheck.views.signs import with_signs_settled
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import FOLDABLE, fits
from clcuda.lang.ir.types import (
    COMPLEX128,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    SCALARS,
    UINT,
    UINT8,
    UINT16,
    ULONG,
    Array,
    Complex,
    FixedArray,
    Scalar,
    Type,
    Vector,
    is_float,
    is_integer,
    is_number,
    promoted,
    vector,
)
from clcuda.lang.ir.walk import replace, variable_of
from clcuda.lang.source import Span

_CONVERSIONS = {"%int": LONG} | {scalar.name: scalar for scalar in SCALARS if scalar.is_integer}
_CHOICES = ("if", "%least", "%greatest", "%fold-min", "%fold-max")
_COUNT_BITS = ("clz", "popc", "brev", "mul-hi")  # their results depend on the width
_WEAK_TYPES = (COMPLEX128, DOUBLE, LONG)  # those of Python's numbers, the widest first
_MOST_CHECKS = 200  # of one body


class PythonContext(Variables):
    """One check of a body. Until it is `settled`, a weak variable reads as a number."""

    def __init__(
        self, outer: Context, real: Scalar, known: dict[Hashable, Inferred], settled: bool
    ):
        super().__init__(outer, known)
        self.real, self.is_python = real, True
        self.settled = settled
        self.numbers: dict[ir.Var, int | float] = {}  # of variables that only name one
        self.numbers_of_loops: dict[ir.Var, list[int | float]] = {}  # over tuples of floats
        self.numpy_types: dict[ir.Node, set[Type]] = {}  # `types_in` variables and conversions
        self.words: set[ir.Var] = set()  # the variables for whose values `_is_word` holds

    def check(self, form: Form, wanted: bool) -> ir.Expr | None:
        if isinstance(form, Symbol) and (var := self.variables.find(form)) in self.inferred:
            assert var is not None
            if self.is_generic and not (var in self.assigned or self.inferred[var].is_pinned):
                raise CompileError(f"{var.name} is not assigned for these arguments", form.span)
            return self.read(var, form.span)
        if not self.is_python:  # a Lisp function is being inlined
            return super().check(form, wanted)
        head, is_python = head_of(form), form.span.expansion is None
        if head and isinstance(form, List) and self.home.resolve("function", form[0]) is None:
            if head == "lognot" and len(form) == 2:
                return self._inverted(self.value(form[1]), form.span)
            if (head, len(form) - 1) in OPERATORS:
                values = self.values(form[1:])
                values = self._comparable(values) if head in COMPARISONS else values
                if head in ("+", "*") and all(map(self._is_python_bool, values)):
                    values = [counted(self, value) for value in values]
                return self._adapting(self.shallow(operate(self, head, values, form.span)))
            if is_python and head in _CONVERSIONS:
                return self._conversion(form)
            if head in _COUNT_BITS:
                form = List((form[0], *map(self._as_word, self.values(form[1:]))), form.span)
        match found := super().check(form, wanted):
            case ir.Ref(_, var) if var in self.numbers_of_loops and isinstance(form, Symbol):
                self.weak[found] = self.numbers_of_loops[var]
            case ir.Coordinate() | ir.Op(name="lane-id") if not isinstance(form, Evaluated):
                return widened(self, found) if is_python else found
            case ir.Op() if isinstance(form, List) and _gives_python_float(form):
                return self._adapting(found)
            case ir.Op() | ir.Select() if found.type == INT and not literal_values(self, found):
                is_meant = isinstance(form, Evaluated) or not _is_small(found)
                return found if is_meant or head not in _CHOICES else widened(self, found)
        return found

    def _adapting(self, value: ir.Expr) -> ir.Expr:
        """`1 / math.sqrt(n)` as a Python float, where it would otherwise make tiles float64."""

        def is_python(part: ir.Expr) -> bool:
            if isinstance(part, ir.Cast) and is_integer(part.value.type):
                return not self.types_in(part.value)
            is_made = isinstance(part, ir.Op) and part is value and all(map(is_python, part.args))
            return is_made or isinstance(part, ir.Const) or bool(literal_values(self, part))

        is_double = self.unit.has_tiles and isinstance(value, ir.Op) and value.type == DOUBLE
        return weakened(self, value) if is_double and is_python(value) else value

    def _is_python_bool(self, value: ir.Expr) -> bool:
        """Whether `value` compares Python's integers. NumPy's bools would add as `or` does."""
        operands = value.args if isinstance(value, ir.Op) and value.name in COMPARISONS else ()
        return bool(operands) and all(is_integer(x.type) and not self.types_in(x) for x in operands)

    def _comparable(self, values: list[ir.Expr]) -> list[ir.Expr]:
        """As in NumPy, a float32 is compared with a wide integer as a float64."""
        is_wide = any(is_integer(x.type) and any(map(is_word, self.types_in(x))) for x in values)
        singles = [x for x in values if promoted(x.type) == FLOAT and not literal_values(self, x)]
        return [convert(self, x, DOUBLE) if is_wide and x in singles else x for x in values]

    def _as_word(self, value: ir.Expr) -> Form:
        """As in CUDA, bits are counted in 32 for a thread's coordinates and for narrow integers."""
        if self._is_word(value):
            self.sizes.add(value)
            value = coerce(self, value, INT, "the operand")
        return Evaluated(value)

    def _is_word(self, value: ir.Expr) -> bool:
        """Whether `value` is a long only because ints were widened to make it."""
        if value.type != LONG or value in self.numpy_types:
            return False
        if isinstance(value, ir.Op | ir.Select):
            parts = value.args if isinstance(value, ir.Op) else (value.then, value.otherwise)
            longs = [x for x in parts if x.type == LONG]
            longs = [x for x in longs if not (isinstance(x, ir.Const) and fits(x.value, INT))]
            return bool(longs) and all(map(self._is_word, longs))
        if isinstance(value, ir.Ref):
            return value.var in self.words
        return isinstance(value, ir.Cast) and promoted(value.value.type) == INT

    def _conversion(self, form: List) -> ir.Expr:
        to, value = _CONVERSIONS[head_of(form)], self.value(arguments(form, "value", 1, 1)[0])
        if not isinstance(value.type, Scalar | Complex):
            if head_of(form) != "%int" and (
                found := converted_elements(self, value, to, form.span)
            ):
                return found
            raise CompileError(f"{a(value.type)} cannot be converted to {to}", form.span)
        result = replace(self.shallow(converted(self, value, to, form.span)))
        self.numpy_types[result] = set() if head_of(form) == "%int" else {to}
        if value in self.sizes and to == LONG:
            self.sizes.add(result)
        return result

    def read(self, var: ir.Var, span: Span) -> ir.Expr:
        known = self.inferred[var]
        self.reads.append(var)
        if var in self.constants:
            return replace(self.constants[var], span=span)
        if var in self.numbers:
            return literal(self, self.numbers[var], span)
        value = ir.Ref(var.type, var, span)
        if known.weak and not (known.strong or known.is_pinned):
            if known.weak == COMPLEX128:
                return weakened(self, value)
            if not self.settled:
                return guess(self, known.weak != DOUBLE, span)
            if known.weak == DOUBLE:
                self.weak[value] = [1.0]
        return value

    def declare(self, name: str, value: ir.Expr, span: Span) -> ir.Var:
        var = super().declare(name, value, span)
        self.numpy_types[var] = self.types_in(value)
        if isinstance(value, ir.Index) and (numbers := literal_values(self, value)):
            self.numbers_of_loops[var] = numbers
        return var

    def types_in(self, value: ir.Expr) -> set[Type]:
        """The types of the NumPy scalars that an integer is worked out from; Python's have none."""
        match value:
            case _ if value in self.numpy_types:
                return self.numpy_types[value]
            case ir.Op() if value.name in FOLDABLE:
                return set().union(*map(self.types_in, value.args))
            case ir.Select():
                return self.types_in(value.then) | self.types_in(value.otherwise)
            case ir.Cast():
                return self.types_in(value.value)
            case ir.Ref(_, var) if var.type == LONG:
                return self.numpy_types.get(var, set())
            case ir.Const() | ir.Dimension() | ir.Coordinate() | ir.Index(base=ir.Table()):
                return set()
        return set() if isinstance(value, ir.Op) else {value.type}

    def _inverted(self, value: ir.Expr, span: Span) -> ir.Expr:
        """NumPy's `~` where the value is sure to be that of a narrow unsigned integer."""
        result, types = operate(self, "lognot", [value], span), self.types_in(value)
        if types and types <= {UINT8, UINT16}:
            to = UINT16 if UINT16 in types else UINT8
            if Facts(()).interval(value).is_within(Interval(*to.limits)):
                return convert(self, result, to)
        return self.shallow(result)

    def assign(self, place: ir.Expr, value: ir.Expr, span: Span) -> None:
        """An assignment by Lisp code, which takes the variable's type as it finds it."""
        var = variable_of(place)
        if var is not None and var in self.inferred and not self.inferred[var].is_pinned:
            self.inferred[var].is_pinned = self.is_stale = True
        super().assign(place, value, span)

    def infer(self, var: ir.Var, value: ir.Expr, first_read: int, span: Span) -> None:
        """Widens `var` to hold `value`. A variable that counts by itself is not weak."""
        known, numbers = self.inferred[var], literal_values(self, value)
        before = (known.strong, known.weak, known.is_reassigned, known.is_wide)
        known.is_reassigned |= var in self.assigned
        self.assigned.add(var)
        if not self._is_word(value):
            self.words.discard(var)
        elif var not in self.numpy_types:  # this is its first value
            self.words.add(var)
        self.numpy_types[var] = self.numpy_types.get(var, set()) | self.types_in(value)
        given = value.type
        if numbers and given != ULONG:
            given = DOUBLE if is_float(given) else LONG
        is_sum = isinstance(value, ir.Op) and value.name in ("+", "-") and var in self.outside
        known.is_wide |= is_sum or not all(fits(number, UINT) for number in numbers)
        is_weak = given in _WEAK_TYPES and are_weak(self, [value])
        if is_weak and var not in self.reads[first_read:]:
            known.weak = next(x for x in _WEAK_TYPES if x in (known.weak, given))
        else:
            known.strong = _joined(var, known.strong or given, given, span)
        is_real = not isinstance(known.strong, Complex)  # else it holds any Python number
        is_real &= not is_vector_sum(var, known.strong)
        if (
            known.weak
            and known.strong
            and is_real
            and (known.weak != LONG or not is_number(known.strong))
        ):
            old, new = (known.strong, known.weak) if is_weak else (known.weak, known.strong)
            _joined(var, old, new, span)
        is_known = value in self.literals and value not in self.guesses
        if is_known and not (known.is_reassigned or known.is_pinned):
            self.numbers[var] = self.literals[value]
        else:
            self.numbers.pop(var, None)
        after = (known.strong, known.weak, known.is_reassigned, known.is_wide)
        self.is_stale |= any(before) and before != after
        vars(var).update(type=known.type)  # a check that used the old type is stale, and dropped


def _joined(var: ir.Var, old: Type, new: Type, span: Span) -> Type:
    if old == new:
        return old
    if isinstance(old, Complex) and isinstance(new, Complex):
        return COMPLEX128
    if is_number(old) and is_number(new) and is_integer(old) == is_integer(new):
        assert isinstance(old, Scalar) and isinstance(new, Scalar)
        if old.kind == new.kind:
            return next(x for x in (old, new, FLOAT, DOUBLE) if x.holds(old) and x.holds(new))
        if ULONG not in (old, new):
            return LONG
    if isinstance(old, Vector) and isinstance(new, Vector):
        is_alike = old.shape == new.shape and is_float(old.element) == is_float(new.element)
        if is_alike:
            element = _joined(var, old.element, new.element, span)
            assert isinstance(element, Scalar)
            return vector(element, *old.shape)
    raise changes_type(var, old, new, span)


def _gives_python_float(form: List) -> bool:
    """Whether it is `**` or a function of `math`, and not one of NumPy's."""
    return head_of(form) == "%power" or head_of(form[-1]) == "%real"


def _is_small(value: ir.Expr) -> bool:
    """Whether an int is a choice among constants and narrower integers, so no int32 in Python."""
    match value:
        case ir.Select():
            return _is_small(value.then) and _is_small(value.otherwise)
        case ir.Op(name="min" | "max"):
            return all(map(_is_small, value.args))
    return isinstance(value, ir.Const) or (
        isinstance(value, ir.Cast) and is_narrow(value.value.type)
    )


@rule("%python")
def _python(cx: Context, form: List, wanted: bool) -> None:
    cx.unit.has_tiles |= has_tiles(form)
    if cx.frame is not None and cx.infers:
        cx.body(form.items[1:])
    else:
        definition = cx.home.find("function", cx.name)
        is_generic = definition is None or any(map(uses_real, definition.form[2:]))
        real = cx.real if is_generic else DOUBLE
        cx.out += settle(cx, real, lambda inner: inner.body(form.items[1:]))


def settle(cx: Context, real: Scalar, check: Callable[[Context], object]) -> ir.Body:
    """What `check` emits, once the types of the variables stop changing."""
    known: dict[Hashable, Inferred] = {}
    settled = False
    for _ in range(_MOST_CHECKS):
        inner = PythonContext(cx, real, known, settled)
        check(inner)
        if not (inner.is_stale or inner.guesses):
            break
        settled |= not inner.is_stale
    else:
        raise CompileError(f"the types of the variables in {cx.name} do not settle")
    cx.literals |= inner.literals
    cx.weak |= inner.weak
    cx.cells |= inner.cells
    inner.refuse_lost_changes()
    check_aliases(cx.unit, cx.name, inner.parameters, tuple(inner.out))
    body = tuple(inner.out)
    body = cleaned(body, cx.unit.python_floats, cx.addressed) if inner.has_inlined else body
    body = with_signs_settled(with_reductions(cx.unit, body))
    return narrowed(wrap_negative_indices(body))


def python_context(cx: Context, form: List) -> PythonContext:
    if not isinstance(cx, PythonContext):
        raise CompileError(f"{head_of(form)} belongs in a kernel written in Python", form.span)
    return cx


@rule("%locals")
def _locals(outer: Context, form: List, wanted: bool) -> None:
    cx = python_context(outer, form)
    rows, *body = arguments(form, "((name [type])...) statement...", 1)
    assert isinstance(rows, List)
    variables: list[ir.Var] = []
    slot, start = Slot(cx.out, variables), len(cx.out)
    with cx.variables, cx.slots:
        for row in rows.items:
            assert isinstance(row, List)
            name = row[0].name
            if len(row) > 1:
                var = ir.Var(name, storable_type(cx, row[1]), "local", row.span)
            else:
                known = Inferred(is_pinned=name in cx.addressed)
                known = cx.known.setdefault(cx.site(id(row)), known)
                var = ir.Var(name, known.type, "local", row.span)
                cx.inferred[var] = known
            variables.append(var)
            cx.bind(row[0], var)
            cx.slots.bind(row[0], None if len(row) > 1 else slot)
        cx.body(body)
    scalars = [var for var in variables if not isinstance(var.type, Array | FixedArray)]
    cx.out[start:] = _declaring(cx.out[start:], set(scalars))


def _declaring(body: Sequence[ir.Stmt], variables: set[ir.Var]) -> ir.Body:
    """`body`, with each of `variables` declared as late, and as deep in a branch, as it can be."""
    uses = [[var for var in variables_used(statement) if var in variables] for statement in body]
    counts = Counter(var for used in uses for var in used)
    pending, result = set(variables), list[ir.Stmt]()
    for statement, used in zip(body, uses, strict=True):
        first = [var for var in used if var in pending]
        pending.difference_update(first)
        match statement:
            case ir.Assign(ir.Ref(_, var), value) if first == [var] and var not in variables_used(
                value
            ):
                statement, first = ir.Let(var, value, statement.span), []
            case ir.If(test, then, otherwise) if own := {x for x in first if counts[x] == 1}:
                own -= variables_used(test).keys()
                in_then = own - variables_used(otherwise).keys()
                in_other = own - variables_used(then).keys()
                then, otherwise = _declaring(then, in_then), _declaring(otherwise, in_other)
                statement = replace(statement, then=then, otherwise=otherwise)
                first = [var for var in first if var not in in_then and var not in in_other]
        result += [*[ir.Let(var, None, statement.span) for var in first], statement]
    return tuple(result)
