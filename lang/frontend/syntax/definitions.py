"""Top-level forms, and the tables in which names find them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Literal

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments, name_of, parts, suggestion
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.ir.nodes import Global
from clcuda.lang.source import Source

Space = Literal["function", "variable", "type", "host-function", "host-variable"]

# Each head's kind, space, usage, and least and most arguments.
DEFINERS: dict[str, tuple[str, Space, str, int, int | None]] = {
    "defkernel": ("kernel", "function", "name (type ((arg type)...)) statement...", 2, None),
    "defkernelmacro": ("macro", "function", "name lambda-list form...", 2, None),
    "defkernel-symbol-macro": ("symbol-macro", "variable", "name form", 2, 2),
    "defglobal": ("global", "variable", "name value [qualifiers]", 2, 3),
    "defstruct": ("struct", "type", "name (field type)...", 2, None),
}
ASSIGNED = "%assigned"  # (%assigned variable form): the value that running a host form leaves
# Host definitions that a macro's body may use. Nothing looks inside one until a macro does.
_HOST_DEFINERS: dict[str, Space] = {
    "defun": "host-function",
    "defmacro": "host-function",
    "defparameter": "host-variable",
    "defvar": "host-variable",
    "defconstant": "host-variable",
    "define-constant": "host-variable",
    ASSIGNED: "host-variable",
}
_RESERVED = ("if", "progn", "declare")
_serials = count()


class Definition:
    """One top-level form, or a macro that is a Python `function`."""

    def __init__(
        self,
        kind: str,
        space: Space,
        name: str,
        form: List,
        home: Definitions,
        function: Callable[..., object] | None = None,
    ) -> None:
        if space == "function" and name in _RESERVED:
            raise CompileError(f"{name} cannot be redefined", form.span)
        self.kind = kind
        self.space = space
        self.name = name
        self.form = form
        self.home = home
        self.function = function
        self.checked: Global | None = None  # of a global, once something has asked for it
        self.serial = next(_serials)
        self.previous: Definition | None = None  # of a host variable, the one that this replaced
        self.rival: Definition | None = None  # another file's, where it is unclear which is meant

    @property
    def source(self) -> Source:
        """The text in which the definition, or the macro call that made it, stands."""
        span = self.form.span
        return (span.expansions()[-1].call if span.expansion else span).source

    def require_no_rival(self) -> None:
        if self.rival is not None:
            raise CompileError(
                f"{self.name} is also defined, differently, at {self.rival.form.span}",
                self.form.span,
                "the files of a module share one set of names, whatever their packages; rename one",
            )

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


class Definitions:
    """Definitions by space and name, over those of a `parent`."""

    def __init__(self, parent: Definitions | None = None) -> None:
        self.parent = parent
        self.own: dict[tuple[Space, str], Definition] = {}
        self.links: dict[str, tuple[Definitions, str]] = {}

    def add(self, new: Definition) -> None:
        """As in Common Lisp, `defvar` leaves a variable that has a value as it is."""
        if new.space == "host-variable":
            new.previous = self.own.get((new.space, new.name))
            if new.previous and len(new.previous.form) > 2 and head_of(new.form) == "defvar":
                return
        self.own[new.space, new.name] = new

    def find(self, space: Space, name: str) -> Definition | None:
        table, seen = self, set()
        while name in table.links and (space, name) not in table.own and (table, name) not in seen:
            seen.add((table, name))
            table, name = table.links[name]
        found = table.own.get((space, name))
        return found or (self.parent.find(space, name) if self.parent else None)

    def resolve(self, space: Space, symbol: Symbol) -> Definition | None:
        """What `symbol` names when it stands in one of these definitions."""
        home: Definitions = symbol.home or self
        return home.find(space, symbol.key)

    def names(self, space: Space) -> list[str]:
        inherited = self.parent.names(space) if self.parent else []
        linked = [name for name in self.links if self.find(space, name)]
        return [*(name for where, name in self.own if where == space), *linked, *inherited]


def definition(form: Form, home: Definitions) -> Definition:
    head = head_of(form)
    if not isinstance(form, List) or head not in DEFINERS:
        hint = suggestion(head, DEFINERS) or f"a definition starts with {', '.join(DEFINERS)}"
        hint += "\nto pass over host Lisp such as defun, load with skip_host_forms=True"
        raise CompileError(f"{head or brief(form)} is not a kernel definition", form.span, hint)
    kind, space, usage, least, most = DEFINERS[head]
    parts(form, f"({head} {usage})")
    name = name_of(arguments(form, usage, least, most)[0], f"a {kind}")
    return Definition(kind, space, name.key, form, home)


def definitions(forms: Iterable[Form], home: Definitions, skip_host: bool) -> Iterator[Definition]:
    """The definitions among top-level forms, looking inside `progn` and `eval-when`."""
    pending, opened = list(forms)[::-1], set()
    while pending:
        form = pending.pop()
        head = head_of(form)
        if isinstance(form, List) and head in ("progn", "eval-when"):
            if id(form) not in opened:
                opened.add(id(form))
                pending += form.items[1 if head == "progn" else 2 :][::-1]
        elif not skip_host or (head in DEFINERS and not _is_host_struct(form)):
            yield definition(form, home)
        elif (
            isinstance(form, List) and head in _HOST_DEFINERS and len(form) > 2 - (head == "defvar")
        ):
            yield Definition("host", _HOST_DEFINERS[head], brief(form[1], 200), form, home)


def check_rivals(found: list[Definition]) -> None:
    """Refuses a name that two files define differently; a host's name, only if a macro uses it."""
    latest: dict[tuple[Space, str], Definition] = {}
    for new in found:
        if head_of(new.form) == ASSIGNED or len(new.form) < 3:
            continue
        old = latest.get((new.space, new.name))
        if old is not None:
            is_rival = old.source is not new.source and old.form != new.form
            new.rival = old if is_rival else old.rival
            if new.kind != "host":
                new.require_no_rival()
            elif head_of(new.form) == "defvar" and is_rival:
                old.rival = new  # which stays in force
        latest[new.space, new.name] = new


def _is_host_struct(form: Form) -> bool:
    """Common Lisp has a `defstruct` too, whose slots have default values in place of types."""
    if not isinstance(form, List) or head_of(form) != "defstruct":
        return False
    slots = [slot for slot in form.items[2:] if isinstance(slot, List | Symbol)]
    return not (slots and isinstance(form[1], Symbol)) or not all(
        isinstance(slot, List)
        and len(slot) == 2
        and isinstance(slot[1], Symbol)
        and not is_symbol(slot[1], "nil", "t")
        for slot in slots
    )
