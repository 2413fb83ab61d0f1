"""Builds SSA form: tracks what each source variable holds through branches and loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    FALSE,
    TRUE,
    cast,
    long,
    ref,
    select,
    zero,
)
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import BOOL, Array, Pointer, Type
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.autodiff.ssa import (
    ZERO,
    Atom,
    Branch,
    Carried,
    Define,
    Merge,
    Repeat,
    Step,
    carry,
    counter,
    define,
    expression,
)
from clcuda.lang.source import Span

# The scalars of a value. A pointer or an array is two: the number of its target, and an offset.
Value = tuple[Atom, ...]
Arm = Callable[[], Value]

_INLINE_NODES = 7
_COMPARING = frozenset({"=", "/=", "<", ">", "<=", ">=", "not", "logand", "logior", "+", "-"})


def zeros(type_: Type) -> Value:
    if isinstance(type_, Pointer | Array):
        return ZERO, long(0)
    return tuple([zero(leaf.type) for leaf in leaves(type_)])  # type: ignore[misc]


def is_constant(atom: Atom, value: Any) -> bool:
    return isinstance(atom, ir.Const) and atom.value == value


class Builder:
    def __init__(self) -> None:
        self.out: list[Step] = []
        self.values: dict[ir.Var, Value] = {}
        self.loop_depth = 0
        self._choices: defaultdict[ir.Var, set[Any]] = defaultdict(set)
        self._coordinates: dict[Atom, ir.Expr] = {}

    def define(self, value: ir.Expr) -> ir.Var:
        var = define(self.out, value)
        nodes = list(walk(value))
        if len(nodes) <= _INLINE_NODES and all(map(_is_of_coordinates, nodes)):
            self._coordinates[var] = value
        return var

    def operation(self, type_: Type, name: str, operands: Iterable[Atom], span: Span) -> ir.Var:
        # A thread's index stays one expression, by which back ends know it.
        args = tuple([self._coordinates.get(atom) or expression(atom) for atom in operands])
        return self.define(ir.Op(type_, name, args, span))

    def converted(self, type_: Type, atom: Atom, span: Span) -> Atom:
        if atom.type == type_:
            return atom
        return self.define(cast(type_, self._coordinates.get(atom) or expression(atom), span))

    def choices(self, atom: Atom) -> set[Any]:
        """The constants that reach `atom` through joins."""
        return {atom.value} if isinstance(atom, ir.Const) else self._choices[atom]

    def fork(self, test: Atom, then: Arm, otherwise: Arm) -> Value:
        if isinstance(test, ir.Const):
            return then() if test.value else otherwise()
        before, out = self.values, self.out
        arms = []
        for arm in (then, otherwise):
            self.values, self.out = dict(before), []
            value = arm()
            arms.append((tuple(self.out), self.values, value))
        (yes, yes_values, yes_value), (no, no_values, no_value) = arms
        merges: list[Merge] = []

        def join(name: str, a: Atom, b: Atom) -> Atom:
            if a is b or (isinstance(a, ir.Const) and repr(a) == repr(b)):
                return a
            merges.append(Merge(var := ir.Var(name, a.type), a, b))
            self._choices[var] = self.choices(a) | self.choices(b)
            return var

        def joined(name: str, a: Value, b: Value) -> Value:
            return a if a is b else tuple([join(name, *pair) for pair in zip(a, b, strict=True)])

        self.values = {var: joined(var.name, yes_values[var], no_values[var]) for var in before}
        value, self.out = joined("chosen", yes_value, no_value), out
        if all(merge.var.type == BOOL for merge in merges) and all(map(_compares, yes + no)):
            out += yes + no  # `and` and `or` stay conditions that can be read off
            for var, a, b in merges:
                out.append(Define(var, select(ref(test), expression(a), expression(b))))
        else:
            out.append(Branch(test, yes, no, tuple(merges)))
        return value

    def repeat(self, test: Atom, changing: list[ir.Var], body: Arm, span: Span) -> None:
        """Runs `body`, which gives the next test, for as long as the test holds."""
        before, out = self.values, self.out
        carried = {var: [carry(var.name, atom) for atom in before[var]] for var in changing}
        pointers = [var for var in changing if isinstance(var.type, Pointer | Array)]
        for var in pointers:
            self._choices[carried[var][0].var] = set(self.choices(before[var][0]))
        self.loop_depth += 1
        is_settled = False
        while not is_settled:  # until it is known where each pointer may point
            inner = {var: tuple([part.var for part in parts]) for var, parts in carried.items()}
            self.values, self.out = before | inner, []
            (again,) = body()
            is_settled = True
            for var in pointers:
                known = self._choices[carried[var][0].result] = self.choices(carried[var][0].var)
                is_settled &= known >= (found := self.choices(self.values[var][0]))
                known |= found
        self.loop_depth -= 1
        rows: list[Carried] = [carry("go", test)._replace(next=again), counter(self.out)]
        for var, parts in carried.items():
            rows += [p._replace(next=a) for p, a in zip(parts, self.values[var], strict=True)]
        out.append(Repeat(tuple(rows), tuple(self.out), span))
        after = {var: tuple([part.result for part in parts]) for var, parts in carried.items()}
        self.values, self.out = before | after, out

    def set_flags(self, flags: Iterable[ir.Var], on: bool) -> None:
        self.values.update(dict.fromkeys(flags, (TRUE if on else FALSE,)))


def _is_of_coordinates(node: ir.Node) -> bool:
    if isinstance(node, ir.Op):
        return node.name in ("+", "*")
    return isinstance(node, ir.Coordinate | ir.Cast | ir.Const)


def _compares(step: Step) -> bool:
    """Whether a step is harmless where it would not have run."""
    if not isinstance(step, Define):
        return False
    if isinstance(step.value, ir.Op):
        return step.value.name in _COMPARING
    return isinstance(step.value, ir.Coordinate | ir.Cast | ir.Select)
