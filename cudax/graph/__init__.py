"""Graph analytics: one API over cuGraph and over kernels that run on any device."""

from clcuda.cudax.graph.centrality import (
    betweenness_centrality,
    edge_betweenness_centrality,
    eigenvector_centrality,
    hits,
    katz_centrality,
    pagerank,
)
from clcuda.cudax.graph.cohesion import (
    clustering,
    core_number,
    jaccard_coefficient,
    k_truss,
    overlap_coefficient,
    sorensen_coefficient,
    triangles,
)
from clcuda.cudax.graph.communities import (
    label_propagation,
    leiden,
    louvain,
    modularity,
    strongly_connected_components,
    weakly_connected_components,
)
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.errors import (
    ConvergenceError,
    EngineError,
    GraphFileError,
    UnknownVertexError,
)
from clcuda.cudax.graph.groups import Partition, Sample, Walks
from clcuda.cudax.graph.layout import forceatlas2_layout
from clcuda.cudax.graph.readers import read
from clcuda.cudax.graph.results import EdgeValues, Layout, Paths, VertexValues
from clcuda.cudax.graph.subgraphs import ego_graph, induced_subgraph, k_core, minimum_spanning_tree
from clcuda.cudax.graph.traversal import bfs, random_walks, sample_neighbors, sssp

__all__ = [
    "ConvergenceError",
    "EdgeValues",
    "EngineError",
    "Graph",
    "GraphFileError",
    "Layout",
    "Partition",
    "Paths",
    "Sample",
    "UnknownVertexError",
    "VertexValues",
    "Walks",
    "betweenness_centrality",
    "bfs",
    "clustering",
    "core_number",
    "edge_betweenness_centrality",
    "ego_graph",
    "eigenvector_centrality",
    "forceatlas2_layout",
    "hits",
    "induced_subgraph",
    "jaccard_coefficient",
    "k_core",
    "k_truss",
    "katz_centrality",
    "label_propagation",
    "leiden",
    "louvain",
    "minimum_spanning_tree",
    "modularity",
    "overlap_coefficient",
    "pagerank",
    "random_walks",
    "read",
    "sample_neighbors",
    "sorensen_coefficient",
    "sssp",
    "strongly_connected_components",
    "triangles",
    "weakly_connected_components",
]
