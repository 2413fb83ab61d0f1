"""Reads the DIMACS challenges' files of arcs (shortest paths, flows) and of edges (colouring)."""

from __future__ import annotations

import re
from dataclasses import replace

from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.cells import BLANKS, rows
from clcuda.cudax.graph.readers.collector import Collector, check_promise
from clcuda.cudax.graph.readers.layout import Layout
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.table import TableReader
from clcuda.cudax.graph.readers.text import Text

_PROBLEM = re.compile(r"\s*p\s+([a-z]+)\s+([0-9]{1,30})\s+([0-9]{1,30})\s*")
_FLOW_COLUMNS = {"low": 3, "capacity": 4, "cost": 5}


def _problem(text: Text) -> tuple[int, re.Match[str]] | None:
    for number, line in text.peek():
        if found := _PROBLEM.fullmatch(line):
            return number, found
        if line.strip() and not line.lstrip().startswith("c"):
            break
    return None


def recognises(text: Text) -> bool:
    return _problem(text) is not None


def read(text: Text, options: Options, collector: Collector) -> None:
    if (problem := _problem(text)) is None:
        raise GraphFileError("a DIMACS file starts with a line such as 'p sp 5 7'", text.line)
    line, (kind, count, promised) = problem[0], problem[1].groups()
    if kind == "cnf":
        raise GraphFileError("this is a DIMACS formula, not a graph", line)
    check_promise(int(count), line)
    text.skip_to(line + 1)
    options = replace(options, comments="c n")  # an n describes a vertex
    first = next((x for x in rows(text.peek(), BLANKS, options.markers) if not x.comment), None)
    width = max(len(first.cells), 3) if first else 3
    layout = Layout(BLANKS, width, 1, 2, _weight_column(width, options, line), types=0)
    TableReader(layout, options, collector, limit=int(count)).read(text)
    letters, collector.types = collector.types, set()
    if len(letters) > 1 or not letters <= {"a", "e"}:
        raise GraphFileError(
            f"the lines start with {sorted(letters)}, not all with a or all with e"
        )
    collector.directed = "a" in letters
    # Writers disagree on whether an edge that is listed from both ends counts twice.
    if int(promised) not in (
        len(collector),
        *[2 * len(collector), len(collector) / 2] * ("e" in letters),
    ):
        message = (
            f"the header promises {int(promised):,} edges, but the file holds {len(collector):,}"
        )
        raise GraphFileError(message, line)
    collector.imply(int(count), line)


def _weight_column(width: int, options: Options, line: int) -> int | None:
    if options.weight is False or (width == 3 and not options.weight):
        return None
    if width == 3:
        raise GraphFileError("the file's edges have no weights", line)
    if width == 4:
        return 3
    if width != 6 or options.weight not in _FLOW_COLUMNS:
        raise GraphFileError(
            "each arc has several numbers; choose with weight='capacity', 'cost' or False",
            line,
        )
    return _FLOW_COLUMNS[str(options.weight)]
