"""Kernels over the chunks of Dask arrays, for data past one machine or one GPU."""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError('clcuda.api.dask needs Dask: run pip install ".[dask]" in a clone') from error

from clcuda.api.dask.graphs import bfs, pagerank, sssp, weakly_connected_components
from clcuda.api.dask.mapping import map_chunks, reduce_chunks
from clcuda.api.dask.partition import Chunk
from clcuda.api.dask.workers import Placement, pin_workers

__all__ = [
    "Chunk",
    "Placement",
    "bfs",
    "map_chunks",
    "pagerank",
    "pin_workers",
    "reduce_chunks",
    "sssp",
    "weakly_connected_components",
]
