"""Reads a nest as polynomials: lists its accesses, and drops the checks and tests that are idle."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from copy import copy
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import array_of, root_of
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.inequalities import (
    Interior,
    Known,
    Prover,
    Quantity,
    Size,
    basis,
    coefficient,
    quantities,
    typical,
)
from clcuda.lang.analysis.jumps import leaves
from clcuda.lang.analysis.variables import (
    variables_addressed,
    variables_assigned,
    variables_changed,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import fields, rewrite
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import FixedArray, Struct, is_integer
from clcuda.lang.ir.walk import map_children, replace, walk
from clcuda.lang.passes.loops.integers import Integers, Point
from clcuda.lang.passes.parallelize.counted import Counted, Gap
from clcuda.lang.passes.schedule.blocked_sums import GROUP, tests_length

_MOST_CONSTANT_PASSES = 8
_UNKNOWN_PASSES = 24  # of a loop whose length is data
_CHANGING_PASSES = 128  # at least, where the length changes from launch to launch


class Launch(NamedTuple):
    """What the host knows. Arrays that are one and the same have one entry in `storage`."""

    prover: Prover
    steady: Container[Size]  # the sizes that the next launch is likely to have as well
    storage: Mapping[ir.Var, ir.Var]
    strides: Mapping[ir.Var, tuple[int, ...]]  # in bytes
    is_general: bool  # whether the code is to suit any large sizes, and not just these
    estimated: set[Size | None]  # gains the sizes that the estimates go by


class Access(NamedTuple):
    node: ir.Index
    storage: ir.Var | None  # None for a table
    writes: bool
    indices: tuple[Affine, ...]
    known: Known
    loops: tuple[Quantity, ...]


class LoopFacts(NamedTuple):
    loop: Counted
    counter: Quantity
    extent: Affine
    passes: float  # an estimate
    entry: Point
    accesses: list[Access]


class Survey:
    """`nest` is the code as it was simplified. The tables speak of its nodes."""

    def __init__(self, nest: Counted, launch: Launch, parallel: Sequence[ir.Var]) -> None:
        self.launch = launch
        self.mirrored: Quantity | None = None  # the counter of a loop whose lanes count down
        self.parallel = parallel  # the indices of the parallel loop
        self.written = {launch.storage.get(var, var) for var in arrays_written([nest])}
        self._changing = variables_changed(nest)
        self._addressed = variables_addressed(nest)
        self._start(Integers(launch.prover), nest)

    def _start(self, integers: Integers, nest: Counted) -> None:
        self.integers = integers
        self.loops: dict[ir.Var, LoopFacts] = {}
        self.accesses: dict[ir.Index, Access] = {}
        self.nest = self._counted(nest)

    def again(
        self,
        loop: Counted,
        interior: Callable[[Quantity], Interior] | None = None,
        at: Counted | None = None,
        assuming: Known = (),
    ) -> Survey:
        """A survey of `loop` alone, or of its middle, in place of the loop `at` or of its own."""
        inner = copy(self)
        inner._changing = self._changing | variables_changed(loop)
        integers = self.integers.at(self.loops[(at or loop).index].entry)
        integers.make_interior = interior
        integers.here.known += assuming
        inner._start(integers, loop)
        return inner

    def is_in_bounds(self, loop: Counted, body: ir.Body) -> bool:
        """Whether `body` would stay in bounds if it were all that `loop` ran."""

        def doubted(node: Any) -> Any:
            return replace(node, in_bounds=False) if isinstance(node, ir.Index) else node

        trial = self.again(replace(loop, body=rewrite(body, doubted)))
        return all(node.in_bounds for node in trial.accesses)

    def step(self, access: Access, counter: Quantity) -> float | None:
        """The bytes by which an access moves from one pass or lane to the next, if evenly."""
        type_, total = access.node.base.type, 0.0
        if isinstance(type_, FixedArray):
            shape, size = type_.shape, type_.element.size
            strides = tuple(size * prod(shape[axis + 1 :]) for axis in range(len(shape)))
        else:
            strides = self.launch.strides[array_of(access.node)]
        for index, stride in zip(access.indices, strides, strict=True):
            weight = coefficient(index, counter)
            others = quantities(index) - {counter}
            if weight is None or any(counter in each.loops for each in others):
                return None
            is_guess = None in basis(weight)
            total += stride * (_UNKNOWN_PASSES if is_guess else typical(weight))
        return -total if counter is self.mirrored else total

    def extent(self, base: ir.Expr, axis: int) -> Affine:
        if isinstance(base.type, FixedArray):
            return Affine({}, base.type.shape[axis])
        return self.launch.prover.size(Size(array_of(base), axis))

    # Statements

    def _body(self, body: ir.Body) -> ir.Body:
        out: list[Any] = []
        for node in body:
            out += self._statement(node)
            if leaves(out[-1:]):
                break
        return tuple(out)

    def _statement(self, node: Any) -> ir.Body:
        numbers = self.integers
        match node:
            case Counted():
                return (self._counted(node),)  # type: ignore[return-value]
            case ir.Loop():
                return (self._loop(node),)
            case ir.If():
                return self._branch(node)
            case ir.Assert():
                test = self._value(node.test, for_these_sizes=True)
                details = tuple(map(self._value, node.details))
                return () if integer(test) else (replace(node, test=test, details=details),)
            case ir.Assign(ir.Ref(_, var), ir.Select(_, test, new, ir.Ref(_, old))) if old is var:
                return self._branch(ir.If(test, (replace(node, value=new),), (), node.span))
            case ir.Assign(place, value):
                value, place = self._value(value), self._place(place)
                if isinstance(place, ir.Ref):
                    numbers.assign(place.var, value)
                return (replace(node, place=place, value=value),)
        node = map_children(node, self._value)
        if isinstance(node, ir.Let):
            numbers.assign(node.var, node.value, is_final=node.var not in self._changing)
        return (node,)

    def _branch(self, node: ir.If) -> ir.Body:
        numbers, test = self.integers, self._value(node.test, tests_length(node))
        if (outcome := integer(test)) is not None:
            return self._body(node.then if outcome else node.otherwise)
        before, arms, ends = numbers.here, [], []
        for arm, holds in ((node.then, True), (node.otherwise, False)):
            numbers.here = before.copy()
            numbers.assume(test, holds)
            arms.append(self._body(arm))
            ends += [] if leaves(arms[-1]) else [numbers.here]
        numbers.join(before, ends, variables_assigned(node))
        return (replace(node, test=test, then=arms[0], otherwise=arms[1]),)

    def _counted(self, node: Counted) -> Counted:
        numbers, count = self.integers, self._value(node.count)
        form, entry = numbers.exact(count), numbers.here.copy()
        passes, sizes = typical(form), basis(form)
        if None in sizes:
            passes = 0 if node.index.name == GROUP else _UNKNOWN_PASSES  # few such sums are long
        elif sizes and (self.launch.is_general or any(x not in self.launch.steady for x in sizes)):
            passes = max(passes, _CHANGING_PASSES)
        elif passes <= _MOST_CONSTANT_PASSES and node.index not in self.parallel:
            gap = form - (passes := int(passes))
            is_fixed = not any(x.loops for x in quantities(form))
            if is_fixed and self.launch.prover.proves([gap, gap * -1]):
                form, count = Affine({}, passes), ir.Const(count.type, passes)
        self.launch.estimated.update(() if self.launch.is_general else sizes)
        counter, first = numbers.enter(node, passes), len(self.accesses)
        counter.at_least(Affine({}))
        counter.at_most(form - 1)
        counter.basis = frozenset(sizes)
        numbers.name(node.index, counter)
        made = replace(node, count=count, body=self._body(node.body))
        accesses = [*self.accesses.values()][first:]
        self.loops[node.index] = LoopFacts(made, counter, form, max(passes, 0), entry, accesses)
        numbers.leave(entry, node)
        return made

    def _loop(self, node: ir.Loop) -> ir.Loop:
        numbers, entry = self.integers, self.integers.here.copy()
        numbers.enter(node, _UNKNOWN_PASSES)
        test = self._value(node.test)
        numbers.assume(test, True)
        made = replace(node, test=test, body=self._body(node.body), step=self._body(node.step))
        numbers.leave(entry, node)
        return made

    # Expressions

    def _value(self, node: Any, for_these_sizes: bool = False) -> Any:
        """A new node. A test is decided `for_these_sizes`, or else only if any sizes agree."""
        numbers = self.integers
        match node:
            case ir.Index():
                return self._access(node, writes=False)
            case ir.Address():
                return replace(node, place=self._place(node.place))
            case ir.Ref():
                return numbers.read(replace(node), node.var in self._addressed)
            case ir.Dimension(_, array, axis):
                return numbers.having(replace(node), self.extent(array, axis))
            case ir.Select():
                return self._select(node, for_these_sizes)
        made = replace(map_children(node, lambda part: self._value(part, for_these_sizes)))
        made = numbers.simplified(made, for_these_sizes)
        if isinstance(made, Gap) and numbers.form(made) is not numbers.exact(made):
            return self._value(node.clamped())
        return made

    def _select(self, node: ir.Select, for_these_sizes: bool) -> Any:
        numbers = self.integers
        test = self._value(node.test, for_these_sizes or _counts_from_end(node))
        if (outcome := integer(test)) is not None:
            return _unfused(self._value(node.then if outcome else node.otherwise, for_these_sizes))
        known, arms, cases = numbers.here.known, [], []
        for arm, holds in ((node.then, True), (node.otherwise, False)):
            numbers.assume(test, holds)
            arms.append(self._value(arm, for_these_sizes))
            if is_integer(node.type):
                cases.append((numbers.exact(arms[-1]), numbers.here.known[len(known) :]))
            numbers.here.known = known
        made = replace(node, test=test, then=arms[0], otherwise=arms[1])
        if cases and _counts_from_end(node):
            return numbers.having(made, numbers.from_end(made, cases))
        return numbers.having(made, numbers.one_of(node.type, cases)) if cases else made

    def _place(self, node: Any) -> Any:
        if isinstance(node, ir.Field):
            return replace(node, value=self._place(node.value))
        return self._access(node, writes=True) if isinstance(node, ir.Index) else node

    def _access(self, node: ir.Index, writes: bool) -> ir.Index:
        numbers, here = self.integers, self.integers.here
        indices = tuple(map(self._value, node.indices))
        forms = tuple(map(numbers.exact, indices))
        room = [self.extent(node.base, axis) - form - 1 for axis, form in enumerate(forms)]
        in_bounds = node.in_bounds or numbers.proves([*forms, *room], is_likely=True)
        made = replace(node, indices=indices, in_bounds=in_bounds)
        array = array_of(node)
        storage = self.launch.storage.get(array, array)
        self.accesses[made] = Access(made, storage, writes, forms, here.known, here.loops)
        if is_integer(node.type) and storage not in self.written:
            numbers.having(made, numbers.loaded(node.type, array or node.base, forms))
        return made


def _unfused(value: ir.Expr) -> ir.Expr:
    """A product would fuse with a sum that it came to stand in, and round differently."""
    if is_integer(value.type) or not (isinstance(value, ir.Op) and value.name == "*"):
        return value
    if isinstance(value.type, Struct):
        return ir.Make(value.type, tuple(fields(value)), value.span)
    return ir.Cast(value.type, value, value.span)


def _counts_from_end(node: ir.Select) -> bool:
    match node:
        case ir.Select(_, ir.Op(_, "<", (_, zero)), ir.Op(_, "+", (_, extent)), _):
            return integer(zero) == 0 and isinstance(extent, ir.Dimension | ir.Const)
    return False


def arrays_written(code: Any) -> set[ir.Var]:
    places = [x.place for x in walk(code) if isinstance(x, ir.Assign | ir.Address)]
    return {array_of(root) for root in map(root_of, places) if isinstance(root, ir.Index)}


def has_atomics(code: Any) -> bool:
    return any(map(is_atomic, walk(code)))
