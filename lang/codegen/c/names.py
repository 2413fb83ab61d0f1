"""Distinct, valid and readable C names for the names of a program."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue contract_assert decltype default defined delete do double dynamic_cast else
    enum explicit export extern false final float for friend goto if import inline int long main
    module mutable namespace new noexcept not not_eq nullptr operator or or_eq override private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef
    typeid typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while
    xor xor_eq
"""
# Lower-case macros of NVRTC, and of the headers that nvcc includes unasked.
_MACROS = r"""
    alloca assert assert_perror cdecl errno fpclassify i386 linux math_errhandling offsetof signbit
    stderr stdin stdout strdupa strndupa toascii unix va_arg va_copy va_end va_start
    hto[bl]e\d+ [bl]e\d+toh to(ascii|lower|upper)(_l)?
    is(alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit)(_l)?
    is(canonical|eqsig|greater|greaterequal|less|lessequal|lessgreater|normal|signaling)
    is(subnormal|unordered|zero)
"""
_MACRO_PATTERN = "|".join(_MACROS.split())
_KEYWORD_SET = frozenset(_KEYWORDS.split())
_LONGEST = 64


def words(name: str) -> list[str]:
    """The runs of ASCII letters and digits in `name`, in lower case; the first is no number."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    found = re.findall("[a-z0-9]+", plain.lower()[:_LONGEST])
    return found if found and found[0][0].isalpha() else ["v", *found]


class Names:
    """The names in use. A local name is free again when its block ends.

    `reserved` is a pattern for the names that a dialect keeps, beside those that C and C++ do.
    """

    def __init__(self, reserved: str) -> None:
        self._reserved = re.compile(f"{_MACRO_PATTERN}|{reserved}")
        self._visible: set[str] = set()
        self._ever: set[str] = set()
        self._blocks: list[list[tuple[str, str, int]]] = [[]]
        self._last_number: dict[str, int] = {}

    def identifier(self, name: str) -> str:
        """Lower case with single inner underscores, which keeps clear of most macros by itself."""
        text = "_".join(words(name))
        return text + "_" if text in _KEYWORD_SET or self._reserved.fullmatch(text) else text

    def local(self, name: str) -> str:
        base = self.identifier(name)
        before = self._last_number.get(base, 1)
        text, self._last_number[base] = self._claim(base, before, self._visible)
        self._blocks[-1].append((text, base, before))
        return text

    def lasting(self, base: str) -> str:
        """A name like the valid `base` that nothing else in the file has had or will have."""
        return self._claim(base, 1, self._ever)[0]

    @contextmanager
    def block(self) -> Iterator[None]:
        self._blocks.append([])
        yield
        for text, base, number in reversed(self._blocks.pop()):
            self._visible.remove(text)
            self._last_number[base] = number

    def _claim(self, base: str, number: int, taken: set[str]) -> tuple[str, int]:
        text = base
        while text in taken:
            number += 1
            text = f"{base.rstrip('_')}_{number}"
        self._visible.add(text)
        self._ever.add(text)
        return text, number
