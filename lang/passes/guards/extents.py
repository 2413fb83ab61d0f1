"""Gives each check of the bounds pass a number, and a length that the kernel can work out.

A pointer travels with its extent: its position in the array that it was made from, that array's
length, both in the pointer's own elements, and the number of the array's name.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import array_of, storage_of
from clcuda.lang.analysis.callgraph import reaching, with_uncalled_entry
from clcuda.lang.analysis.variables import contains, variables_addressed, variables_assigned
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    address,
    bind,
    cast,
    element,
    entry_key,
    long,
    op,
    ref,
    with_functions,
)
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.layout import size_of, split_fields
from clcuda.lang.ir.rewriter import Code, Rewriter
from clcuda.lang.ir.types import INT, LONG, Array, FixedArray, Pointer, Type
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.lazy import cached_property
from clcuda.lang.limits import SHARED_BYTES
from clcuda.lang.passes.bounds import unchecked, with_checks
from clcuda.lang.passes.guards.endless import is_counted
from clcuda.lang.source import Span

_PARTS = ("position", "length", "name")
Extent = tuple[ir.Expr, ir.Expr, ir.Expr]
_UNKNOWN: Extent = long(1 << 47), long(1 << 48), long(0)  # as wide as any address space
# What a kernel is given after its pointers' lengths, and hands on to each function that may fail.
CONTEXT: dict[str, Type] = {
    "shared-bytes": LONG,
    "claim": Pointer(INT),
    "record": Pointer(LONG),
    "kernel": LONG,
}


class Site(NamedTuple):
    """Somewhere that a kernel may fail. An assertion has a `message`."""

    span: Span
    message: str | None = None
    axis: int | None = None


class Guard(ir.Node):
    """Stands for `index`, which is bad unless `position` is at least 0 and below `length`."""

    type: Type
    index: ir.Expr
    position: ir.Expr
    length: ir.Expr
    name: ir.Expr
    site: int


class Demand(ir.Node):
    """An assertion, with the number of its site."""

    test: ir.Expr
    site: int


class Watch(ir.Node):
    """Opens the body of a loop that may never end once some thread has failed."""


class Guarded(NamedTuple):
    """The entry takes its own parameters, the length of each pointer among them, and `CONTEXT`.

    The table for a list of arrays has their lengths after their addresses.
    """

    program: ir.Program
    sites: list[Site]
    names: list[str]  # of arrays; the first stands for none


def with_guards(program: ir.Program) -> Guarded | None:
    """None if nothing in `program` is to be checked."""
    is_unchecked = ir.UNCHECKED in program.entry.declarations
    kinds = (ir.Assert,) if is_unchecked else (ir.Assert, ir.Index, ir.Address, ir.Loop)
    if not contains(program.functions.values(), kinds):
        return None
    program = with_uncalled_entry(program)
    checked = {
        key: with_checks(f, ())
        for key, f in program.functions.items()
        if not (is_unchecked or ir.UNCHECKED in f.declarations)
    }
    program = with_functions(program, checked)
    own = {key for key, f in program.functions.items() if contains(f, kinds) or _has_pointers(f)}
    extents = _Extents(program, changed := reaching(program, own) | {entry_key(program)})
    made = {key: extents.function(f) for key, f in program.functions.items() if key in changed}
    return Guarded(with_functions(program, made), extents.sites, extents.names)


def _has_pointers(function: ir.Function) -> bool:
    kinds = (function.result, *(param.type for param in function.params))
    return any(isinstance(kind, Pointer) for kind in kinds)


def _tables(functions: Iterable[ir.Function]) -> set[ir.Var]:
    """The arrays of pointers, and the shared pointers, whose extents can lie beside them.

    They are those that are only used by name, if shared memory has the room.
    """
    nodes = list(walk(functions))
    declared = {x.var for x in nodes if isinstance(x, ir.Let)}
    found = {x for x in declared if x.space == "shared" and isinstance(x.type, Pointer)}
    for var in declared:
        if isinstance(var.type, FixedArray) and isinstance(var.type.element, Pointer):
            found |= {var} if var.type.shape else set()
    found -= {array_of(x.place) for x in nodes if isinstance(x, ir.Address)}
    shared = {x for x in declared if x.space == "shared"}
    needed = sum(getattr(x.type, "size", 0) * (1 + len(_PARTS) * (x in found)) for x in shared)
    return found if needed <= SHARED_BYTES else found - shared


def _keeps_pointer(node: Any, tables: set[ir.Var]) -> bool:
    """Whether `node` stores a pointer in memory without its extent, or lets it be so stored."""
    if not (isinstance(node, ir.Assign | ir.Address) and isinstance(node.place.type, Pointer)):
        return False
    if isinstance(node, ir.Address):
        return storage_of(node.place) is not None
    is_variable = isinstance(node.place, ir.Ref) and node.place.var.space == "local"
    return not is_variable and storage_of(node.place) not in tables


def _sum(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return b if integer(a) == 0 else op("+", a, b)


def _plain(index: Any) -> ir.Expr:
    return cast(LONG, index.index if isinstance(index, Guard) else index)


class _Extents(Rewriter):
    def __init__(self, program: ir.Program, changed: set[str]) -> None:
        self.sites: list[Site] = []
        self.names = [""]
        self._program, self._changed = program, changed
        self._tables = _tables(program.functions.values())

    def function(self, function: ir.Function) -> ir.Function:
        self._extents: dict[ir.Var, Extent] = {}
        self._addressed, self._assigned = (
            variables_addressed(function),
            variables_assigned(function),
        )
        declared = {*function.declarations, *self._program.entry.declarations}
        self._is_checked = ir.UNCHECKED not in declared
        params = [*function.params]
        start: Code = []
        for var in function.params:
            if isinstance(var.type, Pointer) and function is self._program.entry:
                params.append(length := ir.Var(f"{var.name}-length", LONG))
                self._extents[var] = extent = long(0), ref(length), self._name(var.name)
                if var in self._assigned:
                    self._declare(var, extent, start)
            elif isinstance(var.type, Pointer):
                params += self._variables(var)
        # A function that returns a pointer stores its extent through these.
        self._returned = [
            ir.Var(f"result-{part}", Pointer(LONG))
            for part in (_PARTS if isinstance(function.result, Pointer) else ())
        ]
        self._context = [ir.Var(name, kind) for name, kind in CONTEXT.items()]
        params += *self._returned, *self._context
        return replace(function, params=tuple(params), body=(*start, *self.body(function.body)))

    def statement(self, node: Any, out: Code) -> None:
        match node:
            case ir.Assert():
                test = self.expression(node.test, out)
                out.append(Demand(test, self._site(Site(node.span, node.message))))
            case ir.Loop() if self._is_checked and not is_counted(node):
                super().statement(node, out)
                out[-1] = replace(out[-1], body=(Watch(), *out[-1].body))
            case ir.Let(var, value) if isinstance(var.type, Pointer) and var.space == "local":
                node = self.operands(node, out)
                self._declare(var, self._extent(node.value) if value else (long(0),) * 3, out)
                out.append(node)
            case ir.Let(ir.Var(type=FixedArray(_, shape)) as var) if var in self._tables:
                out += (
                    node,
                    *(ir.Let(x, None) for x in self._variables(var, FixedArray(LONG, shape))),
                )
            case ir.Let(var) if var in self._tables:
                out += node, *(ir.Let(x, None) for x in self._variables(var))
            case ir.Assign(ir.Index(Pointer()) as place, value) if self._is_entry(place):
                value, place = self.expression(value, out), self._place(place, out)
                out.append(replace(node, place=place, value=value))
                out += map(ir.Assign, self._beside(place), self._extent(value))
            case ir.Assign(ir.Ref(Pointer(), var)) if var in self._extents:
                value = self.expression(node.value, out)
                self._assign(var, value, out)
            case ir.Assign(place, value):
                value = self.expression(value, out)
                out.append(replace(node, place=self._place(place, out), value=value))
            case ir.Return(value) if value and self._returned:
                node = self.operands(node, out)
                pairs = zip(self._returned, self._extent(node.value), strict=True)
                out += *(ir.Assign(element(cell, long(0)), part) for cell, part in pairs), node
            case _:
                super().statement(node, out)

    def expression(self, node: Any, out: Code) -> Any:
        if isinstance(node, ir.Address):
            return replace(node, place=self._place(node.place, out))
        if isinstance(node, ir.Index):
            place = self._place(node, out)
            return self._loaded(node, place, out) if isinstance(node.type, Pointer) else place
        return super().expression(node, out)

    def select(self, node: ir.Select, test: ir.Expr, out: Code) -> Any:
        if not isinstance(node.type, Pointer):
            return super().select(node, test, out)
        out.append(ir.Let(choice := ir.Var("choice", node.type), None))
        self._declare(choice, (long(0),) * 3, out)
        arms = (self.body((ir.Assign(ref(choice), x),)) for x in (node.then, node.otherwise))
        out.append(ir.If(test, next(arms), next(arms)))
        return ref(choice)

    def finish(self, node: Any, out: Code) -> Any:
        if not (isinstance(node, ir.Call) and node.function in self._changed):
            return node
        pointers = [arg for arg in node.args if isinstance(arg.type, Pointer)]
        args = [*node.args, *(part for arg in pointers for part in self._extent(arg))]
        context = map(ref, self._context)
        if not isinstance(node.type, Pointer):
            return replace(node, args=(*args, *context))
        result = ir.Var("result", node.type)
        self._declare(result, (long(0),) * 3, out)
        cells = map(address, self._extents[result])
        out.append(ir.Let(result, replace(node, args=(*args, *cells, *context)), node.span))
        return ref(result)

    def _place(self, node: Any, out: Code) -> Any:
        if isinstance(node, ir.Field):
            return replace(node, value=self._place(node.value, out))
        if not isinstance(node, ir.Index):
            return self.expression(node, out)
        base = self.expression(node.base, out)
        indices = [self._index(base, axis, index, out) for axis, index in enumerate(node.indices)]
        return replace(node, base=base, indices=tuple(indices))

    def _index(self, base: ir.Expr, axis: int, check: ir.Expr, out: Code) -> Any:
        index = self.expression(unchecked(check), out)
        if any(
            isinstance(node, ir.Index | ir.Call)
            or (isinstance(node, ir.Ref) and node.var.space != "local")
            for node in walk(index)
        ):  # the value that is checked must be the one that is used
            index = bind(out, "index", index)
        if not isinstance(check, ir.Check):
            return index
        first: ir.Expr = long(0)
        if isinstance(base.type, Pointer):
            first, length, name = self._extent(base)
        else:
            length, name = self._length(base, axis), self._name(check.array)
        site = self._site(Site(check.span, axis=check.axis))
        return Guard(index.type, index, _sum(first, cast(LONG, index)), length, name, site)

    def _length(self, array: ir.Expr, axis: int) -> ir.Expr:
        if not isinstance(array.type, FixedArray):
            return ir.Dimension(LONG, array, axis)
        if array.type.shape:
            return long(array.type.shape[axis])
        return op("/", ref(self._context[0]), array.type.element.size)

    def _loaded(self, old: ir.Index, place: Any, out: Code) -> ir.Ref:
        """A pointer that is read from memory. Only a table and a list have extents."""
        pointer = bind(out, "item", place)
        if self._is_entry(old):
            self._declare(pointer.var, self._beside(place), out)
        elif old in self._list_entries:
            (index,), (_, count, name) = place.indices, self._extent(place.base)
            length = element(place.base, op("+", _plain(index), count))
            self._declare(pointer.var, (long(0), ir.Dimension(LONG, length, 0), name), out)
        return pointer

    def _is_entry(self, place: ir.Index) -> bool:
        return isinstance(place.base.type, FixedArray) and array_of(place) in self._tables

    def _beside(self, entry: Any) -> Any:
        """Where the extent of an entry in a table is kept."""
        return [element(x, *map(_plain, entry.indices)) for x in self._extents[entry.base.var]]

    @cached_property
    def _list_entries(self) -> set[ir.Node]:
        """The loads of pointers from a list; none if the kernel puts pointers in memory itself."""
        nodes = list(walk(self._program.functions.values()))
        if any(_keeps_pointer(node, self._tables) for node in nodes):
            return set()
        return {x for x in nodes if isinstance(x, ir.Index) and not storage_of(x)}

    def _extent(self, pointer: Any) -> Extent:
        if isinstance(pointer, ir.Ref):
            is_known = pointer.var in self._extents and pointer.var not in self._addressed
            return self._extents[pointer.var] if is_known else _UNKNOWN
        whole, offset = split_fields(pointer.place)
        position, length, name = extent = self._extent_at(whole)
        outer, size = size_of(whole.type), size_of(pointer.place.type)
        if outer == size or length is _UNKNOWN[1]:
            return extent
        byte = op("+", op("*", position, outer), offset)
        rest = op("-", op("*", length, outer), op("mod", byte, size))
        return op("%floor-divide", byte, size), op("%floor-divide", rest, size), name

    def _extent_at(self, place: Any) -> Extent:
        """The extent of a pointer to a variable or an element."""
        if isinstance(place, ir.Ref):
            return long(0), long(1), self._name(place.var.name)
        base = place.base
        indices = [_plain(index) for index in place.indices]
        if isinstance(base.type, Pointer):
            first, length, name = extent = self._extent(base)
            return extent if length is _UNKNOWN[1] else (_sum(first, indices[0]), length, name)
        name = self._name(base.var.name if isinstance(base, ir.Ref) else "an array")
        if isinstance(base.type, Array):
            return *_span(base, indices), name
        shape = base.type.shape
        steps = (op("*", index, prod(shape[axis:])) for axis, index in enumerate(indices, 1))
        return reduce(_sum, steps), long(prod(shape)) if shape else self._length(base, 0), name

    def _variables(self, pointer: ir.Var, kind: Type = LONG) -> list[ir.Var]:
        variables = [ir.Var(f"{pointer.name}-{part}", kind, pointer.space) for part in _PARTS]
        self._extents[pointer] = tuple(map(ref, variables))  # type: ignore[assignment]
        return variables

    def _declare(self, pointer: ir.Var, extent: Extent, out: Code) -> None:
        out += map(ir.Let, self._variables(pointer), extent)

    def _assign(self, pointer: ir.Var, value: ir.Expr, out: Code) -> None:
        parts = [bind(out, *pair) for pair in zip(_PARTS, self._extent(value), strict=True)]
        out.append(ir.Assign(ref(pointer), value, value.span))
        out += map(ir.Assign, self._extents[pointer], parts)

    def _site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def _name(self, name: str) -> ir.Expr:
        if name not in self.names:
            self.names.append(name)
        return long(self.names.index(name))


def _span(array: Any, indices: list[ir.Expr]) -> tuple[ir.Expr, ir.Expr]:
    """An element's position in the memory that a shaped array spans, and the length of that."""
    size = array.type.element.size
    byte: ir.Expr = long(0)
    last: ir.Expr = long(0)
    is_filled: ir.Expr = long(1)
    for axis, index in enumerate(indices):
        count, stride = ir.Dimension(LONG, array, axis), ir.Stride(LONG, array, axis)
        reach = op("*", op("-", count, 1), stride)
        byte = _sum(byte, op("-", op("*", index, stride), op("min", reach, 0)))
        last, is_filled = _sum(last, op("abs", reach)), op("min", is_filled, count)
    length = op("/", op("+", op("-", last, op("mod", byte, size)), size), size)
    return op("%floor-divide", byte, size), op("*", length, is_filled)
