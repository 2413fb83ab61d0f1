"""The memory that holds derivatives: each active root has a shadow, laid out as it is.

The derivatives of narrow floats are floats, so that a sum of many small terms loses none.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, element, op
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import (
    FLOAT,
    LONG,
    NARROW_FLOATS,
    Array,
    FixedArray,
    Pointer,
    Scalar,
    Struct,
    Vector,
)
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.from_ssa import place_of
from clcuda.lang.passes.autodiff.signature import Signature
from clcuda.lang.passes.autodiff.ssa import Place, expression


def is_widened(element: Any) -> bool:
    """Whether the shadow of an element is twice its size: it is narrow floats and nothing else."""
    parts = [leaf.type for leaf in leaves(element)]
    return all(x in NARROW_FLOATS for x in parts) and element.size == 2 * len(parts)


def _shadow_type(type_: Any, is_argument: bool) -> Any:
    """The host makes an argument's shadow, and cannot widen only some of a struct's fields."""
    if isinstance(type_, Array | FixedArray | Pointer):
        return replace(type_, element=_shadow_type(type_.element, is_argument))
    if isinstance(type_, Struct) and (is_widened(type_) or not is_argument):
        members = tuple([(name, _shadow_type(member, False)) for name, member in type_.fields])
        return type_ if members == type_.fields else Struct(f"d-{type_.name}", members)
    return FLOAT if type_ in NARROW_FLOATS else type_


class Shadows:
    """A pointer to vectors among `scalarised` has a shadow that points to their components."""

    def __init__(self, names: Signature, scalarised: Collection[ir.Var] = ()) -> None:
        self._names = names
        self._scalarised = scalarised
        self.of_root: dict[ir.Var, ir.Var] = {}

    def root(self, root: ir.Var) -> ir.Var:
        if root not in self.of_root:
            name, held = f"d-{root.name}", ssa.element_of(root)
            type_ = _shadow_type(root.type, ssa.is_argument(root))
            if not ssa.is_argument(root):
                self.of_root[root] = ir.Var(name, type_, root.space, root.span)
                return self.of_root[root]
            is_plain = isinstance(held, Vector) and isinstance(held.element, Scalar)
            if root in self._scalarised and type_ == Pointer(held) and is_plain:
                type_ = Pointer(held.element)
            self.of_root[root] = self._names.parameter("shadow", root, type_, name)
        return self.of_root[root]

    def place(self, place: Place) -> Place:
        return place._replace(root=self.root(place.root))

    def expression(self, place: Place) -> ir.Expr:
        shadow = self.root(place.root)
        if not place.path or isinstance(ssa.element_of(shadow), Struct):
            return place_of(self.place(place))
        vector = ssa.element_of(place.root)
        start = op("*", cast(LONG, expression(place.indices[0])), vector.count)
        index = op("+", start, vector.position(place.path[0]))
        return element(shadow, index, span=place.span)
