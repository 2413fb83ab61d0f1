"""Reads edge lists (CSV, TSV, SNAP, KONECT), adjacency lists and lists of vertices."""

from __future__ import annotations

import re
import warnings
from dataclasses import replace
from itertools import takewhile

import numpy as np

from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers import attributes
from clcuda.cudax.graph.readers.cells import BLANKS, PADDING, is_comment, rows, shown
from clcuda.cudax.graph.readers.collector import Collector, check_promise
from clcuda.cudax.graph.readers.layout import Layout, find_separator, sniff
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.table import TableReader
from clcuda.cudax.graph.readers.text import Text, numbered

_KONECT = re.compile(r"%\s*(sym|asym|bip)\b\W*(\w*)")
_KONECT_SIZES = re.compile(r"%\s*([0-9]{1,30})\W+([0-9]{1,30})\W+([0-9]{1,30})\W*$")
_SNAP_DIRECTED = re.compile(r"#\s*(un)?directed (?:\w+ )?(graph|network)\b", re.I)
_SNAP_SIZES = re.compile(r"#\s*Nodes:\s*[0-9]+\s+Edges:\s*([0-9]{1,30})")
_VERTEX_HEADER = re.compile(r"(?:node|vertex)s?[ _]?(?:id)?|vertices|id|name", re.I)


def read(text: Text, options: Options, collector: Collector) -> None:
    stripped = ((number, line.strip(PADDING + '"')) for number, line in text.peek())
    filled = (entry for entry in stripped if entry[1])
    notes = list(takewhile(lambda entry: is_comment(entry[1], options.markers), filled))
    if notes and (konect := _KONECT.match(notes[0][1])):
        text.skip_to(notes[-1][0] + 1)
        _read_konect(text, options, collector, konect[1], konect[2], notes[1:2])
        return
    if claims := [claim for _, note in notes if (claim := _SNAP_DIRECTED.match(note))]:
        collector.directed = not all(claim[1] for claim in claims)
    if attributes.recognises(text, options):
        attributes.read(text, options, collector)
        return
    collector.layout = layout = sniff(text, options)
    TableReader(layout, options, collector, has_lone_vertices=True).read(text)
    _check_first_row(layout, collector)
    if not len(collector) and layout.header is None and not len(collector.listed):
        raise GraphFileError("the file holds no edges")
    for _, note in notes:
        if sizes := _SNAP_SIZES.match(note):
            _compare(int(sizes[1]), len(collector))


def _compare(promised: int, found: int) -> None:
    # Only a warning: people cut such files short on purpose, and leave the comment.
    if promised not in (found, found / 2):
        message = f"the file's comment promises {promised:,} edges, but it holds {found:,}"
        warnings.warn(message, stacklevel=4)


def _check_first_row(layout: Layout, collector: Collector) -> None:
    """Refuses a first row of two words that no other row mentions: it may be a header."""
    if (row := layout.doubtful) is None or len(row.cells) < layout.width:
        return
    if all(collector.uses(row.cells[at]) == 1 for at in (layout.source, layout.target)):
        message = (
            f"{shown(layout.sep.join(row.cells))} could be a header or an edge; "
            "say which with header=True or header=False"
        )
        raise GraphFileError(message, row.line)


def _read_konect(
    text: Text,
    options: Options,
    collector: Collector,
    kind: str,
    weighting: str,
    second_note: list[tuple[int, str]],
) -> None:
    line, note = second_note[0] if second_note else (0, "")
    if sizes := _KONECT_SIZES.match(note):
        check_promise(max(int(sizes[2]), int(sizes[3])), line)
    if weighting == "dynamic" and options.weight is None:
        raise GraphFileError(
            "this KONECT file lists edges that are added and removed over time; "
            "weight=False reads every edge that it mentions"
        )
    options = replace(options, format="edgelist")
    layout = sniff(text, replace(options, weight=False) if options.weight is None else options)
    if options.weight is None and layout.width > 2:  # a fourth column is a time
        layout.weight = 2
    collector.directed = kind == "asym"
    if kind == "bip":
        counts = (int(sizes[2]), int(sizes[3])) if sizes else (0, 0)
        _read_two_sides(text, layout, options, collector, counts, line)
    else:
        TableReader(layout, options, collector).read(text)
        if sizes and collector.ids != "str":
            collector.imply(max(int(sizes[2]), int(sizes[3])), line)
    if sizes:
        _compare(int(sizes[1]), len(collector))


def _read_two_sides(
    text: Text,
    layout: Layout,
    options: Options,
    collector: Collector,
    counts: tuple[int, int],
    line: int,
) -> None:
    """Both sides of a bipartite graph count from 1, so their ids get the prefixes L and R."""
    numbers = Collector("int")
    TableReader(layout, options, numbers, limit=2**31 - 1).read(text)
    collector.weights, collector.ids = numbers.weights, "str"
    for side, given, named in (
        ("L", numbers.sources, collector.sources),
        ("R", numbers.targets, collector.targets),
    ):
        distinct, which = np.unique(given.take(), return_inverse=True)
        collector.add_coded(named, [f"{side}{number}" for number in distinct.tolist()], which)
    for side, count in zip("LR", counts, strict=True):
        collector.imply(count, line, side)


def read_adjacency(text: Text, options: Options, collector: Collector) -> None:
    """Each row is a vertex and then its neighbours."""
    sep = find_separator(text, options)
    for first_line, piece in text.pieces():
        table = [
            r for r in rows(numbered(first_line, piece), sep, options.markers) if not r.comment
        ]
        for row in table:
            if "" in row.cells:
                raise GraphFileError("an id is missing", row.line)
        lines = [row.line for row in table for _ in row.cells[1:]]
        heads = [row.cells[0].removesuffix(":") or ":" for row in table]
        sources = [head for head, row in zip(heads, table, strict=True) for _ in row.cells[1:]]
        collector.add_cells(collector.implied, heads, [row.line for row in table])
        collector.add_cells(collector.sources, sources, lines)
        collector.add_cells(collector.targets, [c for row in table for c in row.cells[1:]], lines)
    if not len(collector.implied) and not len(collector.listed):
        raise GraphFileError("the file holds no vertices")


def read_vertices(text: Text, options: Options, collector: Collector) -> None:
    """One id a line, under an optional header."""
    for first_line, piece in text.pieces():
        found = rows(numbered(first_line, piece), options.sep or "\t", options.markers)
        table = [row for row in found if not row.comment]
        if first_line == 1 and table and _VERTEX_HEADER.fullmatch(table[0].cells[0]):
            del table[0]
        for row in table:
            numbers = re.fullmatch("[0-9]+[ ,;].*", row.cells[0]) and options.sep in (None, BLANKS)
            if len(row.cells) > 1 or numbers:
                raise GraphFileError("a list of vertices has one id on each line", row.line)
        collector.add_cells(collector.listed, [r.cells[0] for r in table], [r.line for r in table])
