"""Names a call's arguments as the installed NetworkX does, and fills in its defaults."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import networkx as nx

_signature = cache(inspect.signature)


@cache
def original(name: str) -> Any:
    """NetworkX's function that is dispatched under this name."""
    if name.startswith("bipartite_"):
        return getattr(nx.bipartite, name.removeprefix("bipartite_"))
    for kind in nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph:
        if name == f"{kind.__name__.lower()}__new__":
            return kind.__new__
    homes = nx, nx.community, nx.bipartite, nx.algorithms.tournament
    return next(getattr(home, name) for home in homes if hasattr(home, name))


def default(name: str, parameter: str) -> Any:
    return _signature(original(name)).parameters[parameter].default


def arguments(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    bound = _signature(original(name)).bind(*args, **kwargs)
    bound.apply_defaults()
    given = dict(bound.arguments)
    given.pop("backend", None)
    if extra := given.pop("backend_kwargs", None):
        raise TypeError(f"{name}() got an unexpected keyword argument {next(iter(extra))!r}")
    return given


def taken_by(function: Callable[..., Any], name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that our function has a parameter for. Any other must be at its default."""
    taken = _signature(function).parameters
    for parameter, value in given.items():
        if parameter not in taken and value is not default(name, parameter):
            raise NotImplementedError(f"clcuda's {name} does not take {parameter}")
    return {parameter: value for parameter, value in given.items() if parameter in taken}
