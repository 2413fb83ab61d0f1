"""Finds a function's source as Python loaded it, though its file may have been edited since."""

from __future__ import annotations

import inspect
import linecache
import os
import struct
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType

_STARTED = time.time()


def counterpart(function: FunctionType) -> CodeType | None:
    """Code that does what `function` does, placed where its file now has it, if the file does."""
    code = function.__code__
    has_no_time = linecache.cache.get(code.co_filename, ())[1:2] == (None,)
    if has_no_time or not os.path.isfile(code.co_filename):
        return code  # a notebook's cell, which stays as it was run
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    named = [x for x in _compiled(text, code.co_filename) if x.co_qualname == code.co_qualname]
    if same := [x for x in named if _meaning(x) == _meaning(code)]:
        return min(same, key=lambda x: abs(x.co_firstlineno - code.co_firstlineno))
    # Another loader, such as pytest's, may have rewritten the code of a file that nobody edited.
    is_suspect = _is_recent(code.co_filename) or (_is_plain(function) and _differs(function, True))
    return None if is_suspect else code


def source_lines(function: FunctionType, code: CodeType) -> tuple[list[str], int]:
    """The lines of the function's `counterpart`, and the number of the first. Raises OSError."""
    # The REPL of Python 3.13 gives its lines only for a function, not for its code.
    bare = FunctionType(code, function.__globals__, closure=function.__closure__)
    with suppress(OSError):
        return inspect.getsourcelines(bare)
    for text in _magic_cells():
        for found in _compiled(text, code.co_filename):
            if found.co_qualname == code.co_qualname and _meaning(found) == _meaning(code):
                lines = text.splitlines(keepends=True)[found.co_firstlineno - 1 :]
                return inspect.getblock(lines), found.co_firstlineno
    raise OSError


def _magic_cells() -> Iterator[str]:
    """The Python of each cell of IPython that opens with a magic such as `%%time`, newest first."""
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        for cell in reversed(shell.history_manager.input_hist_raw):
            body = cell
            while body.lstrip().startswith("%%"):
                body = body.lstrip().partition("\n")[2]
            if body is not cell:
                yield shell.transform_cell(body)


def was_edited(function: FunctionType) -> bool:
    """Whether the function's file is known to have changed, anywhere, since it was loaded."""
    if not _is_plain(function) or not _is_recent(function.__code__.co_filename):
        return False
    return _differs(function, function.__globals__.get("__name__") == "__main__")


def _is_plain(function: FunctionType) -> bool:
    """Whether Python's own loader made the function from its file."""
    loader = function.__globals__.get("__loader__")
    return type(loader) is SourceFileLoader and loader.path == function.__code__.co_filename


def _differs(function: FunctionType, if_unknown: bool) -> bool:
    """Whether the file has another time or size than its module's `.pyc` recorded."""
    path = getattr(function.__globals__.get("__spec__"), "cached", None) or ""
    with suppress(OSError, struct.error), open(path, "rb") as cached:
        _, is_hashed, *stamp = struct.unpack("<4I", cached.read(16))
        if not is_hashed:
            now = os.stat(function.__code__.co_filename)
            return stamp != [int(now.st_mtime) % (1 << 32), now.st_size]
    return if_unknown


def _is_recent(filename: str) -> bool:
    return os.path.isfile(filename) and os.path.getmtime(filename) > _STARTED


@lru_cache(maxsize=8)
def _compiled(text: str, filename: str) -> list[CodeType]:
    """The whole file, since what surrounds a function affects its bytecode."""
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return list(_nested(compile(text, filename, "exec", dont_inherit=True)))
    return []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _nested(inner)


def _meaning(code: CodeType) -> object:
    constants = [_meaning(x) if inspect.iscode(x) else _spelled(x) for x in code.co_consts]
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_argcount
    return code.co_code, constants, names


def _spelled(constant: object) -> object:
    """Unlike the constant itself, this tells 1 from 1.0, and a NaN equals a NaN."""
    return constant if isinstance(constant, frozenset) or type(constant) is int else repr(constant)
