"""Find included files, and remember every path looked at so that a cached result can be checked."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clcuda.driver_api.bindgen import target
from clcuda.driver_api.bindgen.builtin_headers import COMPILER_HEADERS, FALLBACK_HEADERS, Text
from clcuda.driver_api.bindgen.errors import BindError
from clcuda.driver_api.bindgen.tokens import Line, Source, logical_lines
from clcuda.driver_api.text import encoding_of


@dataclass(frozen=True)
class Header:
    source: Source
    identity: str  # the same however the file was reached
    lines: list[Line]
    place: int  # where in the search order it was found, for #include_next
    unknown: str = ""  # a pattern for the macros that a built-in header may lack


class Finder:
    def __init__(self, include_dirs: Sequence[str], texts: Mapping[str, str]) -> None:
        self._places: list[str | Mapping[str, Text]] = [*include_dirs, COMPILER_HEADERS]
        self._first_system = len(include_dirs)
        self._texts = {name: Text(text) for name, text in texts.items()}
        self._places += [*target.system_include_dirs(), self._texts, FALLBACK_HEADERS]
        self._lines: dict[str, list[Line]] = {}
        self.digests: dict[str, str | None] = {}

    def named(self, name: str) -> Header:
        """Find a header that the user asked for: by its path, else as an include."""
        header = self._read(name, True, -1) or self.find(name, None, quoted=False)
        if header is None:
            problem = "is a folder" if os.path.isdir(name) else "was not found"
            raise BindError(f"the header {name} {problem}; searched {self.searched(os.getcwd())}")
        folder = os.path.dirname(os.path.abspath(header.source.path))
        if header.place < 0 and folder not in self._places:
            self._places.append(folder)
        return header

    def find(
        self, name: str, includer: Header | None, quoted: bool, after: bool = False
    ) -> Header | None:
        own = includer is None or includer.source.own
        if includer and quoted and not after:
            beside = os.path.join(os.path.dirname(includer.source.path), name)
            if header := self._read(beside, own, includer.place):
                return header
        for index in range(includer.place + 1 if includer and after else 0, len(self._places)):
            place = self._places[index]
            if isinstance(place, str):
                libc = includer is not None and target.is_libc_header(name)
                libc = libc and (
                    index >= self._first_system or place in target.system_include_dirs()
                )
                if header := self._read(os.path.join(place, name), own and not libc, index):
                    return header
            elif name in place:
                label = f"<{name}>"
                lines = logical_lines(place[name].text, label)
                source = Source(label, own and place is self._texts)
                return Header(source, f"{label}{index}", lines, index, place[name].unknown)
        return None

    def searched(self, first: str | None) -> str:
        folders = [first, *(place for place in self._places if isinstance(place, str))]
        return ", ".join(dict.fromkeys(folder for folder in folders if folder))

    def _read(self, path: str, own: bool, place: int) -> Header | None:
        path = os.path.join(os.getcwd(), path)
        if path not in self.digests:
            try:
                data = _contents(path)
            except OSError as error:
                raise BindError(f"{path} cannot be read: {error.strerror}") from None
            self.digests[path] = _digest(data)
            if data is not None:
                self._lines[path] = logical_lines(_text(data), path)
        if path not in self._lines:
            return None
        return Header(Source(path, own), os.path.realpath(path), self._lines[path], place)


def unchanged(digests: Mapping[str, str | None]) -> bool:
    """Say whether each file is as it was, and each file that was absent still is."""
    try:
        return all(_digest(_contents(path)) == digest for path, digest in digests.items())
    except OSError:
        return False


def looks_like_cpp(name: str) -> bool:
    return re.fullmatch(r"\w+|.*\.(hpp|hxx|hh|cuh)", name) is not None


def _contents(path: str) -> bytes | None:
    if not os.path.isfile(path):  # a pipe or a device could be read for ever
        return None
    with open(path, "rb") as file:
        return file.read()


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _text(data: bytes) -> str:
    encoding = encoding_of(data)
    # Bytes that are not UTF-8 survive, so a string constant keeps its exact value.
    return data.decode(encoding, "surrogateescape" if "utf-8" in encoding else "replace")
