"""The C preprocessor: directives, conditionals and includes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from clcuda.driver_api.bindgen import target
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
_FEATURE_TESTS = ("__has_attribute", "__has_builtin", "__has_c_attribute", "__has_cpp_attribute")
_OPENERS = ("if", "ifdef", "ifndef")
_BRANCHES = ("elif", "elifdef", "elifndef", "else")
_IGNORED = ("", "line", "warning", "ident", "sccs")


@dataclass
class _Conditional:
    opened: Token
    active: bool
    taken: bool


class Preprocessor:
    """Reads headers into `tokens`. A pragma comes out as `_Pragma ( "text" )`."""

    def __init__(self, finder: Finder, defines: Mapping[str, str]) -> None:
        self.macros: dict[str, Macro] = {}
        self.tokens: list[Token] = []
        self._finder = finder
        self._budget = Budget(MAX_STEPS)
        self._expander = Expander(self.macros, self._budget)
        self._once: set[str] = set()
        self._pushed: dict[str, list[Macro | None]] = {}
        source = Source("<predefined>", False)
        self.read(Header(source, "", logical_lines(target.predefined(), source.path), -1))
        for name, value in defines.items():
            at = Token(name, Source(f"<define {name}>", False), 1)
            self._define(tokenize(f"{name} {value}", at.source, 1), at)

    def read(self, header: Header, depth: int = 0) -> None:
        if header.identity in self._once:
            return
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
        if at.text.endswith("def"):
            return self._defined(tokens[0].text) != at.text.endswith("ndef")
        tokens = self._expander.expand(self._answer_tests(tokens, header))
        words = [token.text for token in self._answer_tests(tokens, header)]
        self._budget.spend(10 * len(words), at)
        try:
            return condition(["0" if is_name(word) else word for word in words])
        except Unrepresentable as reason:
            raise at.error(f"#{at.text} {spelled(tokens)[:80]}: {reason}") from None

    def _defined(self, name: str) -> bool:
        return name in self.macros or name in _INCLUDE_TESTS or name in _FEATURE_TESTS

    def _answer_tests(self, tokens: list[Token], header: Header) -> list[Token]:
        """Replace `defined X`, `__has_include(...)` and the like by 0 or 1."""
        result, index = [], 0
        while index < len(tokens):
            token = tokens[index]
            index += 1
            if token.text not in ("defined", *_INCLUDE_TESTS, *_FEATURE_TESTS):
                result.append(token)
                continue
            if index < len(tokens) and is_name(tokens[index].text):
                end, operand = index, [tokens[index]]
            else:
                end = closing(tokens, index)
                operand = tokens[index + 1 : end]
            index = end + 1
            if token.text == "defined":
                answer = self._defined(spelled(operand))
            elif token.text in _INCLUDE_TESTS:
                name, quoted = self._header_name(operand, token)
                answer = bool(self._finder.find(name, header, quoted, token.text.endswith("next")))
            else:
                answer = token.text == "__has_attribute"
            result.append(token.respelled(str(int(answer))))
        return result

    def _obey(self, line: Line, at: Token, header: Header, depth: int) -> None:
        tokens = tokenize(line.text, at.source, at.line)
        self._budget.spend(len(tokens), at)
        if at.text == "define":
            self._define(tokens, at)
        elif at.text == "undef":
            self.macros.pop(spelled(tokens[:1]), None)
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
