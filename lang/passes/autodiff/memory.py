"""Resolves places and pointers to the roots that they lie in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import long
from clcuda.lang.ir.types import BOOL, INT, LONG, Array, FixedArray, Pointer, Scalar, Struct, Type
from clcuda.lang.passes.autodiff.builder import Builder, Value, is_constant
from clcuda.lang.passes.autodiff.ssa import ZERO, Atom, Load, Place, Store, element_of
from clcuda.lang.source import Span


class Target(NamedTuple):
    """What a pointer points into. Within a shaped array it is one element, at `indices`."""

    root: ir.Var
    path: tuple[str, ...] = ()
    indices: tuple[Atom, ...] = ()


def no_rule(what: str, span: Span, hint: str = "") -> CompileError:
    return CompileError(f"{what} cannot be differentiated", span, hint)


class Memory:
    def __init__(self, builder: Builder) -> None:
        self._b = builder
        self._numbers: dict[Target, int] = {}
        self._targets: dict[int, Target] = {}

    def start_of(self, root: ir.Var) -> Value:
        return self._number(Target(root)), long(0)

    def pointer_to(self, place: Place) -> Value:
        b, (root, indices, path, span) = self._b, place
        if isinstance(root.type, Array):
            return self._number(Target(root, path, indices)), long(0)
        offset = b.converted(LONG, indices[0], span) if indices else long(0)
        for index, extent in zip(indices[1:], _shape(root)[1:], strict=True):
            row = b.operation(LONG, "*", (offset, long(extent)), span)
            offset = b.operation(LONG, "+", (row, b.converted(LONG, index, span)), span)
        return self._number(Target(root, path)), offset

    def each_target(self, number: Atom, span: Span, act: Callable[[Target], Value]) -> Value:
        """`act` on whichever target `number` stands for."""
        choices = sorted(self._b.choices(number) - {0})
        if not choices or (
            isinstance(number, ir.Var) and any(self._targets[n].indices for n in choices)
        ):
            raise no_rule("an access through this pointer", span, "keep an index instead")

        def among(first: int, *others: int) -> Value:
            if not others:
                return act(self._targets[first])
            test = self._b.operation(BOOL, "=", (number, ir.Const(INT, first)), span)
            return self._b.fork(test, lambda: among(first), lambda: among(*others))

        return among(*choices)

    def element(
        self, target: Target, base: Type, offset: Atom, indices: Sequence[Atom], span: Span
    ) -> Place:
        b, root = self._b, target.root
        if not isinstance(base, Pointer):
            return Place(root, tuple(indices), (), span)
        (index,) = indices
        if target.path or not isinstance(root.type, Pointer | FixedArray):
            if not is_constant(index, 0):
                what = "indexing a pointer to a variable, a field or a shaped array's element"
                raise no_rule(what, span, "index the array itself")
            if not isinstance(root.type, Pointer | FixedArray):
                return Place(root, target.indices, target.path, span)
        if not is_constant(offset, 0):
            index = b.operation(LONG, "+", (offset, b.converted(LONG, index, span)), span)
        digits: list[Atom] = []
        for extent in reversed(_shape(root)[1:]):
            operands = index, ir.Const(index.type, extent)
            digits.insert(0, b.operation(index.type, "rem", operands, span))
            index = b.operation(index.type, "/", operands, span)
        return Place(root, (index, *digits), target.path, span)

    def load(self, place: Place, type_: Type) -> Value:
        loads = [
            Load(ir.Var(place.root.name, scalar, span=place.span), part)
            for part, scalar in self._parts(place, type_)
        ]
        self._b.out += loads
        return tuple([load.var for load in loads])

    def store(self, place: Place, type_: Type, value: Value) -> Value:
        parts = zip(self._parts(place, type_), value, strict=True)
        self._b.out += [Store(part, atom) for (part, _), atom in parts]
        return ()

    def _parts(self, place: Place, type_: Type) -> list[tuple[Place, Scalar]]:
        if not isinstance(type_, Scalar | Struct) or isinstance(element_of(place.root), Pointer):
            raise no_rule("a pointer that is kept in memory", place.span)
        if isinstance(type_, Scalar):
            return [(place, type_)]
        members = [(place._replace(path=(*place.path, name)), t) for name, t in type_.fields]
        return [part for member in members for part in self._parts(*member)]

    def _number(self, target: Target) -> ir.Const:
        number = self._numbers.setdefault(target, len(self._numbers) + 1)
        self._targets[number] = target
        return ir.Const(INT, number)


def whole(root: ir.Var, span: Span) -> Place:
    """The place of a variable that lives in memory; a global is an array of one."""
    return Place(root, (ZERO,) if isinstance(root.type, Pointer) else (), (), span)


def _shape(root: ir.Var) -> tuple[int, ...]:
    return root.type.shape if isinstance(root.type, FixedArray) else ()
