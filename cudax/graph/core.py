"""The graph: immutable compressed rows, and the ids that the user knows its vertices by."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from clcuda.api.arcs import chance_opposites, refuse_arcs
from clcuda.cudax.graph import convert
from clcuda.cudax.graph.adjacency import Adjacency
from clcuda.cudax.graph.csr import Array, Csr, Edges, Part, RepeatedEdgeError, build, transposed
from clcuda.cudax.graph.ids import VertexIds, id_array, number
from clcuda.cudax.graph.results import VertexValues
from clcuda.cudax.graph.tables import Columns, Tabular
from clcuda.lang.lazy import cached_property

_T = TypeVar("_T")
_PICKLE_FORMAT = 2  # which adds a multigraph's totals to format 1


@dataclass(frozen=True)
class Rules:
    """What becomes of repeated edges and of self loops."""

    duplicates: str | None = None
    self_loops: str = "keep"

    def __post_init__(self) -> None:
        rules = None, "last", "first", "min", "max", "sum", "error"
        check_choice("duplicates", self.duplicates, *rules)
        check_choice("self_loops", self.self_loops, "keep", "drop", "error")


def check_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


class Graph(Tabular):
    """A directed or undirected graph that never changes. Make one with `read` or `from_*`.

    An edge given more than once is one edge. If its weights differ, `duplicates` must choose
    "last", "first", "min", "max" or "sum"; "error" refuses any repeat. `self_loops` is "keep",
    "drop" or "error". With no `directed`, the graph is undirected, and what looks like a list of
    arcs is refused.
    """

    engine: str | None = None
    """What made this graph, if it is the result of an algorithm."""

    def __init__(self, _ids: VertexIds, _csr: Csr, _directed: bool) -> None:
        if not isinstance(_ids, VertexIds):
            raise TypeError("make a graph with Graph.from_edges, another from_ method, or read")
        self._ids = _ids
        self._csr = _csr
        self._directed = _directed
        self._totals: tuple[Array, ...] = ()
        """In a multigraph, each entry's count of parallel edges, then the sum of any weights."""
        self._derived: dict[Hashable, Any] = {}

    @staticmethod
    def from_edges(
        src: Any,
        dst: Any,
        weights: Any = None,
        vertices: Any = None,
        directed: bool | None = None,
        *,
        duplicates: str | None = None,
        self_loops: str = "keep",
    ) -> Graph:
        """The graph with an edge from each `src[i]` to `dst[i]`.

        `vertices` adds isolated vertices and sets the order; ids that it omits follow, ascending.
        """
        rules = Rules(duplicates, self_loops)
        ends = [id_array(src, "src"), id_array(dst, "dst")]
        if len(ends[0]) != len(ends[1]):
            raise ValueError(f"src has {len(ends[0])} ids but dst has {len(ends[1])}")
        weights = None if weights is None else convert.weight_array(weights, len(ends[0]))
        ids, ends = number(ends, None if vertices is None else id_array(vertices, "vertices"))
        return assemble(ids, Edges(ends, weights), directed, rules)

    @staticmethod
    def from_scipy(
        matrix: Any,
        vertices: Any = None,
        directed: bool | None = None,
        *,
        duplicates: str | None = None,
        self_loops: str = "keep",
    ) -> Graph:
        """The graph with an edge from i to j for each stored entry of a square sparse matrix.

        `vertices` names the rows. By default it is directed unless the matrix is symmetric.
        """
        rules = Rules(duplicates, self_loops)
        return assemble(*convert.from_scipy(matrix, vertices, directed), rules)

    @staticmethod
    def from_networkx(
        graph: Any,
        weight: Hashable | None = "weight",
        *,
        duplicates: str | None = None,
        self_loops: str = "keep",
    ) -> Graph:
        """A copy of a NetworkX graph, in its node order. An edge without `weight` weighs 1.

        With no `duplicates`, a multigraph's parallel edges mean what they do in NetworkX: a path
        takes the lightest, which is the one listed, and for other algorithms they add up.
        """
        rules = Rules(duplicates, self_loops)
        return Graph._from_adjacency(Adjacency(graph, weight, once=True), rules)

    @staticmethod
    def _from_adjacency(adjacency: Adjacency, rules: Rules) -> Graph:
        (ids, edges), directed = convert.from_adjacency(adjacency), adjacency.directed
        if rules.duplicates is not None or not adjacency.parallel:
            return assemble(ids, edges, directed, rules)

        def merged(weights: Array | None, rule: str) -> Graph:
            return assemble(
                ids, Edges(list(edges.ends), weights), directed, Rules(rule, rules.self_loops)
            )

        lightest = merged(edges.weights, "min")
        if (counts := merged(None, "sum")._csr.weights) is not None:
            sums = merged(edges.weights, "sum")._csr.weights if lightest.weighted else None
            lightest._totals = (counts,) if sums is None else (counts, sums)
        return lightest

    @staticmethod
    def from_dataframe(
        frame: Any,
        source: str | int | None = None,
        target: str | int | None = None,
        weight: str | int | bool | None = None,
        vertices: Any = None,
        directed: bool | None = None,
        *,
        duplicates: str | None = None,
        self_loops: str = "keep",
    ) -> Graph:
        """The graph with an edge for each row of a pandas, Polars or Arrow table.

        Columns go by name or position, and are found by their usual names when not given.
        """
        rules = Rules(duplicates, self_loops)
        edges, directed = convert.from_dataframe(frame, source, target, weight, directed)
        listed = None if vertices is None else id_array(vertices, "vertices")
        ids, edges.ends = number(edges.ends, listed)
        return assemble(ids, edges, directed, rules)

    @property
    def directed(self) -> bool:
        return self._directed

    @property
    def weighted(self) -> bool:
        return self._csr.weights is not None

    @property
    def vertices(self) -> Array:
        """The ids, in the order of every result's `.array`."""
        return self._ids.array

    @property
    def num_vertices(self) -> int:
        return len(self._ids)

    @property
    def num_edges(self) -> int:
        """Distinct edges; an undirected edge counts once."""
        entries = len(self._csr.indices)
        return entries if self._directed else (entries + self._loop_count) // 2

    def index(self, vertex: Hashable) -> int:
        """The position of an id in `vertices`."""
        return self._ids.position(vertex)

    def edges(self) -> tuple[Array, Array, Array | None]:
        """Each edge once: arrays of source ids, target ids and weights (None if unweighted)."""
        rows, columns, entries = self._edge_entries()
        weights = self._csr.weights
        return (
            self.vertices[rows],
            self.vertices[columns],
            None if weights is None else weights[entries],
        )

    def csr(self) -> tuple[Array, Array, Array | None]:
        """Read-only offsets, neighbour positions and weights, as a kernel would take them."""
        return self._csr.offsets, self._csr.indices, self._csr.weights

    def degrees(
        self, weight: str | bool | None = None, direction: Literal["both", "in", "out"] = "both"
    ) -> VertexValues:
        """The number of edges at each vertex, or their weight. A self loop has both its ends there.

        `direction` matters only in a directed graph.
        """
        check_choice("direction", direction, "both", "in", "out")
        weighted, csr, n = self._uses_weights(weight), self._csr, len(self)
        weights = self._totals[weighted] if self._totals else csr.weights if weighted else None
        sums = np.zeros(n, np.int64 if weights is None else np.float64)
        if direction != "in" or not self._directed:
            sums += csr.degrees() if weights is None else np.bincount(csr.rows(), weights, n)
        if direction != "out" if self._directed else self._loop_count:
            ends = slice(None) if self._directed else csr.rows() == csr.indices
            sums += np.bincount(csr.indices[ends], None if weights is None else weights[ends], n)
        return VertexValues(self, sums if weighted else sums.astype(np.int64), "numpy", "degree")

    def subgraph(self, vertices: Any) -> Graph:
        """These vertices, in this graph's order, and the edges among them."""
        inside = self._flags(vertices)
        kept = np.repeat(inside, self._csr.degrees()) & inside.take(self._csr.indices)
        return self._part(inside, self._csr.part(inside, np.flatnonzero(kept)))

    def __len__(self) -> int:
        return len(self._ids)

    def __contains__(self, vertex: object) -> bool:
        return self._ids.find(vertex) >= 0

    def __repr__(self) -> str:
        kind = ("directed" if self.directed else "undirected") + ", weighted" * self.weighted
        return f"<Graph: {self.num_vertices:,} vertices, {self.num_edges:,} edges, {kind}>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.vertices, *self.csr(), self._directed, *self._totals
        return _unpickle, (_PICKLE_FORMAT if self._totals else 1, *state)

    def _columns(self) -> Columns:
        sources, targets, weights = self.edges()
        ends = {"source": sources, "target": targets}
        return ends if weights is None else ends | {"weight": weights}

    def _uses_weights(self, weight: object) -> bool:
        if weight not in (None, True, False, "weight"):
            raise ValueError(
                f"a graph has one set of weights, so weight is 'weight' or None, not {weight!r}"
            )
        return bool(weight) and self.weighted

    def _flags(self, vertices: Any) -> Array:
        """Whether each vertex is among these ids."""
        flags = np.zeros(len(self), bool)
        flags[self._ids.chosen(vertices, "vertices")] = True
        return flags

    def _part(self, inside: Array | None, rows: Part, engine: str | None = None) -> Graph:
        """The subgraph of the flagged vertices, or of all."""
        ids = self._ids if inside is None else VertexIds(self.vertices.compress(inside))
        csr, entries = self._csr, rows.entries
        offsets, indices = rows.offsets.astype(csr.offsets.dtype), rows.indices
        weights = None if csr.weights is None else csr.weights.take(entries)
        part = Graph(ids, Csr(offsets, indices, weights), self._directed)
        part._totals, part.engine = tuple(totals.take(entries) for totals in self._totals), engine
        return part

    def _edge_entries(self) -> tuple[Array, Array, Array]:
        """Each edge once: its two positions, and a mask of the entries that were chosen."""
        rows, columns = self._csr.rows(), self._csr.indices
        entries = np.ones(len(rows), bool) if self._directed else rows <= columns
        return rows[entries], columns[entries], entries

    @cached_property
    def _loop_count(self) -> int:
        return int(np.count_nonzero(self._csr.rows() == self._csr.indices))

    @cached_property
    def _transpose(self) -> Csr:
        return transposed(self._csr) if self._directed else self._csr

    @cached_property
    def _lightest(self) -> float:
        weights = self._csr.weights
        return 1.0 if weights is None or not len(weights) else float(weights.min())

    def _require_nonnegative(self, algorithm: str) -> None:
        if self._lightest < 0 and self._csr.weights is not None:
            entry = int(self._csr.weights.argmin())
            row = int(self._csr.offsets.searchsorted(entry, "right")) - 1
            edge = self._ids[row], self._ids[int(self._csr.indices[entry])]
            raise ValueError(
                f"{algorithm} takes no negative weight, but edge {edge} weighs {self._lightest}"
            )

    def _cached(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What an engine derives from this graph, made once and kept for as long as the graph."""
        if key not in self._derived:
            self._derived.setdefault(key, make())
        value: _T = self._derived[key]
        return value

    def _with_totals(self, weighted: bool) -> Graph:
        """A multigraph whose weights are its parallel edges' sums, or else their counts."""
        totals = Csr(self._csr.offsets, self._csr.indices, self._totals[weighted])
        return self._cached(("totals", weighted), lambda: Graph(self._ids, totals, self._directed))

    def _variant(
        self, *, undirected: bool = False, loops: bool = True, opposites: str = "sum"
    ) -> Graph:
        """This graph without directions or without self loops. `opposites` merges two arcs."""
        merge, drop = undirected and self._directed, not loops and self._loop_count > 0
        if not merge and not drop:
            return self

        def make() -> Graph:
            rows, columns, entries = self._edge_entries()
            weights = None if self._csr.weights is None else self._csr.weights[entries]
            rules = Rules(opposites if self.weighted else "last", "drop" if drop else "keep")
            edges = Edges([rows, columns], weights)
            return assemble(self._ids, edges, self._directed and not merge, rules)

        return self._cached(("variant", merge, drop, opposites), make)


def assemble(
    ids: VertexIds, edges: Edges, directed: bool | None, rules: Rules, *, from_file: bool = False
) -> Graph:
    """Applies the rules to numbered edges, which it consumes."""
    check_choice("directed", directed, None, True, False)
    if directed is None and rules.duplicates is None:
        chance = None
        if not from_file:  # arrays are often drawn at random
            chance = chance_opposites(*(np.bincount(end, minlength=len(ids)) for end in edges.ends))
        refuse_arcs(edges.ends[0], edges.ends[1], chance)
    directed = bool(directed)
    if rules.self_loops != "keep" and not (proper := edges.ends[0] != edges.ends[1]).all():
        if rules.self_loops == "error":
            vertex = ids[int(edges.ends[0][proper.argmin()])]
            raise ValueError(f"vertex {vertex!r} has a self loop, and self_loops is 'error'")
        edges.ends[:] = [end[proper] for end in edges.ends]
        edges.weights = None if edges.weights is None else edges.weights[proper]
    try:
        return Graph(ids, build(edges, len(ids), directed, rules.duplicates), directed)
    except RepeatedEdgeError as repeated:
        edge = tuple(ids[position] for position in repeated.args[:2])
        message = f"edge {edge} occurs more than once, and duplicates is 'error'"
        if weights := repeated.args[2:]:
            arcs = "" if directed else "pass directed=True if its direction matters, or else "
            message = (
                f"edge {edge} has the weights {weights[0]!s} and {weights[1]!s}; {arcs}choose "
                "with duplicates='sum', 'min', 'max', 'first' or 'last'"
            )
        raise ValueError(message) from None


def _unpickle(version: int, *state: Any) -> Graph:
    if version > _PICKLE_FORMAT:
        raise ValueError(f"this graph was pickled in format {version}, by a newer clcuda")
    ids, offsets, indices, weights, directed, *totals = state
    graph = Graph(VertexIds(ids), Csr(offsets, indices, weights), directed)
    graph._totals = tuple(totals)
    return graph
