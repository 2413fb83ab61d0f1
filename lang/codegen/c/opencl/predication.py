"""Brings every work-item of a group to every barrier and warp operation.

OpenCL demands that of barriers, while the language excuses a thread that has returned. And a warp
operation goes through local memory, between barriers, though only some lanes may reach it. So where
threads may part around such a statement, none branches or leaves. Each keeps a mask, a bool that
says whether it would be there, and does all other work only under it. A loop goes on while any mask
of the group is set, which is found by a `syncthreads` that is given the mask and gives that vote.
"""

from __future__ import annotations

from itertools import groupby
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import PointsTo
from clcuda.lang.analysis.uniformity import Uniformity
from clcuda.lang.analysis.variables import contains
from clcuda.lang.analysis.variance import Level, Variance, of_any
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    FALSE,
    TRUE,
    bind,
    negation,
    op,
    ref,
    replace_jumps,
    rewrite,
    select,
    zero,
)
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.inlined import Exit, Label, Scope
from clcuda.lang.ir.types import BOOL
from clcuda.lang.ir.walk import children, replace, walk


def predicate(program: ir.Program) -> ir.Program:
    """`program`, all of whose barriers and warp operations are in its entry."""
    body = program.entry.body
    end = max((at for at, node in enumerate(body, 1) if _is_collective(node)), default=0)
    if not end:
        return program
    uniformity = _GroupUniformity(program)
    start = next((at for at in range(end) if uniformity.returns_apart(body[at])), end)
    out = list(_together(body[:start], uniformity))
    if start < end:
        alive = bind(out, "alive", TRUE)
        out += [*_masked(body[start:end], _Masks((alive,))), ir.If(negation(alive), (ir.Return(),))]
    entry = replace(program.entry, body=(*out, *body[end:]))
    return ir.Program(entry, {**program.functions, "": entry}, program.globals)


def _is_collective(root: ir.Node) -> bool:
    operations = (node for node in walk(root) if isinstance(node, ir.Op))
    return any(BUILTINS[node.name].effect in ("warp", "barrier") for node in operations)


class _GroupUniformity(Uniformity):
    """Knows too that all of a group load the same from one place of an array that none writes."""

    def __init__(self, program: ir.Program) -> None:
        self._points_to = PointsTo(program)
        super().__init__(program.entry)

    def derive(self, node: ir.Node) -> Variance:
        if isinstance(node, ir.Index):
            memories = self._points_to.storage(node)
            if all(x.is_argument and x not in self._points_to.written for x in memories):
                return of_any([self.of(child) for child in children(node)])
        return super().derive(node)

    def parts(self, node: ir.Node) -> bool:
        """Whether the work-items of a group may take a branch or a loop differently."""
        if isinstance(node, ir.Loop):
            return self.labels[node] > Level.BLOCK
        return isinstance(node, ir.If) and self.of(node.test).level > Level.BLOCK

    def returns_apart(self, root: ir.Node) -> bool:
        return any(self.parts(node) and contains(node, ir.Return) for node in walk(root))


def _together(body: ir.Body, uniformity: _GroupUniformity) -> ir.Body:
    """Code that the whole group enters and leaves at once."""
    out: list[ir.Stmt] = []
    for node in body:
        if not isinstance(node, ir.If | ir.Loop) or not _is_collective(node):
            out.append(node)
        elif uniformity.parts(node):
            out += _masked((node,), _Masks((TRUE,)))
        else:
            names = ("then", "otherwise") if isinstance(node, ir.If) else ("body", "step")
            out.append(replace(node, **{n: _together(getattr(node, n), uniformity) for n in names}))
    return tuple(out)


class _Masks(NamedTuple):
    """The masks of the constructs around some code, innermost last. A jump clears those it leaves.

    A loop has two: that at position `loop`, and after it one for the current pass.
    """

    stack: tuple[ir.Expr, ...]
    loop: int = 0

    def inside(self, mask: ir.Expr) -> _Masks:
        return self._replace(stack=(*self.stack, mask))


def _masked(body: ir.Body, masks: _Masks) -> list[ir.Stmt]:
    out: list[ir.Stmt] = []
    for is_collective, run in groupby(body, _is_collective):
        if is_collective:
            for node in run:
                _collective(node, masks, out)
        else:
            _guarded(tuple(run), masks, out)
    return out


def _collective(node: Any, masks: _Masks, out: list[ir.Stmt]) -> None:
    mask = masks.stack[-1]
    if isinstance(node, ir.If):
        taken = bind(out, "taken", select(mask, node.test, FALSE))
        other = bind(out, "not-taken", select(mask, negation(taken), FALSE))
        out += _masked(node.then, masks.inside(taken)) + _masked(
            node.otherwise, masks.inside(other)
        )
    elif isinstance(node, ir.Loop):
        looping = bind(out, "looping", mask)
        masks = _Masks((*masks.stack, looping), len(masks.stack))
        body: list[ir.Stmt] = [ir.Assign(looping, select(looping, node.test, FALSE), node.span)]
        anyone = bind(body, "anyone", ir.Op(BOOL, "syncthreads", (looping,)))
        body.append(ir.If(negation(anyone), (ir.Break(),)))
        this_pass = bind(body, "in-pass", looping)
        body += _masked(node.body, masks.inside(this_pass)) + _masked(node.step, masks)
        out.append(ir.Loop(TRUE, tuple(body), (), node.span))
    else:
        # An absent lane evaluates no operand, and casts the vote that changes nothing.
        is_all = node.value.name == "warp-all"
        args = tuple(select(mask, x, TRUE if is_all else zero(x.type)) for x in node.value.args)
        out.append(replace(node, value=replace(node.value, args=args)))


def _guarded(run: ir.Body, masks: _Masks, out: list[ir.Stmt]) -> None:
    """Statements for the work-items whose mask is set. Later code still sees their variables."""
    end, body = Label(), []
    firsts = {ir.Return: 0, ir.Break: masks.loop, ir.Continue: masks.loop + 1}

    def leave(jump: ir.Stmt) -> Any:
        return *(ir.Assign(mask, FALSE) for mask in masks.stack[firsts[type(jump)] :]), Exit(end)

    for node in run:
        if isinstance(node, ir.Let):
            out.append(replace(node, value=None))
            body += [ir.Assign(ref(node.var), node.value, node.span)] if node.value else []
        else:
            body.append(node)
    guarded: Any = replace_jumps(tuple(body), (ir.Break, ir.Continue), leave)
    guarded = rewrite(guarded, lambda node: leave(node) if isinstance(node, ir.Return) else node)
    if guarded:
        out.append(
            ir.If(masks.stack[-1], (Scope(end, guarded),) if contains(guarded, Exit) else guarded)
        )
