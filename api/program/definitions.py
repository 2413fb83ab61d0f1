"""What a module is made from. Replaying these in order rebuilds it, which is how it pickles."""

from __future__ import annotations

import linecache
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, Protocol

from clcuda.driver_api.text import encoding_of
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.frontend.syntax.forms import Form
from clcuda.lang.frontend.syntax.printer import show
from clcuda.lang.pickles import stored
from clcuda.lang.source import Source


class Defined(NamedTuple):
    kind: str
    name: str


class Addition(Hashable, Protocol):
    """One change to a namespace. It pickles, and two that are equal do the same."""

    def apply(self, namespace: Namespace) -> list[Defined]: ...


@stored
class Text(NamedTuple):
    name: str
    text: str
    first_line: int = 1
    skip_host_forms: bool = False

    def apply(self, namespace: Namespace) -> list[Defined]:
        return Files((self,)).apply(namespace)


@stored
class Files(NamedTuple):
    """Texts that are read together, so that each can use the host definitions of the others."""

    texts: tuple[Text, ...]

    def apply(self, namespace: Namespace) -> list[Defined]:
        sources = [Source(text.name, text.text, text.first_line) for text in self.texts]
        skip = any(text.skip_host_forms for text in self.texts)
        made = namespace.define(*sources, skip_host_forms=skip)
        return [Defined(definition.kind, definition.name) for definition in made]


@stored
class PythonMacro(NamedTuple):
    name: str
    function: Callable[..., Any]

    def apply(self, namespace: Namespace) -> list[Defined]:
        namespace.define_macro(self.name, self.function)
        return [Defined("macro", self.name)]


@stored
@dataclass(frozen=True)
class Lowered:
    """Definitions made from Python. `identity` tells them apart, by text and by position."""

    forms: tuple[Form, ...] = field(compare=False)
    identity: tuple[object, ...]

    @classmethod
    def of(cls, *forms: Form) -> Lowered:
        sources = [(f.span.source.name, f.span.line, f.span.source.text) for f in forms]
        return cls(forms, (*map(show, forms), *sources))

    def apply(self, namespace: Namespace) -> list[Defined]:
        return [Defined(made.kind, made.name) for made in namespace.define_forms(self.forms)]


def inline_text(text: str, caller: FrameType) -> Text:
    """`text`, placed where it stands in the caller's file if it stands there letter for letter."""
    if not isinstance(text, str):
        hint = "; to read a file, use load" if isinstance(text, os.PathLike) else ""
        raise TypeError(f"kernel source is a str, not a {type(text).__name__}{hint}")
    filename, called_at = caller.f_code.co_filename, caller.f_lineno
    linecache.checkcache(filename)
    whole = "".join(linecache.getlines(filename, caller.f_globals))
    places = []
    start = whole.find(text) if text.strip() else -1
    while start >= 0:
        places.append((whole.count("\n", 0, start) + 1, start - whole.rfind("\n", 0, start) - 1))
        start = whole.find(text, start + len(text))
    if not places:
        return Text(f"<text at {os.path.basename(filename)}:{called_at}>", text)
    line, column = min(places, key=lambda place: abs(place[0] - called_at))
    return Text(filename, text if text.startswith("\n") else " " * column + text, line)


def file_text(path: str | os.PathLike[str], skip_host_forms: bool) -> Text:
    """The file at `path`, with every kind of line ending made a newline."""
    with open(path, "rb") as file:
        data = file.read()
    text = data.decode(encoding_of(data, code_page="latin-1"), "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return Text(os.fspath(path), text.lstrip("\ufeff").rstrip("\x1a"), 1, skip_host_forms)
