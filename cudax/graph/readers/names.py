"""Numbers the distinct texts of a file's ids, in the order in which they are met."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from clcuda.cudax.graph.csr import Array


class Names:
    """A dict serves single cells, and Arrow whole columns. Each catches up when it is used."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._codes: dict[str, int] = {}
        self._in_arrow: Any = None

    def of_cells(self, cells: Sequence[str]) -> Array:
        codes = self._codes
        codes.update(zip(self.texts[len(codes) :], count(len(codes))))
        fresh = [cell for cell in dict.fromkeys(cells) if cell not in codes]
        codes.update(zip(fresh, count(len(codes))))
        self.texts += fresh
        return np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))

    def of_columns(self, columns: Sequence[Any]) -> list[Array]:
        """The codes for Arrow arrays of strings. Give it many, as it hashes known texts again."""
        import pyarrow as pa

        chunks = [self._known(), *(column.cast(pa.large_string()) for column in columns)]
        coded = pa.chunked_array(chunks).dictionary_encode()
        self._in_arrow = coded.chunks[-1].dictionary
        self.texts += self._in_arrow[len(self.texts) :].to_numpy(zero_copy_only=False).tolist()
        codes = [np.from_dlpack(chunk.indices) for chunk in coded.chunks]
        return codes[len(codes) - len(columns) :]

    def ascending(self) -> Array:
        """The codes, in the order of their texts."""
        if self._in_arrow is None:
            return np.array(sorted(range(len(self.texts)), key=self.texts.__getitem__), np.int64)
        import pyarrow.compute as pc

        return np.from_dlpack(pc.sort_indices(self._known())).astype(np.int64)

    def _known(self) -> Any:
        import pyarrow as pa

        before = [] if self._in_arrow is None else [self._in_arrow]
        later = pa.array(self.texts[sum(map(len, before)) :], pa.large_string())
        return before[0] if before and not len(later) else pa.concat_arrays([*before, later])
