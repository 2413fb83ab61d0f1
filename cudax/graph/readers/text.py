"""Turns a file, however it is compressed and encoded, into numbered pieces of whole lines."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.foreign import refuse_bytes
from clcuda.driver_api.text import encoding_of

PIECE = 2**22
QUOTED_LINES = 100
_SAMPLE = 4096  # the bytes that tell the kind of file and its encoding

_UNPACKERS: list[tuple[bytes, Callable[[Any], Any]]] = [
    (rb"\x1f\x8b", gzip.open),
    (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open),
    (rb"\xfd7zXZ\x00", lzma.open),
]
_UNREADABLE = re.compile("[\0\ud800-\udfff]")


class _Counted(io.RawIOBase):
    """A file that reports how far it has been read."""

    def __init__(self, file: io.BufferedReader, report: Callable[[int, int], object]) -> None:
        self._file, self._report = file, report
        self._done, self._size = 0, os.fstat(file.fileno()).st_size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        self._done += count
        self._report(min(self._done, self._size or self._done), self._size)
        return count


@contextmanager
def open_bytes(
    path: Path, progress: Callable[[int, int], object] | None
) -> Iterator[io.BufferedReader]:
    """The file's unpacked bytes. A `GraphFileError` raised meanwhile is given the file's name."""
    with path.open("rb") as file:
        counted: Any = _Counted(file, progress or (lambda done, size: None))
        stream = io.BufferedReader(counted, 2**20)
        packed = False
        try:
            try:
                for magic, unpack in _UNPACKERS:
                    if re.match(magic, stream.peek(16)):
                        stream, packed = io.BufferedReader(unpack(stream), 2**20), True
                yield stream
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                if not packed or getattr(error, "errno", None):
                    raise
                raise GraphFileError(f"the compressed data is damaged: {error}") from None
        except GraphFileError as error:
            error.path = str(path)
            raise


class Text:
    """A text read once. `head` is the next piece, and `line` the number of its first line."""

    def __init__(self, stream: io.BufferedReader, encoding: str | None) -> None:
        if not encoding:
            refuse_bytes(start := stream.peek(_SAMPLE)[:_SAMPLE])
            encoding = encoding_of(start)
        self._encoding = encoding
        try:
            self._file = io.TextIOWrapper(stream, self._encoding, errors="surrogateescape")
        except LookupError:
            raise ValueError(f"encoding {encoding!r} is unknown") from None
        self.line = 1
        self.ends_in_a_line = False  # as a file does that was cut short
        self.head = self._read(1).removeprefix("\ufeff")

    def _read(self, line: int) -> str:
        advice = f"is not {self._encoding} text; name the file's encoding, as in encoding='cp1252'"
        try:
            piece = self._file.read(PIECE) + self._file.readline()
            if '"' in piece and piece.count('"') % 2:  # keep a quoted line break in one piece
                for _ in range(QUOTED_LINES):
                    piece += (more := self._file.readline())
                    if more.count('"') % 2:
                        break
        except UnicodeError:
            raise GraphFileError(f"this {advice}") from None
        if ("\0" in piece or not piece.isascii()) and (bad := _UNREADABLE.search(piece)):
            advice = "holds a NUL, so it " * (bad[0] == "\0") + advice
            raise GraphFileError(f"this line {advice}", line + piece.count("\n", 0, bad.start()))
        if len(piece) < PIECE:
            piece = piece.removesuffix("\x1a")  # how DOS programs end a file
        self.ends_in_a_line |= bool(piece) and not piece.endswith("\n")
        return piece if not piece or piece.endswith("\n") else piece + "\n"

    def peek(self) -> Iterator[tuple[int, str]]:
        """The next piece's numbered lines, which stay unread."""
        start, line = 0, self.line
        while (stop := self.head.find("\n", start)) >= 0:
            yield line, self.head[start:stop]
            start, line = stop + 1, line + 1

    def skip_to(self, line: int) -> None:
        while self.line < line and self.head:
            *skipped, rest = self.head.split("\n", min(line - self.line, len(self.head)))
            self.line += len(skipped)
            self.head = rest or self._read(self.line)

    def pieces(self) -> Iterator[tuple[int, str]]:
        """All that is left, as pieces, each with the number of its first line."""
        while self.head:
            yield self.line, self.head
            self.line += self.head.count("\n")
            self.head = self._read(self.line)


def numbered(first_line: int, piece: str) -> Iterator[tuple[int, str]]:
    return enumerate(piece[:-1].split("\n"), first_line)
