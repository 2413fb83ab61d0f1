"""Marks each access to shared or global memory in inlined code with a statement of its own."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from clcuda.lang.analysis.alias import array_of, root_of
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.usage import Usage
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Repeat, Routine, Scope
from clcuda.lang.ir.nodes import Expr
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import Array, FixedArray, Pointer
from clcuda.lang.ir.walk import children, replace
from clcuda.lang.passes.inline.flatten import frozen
from clcuda.lang.passes.sanitize.formulas import Term
from clcuda.lang.passes.sanitize.values import ALLOWS_RACES
from clcuda.lang.source import Span


class Kind(IntEnum):
    WRITE = 0
    READ = 1
    ATOMIC = 2
    ATOMIC_READ = 3

    @property
    def only_reads(self) -> bool:
        return self in (Kind.READ, Kind.ATOMIC_READ)

    def races_with(self, other: Kind) -> bool:
        """Whether two such accesses to one cell must be ordered."""
        both_atomic = min(self, other) >= Kind.ATOMIC
        return not (both_atomic or (self.only_reads and other.only_reads))


class Access(ir.Node):
    """An access to `place`, in the array `var` or, with None, behind a pointer that may vary.

    A write stores `value`. Any other kind stands before the statement that makes the access.
    """

    kind: Kind
    place: Expr
    var: ir.Var | None
    span: Span
    value: Expr | None = None
    overwrites: bool = False  # whatever was there does not matter


class AccessMarker:
    """`escaped` arrays are those that a varying pointer may lead to; `allowed` ones may race."""

    def __init__(self, routines: list[Routine]) -> None:
        self._usage = Usage(routines)
        self.escaped: dict[ir.Var, None] = {}
        self.allowed: set[ir.Var] = set()
        self.routines = [replace(routine, body=self._body(routine.body)) for routine in routines]

    def _owner(self, place: ir.Node) -> Any:
        """The variable that holds `place`; None in a table, or behind a pointer that may vary."""
        root = root_of(place)
        is_direct = not isinstance(root, ir.Index) or self._usage.is_direct(root.base)
        return array_of(root) if is_direct else None

    def _is_visible(self, place: ir.Node) -> bool:
        """Whether `place` is memory that another thread may reach."""
        root = root_of(place)
        if not self._usage.is_load(root):
            return False
        if (owner := self._owner(place)) is None:
            return not (isinstance(root, ir.Index) and isinstance(root.base, ir.Table))
        is_list = isinstance(owner.type, Pointer) and isinstance(owner.type.element, Pointer)
        if is_list and owner.space == "global":
            self.escaped[owner] = None
            return False
        return bool(owner.space != "local")

    def _body(self, body: ir.Body) -> ir.Body:
        out: Code = []
        node: Any
        for node in body:
            if isinstance(node, Scope | Repeat):
                out.append(replace(node, body=self._body(node.body)))
            elif isinstance(node, ir.If):
                self._reads(node.test, out)
                out.append(ir.If(node.test, self._body(node.then), self._body(node.otherwise)))
            elif isinstance(node, ir.Assign):
                self._assign(node, out)
            elif isinstance(node, ir.Assert) and node.message is ALLOWS_RACES:
                self._allow(node, out)
            else:
                for child in children(node):
                    self._reads(child, out)
                out.append(node)
        return tuple(out)

    def _allow(self, note: ir.Assert, out: Code) -> None:
        array = note.details[0]
        if isinstance(array, ir.Address) and (owner := self._owner(array.place)):
            self.allowed.add(owner)
        elif isinstance(array, ir.Ref) and array.var.space == "global":
            self.allowed.add(array.var)
        else:
            out.append(note)  # only the running kernel can tell which array is meant

    def _assign(self, node: ir.Assign, out: Code) -> None:
        self._reads(node.value, out)
        self._reads_within(node.place, out)
        if not self._is_visible(node.place):
            out.append(node)
            return
        value = Term(node.value).named("stored", out).node
        place = frozen(node.place, out)
        out.append(Access(Kind.WRITE, place, self._owner(place), node.span, value, True))

    def _reads_within(self, place: ir.Node, out: Code) -> None:
        root = root_of(place)
        if isinstance(root, ir.Index):
            for part in root.indices if self._usage.is_direct(root.base) else children(root):
                self._reads(part, out)

    def _reads(self, node: Any, out: Code) -> None:
        if self._usage.is_load(root_of(node)):
            self._reads_within(node, out)
            if self._is_visible(node):
                out.append(Access(Kind.READ, node, self._owner(node), root_of(node).span))  # type: ignore[attr-defined]
        elif isinstance(node, ir.Select):
            self._reads(node.test, out)
            then: Code = []
            otherwise: Code = []
            self._reads(node.then, then)
            self._reads(node.otherwise, otherwise)
            if then or otherwise:
                out.append(ir.If(node.test, tuple(then), tuple(otherwise)))
        elif is_atomic(node):
            place = node.args[0].place  # type: ignore[union-attr]
            self._reads_within(place, out)
            for operand in node.args[1:]:
                self._reads(operand, out)
            if self._is_visible(place):
                kind = Kind.ATOMIC_READ if node.name == "atomic-load" else Kind.ATOMIC
                overwrites = node.name in ("atomic-exch", "atomic-store")
                out.append(Access(kind, place, self._owner(place), node.span, None, overwrites))
        elif isinstance(node, ir.Address):
            self._reads_within(node.place, out)
            self._escape(self._owner(node.place))
        elif isinstance(node, ir.Ref) and isinstance(node.type, Pointer | Array | FixedArray):
            self._escape(node.var)
        elif not isinstance(node, ir.Dimension):
            for child in children(node):
                self._reads(child, out)

    def _escape(self, owner: object) -> None:
        if isinstance(owner, ir.Var) and owner.space != "local":
            self.escaped[owner] = None
