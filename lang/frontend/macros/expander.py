"""Macro expansion: walks a definition, knowing which parts of each special form are code."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.evaluator import Budget, Environment, Evaluator, Exit
from clcuda.lang.frontend.macros.lambda_lists import bind
from clcuda.lang.frontend.macros.python import run_python_macro
from clcuda.lang.frontend.syntax.definitions import Definition, Definitions
from clcuda.lang.frontend.syntax.forms import (
    BACKQUOTE,
    READ_EVAL,
    Form,
    List,
    Symbol,
    head_of,
    is_nil,
)
from clcuda.lang.frontend.syntax.matching import arguments, name_of, parts, split_body
from clcuda.lang.frontend.syntax.signatures import parameter_list, signature
from clcuda.lang.source import Expansion

T = TypeVar("T")

# Forms that open with bindings: a binding's shape, its least and most items, and where code starts.
_BINDERS: dict[str, tuple[str, int, int | None, int]] = {
    "let": ("(variable value)", 2, 2, 1),
    "let*": ("(variable value)", 2, 2, 1),
    "do": ("(variable first [next])", 2, 3, 1),
    "do*": ("(variable first [next])", 2, 3, 1),
    "pfor": ("(index count)", 2, 2, 1),
    "preduce": ("(index count)", 2, 2, 1),
    "with-shared-memory": ("(variable type size...)", 2, None, 2),
    "with-local-memory": ("(variable type size...)", 3, None, 2),
    "%locals": ("(variable [type])", 1, 2, 2),
}
_NOT_CODE = ("declare", "quote", "function", BACKQUOTE, "#", "%type")
_COUNTED_DECLARATIONS = ("block-dim", "launch-bounds", "unroll")  # whose items are code


class Scope(Generic[T]):
    """Lexical bindings by symbol. Each operation takes constant time."""

    def __init__(self) -> None:
        self.visible: dict[str, T | None] = {}
        self._shadowed: list[tuple[str, T | None]] = []
        self._marks: list[int] = []

    def bind(self, name: Symbol, value: T) -> None:
        # A `#:x` that nothing binds means the nearest that is spelt so, so printed code reads back.
        for key in {name.key, name.spelling}:
            self._shadowed.append((key, self.visible.get(key)))
            self.visible[key] = value

    def rebind(self, name: Symbol, value: T) -> None:
        """Changes the nearest binding of `name`, for as long as that lasts."""
        self.visible.update(dict.fromkeys((name.key, name.spelling), value))

    def find(self, name: Symbol) -> T | None:
        found = self.visible.get(name.key)
        return self.visible.get(name.spelling) if found is None else found

    def __enter__(self) -> None:
        """What is bound in a `with` statement ends with it."""
        self._marks.append(len(self._shadowed))

    def __exit__(self, *_: object) -> None:
        mark = self._marks.pop()
        while len(self._shadowed) > mark:
            key, value = self._shadowed.pop()
            self.visible[key] = value


class Expander:
    """Expands code that stands in a definition of `home`."""

    def __init__(self, home: Definitions) -> None:
        self.home = home
        self.budget = Budget()
        self.forms = 0
        self.built_ins: list[List] = []  # the expanded forms whose heads no definition names
        self.macros: Scope[Definition] = Scope()
        self.symbols: Scope[Definition | bool] = Scope()  # False for a variable

    def kernel(self, form: List) -> List:
        """A `defkernel` with its body expanded."""
        for parameter in parameters(form):
            self.symbols.bind(parameter[0], False)
        return List((*form.items[:3], *self.all(form.items[3:], 1)), form.span)

    def step(self, form: Form) -> Form | None:
        """What `form` expands to once, or None if it is no macro call."""
        if isinstance(form, Symbol):
            found = self.symbols.find(form)
            macro = self.home.resolve("variable", form) if found is None else found
            if isinstance(macro, Definition) and macro.kind == "symbol-macro":
                return self._evaluator(macro.name, macro.home, form).quote(macro.form[2])
        elif isinstance(form, List) and form.items and isinstance(head := form[0], Symbol):
            if form.tail is not None:
                raise CompileError("a dotted list is not kernel code", form.span)
            macro = self.macros.find(head) or self.home.resolve("function", head)
            if macro is None:
                return self._built_in_macro(head.key, form)
            if macro.kind == "macro":
                return self.call(macro, form)
        return None

    def _evaluator(self, name: str, home: Definitions, call: Form) -> Evaluator:
        return Evaluator(self.budget, home, Expansion(name, call.span))

    def _built_in_macro(self, head: str, form: List) -> Form | None:
        if head == READ_EVAL:
            ev = self._evaluator("#.", self.home, form)
            return _run(ev, form.items[1:], List(), List(form.items[:1], form.span))
        if head not in ("when", "unless"):
            return None
        test, *body = arguments(form, "test statement...", 1)
        if head == "unless":
            shadowed = self.macros.find(Symbol("not")) or self.home.find("function", "not")
            test = List((Symbol("%not" if shadowed else "not", test.span), test), test.span)
        block = List((Symbol("progn", form.span), *body), form.span)
        return List((Symbol("if", form[0].span), test, block), form.span)

    def call(self, macro: Definition, call: List) -> Form:
        ev = self._evaluator(macro.name, macro.home, call)
        if macro.function is not None:
            return run_python_macro(ev, macro.function, call)
        return _run(ev, split_body(macro.form.items[3:])[1], macro.form[2], call)

    def all(self, forms: Iterable[Form], depth: int) -> list[Form]:
        return [self.expand(form, depth) for form in forms]

    def expand(self, form: Form, depth: int = 0) -> Form:
        while True:
            self.count(form, depth := depth + 1)
            expansion = self.step(form)
            if expansion is None:
                break
            form = expansion
        if not isinstance(form, List) or not form.items:
            return form
        head = form[0]
        if not isinstance(head, Symbol):
            return form  # the checker refuses it
        if self.home.resolve("function", head) is not None:
            return List((head, *self.all(form.items[1:], depth)), form.span)
        with self.macros, self.symbols:
            form = List(self._special(head.key, form, depth), form.span)
        self.built_ins.append(form)
        return form

    def count(self, form: Form, depth: int) -> None:
        self.forms += 1
        hint = "does a macro expand for ever?" if form.span.expansion else ""
        if depth > limits.NESTING:
            message = f"forms and macro calls nest deeper than the limit of {limits.NESTING}"
            raise CompileError(message, form.span, hint)
        if self.forms > limits.FORMS:
            message = f"a definition expands to more than the limit of {limits.FORMS:,} forms"
            raise CompileError(message, form.span, hint)

    def _special(self, head: str, form: List, depth: int) -> Sequence[Form]:
        """The items of `form` with the code among them expanded."""
        if head == "declare":
            return [self._declaration(item, depth) for item in form.items]
        if head in _NOT_CODE:
            return form.items
        if head in _BINDERS:
            return self._binder(head, form, depth)
        if head in ("macrolet", "symbol-macrolet"):
            bindings, *body = arguments(form, "(definition...) statement...", 1)
            for binding in parts(bindings, "a list of definitions"):
                self._define_locally(head, binding)
            return Symbol("progn", form[0].span), *self.all(body, depth)
        if head in ("dotimes", "for-each"):
            usage = "(variable count)" if head == "dotimes" else "(variable values)"
            header, *body = arguments(form, f"{usage} statement...", 1)
            name, count = parts(header, usage, 2, 2)
            header = List((name, self.expand(count, depth)), header.span)
            self.symbols.bind(name_of(name), False)
            return form[0], header, *self.all(body, depth)
        if head == "lambda":
            listed, *body = arguments(form, "(parameter...) form...", 1)
            for each in parameter_list(listed, untyped=True):
                self.symbols.bind(each.name, False)
            return form[0], listed, *self.all(body, depth)
        if head == "destructuring-bind":
            pattern, value, *body = arguments(form, "(variable...) tuple form...", 2)
            value, pending = self.expand(value, depth), list(parts(pattern, "(variable...)"))
            for item in pending:
                if isinstance(item, List):
                    pending += item.items
                else:
                    self.symbols.bind(name_of(item), False)
            return form[0], pattern, value, *self.all(body, depth)
        if head == "cond":
            return form[0], *[self._clause(clause, 0, depth) for clause in form.items[1:]]
        if head == "case":
            key, *clauses = arguments(form, "value (keys statement...)...", 1)
            return form[0], self.expand(key, depth), *[self._case(c, depth) for c in clauses]
        if head == "%table":
            return *form.items[:2], *self.all(form.items[2:], depth)
        return form[0], *self.all(form.items[1:], depth)

    def _declaration(self, item: Form, depth: int) -> Form:
        if isinstance(item, List) and head_of(item) in _COUNTED_DECLARATIONS:
            return List((item[0], *self.all(item.items[1:], depth)), item.span)
        return item

    def _clause(self, clause: Form, least: int, depth: int) -> Form:
        return List(self.all(parts(clause, "(test statement...)", least), depth), clause.span)

    def _case(self, clause: Form, depth: int) -> Form:
        keys, *body = parts(clause, "(keys statement...)", 1)
        listed = isinstance(keys, List) and head_of(keys) != READ_EVAL
        if listed or not is_nil(keys):
            expanded = self.all(parts(keys, "a list of keys") if listed else (keys,), depth)
            is_one = not listed and not isinstance(expanded[0], List)
            keys = expanded[0] if is_one else List(expanded, keys.span)
        return List((keys, *self.all(body, depth)), clause.span)

    def _define_locally(self, head: str, binding: Form) -> None:
        if head == "macrolet":
            items = parts(binding, "(name lambda-list form...)", 2)
        else:
            items = parts(binding, "(name form)", 2, 2)
        name = name_of(items[0], "a macro")
        form, home = List((Symbol(head), *items), binding.span), name.home or self.home
        if head == "macrolet":
            self.macros.bind(name, Definition("macro", "function", name.name, form, home))
        else:
            self.symbols.bind(name, Definition("symbol-macro", "variable", name.name, form, home))

    def _binder(self, head: str, form: List, depth: int) -> Sequence[Form]:
        usage, least, most, code = _BINDERS[head]
        lead = 2 if head == "preduce" else 1
        stepped = head in ("do", "do*")
        whole = f"({usage}...) {'(end-test) ' * stepped}statement..."
        arguments(form, whole if lead == 1 else f"function ({usage}...) value", lead + stepped)
        rows, body = [], form.items[lead + 1 :]
        for binding in parts(form[lead], f"a list of {usage}"):
            row = list(parts(binding, usage, least, most))
            end = 2 if stepped else len(row)
            row[code:end] = self.all(row[code:end], depth)
            rows.append((name_of(row[0]), row, binding.span))
            if head.endswith("*"):
                self.symbols.bind(rows[-1][0], False)
        late: list[Form] = []
        if head == "preduce" and len(body) > 1 and body[-2] == Symbol(":initial"):
            body, late = body[:-2], self.all(body[-2:], depth)
        elif head == "preduce" and body and body[0] == Symbol(":initial"):
            body, late = body[2:], self.all(body[:2], depth)
        for name, _, _ in rows:
            self.symbols.bind(name, False)
        if stepped:
            for _, row, _ in rows:
                row[2:] = self.all(row[2:], depth)
            rest = [self._clause(body[0], 0, depth), *self.all(body[1:], depth)]
        else:
            rest = self.all(body, depth)
        bindings = List([List(row, span) for _, row, span in rows], form[lead].span)
        return *form.items[:lead], bindings, *rest, *late


def parameters(form: List) -> list[tuple[Symbol, Form]]:
    """The name and the type of each parameter of a `defkernel`."""
    return [(each.name, each.type) for each in signature(form)]


def _run(ev: Evaluator, body: Sequence[Form], pattern: Form, call: List) -> Form:
    """The value of a macro's `body`, with `pattern` bound to the operands of `call`."""
    # Slow to import, and many programs have no macro.
    from clcuda.lang.frontend.macros import library  # noqa: F401

    def enter(env: Environment) -> Form:
        env.bindings["&whole"] = call
        bind(ev, pattern, List(call.items[1:], call.span), env, ev.expansion.macro)
        return ev.progn(body, env)

    try:
        return ev.current(ev.block(ev.expansion.macro, ev.globals, enter), deep=True)
    except Exit:
        raise ev.error("a macro returns from a block that has ended") from None
    except (ValueError, ArithmeticError) as problem:
        raise ev.error(str(problem)) from None
