from clcuda.cudax.graph.centrality import betweenness_centrality as betweenness_centrality
from clcuda.cudax.graph.centrality import edge_betweenness_centrality as edge_betweenness_centrality
from clcuda.cudax.graph.centrality import eigenvector_centrality as eigenvector_centrality
from clcuda.cudax.graph.centrality import hits as hits
from clcuda.cudax.graph.centrality import katz_centrality as katz_centrality
from clcuda.cudax.graph.centrality import pagerank as pagerank
from clcuda.cudax.graph.cohesion import clustering as clustering
from clcuda.cudax.graph.cohesion import core_number as core_number
from clcuda.cudax.graph.cohesion import jaccard_coefficient as jaccard_coefficient
from clcuda.cudax.graph.cohesion import k_truss as k_truss
from clcuda.cudax.graph.cohesion import overlap_coefficient as overlap_coefficient
from clcuda.cudax.graph.cohesion import sorensen_coefficient as sorensen_coefficient
from clcuda.cudax.graph.cohesion import triangles as triangles
from clcuda.cudax.graph.communities import label_propagation as label_propagation
from clcuda.cudax.graph.communities import leiden as leiden
from clcuda.cudax.graph.communities import louvain as louvain
from clcuda.cudax.graph.communities import modularity as modularity
from clcuda.cudax.graph.communities import (
    strongly_connected_components as strongly_connected_components,
)
from clcuda.cudax.graph.communities import (
    weakly_connected_components as weakly_connected_components,
)
from clcuda.cudax.graph.core import Graph as Graph
from clcuda.cudax.graph.errors import ConvergenceError as ConvergenceError
from clcuda.cudax.graph.errors import EngineError as EngineError
from clcuda.cudax.graph.errors import GraphFileError as GraphFileError
from clcuda.cudax.graph.errors import UnknownVertexError as UnknownVertexError
from clcuda.cudax.graph.groups import Partition as Partition
from clcuda.cudax.graph.groups import Sample as Sample
from clcuda.cudax.graph.groups import Walks as Walks
from clcuda.cudax.graph.layout import forceatlas2_layout as forceatlas2_layout
from clcuda.cudax.graph.readers import read as read
from clcuda.cudax.graph.results import EdgeValues as EdgeValues
from clcuda.cudax.graph.results import Layout as Layout
from clcuda.cudax.graph.results import Paths as Paths
from clcuda.cudax.graph.results import VertexValues as VertexValues
from clcuda.cudax.graph.subgraphs import ego_graph as ego_graph
from clcuda.cudax.graph.subgraphs import induced_subgraph as induced_subgraph
from clcuda.cudax.graph.subgraphs import k_core as k_core
from clcuda.cudax.graph.subgraphs import minimum_spanning_tree as minimum_spanning_tree
from clcuda.cudax.graph.traversal import bfs as bfs
from clcuda.cudax.graph.traversal import random_walks as random_walks
from clcuda.cudax.graph.traversal import sample_neighbors as sample_neighbors
from clcuda.cudax.graph.traversal import sssp as sssp
