"""Reads METIS files, in which line i lists the neighbours of vertex i, from 1."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.cells import BLANKS, PADDING, WeightReader, is_comment, shown
from clcuda.cudax.graph.readers.collector import Collector, Growing, check_promise
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.table import indices
from clcuda.cudax.graph.readers.text import Text, numbered

_HEADER = re.compile(r"([0-9]{1,30}) ([0-9]{1,30})(?: ([01]{1,3})(?: ([0-9]{1,6}))?)?")
_MARKERS = ("%", "#")
_OTHERWISE = "if this is no METIS file, pass format='edgelist'"


@dataclass
class _Header:
    line: int
    vertices: int
    edges: int
    weighted: bool
    skipped: int
    """How many numbers at the start of each line describe the vertex itself."""


def _header(text: Text) -> _Header:
    for number, line in text.peek():
        if not line.strip(PADDING) or is_comment(line, _MARKERS):
            continue
        if not (found := _HEADER.fullmatch(" ".join(line.split()))):
            message = f"{shown(line)} is not 'vertices edges [format [weights]]'; {_OTHERWISE}"
            raise GraphFileError(message, number)
        check_promise(int(found[1]), number)
        sized, heavy, weighted = (digit == "1" for digit in (found[3] or "").zfill(3))
        text.skip_to(number + 1)
        skipped = sized + heavy * max(int(found[4] or 1), 1)
        return _Header(number, int(found[1]), int(found[2]), weighted, skipped)
    raise GraphFileError("the file holds no METIS header")


def read(text: Text, options: Options, collector: Collector) -> None:
    header = _header(text)
    if not header.weighted and options.weight not in (None, False):
        raise GraphFileError("the header says that the edges have no weights", header.line)
    reader = collector.weight_reader = WeightReader(options.decimal, BLANKS)
    balance = _Balance()
    vertex_lines = Growing(np.int32)
    for first_line, piece in text.pieces():
        cells: list[str] = []
        lines: list[int] = []
        degrees = []
        for number, line in numbered(first_line, piece):
            if is_comment(line, _MARKERS):
                continue
            row = line.split()
            if len(vertex_lines) + len(lines) < header.vertices:
                lines.append(number)
                degrees.append(_degree(row, header, number))
                cells += row[header.skipped :]
            elif row:
                raise GraphFileError(
                    f"the header promises {header.vertices:,} vertices, but this is one more "
                    f"(a blank line is a vertex with no edges); {_OTHERWISE}",
                    number,
                )
        counts = np.array(degrees, np.int64)
        sources = np.repeat(np.arange(len(lines)) + len(vertex_lines) + 1, counts)
        cell_lines = np.repeat(lines, counts).tolist()
        vertex_lines.extend(np.array(lines, np.int64))
        targets = indices(cells[:: 1 + header.weighted], cell_lines, header.vertices)
        weights = np.array(reader.read(cells[1::2], cell_lines)) if header.weighted else None
        balance.add(sources, targets, weights)
        upper = sources <= targets
        collector.add_integers(collector.sources, sources[upper])
        collector.add_integers(collector.targets, targets[upper])
        if weights is not None and options.weight is not False:
            collector.add_weights(weights[upper])
    _check_totals(header, vertex_lines.take(), balance, len(collector))
    collector.mirror, collector.directed = 1, False
    collector.imply(header.vertices, header.line)


def _degree(row: list[str], header: _Header, line: int) -> int:
    degree, odd = divmod(len(row) - header.skipped, 1 + header.weighted)
    if degree < 0:
        raise GraphFileError(f"expected {header.skipped} vertex weights or sizes first", line)
    if odd:
        raise GraphFileError("the last neighbour has no weight", line)
    return degree


class _Balance:
    """Checks in constant memory that each edge is listed at both its ends, by summing hashes."""

    def __init__(self) -> None:
        self.difference = 0

    def add(self, sources: Array, targets: Array, weights: Array | None) -> None:
        pairs = np.minimum(sources, targets) << 32 | np.maximum(sources, targets)
        hashes = _mixed(pairs.astype(np.uint64))
        if weights is not None:
            hashes = _mixed(hashes ^ (weights + 0.0).view(np.uint64))
        upper, lower = (int(hashes[side].sum()) for side in (sources < targets, sources > targets))
        self.difference = (self.difference + upper - lower) % 2**64


def _mixed(values: Array) -> Array:
    for _ in range(3):
        values = (values ^ values >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return values


def _check_totals(header: _Header, vertex_lines: Array, balance: _Balance, edges: int) -> None:
    # An editor may have dropped the newline of a last, empty line.
    if len(vertex_lines) < header.vertices - 1:
        problem = f"promises {header.vertices:,} vertices, but the file has {len(vertex_lines):,}"
    elif balance.difference:
        problem = (
            "is METIS's, but some edge is not listed alike at both its ends "
            "(a blank line is a vertex with no edges)"
        )
    elif edges != header.edges:
        problem = f"promises {header.edges:,} edges, but the file has {edges:,}"
    else:
        return
    raise GraphFileError(f"the header {problem}; {_OTHERWISE}", header.line)
