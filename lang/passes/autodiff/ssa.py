"""The form that is differentiated: scalars assigned once, with no calls, pointers or jumps.

Memory is named by its *root*, a variable that is an argument, a local array or shared memory.
A derivative passes through a `Chain`, a `Shuffle`, memory, and the joins of control flow alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, ref
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import INT, Array, Pointer, Scalar, Struct
from clcuda.lang.ir.walk import map_children
from clcuda.lang.source import NOWHERE, Span

Atom = ir.Var | ir.Const
BLOCK_ANY = "%block-any"  # an operation of this form alone: whether any thread's operand holds
# Declared by a function that returns its first argument, with the derivative that the others give:
# each operand is followed by its slope. The declaration holds the `declared_by` of that `Chain`.
CHAIN = "%chain"
ZERO, ONE = ir.Const(INT, 0), ir.Const(INT, 1)


class Place(NamedTuple):
    """A scalar in memory: `path` names fields of the element."""

    root: ir.Var
    indices: tuple[Atom, ...]
    path: tuple[str, ...] = ()
    span: Span = NOWHERE


@dataclass(eq=False)
class Define:
    var: ir.Var
    value: ir.Expr


@dataclass(eq=False)
class Chain:
    """`var` is `value`. A term is an operand with its partial derivative; a bool is 1 or 0.

    `declared_by` names the function whose declared derivative gave the terms, where they must
    outlast this form. It is empty for a copy of that function's argument, which has no terms.
    """

    var: ir.Var
    value: Atom
    terms: tuple[tuple[ir.Var, Atom], ...]
    extreme: frozenset[
        Atom
    ]  # the operands and factors that may be infinite where the result is flat
    declared_by: str | None = None


@dataclass(eq=False)
class Shuffle:
    var: ir.Var
    name: str
    value: Atom
    amount: Atom


@dataclass(eq=False)
class Load:
    """With a `copy`, the value is read from there, and only its derivative from `place`."""

    var: ir.Var
    place: Place
    copy: Place | None = None


@dataclass(eq=False)
class Store:
    place: Place
    value: Atom


@dataclass(eq=False)
class Atomic:
    var: ir.Var
    name: str
    place: Place
    operands: tuple[Atom, ...]


@dataclass(eq=False)
class Clear:
    """Zeroes a local array."""

    root: ir.Var


@dataclass(eq=False)
class Sync:
    """`syncthreads` or `syncwarp`, which every derived program keeps."""

    name: str
    span: Span = NOWHERE


@dataclass(eq=False)
class Effect:
    """A print, an assertion or a fence, which only the launch itself performs."""

    statement: ir.Stmt


@dataclass(eq=False)
class Forbid:
    """An error if `subject` has a derivative: one that is wanted, unless `always`."""

    subject: ir.Var
    message: str
    span: Span
    always: bool = False


class Merge(NamedTuple):
    var: ir.Var
    then: Atom
    otherwise: Atom


@dataclass(eq=False)
class Branch:
    test: Atom
    then: Block
    otherwise: Block = ()
    merges: tuple[Merge, ...] = ()


class Carried(NamedTuple):
    """`var` within the loop, and `result` after it."""

    var: ir.Var
    initial: Atom
    next: Atom
    result: ir.Var


@dataclass(eq=False)
class Repeat:
    """Runs while the first carried value holds. The second counts the passes made."""

    carried: tuple[Carried, ...]
    body: Block
    span: Span = NOWHERE

    @property
    def go(self) -> Carried:
        return self.carried[0]

    @property
    def trips(self) -> Carried:
        return self.carried[1]


Step = (
    Define | Chain | Shuffle | Load | Store | Atomic | Clear | Sync | Effect | Forbid | Branch
    | Repeat
)  # fmt: skip
Block = tuple[Step, ...]


def is_argument(root: ir.Var) -> bool:
    return isinstance(root.type, Pointer | Array)


def element_of(root: ir.Var) -> Any:
    return root.type if isinstance(root.type, Scalar | Struct) else root.type.element  # type: ignore[union-attr]


def expression(atom: Atom) -> ir.Expr:
    return ref(atom) if isinstance(atom, ir.Var) else atom


def define(out: list[Step], value: ir.Expr, name: str = "v") -> ir.Var:
    """Append the definition of a new variable to `out`."""
    out.append(Define(var := ir.Var(name, value.type, span=value.span), value))
    return var


def carry(name: str, initial: Atom) -> Carried:
    """A carried value that is yet to be given its `next`."""
    var = ir.Var(name, initial.type)
    return Carried(var, initial, var, ir.Var(name, initial.type))


def counter(body: list[Step]) -> Carried:
    """A count of the passes through `body`."""
    trips = carry("trips", ZERO)
    return trips._replace(next=define(body, op("+", ref(trips.var), ONE)))


def defined(step: Step) -> list[ir.Var]:
    """The variables that later steps of the same block can see."""
    if isinstance(step, Branch):
        return [merge.var for merge in step.merges]
    if isinstance(step, Repeat):
        return [carried.result for carried in step.carried]
    return [step.var] if isinstance(step, Define | Chain | Shuffle | Load | Atomic) else []


Guards = tuple[tuple[Branch | Repeat, bool], ...]


def guarded_steps(block: Block, guards: Guards = ()) -> Iterator[tuple[Step, Guards]]:
    """Every step, with the branches and loops around it and which way each was taken."""
    for step in block:
        yield step, guards
        if isinstance(step, Branch):
            yield from guarded_steps(step.then, (*guards, (step, True)))
            yield from guarded_steps(step.otherwise, (*guards, (step, False)))
        elif isinstance(step, Repeat):
            yield from guarded_steps(step.body, (*guards, (step, True)))


def steps(block: Block) -> Iterator[Step]:
    return (step for step, _ in guarded_steps(block))


def tests(guards: Guards) -> list[Atom]:
    return [owner.test if isinstance(owner, Branch) else owner.go.var for owner, _ in guards]


def is_warp_step(step: Step) -> bool:
    if isinstance(step, Define) and isinstance(step.value, ir.Op):
        return step.value.name != BLOCK_ANY and BUILTINS[step.value.name].effect == "warp"
    return isinstance(step, Shuffle) or (isinstance(step, Sync) and step.name == "syncwarp")


def renamed(node: Any, names: Mapping[ir.Var, ir.Var]) -> Any:
    """Any part of this form, with some variables replaced."""
    if isinstance(node, ir.Var):
        return names.get(node, node)
    if isinstance(node, ir.Ref):
        return ref(names[node.var]) if node.var in names else node
    if isinstance(node, ir.Node):
        return map_children(node, lambda child: renamed(child, names))
    if isinstance(node, tuple):
        items = [renamed(item, names) for item in node]
        return tuple(items) if type(node) is tuple else type(node)(*items)
    if isinstance(node, Step):
        return type(node)(*[renamed(item, names) for item in vars(node).values()])
    return node
