"""Turn a header's text into logical lines, and a line into preprocessing tokens."""

import re
from dataclasses import dataclass

from clcuda.driver_api.bindgen.errors import BindError

# Stands for a line break inside a comment or after a backslash, so line numbers stay right.
_HIDDEN_BREAK = "\0"
_QUOTED = r""""(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?"""
_SPLICED_LINE = re.compile(r"^(?:[^\n]*\\\n)+[^\n]*", re.MULTILINE)
_COMMENT = re.compile(rf"{_QUOTED}|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_TOKEN = re.compile(
    rf"""([\s\0]*+)((?:u8|[uUL])?(?:{_QUOTED})|\.?\d(?:[eEpP][+-]|[\w.])*+|[\w$]+"""
    r"|\.\.\.|<<=|>>=|\#\#|::|->|\+\+|--|<<|>>|&&|\|\||[-+*/%&|^<>=!]=|.|\Z)"
)
_DIRECTIVE = re.compile(r"[\s\0]*+#[\s\0]*+(\w*)")


@dataclass(frozen=True, eq=False)
class Source:
    """A file being read. What a file that is not `own` declares is bound only where it is used."""

    path: str
    own: bool


@dataclass(slots=True)
class Token:
    text: str
    source: Source
    line: int
    spaced: bool = True
    hidden: frozenset[str] = frozenset()  # macros that may not expand here again

    @property
    def where(self) -> str:
        return f"{self.source.path}:{self.line}"

    def respelled(self, text: str) -> "Token":
        return Token(text, self.source, self.line, self.spaced)

    def error(self, message: str) -> BindError:
        return BindError(f"{self.where}: {message}")


@dataclass(slots=True)
class Line:
    number: int
    directive: str | None
    text: str


def logical_lines(text: str, path: str) -> list[Line]:
    """Return the lines that are not blank, spliced and without comments."""
    text = text.removeprefix("\ufeff").removesuffix("\x1a")  # how DOS programs end a file
    if "\0" in text:
        raise BindError(f"{path}: this is a binary file, not a C header")
    text = re.sub(r"\\[ \t]+\n", "\\\\\n", text.replace("\r\n", "\n").replace("\r", "\n"))
    text = _SPLICED_LINE.sub(
        lambda m: m[0].replace("\\\n", "") + _HIDDEN_BREAK * m[0].count("\n"), text
    )

    def blank(match: re.Match[str]) -> str:
        found = match[0]
        if found[0] != "/":
            return found
        if found[1] == "*" and not found[2:].endswith("*/"):
            line = _breaks(text[: match.start()]) + 1
            raise BindError(f"{path}:{line}: this comment is never closed")
        return " " + _HIDDEN_BREAK * _breaks(found)

    lines, number = [], 1
    for line in _COMMENT.sub(blank, text).split("\n"):
        if directive := _DIRECTIVE.match(line):
            lines.append(
                Line(number + _breaks(directive[0]), directive[1], line[directive.end() :])
            )
        elif line.strip(" \t\0"):
            lines.append(Line(number, None, line))
        number += 1 + line.count(_HIDDEN_BREAK)
    return lines


def tokenize(text: str, source: Source, line: int) -> list[Token]:
    tokens: list[Token] = []
    for space, word in _TOKEN.findall(text):
        if word:
            line += space.count(_HIDDEN_BREAK)
            tokens.append(Token(word, source, line, bool(space) or not tokens))
    return tokens


def is_name(text: str) -> bool:
    return text.replace("$", "_").isidentifier()


def spelled(tokens: list[Token]) -> str:
    """Return the tokens as they were written, give or take the amount of white space."""
    return "".join(" " * token.spaced + token.text for token in tokens).strip()


def closing(tokens: list[Token], start: int) -> int:
    """Return the index of the bracket that closes the one at `start`."""
    opener = tokens[start].text if start < len(tokens) else ""
    closer = {"(": ")", "[": "]", "{": "}"}.get(opener)
    if closer is None:
        raise tokens[start - 1].error(f"syntax error: ( must follow {tokens[start - 1].text}")
    depth = 0
    for index in range(start, len(tokens)):
        text = tokens[index].text
        depth += (text == opener) - (text == closer)
        if depth == 0:
            return index
    raise tokens[start].error(f"syntax error: this {opener} is never closed")


def _breaks(text: str) -> int:
    return text.count("\n") + text.count(_HIDDEN_BREAK)
