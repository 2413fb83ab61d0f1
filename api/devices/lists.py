"""Lists of arrays, which a kernel takes as pointers to pointers, on a device with no addresses.

A buffer has no address that another may hold. So for one launch the listed buffers are copied into
a single one, together with tables in which each entry is the distance from itself to its array.
The arrays' lengths follow the entries.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clcuda.api.devices.interface import Argument, DeviceStream, View
from clcuda.lang.ir.types import round_up

_ALIGNMENT = 16


class Gathered:
    """In `arguments` a list is a view of its table, and a view of a listed buffer has moved.

    The allocations have `nbytes`, and `copy_part(source, nbytes, to, start)`.
    """

    def __init__(self, arguments: Sequence[Argument], stream: DeviceStream) -> None:
        self._end = 0
        self._starts: dict[Any, int] = {}
        self._tables: dict[int, list[int]] = {}
        tables = {at: self._place(x) for at, x in enumerate(arguments) if isinstance(x, list)}
        whole: Any = stream.device.allocate(self._end)
        self._whole = whole
        for start, entries in self._tables.items():
            whole._write(np.array(entries, np.int64).view(np.uint8), start, stream)
        for buffer, start in self._starts.items():
            if buffer.nbytes:
                whole.copy_part(buffer, buffer.nbytes, start, 0)
        self.arguments = list(arguments)
        for at, argument in enumerate(arguments):
            if isinstance(argument, list):
                self.arguments[at] = View(whole, tables[at], (len(argument),), (8,))
            elif isinstance(argument, View) and argument.allocation in self._starts:
                self.arguments[at] = argument._replace(
                    allocation=whole, offset=self._place(argument)
                )

    def scatter(self) -> None:
        """Copy back what the launch may have written."""
        for buffer, start in self._starts.items():
            if buffer.nbytes:
                buffer.copy_part(self._whole, buffer.nbytes, 0, start)

    def _reserve(self, nbytes: int) -> int:
        start, self._end = self._end, round_up(self._end + nbytes, _ALIGNMENT)
        return start

    def _place(self, item: Any) -> int:
        """Where an array, or the table of a list, starts in the one buffer."""
        if isinstance(item, list):
            start = self._reserve(16 * len(item))
            if item:
                self._tables[start] = [self._place(x) - start - 8 * n for n, x in enumerate(item)]
                self._tables[start] += [len(x) if isinstance(x, list) else x.shape[0] for x in item]
            return start
        if item.allocation not in self._starts:
            self._starts[item.allocation] = self._reserve(item.allocation.nbytes)
        return int(self._starts[item.allocation] + item.offset)
