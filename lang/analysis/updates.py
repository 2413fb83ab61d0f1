"""Recognises commutative updates of an element, however they are spelt.

A store is such an update if one kind of operator stands between the old value and the new.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from clcuda.lang.analysis.alias import array_of, root_of
from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.variables import variables_assigned, variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import select
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import BOOL, Complex, Scalar, is_float, is_integer
from clcuda.lang.ir.walk import children, labels, map_children, replace, walk

# For each built-in, the kind of update that it makes. Updates of one kind commute.
KINDS = {
    "+": "add", "-": "add", "*": "mul", "/": "mul", "%negate": "mul", "shl": "mul",
    "logand": "and", "logior": "or", "xor": "xor", "not": "xor", "lognot": "xor",
    "min": "min", "max": "max", "%minimum": "min", "%maximum": "max",
}  # fmt: skip
_ORDERINGS = {"<": ">=", ">": "<=", "<=": ">", ">=": "<"}  # each with its opposite
_FURTHEST = 32  # how many statements before a store its old value is looked for


class NotAnUpdate(Exception):
    pass


def _is_resize(node: ir.Cast) -> bool:
    types = node.type, node.value.type
    return BOOL not in types and is_float(types[0]) == is_float(types[1])


def uncast(value: ir.Expr) -> ir.Expr:
    """`value` before any changes of width."""
    while isinstance(value, ir.Cast) and _is_resize(value):
        value = value.value
    return value


def overwritten(code: ir.Node | Iterable[ir.Node]) -> set[ir.Var]:
    """The variables that `code` may assign, and the arrays that it may store to by name."""
    places = (node.place for node in walk(code) if isinstance(node, ir.Assign | ir.Address))
    return {array_of(root_of(place)) for place in places}


def as_choice(test: ir.Expr, store: ir.Node) -> ir.Assign | None:
    """`if v > y: y = v` as `y = v if v > y else y`, and so for the other orderings."""
    if isinstance(test, ir.Op) and test.name in _ORDERINGS and isinstance(store, ir.Assign):
        return replace(store, value=select(test, store.value, store.place))
    return None


def orderings(test: ir.Expr, holds: bool) -> Iterator[tuple[ir.Op, bool]]:
    """The orderings that an outcome of `test` implies, and whether a NaN rules each out."""
    match test:
        case ir.Op(_, "not", (operand,)):
            yield from orderings(operand, not holds)
        case ir.Op(_, name) if name in _ORDERINGS:
            yield (test if holds else replace(test, name=_ORDERINGS[name])), holds
        case ir.Select(_, first, then, otherwise):
            last, decided = (then, otherwise) if holds else (otherwise, then)
            if integer(decided) == (not holds):
                yield from orderings(first, holds)
                yield from orderings(last, holds)


class Place:
    """An element, with the other ways to spell it at the end of the statements `before`."""

    def __init__(self, place: ir.Expr, before: Sequence[ir.Stmt]) -> None:
        self.place = place
        self._definitions: dict[ir.Var, ir.Expr] = {}
        changed: set[ir.Var] = set()
        for node in reversed(before[-_FURTHEST:]):
            match node:
                case ir.Let(var, value) if value and var not in changed and _is_formula(value):
                    if changed.isdisjoint(variables_used(value)):
                        self._definitions[var] = value
            changed |= overwritten(node)
        used = {var: variables_used(value) for var, value in self._definitions.items()}
        self._named = closure(variables_used(place), lambda var: used.get(var, ()))

    def is_same(self, left: Any, right: Any) -> bool:
        if labels(left) == labels(right) and len(parts := children(left)) == len(children(right)):
            return left is right or all(map(self.is_same, parts, children(right)))
        for one, other in ((left, right), (right, left)):
            if isinstance(one, ir.Ref) and one.var in self._definitions:
                return self.is_same(self._definitions[one.var], other)
        return False

    def is_at(self, node: ir.Node) -> bool:
        return labels(node) == labels(self.place) and self.is_same(node, self.place)

    def is_in(self, code: ir.Node) -> bool:
        return any(map(self.is_at, walk(code)))

    def is_changed_by(self, code: ir.Node | Iterable[ir.Node]) -> bool:
        places = (node.place for node in walk(code) if isinstance(node, ir.Assign | ir.Address))
        named = (place for place in places if array_of(root_of(place)) in self._named)
        return not all(_are_apart(place, self.place) for place in named)

    def replaced(self, node: Any, value: ir.Expr) -> Any:
        """`node` with `value` wherever it loads the element."""
        if self.is_at(node):
            return value
        return map_children(node, lambda child: self.replaced(child, value))


def _are_apart(left: ir.Expr, right: ir.Expr) -> bool:
    """Whether two places in one array differ in a field, or in an index that is a constant."""
    if not array_of(root_of(left)) or array_of(root_of(left)) is not array_of(root_of(right)):
        return False
    match left, right:
        case ir.Field(Scalar(), _, one), ir.Field(Scalar(), _, other):
            return one != other
        case ir.Index(_, _, ours), ir.Index(_, _, theirs):
            pairs = zip(map(integer, ours), map(integer, theirs), strict=True)
            return any(i != j and None not in (i, j) for i, j in pairs)
    return False


def _is_formula(value: ir.Expr) -> bool:
    return not (isinstance(value, ir.Call) or is_atomic(value))


class Update(Place):
    """The store that follows `before`. Raises `NotAnUpdate` unless it is one.

    `carriers` are those of the statements that take the old value to it through local variables.
    """

    def __init__(
        self, store: ir.Assign, before: Sequence[ir.Stmt], functions: Mapping[str, ir.Function]
    ) -> None:
        super().__init__(store.place, before)
        self._functions = dict(functions)
        self._kinds: set[str] = set()
        self._holders: set[ir.Var] = set()  # the variables that the old value has reached
        self._copies: set[ir.Var] = set()  # those that hold it unchanged
        self.carriers = [node for node in self._feeding(store.value, before) if self._enters(node)]
        if not self._reaches(store.value) or len(self._kinds) != 1:
            raise NotAnUpdate
        (self.kind,) = self._kinds
        self.is_choice = self._extreme(store.value)  # between the old value and another

    def is_old(self, value: ir.Expr) -> bool:
        value = uncast(value)
        return self.is_at(value) or (isinstance(value, ir.Ref) and value.var in self._copies)

    def _feeding(self, value: ir.Expr, before: Sequence[ir.Stmt]) -> list[ir.Stmt]:
        """The statements whose variables go into `value`, since the element last changed."""
        found, wanted = list[ir.Stmt](), set(variables_used(value))
        for node in reversed(before[-_FURTHEST:]):
            if self.is_changed_by(node):
                break
            if not wanted.isdisjoint(variables_assigned(node) | variables_declared(node)):
                found.insert(0, node)
                wanted.update(variables_used(node))
        return found

    def _enters(self, node: ir.Stmt, is_nested: bool = False) -> bool:
        """Whether the old value reaches a statement, which may only pass it to local variables."""
        match node:
            case ir.Let(var, value) if value:
                return self._give(var, value)
            case ir.Assign(ir.Ref(var=var), value) if var.space == "local":
                was_held, is_held = var in self._holders, self._give(var, value)
                if is_nested and was_held != is_held:
                    raise NotAnUpdate
                self._copies -= {var} if is_nested else set()
                return is_held
            case ir.If(test, (store,), ()) if choice := as_choice(test, store):
                if array_of(choice.place) in self._holders and self._extreme(choice.value):
                    self._copies.discard(array_of(choice.place))
                    return True
        parts: list[Any] = children(node)
        if any(self._reaches(part) for part in parts if isinstance(part, ir.Expr)):
            raise NotAnUpdate
        return any([self._enters(part, True) for part in parts if isinstance(part, ir.Stmt)])

    def _give(self, var: ir.Var, value: ir.Expr) -> bool:
        is_held, is_copy = self._reaches(value), self.is_old(value)
        for group, is_member in ((self._holders, is_held), (self._copies, is_copy)):
            (group.add if is_member else group.discard)(var)
        return is_held

    def _reaches(self, value: ir.Expr) -> bool:
        """Whether the old value has a part in `value`, which must then be an update of it."""
        if self.is_at(value) or (isinstance(value, ir.Ref) and value.var in self._holders):
            return True
        if isinstance(value, ir.Select):
            return self._extreme(value) or self._reaches_choice(value)
        parts: list[Any] = children(value)
        reached = [self._reaches(part) for part in parts]
        own: Any = getattr(self.place.type, "element", self.place.type)  # of a vector
        match value:
            case _ if not any(reached):
                return False
            case ir.Cast(Scalar(size=size) | Complex(size=size)) if (
                _is_resize(value) and size >= own.size
            ):
                return True
            case ir.Op(name="/") if is_integer(own):
                pass
            case ir.Op(name="-" | "/" | "shl") if reached[1]:
                pass
            case ir.Op(_, name) if name in KINDS and sum(reached) == 1:
                loses_nan = name in ("min", "max") and is_float(own)
                self._kinds.add("f" * loses_nan + KINDS[name])
                return True
            case ir.Op(name="fma") if reached == [False, False, True]:
                self._kinds.add("add")
                return True
            case ir.Call() if value.function in self._functions and self._returns(value):
                return True
        raise NotAnUpdate

    def _returns(self, call: ir.Call) -> bool:
        """Whether a function that is one formula gives an update of the old value."""
        function = self._functions.pop(call.function)  # so a recursive call is no update
        *first, last = function.body
        lets = [x for x in first if isinstance(x, ir.Let) and x.value and _is_formula(x.value)]
        if lets != first or not (isinstance(last, ir.Return) and last.value):
            return False
        for statement in (*map(ir.Let, function.params, call.args), *lets):
            self._enters(statement)
        found = self._reaches(last.value)
        self._functions[call.function] = function
        return found

    def _extreme(self, choice: ir.Expr) -> bool:
        """Whether `choice` takes the lesser or the greater of the old value and another."""
        match choice:
            case ir.Select(_, ir.Op(_, name, sides), then, otherwise) if name in _ORDERINGS:
                for sign, ordered in (("<", sides), (">", sides[::-1])):
                    pairs = zip(map(uncast, ordered), map(uncast, (then, otherwise)), strict=True)
                    chooses = all(self.is_same(*x) or all(map(self.is_old, x)) for x in pairs)
                    if chooses and self._reaches(then) != self._reaches(otherwise):
                        self._kinds.add("min" if name[0] == sign else "max")
                        return True
        return False

    def _reaches_choice(self, value: ir.Select) -> bool:
        test, arms = value.test, (value.then, value.otherwise)
        if value.type == BOOL:
            for arm, other, decided, kind in ((*arms, 1, "or"), (*arms[::-1], 0, "and")):
                if integer(arm) == decided:
                    count = self._reaches(test) + self._reaches(other)
                    if count > 1:
                        raise NotAnUpdate
                    self._kinds.update([kind] * count)
                    return bool(count)
        reached = {self._reaches(arm) for arm in arms}
        if self._reaches(test) or len(reached) > 1:
            raise NotAnUpdate
        return reached.pop()
