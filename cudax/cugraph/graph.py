"""A graph in cuGraph's keeping, and the checks that cuGraph leaves to its caller."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from clcuda.api.devices.registry import current_device, device
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.describe import describe
from clcuda.cudax.cugraph.errors import CuGraphError
from clcuda.cudax.cugraph.library import Library, gpu_obstacle, load
from clcuda.cudax.cugraph.results import Edges
from clcuda.cudax.cugraph.rows import Rows
from clcuda.cudax.cugraph.scope import LOCK, PENDING, Scope, length, same_length, scope, vector
from clcuda.cudax.cugraph.vectors import converted, magnitude
from clcuda.lang.lazy import cached_property


class _Storage(NamedTuple):
    transposed: bool = False
    widened: bool = False
    """Whether weights are float64, though the graph's own are not."""


class _Pointers:
    """What a graph owns, apart from the graph so that its finaliser can hold them."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.handle: Any = None
        self.graphs: dict[_Storage, Any] = {}

    def free(self) -> None:
        while self.graphs:
            self.library.function("cugraph_graph_free")(self.graphs.popitem()[1])
        handle, self.handle = self.handle, None
        if handle:
            self.library.function("cugraph_free_resource_handle")(handle)


class Graph:
    """A copy of the arcs from `src[i]` to `dst[i]`, on the current GPU.

    Ids are int32 or int64, and not negative. Weights are float32 or float64, and set the type of
    the results. `vertices` lists every vertex, isolated ones included.

    `symmetric` promises that each arc has its opposite; `symmetrize` adds those that are missing,
    and averages opposite weights. `check=False` takes such promises, and all later ids and weights,
    on trust.
    """

    def __init__(
        self,
        src: Any,
        dst: Any,
        weights: Any = None,
        vertices: Any = None,
        *,
        symmetric: bool = False,
        symmetrize: bool = False,
        multigraph: bool = False,
        drop_self_loops: bool = False,
        drop_multi_edges: bool = False,
        check: bool = True,
    ) -> None:
        if obstacle := gpu_obstacle():
            raise CuGraphError("cugraph.Graph", None, "NO_DEVICE", obstacle)
        src = vector(src, "src", np.int32, np.int64)
        self._id_type = describe(src, "src").dtype
        dst = self._ids(dst, "dst")
        vertices = None if vertices is None else self._ids(vertices, "vertices")
        self._weight_type: np.dtype[Any] = np.dtype(np.float32)
        if weights is not None:
            weights = vector(weights, "weights", np.float32, np.float64)
            self._weight_type = describe(weights, "weights").dtype
        same_length(src=src, dst=dst, weights=weights)
        if not length(src if vertices is None else vertices):
            raise ValueError("cuGraph needs a graph with at least one vertex")

        self._weighted = weights is not None
        self._symmetric = bool(symmetric or symmetrize)
        self._multigraph = bool(multigraph and not drop_multi_edges)
        self._check = bool(check)
        self._rows: dict[bool, Rows] = {}
        self._device = current_device()
        self._pointers = pointers = _Pointers(load())
        self._finalizer = weakref.finalize(self, PENDING.add, self._device, pointers.free)
        self._finalizer.atexit = False  # by then the CUDA runtime may be gone
        try:
            with scope(pointers.library, self._device) as run:
                pointers.handle = run.library.call(
                    "cugraph_create_resource_handle", raft_handle=None
                )
                if not pointers.handle:
                    raise CuGraphError("cugraph_create_resource_handle", None, "NULL", "no handle")
                self._create(
                    run,
                    _Storage(),
                    Edges(src, dst, weights),
                    vertices,
                    drop_self_loops=bool(drop_self_loops),
                    drop_multi_edges=bool(drop_multi_edges),
                    symmetrize=bool(symmetrize),
                    do_expensive_check=self._check,
                )
        except BaseException:
            self.free()
            raise

    def _create(
        self, run: Scope, storage: _Storage, edges: Edges, vertices: Any, **flags: bool
    ) -> None:
        properties = {"is_symmetric": self._symmetric, "is_multigraph": self._multigraph}
        names = ("drop_self_loops", "drop_multi_edges", "symmetrize", "do_expensive_check")
        graph = run.library.ffi.new("cugraph_graph_t **")
        run.call(
            "cugraph_graph_create_sg",
            handle=self._pointers.handle,
            properties=run.library.ffi.new("cugraph_graph_properties_t *", properties),
            vertices=run.view(vertices),
            src=run.view(edges.sources),
            dst=run.view(edges.targets),
            weights=run.view(edges.weights),
            edge_ids=None,
            edge_type_ids=None,
            store_transposed=storage.transposed,
            renumber=True,
            graph=graph,
            **dict.fromkeys(names, False) | flags,
        )
        self._pointers.graphs[storage] = graph[0]
        self._device.synchronize()  # the inputs may be written or freed from here on

    @contextmanager
    def _use(self, transposed: bool = False, double: bool = False) -> Iterator[Scope]:
        """A scope whose calls get this graph, in that storage. With `double`, results are float64.

        Given the wrong storage, cuGraph would rebuild and renumber the graph in place each time.
        The plain one is always built first: from the other, cuGraph lists the arcs reversed.
        """
        PENDING.sweep()
        graphs = self._pointers.graphs
        storage = _Storage(transposed, double and self._weight_type != np.float64)
        with LOCK, device(self._device):
            if not self._finalizer.alive:
                raise ValueError("the graph has been freed")
            if storage not in graphs:
                # From the first storage, as cuGraph drops an arbitrary one of repeated edges.
                edges, vertices = self.edges(), self.vertices()
                if storage.widened and edges.weights is None:
                    edges = replace(edges, weights=converted(edges.sources, np.float64, 0, 1))
                elif storage.widened:
                    edges = replace(edges, weights=converted(edges.weights, np.float64))
                with self._use() as run:
                    self._create(run, storage, edges, vertices)
            with scope(
                self._pointers.library,
                self._device,
                handle=self._pointers.handle,
                graph=graphs[storage],
                do_expensive_check=self._check,
            ) as run:
                yield run

    @property
    def symmetric(self) -> bool:
        return self._symmetric

    @property
    def weighted(self) -> bool:
        return self._weighted

    def vertices(self) -> MemoryBlock:
        with self._use() as run:
            return run.array("cugraph_extract_vertex_list")

    def edges(self) -> Edges:
        with self._use() as run:
            result = run.make("cugraph_decompress_to_edgelist", "cugraph_edgelist_free")
            return Edges(
                run.block("cugraph_edgelist_get_sources", result),
                run.block("cugraph_edgelist_get_destinations", result),
                run.optional_block("cugraph_edgelist_get_edge_weights", result),
            )

    def free(self) -> None:
        """Gives up the graph's GPU memory. Results stay valid."""
        with LOCK:
            self._finalizer()
            self._rows.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def __reduce__(self) -> Any:
        raise TypeError("a cuGraph graph cannot be pickled or copied; use its edges()")

    @cached_property
    def _vertex_count(self) -> int:
        return len(self.vertices())

    @cached_property
    def _mean_weight(self) -> float:
        """Of the absolute values; 1 where there are none."""
        weights = self.edges().weights if self._weighted else None
        if weights is None or not len(weights):
            return 1.0
        with device(self._device):
            total = magnitude(weights)
        return total and max(total / len(weights), math.ulp(0))

    def _compressed(self, entering: bool = False) -> Rows:
        """The arcs that leave each vertex, with any weights, or those that enter it, without."""
        if entering not in self._rows:
            arcs = self.edges()
            columns = [arcs.sources, arcs.targets, arcs.weights]
            self._rows[entering] = Rows.of(
                self.vertices(), *columns[1::-1] if entering else columns
            )
        return self._rows[entering]

    def _ids(self, value: Any, name: str) -> Any:
        return vector(value, name, self._id_type)

    def _members(self, run: Scope, ids: Any, name: str) -> Any:
        """A view of ids that are all vertices; cuGraph would index by one that is not."""
        if not length(ids):
            raise ValueError(f"{name} is empty")
        view = run.view(ids)
        if self._check:
            plain = {"graph": self._pointers.graphs[_Storage()], "do_expensive_check": False}
            with run.array("cugraph_has_vertex", vertices=view, **plain) as flags:
                present = np.array(flags)
            if not present.all():
                raise ValueError(f"{name}[{present.argmin()}] is not a vertex of the graph")
        return view


def require(graph: Graph, algorithm: str = "", *needs: str) -> None:
    """Refuses a graph that cuGraph would crash on, misread, or refuse less clearly."""
    if not isinstance(graph, Graph):
        kind = f"{type(graph).__module__}.{type(graph).__name__}"
        raise TypeError(f"graph must be a clcuda.cudax.cugraph.Graph, not {kind}")
    conditions = {
        "symmetric": (graph._symmetric, "a symmetric graph: pass symmetric= or symmetrize=True"),
        "directed": (not graph._symmetric, "a graph that is not symmetric"),
        "simple": (not graph._multigraph, "no multigraph: pass drop_multi_edges=True"),
        "weights": (graph._weighted, "a graph with weights"),
        "int32": (graph._id_type == np.int32, "int32 ids"),
    }
    for need in needs:
        holds, text = conditions[need]
        if not holds:
            raise ValueError(f"{algorithm} takes {text}")
