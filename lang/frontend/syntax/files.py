"""Source files: from bytes in any usual encoding to text."""

from __future__ import annotations

import codecs
import os

from clcuda.lang.source import Source

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_source(path: str | os.PathLike[str]) -> Source:
    """The file at `path`, with every kind of line ending made a newline."""
    with open(path, "rb") as file:
        text = _decode(file.read())
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return Source(os.fspath(path), text.lstrip("\ufeff").rstrip("\x1a"))


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    # Source starts with an ASCII character, so a zero byte there tells UTF-16 without a mark.
    if len(data) > 1 and data[:2].count(0) == 1:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    return "".join(_decode_line(line) for line in lines)


def _decode_line(line: bytes) -> str:
    """Line by line, so that one Latin-1 comment does not garble the UTF-8 around it."""
    try:
        return line.decode("utf-8")
    except UnicodeDecodeError:
        return line.decode("latin-1")
