"""Histograms. NumPy chooses the edges, and the device counts between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.algorithms import extremes
from clcuda.api.algorithms.arrays import Output, Result, on_host, packed, require_numbers, unset
from clcuda.api.algorithms.launching import Kernels, clear, convert, count_of
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import kind_of

_MOST_BINS = 2**31 - 2
_SHARED_BYTES = 16 * 1024  # for a block's own copy of the bins
_SEGMENT, _ELEMENTS_A_BIN = 8192, 16  # the least work of a block


def histogram(
    array: Any,
    bins: Any = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: Any = None,
) -> tuple[Result, Result]:
    """The counts and the edges, as `numpy.histogram` gives them.

    `bins` is a number of equal bins across `range`, which by default is the data's, or their edges.
    """
    x = describe(array, "the array given to histogram")
    require_numbers(x, allows_complex=False)
    given = None if weights is None else describe(weights, "argument weights of histogram")
    if given:
        require_numbers(given, allows_complex=False)
        if given.shape != x.shape:
            raise ValueError(f"{given.name} has shape {given.shape}, but the array has {x.shape}")
    edges, for_host = _edges(array, x, bins, range), on_host(x, given or x)
    dtype = given.dtype if given else np.dtype(np.int64)
    with Session(current_device()) as session:
        out = Output(dtype, (len(edges) - 1,), for_host, session)
        if len(edges) > 1:
            tallies = _tally(session, packed(array, x), given and packed(weights, given), edges)
            convert(session, tallies, out.buffer, dtype)
    counts = out.result()
    if density:
        found = np.asarray(counts)
        counts = found / np.diff(edges).astype(float) / found.sum()
    return (counts, edges) if for_host else (asblock(counts, density), asblock(edges, copy=True))


def _numpy_dtype(x: Buffer) -> np.dtype[Any]:
    """The type in which NumPy takes the elements. It has no arithmetic on bools or bfloat16."""
    return np.dtype({"b": "uint8", "V": "float32"}.get(x.dtype.kind, x.dtype))


def _edges(array: Any, x: Buffer, bins: Any, limits: Any) -> NDArray[Any]:
    if isinstance(bins, str):
        raise TypeError(f"bins must be a number or an array of edges, not the rule {bins!r}")
    if not isinstance(bins, int | float | np.generic | list | tuple | range):
        bins = asblock(bins, copy=True).numpy()
    needs_limits = np.ndim(bins) == 0 and limits is None and x.size
    ends = [extremes.min(array), extremes.max(array)] if needs_limits else []
    edges = np.histogram_bin_edges(np.array(ends, _numpy_dtype(x)), bins, limits)
    if not len(edges) or edges.dtype.kind not in "iuf" or np.isnan(edges).any():
        raise ValueError(f"the edges of a histogram must be real numbers, not {edges}")
    if len(edges) - 1 > _MOST_BINS:
        raise ValueError(f"there are {len(edges) - 1} bins; the limit is {_MOST_BINS}")
    return edges


def _tally(session: Session, x: Buffer, weights: Buffer | None, edges: NDArray[Any]) -> Buffer:
    n, bins = x.size, len(edges) - 1
    word = np.result_type(_numpy_dtype(x), edges.dtype)
    if word.itemsize < 4:
        word = np.dtype(np.float32 if word.kind == "f" else np.int32)
    total: np.dtype[Any]
    if weights:
        total = np.dtype(np.float64 if kind_of(weights.dtype) == "f" else np.uint64)
    else:
        total = np.dtype(np.uint32 if n < 2**32 else np.uint64)
    tallies = unset(session, total, bins)
    clear(session, tallies)
    with np.errstate(all="ignore"):  # a useless scale only costs a search
        scale = float(np.float32(bins / (np.float64(edges[-1]) - np.float64(edges[0]))))
    types = {"item": x.dtype, "word": word, "total": total, "weight": (weights or x).dtype}
    kernels = Kernels(session, "histograms", 0, weighted=weights is not None, **types)
    on_device = describe(asblock(edges.astype(word), copy=True), "the edges")
    name, segment, shared = "tally", _SEGMENT, 0
    if tallies.nbytes <= _SHARED_BYTES:
        name, shared = "tally-by-block", tallies.nbytes
        segment = max(_SEGMENT, _ELEMENTS_A_BIN * bins)
    arguments = n, segment, x, weights or x, on_device, bins, scale, tallies
    kernels.on_blocks(name, count_of(n, segment), *arguments, shared=shared)
    return tallies
