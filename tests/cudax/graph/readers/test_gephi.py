"""Gephi gives each edge's direction in a column."""

import pytest

from clcuda.cudax.graph import GraphFileError, read

TABLE = "Source,Target,Type,Id,Label,Weight\n1,2,{},0,,2\n2,1,{},1,,3\n"


@pytest.mark.parametrize(("kind", "weights"), [("Directed", [2, 3]), ("Undirected", [3])])
def test_the_type_column_gives_the_direction(tmp_path, kind, weights):
    (path := tmp_path / "edges.csv").write_text(TABLE.format(kind, kind))
    assert read(path, duplicates="last").edges()[2].tolist() == weights


def test_a_mixed_graph_asks_for_one_direction(tmp_path):
    (path := tmp_path / "edges.csv").write_text(TABLE.format("Directed", "Undirected"))
    with pytest.raises(GraphFileError, match="directed=True"):
        read(path)
    assert read(path, directed=True).num_edges == 2
