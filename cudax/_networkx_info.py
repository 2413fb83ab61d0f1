"""What NetworkX is told of our backend. `import networkx` loads this, so it imports nothing."""

# The functions in each module of cudax/graph/networkx_backend.
_SUBJECTS = {
    "centrality": """
        betweenness_centrality bipartite_betweenness_centrality edge_betweenness_centrality
        eigenvector_centrality hits katz_centrality pagerank""",
    "cohesion": """
        average_clustering clustering core_number jaccard_coefficient k_truss transitivity
        triangles""",
    "communities": """
        forceatlas2_layout label_propagation_communities leiden_communities louvain_communities""",
    "components": """
        connected_components is_arborescence is_branching is_connected is_forest
        is_strongly_connected is_tree is_weakly_connected number_connected_components
        number_strongly_connected_components number_weakly_connected_components
        strongly_connected_components weakly_connected_components""",
    "degrees": """
        degree_centrality in_degree_centrality isolates number_of_isolates out_degree_centrality
        overall_reciprocity reciprocity""",
    "matrices": """
        adjacency_matrix biadjacency_matrix to_numpy_array to_scipy_sparse_array
        tournament_matrix""",
    "paths": """
        all_pairs_bellman_ford_path all_pairs_bellman_ford_path_length all_pairs_dijkstra
        all_pairs_dijkstra_path all_pairs_dijkstra_path_length all_pairs_shortest_path
        all_pairs_shortest_path_length bellman_ford_path bellman_ford_path_length
        bidirectional_shortest_path dijkstra_path dijkstra_path_length has_path shortest_path
        shortest_path_length single_source_bellman_ford single_source_bellman_ford_path
        single_source_bellman_ford_path_length single_source_dijkstra single_source_dijkstra_path
        single_source_dijkstra_path_length single_source_shortest_path
        single_source_shortest_path_length single_target_shortest_path
        single_target_shortest_path_length""",
    "traversal": """
        ancestors bfs_edges bfs_layers bfs_predecessors bfs_successors bfs_tree descendants
        descendants_at_distance ego_graph generic_bfs_edges lowest_common_ancestor
        node_connected_component""",
}
SUBJECTS = {name: subject for subject, names in _SUBJECTS.items() for name in names.split()}

# These only fill or look at NetworkX's dictionaries, which no kernel can do, so the backend hands
# them back. They are listed so that a program may name the backend in every call.
_HANDED_BACK = """
    complement convert_node_labels_to_integers is_isolate is_negatively_weighted number_of_selfloops
    relabel_nodes reverse to_dict_of_lists

    from_biadjacency_matrix from_dict_of_lists from_pandas_edgelist from_scipy_sparse_array

    graph__new__ digraph__new__ multigraph__new__ multidigraph__new__

    barbell_graph bull_graph caveman_graph chvatal_graph circular_ladder_graph
    complete_bipartite_graph complete_graph complete_multipartite_graph cubical_graph cycle_graph
    davis_southern_women_graph desargues_graph diamond_graph dodecahedral_graph empty_graph
    florentine_families_graph frucht_graph heawood_graph house_graph house_x_graph icosahedral_graph
    karate_club_graph krackhardt_kite_graph ladder_graph les_miserables_graph lollipop_graph
    moebius_kantor_graph null_graph octahedral_graph pappus_graph path_graph petersen_graph
    sedgewick_maze_graph star_graph tadpole_graph tetrahedral_graph trivial_graph
    truncated_cube_graph truncated_tetrahedron_graph turan_graph tutte_graph wheel_graph"""

FUNCTIONS = (*SUBJECTS, *_HANDED_BACK.split())


def describe() -> dict[str, object]:
    return {
        "backend_name": "clcuda",
        "project": "clcuda",
        "package": "clcuda",
        "short_summary": "Parallel kernels on the CPU or on a GPU, and cuGraph.",
        "functions": {name: {} for name in FUNCTIONS},
    }
