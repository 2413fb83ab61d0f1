"""Reads Pajek's networks. NetworkX's reader takes lists for weights, and arcs for edges."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.readers.cells import BLANKS, PADDING, WeightReader, is_number, shown
from clcuda.cudax.graph.readers.collector import Collector, check_promise
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.table import indices
from clcuda.cudax.graph.readers.text import Text, numbered

_START = re.compile(r"(?:\s|%.*\n)*+\*(?:network\b|vertices[ \t]+[0-9])", re.I)
_SIZES = re.compile(r"\*vertices\s+([0-9]{1,30})(?:\s+([0-9]{1,30}))?", re.I)
_VERTEX = re.compile(r'(\S+)\s*(?:"([^"]*)"|(\S*))')
_LINKS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_OF_VERTICES = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")


@dataclass
class _Network:
    count: int = -1
    first_mode: int = 0  # in a network of two modes, how many vertices the first has
    line: int = 0
    labels: dict[int, str] = field(default_factory=dict)
    links: list[tuple[str, str, str | None, bool, int]] = field(default_factory=list)
    """Each has two ends, perhaps a weight, whether it is an arc, and its line."""


def recognises(text: Text) -> bool:
    return _START.match(text.head[:4096]) is not None


def read(text: Text, options: Options, collector: Collector) -> None:
    network = _network(text)
    sources, targets, weights, are_arcs, lines = (
        map(list, zip(*network.links, strict=True)) if network.links else [[]] * 5
    )
    ends = [indices(cells, lines, network.count) for cells in (sources, targets)]
    collector.directed = any(are_arcs)
    # Among arcs, an edge stands for an arc each way.
    back = ~np.array(are_arcs, bool) & (ends[0] != ends[1]) & collector.directed
    ends = [np.concatenate([ends[side], ends[1 - side][back]]) for side in (0, 1)]
    if options.weight is not False and any(weights):
        reader = collector.weight_reader = WeightReader(options.decimal, BLANKS)
        values = np.array(reader.read([x or "1" for x in weights], lines))
        collector.add_weights(np.concatenate([values, values[back]]))
    elif options.weight:
        raise GraphFileError("the file's links have no weights")
    columns = zip((collector.sources, collector.targets), ends, strict=True)
    if network.count and len(set(network.labels.values()) - {""}) == network.count:
        names = [network.labels[number + 1] for number in range(network.count)]
        collector.add_declared(names)
        for column, numbers in columns:
            collector.add_cells(column, [names[n - 1] for n in numbers], [0] * len(numbers))
    else:
        for column, numbers in columns:
            collector.add_integers(column, numbers)
        collector.imply(network.count, network.line)


def _network(text: Text) -> _Network:
    network, section, entries = _Network(), "", 0
    for first_line, piece in text.pieces():
        for number, padded in numbered(first_line, piece):
            if not (line := padded.strip(PADDING)) or line.startswith("%"):
                continue
            cells = line.split()
            if line.startswith("*"):
                _check_matrix(network, section, entries)
                section, entries = _section(network, section, line, number), 0
            elif section == "*vertices":
                at, quoted, plain = _VERTEX.match(line).groups()  # type: ignore[union-attr]
                network.labels[int(indices([at], [number], network.count)[0])] = (
                    quoted or plain or ""
                )
            elif section in ("*arcs", "*edges") and len(cells) > 1:
                weight = cells[2] if cells[2:] and (is_number(cells[2]) or not cells[3:]) else None
                network.links.append((cells[0], cells[1], weight, section == "*arcs", number))
            elif section in ("*arcslist", "*edgeslist"):
                is_arc = section == "*arcslist"
                network.links += [(cells[0], other, None, is_arc, number) for other in cells[1:]]
            elif section == "*matrix":
                for cell in cells:
                    row, column = divmod(entries, max(network.count - network.first_mode, 1))
                    if not re.fullmatch(r"[+-]?0*[.,]?0*", cell):
                        link = str(row + 1), str(network.first_mode + column + 1), cell
                        network.links.append((*link, not network.first_mode, number))
                    entries += 1
            elif section not in _OF_VERTICES:
                raise GraphFileError(f"{shown(line)} is no vertex or link of Pajek's", number)
    _check_matrix(network, section, entries)
    if network.count < 0:
        raise GraphFileError("the line *Vertices is missing")
    return network


def _section(network: _Network, before: str, line: str, number: int) -> str:
    name = line.split()[0].lower()
    if name == "*vertices" and before in _OF_VERTICES:
        return before
    if name in ("*vertices", "*network") and network.count >= 0:
        raise GraphFileError("a second network starts here; save each in a file of its own", number)
    if sizes := _SIZES.match(line):
        check_promise(int(sizes[1]), number)
        network.count, network.first_mode, network.line = int(sizes[1]), int(sizes[2] or 0), number
    elif name not in ("*network", *_OF_VERTICES, *(_LINKS if network.count >= 0 else ())):
        raise GraphFileError(f"{shown(line)} is no section that can stand here", number)
    return name


def _check_matrix(network: _Network, section: str, entries: int) -> None:
    wanted = (network.first_mode or network.count) * (network.count - network.first_mode)
    if section == "*matrix" and entries != wanted:
        raise GraphFileError(f"the matrix has {entries:,} entries, not {wanted:,}")
