"""Cuts long bodies into runs that become LLVM functions of their own.

Several of LLVM's passes take time that is quadratic in a function's size.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from clcuda.lang.analysis.usage import Usage, mentioned
from clcuda.lang.ir import nodes as ir

WHOLE_WEIGHT = 7000
_RUN_WEIGHT = 2500
_LEAST_WEIGHT = 500


class Outlined(ir.Node):
    """Statements that jump nowhere, compiled apart. `kept` are their variables that live on."""

    body: ir.Body
    kept: tuple[ir.Var, ...]


def outline(body: ir.Body, usage: Usage, crossing: Collection[ir.Var]) -> ir.Body:
    """`body`, with its runs of statements that jump nowhere outlined, if it is long."""
    if usage.of_body(body).weight <= WHOLE_WEIGHT:
        return body
    result: list[Any] = []
    run: list[Any] = []
    later, size = set(crossing), 0

    def close_run() -> None:
        nonlocal size
        kept = [node.var for node in run if isinstance(node, ir.Let) and node.var in later]
        result.extend([Outlined(tuple(run[::-1]), tuple(kept))] if size >= _LEAST_WEIGHT else run)
        later.update(mentioned(run))
        run.clear()
        size = 0

    for node in reversed(body):
        summary = usage.of(node)
        if summary.exits or size + summary.weight > _RUN_WEIGHT:
            close_run()
        if summary.exits or summary.weight > WHOLE_WEIGHT:
            result.append(node)
            later.update(mentioned(node))
        else:
            run.append(node)
            size += summary.weight
    close_run()
    return tuple(result[::-1])
