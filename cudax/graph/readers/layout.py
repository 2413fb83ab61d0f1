"""Works out an edge list's separator, title rows, header and columns from its first rows."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from clcuda.cudax.graph.columns import choose_columns, names_both_ends, type_column
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.guesses import SAMPLE
from clcuda.cudax.graph.readers.cells import (
    BLANKS,
    PADDING,
    Row,
    is_comment,
    is_number,
    rough_number,
    rows,
)
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.text import Text

_TITLES = 20
_SEPARATORS = "\t;|,"


@dataclass
class Layout:
    sep: str
    width: int
    source: int = 0
    target: int = 1
    weight: int | None = None
    header: list[str] | None = None
    numeric_ids: bool = True
    types: int | None = None
    """The column that may give each edge's direction."""
    doubtful: Row | None = None
    """A first row that was taken for an edge, but that nothing so far tells from a header."""


def sniff(text: Text, options: Options) -> Layout:
    """The layout of the table that `text` holds; leaves `text` at the table's first edge."""
    sep = find_separator(text, options)
    sample = _sample(text.peek(), sep, options)
    table = [row for row in sample if not row.comment]
    if not table:
        return Layout(sep, 2, numeric_ids=False)
    start, header = _preamble(table, options)
    body = table[start:]
    if header is None and options.header is not False:
        header = _commented_header(sample, _usual_width(body), options)
    width = len(header) if header else max(_usual_width(body), 2)

    def is_numeric(column: int) -> bool:
        filled = [row.cells[column] for row in body if any(row.cells[column : column + 1])]
        return 2 * sum(map(is_number, filled)) >= max(len(filled), 1)

    def values(column: int) -> Array:
        return np.array([rough_number("".join(row.cells[column : column + 1])) for row in body])

    chosen = options.source, options.target, options.weight
    try:
        source, target, weight = choose_columns(
            header, width, is_numeric, values, *chosen, is_edge_list=options.format == "edgelist"
        )
    except ValueError as error:
        raise GraphFileError(str(error), table[max(start - 1, 0)].line) from None
    if body and all(re.fullmatch("[-=<>:]+", "".join(r.cells[target : target + 1])) for r in body):
        raise GraphFileError(
            f"column {target} holds arrows, not ids; choose the column with target=", body[0].line
        )
    layout = Layout(sep, width, source, target, weight, header)
    layout.numeric_ids = is_numeric(source) and is_numeric(target)
    layout.types = type_column(header or (), (source, target))
    if header is None and options.header is None and _could_be_header(body):
        layout.doubtful = body[0]
    if start:
        text.skip_to(table[start - 1].line + 1 + "".join(table[start - 1].cells).count("\n"))
    elif layout.numeric_ids:
        text.skip_to(table[0].line)
    return layout


def _sample(lines: Iterable[tuple[int, str]], sep: str, options: Options) -> list[Row]:
    found: list[Row] = []
    wanted = SAMPLE
    with contextlib.suppress(GraphFileError):  # reading the rows reports it, if `sep` is right
        for row in rows(lines, sep, options.markers):
            found.append(row)
            wanted -= not row.comment
            if not wanted:
                break
    return found


def _usual_width(table: list[Row]) -> int:
    """The commonest number of cells; of equals, the earliest that could be an edge's."""
    widths = Counter(len(row.cells) for row in table)
    return max(widths, key=lambda width: (width > 1, widths[width]), default=2)


def find_separator(text: Text, options: Options) -> str:
    """The separator that cuts the most rows into equally many cells."""
    if hint := re.match(r'"?sep=(.)"?[,;\t]*\n', text.head):  # Excel's own line
        text.skip_to(text.line + 1)
        return options.sep or hint[1]
    if options.sep:
        return options.sep
    filled = (
        (number, line)
        for number, line in text.peek()
        if line.strip(PADDING) and not is_comment(line, options.markers)
    )
    lines = list(islice(filled, SAMPLE))
    fitting: dict[str, list[Row]] = {}
    for sep in _SEPARATORS + BLANKS:
        table = _sample(lines, sep, options)
        counts = Counter(row.count for row in table if row.count > 1)
        usual = max(reversed(counts), key=counts.__getitem__, default=0)
        fitting[sep] = [row for row in table if row.count == usual]
    best = max(_SEPARATORS, key=lambda sep: len(fitting[sep]))
    # In a short file, words in a title or a decimal comma could outvote the real separator.
    spaced = [row for row in fitting[BLANKS] if not re.search("[,;|]", "".join(row.cells[:2]))]
    if not fitting[best]:
        return BLANKS
    if not spaced or spaced[-1].line < fitting[best][0].line:
        return best
    if len(spaced) > len(fitting[best]):
        return BLANKS
    numbers = [row for row in spaced if all(map(is_number, row.cells[2 * (best == ",") :]))]
    finer = spaced[0].count > fitting[best][0].count
    mixed = best != "\t" or not any(
        is_number(row.cells[-1]) and " " in row.cells[-1] for row in fitting[best] if row.count > 2
    )
    return BLANKS if finer and mixed and len(numbers) >= len(fitting[best]) else best


def _is_words(row: Row) -> bool:
    return not any(map(is_number, row.cells)) and any(map(str.isalpha, "".join(row.cells)))


def _recurs(row: Row, others: list[Row]) -> bool:
    """Whether the row's first two cells name something that another row names."""
    ids = set(row.cells[:2]) - {""}
    return any(not ids.isdisjoint(other.cells) for other in others if other.cells != row.cells)


def _could_be_title(row: Row, later: list[Row]) -> bool:
    first = next(filter(None, row.cells))
    lettered = any(map(str.isalpha, "".join(row.cells)))
    return lettered and not is_number(first) and not _recurs(row, later)


def _preamble(table: list[Row], options: Options) -> tuple[int, list[str] | None]:
    """How many rows come before the first edge, and the header if they end in one."""
    width = _usual_width(table[1:] or table)
    titles = 0
    while titles < min(len(table), _TITLES) and _could_be_title(table[titles], table[titles + 1 :]):
        titles += 1
    asked = {c.casefold() for c in (options.source, options.target) if isinstance(c, str)}
    asked |= {options.weight.casefold()} if isinstance(options.weight, str) else set()
    if options.header is not False:
        for at, row in enumerate(table[: titles + 1]):
            if asked and asked <= {cell.casefold() for cell in row.cells}:
                return at + 1, row.cells
            # Rows above it that are shaped like edges between words may well be such.
            plain = at < titles and (at < 3 or _numbers_follow(table[at + 1 :]))
            if plain and _is_words(row) and _is_usual_header(row, table[at + 1 :]):
                return at + 1, row.cells

    counts = Counter(row.count for row in table)
    start = 0
    while start < min(titles, len(table) - 1) and len(table[start].cells) != width:
        if len(table[start].cells) > width and counts[table[start].count] > len(table) / 2:
            break
        start += 1
    first, body = table[start], table[start + 1 :]
    if options.header or (options.header is None and start < titles and _heads(first, body)):
        return start + 1, first.cells
    return (start if _numbers_follow(table[start:]) else 0), None


def _is_usual_header(row: Row, body: list[Row]) -> bool:
    """Tells "source target" from a title such as "Links from people to places"."""
    spare = len(row.cells) - max((other.count for other in body), default=len(row.cells))
    return names_both_ends(row.cells) and spare <= 0 and not _longer_header_follows(row, body)


def _longer_header_follows(row: Row, body: list[Row]) -> bool:
    return bool(body) and len(body[0].cells) > len(row.cells) and names_both_ends(body[0].cells)


def _numbers_follow(body: list[Row]) -> bool:
    return 2 * sum(all(map(is_number, row.cells[:2])) for row in body) > len(body)


def _heads(first: Row, body: list[Row]) -> bool:
    """Whether `first` is words above a column of numbers."""
    numbers = Counter(at for row in body for at, cell in enumerate(row.cells) if is_number(cell))
    return _is_words(first) and any(
        2 * numbers[at] >= max(len(body), 1) for at, cell in enumerate(first.cells) if cell
    )


def _could_be_header(body: list[Row]) -> bool:
    if len(body) < 2 or not _is_words(body[0]) or _recurs(body[0], body[1:]):
        return False

    def shape(cell: str) -> str:
        return "letter" if len(cell) == 1 else re.sub("[0-9]+", "0", cell)

    return not {shape(row.cells[0]) for row in body[1:]} & set(map(shape, body[0].cells))


def _commented_header(sample: list[Row], width: int, options: Options) -> list[str] | None:
    """Column names in the last comment above the table, as SNAP and NumPy write them."""
    first = next(at for at, row in enumerate(sample) if not row.comment)
    if first == 0:
        return None
    cells = list(sample[first - 1].cells)
    cells[0] = cells[0].lstrip("".join(options.markers) + PADDING)
    cells = cells if cells[0] or len(cells) == width else cells[1:]
    return cells if len(cells) == width and names_both_ends(cells) else None
