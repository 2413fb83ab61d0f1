"""Common Lisp's reader, without recursion: from text to forms with spans."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import (
    PREFIXES,
    SPLICE,
    UNQUOTE,
    Form,
    List,
    Number,
    Ratio,
    String,
    Symbol,
    dotted,
    head_of,
    is_nil,
    is_symbol,
    uninterned,
)
from clcuda.lang.source import Source, Span

_ATOM = r"""(?:[^\s\ufeff()'`,;"|\\]++|\\.|\|(?:[^|\\]++|\\.)*+\|)"""
_TOKEN = re.compile(
    rf"""(?:[\s\ufeff]++|;[^\r\n]*+)*+
    (?: (?P<open>\() | (?P<close>\))
      | (?P<string>"(?:[^"\\]++|\\.)*+")
      | (?P<comment>\#\|)
      | (?P<prefix>['`] | ,@ | ,\.(?!\d) | , | \#['.+-] | \#\d{{1,9}}= | \#\d{{0,9}}(?=\()
                   | \#\d{{0,9}}[aAcCpPsS](?=\s*[("]))
      | (?P<atom>{_ATOM}++)
      | (?P<end>\Z) | (?P<stray>.))""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"#\||\|#")
_INTEGER = re.compile(r"([+-]?[0-9]+)(?:\.|/([0-9]+))?")
_FLOAT = re.compile(r"([+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++))(?:([esfdl])([+-]?[0-9]+))?")
_RADIX = re.compile(r"#(x|o|b|[0-9]{1,2}r)([+-]?[0-9a-z]+)")
_PIECE = re.compile(r"\|((?:[^|\\]|\\.)*)\||\\(.)|([^|\\]+)", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_HEADS = {mark: head for head, mark in PREFIXES.items()} | {",.": SPLICE}
_CHARACTERS = {"newline": "\n", "space": " ", "tab": "\t"}
_FEATURES = ("clcuda", "common-lisp")


class _Open(NamedTuple):
    """A parenthesis or a prefix that waits for its forms."""

    mark: str
    span: Span
    items: list[Form]


def read_one(source: Source) -> Form:
    """The only form of `source`."""
    forms = read(source)
    if len(forms) != 1:
        span = forms[1].span if forms else Span(source, 0, 0)
        raise CompileError(f"expected one form, found {len(forms)}", span)
    return forms[0]


def read(source: Source) -> list[Form]:
    """Every form of `source`."""
    text, position = source.text, 0
    forms: list[Form] = []
    pending: list[_Open] = []
    labels: dict[str, Form] = {}
    names: dict[str, str] = {}  # of the symbols so far, by their spelling
    operands = 0  # in the top-level form being read
    while True:
        token = _TOKEN.match(text, position)
        assert token is not None and token.lastgroup is not None
        kind, position = token.lastgroup, token.end()
        word, span = token[kind], Span(source, token.start(kind), position)
        form: Form | None
        if kind == "atom" and word in names:
            form = Symbol(names[word], span)
        elif kind == "atom":
            form = labels.get(word) or _atom(word, span)
            if type(form) is Symbol and word[0] != "#":
                names[word] = form.name
        elif kind in ("open", "prefix"):
            if len(pending) >= limits.NESTING:
                raise CompileError(f"forms nest deeper than the limit of {limits.NESTING}", span)
            pending.append(_Open(word, span, []))
            continue
        elif kind == "close":
            form = _close(pending, span)
        elif kind == "string":
            form = String(_ESCAPE.sub(r"\1", word[1:-1]).replace("\r\n", "\n"), span)
        elif kind == "comment":
            position = _skip_comment(span)
            continue
        elif kind == "stray":
            raise CompileError(f"this {word} is never closed", span)
        elif pending:
            raise _unfinished(pending[-1])
        else:
            return forms
        while form is not None and pending and pending[-1].mark != "(":
            form = _apply_prefix(pending, form, labels)
        if form is not None and pending:
            operands += bool(pending[-1].items)
            pending[-1].items.append(form)
            if operands > limits.FORMS:
                _refuse_if_kernel(pending[0])
        elif form is not None:
            forms.append(form)
            operands = 0
            labels.clear()


def _refuse_if_kernel(outermost: _Open) -> None:
    """Spares reading the rest of a kernel that the expander would refuse. Host data may be long."""
    _, span, items = outermost
    if items and is_symbol(items[0], "defkernel"):
        raise CompileError(f"a definition has more than the limit of {limits.FORMS:,} forms", span)


def _unfinished(opened: _Open) -> CompileError:
    if opened.mark != "(":
        return CompileError(f"nothing follows this {opened.mark}", opened.span)
    swallowed = [form for form in opened.items if form.span.column == 1 and head_of(form)]
    hint = f"a ) is probably missing before line {swallowed[0].span.line}" if swallowed else ""
    return CompileError("this ( is never closed", opened.span, hint)


def _close(pending: list[_Open], span: Span) -> Form:
    if not pending:
        raise CompileError("this ) closes nothing", span)
    if pending[-1].mark != "(":
        raise _unfinished(pending[-1])
    _, start, items = pending.pop()
    whole = Span(span.source, start.start, span.end)
    dots = [n for n, item in enumerate(items) if type(item) is Symbol and item.key == "."]
    if not dots:
        return List(items, whole)
    if dots != [len(items) - 2] or dots == [0]:
        raise CompileError("a dot stands only before a list's last item", items[dots[0]].span)
    last = items[-1]
    if isinstance(last, List) and head_of(last) == UNQUOTE:
        return List((*items[:-2], List((Symbol(SPLICE, last.span), *last[1:]), last.span)), whole)
    return dotted(items[:-2], last, whole)


def _apply_prefix(pending: list[_Open], form: Form, labels: dict[str, Form]) -> Form | None:
    mark, start, items = pending[-1]
    if mark in ("#+", "#-") and not items:
        items.append(form)
        return None
    pending.pop()
    if items:
        with limits.deep_recursion():
            return form if _has_feature(items[0], [limits.NESTING]) == (mark == "#+") else None
    if mark.endswith("="):
        labels[mark[:-1] + "#"] = form
        return form
    # Vectors, pathnames and the like read as a call of "#", which only host forms may hold.
    whole = Span(start.source, start.start, max(start.end, form.span.end))
    return List((Symbol(_HEADS.get(mark, "#"), start), form), whole)


def _has_feature(test: Form, fuel: list[int]) -> bool:
    fuel[0] -= 1
    if fuel[0] < 0:
        raise CompileError(f"a feature test has more than {limits.NESTING} parts", test.span)
    if is_nil(test) or not isinstance(test, List):
        return isinstance(test, Symbol) and test.name.lstrip(":") in _FEATURES
    results = [_has_feature(part, fuel) for part in test.items[1:]]
    if is_symbol(test[0], "and", ":and"):
        return all(results)
    return any(results) != is_symbol(test[0], "not", ":not")


def _skip_comment(span: Span) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(span.source.text, span.start):
        depth += 1 if mark[0] == "#|" else -1
        if depth == 0:
            return mark.end()
    raise CompileError("this #| is never closed", span, "end the comment with |#")


def _atom(word: str, span: Span) -> Form:
    lower = word.lower()
    if word[0] in "0123456789+-.#" and (number := _number(lower, span)) is not None:
        return number
    if word.startswith("#\\"):
        return String(_CHARACTERS.get(lower[2:], word[2:]), span)
    if word.startswith("#:"):
        return uninterned(_name(word[2:], span), span)
    if word[0] == "#":
        return List((Symbol("#", span), String(word, span)), span)
    return Symbol(_name(word, span), span)


def _name(word: str, span: Span) -> str:
    """A symbol's name: in lower case except where escaped, and without its package."""
    name = ""
    if word.isalnum():
        return word.lower()
    for barred, escaped, plain in _PIECE.findall(word):
        package, colon, bare = plain.lower().rpartition(":")
        if colon and bare + package:
            name = ":" if not name and package in ("", "keyword") else ""
        name += _ESCAPE.sub(r"\1", barred) + escaped + (bare or plain)
    if not name.isprintable() or not name:
        problem = "an unprintable character" if name else "no characters"
        raise CompileError(f"this symbol has {problem}: {word[:40]!a}", span)
    return name


def _number(word: str, span: Span) -> Form | None:
    """The number that a lower-case token spells, if it spells one."""
    if match := _INTEGER.fullmatch(word):
        numerator, denominator = _integer(match[1], 10, span), _integer(match[2] or "1", 10, span)
        if denominator == 0:
            raise CompileError("this ratio divides by zero", span)
        common = math.gcd(numerator, denominator)
        if common == denominator:
            return Number(numerator // common, span)
        return Ratio(numerator // common, denominator // common, span)
    if match := _FLOAT.fullmatch(word):
        value = float(f"{match[1]}e{match[3] or 0}")
        if math.isinf(value):
            raise CompileError("this number is too large for a double", span)
        return Number(value, span, match[2] in ("d", "l"))
    if match := _RADIX.fullmatch(word):
        radix = {"x": 16, "o": 8, "b": 2}.get(match[1]) or int(match[1][:-1])
        return Number(_integer(match[2], radix, span), span)
    return None


def _integer(digits: str, radix: int, span: Span) -> int:
    if len(digits) > limits.INTEGER_BITS // 4:
        raise CompileError(f"a number has more than {limits.INTEGER_BITS // 4} digits", span)
    try:
        return int(digits, radix or 1)
    except ValueError:
        raise CompileError(f"{digits} is not a number in base {radix}", span) from None
