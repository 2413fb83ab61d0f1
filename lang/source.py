"""Source text and positions in it."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

from clcuda.lang.lazy import cached_property


@dataclass(frozen=True, eq=False)
class Source:
    """A named text. `first_line` places text that was cut from a larger file."""

    name: str
    text: str = field(repr=False)
    first_line: int = 1
    is_prelude: bool = False
    is_python: bool = False

    @cached_property
    def line_starts(self) -> list[int]:
        starts = [0]
        for line in self.text.split("\n")[:-1]:
            starts.append(starts[-1] + len(line) + 1)
        return starts


@dataclass(frozen=True, slots=True, eq=False)
class Expansion:
    """The macro call that produced a form."""

    macro: str
    call: Span


@dataclass(frozen=True, slots=True, eq=False)
class Span:
    """The characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int
    expansion: Expansion | None = None

    @property
    def _row(self) -> int:
        return bisect_right(self.source.line_starts, self.start) - 1

    @property
    def line(self) -> int:
        return self._row + self.source.first_line

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self._row] + 1

    @property
    def is_users(self) -> bool:
        """Whether this is text that the user wrote, and not the prelude's or generated."""
        return self is not NOWHERE and not self.source.is_prelude

    @property
    def is_python(self) -> bool:
        """Whether the user wrote this in Python, or the call of the macro that made it."""
        if self.expansion and not self.is_users:
            return self.expansion.call.is_python
        return self.source.is_python

    def either(self, lisp: str, python: str) -> str:
        """The wording for a message about this text."""
        return python if self.is_python else lisp

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return "NOWHERE" if self is NOWHERE else object.__reduce_ex__(self, protocol)

    def excerpt(self, width: int = 120) -> str:
        """The span's first line with carets under the span, cut to `width` around it."""
        text = self.source.text
        begin = self.source.line_starts[self._row]
        finish = text.find("\n", begin)
        finish = len(text) if finish < 0 else finish
        if finish - begin > width:
            begin = max(begin, self.start - width // 3)
            finish = min(finish, begin + width)
        before = text[begin : self.start].expandtabs(4).lstrip()
        marked = text[self.start : min(self.end, finish)].rstrip("\r").replace("\t", " ")
        after = text[min(self.end, finish) : finish].rstrip()
        return f"    {before}{marked}{after}\n    {' ' * len(before)}{'^' * max(len(marked), 1)}"

    def expansions(self) -> list[Expansion]:
        """The chain of macro calls, innermost first."""
        chain = []
        link = self.expansion
        while link is not None:
            chain.append(link)
            link = link.call.expansion
        return chain


NOWHERE = Span(Source("<generated>", ""), 0, 0)
