"""The C preprocessor: directives, conditionals and includes."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from clcuda.driver_api.bindgen import features, predefined
from clcuda.driver_api.bindgen.builtin_headers import OMITTED_HEADERS
from clcuda.driver_api.bindgen.constants import condition
from clcuda.driver_api.bindgen.errors import Unrepresentable
from clcuda.driver_api.bindgen.includes import Finder, Header, looks_like_cpp
from clcuda.driver_api.bindgen.macros import Budget, Expander, Macro
from clcuda.driver_api.bindgen.tokens import (
    Line,
    Source,
    Token,
    closing,
    is_name,
    logical_lines,
    spelled,
    tokenize,
)

MAX_STEPS = 2_000_000
_MAX_INCLUDE_DEPTH = 100
_INCLUDE_TESTS = ("__has_include", "__has_include_next")
_TESTS = (*_INCLUDE_TESTS, *features.TESTS)
# Stands for a value that is not known. It fails only where the condition needs it.
_UNKNOWN = ("(", "1", "/", "0", ")")
_PRELUDE = "#if __has_include(<stdc-predef.h>)\n#include <stdc-predef.h>\n#endif\n"  # as GCC does
_OPENERS = ("if", "ifdef", "ifndef")
_BRANCHES = ("elif", "elifdef", "elifndef", "else")
_IGNORED = ("", "line", "warning", "ident", "sccs")


@dataclass
class _Conditional:
    opened: Token
    active: bool
    taken: bool


class Doubt(NamedTuple):
    """A condition that depends on a macro or a test whose value is not known."""

    where: str
    name: str


@dataclass
class Guesses:
    """How one reading decides its doubtful conditions: the first by `truths`, the rest as false."""

    truths: tuple[bool, ...]
    doubts: dict[str, Doubt] = field(default_factory=dict)  # by their text, in order
    _decided: dict[str, bool] = field(default_factory=dict)

    def decide(self, text: str, doubt: Doubt) -> bool:
        if text not in self.doubts:
            number = len(self.doubts)
            self._decided[text] = number < len(self.truths) and self.truths[number]
            self.doubts[text] = doubt
        return self._decided[text]


class Preprocessor:
    """Reads headers into `tokens`. A pragma comes out as `_Pragma ( "text" )`."""

    def __init__(self, finder: Finder, defines: Mapping[str, str], guesses: Guesses) -> None:
        self.macros: dict[str, Macro] = {}
        self.tokens: list[Token] = []
        self.renamed: dict[str, str] = {}  # the symbols that #pragma redefine_extname gives
        self._finder = finder
        self._guesses = guesses
        self._budget = Budget(MAX_STEPS)
        self._expander = Expander(self.macros, self._budget)
        self._once: set[str] = set()
        self._pushed: dict[str, list[Macro | None]] = {}
        self._unknown = {predefined.unknown_macros()}  # patterns
        self._undefined: set[str] = set()
        self._answers: dict[str, str] = {}  # the user's, to tests such as __has_builtin(x)
        source = Source("<predefined>", False)
        text = predefined.predefined() + _PRELUDE
        self.read(Header(source, "", logical_lines(text, source.path), -1))
        for name, value in defines.items():
            at = Token(name, Source(f"<define {name}>", False), 1)
            if name.partition("(")[0] in _TESTS:
                self._answers[name.replace(" ", "")] = value
            else:
                self._define(tokenize(f"{name} {value}", at.source, 1), at)

    def read(self, header: Header, depth: int = 0) -> None:
        if header.identity in self._once:
            return
        self._unknown.add(header.unknown)
        stack: list[_Conditional] = []
        text: list[Token] = []
        for line in header.lines:
            active = not stack or stack[-1].active
            if line.directive is None:
                if active:
                    text += tokenize(line.text, header.source, line.number)
                continue
            at = Token(line.directive, header.source, line.number)
            if line.directive in (*_OPENERS, *_BRANCHES, "endif"):
                self._branch(line, at, stack, header)
            elif active:
                self._flush(text)
                self._obey(line, at, header, depth)
        if stack:
            raise stack[-1].opened.error(f"this #{stack[-1].opened.text} has no #endif")
        self._flush(text)
        self._budget.spend(len(header.lines) // 2 + 100, Token("", header.source, 1))

    def _flush(self, text: list[Token]) -> None:
        if text:
            self._budget.spend(len(text), text[0])
            self.tokens += self._expander.expand(text)
            text.clear()

    def _branch(self, line: Line, at: Token, stack: list[_Conditional], header: Header) -> None:
        if at.text in _OPENERS:
            stack.append(_Conditional(at, False, taken=bool(stack) and not stack[-1].active))
        elif not stack:
            raise at.error(f"#{at.text} without #if")
        if at.text == "endif":
            stack.pop()
            return
        current = stack[-1]
        current.active = not current.taken and (at.text == "else" or self._holds(line, at, header))
        current.taken |= current.active

    def _holds(self, line: Line, at: Token, header: Header) -> bool:
        tokens = tokenize(line.text, at.source, at.line)
        if not tokens:
            raise at.error(f"#{at.text} needs a condition")
        self._budget.spend(10 * len(tokens), at)
        negated = at.text.endswith("ndef")
        if at.text.endswith("def"):
            if (defined := self._defined(tokens[0].text)) is not None:
                return defined != negated
            tokens = [at.respelled("defined"), tokens[0]]
        tokens = self._answer_tests(tokens, header, _INCLUDE_TESTS)  # <a/b.h> is not expanded
        tokens = self._expander.expand(tokens, condition=True)
        texts = [token.text for token in self._answer_tests(tokens, header, ("defined", *_TESTS))]
        self._budget.spend(10 * len(texts), at)
        unknown = [text.lstrip("?") for text in texts if self._value(text) == _UNKNOWN]
        try:
            return condition([word for text in texts for word in self._value(text)]) != negated
        except Unrepresentable as reason:
            if not unknown:
                raise at.error(f"#{at.text} {spelled(tokens)[:80]}: {reason}") from None
        return self._guesses.decide(" ".join(texts), Doubt(at.where, unknown[0])) != negated

    def _value(self, text: str) -> tuple[str, ...]:
        """Return what a word of an expanded condition counts as."""
        if not is_name(text):
            return _UNKNOWN if text.startswith("?") and text != "?" else (text,)
        if self._defined(text) is None:
            return _UNKNOWN
        return ("1",) if text in predefined.PLAIN_NAMES and text in self.macros else ("0",)

    def _defined(self, name: str) -> bool | None:
        """Say whether there is such a macro. None means that only a C compiler could tell."""
        if name in self.macros or name in _TESTS or name in predefined.COMPUTED:
            return True
        if name not in self._undefined and any(re.fullmatch(p, name) for p in self._unknown if p):
            return None
        return False

    def _answer_tests(
        self, tokens: list[Token], header: Header, tests: tuple[str, ...]
    ) -> list[Token]:
        """Replace `defined X`, `__has_include(...)` and the like by a number, or by `?question`."""
        result: list[Token] = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            index += 1
            following = tokens[index].text if index < len(tokens) else ""
            if token.text not in tests or (token.text != "defined" and following != "("):
                result.append(token)
                continue
            if is_name(following):
                end, operand = index, [tokens[index]]
            else:
                end = closing(tokens, index)
                operand = tokens[index + 1 : end]
            index = end + 1
            result.append(token.respelled(self._answer(token, operand, header)))
        return result

    def _answer(self, test: Token, operand: list[Token], header: Header) -> str:
        name = "".join(token.text for token in operand)
        question = name if test.text == "defined" else f"{test.text}({name})"
        answer: int | None
        if question in self._answers:
            return self._answers[question]
        if test.text == "defined":
            answer = self._defined(name)
        elif test.text in _INCLUDE_TESTS:
            name, quoted = self._header_name(operand, test)
            found = self._finder.find(name, header, quoted, test.text.endswith("next"))
            answer = None if not found and re.fullmatch(OMITTED_HEADERS, name) else bool(found)
        else:
            answer = features.answer(test.text, name)
        return f"?{question}" if answer is None else str(int(answer))

    def _obey(self, line: Line, at: Token, header: Header, depth: int) -> None:
        tokens = tokenize(line.text, at.source, at.line)
        self._budget.spend(len(tokens), at)
        if at.text == "define":
            self._define(tokens, at)
        elif at.text == "undef":
            self.macros.pop(spelled(tokens[:1]), None)
            self._undefined.add(spelled(tokens[:1]))
        elif at.text in ("include", "include_next"):
            self._include(tokens, at, header, depth)
        elif at.text == "pragma":
            self._pragma(tokens, at, header)
        elif at.text == "error":
            raise at.error(f"#error {spelled(tokens)}")
        elif at.text not in _IGNORED and not at.text.isdigit():
            raise at.error(f"unknown directive #{at.text}")

    def _define(self, tokens: list[Token], at: Token) -> None:
        macro = Macro.parse(tokens, at)
        self.macros[macro.name.text] = macro

    def _pragma(self, tokens: list[Token], at: Token, header: Header) -> None:
        kind, name = spelled(tokens[:1]), spelled(tokens[2:3]).strip('"')
        if kind == "once":
            self._once.add(header.identity)
        elif kind == "redefine_extname" and len(tokens) == 3:
            self.renamed[tokens[1].text] = tokens[2].text
        elif spelled(tokens[:2]) == "GCC target":
            self._unknown.add(predefined.EXTENSIONS)
        elif kind == "push_macro":
            self._pushed.setdefault(name, []).append(self.macros.get(name))
        elif kind == "pop_macro" and self._pushed.get(name):
            self.macros.pop(name, None)
            if macro := self._pushed[name].pop():
                self.macros[name] = macro
        else:
            texts = [spelled(tokens)]
            if kind == "pack" and name == "push":  # GCC takes a macro here for a label, Clang not
                texts += [f"pack({token.text})" for token in tokens if token.text in self.macros]
            for text in texts:
                self.tokens += map(at.respelled, ("_Pragma", "(", f'"{text}"', ")"))

    def _header_name(self, tokens: list[Token], at: Token) -> tuple[str, bool]:
        if tokens and tokens[0].text[0] not in '<"':
            tokens = self._expander.expand(tokens)
        text = spelled(tokens)
        name, closed, _ = text[1:].partition({"<": ">", '"': '"'}.get(text[:1], "\n"))
        if not closed:
            raise at.error('an include needs <file> or "file"')
        return name, text[0] == '"'

    def _include(self, tokens: list[Token], at: Token, header: Header, depth: int) -> None:
        name, quoted = self._header_name(tokens, at)
        if depth >= _MAX_INCLUDE_DEPTH:
            raise at.error(
                f"includes nest more than {_MAX_INCLUDE_DEPTH} deep; does {name} include itself?"
            )
        found = self._finder.find(name, header, quoted, after=at.text == "include_next")
        if found is None:
            places = self._finder.searched(os.path.dirname(at.source.path) if quoted else None)
            hint = "; it looks like C++, and only C can be bound" * looks_like_cpp(name)
            raise at.error(f"the include {name} was not found; searched {places}{hint}")
        self._budget.spend(50, at)
        self.read(found, depth + 1)
