"""Finds the definitions that a Common Lisp file makes inside its other top-level forms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from clcuda.lang.frontend.macros.expander import Expander
from clcuda.lang.frontend.syntax.definitions import DEFINERS, Definition, Definitions, definitions
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import arguments, name_of, parts

# Forms that run all of their body, and where it starts.
_WRAPPERS = {"progn": 1, "locally": 1, "eval-when": 2, "let": 2, "let*": 2, "with-cuda": 2}

_Macros = dict[str, Definition]


def opened(forms: Iterable[Form], home: Definitions) -> Iterator[Form]:
    """`forms` with wrappers removed, and with calls of macros that write definitions expanded."""
    opener, macros = _Opener(home), _Macros()
    for form in forms:
        opener.expander = Expander(opener.seen)
        yield from opener.open(form, macros, 0)


class _Opener:
    def __init__(self, home: Definitions) -> None:
        self.seen = Definitions(home)  # the host definitions so far, which macros may use
        self.expander = Expander(self.seen)
        self.writers = set(DEFINERS) - {"defstruct"}  # names whose use may make a definition

    def open(self, form: Form, macros: _Macros, depth: int) -> Iterator[Form]:
        """`macros` holds only those that write definitions: the others never need to run."""
        head = head_of(form)
        self.expander.count(form, depth)
        if not isinstance(form, List):
            return
        if head in macros:
            yield from self.open(self.expander.call(macros[head], form), macros, depth + 1)
        elif head in (*_WRAPPERS, "macrolet") and self._defines(form):
            if head == "macrolet":
                macros = dict(macros)
                for binding in parts(arguments(form, "(macro...) form...", 1)[0], "a list"):
                    items = parts(binding, "(name lambda-list form...)", 2)
                    self._learn(List((form[0], *items), binding.span), macros)
            for inner in form.items[_WRAPPERS.get(head, 2) :]:
                yield from self.open(inner, macros, depth + 1)
        else:
            if head == "defmacro" and len(form) > 2:
                self._learn(form, macros)
            for found in definitions([form], self.seen, skip_host=True):
                if found.kind == "host":
                    self.seen.own[found.space, found.name] = found
                    if head == "defun" and self._defines(form):
                        self.writers.add(found.name)
            yield form

    def _learn(self, form: List, macros: _Macros) -> None:
        if self._defines(form):
            name = name_of(form[1], "a macro").key
            self.writers.add(name)
            macros[name] = Definition("macro", "host-function", name, form, self.seen)

    def _defines(self, form: Form) -> bool:
        pending, met = [form], set()
        while pending:
            item = pending.pop()
            if isinstance(item, Symbol) and item.key in self.writers:
                return True
            if isinstance(item, List) and id(item) not in met:
                met.add(id(item))
                pending += item.items
        return False
