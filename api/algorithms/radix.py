"""A stable radix sort, a byte of the keys at a time from the least significant."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clcuda.api.algorithms.arrays import unset
from clcuda.api.algorithms.launching import Kernels, blocks_may_wait, clear, count_of
from clcuda.api.algorithms.sums import scan_into
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import kind_of
from clcuda.lang.limits import WARP

_DIGITS = 256
_MOST_KEYS = 2**32 - 1
_SEGMENT = 8192
_TILE_WARPS, _TILE_BYTES = 12, 32 * 1024
_WORDS_A_PASS = 260  # as in radix.lisp

# Takes the pass's number, whether to number the keys, the keys and values, and where they go.
_Pass = Callable[[int, bool, Buffer, Buffer, Buffer, Buffer], None]


def require_sortable_size(keys: Buffer) -> None:
    if keys.size > _MOST_KEYS:
        raise ValueError(f"{keys.name} has {keys.size} elements; the limit is {_MOST_KEYS}")


def radix_sort(
    session: Session,
    keys: Buffer,
    values: Buffer | None = None,
    keys_out: Buffer | None = None,
    values_out: Buffer | None = None,
    passes: int = 0,
) -> None:
    """Sort real keys by their lowest `passes` bytes, or by all. No output may be an input.

    `values_out` gets the `values`, which have 32 bits, or without them the keys' positions.
    """
    n, size, kind = keys.size, keys.dtype.itemsize, kind_of(keys.dtype)
    if not n:
        return
    passes, bits = passes or size, np.dtype(f"u{size}")
    words = {
        "item": bits,
        "word": np.promote_types(bits, np.uint32),
        "sign": 1 << 8 * size - 1 if kind in "if" else 0,
        "infinity": int(np.array(np.inf, keys.dtype).view(bits)) if kind == "f" else 0,
        "carries": values_out is not None,
    }
    if blocks_may_wait(session):
        run_pass = _in_one_kernel(session, keys, passes, words)
    else:
        run_pass = _in_two_kernels(session, keys, words)
    none = unset(session, np.uint32, 0)
    spare_values = unset(session, np.uint32, n if values_out and passes > 1 else 0)
    # The passes alternate, and the last fills the outputs.
    targets = [
        (keys_out or unset(session, bits, n), values_out or none),
        (unset(session, bits, n if passes > 1 else 0), spare_values),
    ]
    source = keys, values or unset(session, np.uint32, 0)
    for number in range(passes):
        target = targets[(passes - 1 - number) % 2]
        run_pass(number, number == 0 and values is None, *source, *target)
        source = target


def _in_one_kernel(session: Session, keys: Buffer, passes: int, words: dict[str, Any]) -> _Pass:
    n, threads = keys.size, WARP * _TILE_WARPS
    items = _TILE_BYTES // words["word"].itemsize // threads
    tiles = count_of(n, threads * items)
    kernels = Kernels(session, "radix", _TILE_WARPS, passes=passes, items=items, **words)
    state = unset(session, np.uint64, passes * _WORDS_A_PASS + tiles * _DIGITS)
    clear(session, state)
    blocks = min(tiles, 4 * session.device.compute_units)
    kernels.on_blocks("count-all-digits", blocks, n, keys, state)
    return lambda number, *rest: kernels.on_blocks("place-tiles", tiles, n, number, state, *rest)


def _in_two_kernels(session: Session, keys: Buffer, words: dict[str, Any]) -> _Pass:
    n, kernels = keys.size, Kernels(session, "radix", 1, **words)
    blocks = count_of(n, _SEGMENT)
    counts, starts = (unset(session, np.uint32, _DIGITS * blocks) for _ in range(2))
    suffix, threads = ("-serially", 1) if session.device.is_host else ("", WARP)

    def launch(name: str, *arguments: Buffer | int) -> None:
        kernels.on_blocks(name + suffix, blocks, n, _SEGMENT, *arguments, threads=threads)

    def run_pass(number: int, is_numbering: bool, *arrays: Buffer) -> None:
        launch("count-digits", number, arrays[0], counts)
        scan_into(session, counts, starts, np.uint32, exclusive=True)
        launch("place-by-digit", number, starts, is_numbering, *arrays)

    return run_pass
