"""Keeps a library's handles and plans for reuse, and destroys each exactly once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from clcuda.driver_api import CudaError

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.context import Context, Resource

CAPACITY = 16  # in each context


class Handles:
    """The least recently used is destroyed first, and all go with their context."""

    def __init__(self) -> None:
        self._kept: dict[Context, dict[Hashable, Resource]] = {}

    def get(
        self,
        context: Context,
        key: Hashable,
        create: Callable[[], Any],
        destroy: Callable[[Any], object],
    ) -> Any:
        if context not in self._kept:
            self._kept = {old: kept for old, kept in self._kept.items() if not old.closed}
        kept = self._kept.setdefault(context, {})
        if (resource := kept.pop(key, None)) is None:
            from clcuda.api.backends.cuda.context import Resource

            resource = Resource(context, _with_room(context, create), destroy, wait=True)
        kept[key] = resource
        if len(kept) > CAPACITY:
            kept.pop(next(iter(kept))).release()
        return resource.handle

    def clear(self) -> None:
        contexts, self._kept = self._kept, {}
        for kept in contexts.values():
            for resource in kept.values():
                resource.release()


def _with_room(context: Context, create: Callable[[], Any]) -> Any:
    """Libraries allocate behind the pool's back, so the memory they lack may be idle in it."""
    try:
        return create()
    except CudaError as error:
        if "ALLOC" not in error.name:
            raise
    context.free_memory()
    return create()
