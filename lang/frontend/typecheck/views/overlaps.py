"""Settles the slice assignments between arrays that may turn out to be the same memory."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import product

from clcuda.lang.analysis.alias import PointsTo
from clcuda.lang.frontend.typecheck.context import MustStore, Overlap
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import with_entry
from clcuda.lang.source import Span


def settle_overlaps(
    program: ir.Program, overlaps: Sequence[Overlap], stored: Container[Span]
) -> ir.Program:
    """Within one array, the value is copied first. A launch checks the entry's arguments."""
    points_to, apart = PointsTo(program), dict[tuple[ir.Var, ir.Var], bool]()
    for target, source, is_aligned, span in overlaps:
        pairs = product(points_to.targets_of({target}), points_to.targets_of({source}))
        for written, read in pairs if span not in stored else ():
            if written == read and not is_aligned:
                raise MustStore(span)
            if written != read and written.is_argument and read.is_argument:
                key = written.var, read.var
                apart[key] = apart.get(key, True) and is_aligned
    if not apart:
        return program
    position = program.entry.params.index
    keys = sorted(apart, key=lambda pair: [*map(position, pair)])
    items = tuple([item for key in keys for item in (*key, int(apart[key]))])
    return with_entry(program, declarations={**program.entry.declarations, ir.APART: items})
