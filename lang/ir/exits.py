"""Turns jumps to the end of a body into flags and plain `Break`s."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, TRUE, negation, ref, rewrite
from clcuda.lang.ir.types import BOOL
from clcuda.lang.ir.walk import replace, walk

IsExit = Callable[[ir.Node], bool]


def without_exits(body: tuple[Any, ...], is_exit: IsExit) -> ir.Body:
    """Code that runs `body`, and goes on after it from each statement for which `is_exit` holds."""
    done = ir.Var("done", BOOL)
    leave = ir.Assign(ref(done), TRUE)
    body = _flagged(body, is_exit, leave, in_loop=False)
    unflagged = rewrite(body, lambda node: () if node is leave else node)
    return (ir.Let(done, FALSE), *body) if leave.place in walk(unflagged) else unflagged


def _flagged(body: tuple[Any, ...], is_exit: IsExit, leave: ir.Assign, in_loop: bool) -> ir.Body:
    """An exit sets a flag with `leave`, and what follows tests that."""
    out: list[ir.Stmt] = []
    for position, node in enumerate(body, 1):
        if is_exit(node):
            return (*out, leave, ir.Break()) if in_loop else (*out, leave)
        if not any(map(is_exit, walk(node))):
            out.append(node)
            continue
        rest = body[position:]
        if isinstance(node, ir.Loop):
            out.append(replace(node, body=_flagged(node.body, is_exit, leave, in_loop=True)))
            out += [ir.If(leave.place, (ir.Break(),))] if in_loop else []
        else:
            arms = [node.then, node.otherwise]
            leaves = [bool(arm) and is_exit(arm[-1]) for arm in arms]
            if any(leaves) and not in_loop:  # the rest can join the other arm, and test nothing
                arms[leaves[0]] += rest
                rest = ()
            then, otherwise = (_flagged(arm, is_exit, leave, in_loop) for arm in arms)
            out.append(replace(node, then=then, otherwise=otherwise))
        if not in_loop:
            if rest:
                out.append(ir.If(negation(leave.place), _flagged(rest, is_exit, leave, in_loop)))
            break
    return tuple(out)
