"""Common Lisp's `loop`, for macro bodies. Clauses are parsed into actions, which then run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count

from clcuda.lang.frontend.macros.evaluator import Environment, Evaluator, elements, special_form
from clcuda.lang.frontend.macros.lists import car, cdr
from clcuda.lang.frontend.macros.numeric import number
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, is_nil
from clcuda.lang.frontend.syntax.matching import name_of
from clcuda.lang.frontend.syntax.printer import brief

Action = Callable[[], object]

_GATHERERS = {
    "collect": "collect", "collecting": "collect", "append": "append", "appending": "append",
    "nconc": "append", "nconcing": "append", "count": "count", "counting": "count",
    "sum": "+", "summing": "+", "maximize": "max", "maximizing": "max",
    "minimize": "min", "minimizing": "min",
}  # fmt: skip
_STARTS = ("from", "upfrom", "downfrom")
_ENDS = ("to", "upto", "below", "downto", "above")


class _Finished(Exception):
    """Ends the iteration, with `result` if a clause such as `always` decides one."""

    def __init__(self, result: Form | None = None) -> None:
        self.result = result


@special_form("loop")
def _loop(ev: Evaluator, form: List, env: Environment) -> Form:
    return ev.block("nil", env, lambda inner: _Loop(ev, form, inner).run())


class _Loop:
    def __init__(self, ev: Evaluator, form: List, env: Environment) -> None:
        self.ev = ev
        self.form = form
        self.env = env
        self.pending = list(form.items[:0:-1])
        self.actions: list[Action] = []
        self.finally_: list[Form] = []
        self.collected: list[Form] = []
        self.result: Form = ev.nil
        self.it: Form = ev.nil

    def run(self) -> Form:
        self.ev.charge(len(self.pending))
        if self.pending and isinstance(self.pending[-1], List):
            self.pending.append(Symbol("do"))
        while self.pending:
            self.clause()
        try:
            while True:
                self.ev.charge()
                for action in self.actions:
                    action()
        except _Finished as finished:
            if finished.result is not None:
                return finished.result
        self.ev.progn(self.finally_, self.env)
        return self.ev.lisp(self.collected) if self.collected else self.result

    def take(self) -> Form:
        if not self.pending:
            raise self.ev.error("this loop ends in the middle of a clause", self.form)
        return self.pending.pop()

    def accept(self, *words: str) -> str:
        """Takes the next form if it is one of `words`, which may be written as keywords."""
        form = self.pending[-1] if self.pending else None
        if isinstance(form, Symbol) and form.name.lstrip(":") in words:
            self.pending.pop()
            return form.name.lstrip(":")
        return ""

    def compound_forms(self) -> list[Form]:
        forms = []
        while self.pending and isinstance(self.pending[-1], List):
            forms.append(self.take())
        return forms

    def value(self, form: Form) -> Form:
        return self.ev.evaluate(form, self.env)

    def bind(self, pattern: Form, value: Form) -> None:
        """Destructures leniently: what is missing is nil."""
        if isinstance(pattern, List):
            for item in pattern.items:
                self.bind(item, car(self.ev, value))
                value = cdr(self.ev, value)
            self.bind(pattern.tail or self.ev.nil, value)
        elif not is_nil(pattern):
            self.env.bindings[name_of(pattern).key] = value

    def clause(self) -> None:
        if self.accept("for", "as"):
            drivers = [self.driver()]
            while self.accept("and"):
                drivers.append(self.driver())
            self.actions.append(lambda: self.advance(drivers))
        elif self.accept("repeat"):
            passes = self.counting(
                self.ev.lisp(0), self.value(self.take()), "below", self.ev.lisp(1)
            )
            self.actions.append(lambda: self.advance([(self.ev.nil, passes)]))
        elif self.accept("with"):
            while True:
                pattern = self.variable()
                self.bind(pattern, self.value(self.take()) if self.accept("=") else self.ev.nil)
                if not self.accept("and"):
                    break
        elif self.accept("initially"):
            self.ev.progn(self.compound_forms(), self.env)
        elif self.accept("finally"):
            self.finally_ += self.compound_forms()
        else:
            self.actions.append(self.action())

    def variable(self) -> Form:
        pattern = self.take()
        if self.accept("of-type"):
            self.take()
        self.accept("fixnum", "float")
        return pattern

    def advance(self, drivers: list[tuple[Form, Iterator[Form]]]) -> None:
        values = [next(source, None) for _, source in drivers]
        for (pattern, _), value in zip(drivers, values, strict=True):
            if value is None:
                raise _Finished
            self.bind(pattern, value)

    def driver(self) -> tuple[Form, Iterator[Form]]:
        pattern = self.variable()
        if word := self.accept("in", "on"):
            source = self.value(self.take())
            step = self.value(self.take()) if self.accept("by") else None
            self.bind(pattern, self.ev.nil)
            if word == "in" and step is None:
                return pattern, iter(elements(source))
            return pattern, self.walking(source, step or Symbol("cdr"), word == "in")
        if self.accept("="):
            first = self.take()
            following = self.take() if self.accept("then") else first
            self.bind(pattern, self.ev.nil)
            return pattern, (self.value(following if n else first) for n in count())
        start, end, step, ending, down = self.ev.lisp(0), None, self.ev.lisp(1), "", False
        if not (word := self.accept(*_STARTS, *_ENDS, "by")):
            raise self.ev.error("for needs in, on, =, from, to or below", self.form)
        while word:
            value, down = self.value(self.take()), down or word in ("downfrom", "downto", "above")
            start, step = value if word in _STARTS else start, value if word == "by" else step
            if word in _ENDS:
                end, ending = value, word
            word = self.accept(*_STARTS, *_ENDS, "by")
        self.bind(pattern, start)
        return pattern, self.counting(start, end, ending, step, down)

    def walking(self, rest: Form, step: Form, heads: bool) -> Iterator[Form]:
        while isinstance(rest, List) and rest.items:
            yield rest.items[0] if heads else rest
            rest = self.ev.call(step, [rest])

    def counting(
        self, value: Form, end: Form | None, ending: str, step: Form, down: bool = False
    ) -> Iterator[Form]:
        advance = self.ev.function(Symbol("-" if down else "+"), self.ev.globals)
        while True:
            beyond = -1 if end is None else (number(value) - number(end)) * (-1 if down else 1)
            if beyond > 0 or (beyond == 0 and ending in ("below", "above")):
                return
            yield value
            value = self.ev.call(advance, [value, step])

    def action(self) -> Action:
        if self.accept("do", "doing"):
            forms = self.compound_forms()
            return lambda: self.ev.progn(forms, self.env)
        if word := self.accept("when", "if", "unless"):
            return self.conditional(word == "unless")
        if word := self.accept(*_GATHERERS):
            return self.gatherer(_GATHERERS[word])
        if word := self.accept("while", "until", "always", "never", "thereis", "return"):
            return self.ender(word)
        form = self.take()
        raise self.ev.error(f"loop has no clause {brief(form)}", form)

    def actions_joined(self) -> list[Action]:
        actions = [self.action()]
        while self.accept("and"):
            actions.append(self.action())
        return actions

    def conditional(self, inverted: bool) -> Action:
        test, then = self.take(), self.actions_joined()
        otherwise = self.actions_joined() if self.accept("else") else []
        self.accept("end")

        def choose() -> None:
            self.it = self.value(test)
            for action in then if is_nil(self.it) == inverted else otherwise:
                action()

        return choose

    def operand(self) -> Callable[[], Form]:
        form = self.take()
        is_it = form == Symbol("it")
        return lambda: self.it if is_it and not self.env.holder("it") else self.value(form)

    def ender(self, word: str) -> Action:
        operand = self.operand()
        if word in ("always", "never"):
            self.result = self.ev.true

        def check() -> None:
            value = operand()
            if word == "return" or is_nil(value) == (word in ("while", "always")):
                decided = {"always": self.ev.nil, "never": self.ev.nil, "thereis": value}
                raise _Finished(value if word == "return" else decided.get(word))

        return check

    def gatherer(self, kind: str) -> Action:
        operand, ev = self.operand(), self.ev
        into = name_of(self.take()).key if self.accept("into") else None
        empty = ev.lisp(0) if kind in ("+", "count") else ev.nil
        if into is not None:
            self.env.bindings[into] = empty
        elif kind in ("+", "count"):
            self.result = empty

        def gather() -> None:
            value = operand()
            total = self.result if into is None else self.env.bindings[into]
            if kind in ("collect", "append"):
                items = [value] if kind == "collect" else elements(value)
                if into is None:
                    self.collected += items
                    ev.require_length(len(self.collected))
                    return
                total = ev.lisp([*elements(total), *items])
            elif kind == "count":
                total = ev.call(Symbol("+"), [total, ev.lisp(int(not is_nil(value)))])
            else:
                total = ev.call(Symbol(kind), [value] if is_nil(total) else [total, value])
            if into is None:
                self.result = total
            else:
                self.env.bindings[into] = total

        return gather
