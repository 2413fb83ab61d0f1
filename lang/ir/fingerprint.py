"""A digest of everything that the code emitted for a program depends on."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from hashlib import sha256

from clcuda.lang.ir import nodes as ir
from clcuda.lang.source import Span


def fingerprint(program: ir.Program) -> str:
    """Equal for programs that differ only in the identity of their nodes and of their gensyms."""
    words = [_compiler_stamp()]
    numbers: dict[ir.Node, int] = {}
    texts: dict[int, tuple[object, str]] = {}
    pending: list[object] = [program]
    while pending:
        item = pending.pop()
        if isinstance(item, ir.Node):
            if item in numbers:
                words.append(f"@{numbers[item]}")
            else:
                numbers[item] = len(numbers)
                words.append(type(item).__name__)
                pending += vars(item).values()
        elif isinstance(item, tuple | list):
            words.append(f"({len(item)}")
            pending += item
        elif isinstance(item, Span):
            calls = [link.call for link in item.expansions()[-1:]]
            words += [f"{span.source.name!r}:{span.line}" for span in (item, *calls)]
        elif isinstance(item, frozenset):
            pending.append(sorted(item))
        elif isinstance(item, Mapping):
            pending.append(list(item.items()))
        else:
            # The same few types recur, and a struct's text is long.
            if id(item) not in texts:
                texts[id(item)] = item, repr(item)
            words.append(texts[id(item)][1])
    return sha256("\0".join(words).encode("utf-8", "backslashreplace")).hexdigest()


@cache
def _compiler_stamp() -> str:
    """Changes with any of the compiler's own files."""
    root, stamps = os.path.dirname(os.path.dirname(__file__)), []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for name in names:
            if name.endswith((".py", ".lisp", ".cuh", ".h", ".ll")):
                status = os.stat(path := os.path.join(folder, name))
                stamps.append(f"{path[len(root) :]} {status.st_size} {status.st_mtime_ns}")
    return "\n".join(sorted(stamps))
