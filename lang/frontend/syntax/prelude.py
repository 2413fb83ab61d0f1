"""The definitions in lang/prelude/*.lisp, each read only when something reaches it.

A definition named `%name-real`, `%name-number` or `%name-complex` is a template: it stands for
`%name-float`, `%name-double` and so on, with that word replaced throughout its text.
"""

from __future__ import annotations

import os
import re

from clcuda.lang import pickles
from clcuda.lang.frontend.syntax.definitions import (
    DEFINERS,
    Definition,
    Definitions,
    Space,
    definition,
)
from clcuda.lang.frontend.syntax.reader import read_one
from clcuda.lang.lazy import cached_property
from clcuda.lang.source import Source

_FOLDER = os.path.join(os.path.dirname(__file__), os.pardir, os.pardir, "prelude")
_DEFINITION = re.compile(r"\n\((def[a-z-]+)\s+([^\s()]+)")
_TEMPLATES = {
    "real": ("float", "double"),
    "complex": ("complex64", "complex128"),
    "number": ("int", "uint", "long", "ulong", "float", "double"),
}


class _Prelude(Definitions):
    @cached_property
    def _index(self) -> dict[tuple[Space, str], Source]:
        index = {}
        for name in sorted(os.listdir(_FOLDER)):
            if name.endswith(".lisp"):
                with open(os.path.join(_FOLDER, name), encoding="utf-8") as file:
                    text = file.read()
                matches = list(_DEFINITION.finditer("\n" + text))
                starts = [*(match.start() for match in matches), len(text)]
                line = 1 + text.count("\n", 0, starts[0])
                for match, end in zip(matches, starts[1:], strict=True):
                    source = Source(f"prelude/{name}", text[match.start() : end], line, True)
                    index[DEFINERS[match[1]][1], match[2]] = source
                    line += source.text.count("\n")
        return index

    def _source(self, space: Space, name: str) -> Source | None:
        if (space, name) in self._index or not name.startswith("%"):
            return self._index.get((space, name))
        stem, _, type_ = name.rpartition("-")
        for word, types in _TEMPLATES.items():
            if type_ in types and (template := self._index.get((space, f"{stem}-{word}"))):
                text = re.sub(rf"\b{word}(?=[234]?\b)", type_, template.text)
                return Source(template.name, text, template.first_line, True)
        return None

    def find(self, space: Space, name: str) -> Definition | None:
        if (space, name) not in self.own and (source := self._source(space, name)):
            self.own.setdefault((space, name), definition(read_one(source), self))
        return self.own.get((space, name))

    def __reduce__(self) -> tuple[object, ...]:
        return pickles.find, ("lang", "PRELUDE")

    def names(self, space: Space) -> list[str]:
        return [name for where, name in self._index if where == space]


PRELUDE: Definitions = _Prelude()
