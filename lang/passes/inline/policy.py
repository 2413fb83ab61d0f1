"""Decides which functions are inlined. Library maths counts as a call of the prelude."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.namespace import library
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import DOUBLE, FLOAT
from clcuda.lang.ir.walk import walk

_INLINE_EVERYTHING = 6_000  # nodes; past it, functions with several callers stay out of line
_ALWAYS_INLINE = 40
_MAX_NODES = 1_000_000


class Callee(NamedTuple):
    program: ir.Program
    function: ir.Function


def callee_of(node: ir.Node, program: ir.Program) -> Callee | None:
    if isinstance(node, ir.Call):
        return Callee(program, program.functions[node.function])
    if isinstance(node, ir.Op) and node.args and node.args[0].type in (FLOAT, DOUBLE):
        row = BUILTINS[node.name]
        if row.cpu == "library" or node.name in ("mod", "rem"):
            found = library(f"%{node.name}-{node.args[0].type}")
            return Callee(found, found.entry)
    return None


class CallGraph:
    def __init__(self, program: ir.Program) -> None:
        self._calls: dict[Callee, list[Callee]] = {}
        self._own_size: dict[Callee, int] = {}
        self._barriers: set[Callee] = set()
        self._sizes: dict[Callee, int] = {}
        self.out_of_line: set[Callee] = set()
        self.uses_warps = False
        root = Callee(program, program.entry)
        self._visit(root, set())
        self.recursive = bool(self.out_of_line)
        if sum(map(self.size, {root, *self.out_of_line})) > _INLINE_EVERYTHING:
            callers = Counter(callee for calls in self._calls.values() for callee in calls)
            self._sizes.clear()
            for callee in self._own_size:  # callees first
                shared = callers[callee] > 1 and callee not in self._barriers
                if shared and self.size(callee) > _ALWAYS_INLINE:
                    self.out_of_line.add(callee)
        if self.size(root) > _MAX_NODES:
            raise CompileError(
                f"{program.entry.name} passes the CPU device's limit of {_MAX_NODES:,} operations"
                " once the functions that hold a barrier are inlined",
                program.entry.span,
            )

    def _visit(self, caller: Callee, active: set[Callee]) -> None:
        active.add(caller)
        calls = self._calls[caller] = []
        size = 0
        for node in walk(caller.function.body):
            size += 1
            if isinstance(node, ir.Op):
                effect = BUILTINS[node.name].effect
                self.uses_warps |= effect == "warp" or node.name == "lane-id"
                if effect == "barrier":
                    self._barriers.add(caller)
            if callee := callee_of(node, caller.program):
                calls.append(callee)
                if callee in active:
                    self.out_of_line.add(callee)
                elif callee not in self._calls:
                    self._visit(callee, active)
                if callee in self._barriers:
                    self._barriers.add(caller)
        self._own_size[caller] = size
        active.remove(caller)

    def size(self, callee: Callee) -> int:
        """The nodes of a function once its calls are inlined."""
        if callee not in self._sizes:
            inlined = (c for c in self._calls[callee] if c not in self.out_of_line)
            self._sizes[callee] = self._own_size[callee] + sum([self.size(c) for c in inlined])
        return self._sizes[callee]

    def size_of(self, body: ir.Body, program: ir.Program) -> int:
        callees = [callee_of(node, program) for node in walk(body)]
        return sum(self.size(c) if c and c not in self.out_of_line else 1 for c in callees)
