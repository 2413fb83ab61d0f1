"""Finds the definitions that a Common Lisp file makes inside its other top-level forms."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from clcuda.lang.frontend.macros.expander import Expander
from clcuda.lang.frontend.syntax.definitions import (
    ASSIGNED,
    DEFINERS,
    Definition,
    Definitions,
    definitions,
)
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import arguments, name_of, parts

# Forms that run all of their body, and where it starts.
_WRAPPERS = {"progn": 1, "locally": 1, "eval-when": 2, "let": 2, "let*": 2, "with-cuda": 2}
_KERNEL_DEFINERS = set(DEFINERS) - {"defstruct"}
# Which operands of each form are the places that it assigns.
_PLACES = {
    **dict.fromkeys(("setf", "setq", "psetf", "psetq"), slice(1, None, 2)),
    **dict.fromkeys(("incf", "decf", "pop", "nconc", "appendf", "defparameter"), slice(1, 2)),
    **dict.fromkeys(("push", "pushnew"), slice(2, 3)),
    **dict.fromkeys(("rotatef", "shiftf"), slice(1, None)),
}
# The definers of Common Lisp and of its usual libraries, none of which makes a kernel.
_HARMLESS = re.compile(
    r"def(un|macro|var|parameter|constant|struct|class|generic|method|package|type|setf|system|test"
    r"|suite|callback|bitfield|c(fun|type|struct|union|enum|var)|-(suite|test|fixture)|ault.*"
    r"|ine-(condition|constant|package|test|(compiler|symbol|modify)-macro|setf-expander"
    r"|method-combination|foreign-(library|type)|parse-method))"
)

_Macros = dict[str, Definition]


def opened(forms: Iterable[Form], home: Definitions) -> tuple[list[Form], list[List]]:
    """`forms` with wrappers removed, and with calls of macros that write definitions expanded.

    The second list has the forms among them that may make kernel definitions in some other way.
    """
    opener, result = _Opener(home), list[Form]()
    for form in forms:
        opener.expander = Expander(opener.seen)
        result += opener.open(form, {}, 0)
    return result, opener.passed_over


class _Opener:
    def __init__(self, home: Definitions) -> None:
        self.seen = Definitions(home)  # the host definitions so far, which macros may use
        self.expander = Expander(self.seen)
        self.passed_over: list[List] = []

    def open(self, form: Form, local: _Macros, depth: int) -> Iterator[Form]:
        """`local` holds the macros of the `macrolet` forms around `form`."""
        head = head_of(form)
        self.expander.count(form, depth)
        if not isinstance(form, List):
            return
        macro = local.get(head) or self.seen.find("host-function", head)
        if macro and head_of(macro.form) != "defun" and self._defines(macro.form, local):
            yield from self.open(self.expander.call(macro, form), local, depth + 1)
        elif head in ("progn", "eval-when") or (
            head in (*_WRAPPERS, "macrolet") and self._defines(form, local)
        ):
            if head == "macrolet":
                local = local | self._local_macros(form)
            for inner in form.items[_WRAPPERS.get(head, 2) :]:
                yield from self.open(inner, local, depth + 1)
        else:
            for made in (form, *self._effects(form, local)):
                for found in definitions([made], self.seen, skip_host=True):
                    if found.kind == "host":
                        self.seen.add(found)
                yield made

    def _local_macros(self, form: List) -> _Macros:
        macros = {}
        for binding in parts(arguments(form, "(macro...) form...", 1)[0], "a list"):
            items = parts(binding, "(name lambda-list form...)", 2)
            name, whole = name_of(items[0], "a macro").key, List((form[0], *items), binding.span)
            macros[name] = Definition("macro", "host-function", name, whole, self.seen)
        return macros

    def _effects(self, form: List, local: _Macros) -> Iterator[Form]:
        """A new definition of each variable that running `form` may assign."""
        head = head_of(form)
        if head in ("defparameter", "defvar") and len(form) > 2:
            code = form[2]
        elif head in DEFINERS or _HARMLESS.fullmatch(head):
            return
        else:
            code = form
        calls = [item for item in self._reached(code, local) if isinstance(item, List)]
        if any(self._may_define(head_of(call), local) for call in calls):
            self.passed_over.append(form)
        places = [
            place for call in calls for place in call.items[_PLACES.get(head_of(call), slice(0))]
        ]
        for name in dict.fromkeys(map(_variable_of, places)):
            if self.seen.find("host-variable", name):
                yield List((Symbol(ASSIGNED), Symbol(name, form.span), code), form.span)

    def _may_define(self, head: str, local: _Macros) -> bool:
        if head in local or self.seen.find("host-function", head) or _HARMLESS.fullmatch(head):
            return False
        return head.startswith("def") or ("kernel" in head and "def" in head)

    def _defines(self, form: Form, local: _Macros) -> bool:
        reached = self._reached(form, local)
        return any(isinstance(item, Symbol) and item.key in _KERNEL_DEFINERS for item in reached)

    def _reached(self, form: Form, local: _Macros) -> Iterator[Form]:
        """The parts of `form`, and of the file's functions and macros that it leads to."""
        pending, named = [form], set()
        while pending:
            for item in _walk([pending.pop()]):
                yield item
                if isinstance(item, Symbol) and item.key not in named:
                    named.add(item.key)
                    if found := local.get(item.key) or self.seen.find("host-function", item.key):
                        pending += found.form.items[3:]


def _variable_of(place: Form) -> str:
    """The name of the variable that is `place`, or holds it."""
    while isinstance(place, List) and len(place) > 1:
        place = place[-1 if head_of(place) in ("nth", "nthcdr", "gethash") else 1]
    return place.key if isinstance(place, Symbol) else ""


def _walk(forms: list[Form]) -> Iterator[Form]:
    pending, met = forms[::-1], set()
    while pending:
        item = pending.pop()
        if id(item) not in met:
            met.add(id(item))
            yield item
            if isinstance(item, List):
                pending += item.items[::-1]
