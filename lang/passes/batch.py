"""Makes an explicit-grid program work on a batch: each array gains a first axis, of items.

The items lie along the grid's z axis. Globals are shared by all of them.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from clcuda.lang.analysis.verify import checked
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, coordinate, element, op, ref, with_functions
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import DOUBLE, INT, Array, Pointer
from clcuda.lang.ir.walk import map_body, map_children, replace


class NotBatchable(Exception):
    """The items must be run one by one."""


def batched(program: ir.Program, depth: int, numbers: Collection[int]) -> ir.Program:
    """`depth` is an item's blocks along z. The floats at `numbers` become arrays of doubles."""
    return checked(_Batching(program, depth, numbers).run(), "batching")


class _Batching:
    def __init__(self, program: ir.Program, depth: int, numbers: Collection[int]) -> None:
        self._program, self._depth = program, depth
        block = coordinate("block-idx", 2)
        self._item = op("/", block, depth) if depth > 1 else block
        self._layer = op("rem", block, depth) if depth > 1 else ir.Const(INT, 0)
        # A pointer becomes a row, so that an index cannot stray into the next item unseen.
        self._rows = {
            var: replace(var, type=Array(var.type.element, 2))  # type: ignore[arg-type]
            for var in program.entry.params
            if isinstance(var.type, Pointer)
        }
        self._renamed = dict(self._rows)
        self._numbers = [program.entry.params[at] for at in numbers]

    def run(self) -> ir.Program:
        program, entry = self._program, self._program.entry
        if any(isinstance(var.type.element, Pointer) for var in self._rows):  # type: ignore[union-attr]
            raise NotBatchable
        made = {key: self._function(f, f is entry) for key, f in program.functions.items()}
        return with_functions(program, made)

    def _function(self, function: ir.Function, is_entry: bool) -> ir.Function:
        lists = {var: replace(var, type=Array(DOUBLE, 1)) for var in self._numbers if is_entry}
        start = [ir.Let(var, cast(var.type, element(x, self._item))) for var, x in lists.items()]
        declarations = {
            head: tuple([self._var(x) if isinstance(x, ir.Var) else x for x in items])
            for head, items in function.declarations.items()
        }
        return replace(
            function,
            params=tuple([lists.get(var) or self._var(var) for var in function.params]),
            body=(*start, *map_body(function.body, self._visit)),
            declarations=declarations,
        )

    def _var(self, var: ir.Var) -> ir.Var:
        if var not in self._renamed and isinstance(var.type, Array):
            self._renamed[var] = replace(var, type=Array(var.type.element, var.type.rank + 1))
        return self._renamed.get(var, var)

    def _visit(self, node: Any) -> Any:
        match node:
            case ir.Coordinate(register="block-idx", axis=2):
                return self._layer
            case ir.Coordinate(register="grid-dim", axis=2):
                return ir.Const(INT, self._depth)
            case ir.Op(name=name, args=(ir.Address() as target, *operands)) if (
                BUILTINS[name].effect == "atomic"
            ):
                target = map_children(target, self._visit)
                return replace(node, args=(target, *map(self._visit, operands)))
            case ir.Op(name=name, args=(ir.Ref(var=var), *operands)) if (
                BUILTINS[name].effect == "atomic" and var in self._rows
            ):
                first = ir.Address(var.type, element(var, ir.Const(INT, 0), span=node.span))
                return self._visit(replace(node, args=(first, *operands)))
            case ir.Index(base=ir.Ref(var=var)) if var in self._rows:
                indices = self._item, *map(self._visit, node.indices)
                return replace(node, base=ref(self._rows[var]), indices=indices)
            case ir.Dimension(array=ir.Ref(var=var)) if var in self._rows:
                return replace(node, array=ref(self._rows[var]), axis=1)
            case ir.Ref(var=var) | ir.Address(place=ir.Index(base=ir.Ref(var=var))) if (
                var in self._rows
            ):
                raise NotBatchable  # the IR has no pointer that runs along a row
            case ir.Ref(var=var):
                return ref(self._var(var), node.span) if isinstance(var.type, Array) else node
        match node := map_children(node, self._visit):
            case ir.Index(base=base) if isinstance(base.type, Array):
                return replace(node, indices=(self._item, *node.indices))
            case ir.Dimension(array=array) if isinstance(array.type, Array):
                return replace(node, axis=node.axis + 1)
            case ir.Let(var=var):
                return replace(node, var=self._var(var))
            case ir.Select(type=Array(), then=then):
                return replace(node, type=then.type)
            case ir.Call(type=Array()):
                raise NotBatchable
        return node
