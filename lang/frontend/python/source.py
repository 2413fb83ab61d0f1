"""A Python function's syntax tree, with spans into its source."""

from __future__ import annotations

import ast
import copy
import linecache
import warnings
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.python import loaded
from clcuda.lang.frontend.python.nested import of_lambda, with_nested_functions
from clcuda.lang.source import NOWHERE, Source, Span

_NAMES = {
    "AsyncFor": "async for", "AsyncFunctionDef": "async def", "AsyncWith": "async with",
    "ClassDef": "class", "Delete": "del", "Dict": "a dict", "DictComp": "a dict comprehension",
    "FunctionDef": "a nested def with a decorator", "GeneratorExp": "this generator expression",
    "ImportFrom": "import",
    "JoinedStr": "an f-string outside print", "List": "a list", "ListComp": "a list comprehension",
    "MatMult": "the operator @", "NamedExpr": "the operator :=",
    "Set": "a set", "SetComp": "a set comprehension", "Slice": "a slice",
    "Starred": "unpacking with *", "TryStar": "try",
    "Yield": "the value of a yield", "YieldFrom": "the value of a yield",
}  # fmt: skip
_REMEDIES = {
    "Global": 'reach a global of the kernel language as globals_["name"], from cu.defglobal',
    "List": "use cu.local_array(size, type)",
    "Match": "use if and elif",
    "Slice": "pass a view from outside, or index each element",
}


class FunctionSource:
    """The definition that made `function`."""

    def __init__(self, function: FunctionType) -> None:
        if (code := loaded.counterpart(function)) is None:
            raise _edited(function.__code__)
        if code.co_name == "<lambda>":
            self._find_lambda(function, code)
            return
        try:
            lines, first_line = loaded.source_lines(function, code)
            self.text = Source(code.co_filename, "".join(lines), first_line, is_python=True)
            self._added = int(lines[0][0].isspace())
            tree: ast.stmt = ast.parse("if 1:\n" * self._added + self.text.text).body[0]
        except (OSError, SyntaxError, IndexError):
            raise _no_source(code) from None
        tree = tree.body[0] if isinstance(tree, ast.If) else tree
        if isinstance(tree, ast.AsyncFunctionDef):
            raise self.unsupported(tree)
        if not isinstance(tree, ast.FunctionDef) or tree.name != code.co_name:
            raise _no_source(code)
        # Bytecode keeps no trace of a local variable's annotation, so a change would not show.
        if loaded.was_edited(function) and any(type(x) is ast.AnnAssign for x in ast.walk(tree)):
            raise _edited(code)
        self.tree = with_nested_functions(tree)

    def _find_lambda(self, function: FunctionType, code: CodeType) -> None:
        """A line may hold several, so it is the smallest one round all of the code's positions."""
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        self.text, self._added = Source(code.co_filename, text, is_python=True), 0
        places = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if d]
        found = [
            node
            for node in _lambdas(text)
            if node.lineno == code.co_firstlineno
            and all(_start(node.body) <= start and end <= _end(node.body) for start, end in places)
        ]
        if not found or (len(found) > 1 and not places):
            raise _no_source(code)
        self.tree = with_nested_functions(of_lambda(copy.deepcopy(max(found, key=_start))))

    def within(self, definition: ast.FunctionDef) -> FunctionSource:
        """The source of a function that this one defines."""
        inner = copy.copy(self)
        inner.tree = definition
        return inner

    def span(self, node: ast.AST) -> Span:
        assert isinstance(node, ast.expr | ast.stmt | ast.arg | ast.keyword)
        start = self._offset(node.lineno, node.col_offset)
        return Span(self.text, start, self._offset(node.end_lineno, node.end_col_offset))

    def _offset(self, line: int | None, column: int | None) -> int:
        """`ast` counts columns in bytes."""
        assert line is not None and column is not None
        start = self.text.line_starts[line - 1 - self._added]
        return start + len(self.text.text[start : start + column].encode()[:column].decode())

    def error(self, message: str, node: ast.AST, hint: str = "") -> CompileError:
        return CompileError(message, self.span(node), hint)

    def unsupported(self, node: ast.AST, part: ast.AST | None = None) -> CompileError:
        """The refusal of `node`, or of the operator `part` in it."""
        kind = type(part or node).__name__
        message = f"{_NAMES.get(kind, kind.lower())} is not supported in a kernel"
        return self.error(message, node, _REMEDIES.get(kind, ""))


@lru_cache(maxsize=4)
def _lambdas(text: str) -> list[ast.Lambda]:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]
    return []


def _start(node: ast.expr) -> tuple[Any, Any]:
    return node.lineno, node.col_offset


def _end(node: ast.expr) -> tuple[Any, Any]:
    return node.end_lineno, node.end_col_offset


def _no_source(code: CodeType) -> CompileError:
    message = f"the source of {code.co_name} is not available from {code.co_filename}"
    hint = "define it in a file, in IPython or Jupyter, or in the REPL of Python 3.13 or later"
    return CompileError(message, NOWHERE, hint)


def _edited(code: CodeType) -> CompileError:
    message = f"{code.co_filename} has changed since Python loaded {code.co_name} from it"
    return CompileError(message, NOWHERE, "reload the module, or start the program again")
