"""Which values, and which loops, are provably alike in the lanes of a warp that run together."""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.walk import children, variable_of, walk

_VOTES = ("ballot", "warp-any", "warp-all")


class Divergence:
    """Grows the sets of varying variables and of divergent loops until they are stable.

    Depth counts the divergent branches and loops around a statement. A variable that is assigned
    deeper than it was declared is assigned by only some of the lanes that hold it.
    """

    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._depths: dict[ir.Var, int] = {}
        self._varying: set[ir.Var | None] = set()
        self.loops: set[ir.Loop] = set()
        functions = program.functions.values()
        nodes = [node for function in functions for node in walk(function.body)]
        self._varying.update(variable_of(n.place) for n in nodes if isinstance(n, ir.Address))
        calls = [node for node in nodes if isinstance(node, ir.Call)]
        size = -1
        while size != (size := len(self._varying) + len(self.loops)):
            for function in functions:
                self._in_entry = function is program.entry
                self._visit(function.body, 0, ())
            for call in calls:
                pairs = zip(program.functions[call.function].params, call.args, strict=True)
                self._varying.update(param for param, arg in pairs if self.varies(arg))

    def varies(self, node: ir.Node) -> bool:
        match node:
            case ir.Ref():
                return node.var.space != "local" or node.var in self._varying
            case ir.Coordinate():
                return node.register == "thread-idx"
            case ir.Index() | ir.Address() | ir.Call():
                return True
            case ir.Op() if node.name == "lane-id" or BUILTINS[node.name].effect:
                return node.name not in _VOTES
        return any(self.varies(child) for child in children(node))

    def _visit(self, body: ir.Body, depth: int, loops: tuple[tuple[ir.Loop, int], ...]) -> None:
        for node in body:
            match node:
                case ir.Let():
                    self._depths[node.var] = depth
                    if node.value and self.varies(node.value):
                        self._varying.add(node.var)
                case ir.Assign() if var := variable_of(node.place):
                    if depth > self._depths.get(var, 0) or self.varies(node.value):
                        self._varying.add(var)
                case ir.If():
                    self._visit(node.then + node.otherwise, depth + self.varies(node.test), loops)
                case ir.Loop():
                    if self.varies(node.test):
                        self.loops.add(node)
                    inner = depth + (node in self.loops)
                    self._visit(node.body + node.step, inner, (*loops, (node, inner)))
                case ir.Break() | ir.Continue() if depth > loops[-1][1]:
                    self.loops.add(loops[-1][0])
                case ir.Return() if not self._in_entry:
                    self.loops.update(loop for loop, start in loops if depth > start)
