"""The memory that holds derivatives: each active root has a shadow, laid out as it is."""

from __future__ import annotations

from collections.abc import Collection

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, element, op
from clcuda.lang.ir.types import LONG, Pointer, Vector
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.from_ssa import place_of
from clcuda.lang.passes.autodiff.signature import Signature
from clcuda.lang.passes.autodiff.ssa import Place, expression


class Shadows:
    """A pointer to vectors among `scalarised` has a shadow that points to their components."""

    def __init__(self, names: Signature, scalarised: Collection[ir.Var] = ()) -> None:
        self._names = names
        self._scalarised = scalarised
        self.of_root: dict[ir.Var, ir.Var] = {}

    def root(self, root: ir.Var) -> ir.Var:
        if root not in self.of_root:
            name, type_, held = f"d-{root.name}", root.type, ssa.element_of(root)
            if not ssa.is_argument(root):
                self.of_root[root] = ir.Var(name, type_, root.space, root.span)
                return self.of_root[root]
            if root in self._scalarised and type_ == Pointer(held) and isinstance(held, Vector):
                type_ = Pointer(held.element)
            self.of_root[root] = self._names.parameter("shadow", root, type_, name)
        return self.of_root[root]

    def place(self, place: Place) -> Place:
        return place._replace(root=self.root(place.root))

    def expression(self, place: Place) -> ir.Expr:
        shadow = self.root(place.root)
        if shadow.type == place.root.type:
            return place_of(self.place(place))
        vector = ssa.element_of(place.root)
        start = op("*", cast(LONG, expression(place.indices[0])), vector.count)
        index = op("+", start, vector.position(place.path[0]))
        return element(shadow, index, span=place.span)
