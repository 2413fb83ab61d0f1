"""Rewrites commutative updates as atomics.

An atomic's operand is the value that was to be stored, with the operator's identity in place of
the element's old value. So nothing else has to move.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from clcuda.lang.analysis.affine import is_word
from clcuda.lang.analysis.alias import array_of, root_of
from clcuda.lang.analysis.effects import kind_of
from clcuda.lang.analysis.jumps import jumps_out, leaves
from clcuda.lang.analysis.updates import (
    KINDS,
    NotAnUpdate,
    Place,
    Update,
    as_choice,
    orderings,
    overwritten,
    uncast,
)
from clcuda.lang.analysis.variables import (
    contains,
    variables_assigned,
    variables_declared,
    variables_used,
)
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    TRUE,
    address,
    bind,
    cast,
    fields,
    identity,
    op,
    substitute,
    substituted,
    with_bodies,
)
from clcuda.lang.ir.constants import real_value
from clcuda.lang.ir.types import FLOAT, NARROW_FLOATS, Complex, Struct, Type, Vector, is_float
from clcuda.lang.ir.walk import replace, variable_of, walk
from clcuda.lang.source import Span

Code = list[ir.Stmt]
_INVERSES = {"-": "sub", "/": "div"}


class AtomicUpdates:
    """`program` with atomics for the `wanted` stores, or else for all that are updates.

    A store that is wanted with a test stays plain where that holds.
    A store at an `augmented` span is an update even if its operand reads the element.
    `stores` gives the store that each new atomic stands for.
    """

    def __init__(
        self,
        program: ir.Program,
        augmented: Container[Span],
        wanted: Mapping[ir.Node, ir.Expr | None] | None = None,
    ) -> None:
        self.stores: dict[ir.Node, ir.Assign] = {}
        self._augmented, self._wanted = augmented, wanted
        self._functions = program.functions
        self.program = with_bodies(program, self._function)

    def _function(self, body: ir.Body) -> ir.Body:
        self._mentions = _mentions(body)
        stored = (node.place for node in walk(body) if isinstance(node, ir.Assign))
        self._read = self._mentions - Counter(array_of(root_of(place)) for place in stored)
        return self._body(body, ir.Return)

    def _body(self, body: Iterable[ir.Stmt], end: type | tuple[()] = ()) -> ir.Body:
        """`end` is the jump that does the same as reaching the end of `body`."""
        out, rest = list[ir.Stmt](), list(body)
        while rest:
            match node := rest.pop(0):
                case ir.Assign():
                    out = self._updated(out, node, node) or [*out, node]
                case ir.If(test, (jump,), ()) if isinstance(jump, end) and (
                    done := self._alone(out, test, False, rest)
                ):
                    out, rest = done, []
                case ir.If():
                    if leaves(node.then) or leaves(node.otherwise):
                        holds = not leaves(node.then)
                        arm = node.then if holds else node.otherwise
                        rest = self._guarded(out, node.test, holds, rest, arm)
                    out = self._branch(out, node)
                case ir.Loop() | ir.Pfor() | ir.Preduce():
                    out.append(replace(node, body=self._body(node.body, ir.Continue)))
                case _:
                    out.append(node)
        for node in out if self._wanted else ():
            if isinstance(node, ir.Eval) and node.value in self.stores and node in out:
                out = _fetching(out, node)
        return tuple(out)

    def _is_candidate(self, store: ir.Assign) -> bool:
        var, array = variable_of(store.place), array_of(root_of(store.place))
        if (var and var.space == "local") or (array and array not in self._read):
            return False
        return self._wanted is None or store in self._wanted

    def _branch(self, before: Code, node: ir.If) -> Code:
        match node:
            case ir.If(ir.Select(_, first, last, ir.Const(value=False)), _, ()):
                count, inner = len(self.stores), self._branch([], replace(node, test=last))
                inner = self._guarded(before, node.test, True, inner)
                split = replace(node, test=first, then=tuple(inner))
                return [*before, split if len(self.stores) > count else node]
            case ir.If(test, (ir.Assign() as store,), ()) if choice := as_choice(test, store):
                if done := self._updated(before, choice, store):
                    return done
        if done := self._alone(before, node.test, bool(node.then), node.then + node.otherwise):
            return done
        then = self._body(self._guarded(before, node.test, True, node.then))
        otherwise = self._body(self._guarded(before, node.test, False, node.otherwise))
        return [*before, replace(node, then=then, otherwise=otherwise)]

    def _alone(
        self, before: Code, test: ir.Expr, holds: bool, body: Sequence[ir.Stmt]
    ) -> Code | None:
        """`before` and then atomics, if all that `test` does is to guard one improvement."""
        if isinstance(test, ir.Op) and test.name == "not":
            return self._alone(before, test.args[0], not holds, body)
        if isinstance(test, ir.Op) and len(body) == 1:
            for ordering in orderings(test, holds):
                if atomics := self._improvement(before, [], body[0], *ordering):
                    return before + atomics
        return None

    def _guarded(
        self,
        before: Code,
        test: ir.Expr,
        holds: bool,
        body: Iterable[ir.Stmt],
        since: Iterable[ir.Stmt] = (),
    ) -> Code:
        """`body`, with atomics for the stores that this outcome of `test` makes improvements.

        `before` leads up to the test, and `since` from there to `body`.
        """
        if not (known := list(orderings(test, holds))):
            return list(body)
        out: Code = []
        for node in body:
            passed = [*since, *out]
            if isinstance(node, ir.If):
                then, otherwise = (
                    tuple(self._guarded(before, test, holds, arm, passed))
                    for arm in (node.then, node.otherwise)
                )
                node = replace(node, then=then, otherwise=otherwise)
            tries = (self._improvement(before, passed, node, *ordering) for ordering in known)
            out += next(filter(None, tries), [node])
        return out

    def _improvement(
        self, before: Code, since: Code, store: Any, test: ir.Expr, excludes_nan: bool
    ) -> Code | None:
        """The store of `if v > y: ...; y = v`, whose test stays for the other statements' sake."""
        choice = as_choice(test, store)
        if not (choice and self._is_candidate(store)):
            return None
        try:
            update = Update(choice, before + since, self._functions)
        except NotAnUpdate:
            return None
        if not (update.is_choice and overwritten(since).isdisjoint(variables_used(choice))):
            return None
        if excludes_nan or not is_float(store.place.type):
            return self._atomics(update.kind, store.place, store.value, store)
        # After `if v <= y: continue`, any number replaces a NaN, and a NaN replaces any number.
        out: Code = []
        value = bind(out, "value", store.value)
        atomics = self._atomics(f"f{update.kind}", store.place, value, store)
        nan = (replace(store, value=value),) if self._wanted else ()
        return [*out, ir.If(op("=", value, value), tuple(atomics), nan, store.span)]

    def _updated(self, before: Code, spelt: ir.Assign, store: ir.Assign) -> Code | None:
        """`before` and then atomics for `store`, if it is a wanted update when so `spelt`."""
        with suppress(NotAnUpdate):
            if self._is_candidate(store) and isinstance(spelt.value, ir.Make):
                return self._by_field(before, spelt.value, store)
            if self._is_candidate(store):
                return self._rewritten(before, spelt, store)
        match uncast(spelt.value):
            case ir.Op(_, sign, (old, operand)) if sign in KINDS and store.span in self._augmented:
                if self._is_candidate(store) and Place(store.place, before).is_at(uncast(old)):
                    name = _INVERSES.get(sign, KINDS[sign])
                    return before + self._atomics(name, store.place, operand, store)
        return None

    def _by_field(self, before: Code, value: ir.Make, store: ir.Assign) -> Code:
        out: Code = []
        whole = Place(store.place, before)
        for member, part in zip(fields(store.place, store.place.span), value.fields, strict=True):
            own = Place(member, before)
            if whole.is_in(own.replaced(part, TRUE)):
                raise NotAnUpdate  # another field may have been updated already
            if not own.is_at(part):
                out += self._rewritten([], ir.Assign(member, part), store)
        return before + out

    def _rewritten(self, before: Code, spelt: ir.Assign, store: ir.Assign) -> Code:
        place, value, update = spelt.place, spelt.value, Update(spelt, before, self._functions)
        if spelt is not store and spelt.place is store.place and not update.is_choice:
            raise NotAnUpdate  # the branch that it stands under must stay
        name, start = update.kind, _identity(update.kind, place.type)
        match uncast(value):
            case ir.Op(_, sign, (old, operand)) if update.is_old(old) and sign != "shl":
                # An operand of another width may lie outside the element's range.
                if operand.type == place.type or not name.endswith(("min", "max")):
                    name, value = _INVERSES.get(sign, name), operand
        held = variables_assigned(update.carriers) | variables_declared(update.carriers)
        ours = _mentions([*update.carriers, spelt])
        is_used_elsewhere = any(ours[var] < self._mentions[var] for var in held)
        out: Code = []
        copies: dict[ir.Var, ir.Expr] = {}
        for node in before:
            if node in update.carriers and not is_used_elsewhere:
                node = update.replaced(node, start)
            elif node in update.carriers:
                if not (isinstance(node, ir.Let | ir.Assign) and node.value):
                    raise NotAnUpdate
                var = node.var if isinstance(node, ir.Let) else array_of(node.place)
                copy = substitute(update.replaced(node.value, start), copies)
                copies[var] = bind(out, var.name, copy)
            out.append(node)
        operand = substitute(update.replaced(value, start), copies)
        atomics = self._atomics(name, place, operand, store)
        if (test := self._wanted and self._wanted[store]) and not update.carriers:
            return [*out, ir.If(test, (spelt,), tuple(atomics), store.span)]
        return out + atomics

    def _atomics(self, name: str, place: ir.Expr, operand: ir.Expr, store: ir.Assign) -> Code:
        out: Code = []
        if isinstance(place.type, Complex) and name in ("mul", "div"):
            if self._wanted and not real_value(operand):
                message = "passes may share this complex element, so cannot multiply or divide it"
                hint = "use a reduction or a serial loop; if they never do, name it in allow-races"
                raise CompileError(message, store.span, f"{hint} (allow_races in Python)")
            operand = real_value(operand) or operand
        if isinstance(place.type, Struct):
            operand, members = bind(out, "operand", operand), fields(place, place.span)
            is_scalar = not isinstance(operand.type, Struct)
            parts: list[Any] = [operand] * len(members) if is_scalar else fields(operand)
            for member, part in zip(members, parts, strict=True):
                out += self._atomics(name, member, part, store)
            return out
        is_narrow = place.type in NARROW_FLOATS
        operand = cast(FLOAT, uncast(operand)) if is_narrow else cast(place.type, operand)
        atomic = op(f"atomic-{name}", address(place, place.span), operand, span=store.span)
        self.stores[atomic] = store
        return [ir.Eval(atomic, store.span)]


def with_fields_in_place(program: ir.Program) -> ir.Program:
    """`s = y[k]; s.a += v; y[k] = s` as `y[k].a += v`, which shows what kind of write it is."""

    def body(statements: ir.Body, mentions: Counter[ir.Var]) -> ir.Body:
        out: Code = []
        for node in statements:
            for name in {"then", "otherwise", "body"} & vars(node).keys():
                node = replace(node, **{name: body(getattr(node, name), mentions)})
            out = _in_place(out, node, mentions) or [*out, node]
        return tuple(out)

    return with_bodies(program, lambda whole: body(whole, _mentions(whole)))


def _in_place(before: Code, store: ir.Stmt, mentions: Counter[ir.Var]) -> Code | None:
    if not (isinstance(store, ir.Assign) and isinstance(store.place, ir.Index)):
        return None
    if not (isinstance(store.value, ir.Ref) and isinstance(store.value.type, Struct)):
        return None
    copy, place = store.value.var, Place(store.place, before)
    for position, load in enumerate(before):
        if isinstance(load, ir.Let) and load.var is copy and load.value and place.is_at(load.value):
            between = before[position + 1 :]
            is_seen = _mentions(between)[copy] + 1 < mentions[copy] or any(
                isinstance(node, ir.Address | ir.Call | ir.Return | ir.Break | ir.Continue)
                or (isinstance(node, ir.Index) and node.type == copy.type)
                for node in walk(between)
            )
            if not is_seen and not place.is_changed_by(between):
                return [*before[:position], *substituted(between, {copy: load.value})]
    return None


def _mentions(code: Iterable[ir.Node]) -> Counter[ir.Var]:
    return Counter(node.var for node in walk(code) if isinstance(node, ir.Ref))


def _identity(kind: str, type_: Type) -> ir.Expr:
    if isinstance(type_, Vector):
        return ir.Make(type_, (_identity(kind, type_.element),) * type_.count)
    if is_float(type_) and kind in ("add", "fmin", "fmax"):
        return ir.Const(type_, -0.0 if kind == "add" else math.nan)
    return identity(next(name for name in KINDS if KINDS[name] == kind), type_)


def _fetching(body: Code, update: ir.Eval) -> Code:
    """Where a pass counts in an element and reads the count too, one atomic does both."""
    atomic: Any = update.value
    if kind_of(atomic) != "add" or not is_word(atomic.type):
        return body
    at, (pointer, amount) = body.index(update), atomic.args
    place = Place(pointer.place, body[:at])
    uses = [position for position, node in enumerate(body) if place.is_in(node)]
    earlier, later = body[uses[0] : at], body[at + 1 : uses[-1] + 1]
    changed = overwritten(earlier + later) | variables_declared(earlier)
    may_skip = jumps_out(earlier) or contains(earlier, ir.Return)
    if len(uses) == 1 or may_skip or not changed.isdisjoint(variables_used(atomic)):
        return body
    out = body[: uses[0]]
    old = bind(out, "count", atomic)
    new = op("+" if atomic.name == "atomic-add" else "-", old, amount)
    out += [place.replaced(node, old) for node in earlier]
    return [*out, *[place.replaced(node, new) for node in later], *body[uses[-1] + 1 :]]
