"""The core of the compile-time Lisp: environments, functions, evaluation and its budget.

Values are forms, and none is ever changed in place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.sharing import SHARED_ARGUMENT, TREE_WALKERS, Changes, share
from clcuda.lang.frontend.syntax.definitions import ASSIGNED, Definition, Definitions, Space
from clcuda.lang.frontend.syntax.forms import (
    Form,
    List,
    Number,
    Ratio,
    String,
    Symbol,
    head_of,
    is_nil,
)
from clcuda.lang.frontend.syntax.matching import suggestion
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.source import NOWHERE, Expansion, Span

F = TypeVar("F", bound=Callable[..., object])

_CELLS_A_STEP = 16
_CONSTANTS = {
    "t": Symbol("t"),
    "nil": Symbol("nil"),
    "pi": Number(3.141592653589793, double=True),
    "most-positive-single-float": Number(3.4028234663852886e38),
    "most-negative-single-float": Number(-3.4028234663852886e38),
    "most-positive-double-float": Number(1.7976931348623157e308, double=True),
    "most-negative-double-float": Number(-1.7976931348623157e308, double=True),
}


class Environment:
    """One level of lexical bindings. Functions are bound as "#'name", blocks as "block name".

    The level that a function's call opens also has a `caller`, where special variables are sought.
    """

    __slots__ = ("bindings", "caller", "parent")

    def __init__(self, parent: Environment | None = None) -> None:
        self.bindings: dict[str, Form] = {}
        self.parent = parent
        self.caller: Environment | None = None

    def holder(self, key: str) -> dict[str, Form] | None:
        level: Environment | None = self
        while level is not None:
            if key in level.bindings:
                return level.bindings
            level = level.parent
        return None


class Procedure(Form):
    """A function as a value."""

    __slots__ = ("run",)

    def __init__(self, run: Callable[[Sequence[Form]], Form], span: Span) -> None:
        self.run = run
        self.span = span


class Exit(Exception):
    """Carries a value out to the `block` that `tag` stands for."""

    def __init__(self, tag: Form, value: Form) -> None:
        self.tag = tag
        self.value = value


class Budget:
    """The work that is left to the macros of one definition."""

    def __init__(self) -> None:
        self.steps = limits.MACRO_STEPS
        self.depth = 0


SPECIAL_FORMS: dict[str, Callable[[Evaluator, List, Environment], Form]] = {}
FUNCTIONS: dict[str, Callable[..., object]] = {}


def _enter(table: dict[str, Any], names: str, function: F) -> F:
    table.update(dict.fromkeys(names.split(), function))
    return function


def special_form(names: str) -> Callable[[F], F]:
    """Defines each of the space-separated `names` as a form that gets its operands unevaluated."""
    return partial(_enter, SPECIAL_FORMS, names)


def builtin(names: str) -> Callable[[F], F]:
    """Defines each of the space-separated `names` as a function that macros can call."""
    return partial(_enter, FUNCTIONS, names)


class Evaluator:
    """Runs the code of one macro call, and marks the forms that it makes as coming from there."""

    def __init__(self, budget: Budget, home: Definitions, expansion: Expansion) -> None:
        self.budget = budget
        self.home = home
        self.expansion = expansion
        self.here = Span(expansion.call.source, expansion.call.start, expansion.call.end, expansion)
        self.nil = Symbol("nil", self.here)
        self.true = Symbol("t", self.here)
        self.globals = Environment()
        self.active = self.globals  # that of the innermost form being evaluated
        self._loading: Definition | None = None  # the variable whose value is being worked out
        self.changes = Changes()
        self._file_values: dict[Definition, Form] = {}
        self.extra_values: tuple[Form, Sequence[Form]] = (self.nil, ())

    def error(self, message: str, form: Form | None = None, hint: str = "") -> CompileError:
        return CompileError(message, self.here if form is None else self.span_for(form), hint)

    def charge(self, steps: int = 1) -> None:
        self.budget.steps -= steps
        if self.budget.steps < 0:
            raise self.error(
                f"macros ran for more than the limit of {limits.MACRO_STEPS:,} steps",
                hint="does a macro loop or expand for ever?",
            )

    def reserve(self, length: int) -> None:
        """Accounts for a list or a string, before it is built."""
        self.require_length(length)
        self.charge(1 + max(length, 0) // _CELLS_A_STEP)

    def require_length(self, length: int) -> None:
        if length > limits.SEQUENCE_LENGTH:
            limit = limits.SEQUENCE_LENGTH
            raise self.error(f"a macro built a list or string longer than the limit of {limit:,}")

    def span_for(self, form: Form) -> Span:
        """Where a form of the macro's own text is reported: users never see the prelude's."""
        span = form.span
        if span is NOWHERE or self.home is PRELUDE:
            return self.here
        return Span(span.source, span.start, span.end, self.expansion)

    def quote(self, form: Form) -> Form:
        """A copy of some of the macro's own text, for its result."""
        self.charge()
        span = self.span_for(form)
        if isinstance(form, Symbol):
            return Symbol(form.name, span, form.key, form.home or self.home)
        if isinstance(form, List):
            return List([self.quote(item) for item in form.items], span, form.tail)
        return Number(form.value, span, form.double) if isinstance(form, Number) else form

    def lisp(self, value: object) -> Form:
        """The form for what a built-in function gave."""
        if isinstance(value, Form):
            return value
        if value is None or isinstance(value, bool):
            return self.true if value else self.nil
        if isinstance(value, int):
            if value.bit_length() > limits.INTEGER_BITS:
                raise self.error(f"an integer passes the limit of {limits.INTEGER_BITS} bits")
            return Number(value, self.here)
        if isinstance(value, str):
            self.reserve(len(value))
            return String(value, self.here)
        assert isinstance(value, list | tuple)
        self.reserve(len(value))
        return List(value, self.here)

    def evaluate(self, form: Form, env: Environment) -> Form:
        self.charge()
        if isinstance(form, Symbol):
            holder = self._holder(form.key, env)
            value = self._global_value(form) if holder is None else holder[form.key]
            return self.current(value, form)
        if not isinstance(form, List) or not form.items:
            return self.quote(form)
        self._descend(form)
        outer, self.active = self.active, env
        try:
            if form.tail is not None:
                raise self.error("a dotted list cannot be evaluated", form)
            head = form.items[0]
            if isinstance(head, Symbol):
                if head.key in SPECIAL_FORMS:
                    return SPECIAL_FORMS[head.key](self, form, env)
                host = self._host("host-function", head.key)
                if host is not None and head_of(host.form) == "defmacro":
                    expander = SPECIAL_FORMS["%named-lambda"](self, host.form, self.globals)
                    return self.evaluate(self.call(expander, form.items[1:], form), env)
            function = self.function(head, env)
            return self.call(function, [self.evaluate(item, env) for item in form.items[1:]], form)
        finally:
            self.active = outer
            self.budget.depth -= 1

    def _descend(self, form: Form | None) -> None:
        if self.budget.depth >= limits.MACRO_DEPTH:
            raise self.error(f"a macro recurses past the limit of {limits.MACRO_DEPTH}", form)
        self.budget.depth += 1

    def progn(self, body: Sequence[Form], env: Environment) -> Form:
        value: Form = self.nil
        for form in body:
            value = self.evaluate(form, env)
        return value

    def block(self, name: str, env: Environment, run: Callable[[Environment], Form]) -> Form:
        """Runs code, in an environment of its own, that may `return-from` this name."""
        inner = Environment(env)
        tag = inner.bindings[f"block {name}"] = Form()
        try:
            return run(inner)
        except Exit as exit_:
            if exit_.tag is not tag:
                raise
            return exit_.value

    def holds(self, form: Form, env: Environment) -> bool:
        return not is_nil(self.evaluate(form, env))

    def current(self, value: Form, site: Form | None = None, deep: bool = False) -> Form:
        """`value`, unless Lisp would have changed it or, if `deep`, a list within it."""
        if not self.changes.families:
            return value
        pending, met = [value], set()
        while pending:
            item = pending.pop()
            if isinstance(item, List) and id(item) not in met:
                met.add(id(item))
                self.charge(len(item) // (_CELLS_A_STEP if deep else 4 * _CELLS_A_STEP) + deep)
                pending += item.items if deep else ()
                if self.changes.is_stale(item):
                    raise self.error(
                        f"{brief(item)} was changed in place under another name",
                        site,
                        "only the variable that is assigned sees the change; use that variable, "
                        "or change a copy-list",
                    )
        return value

    def assign(self, variable: Symbol, value: Form, env: Environment) -> None:
        holder = self._holder(variable.key, env)
        if holder is None and not (self._loading and self._host("host-variable", variable.key)):
            raise self.error(
                f"a macro cannot assign {brief(variable)}, which nothing has bound",
                variable,
                "no value lasts from one expansion to the next; bind it with let first",
            )
        (self.globals.bindings if holder is None else holder)[variable.key] = value

    def _holder(self, key: str, env: Environment) -> dict[str, Form] | None:
        """The bindings that hold a variable. One made by `defvar` or its kin is special."""
        if self.home.find("host-variable", key) is None:
            return env.holder(key)
        level: Environment | None = env
        passed = 0
        while level is not None and key not in level.bindings:
            level, passed = level.caller or level.parent, passed + 1
        self.charge(passed // _CELLS_A_STEP)
        return None if level is None else level.bindings

    def _host(self, space: Space, name: str) -> Definition | None:
        found = self.home.find(space, name)
        if found is not None:
            found.require_no_rival()
        return found

    def _global_value(self, symbol: Symbol) -> Form:
        if symbol.is_keyword or symbol.key in _CONSTANTS:
            return self.quote(_CONSTANTS.get(symbol.key, symbol))
        host = self.home.find("host-variable", symbol.key)
        while host and host.previous and self._loading and host.serial >= self._loading.serial:
            host = host.previous  # a top-level form sees the values from before it
        if host is None or len(host.form) < 3:
            hint = "to put the symbol itself in the expansion, quote it or drop its comma"
            raise self.error(f"{brief(symbol)} has no value while the macro runs", symbol, hint)
        if host not in self._file_values:
            self._file_values[host] = self._load(host)
        return self._file_values[host]

    def _load(self, host: Definition) -> Form:
        """The value that a top-level form gives a variable, apart from any binding now in force."""
        host.require_no_rival()
        result = host.form.items[1:2] if head_of(host.form) == ASSIGNED else ()
        code = List((Symbol("progn"), host.form[2], *result), host.form.span)
        outer = self.globals, self._loading
        self.globals, self._loading = Environment(), host
        try:
            return self.evaluate(code, self.globals)
        finally:
            self.globals, self._loading = outer

    def function(self, name: Form, env: Environment) -> Procedure:
        """The function that a symbol, a lambda form or a function value stands for."""
        found: Form | None = name
        if isinstance(name, List) and name.items and name[0] == Symbol("lambda"):
            found = self.evaluate(name, env)
        elif isinstance(name, Symbol):
            holder = env.holder("#'" + name.key)
            found = self._global_function(name) if holder is None else holder["#'" + name.key]
        if not isinstance(found, Procedure):
            raise self.error(f"{brief(name)} is not a function", name)
        return found

    def _global_function(self, name: Symbol) -> Form:
        host = self._host("host-function", name.key)
        if host is not None:
            return SPECIAL_FORMS["%named-lambda"](self, host.form, self.globals)
        if name.key not in FUNCTIONS:
            hint = suggestion(name.key, [*FUNCTIONS, *SPECIAL_FORMS])
            hint = hint or "kernel code in a macro's result needs a backquote"
            raise self.error(f"{brief(name)} is not a function that macros can call", name, hint)
        function = FUNCTIONS[name.key]
        code = function.__code__
        named = code.co_argcount - 1
        least, variadic = named - len(function.__defaults__ or ()), code.co_flags & 4

        def run(values: Sequence[Form]) -> Form:
            if len(values) < least or (len(values) > named and not variadic):
                raise ValueError(f"{name.key} cannot take {len(values)} arguments")
            for value in values if self.changes.families else ():
                self.current(value, name, deep=name.key in TREE_WALKERS)
            result = self.lisp(function(self, *values))
            if values and name.key in SHARED_ARGUMENT:
                share(result, values[SHARED_ARGUMENT[name.key]])
            return self.current(result, name)

        return Procedure(run, self.here)

    def call(self, function: Form, values: Sequence[Form], site: Form | None = None) -> Form:
        """Built-in functions refuse an argument with ValueError, which is given a place here."""
        self.charge(1 + len(values) // 4)
        self._descend(site)
        try:
            return self.function(function, self.globals).run(values)
        except ZeroDivisionError:
            raise self.error("division by zero while the macro runs", site) from None
        except (ValueError, OverflowError) as problem:
            raise self.error(str(problem), site) from None
        finally:
            self.budget.depth -= 1


def elements(form: Form) -> tuple[Form, ...]:
    if isinstance(form, List) and form.tail is None:
        return form.items
    if is_nil(form):
        return ()
    raise ValueError(f"{brief(form)} is not a list")


def integer(form: Form) -> int:
    if isinstance(form, Number) and isinstance(form.value, int):
        return form.value
    raise ValueError(f"{brief(form)} is not an integer")


def eql(a: Form, b: Form) -> bool:
    if isinstance(a, Symbol | Number | Ratio | String) and a == b:
        return True
    return a is b or (is_nil(a) and is_nil(b))
