"""Brings all the work-items of a group to the same barriers, as OpenCL demands.

The language excuses a thread that has returned. And a warp operation, which goes through local
memory between barriers, may be reached by only some lanes. Such a kernel becomes a loop of rounds.
Its barriers and warp operations are numbered in the order of the text, as stops. In a round, each
work-item runs to its next stop, and then the whole group meets at the loop's own barriers. Those at
the lowest stop exchange their operands and go on in the next round, while the others wait. That
keeps together exactly the lanes that a machine in lockstep would.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.uniformity import Uniformity
from clcuda.lang.analysis.variables import contains
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.c.statements import Goto, Mark
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    TRUE,
    cast,
    negation,
    op,
    ref,
    rewrite,
    with_entry,
    zero,
    zero_fill,
)
from clcuda.lang.ir.types import (
    INT,
    UINT,
    ULONG,
    FixedArray,
    Pointer,
    Scalar,
    Struct,
)
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.portable.entry import FLOAT_BITS, GroupUniformity, source_lane, stops

FINISHED = 2**31 - 1  # the stop of a work-item that has returned
VOTES = -64  # no shuffle names this lane


def with_common_barriers(program: ir.Program) -> ir.Program:
    """`program`, all of whose barriers and warp operations are in its entry."""
    body = program.entry.body
    end = max((at for at, node in enumerate(body, 1) if stops(node)), default=0)
    if not end or _is_plain(body[:end], GroupUniformity(program)):
        return program
    return with_entry(program, body=_Rounds().kernel(body))


def _is_plain(body: ir.Body, uniformity: Uniformity) -> bool:
    """Whether `body` can run as written: its barriers stand only in loops that all take alike.

    OpenCL also allows them under branches that all take alike, but PoCL miscompiles some of those.
    """

    def is_plain(node: Any) -> bool:
        if isinstance(node, ir.Loop):
            is_alike = uniformity.labels[node] == Level.BLOCK and not jumps_out(node.body)
            return is_alike and _is_plain(node.body + node.step, uniformity)
        return isinstance(node, ir.Eval) and node.value.name in ("syncthreads", "syncwarp")  # type: ignore[union-attr]

    return not contains(body, ir.Return) and all(map(is_plain, filter(stops, body)))


class _Rounds:
    """Leaves two operations for the dialect, with operands of their own.

    `syncthreads` is the meeting: it takes a work-item's stop, its offer and the round, and gives
    the lowest stop. `shfl` gives the offer of the lane that it names, or for `VOTES` a ballot.
    """

    def __init__(self) -> None:
        self._declarations: list[ir.Stmt] = []
        self._stop, self._lane = self._variable("stop", INT), self._variable("source-lane", INT)
        self._offer = self._variable("offer", ULONG)
        self._resumptions: list[ir.Stmt] = []

    def kernel(self, body: ir.Body) -> ir.Body:
        def finish(node: Any) -> Any:
            return self._wait_at(FINISHED) if isinstance(node, ir.Return) else node

        lowest, number = self._variable("lowest-stop", INT), self._variable("round", UINT)
        work = self._body(rewrite((*body, ir.Return()), finish))
        receive = [ir.Assign(self._offer, ir.Op(ULONG, "shfl", (self._offer, self._lane)))]
        one_round: Any = (
            ir.If(op("=", self._stop, lowest), (*receive, *self._resumptions, *work)),
            Mark("meeting"),
            ir.Assign(lowest, ir.Op(INT, "syncthreads", (self._stop, self._offer, number))),
            ir.Assign(number, op("+", number, 1)),
            ir.If(op("=", lowest, FINISHED), (ir.Break(),)),
        )
        # One meeting beforehand, as of round 1, prepares that of round 0.
        start = ir.Eval(ir.Op(INT, "syncthreads", (self._stop, self._offer, ir.Const(UINT, 1))))
        return *self._declarations, start, ir.Loop(TRUE, one_round)

    def _variable(self, name: str, kind: Any) -> ir.Ref:
        self._declarations.append(ir.Let(var := ir.Var(name, kind), None))
        return ref(var)

    def _wait_at(self, stop: int) -> Any:
        return ir.Assign(self._stop, ir.Const(INT, stop)), Goto("meeting")

    def _new_stop(self) -> Any:
        stop = len(self._resumptions) + 1
        resume: Any = Goto(f"stop_{stop}")
        self._resumptions.append(ir.If(op("=", self._stop, stop), (resume,)))
        return *self._wait_at(stop), Mark(resume.label)

    def _body(self, body: ir.Body) -> ir.Body:
        """A body that is left and entered again, and whose variables must therefore outlive it."""
        out: list[ir.Stmt] = []
        node: Any
        for node in body:
            if isinstance(node, ir.Let):
                self._declarations.append(replace(node, value=None))
                if not node.value:
                    out += _cleared(node.var)
                    continue
                node = ir.Assign(ref(node.var), node.value, node.span)
            if not stops(node):
                out.append(node)
            elif isinstance(node, ir.If):
                then, otherwise = self._body(node.then), self._body(node.otherwise)
                out.append(replace(node, then=then, otherwise=otherwise))
            elif isinstance(node, ir.Loop):
                out.append(self._loop(node))
            else:
                result = self._operation(node.value, out)
                out += [replace(node, value=result)] if isinstance(node, ir.Assign) else []
        return tuple(out)

    def _loop(self, node: ir.Loop) -> ir.Loop:
        """A pass ends at a stop that all its lanes reach, or some would start the next too soon."""
        *_, last = filter(stops, node.body + node.step)
        body, step = self._body(node.body), self._body(node.step)
        if isinstance(last, ir.If | ir.Loop) or jumps_out(node.body, ir.Continue):
            step += self._new_stop()
        return replace(node, body=body, step=step, unroll=None)

    def _operation(self, node: Any, out: list[ir.Stmt]) -> ir.Expr | None:
        """Appends the stop of a barrier or a warp operation, and gives the operation's result."""
        name, kind = node.name, node.type
        if not node.args:
            out += self._new_stop()
            return None
        value, *amounts = node.args
        word, to_bits, from_bits = FLOAT_BITS.get(kind, (kind, None, None))
        value = negation(value) if name == "warp-all" else op(to_bits, value) if to_bits else value
        out.append(ir.Assign(self._offer, cast(ULONG, value), node.span))
        if not amounts:
            out += ir.Assign(self._lane, ir.Const(INT, VOTES)), *self._new_stop()
            votes = cast(UINT, self._offer)
            return votes if name == "ballot" else op("=" if name == "warp-all" else "/=", votes, 0)
        out += ir.Assign(self._lane, source_lane(node), node.span), *self._new_stop()
        got = cast(word, self._offer)
        return op(from_bits, got) if from_bits else got


def _cleared(var: ir.Var) -> ir.Body:
    """Zeros for a local variable. Any kind of pointer is set before it is used."""
    kind = var.type
    if var.space == "local" and isinstance(kind, Scalar | Struct):
        return (ir.Assign(ref(var), zero(kind)),)
    if var.space == "local" and isinstance(kind, FixedArray):
        return () if isinstance(kind.element, Pointer) else zero_fill(var, kind.shape)
    return ()
