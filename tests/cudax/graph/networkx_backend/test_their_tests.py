"""NetworkX's own tests, in the mode that sends each call to a backend."""

import os
import re
import subprocess
import sys
from collections import Counter

import pytest

from clcuda.cudax._networkx_info import FUNCTIONS

THEIR_TESTS = {
    "algorithms.link_analysis.": "pagerank hits",
    "algorithms.centrality.": (
        "katz_centrality eigenvector_centrality betweenness_centrality degree_centrality"
    ),
    "algorithms.components.": "connected weakly_connected strongly_connected",
    "algorithms.community.": "louvain leiden label_propagation",
    "algorithms.shortest_paths.": "generic weighted unweighted",
    "algorithms.bipartite.": "centrality matrix generators",
    "algorithms.traversal.": "bfs",
    "algorithms.tree.": "recognition",
    "algorithms.operators.": "unary",
    "algorithms.": (
        "cluster core dag isolate link_prediction lowest_common_ancestors reciprocity tournament"
    ),
    "classes.": "function",
    "drawing.": "layout",
    "generators.": "classic community ego small",
    "linalg.": "graphmatrix",
    "": "convert convert_numpy convert_pandas convert_scipy relabel",
}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_networkx_own_tests_pass_and_reach_every_function(tmp_path):
    modules = [
        f"networkx.{package}tests.test_{name}"
        for package, names in THEIR_TESTS.items()
        for name in names.split()
    ]
    # Only its docstring calls generic_bfs_edges itself.
    modules += ["networkx.algorithms.traversal.breadth_first_search", "--doctest-modules"]
    log = tmp_path / "dispatch.log"
    options = ["-q", "-p", "no:cacheprovider", f"--log-file={log}", "--log-file-level=DEBUG"]
    options += ["-k", "forceatlas or not layout"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *modules],
        env={**os.environ, "NETWORKX_TEST_BACKEND": "clcuda", "NETWORKX_FALLBACK_TO_NX": "True"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:]
    text = log.read_text()
    taken = Counter(re.findall(r"Using backend 'clcuda' for call to '(\w+)'", text))
    declined = Counter(re.findall(r"Backend 'clcuda' raised when calling '(\w+)'", text))
    names = [name for name in FUNCTIONS if not name.endswith("__new__")]  # this mode sends none
    counts = {name: (taken[name], declined[name]) for name in names}
    assert not {name: count for name, count in counts.items() if count[0] <= count[1]}
