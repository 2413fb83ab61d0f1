"""Splits a kernel at its barriers into `GangLoop` regions, with the control flow outside them."""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.usage import Usage, mentioned
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Label, Repeat, Scope
from clcuda.lang.ir.walk import replace, walk

_RECOMPUTED_NODES = 16


class GangLoop(ir.Node):
    """A barrier-free run: `body` for each gang of the block in turn."""

    body: ir.Body


class Regions:
    """`crossing` variables live from one region to another; `recomputed` ones need not."""

    def __init__(self, body: ir.Body, usage: Usage, variances: Variances) -> None:
        self._usage = usage
        self._variances = variances
        self._seen: set[ir.Var] = set()
        self.crossing: set[ir.Var] = set()
        self.recomputed: dict[ir.Var, ir.Expr] = {}
        self.body = self._split(body, frozenset())
        self._find_recomputed(body)
        self.crossing = {
            var
            for var in self.crossing - self.recomputed.keys()
            if var.space == "local" and not usage.in_memory(var)
        }

    def _note(self, code: Any) -> None:
        variables = mentioned(code).keys()
        self.crossing |= variables & self._seen
        self._seen |= variables

    def _split(self, body: ir.Body, jumps: frozenset[Label]) -> tuple[Any, ...]:
        """`jumps` are the labels outside all regions that the whole block leaves at once."""
        result: list[Any] = []
        run: list[Any] = []

        def close_run() -> None:
            if run:
                self._note(run)
                result.append(GangLoop(tuple(run)))
                run.clear()

        node: Any
        for node in body:
            summary = self._usage.of(node)
            if not summary.barrier and not summary.exits & jumps:
                run.append(node)
                continue
            close_run()
            if isinstance(node, ir.If):
                self._note(node.test)
                then, otherwise = (self._split(arm, jumps) for arm in (node.then, node.otherwise))
                result.append(replace(node, then=then, otherwise=otherwise))
            elif isinstance(node, Scope | Repeat):
                together = self._variances.labels[node.label] == Level.BLOCK
                inner = jumps | {node.label} if together else jumps
                result.append(replace(node, body=self._split(node.body, inner)))
            elif not summary.barrier:
                result.append(node)
        close_run()
        return tuple(result)

    def _find_recomputed(self, body: ir.Body) -> None:
        usage = self._usage
        costs: dict[ir.Var, int] = dict.fromkeys(usage.parameters, 0)
        for node in walk(body):
            if not isinstance(node, ir.Let) or node.value is None or node.var in usage.assigned:
                continue
            summary = usage.of(node)
            if summary.size > _RECOMPUTED_NODES or summary.touches_memory:
                continue
            parts = list(walk(node.value))
            reads = [part.var for part in parts if isinstance(part, ir.Ref)]
            if all(var in costs for var in reads) and not any(map(_is_slow, parts)):
                cost = len(parts) + sum(costs[var] for var in reads)
                if cost <= _RECOMPUTED_NODES:
                    costs[node.var] = cost
                    self.recomputed[node.var] = node.value


def _is_slow(node: ir.Node) -> bool:
    if not isinstance(node, ir.Op):
        return False
    divides = node.name in ("/", "mod", "rem", "%floor-divide")
    return node.name in ("sqrt", "rsqrt") or (divides and not isinstance(node.args[1], ir.Const))
