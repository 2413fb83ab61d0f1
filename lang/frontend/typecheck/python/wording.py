"""Rewords an error about a kernel that was written in Python, which the checker saw as Lisp."""

from __future__ import annotations

import re
from collections.abc import Callable

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.names import is_built_in
from clcuda.lang.ir.types import SCALARS

_DTYPES = {scalar.name: scalar.dtype for scalar in SCALARS}
_OPERATORS = {
    "logand": "&", "logior": "|", "logxor": "^", "xor": "^", "lognot": "~", "=": "==", "/=": "!=",
    "mod": "%", "%floor-quotient": "//", "%true-divide": "/", "expt": "**",
}  # fmt: skip
_TYPES = r"\((?:[^()]|\([^()]*\))*\)"  # as in "((array float 1) int)"
_MOST_SIGNATURES = 8
_Change = str | Callable[[re.Match[str]], str]


def _listed(types: str) -> str:
    return f"({', '.join(re.findall(r'[^ ()]+|' + _TYPES, types[1:-1]))})"


def _signatures(match: re.Match[str]) -> str:
    found = re.findall(_TYPES, match[1])
    more = ", and so on" * (len(found) > _MOST_SIGNATURES)
    return f"it takes {', '.join(map(_listed, found[:_MOST_SIGNATURES]))}{more}"


# In order. Each is tried on the message, and on each line of the hint.
_CHANGES: list[tuple[str, _Change]] = [
    (r"^(\S+) has no form for", lambda m: f"{_OPERATORS.get(m[1], m[1])} has no form for"),
    (rf"(?<=has no form for ){_TYPES}", lambda m: _listed(m[0])),
    (rf"^it takes (?![^(]*\([^)]*, )((?:{_TYPES}(?:, )?)+)(; write.*)?$", _signatures),
    (r"^\(.* is not a place$", "this is no variable, element or field"),
    (r"^a place is a variable.*", ""),
    (r"^aref needs an array or a pointer, not (.*)", r"\1 cannot be indexed"),
    (r"^%g cannot print", "a kernel cannot print"),
    (r"^use %d for an integer.*", "print its elements one by one"),
    (r"^write t, nil or", "write True, False or"),
    (r"^compare it: .*", "compare it with zero, or write bool(...)"),
    (r", \(floor \.\.\.\) or \(round \.\.\.\)", ", math.floor(...) or round(...)"),
    (r"^write \((\w+)((?: x)+)\)$", lambda m: f"write cu.{m[1]}({', '.join(m[2].split())})"),
    (r"^end it with \(return value\).*", "end it with a return statement"),
    (r"^pass \(pointer place\)", "pass cu.pointer(x[i])"),
    (r"write \(pointer \(aref array index\)\)", "give it an element, such as x[i]"),
    (r"\(aref pointer index\)", "p[i]"),
    (r"^index it with aref", "index it"),
    (r"write \(aref (\S+) \.\.\.\)", r"write \1[...]"),
    (r"^assign its elements: .*", "assign its elements, as in a[:] = value"),
    (r"^\(continue\) ends one pass.*", "continue ends one pass"),
    (r"use \(preduce \+ .*", "update it with +=, min or max"),
    (r"^preduce cannot stand", "a generator over cu.prange cannot stand"),
    (r"make this one serial with dotimes", "use range for this one"),
    (r"\b(pfor or preduce|a pfor)\b", "a parallel loop"),
    (r"\bor use preduce", "or accumulate with +="),
    (r"allow-races \(allow_races in Python\)|allow-races", "allow_races"),
    (r"\(([\w-]+) \.\.\.\)", r"cu.\1(...)"),
    (r"\(array (\S+) ([0-9])\)", r"Array[\1, \2]"),
    (r"\b(vector|matrix)-(\w+(-[0-9]+)+)", lambda m: f"{m[1].title()}[{m[2].replace('-', ', ')}]"),
    (r"\b([a-z][\w-]*)\*(?![\w*])", r"Pointer[\1]"),
    (rf"(?<![\w/-])(?<!\w\w\w\.)({'|'.join(_DTYPES)})\b(?![-/.]\w)", lambda m: _DTYPES[m[1]]),
    (r"\brandom-(state|stream)\b", "Random"),
    (r"^write cu.floor.*", "write int(...) or math.floor(...)"),
    (r"\ba (int|Array)", r"an \1"),
]  # fmt: skip


def in_python_terms(error: CompileError) -> CompileError:
    source = error.span.source.text

    def spelt(match: re.Match[str]) -> str:
        name = match[0].replace("-", "_")
        return name if name in source or is_built_in(match[0]) else match[0]

    def reworded(line: str) -> str:
        if line.startswith(" "):  # it quotes the source
            return line
        for pattern, change in _CHANGES:
            line = re.sub(pattern, change, line)
        return re.sub(r"(?<![\w/.-])\w+(-\w+)+(?![\w/-]|\.\w)|(?<=cu\.)[\w-]+", spelt, line)

    lines = [reworded(line) for line in error.hint.splitlines()]
    lines = [line for line in lines if line and not re.match(r"write \(", line)]
    return CompileError(reworded(error.message), error.span, "\n".join(dict.fromkeys(lines)))
