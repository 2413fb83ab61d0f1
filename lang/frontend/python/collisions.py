"""Decides which updates of elements in a parallel loop must be atomic."""

from __future__ import annotations

import ast
from collections.abc import Sequence

Owners = tuple[str | None, ...]  # for each subscript of a place, the parallel index that it is


class Collisions:
    """An element is one pass's own if all updates of its array have the indices in one position."""

    def __init__(self, function: ast.AST, loop: ast.For, indices: Sequence[str]) -> None:
        self._indices = set(indices)
        self._aliases: dict[str, str] = {}
        self._owners: dict[str, set[Owners]] = {}
        for node in ast.walk(function):
            match node:
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        self._note_aliases(target, value)
        for node in ast.walk(loop):
            match node:
                case ast.AugAssign(target=ast.Subscript() | ast.Attribute() as place):
                    self._note_update(place)
                case ast.Call(args=[place, *_]) if "atomic_" in ast.unparse(node.func):
                    self._note_update(place)

    def may_collide(self, target: ast.expr) -> bool:
        """Whether another pass might update `target` too."""
        if isinstance(target, ast.Name):
            return False
        array, owners = self._parts(target)
        return not self._indices <= set(owners) or self._owners[array] != {owners}

    def _note_aliases(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Tuple(elts=targets), ast.Tuple(elts=values):
                for pair in zip(targets, values, strict=False):
                    self._note_aliases(*pair)
            case ast.Name(id=name), ast.Name(id=other) if self._root(name) != self._root(other):
                self._aliases[self._root(name)] = self._root(other)

    def _note_update(self, place: ast.expr) -> None:
        array, owners = self._parts(place)
        self._owners.setdefault(array, set()).add(owners)

    def _root(self, name: str) -> str:
        while name in self._aliases:
            name = self._aliases[name]
        return name

    def _parts(self, place: ast.expr) -> tuple[str, Owners]:
        """A place's array, and its subscripts as far as the last parallel index."""
        subscripts: list[ast.expr] = []
        while isinstance(place, ast.Subscript | ast.Attribute):
            if isinstance(place, ast.Subscript):
                given = place.slice
                subscripts[:0] = given.elts if isinstance(given, ast.Tuple) else [given]
            place = place.value
        owners = [text if text in self._indices else None for text in map(ast.unparse, subscripts)]
        while owners and owners[-1] is None:
            owners.pop()
        return self._root(ast.unparse(place)), tuple(owners)
