"""Expressions and places as WGSL."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

from clcuda.lang.analysis.alias import Memory as Storage
from clcuda.lang.analysis.alias import PointsTo, racing_memory, root_of
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.variables import variables_addressed
from clcuda.lang.codegen.wgsl.memory import NATIVE, POINTER, TABLES, Memory, Region, Regions
from clcuda.lang.codegen.wgsl.operations import Operations, from_bits, literal, to_bits
from clcuda.lang.codegen.wgsl.unit import Unit
from clcuda.lang.errors import CompileError, CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import any_of, cast, op, reducer, ref, select, zero
from clcuda.lang.ir.layout import size_of, split_fields
from clcuda.lang.ir.types import (
    INTEGERS,
    UINT,
    Array,
    FixedArray,
    Pointer,
    Scalar,
    promoted,
)
from clcuda.lang.ir.walk import children

_COMBINED = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "logand", "or": "logior", "xor": "xor",
    "fmin": "min", "fmax": "max",
}  # fmt: skip

_SWAPPING = """var found = {peek};
    loop {{
        let {old} = {value};
        let bits = {bits};
        if all(bits == found) || {swap} {{ break; }}
        found = {peek};
    }}
    return {value};"""


def _updated(name: str, old: ir.Expr, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """What an atomic stores, given what it found and its operands."""
    match name:
        case "exch":
            return a
        case "cas":
            return select(op("=", old, a), b, old)
        case "inc":
            return select(op(">=", old, a), zero(UINT), op("+", old, 1))
        case "dec":
            return select(any_of(op("=", old, 0), op(">", old, a)), a, op("-", old, 1))
    return op(_COMBINED.get(name) or reducer(name, old.type), old, a)


def _is_constant(node: Any) -> bool:
    """Whether WGSL would work it out while it compiles, and so might refuse the result."""
    parts = ir.Const | ir.Make | ir.Field | ir.Select
    return isinstance(node, parts) and all(map(_is_constant, children(node)))


class Expressions:
    """`buffers` numbers the buffer of each array and global. `shared_bytes` is sized at launch."""

    def __init__(
        self, program: ir.Program, unit: Unit, buffers: Mapping[ir.Var, int], shared_bytes: int
    ) -> None:
        self.unit, self.memory = unit, Memory(unit)
        self.operations = Operations(unit)
        self.tables: dict[tuple[Any, ...], int] = {}  # the offset of each type and values
        self.table_bytes = 0
        self.fixed: dict[Any, str] = {}  # the text of some coordinates, strides and globals
        self._buffers, self._shared_bytes = buffers, shared_bytes
        self._points_to = PointsTo(program)
        self._races: Callable[[Storage], bool] = racing_memory(program, self._points_to)
        self._addressed = variables_addressed(program.functions.values())
        for update, storages in self._points_to.updated.items():
            for region in self._regions(storages) if size_of(update.type) == 8 else ():
                region.uses.add(("peek", 8))

    def is_in_memory(self, var: ir.Var) -> bool:
        return var.space != "local" or var in self._addressed or isinstance(var.type, FixedArray)

    def name(self, var: ir.Var) -> str:
        return self.unit.name(var, var.name)

    def buffer(self, number: int) -> Region:
        return self.memory.region(number, "tables" if number == TABLES else "buffer", "storage")

    def region(self, storage: Storage) -> Region:
        var = storage.var
        if storage.is_argument or var.space == "global":
            region = self.buffer(self._buffers[var])
        elif not size_of(var.type):
            region = self.memory.region("shared", "shared", "workgroup", self._shared_bytes)
        else:  # with no recursion, one copy serves all calls
            space = "workgroup" if var.space == "shared" else "private"
            region = self.memory.region(var, var.name, space, size_of(var.type))
        region.races |= self._races(storage)
        return region

    def _regions(self, storages: Any) -> Regions:
        ordered = sorted(storages, key=lambda x: (x.var.name, x.is_argument))
        return tuple(sorted({*map(self.region, ordered)}, key=lambda region: region.number))

    def _regions_of(self, place: Any) -> Regions:
        root: Any = root_of(place)
        if isinstance(root, ir.Ref):
            return (self.region(Storage(root.var)),)
        if isinstance(root.base, ir.Table):
            return (self.buffer(TABLES),)
        return self._regions(self._points_to.places[root])

    def _is_stored(self, place: Any) -> bool:
        root = root_of(place)
        return isinstance(root, ir.Index) or (
            isinstance(root, ir.Ref) and self.is_in_memory(root.var)
        )

    def _is_list_entry(self, place: Any) -> bool:
        """Whether it is a pointer in an argument, which holds the distance from itself."""
        if not (isinstance(place, ir.Index) and isinstance(place.type, Pointer)):
            return False
        if len(kinds := {x.is_argument for x in self._points_to.places[place]}) > 1:
            message = "on WebGPU, one pointer cannot lead to a list of arrays and to other pointers"
            raise CompileError(message, place.span)
        return kinds == {True}

    def assignment(self, place: ir.Expr, value: str) -> str:
        if self._is_list_entry(place):
            raise CompileError("on WebGPU, a kernel cannot change a list of arrays", place.span)
        if not self._is_stored(place):
            return f"{self.code(place)} = {value};"
        pointer = self.pointer(place)
        return self.memory.store(self._regions_of(place), place.type, pointer, value) + ";"

    def pointer(self, place: ir.Expr) -> str:
        root, offset = split_fields(place)
        steps = [f"{offset}u"] if offset else []
        if isinstance(root, ir.Ref):
            number = self.region(Storage(root.var)).number
            start = f"vec2u({self.fixed.get(root.var, '0u')}, {number}u)"
        else:
            kind, start = root.base.type, self.code(root.base)
            for axis, index in enumerate(root.indices):
                if isinstance(kind, Array):
                    stride = f"u32({self._stride(root.base, axis)})"
                else:
                    stride = f"{prod(getattr(kind, 'shape', ())[axis + 1 :]) * kind.element.size}u"
                steps.append(
                    f"{self.operations.convert(self._operand(index), index.type, UINT)} * {stride}"
                )
            start += ".start" * isinstance(kind, Array)
        return f"({start} + vec2u({' + '.join(steps)}, 0u))" if steps else start

    def _stride(self, array: Any, axis: int) -> str:
        return self.fixed.get((array.var, axis)) or f"{self.code(array)}.stride{axis}"

    def _operand(self, node: ir.Expr) -> str:
        is_hidden = _is_constant(node) and isinstance(node.type, Scalar)
        return (
            f"same_{self.unit.spell(node.type)}({self.code(node)})"
            if is_hidden
            else self.code(node)
        )

    def code(self, node: Any) -> str:
        kind = node.type
        match node:
            case ir.Const():
                return literal(kind, node.value)
            case ir.Ref(FixedArray()):
                return self.pointer(node)
            case ir.Ref() | ir.Index() | ir.Field() if self._is_stored(node):
                loaded = self.memory.load(self._regions_of(node), kind, at := self.pointer(node))
                return f"({at} + vec2u({loaded}.x, 0u))" if self._is_list_entry(node) else loaded
            case ir.Ref():
                return self.name(node.var)
            case ir.Field(_, value, name):
                return f"{self.code(value)}.f{value.type.position(name)}"  # type: ignore[union-attr]
            case ir.Op() if is_atomic(node):
                return self._atomic(node)
            case ir.Op(_, "lane-id"):
                return "lane"
            case ir.Op(_, name, args):
                # With constants alone, WGSL refuses an overflow; and it always does a bad divisor.
                hides = name in ("/", "__divide") or all(map(_is_constant, args))
                return self.operations.apply(
                    node, [*map(self._operand if hides else self.code, args)]
                )
            case ir.Coordinate(_, register, axis):
                return self.fixed[register, axis]
            case ir.Cast(_, value):
                return self.operations.convert(self._operand(value), value.type, kind)  # type: ignore[arg-type]
            case ir.Select(_, test, then, otherwise):
                return f"select({self.code(otherwise)}, {self.code(then)}, {self.code(test)})"
            case ir.Make(_, fields):
                return f"{self.unit.spell(kind)}({', '.join(map(self.code, fields))})"
            case ir.Dimension(_, array) if isinstance(array.type, Pointer):
                return self.memory.load(self._regions_of(array), kind, self.pointer(array))
            case ir.Dimension(_, array, axis):
                return f"long_of_i32({self.code(array)}.extent{axis})"
            case ir.Stride(_, array, axis):
                return f"long_of_i32({self._stride(array, axis)})"
            case ir.Address(_, place):
                return self.pointer(place)
            case ir.Table(FixedArray(element), values):
                if (key := (element, *values)) not in self.tables:
                    self.tables[key] = self.table_bytes
                    self.table_bytes += -(-kind.size // 8) * 8
                return f"vec2u({self.tables[key]}u, {self.buffer(TABLES).number}u)"
            case ir.Call(_, function, args):
                name = self.unit.name(("function", function), function)
                return f"{name}({', '.join(map(self.code, args))})"
        raise CompilerBug(f"the WGSL printer has no rule for {node!r}")

    def _atomic(self, node: Any) -> str:
        kind, regions = node.args[0].type.element, self._regions(self._points_to.updated[node])
        pointer, *operands = map(self.code, node.args)

        def access(name: str, *args: str) -> str:
            return self.memory.access(regions, name, kind.size, *args)

        if node.name == "atomic-load":
            return from_bits(kind, access("peek", pointer))
        if node.name == "atomic-store":
            for region in regions:
                region.uses.add(("peek", kind.size))
            return access("put", pointer, to_bits(kind, operands[0]))
        is_whole = kind in INTEGERS and all(
            region.space != "private" and (kind.size == 8 or ("peek", 8) not in region.uses)
            for region in regions
        )
        is_ordering = kind.kind == "signed" and node.name in ("atomic-min", "atomic-max")
        if is_whole and node.name in NATIVE and not is_ordering:
            return from_bits(kind, access(NATIVE[node.name], pointer, to_bits(kind, operands[0])))
        types = kind, *(arg.type for arg in node.args[1:])
        old, *given = map(ir.Var, ("old", "a", "b"), types)

        def body() -> str:
            wide = [cast(promoted(var.type), ref(var)) for var in (old, given[0], given[-1])]
            new = self.code(cast(kind, _updated(node.name.removeprefix("atomic-"), *wide)))
            return _SWAPPING.format(
                peek=access("peek", "p"),
                old=self.name(old),
                value=from_bits(kind, "found"),
                bits=to_bits(kind, new),
                swap=access("swap", "p", "found", "bits"),
            )

        params = {"p": POINTER} | {self.name(var): var.type for var in given}
        helper = self.unit.helper((node.name, kind, regions), params, kind, body)
        return f"{helper}({', '.join([pointer, *operands])})"
