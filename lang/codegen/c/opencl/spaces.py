"""Address spaces. In OpenCL 1.2 a pointer leads into one only, which its type has to name.

A pointer variable that may lead into several becomes one variable for each, and a tag that says
which is current. All pointers of the program are in its entry, since their functions are inlined.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from clcuda.lang.analysis.alias import PointsTo
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, TRUE, address, element, long, op, ref, select, with_entry
from clcuda.lang.ir.types import LONG, FixedArray, Pointer, Type
from clcuda.lang.ir.walk import map_body, map_children, replace, walk

SPACES: tuple[ir.Space, ...] = ("global", "shared", "local")


@dataclass(frozen=True)
class SpacedPointer(Pointer):
    space: ir.Space


class Spaces:
    def __init__(self, program: ir.Program) -> None:
        self._points_to = PointsTo(program)

    def of(self, value: ir.Expr) -> list[ir.Space]:
        """Where a pointer may lead. One that is only ever null counts as global."""
        found = {
            "global" if x.is_argument else x.var.space for x in self._points_to.pointees(value)
        }
        return [space for space in SPACES if space in found] or ["global"]

    def is_list_entry(self, node: ir.Expr) -> bool:
        """Whether `node` is a pointer within an argument that is a list of arrays."""
        is_stored = isinstance(node, ir.Index) and isinstance(node.type, Pointer)
        return is_stored and self.of(address(node)) == ["global"]

    def type_of(self, value: ir.Expr) -> Type:
        if not isinstance(value.type, Pointer | FixedArray):
            return value.type
        inner: Any = self.type_of(element(value, long(0)))
        if isinstance(value.type, FixedArray) and value.type.shape:
            return FixedArray(inner, value.type.shape)
        return SpacedPointer(inner, self.of(value)[0])


def separate_spaces(program: ir.Program) -> ir.Program:
    """`program` with no pointer that may lead into more than one address space."""
    splitter = _Splitter(program)
    body = *splitter.declarations, *map_body(program.entry.body, splitter.visit)
    return with_entry(program, body=body)


# An expression, in one address space, and when it applies unless an earlier choice does.
_Choices = list[tuple[ir.Expr, Any, ir.Space]]


class _Splitter:
    def __init__(self, program: ir.Program) -> None:
        self._spaces = Spaces(program)
        self._parts: dict[ir.Var, tuple[ir.Var, dict[ir.Space, ir.Var]]] = {}
        self.declarations: list[ir.Let] = []
        for node in walk(program.entry.body):
            self._check(node)
            var = node.var if isinstance(node, ir.Ref | ir.Let) else None
            if var and var not in self._parts and self._is_mixed(ref(var)):
                # A parameter starts out global, which is also what a tag of zero means.
                tag, spaces = ir.Var(f"{var.name}-space", LONG), self._spaces.of(ref(var))
                parts = {space: replace(var, name=f"{var.name}-{space}") for space in spaces}
                self._parts[var] = tag, parts
                self.declarations += [ir.Let(new, None) for new in (tag, *parts.values())]
                if var in program.entry.params:
                    self.declarations.append(ir.Assign(ref(parts["global"]), ref(var)))  # type: ignore[arg-type]

    def _is_mixed(self, value: Any) -> bool:
        return isinstance(getattr(value, "type", None), Pointer) and len(self._spaces.of(value)) > 1

    def _check(self, node: Any) -> None:
        """A pointer that is kept in memory has no room for a tag."""
        kind = getattr(node, "type", None)
        if isinstance(kind, Pointer | FixedArray) and isinstance(kind.element, Pointer):
            if self._is_mixed(node) or self._is_mixed(element(node, long(0))):
                message = "on OpenCL, pointers that are kept in memory must all lead to one kind"
                raise CompileError(
                    message, node.span, "arguments, shared memory or local variables"
                )
        elif isinstance(node, ir.Assign) and self._spaces.is_list_entry(node.place):
            raise CompileError("on OpenCL, a kernel cannot change a list of arrays", node.span)

    def visit(self, node: Any) -> Any:
        match node:
            case ir.Let(var, value) | ir.Assign(ir.Ref(_, var), value) if var in self._parts:
                tag, parts = self._parts[var]

                def point(pointer: ir.Expr, space: ir.Space) -> ir.Body:
                    marked = ir.Assign(ref(tag), long(SPACES.index(space)), node.span)
                    return ir.Assign(ref(parts[space]), pointer, node.span), marked

                return (
                    _branches([(t, point(x, at)) for t, x, at in self._choices(value)])
                    if value
                    else ()
                )
            case ir.Assign(place, value):
                value = self.visit(value)
                stores = [
                    (t, (ir.Assign(x, value, node.span),)) for t, x, _ in self._choices(place)
                ]
                return _branches(stores)
        *others, (_, last, _) = self._choices(node)
        return reduce(lambda rest, choice: select(choice[0], choice[1], rest), others[::-1], last)

    def _choices(self, node: Any) -> _Choices:
        """A pointer, a place or an atomic, once for each address space that it may be in."""
        match node:
            case ir.Ref(_, var) if var in self._parts:
                tag, parts = self._parts[var]
                return [
                    (op("=", ref(tag), SPACES.index(at)), ref(x), at) for at, x in parts.items()
                ]
            case ir.Select(_, test, then, otherwise) if self._is_mixed(node):
                test, (*first, (_, *last)) = self.visit(test), self._choices(then)
                chosen = [(select(test, t, FALSE), x, at) for t, x, at in first]
                return [*chosen, (test, *last), *self._choices(otherwise)]  # type: ignore[list-item]
            case ir.Address(_, inner) if self._is_mixed(node):
                return [(t, replace(node, place=x), at) for t, x, at in self._choices(inner)]
            case ir.Field(_, inner):
                return [(t, replace(node, value=x), at) for t, x, at in self._choices(inner)]
            case ir.Index(_, inner, indices) if self._is_mixed(inner):
                node = replace(node, indices=map_body(indices, self.visit))
                return [(t, replace(node, base=x), at) for t, x, at in self._choices(inner)]
            case ir.Op(_, _, (inner, *operands)) if self._is_mixed(inner):
                rest = map_body(operands, self.visit)
                return [
                    (t, replace(node, args=(x, *rest)), at) for t, x, at in self._choices(inner)
                ]
        is_pointer = isinstance(getattr(node, "type", None), Pointer)
        space = self._spaces.of(node)[0] if is_pointer else "global"
        return [(TRUE, map_children(node, self.visit), space)]


def _branches(arms: Sequence[tuple[ir.Expr, ir.Body]]) -> ir.Body:
    """The first body whose test holds, or else the last."""
    (test, body), *rest = arms
    return (ir.If(test, body, _branches(rest)),) if rest else body
