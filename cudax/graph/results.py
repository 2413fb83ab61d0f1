"""What algorithms return: arrays that also answer to the user's ids."""

from __future__ import annotations

import math
from collections.abc import Hashable, ItemsView, Iterator, Mapping, ValuesView
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from clcuda.cudax.graph.csr import Array, slices
from clcuda.cudax.graph.tables import Columns, Tabular
from clcuda.lang.lazy import cached_property

if TYPE_CHECKING:
    from clcuda.cudax.graph.core import Graph

_SHOWN = 6


class _Values(ValuesView[Any]):
    _mapping: _ArrayMapping

    def __iter__(self) -> Iterator[Any]:
        array = self._mapping.array
        for part in slices(len(array)):
            yield from self._mapping._present(array[part].tolist())


class _Items(ItemsView[Any, Any]):
    _mapping: _ArrayMapping

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._mapping, self._mapping.values(), strict=True)


class _ArrayMapping(Mapping[Any, Any], Tabular):
    """A mapping whose values lie in `array`; `engine` names what computed them."""

    array: Array
    engine: str
    name: str
    """What a table calls the values."""

    def _key(self, position: int) -> Any:
        raise NotImplementedError

    def _present(self, stored: list[Any]) -> list[Any]:
        """Stored values as the user sees them."""
        return stored

    def _value(self, position: int) -> Any:
        return self._present([self.array[position].tolist()])[0]

    def __len__(self) -> int:
        return len(self.array)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def top(self, k: int = 10) -> list[tuple[Any, Any]]:
        """The `k` items with the largest values, largest first; ties keep their order."""
        if k < 0:
            raise ValueError(f"k must not be negative, but is {k}")
        order = len(self) - 1 - self.array[::-1].argsort(kind="stable")[::-1][:k]
        return [(self._key(at), self._value(at)) for at in order.tolist()]

    def __repr__(self) -> str:
        shown = [f"{key!r}: {value!r}" for key, value in islice(self.items(), _SHOWN)]
        if len(self) > _SHOWN:
            shown.append(f"... {len(self) - _SHOWN:,} more")
        return f"<{{{', '.join(shown)}}} from engine {self.engine!r}>"


class VertexValues(_ArrayMapping):
    """A value for each vertex, by id. `array[i]` belongs to `vertices[i]`."""

    def __init__(self, graph: Graph, array: Array, engine: str, name: str = "value") -> None:
        if len(array) != len(graph):
            raise ValueError(f"{len(array)} values do not fit {len(graph)} vertices")
        self._ids = graph._ids
        self.array = array
        self.engine = engine
        self.name = name

    @property
    def vertices(self) -> Array:
        return self._ids.array

    def _key(self, position: int) -> Any:
        return self._ids[position]

    def __getitem__(self, vertex: Hashable) -> Any:
        return self._value(self._ids.position(vertex))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._ids)

    def _columns(self) -> Columns:
        return {"vertex": self.vertices, self.name: self._column()}

    def _column(self) -> Array:
        return self.array


class Layout(VertexValues):
    """A place `(x, y)` for each vertex. `array` has a row for each."""

    def _present(self, stored: list[Any]) -> list[Any]:
        return list(map(tuple, stored))

    def top(self, k: int = 10) -> list[tuple[Any, Any]]:
        raise TypeError("the places of a layout have no order")

    def _columns(self) -> Columns:
        return {"vertex": self.vertices, "x": self.array[:, 0], "y": self.array[:, 1]}


class _Hops(VertexValues):
    def _present(self, stored: list[Any]) -> list[Any]:
        return [hops if hops == math.inf else int(hops) for hops in stored]


class _Predecessors(VertexValues):
    def _present(self, stored: list[Any]) -> list[Any]:
        return [None if position < 0 else self._ids[position] for position in stored]

    def _column(self) -> Array:
        return np.ma.masked_array(self.vertices.take(self.array), self.array < 0)


class Paths(Tabular):
    """Shortest paths from one source.

    An unreachable vertex has distance `math.inf`. It, and the source, have predecessor None;
    `predecessors.array` holds positions in `vertices`, with -1 for None.
    """

    def __init__(self, graph: Graph, distances: Array, predecessors: Array, engine: str) -> None:
        """Integer distances are hops, negative where unreachable; others are infinite there."""
        self.distances: VertexValues
        if distances.dtype.kind == "f":
            self.distances = VertexValues(graph, distances, engine, "distance")
        else:
            hops = distances.astype(np.float64)
            hops[distances < 0] = np.inf
            self.distances = _Hops(graph, hops, engine, "distance")
        self.predecessors: VertexValues = _Predecessors(graph, predecessors, engine, "predecessor")
        self.vertices = graph.vertices
        self.engine = engine

    def path(self, target: Hashable) -> list[Any]:
        """The ids from the source to `target`, both included."""
        ids = self.distances._ids
        steps = [ids.position(target, "target")]
        if self.distances.array[steps[0]] == math.inf:
            raise ValueError(f"no path leads to {target!r}")
        while (before := int(self.predecessors.array[steps[-1]])) >= 0:
            if len(steps) > len(ids):
                raise RuntimeError("the predecessors form a cycle")
            steps.append(before)
        return [ids[position] for position in reversed(steps)]

    def _columns(self) -> Columns:
        return self.distances._columns() | self.predecessors._columns()

    def __repr__(self) -> str:
        reached = np.count_nonzero(np.isfinite(self.distances.array))
        return f"<Paths to {reached:,} of {len(self.vertices):,} vertices, engine {self.engine!r}>"


class EdgeValues(_ArrayMapping):
    """A value for each pair of ids. `array[i]` belongs to `(sources[i], targets[i])`."""

    def __init__(
        self,
        graph: Graph,
        sources: Array,
        targets: Array,
        array: Array,
        engine: str,
        name: str = "value",
    ) -> None:
        """`sources` and `targets` are positions in `graph.vertices`."""
        self._ids = graph._ids
        self._directed = graph.directed
        self._ends = sources, targets
        self.array = array
        self.engine = engine
        self.name = name

    @cached_property
    def sources(self) -> Array:
        return self._ids.array.take(self._ends[0])

    @cached_property
    def targets(self) -> Array:
        return self._ids.array.take(self._ends[1])

    @cached_property
    def _lookup(self) -> tuple[Array, Array]:
        keys = self._ends[0].astype(np.int64) << 32 | self._ends[1]
        order = keys.argsort(kind="stable")
        return keys[order], order

    def _key(self, position: int) -> Any:
        return self.sources.item(position), self.targets.item(position)

    def _columns(self) -> Columns:
        return {"source": self.sources, "target": self.targets, self.name: self.array}

    def __getitem__(self, pair: tuple[Hashable, Hashable]) -> Any:
        if isinstance(pair, tuple) and len(pair) == 2:
            u, v = map(self._ids.position, pair)
            keys, order = self._lookup
            for key in [u << 32 | v] if self._directed else [u << 32 | v, v << 32 | u]:
                at = keys.searchsorted(key)
                if at < len(keys) and keys[at] == key:
                    return self._value(order[at])
        raise KeyError(pair)

    def __iter__(self) -> Iterator[Any]:
        for part in slices(len(self)):
            yield from zip(self.sources[part].tolist(), self.targets[part].tolist(), strict=True)
