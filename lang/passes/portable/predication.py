"""Brings all the threads of a block to the same barriers, in a language that has no `goto`.

The whole block goes through every branch and loop that holds a barrier or a warp operation. A
thread that would not be there is *asleep*: it skips the other statements, until the construct
whose number it holds ends. Such a loop ends when a vote finds no thread awake. Warp operations go
through shared memory, so a warp has 32 lanes whatever the hardware's width, and they join exactly
the lanes that a machine in lockstep would. Code that all threads run alike is left as it is.
"""

from __future__ import annotations

from itertools import count, groupby
from math import prod
from typing import Any

from clcuda.lang.analysis.effects import effect_of
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.analysis.variance import Level
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    FALSE,
    TRUE,
    address,
    all_of,
    bind,
    cast,
    coordinate,
    count_up,
    element,
    negation,
    op,
    ref,
    replace_jumps,
    rewrite,
    select,
    with_entry,
    zero,
)
from clcuda.lang.ir.exits import without_exits
from clcuda.lang.ir.inlined import Exit, Label, Shape
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import DOUBLE, INT, LONG, UINT, ULONG, FixedArray
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.limits import WARP
from clcuda.lang.passes.portable.entry import FLOAT_BITS, GroupUniformity, source_lane, stops

_AWAKE, _RETURNED = 0, -1
_BARRIER = ir.Eval(op("syncthreads"))


def predicated(program: ir.Program, block: Shape) -> ir.Program:
    """`program`, all of whose barriers and warp operations are in its entry, for one block shape.

    Only `syncthreads` is left of them.
    """
    body = program.entry.body
    if not (end := max((at for at, node in enumerate(body, 1) if stops(node)), default=0)):
        return program
    writer = _Predicator(program, block)
    rest = (ir.If(writer.awake, body[end:]),) if contains(body[:end], ir.Return) else body[end:]
    body = *writer.body(body[:end], is_whole=True), *rest
    used = variables_used(body)
    return with_entry(program, body=(*(ir.Let(x, None) for x in writer.own if x in used), *body))


def _escapes(body: ir.Body) -> bool:
    return jumps_out(body) or contains(body, ir.Return)


class _Predicator:
    def __init__(self, program: ir.Program, block: Shape) -> None:
        self._uniformity, self._block = GroupUniformity(program), block
        exchanged = {x.type for x in walk(program.entry) if effect_of(x) == "warp"}  # type: ignore[attr-defined]
        self._word = ULONG if exchanged & {LONG, ULONG, DOUBLE} else UINT
        self.own = (
            ir.Var("asleep-until", INT),
            ir.Var("votes-held", UINT),
            ir.Var("last-vote", UINT, "shared"),
            ir.Var("offers", FixedArray(self._word, (prod(block),)), "shared"),
        )
        self._until, self._votes, self._last_vote, self._offers = map(ref, self.own)
        self.awake = op("=", self._until, _AWAKE)
        self._numbers = count(1)
        self._jumps: dict[type, int] = {ir.Return: _RETURNED}

    def body(self, body: ir.Body, is_whole: bool) -> ir.Body:
        """The block `is_whole` if all its threads are sure to be awake at the start."""
        out: Code = []
        for has_stops, group in groupby(body, stops):
            run = tuple(group)
            for part in [(node,) for node in run] if has_stops else [run]:
                if has_stops:
                    out += self._statement(part[0], is_whole)
                else:
                    out += self._guarded(part, is_whole)
                is_whole = is_whole and not _escapes(part)
        return tuple(out)

    def _guarded(self, body: ir.Body, is_whole: bool) -> ir.Body:
        """Statements with no barrier, for the threads that are awake."""
        if is_whole and not _escapes(body):
            return body

        def fall_asleep(jump: Any) -> Any:
            return self._sleep(self._jumps[type(jump)]), Exit(Label())

        declared = [replace(node, value=None) for node in body if isinstance(node, ir.Let)]
        body = tuple(
            ir.Assign(ref(node.var), node.value, node.span) if isinstance(node, ir.Let) else node  # type: ignore[arg-type]
            for node in body
            if not isinstance(node, ir.Let) or node.value
        )
        body = replace_jumps(body, (ir.Break, ir.Continue), fall_asleep)
        body = rewrite(body, lambda x: fall_asleep(x) if isinstance(x, ir.Return) else x)
        return *declared, ir.If(self.awake, without_exits(body, lambda x: isinstance(x, Exit)))

    def _statement(self, node: Any, is_whole: bool) -> ir.Body:
        if isinstance(node, ir.If):
            return self._branch(node, is_whole)
        if isinstance(node, ir.Loop):
            return self._loop(node, is_whole)
        if not node.value.args:
            return (_BARRIER,)
        out: Code = []
        result = self._exchange(node.value, out)
        return *out, *([replace(node, value=result)] if isinstance(node, ir.Let) else []), _BARRIER

    def _branch(self, node: ir.If, is_whole: bool) -> ir.Body:
        if is_whole and self._uniformity.of(node.test).level == Level.BLOCK:
            then, otherwise = self.body(node.then, True), self.body(node.otherwise, True)
            return (replace(node, then=then, otherwise=otherwise),)
        other, end = next(self._numbers), next(self._numbers)
        return (
            self._sleep_unless(node.test, other),
            *self.body(node.then, False),
            self._sleep_unless(FALSE, end),
            self._wake(other),
            *self.body(node.otherwise, False),
            self._wake(end),
        )

    def _loop(self, node: ir.Loop, is_whole: bool) -> ir.Body:
        is_alike = is_whole and self._uniformity.labels[node] == Level.BLOCK
        if is_alike and not _escapes(node.body + node.step):
            body, step = self.body(node.body, True), self.body(node.step, True)
            return (replace(node, body=body, step=step),)
        outer, end, step_number = self._jumps, next(self._numbers), next(self._numbers)
        self._jumps = outer | {ir.Break: end, ir.Continue: step_number}
        one_pass: Code = [self._sleep_unless(node.test, end)]
        one_pass.append(ir.If(self._all_asleep(one_pass), (ir.Break(),)))
        one_pass += *self.body(node.body, False), self._wake(step_number)
        one_pass += self.body(node.step, False)
        self._jumps = outer
        return ir.Loop(TRUE, tuple(one_pass), (), node.span), self._wake(end)

    def _all_asleep(self, out: Code) -> ir.Expr:
        """Each vote has its own number, so nothing clears the cell. A stale match costs a pass."""
        cell = address(self._last_vote)
        out.append(ir.Assign(self._votes, op("+", self._votes, 1)))
        out += ir.If(self.awake, (ir.Eval(op("atomic-store", cell, self._votes)),)), _BARRIER
        found = bind(out, "vote", op("atomic-load", cell))
        out.append(_BARRIER)
        return op("/=", found, self._votes)

    def _exchange(self, node: Any, out: Code) -> ir.Expr:
        """Appends the offers of a shuffle or a vote, and gives its result."""
        x, y, z = (coordinate("thread-idx", axis) for axis in range(3))
        number = op("+", x, op("*", op("+", y, op("*", z, self._block[1])), self._block[0]))
        first = bind(out, "first-lane", op("logand", number, -WARP))
        lanes = op("min", op("-", ir.Const(INT, prod(self._block)), first), WARP)
        word, to_bits, from_bits = FLOAT_BITS.get(node.type, (node.type, None, None))
        value = negation(node.args[0]) if node.name == "warp-all" else node.args[0]
        offer = cast(self._word, op(to_bits, value) if to_bits else value)
        own = bind(out, "offer", select(self.awake, offer, zero(self._word)))
        out += ir.Assign(element(self._offers, number), own), _BARRIER
        if len(node.args) == 1:
            votes, counter = bind(out, "votes", zero(UINT)), ir.Var("lane", INT)
            vote = cast(UINT, element(self._offers, op("+", first, ref(counter))))
            add = ir.Assign(votes, op("logior", votes, op("shl", vote, ref(counter))))
            out += count_up(counter, lanes, (add,))
            is_all = node.name == "warp-all"
            return votes if node.name == "ballot" else op("=" if is_all else "/=", votes, 0)
        lane = bind(out, "lane", select(self.awake, source_lane(node), zero(INT)))
        exists = all_of(op(">=", lane, 0), op("<", lane, lanes))
        got = cast(word, select(exists, element(self._offers, op("+", first, lane)), own))
        return op(from_bits, got) if from_bits else got

    def _sleep(self, number: int) -> ir.Stmt:
        return ir.Assign(self._until, ir.Const(INT, number))

    def _sleep_unless(self, test: ir.Expr, number: int) -> ir.Stmt:
        return ir.If(select(self.awake, negation(test), FALSE), (self._sleep(number),))

    def _wake(self, number: int) -> ir.Stmt:
        return ir.If(op("=", self._until, number), (self._sleep(_AWAKE),))
