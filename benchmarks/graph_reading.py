"""Times reading an edge list into a graph, and measures the peak memory, at two sizes.

Each reading runs in a process of its own. The peer is pandas' CSV reader and SciPy's CSR builder.
The targets: the time an edge stays level as the file grows, and the peak is under 64 bytes an edge.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

CASES = {"plain": (False, 1), "weighted": (True, 1), "weighted, 64-bit ids": (True, 2**33 + 7)}
MOST_BYTES, MOST_GROWTH = 64, 1.5


def write(path, edges, weighted, spread):
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, edges, 2**18):
            count = min(2**18, edges - start)
            columns = list(random.integers(0, max(edges // 16, 2), (2, count)) * spread)
            columns += [random.integers(1, 10**4, count) / 100] * weighted
            table = pa.table(columns, names=list("abc"[: len(columns)]))
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def peer(path):
    import pandas
    import scipy.sparse

    frame = pandas.read_csv(path, header=None)
    ends, ids = pandas.factorize(frame[[0, 1]].to_numpy().ravel(), sort=True)
    weights = frame[2].to_numpy() if 2 in frame else np.ones(len(frame), np.float32)
    matrix = scipy.sparse.coo_array((weights, (ends[0::2], ends[1::2])), (len(ids),) * 2).tocsr()
    return matrix.maximum(matrix.T)


def measure(reader, path):
    """Prints the seconds taken and the peak size of this whole process."""
    from clcuda.cudax.graph import read

    start = time.perf_counter()
    {"clcuda": partial(read, duplicates="last"), "peer": peer}[reader](path)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit]))


def run(reader, path, edges):
    """Nanoseconds and bytes an edge."""
    command = [sys.executable, __file__, "--measure", reader, path]
    seconds, peak = json.loads(subprocess.check_output(command))
    return seconds * 1e9 / edges, peak / edges


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=40_000_000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(*arguments.measure)
    edges, missed = arguments.edges, False
    print(f"{edges:,} undirected edges; growth is the time an edge over that at a quarter the size")
    print(f"{'':22}{'ns/edge':>9}{'growth':>8}{'B/edge':>8}{'peer ns':>9}{'peer B':>8}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edges.csv")
        for name, shape in CASES.items():
            write(path, edges // 4, *shape)
            small, _ = run("clcuda", path, edges // 4)
            write(path, edges, *shape)
            (ours, peak), (theirs, their_peak) = (run(r, path, edges) for r in ("clcuda", "peer"))
            growth = ours / small
            print(f"{name:22}{ours:9.0f}{growth:8.2f}{peak:8.1f}{theirs:9.0f}{their_peak:8.1f}")
            missed |= peak >= MOST_BYTES or growth > MOST_GROWTH
    if missed:
        print(f"missed: under {MOST_BYTES} B/edge (the interpreter counts), growth {MOST_GROWTH}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
