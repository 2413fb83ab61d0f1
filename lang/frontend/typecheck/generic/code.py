"""The code of a generic function or of a lambda, and the kinds of value that stand for code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clcuda.lang.frontend.syntax.definitions import Definition, Definitions
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import distinct, split_body
from clcuda.lang.frontend.syntax.signatures import Parameter
from clcuda.lang.frontend.typecheck.compounds import Compound
from clcuda.lang.frontend.typecheck.type_syntax import mentions_real
from clcuda.lang.source import Span


class Code:
    """`forms` have their macros expanded. With no `result`, the last of them gives the value."""

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        result: Form | None,
        forms: Sequence[Form],
        home: Definitions,
        addressed: set[str],
        span: Span,
        definition: Definition | None = None,
    ) -> None:
        distinct([parameter.name for parameter in parameters])
        self.parameters, self.result = parameters, result
        self.declarations, body = split_body([*forms, List()])
        self.body = body[:-1]
        self.home, self.addressed, self.span, self.definition = home, addressed, span, definition
        self.is_python = bool(self.body) and head_of(self.body[-1]) == "%python"
        self.name = name.replace("-", "_") if self.is_python else name
        self.is_generator = any(map(_yields, self.body))
        types = [result or List(), *(parameter.type for parameter in parameters)]
        self.uses_real = any(map(uses_real, [*types, *self.body]))


def uses_real(form: Form) -> bool:
    """Whether `form` names a type that is built on `real`. Most keywords name something else."""
    if not isinstance(form, List):
        return mentions_real(form)
    made = form[1] if head_of(form) in ("%construct", "%make-vector") and len(form) > 1 else None
    makes_real = isinstance(made, Symbol) and mentions_real(Symbol(made.key.removeprefix(":")))
    return makes_real or any(map(uses_real, form))


def symbols(forms: Sequence[Form]) -> Iterator[Symbol]:
    pending = list(forms)
    while pending:
        form = pending.pop()
        if isinstance(form, Symbol):
            yield form
        elif isinstance(form, List):
            pending += form.items


def _yields(form: Form) -> bool:
    if not isinstance(form, List) or head_of(form) == "lambda":
        return False
    return head_of(form) == "yield" or any(map(_yields, form.items))


@dataclass(frozen=True)
class Function(Compound):
    """A function or a built-in by its name, which has its home."""

    name: Symbol
    definition: Definition | None

    def __str__(self) -> str:
        return "function"


@dataclass(frozen=True)
class Closure(Compound):
    """A lambda. Its parts are the variables round it that it names."""

    code: Code
    names: tuple[Symbol, ...]
    is_mutable = True

    def __str__(self) -> str:
        return "function"


@dataclass(frozen=True)
class Overloads(Compound):
    """One of Python's functions. Its parts are lambdas, with different numbers of parameters."""

    name: str

    def __str__(self) -> str:
        return "function"


@dataclass(frozen=True, eq=False)
class Generator(Compound):
    """A call of a generator. Its parts are the arguments, and then the parts of its closure."""

    code: Code
    names: tuple[Symbol, ...]
    loops: int  # how many loops the call stands in
    is_mutable = True
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __str__(self) -> str:
        return "generator"
