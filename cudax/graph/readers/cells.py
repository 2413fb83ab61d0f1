"""Splits lines into cells, and reads the numbers in them."""

from __future__ import annotations

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.text import QUOTED_LINES

BLANKS = " "
PADDING = " \t\xa0\ufeff\u200b"

PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]{0,99}")
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_NUMBER_LIKE = re.compile(
    r"[+\-\u2212]?(?:[.,]?[0-9][0-9.,'\u2019 \xa0\u202f]*(?:e[+-]?[0-9]+)?|nan|inf|infinity)", re.I
)
_SPACED_GROUPS = re.compile(r"[+-]?[0-9]{1,3}(?:[ '\u2019\xa0\u202f][0-9]{3})+(?![0-9])")
_EITHER_MARK = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_REMARK = re.compile(r"[0-9+-][0-9\s,;|.eE+-]*+(?<=\s)(?=#)")


def is_number(cell: str) -> bool:
    """Whether someone, in some country, would write a number so."""
    return _NUMBER_LIKE.fullmatch(unicodedata.normalize("NFKC", cell)) is not None


def rough_number(cell: str) -> float:
    """The cell's value or NaN, before the decimal mark is known. Good for a guess, and no more."""
    plain = re.sub("[ '\u2019\xa0\u202f]", "", cell)
    if plain.count(",") > 1 or plain.count(".") > 1:
        plain = re.sub("[.,](?=[0-9]{3})", "", plain)
    plain = plain.replace(",", ".")
    return float(plain) if _DECIMAL.fullmatch(plain) else math.nan


def whole_number(cell: str) -> int | None:
    """The integer that "007", "+7", "7.0" or "7e0" spells."""
    if len(cell) > 100 or not _DECIMAL.fullmatch(cell):
        return None
    value = Decimal(cell)
    return int(value) if value.adjusted() < 100 and value == int(value) else None


def is_whole_float(cell: str) -> bool:
    """Whether this is an integer that went through a float and lost no digit: 7.0, not 1.2E+11."""
    spelled = re.fullmatch(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-][0-9]{2})?", cell)
    if not spelled or (value := whole_number(cell)) is None or abs(value) >= 2**53:
        return False
    return abs(value) < 10**5 or int(Decimal(cell).as_tuple().exponent) <= 0


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the empty cells at the end."""
    count: int  # type: ignore[assignment]
    """With them."""
    comment: bool = False


def split(line: str, sep: str) -> list[str]:
    if sep == BLANKS:
        line = line.replace("\t", " ").strip(" ")
    if '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=sep, skipinitialspace=True, strict=True))
        except csv.Error:  # blanks after a closing quote are harmless
            line = re.sub(f'" +(?={re.escape(sep)}|$)', '"', line)
            cells = next(csv.reader([line], delimiter=sep, skipinitialspace=True, strict=True))
    else:
        cells = [cell for cell in line.split(" ") if cell] if sep == BLANKS else line.split(sep)
    return [cell.strip(PADDING) for cell in cells]


def is_comment(line: str, markers: tuple[str, ...]) -> bool:
    start = line.lstrip(PADDING)
    if start.startswith('"') and start[2:3] in (" ", "%"):  # a spreadsheet quoted the comment
        start = start[1:]
    return start.startswith(markers) and not SPREADSHEET_ERROR.match(start)


def rows(lines: Iterable[tuple[int, str]], sep: str, markers: tuple[str, ...]) -> Iterator[Row]:
    """The rows that are not blank. A comment is split as if it were a row, quotes aside."""
    lines = iter(lines)
    for number, line in lines:
        if comment := is_comment(line, markers):
            line = line.replace('"', "")
        elif "#" in line and "#" in markers and (numbers := _REMARK.match(line)):
            line = numbers[0]
        try:
            cells = split(line, sep)
        except csv.Error:
            cells = _continued(line, number, lines, sep)
        count = len(cells)
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(number, cells, count, comment)


def _continued(line: str, number: int, rest: Iterator[tuple[int, str]], sep: str) -> list[str]:
    """The cells of a row in which a quoted cell runs over the end of the line."""
    joined = line
    if line.count('"') % 2:
        for _, more in islice(rest, QUOTED_LINES):
            joined += "\n" + more
            if more.count('"') % 2:
                break
    try:
        return split(joined, sep)
    except csv.Error as error:
        raise GraphFileError(f"the quotes in {shown(line)} are broken: {error}", number) from None


class WeightReader:
    """Reads a file's weights, and holds all of them to the decimal mark that the first show."""

    def __init__(self, mark: str | None, sep: str) -> None:
        self.mark = mark
        self._sep = sep

    def read(self, cells: Sequence[str], lines: Sequence[int]) -> list[float]:
        if self.mark is None:
            self._find_mark(cells, lines)
        return list(map(self._weight, cells, lines))

    def _find_mark(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        doubtful = None
        for cell, line in zip(cells, lines, strict=True):
            last = max(cell.rfind("."), cell.rfind(","))
            if last < 0 or not is_number(cell):
                continue
            if not _EITHER_MARK.fullmatch(cell):
                repeated = cell.count(cell[last]) > 1
                self.mark = ".,".replace(cell[last], "") if repeated else cell[last]
                return
            # Semicolons come from countries where 1.234 is more than a thousand.
            if cell[last] == "." and self._sep != ";":
                self.mark = "."
                if doubtful is None:
                    return
            else:
                doubtful = doubtful or (cell, line)
        if doubtful:
            raise GraphFileError(
                f"the weight {shown(doubtful[0])} could have a decimal mark or a thousands "
                "separator; give the decimal mark with decimal='.' or decimal=','",
                doubtful[1],
            )

    def _weight(self, cell: str, line: int) -> float:
        plain = cell
        if self.mark == "," or not _DECIMAL.fullmatch(cell):
            plain = self._respelled(cell, line)
        weight = float(plain)
        if not math.isfinite(weight):
            raise GraphFileError(f"the weight {shown(cell)} is too large", line)
        return weight

    def _respelled(self, cell: str, line: int) -> str:
        mark = self.mark or "."
        other = "," if mark == "." else "."
        plain = cell.replace("\u2212", "-")
        groups = re.match(f"[+-]?[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{3}})+(?![0-9])", plain)
        if groups := groups or _SPACED_GROUPS.match(plain):
            plain = re.sub("[^0-9+-]", "", groups[0]) + plain[groups.end() :]
        if other not in plain and _DECIMAL.fullmatch(plain := plain.replace(",", ".")):
            return plain
        if not cell:
            problem = "the weight is missing"
        elif cell.lower().lstrip("+-") in ("nan", "inf", "infinity"):
            problem = f"the weight is {cell}, but must be finite and not NaN"
        elif is_number(cell):
            problem = f"the weight {shown(cell)} does not fit the decimal mark {mark!r} (decimal=)"
        else:
            problem = f"the weight {shown(cell)} is not a number"
        raise GraphFileError(f"{problem}; weight=False ignores the weights", line)
