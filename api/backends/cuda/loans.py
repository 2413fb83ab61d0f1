"""Keeps other libraries' arrays alive for as long as queued work may use them, with no wait."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from clcuda.api.backends.cuda.context import Context
from clcuda.api.backends.cuda.streams import CudaEvent, CudaStream, after_all_work
from clcuda.driver_api import CudaError

_MOST_RECENT, _MOST_RECENT_BYTES = 32, 64 << 20


class Loans:
    """An event costs as much as a launch, so the `recent` arrays, by `id`, will share one.

    Finalisers may enter any method at any point.
    """

    def __init__(self, context: Context, stream: CudaStream | None) -> None:
        """`stream` is the only one that uses recent arrays, or None if any may."""
        self._recent_stream = stream
        self.recent: dict[int, Any] = {}
        self._recent_bytes = 0
        self._context = context
        self._held: dict[CudaEvent, object] = {}  # oldest first

    def hold(self, owner: object, stream: CudaStream | None) -> None:
        context = self._context
        if stream is None:
            waits = not context.has_context_events
            return context.dispose(("" if waits else self._hold_for_all, owner, waits))
        with context.capture_lock:
            try:
                self._held[stream.record()] = owner
            except CudaError:
                self.hold(owner, None)
                raise
            self._drop_finished()

    def add_recent(self, arrays: Sequence[Any]) -> None:
        with self._context.capture_lock:
            if len(self.recent) >= _MOST_RECENT or self._recent_bytes >= _MOST_RECENT_BYTES:
                self.hold(self._take_recent(), self._recent_stream)
            for array in arrays:
                if id(array) not in self.recent:
                    self.recent[id(array)] = array
                    self._recent_bytes += array.nbytes

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Surrounds a wait for all work."""
        events, recent = list(self._held), self._take_recent()
        try:
            yield
        except BaseException:
            self.recent |= recent
            raise
        for event in events:
            self._held.pop(event, None)

    def clear(self) -> None:
        self._held.clear()
        self._take_recent()

    def _take_recent(self) -> dict[int, Any]:
        """A launch that found its array among them has been queued by now."""
        taken, self._recent_bytes = self.recent.copy(), 0
        self.recent.clear()
        return taken

    def _hold_for_all(self, owner: object) -> None:
        if self._context.usable:
            self._held[after_all_work(self._context)] = owner
            self._drop_finished()

    def _drop_finished(self) -> None:
        while len(self._held) > 1 and (oldest := next(iter(self._held))).done:
            self._held.pop(oldest, None)
