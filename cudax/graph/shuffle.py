"""Applies the rules for repeated edges to an edge list that lies in pieces on Dask's workers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.base import compute, persist
from dask.delayed import delayed

from clcuda.api.arcs import count_opposites, pair_hashes, refuse_mixture
from clcuda.cudax.graph.core import Rules, assemble
from clcuda.cudax.graph.csr import Array, Edges
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.ids import VertexIds

_MOST_BRANCHES = 8  # of a piece in one round, so that there is no task for each pair of pieces

Piece = tuple[Array, Array, Array | None]  # sources and targets as positions, and any weights


def merged(pieces: Sequence[Any], vertices: Any, directed: bool | None, rules: Rules) -> list[Any]:
    """Delayed pieces in which each edge occurs once. `vertices` is delayed too."""
    pieces = persist(*_shuffled(pieces, 1))  # type: ignore[no-untyped-call]
    if directed is None and rules.duplicates is None:
        counts = compute(*[delayed(count_opposites)(x[0], x[1]) for x in pieces])  # type: ignore[no-untyped-call]
        try:
            refuse_mixture(*map(sum, zip(*counts, strict=True)))
        except ValueError as error:
            raise GraphFileError(str(error)) from None
    tasks = [delayed(_merge)(x, vertices, bool(directed), vars(rules)) for x in pieces]
    return list(persist(*tasks))  # type: ignore[no-untyped-call]


def _shuffled(pieces: Sequence[Any], divisor: int) -> list[Any]:
    """About as many pieces, of which one has all the edges between two vertices, in their order."""
    if len(pieces) == 1:
        return list(pieces)
    rounds = math.ceil(math.log(len(pieces), _MOST_BRANCHES))
    branches = max(math.ceil(len(pieces) ** (1 / rounds)), 2)
    split = [delayed(_split)(piece, divisor, branches) for piece in pieces]
    groups = [split[at : at + branches] for at in range(0, len(split), branches)]
    found = []
    for n in range(branches):
        joined = [delayed(_join)(*[each[n] for each in group]) for group in groups]
        found += _shuffled(joined, divisor * branches)
    return found


def _split(piece: Piece, divisor: int, branches: int) -> list[Piece]:
    sources, targets, weights = piece
    digits = pair_hashes(sources, targets) // divisor % branches
    chosen = (np.flatnonzero(digits == n) for n in range(branches))
    return [(sources[at], targets[at], None if weights is None else weights[at]) for at in chosen]


def _join(*pieces: Piece) -> Piece:
    sources, targets, weights = zip(*pieces, strict=True)
    joined = None if weights[0] is None else np.concatenate(weights)
    return np.concatenate(sources), np.concatenate(targets), joined


def _merge(piece: Piece, vertices: Array, directed: bool, rules: dict[str, Any]) -> Piece:
    sources, targets, weights = piece
    if weights is None and rules["duplicates"] == "sum":  # in every piece, even one with no repeat
        weights = np.ones(len(sources))
    edges = Edges([sources, targets], weights)
    try:
        csr = assemble(VertexIds(vertices.view()), edges, directed, Rules(**rules))._csr
    except ValueError as error:
        raise GraphFileError(str(error)) from None
    rows, columns = csr.rows().astype(np.int64), csr.indices.astype(np.int64)
    kept = directed | (rows <= columns)
    return rows[kept], columns[kept], None if csr.weights is None else csr.weights[kept]
