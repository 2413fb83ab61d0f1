"""Lets open tapes know what the host does with arrays, on whichever thread it does it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Watcher(ABC):
    @abstractmethod
    def saw(self, sources: Sequence[Any], result: Any) -> None:
        """The host made or changed `result` from the contents of the arrays among `sources`."""

    @abstractmethod
    def copy(self, target: Any, source: Any, count: int, stream: Any) -> bool:
        """Whether it has copied `count` elements itself, in a way that it can follow."""

    @abstractmethod
    def adopt(self, operands: Sequence[Any]) -> Any:
        """The observer, if any, of a launch with these operands on a thread that has none."""


class Unrecorded(NamedTuple):
    """The result of work of our own that no tape has recorded."""

    where: str


WATCHERS: list[Watcher] = []
UNKNOWN = object()  # a result that cannot be watched in its turn


def report(sources: Sequence[Any], result: Any) -> None:
    for watcher in tuple(WATCHERS):
        watcher.saw(sources, result)


def reported(outcome: Callable[[Any, Any], Any]) -> Callable[[_Method], _Method]:
    """Reports the calls of an array's method. `outcome(array, result)` is where the data went."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def call(self: Any, *args: Any, **options: Any) -> Any:
            result = method(self, *args, **options)
            if WATCHERS:
                report((self, *args), outcome(self, result))
            return result

        return cast(_Method, call)

    return decorate


reads = reported(lambda array, result: result)
writes = reported(lambda array, result: array)
exports = reported(lambda array, result: UNKNOWN)
