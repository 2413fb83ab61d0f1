"""Edges that each have a dict of attributes: chooses their weight, and reads NetworkX's lists."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from clcuda.cudax.graph.columns import choose_columns
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.guesses import SAMPLE
from clcuda.cudax.graph.readers.cells import BLANKS, PADDING, is_comment, shown
from clcuda.cudax.graph.readers.collector import Collector
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.table import doubt_lone_vertex
from clcuda.cudax.graph.readers.text import Text, numbered

_ROW = re.compile(r"(.*?)([\s,;|])(\{(?:['\"].*)?\})\s*")
_LONE = re.compile(r"\s*[^\s,;|{}]+\s*")
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")


def add_weights(
    attributes: Sequence[Mapping[Any, Any]],
    lines: Sequence[int],
    options: Options,
    collector: Collector,
) -> None:
    """The weight is chosen as a table's column is. An edge that lacks it weighs 1."""
    found = list({name: None for each in attributes for name in each if isinstance(name, str)})
    names = ["", " ", *found]

    def sample(at: int) -> Array:
        values = (_number(each[names[at]]) for each in attributes if names[at] in each)
        return np.array([x for x, _ in zip(values, range(SAMPLE), strict=False)])

    def is_numeric(at: int) -> bool:
        return not np.isnan(sample(at)).all()

    if isinstance(options.weight, str) and options.weight.casefold() not in map(
        str.casefold, found
    ):
        raise GraphFileError(f"no edge has the attribute {options.weight!r}; they have {found}")
    try:
        at = choose_columns(names, len(names), is_numeric, sample, 0, 1, options.weight)[2]
    except ValueError as error:
        raise GraphFileError(str(error)) from None
    if at is None:
        return
    weights = np.array([_number(each.get(names[at], 1)) for each in attributes])
    for bad in np.flatnonzero(~np.isfinite(weights)).tolist():
        raise GraphFileError(
            f"the {names[at]} {attributes[bad][names[at]]!r} is no finite number; "
            "weight=False ignores the weights",
            lines[bad] or None,
        )
    collector.add_weights(weights)


def _number(value: Any) -> float:
    try:
        return float(value) if isinstance(value, Real | str) else math.nan
    except (ValueError, OverflowError):
        return math.nan


def recognises(text: Text, options: Options) -> bool:
    """Whether the first row ends with a dict, as those of NetworkX's `write_edgelist` do."""
    rows = (line for _, line in text.peek() if line.strip(PADDING))
    first = next((line for line in rows if not is_comment(line, options.markers)), "")
    return _ROW.fullmatch(first) is not None


def read(text: Text, options: Options, collector: Collector) -> None:
    attributes: list[Mapping[Any, Any]] = []
    lines: list[int] = []
    last_lone = None
    for first_line, piece in text.pieces():
        start, ends = len(lines), []
        for number, line in numbered(first_line, piece):
            row = _ROW.fullmatch(line)
            is_edge = row and options.comments is None and not line.lstrip()[1:2].isspace()
            if not line.strip(PADDING) or (is_comment(line, options.markers) and not is_edge):
                continue
            if _LONE.fullmatch(line):
                last_lone = number, line
                collector.add_cells(collector.implied, [line.strip()], [number])
                continue
            sep = options.sep or (row[2] if row else BLANKS)
            cells = row[1].split(None if sep == BLANKS else sep) if row else []
            if not row or len(cells := [x.strip(PADDING) for x in cells]) != 2 or "" in cells:
                raise GraphFileError(
                    f"{shown(line)} is not two ids and a dict; if an id holds the separator, write "
                    "the file with another delimiter",
                    number,
                )
            if options.weight is not False:
                attributes.append(_attributes(row[3], number))
            ends.append(cells)
            lines.append(number)
        for side, column in enumerate((collector.sources, collector.targets)):
            collector.add_cells(column, [pair[side] for pair in ends], lines[start:])
    if last_lone and text.ends_in_a_line and last_lone[0] == text.line - 1:
        doubt_lone_vertex(last_lone[1], last_lone[0], "a row that was cut short", options)
    add_weights(attributes, lines, options, collector)


def _attributes(written: str, line: int) -> Mapping[Any, Any]:
    try:
        return dict(_literal(written))
    except (ValueError, TypeError, SyntaxError, RecursionError):
        message = f"{shown(written)} is no dict of plain values; weight=False ignores it"
        raise GraphFileError(message, line) from None


@lru_cache(1024)
def _literal(written: str) -> Any:
    return ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", written))
