"""Decides which updates of elements in a parallel loop must be atomic.

This is a rule of the Python spelling, about how subscripts are written. It is applied before there
are types or IR, because an atomic update converts its operand differently from a plain one.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence

from clcuda.lang.analysis.callgraph import closure

Owners = tuple[str | None, ...]  # for each subscript of a place, the parallel index that it is


class Collisions:
    """An element is one pass's own if all updates of its array have the indices in one position."""

    def __init__(self, function: ast.AST, loop: ast.For, indices: Sequence[str]) -> None:
        self._indices = set(indices)
        self._sources: defaultdict[str, list[str]] = defaultdict(list)
        self._updates: list[tuple[set[str], Owners]] = []
        for node in ast.walk(function):
            match node:
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        self._note_sources(target, value)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._note_sources(target, value)
        for node in ast.walk(loop):
            match node:
                case ast.AugAssign(target=ast.Subscript() | ast.Attribute() as place):
                    self._updates.append(self._parts(place))
                case ast.Call(args=[place, *_]) if "atomic_" in ast.unparse(node.func):
                    self._updates.append(self._parts(place))

    def may_collide(self, target: ast.expr) -> bool:
        """Whether another pass might update `target` too."""
        if isinstance(target, ast.Name):
            return False
        arrays, owners = self._parts(target)
        differs = (arrays & others and theirs != owners for others, theirs in self._updates)
        return not self._indices <= set(owners) or any(differs)

    def _note_sources(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Tuple(elts=targets), ast.Tuple(elts=values):
                for pair in zip(targets, values, strict=False):
                    self._note_sources(*pair)
            case ast.Name(id=name), _:
                self._sources[name] += _passed_on(value)

    def _parts(self, place: ast.expr) -> tuple[set[str], Owners]:
        """The names of a place's array, and its subscripts as far as the last parallel index."""
        subscripts: list[ast.expr] = []
        while isinstance(place, ast.Subscript | ast.Attribute):
            if isinstance(place, ast.Subscript):
                given = place.slice
                subscripts[:0] = given.elts if isinstance(given, ast.Tuple) else [given]
            place = place.value
        owners = [text if text in self._indices else None for text in map(ast.unparse, subscripts)]
        while owners and owners[-1] is None:
            owners.pop()
        names = {ast.unparse(place), *_passed_on(place)}
        return closure(names, self._sources.__getitem__), tuple(owners)


def _passed_on(value: ast.expr) -> Iterator[str]:
    """The names of which `value` is one."""
    if isinstance(value, ast.Name):
        yield value.id
    elif isinstance(value, ast.IfExp):
        yield from (*_passed_on(value.body), *_passed_on(value.orelse))
