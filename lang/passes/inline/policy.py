"""Decides which functions `flatten` leaves out of line. Library maths counts as a call."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from clcuda.lang.analysis.callgraph import postorder
from clcuda.lang.analysis.effects import traits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.namespace import library
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import DOUBLE, FLOAT
from clcuda.lang.ir.walk import walk

_INLINE_EVERYTHING = 6_000  # nodes; past it, functions with several callers stay out of line
_ALWAYS_INLINE = 40
_MAX_NODES = 1_000_000
_RARE = ("%reduce-huge-angle",)  # of the maths library: long, and hardly ever run


class Callee(NamedTuple):
    program: ir.Program
    function: ir.Function


def callee_of(node: ir.Node, program: ir.Program) -> Callee | None:
    if isinstance(node, ir.Call):
        function = program.functions[node.function]
        if function.name in _RARE and not function.span.is_users:  # sin and cos share one copy
            found = library(function.name)
            return Callee(found, found.entry)
        return Callee(program, function)
    if isinstance(node, ir.Op) and node.args and node.args[0].type in (FLOAT, DOUBLE):
        row = BUILTINS[node.name]
        if row.cpu == "library" or node.name in ("mod", "rem"):
            found = library(f"%{node.name}-{node.args[0].type}")
            return Callee(found, found.entry)
    return None


class Policy:
    """Inlines all but recursion, rare cases and, in a large kernel, what has several callers."""

    def __init__(self, program: ir.Program) -> None:
        root = Callee(program, program.entry)
        self._calls: dict[Callee, list[Callee]] = {}
        self._own_sizes: dict[Callee, int] = {}
        self._sizes: dict[Callee, int] = {}
        callees_first, self.out_of_line = postorder(root, self._visit)
        self.out_of_line |= {callee for callee in callees_first if callee.function.name in _RARE}
        if sum(map(self._size, {root, *self.out_of_line})) > _INLINE_EVERYTHING:
            callers = Counter(callee for calls in self._calls.values() for callee in calls)
            found = traits(program)
            barriers = {program.functions[key] for key in found if "barrier" in found[key]}
            self._sizes.clear()
            for callee in callees_first:
                shared = callers[callee] > 1 and callee.function not in barriers
                if shared and self._size(callee) > _ALWAYS_INLINE:
                    self.out_of_line.add(callee)
        if self._size(root) > _MAX_NODES:
            raise CompileError(
                f"{program.entry.name} passes the CPU device's limit of {_MAX_NODES:,} operations"
                " once the functions that hold a barrier are inlined",
                program.entry.span,
            )

    def _visit(self, caller: Callee) -> list[Callee]:
        found = [callee_of(node, caller.program) for node in walk(caller.function.body)]
        self._own_sizes[caller] = len(found)
        return self._calls.setdefault(caller, [callee for callee in found if callee])

    def _size(self, callee: Callee) -> int:
        """The nodes of a function once its calls are inlined."""
        if callee not in self._sizes:
            inlined = [self._size(c) for c in self._calls[callee] if c not in self.out_of_line]
            self._sizes[callee] = self._own_sizes[callee] + sum(inlined)
        return self._sizes[callee]

    def size_of(self, body: ir.Body, program: ir.Program) -> int:
        callees = [callee_of(node, program) for node in walk(body)]
        return sum(self._size(c) if c and c not in self.out_of_line else 1 for c in callees)
