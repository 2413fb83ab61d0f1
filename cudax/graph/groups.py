"""Results that hold many vertices in each item: groups, walks and samples."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, overload

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.results import VertexValues
from clcuda.cudax.graph.tables import Columns, Tabular


class Partition(VertexValues):
    """A label for each vertex. Vertices with one label form a group."""

    def __init__(
        self,
        graph: Graph,
        members: Array,
        engine: str,
        by_id: bool = False,
        name: str = "community",
    ) -> None:
        """Each group is named by a position: with `by_id` any, else that of its first vertex."""
        if by_id:
            self._numbers = _numbered(first_of_each(members))
            super().__init__(graph, graph.vertices[members], engine, name)
        else:
            self._numbers = _numbered(members)
            super().__init__(graph, self._numbers, engine, name)

    def sizes(self) -> Array:
        """How many vertices each group has, in the order of the groups' first vertices."""
        return np.bincount(self._numbers)

    def groups(self) -> list[set[Any]]:
        """Each group's ids, in the order of the groups' first vertices."""
        ids = self.vertices[self._numbers.argsort(kind="stable")].tolist()
        ends = self.sizes().cumsum().tolist()
        return [set(ids[start:stop]) for start, stop in pairwise([0, *ends])]


def first_of_each(labels: Array) -> Array:
    """For each position, the first that has the same label. Labels are less than their count."""
    firsts = np.full(len(labels), len(labels), np.int32)
    np.minimum.at(firsts, labels, np.arange(len(labels), dtype=np.int32))
    return firsts.take(labels)


def _numbered(firsts: Array) -> Array:
    roots = np.flatnonzero(firsts == np.arange(len(firsts), dtype=np.int32))
    numbers = np.empty(len(firsts), np.int32)
    numbers[roots] = np.arange(len(roots), dtype=np.int32)
    return numbers.take(firsts)


class Walks(Sequence[list[Any]], Tabular):
    """Walks as lists of ids. `array` has a row of positions for each, with -1 after a dead end."""

    def __init__(self, graph: Graph, array: Array, engine: str) -> None:
        self.vertices = graph.vertices
        self.array = array
        self.engine = engine

    def __len__(self) -> int:
        return len(self.array)

    @overload
    def __getitem__(self, index: int) -> list[Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[list[Any]]: ...
    def __getitem__(self, index: int | slice) -> list[Any]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        row = self.array[index]
        ids: list[Any] = self.vertices[row[row >= 0]].tolist()
        return ids

    def _columns(self) -> Columns:
        walks, steps = np.nonzero(self.array >= 0)
        return {"walk": walks, "step": steps, "vertex": self.vertices[self.array[walks, steps]]}

    def __repr__(self) -> str:
        return f"<{len(self):,} walks from engine {self.engine!r}>"


class Sample(Tabular):
    """Arc i leads from `sources[i]` to `targets[i]`, and was drawn at hop `hops[i]`, from 0."""

    def __init__(self, graph: Graph, entries: list[Array], engine: str) -> None:
        """`entries` says where each hop's arcs are stored."""
        csr, drawn = graph._csr, np.concatenate(entries)
        self.sources = graph.vertices.take(csr.offsets.searchsorted(drawn, "right") - 1)
        self.targets = graph.vertices.take(csr.indices.take(drawn))
        self.weights = None if csr.weights is None else csr.weights.take(drawn)
        self.hops = np.repeat(np.arange(len(entries)), list(map(len, entries)))
        self.engine = engine

    def __len__(self) -> int:
        return len(self.hops)

    def _columns(self) -> Columns:
        columns = {"hop": self.hops, "source": self.sources, "target": self.targets}
        return columns if self.weights is None else columns | {"weight": self.weights}

    def __repr__(self) -> str:
        return f"<{len(self):,} sampled arcs from engine {self.engine!r}>"
