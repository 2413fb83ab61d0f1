"""The state of checking one function and one program, and the table of rules for forms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.expander import Scope
from clcuda.lang.frontend.syntax.definitions import Definition, Definitions
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck.sequencing import Sequencer
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, FLOAT, VOID, Scalar, Type
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

# A rule is told whether the form's value is wanted, and gives None if there is none.
Rule = Callable[["Context", List, bool], ir.Expr | None]
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """Makes a function the rule for each of the space-separated `names`."""

    def enter(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return enter


class Evaluated(Form):
    """A value that is checked already, as an operand for another rule."""

    __slots__ = ("value",)

    def __init__(self, value: ir.Expr) -> None:
        self.value = value
        self.span = value.span


class Instance:
    """A kernel function at one precision."""

    def __init__(self, key: str, params: tuple[ir.Var, ...], result: Type, span: Span) -> None:
        self.key = key
        self.params = params
        self.result = result
        self.span = span
        self.pure = False  # until its body is checked, so a recursive call counts as an effect
        self.falls_off = False  # whether it can end without returning its value
        self.value_used: Span | None = None

    def require_value(self, span: Span) -> None:
        self.value_used = self.value_used or span


class Part(Protocol):
    """Some elements of a vector or a matrix, which can be assigned as if they were one place."""

    @property
    def whole(self) -> ir.Expr: ...

    def store(self, cx: Context, place: ir.Expr, value: ir.Expr, span: Span) -> None: ...


class Unit(ABC):
    """The functions and globals of one program, as the rules see them. `Checker` completes it."""

    def __init__(self, global_of: Callable[[Definition], ir.Global]) -> None:
        self.functions: dict[str, ir.Function] = {}
        self.globals: dict[ir.Var, ir.Global] = {}
        # Python's += -= &= |= ^= in parallel loops, each with the type of its operand.
        self.augmented: dict[Span, Type] = {}
        # The expressions that stand for part of a vector, and those that NumPy would not copy.
        self.parts: dict[ir.Node, Part] = {}
        self.views: dict[ir.Node, ir.Expr] = {}
        # The assignments that NumPy would make in place, with those to CUDA's vectors apart.
        self.in_place: set[ir.Node] = set()
        self.in_place_of_cuda: set[ir.Node] = set()
        self.returning_arguments: set[str] = set()  # the functions that may give one back
        self.uses_numpy = False
        self.has_complex = False  # whether operators on complex numbers are still to be lowered
        self._global_of = global_of
        self._keys: dict[str, Instance | None] = {}
        self._generated: dict[str, str] = {}

    @abstractmethod
    def check(self, cx: Context, form: Form, wanted: bool) -> ir.Expr | None:
        """Any form, by the definition or the rule that its head names."""

    @abstractmethod
    def instance(self, definition: Definition, real: Scalar, span: Span) -> Instance:
        """A function at one precision, checked if it is new."""

    def global_variable(self, definition: Definition) -> ir.Var:
        found = self._global_of(definition)
        self.globals[found.var] = found
        return found.var

    def generated(self, function: ir.Function) -> str:
        """Adds a function that the checker wrote, once for each name, and gives its key."""
        if function.name not in self._generated:
            key = self._generated[function.name] = self._new_key(function.name)
            self.functions[key] = replace(function, name=key)
        return self._generated[function.name]

    def _new_key(self, name: str) -> str:
        key, number = name, 1
        while key in self._keys:
            key = f"{name}-{(number := number + 1)}"
        self._keys[key] = None
        return key


class Context(Sequencer):
    is_python = False

    def __init__(self, unit: Unit, home: Definitions, real: Scalar = FLOAT, name: str = "") -> None:
        super().__init__()
        self.unit = unit
        self.home = home
        self.real = real  # also the type of a float literal that nothing else decides
        self.name = name
        self.result: Type = VOID
        self.variables: Scope[ir.Var] = Scope()
        self.literals: dict[ir.Node, int | float] = {}  # each one's value as it was written
        # What adapts as a literal does but is no constant, with numbers that stand for its values.
        self.weak: dict[ir.Node, list[int | float]] = {}
        self.guesses: set[ir.Node] = set()  # literals in place of variables of unsettled type
        self.sizes: set[ir.Node] = set()  # the longs that may stand for an int, such as extents
        self.loops: list[str] = []  # "loop", "step", "pfor" or "preduce", the innermost last
        self.outside: set[ir.Var] = set()  # inside a parallel loop, what it must not assign
        self.shared_names: set[str] = set()

    def check(self, form: Form, wanted: bool) -> ir.Expr | None:
        if isinstance(form, Evaluated):
            return form.value
        value = self.unit.check(self, form, wanted)
        return None if value is None else self.shallow(value)

    def value(self, form: Form) -> ir.Expr:
        value = self.check(form, True)
        if value is None:
            raise no_value(form)
        return value

    def values(self, forms: Sequence[Form]) -> list[ir.Expr]:
        """Operands, evaluated from left to right."""
        marked = [(self.value(form), self.mark()) for form in forms]
        return [self.keep(value, mark) for value, mark in marked[::-1]][::-1]

    def test(self, form: Form) -> ir.Expr:
        value = self.value(form)
        if value.type != BOOL:
            hint = f"compare it: (/= {brief(form, 30)} 0)" if isinstance(value.type, Scalar) else ""
            raise CompileError(f"a test must be a bool, not {a(value.type)}", form.span, hint)
        return value

    def statement(self, form: Form) -> None:
        value = self.check(form, False)
        if value is not None and not isinstance(value, ir.Const | ir.Ref | ir.Table):
            self.emit(ir.Eval(value, form.span))

    def body(self, forms: Sequence[Form], wanted: bool = False) -> ir.Expr | None:
        """Statements, the last of which gives the value if one is wanted."""
        for form in forms[:-1] if wanted else forms:
            self.statement(form)
        return self.check(forms[-1], True) if wanted and forms else None

    def assign(self, place: ir.Expr, value: ir.Expr, span: Span) -> None:
        if part := self.unit.parts.get(place):
            part.store(self, place, value, span)
        else:
            super().assign(place, value, span)

    def bind(self, name: Symbol, var: ir.Var) -> None:
        self.variables.bind(name, var)

    @contextmanager
    def loop_block(self, kind: str, span: Span) -> Iterator[list[ir.Stmt]]:
        """Gathers what is emitted in one part of a loop."""
        self.loops.append(kind)
        with self.block(span) as statements:
            yield statements
        self.loops.pop()

    @property
    def in_parallel(self) -> bool:
        return "pfor" in self.loops or "preduce" in self.loops


def no_value(form: Form) -> CompileError:
    head = head_of(form)
    is_choice = head in ("if", "cond", "case")
    hint = "as an expression it needs a value in every case" if is_choice else ""
    return CompileError(f"{head or brief(form)} gives no value here", form.span, hint)


def a(type_: Type) -> str:
    """A type with its article, for messages."""
    return f"{'an' if str(type_).lstrip('(')[0] in 'aeio' else 'a'} {type_}"


def type_list(types: Sequence[Type]) -> str:
    return f"({' '.join(map(str, types))})"
