"""A Python function's syntax tree, with spans into its source."""

from __future__ import annotations

import ast
from types import CodeType, FunctionType

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.python import loaded
from clcuda.lang.source import NOWHERE, Source, Span

_NAMES = {
    "AsyncFor": "async for", "AsyncFunctionDef": "async def", "AsyncWith": "async with",
    "ClassDef": "class", "Delete": "del", "Dict": "a dict", "DictComp": "a dict comprehension",
    "FunctionDef": "a nested def", "GeneratorExp": "this generator expression",
    "ImportFrom": "import", "In": "`in`", "Is": "`is`", "IsNot": "`is not`",
    "JoinedStr": "an f-string outside print", "List": "a list", "ListComp": "a list comprehension",
    "MatMult": "the operator @", "NamedExpr": "the operator :=", "NotIn": "`not in`",
    "Set": "a set", "SetComp": "a set comprehension", "Slice": "a slice",
    "Starred": "unpacking with *", "TryStar": "try", "Tuple": "a tuple as a value",
    "YieldFrom": "yield from",
}  # fmt: skip
_REMEDIES = {
    "Raise": "use assert",
    "Global": 'reach a global of the kernel language as globals_["name"], from cu.defglobal',
    "List": "use cu.local_array(size, type)",
    "Match": "use if and elif",
    "Slice": "pass a view from outside, or index each element",
    "Tuple": "use a struct or a vector",
}


class FunctionSource:
    """The definition that made `function`."""

    def __init__(self, function: FunctionType) -> None:
        if function.__code__.co_name == "<lambda>":
            raise CompileError("a lambda cannot be a kernel", NOWHERE, "write it with def")
        if (code := loaded.counterpart(function)) is None:
            raise _edited(function.__code__)
        try:
            lines, first_line = loaded.source_lines(function, code)
            self.text = Source(code.co_filename, "".join(lines), first_line)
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
        self.tree = tree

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


def _no_source(code: CodeType) -> CompileError:
    message = f"the source of {code.co_name} is not available from {code.co_filename}"
    hint = "define it in a file, in IPython or Jupyter, or in the REPL of Python 3.13 or later"
    return CompileError(message, NOWHERE, hint)


def _edited(code: CodeType) -> CompileError:
    message = f"{code.co_filename} has changed since Python loaded {code.co_name} from it"
    return CompileError(message, NOWHERE, "reload the module, or start the program again")
