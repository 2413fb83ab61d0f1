"""Times reading a CSV whose ids are strings, and measures the peak memory, beside NetworKit.

Each reading runs in a process of its own. The targets: 4 times its speed, in no more memory.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

LEAST_SPEED_UP = 4


def write(path, rows):
    """A tenth as many names as rows, of which a few are common, as users' names are."""
    import pyarrow as pa
    import pyarrow.csv

    random = np.random.default_rng(0)
    names = pa.array([f"user_{x:x}" for x in random.choice(2**32, rows // 10, replace=False)])
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        for start in range(0, rows, 2**18):
            shares = random.random((2, min(2**18, rows - start))) ** [[2], [1]]
            columns = [names.take((len(names) * x).astype(int)) for x in shares]
            pyarrow.csv.write_csv(pa.table(columns, names=["a", "b"]), file, options)


def ours():
    from clcuda.cudax.graph import read

    def run(path):
        graph = read(path, directed=True, header=False)
        return graph.num_vertices, graph.num_edges

    return run


def networkit():
    from networkit.graphio import EdgeListReader

    def run(path):
        graph = EdgeListReader(",", 0, continuous=False, directed=True).read(path)
        return graph.numberOfNodes(), graph.numberOfEdges()

    return run


def measure(reader, path):
    """Prints the seconds taken, the peak size of this whole process, and the graph's sizes."""
    run = {"clcuda": ours, "NetworKit": networkit}[reader]()
    start = time.perf_counter()
    sizes = run(path)
    seconds, unit = time.perf_counter() - start, 1 if sys.platform == "darwin" else 1024
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, sizes]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--write", help=argparse.SUPPRESS)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(*arguments.measure)
    if arguments.write:  # apart, since a child's peak starts at its parent's size
        return write(Path(arguments.write), arguments.rows)
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "edges.csv"), [sys.executable, __file__]
        subprocess.run([*script, "--write", path, "--rows", str(arguments.rows)], check=True)
        found = {
            name: json.loads(subprocess.check_output([*script, "--measure", name, path]))
            for name in ("clcuda", "NetworKit")
        }
    for name, (seconds, peak, _) in found.items():
        print(f"{name:10}{seconds:6.1f} s{peak / 2**20:7.0f} MiB")
    (seconds, peak, sizes), (their_seconds, their_peak, their_sizes) = found.values()
    assert sizes == their_sizes, "the graphs differ"
    print(
        f"{their_seconds / seconds:.1f} times the speed, in {peak / their_peak:.2f} of the memory"
    )
    return int(their_seconds < LEAST_SPEED_UP * seconds or peak > their_peak)


if __name__ == "__main__":
    sys.exit(main())
