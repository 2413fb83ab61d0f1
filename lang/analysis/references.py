"""The elements that each parallel loop reads and writes, through any depth of calls.

Indices are affine forms. What is not affine is a term that stands for its spelling, so equal forms
mean equal elements, as long as the variables and the memory that they name have not changed.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple

from clcuda.lang.analysis.affine import Affine, Linearizer, is_word
from clcuda.lang.analysis.alias import Context, Memory, PointsTo, root_of
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.variables import variables_changed
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import element, long, ref
from clcuda.lang.ir.types import Pointer
from clcuda.lang.ir.walk import children, walk

Use = Literal["read", "write", "atomic"]
Indices = tuple[Affine, ...]


class Reference(NamedTuple):
    use: Use
    memory: Memory
    indices: Indices
    place: ir.Index


class LoopReferences(NamedTuple):
    """`indices` are the forms of the loop's own indices."""

    loop: ir.Pfor | ir.Preduce
    indices: Indices
    references: list[Reference]


def parallel_references(program: ir.Program) -> list[LoopReferences]:
    """A loop in a called function is listed once for each call with different arguments."""
    return _Collector(program).loops


class _Frame(Linearizer):
    """The variables of one call."""

    def __init__(self, function: ir.Function, context: Context, numbers: dict[Any, int]) -> None:
        self.context = context
        self.changing = variables_changed(function)
        self.forms: dict[ir.Var, Affine] = {}
        self.offsets: dict[ir.Var, Indices] = {}  # the element that each pointer points at
        self._numbers = numbers  # of spellings, which keeps the terms shallow

    def opaque(self, value: ir.Expr, operands: list[Affine]) -> Affine:
        spelling: object
        if isinstance(value, ir.Ref):
            if value.var in self.forms:
                return self.forms[value.var]
            spelling = value.var if value.var.space == "global" else (value.var, self)
        else:
            parts: list[Any] = children(value)
            labels = [getattr(value, name, None) for name in ("name", "function", "axis")]
            labels.append(value.value if isinstance(value, ir.Const) else None)
            spelling = type(value), value.type, *labels, *(operands or map(self.form, parts))
        return Affine.of_term(self._numbers.setdefault(spelling, len(self._numbers)))

    def is_exact(self, value: ir.Op | ir.Cast, form: Affine) -> bool:
        # An index is taken to fit whichever of the index types it is cast to.
        is_index = isinstance(value, ir.Cast) and is_word(value.type) and is_word(value.value.type)
        return is_index or super().is_exact(value, form)


class _Collector:
    def __init__(self, program: ir.Program) -> None:
        self.loops: list[LoopReferences] = []
        self._program = program
        self._points_to = PointsTo(program)
        self._numbers: dict[Any, int] = {}
        self._active: list[str] = []
        self._visited: set[Hashable] = set()
        nodes = list(walk(program.functions.values()))
        in_place = {node.args[0] for node in nodes if is_atomic(node)}
        self._has_inner_pointers = any(
            isinstance(node, ir.Address) and isinstance(root_of(node.place), ir.Index)
            for node in nodes
            if node not in in_place
        )
        frame = _Frame(program.entry, (), self._numbers)
        frame.offsets = {var: () for var in program.entry.params if var not in frame.changing}
        self._visit(program.entry.body, frame, None)

    def _visit(self, nodes: Iterable[ir.Node], frame: _Frame, loop: LoopReferences | None) -> None:
        for node in nodes:
            match node:
                case ir.Pfor() | ir.Preduce():
                    indices = tuple([frame.form(ref(var)) for var in node.indices])
                    self.loops.append(inner := LoopReferences(node, indices, []))
                    value = [node.value] if isinstance(node, ir.Preduce) else []
                    self._visit([*node.body, *value], frame, inner)
                case ir.Assign():
                    self._note("write", node.place, frame, loop)
                    self._visit([node.value], frame, loop)
                case ir.Address():
                    self._visit(children(root_of(node.place)), frame, loop)
                case ir.Index():
                    self._note("read", node, frame, loop)
                case ir.Op(_, _, (pointer, *operands)) if is_atomic(node):
                    self._note("atomic", element(pointer, long(0), span=node.span), frame, loop)
                    self._visit(operands, frame, loop)
                case _:
                    self._visit(children(node), frame, loop)
                    if isinstance(node, ir.Let) and node.value and node.var not in frame.changing:
                        frame.forms[node.var] = frame.form(node.value)
                        frame.offsets[node.var] = self._offset(node.value, frame)
                    elif isinstance(node, ir.Call):
                        self._call(node, frame, loop)

    def _note(self, use: Use, place: ir.Node, frame: _Frame, loop: LoopReferences | None) -> None:
        place = root_of(place)
        self._visit(children(place), frame, loop)
        if loop and isinstance(place, ir.Index) and not isinstance(place.type, Pointer):
            indices = self._indices(place, frame)
            for memory in self._points_to.storage(place, frame.context):
                loop.references.append(Reference(use, memory, indices, place))

    def _indices(self, place: ir.Index, frame: _Frame) -> Indices:
        own, offset = tuple(map(frame.form, place.indices)), self._offset(place.base, frame)
        return (*offset[:-1], offset[-1] + own[0]) if offset else own

    def _offset(self, pointer: ir.Expr, frame: _Frame) -> Indices:
        """The element that a pointer points at; no indices at all for a whole array."""
        match pointer:
            case _ if not isinstance(pointer.type, Pointer):
                return ()
            case ir.Ref(_, var) if var in frame.offsets:
                return frame.offsets[var]
            case ir.Address(_, place):
                root = root_of(place)
                return self._indices(root, frame) if isinstance(root, ir.Index) else ()
            case ir.Select(_, _, then, otherwise):
                if (offset := self._offset(then, frame)) == self._offset(otherwise, frame):
                    return offset
        return (frame.form(pointer),) if self._has_inner_pointers else ()

    def _call(self, call: ir.Call, caller: _Frame, loop: LoopReferences | None) -> None:
        if not any(self._points_to.pointees(arg, caller.context) for arg in call.args):
            return
        context = self._points_to.enter(call.function, call.args, caller.context)
        given = tuple([(caller.form(arg), self._offset(arg, caller)) for arg in call.args])
        if call.function in self._active:  # one more visit stands for all deeper calls
            given = ()
        if (key := (call.function, context, given, id(loop))) in self._visited:
            return
        self._visited.add(key)
        function = self._program.functions[call.function]
        frame = _Frame(function, context, self._numbers)
        for param, (form, offset) in zip(function.params, given, strict=False):
            if param not in frame.changing:
                frame.forms[param], frame.offsets[param] = form, offset
        self._active.append(call.function)
        self._visit(function.body, frame, loop)
        self._active.pop()
