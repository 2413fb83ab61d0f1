"""A NetworkX graph as the backend holds it, and NetworkX's way of failing."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import networkx as nx

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.errors import ConvergenceError

_EXACT_FLOATS = 2**53


class HeldGraph:
    """Refers to the original, and keeps no copy: nothing would tell of a weight edited in place."""

    __networkx_backend__ = "clcuda"

    def __init__(self, original: Any) -> None:
        self.original = original

    def is_directed(self) -> bool:
        return bool(self.original.is_directed())

    def is_multigraph(self) -> bool:
        return bool(self.original.is_multigraph())

    def graph(self, weight: Hashable | None = None) -> Graph:
        """The original as it is now."""
        return self.measured(weight)[0]

    def measured(self, weight: Hashable | None) -> tuple[Graph, bool]:
        """The same, and whether its weights are all integers."""
        # Found in NetworkX's cache, this would draw a warning about stale copies.
        cache = getattr(self.original, "__networkx_cache__", None) or {}
        cache.get("backends", {}).pop(self.__networkx_backend__, None)
        integral = weight is None or self._check_weights(weight)
        with translated():
            return Graph.from_networkx(self.original, weight), integral

    def _check_weights(self, weight: Hashable) -> bool:
        """Declines what a float would change, such as fractions. Says whether all are integers."""
        values = [value for _, _, value in self.original.edges(data=weight, default=1)]
        kinds = set(map(type, values))
        for kind in kinds:
            is_float = issubclass(kind, numbers.Real) and not issubclass(kind, numbers.Rational)
            if not (is_float or issubclass(kind, numbers.Integral)):
                raise NotImplementedError(f"clcuda takes no weights of type {kind.__name__}")
        integral = all(issubclass(kind, numbers.Integral) for kind in kinds)
        if integral and sum(map(abs, map(int, values))) > _EXACT_FLOATS:
            raise NotImplementedError("these integer weights would not add exactly as floats")
        return integral


@contextmanager
def translated(max_iter: int = 0) -> Iterator[None]:
    """What we refuse is declined, so that NetworkX may answer or raise an error of its own."""
    try:
        yield
    except ConvergenceError as error:
        raise nx.PowerIterationFailedConvergence(max_iter) from error
    except (TypeError, ValueError) as error:
        raise NotImplementedError(str(error)) from error
