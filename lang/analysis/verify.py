"""Checks the rules of the IR, so that a faulty pass is named where it goes wrong."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence

from clcuda.lang.analysis.effects import EFFECTS, traits
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import cast, is_constant
from clcuda.lang.ir.printer import show
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    INT,
    INTEGERS,
    LONG,
    VOID,
    Array,
    FixedArray,
    Packet,
    Pointer,
    Scalar,
    Storable,
    Struct,
    Type,
)
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.limits import deep_recursion


def checked(program: ir.Program, after: str) -> ir.Program:
    """`program`, verified if CLCUDA_VERIFY_IR is 1."""
    if os.environ.get("CLCUDA_VERIFY_IR") == "1":
        verify(program, after)
    return program


def verify(program: ir.Program, after: str) -> None:
    """Raises CompilerBug, naming the pass `after`, if `program` breaks a rule."""
    if program.functions.get(program.entry.name) is not program.entry:
        raise CompilerBug(f"after {after}: the entry is not among the program's functions")
    for item in program.globals:
        if not is_constant(item.initial) or item.initial.type != item.var.type:
            raise CompilerBug(f"after {after}: {item.var.name} has no constant of its type")
    try:
        found = {key: set(each) for key, each in traits(program).items()}
    except KeyError as missing:
        raise CompilerBug(f"after {after}: there is no function or built-in {missing}") from None
    with deep_recursion():
        for key, function in program.functions.items():
            _Verifier(program, function, found, after).run(key)


class _Verifier:
    def __init__(
        self, program: ir.Program, function: ir.Function, found: dict[str, set[str]], after: str
    ) -> None:
        self.program = program
        self.function = function
        self.traits = found
        self.after = after
        self.visible = {item.var for item in program.globals}
        self.declared = set(self.visible)
        self.outside: set[ir.Var] = set()
        self.loops: list[str] = []

    def require(self, holds: object, node: ir.Node, rule: str) -> None:
        if not holds:
            where = f"{self.function.name} at {getattr(node, 'span', '?')}"
            raise CompilerBug(f"after {self.after}: {rule}, in {where}:\n{show(node)[:1000]}")

    def run(self, key: str) -> None:
        self.require(key == self.function.name, self.function, "a function's key is its name")
        for param in self.function.params:
            self.declare(param)
        self.body(self.function.body)

    def declare(self, var: ir.Var) -> None:
        self.require(var not in self.declared, var, "a variable is declared once")
        self.require(var.type != VOID and var.space != "global", var, "no such local can exist")
        self.declared.add(var)
        self.visible.add(var)

    def body(self, body: ir.Body, last: ir.Expr | None = None) -> None:
        self.require(type(body) is tuple, self.function, "a body is a tuple")
        for statement in body:
            self.statement(statement)
        if last is not None:
            self.expression(last)
        self.visible -= {s.var for s in body if isinstance(s, ir.Let | ir.Preduce)}

    def typed(self, value: ir.Expr, types: Iterable[Type], whole: bool = False) -> None:
        self.expression(value, whole)
        self.require(value.type in types, value, "a value has the type that its place expects")

    def within(self, kind: str, body: ir.Body, last: ir.Expr | None = None) -> None:
        self.loops.append(kind)
        self.body(body, last)
        self.loops.pop()

    def statement(self, node: ir.Stmt) -> None:
        if isinstance(node, ir.Let):
            if node.value is not None:
                self.typed(node.value, [node.var.type], whole=True)
            self.declare(node.var)
        elif isinstance(node, ir.Assign):
            self.place(node.place)
            self.typed(node.value, [node.place.type])
        elif isinstance(node, ir.Eval):
            self.expression(node.value, whole=True)
        elif isinstance(node, ir.If):
            self.typed(node.test, [BOOL])
            self.body(node.then)
            self.body(node.otherwise)
        elif isinstance(node, ir.Loop):
            self.typed(node.test, [BOOL])
            self.within("loop", node.body)
            self.within("step", node.step)
        elif isinstance(node, ir.Break | ir.Continue):
            allowed = ("loop",) if isinstance(node, ir.Break) else ("loop", "pfor")
            self.require(self.loops and self.loops[-1] in allowed, node, "a jump has its loop")
        elif isinstance(node, ir.Return):
            self.require(set(self.loops) <= {"loop"}, node, "no return from a step or a pfor")
            self.require(node.value or self.function.result == VOID, node, "a result is returned")
            if node.value is not None:
                self.typed(node.value, [self.function.result])
        elif isinstance(node, ir.Prefetch):
            self.require(ir.ONE_GANG in self.function.declarations, node, "only a gang prefetches")
            self.place(node.place)
        elif isinstance(node, ir.Print):
            for argument in node.args:
                self.typed(argument, [*INTEGERS, DOUBLE])
        elif isinstance(node, ir.Assert):
            self.typed(node.test, [BOOL])
            self.require(len(node.details) <= 8, node, "an assertion has at most eight details")
            for detail in node.details:
                self.typed(detail, [LONG])
        else:
            self.require(isinstance(node, ir.Pfor | ir.Preduce), node, "a body holds statements")
            self.parallel(node)

    def parallel(self, node: ir.Pfor | ir.Preduce) -> None:
        self.require(not {"pfor", "preduce"} & set(self.loops), node, "parallel loops do not nest")
        self.require(len(node.indices) == len(node.extents) > 0, node, "each index has an extent")
        for index, extent in zip(node.indices, node.extents, strict=True):
            self.typed(extent, {index.type} & {INT, LONG})
        if isinstance(node, ir.Preduce) and node.initial is not None:
            self.typed(node.initial, [node.var.type])
        for index in node.indices:
            self.declare(index)
        self.outside = {var for var in self.visible if var.space == "local"}
        for call in walk(node.body):
            if isinstance(call, ir.Call):
                banned = self.traits[call.function] & {"parallel", "barrier", "warp", "shared"}
                self.require(not banned, call, "a parallel loop's passes are independent")
        if isinstance(node, ir.Pfor):
            self.within("pfor", node.body)
        else:
            self.within("preduce", node.body, node.value)
            combine = self.program.functions[node.combine]
            types = [node.value.type, combine.result, *(param.type for param in combine.params)]
            self.require(types == [node.var.type] * 4, node, "a reduction has one type")
            effects = self.traits[node.combine] & EFFECTS
            self.require(effects <= {"assert"}, node, "combining has no effect but to assert")
            self.declare(node.var)
        self.outside = set()
        self.visible -= set(node.indices)

    def place(self, node: ir.Expr) -> None:
        self.expression(node)
        self.require(isinstance(node.type, Storable), node, "an array is no place")
        while isinstance(node, ir.Field):
            node = node.value
        if isinstance(node, ir.Index):
            self.require(not isinstance(node.base, ir.Table), node, "a table is read-only")
        else:
            own = isinstance(node, ir.Ref) and node.var not in self.outside
            self.require(own, node, "a place is an element, or a variable that may be assigned")

    def expression(self, node: ir.Expr, whole: bool = False) -> None:
        self.require(isinstance(node, ir.Expr), node, "an operand is an expression")
        if isinstance(node, ir.Address):
            self.place(node.place)
        else:
            for child in children(node):
                self.expression(child)  # type: ignore[arg-type]
                is_base = isinstance(node, ir.Index) and child is node.base
                self.require(is_base or not isinstance(child, ir.Table), node, "tables are indexed")
        if isinstance(node, ir.Ref):
            self.require(node.var in self.visible, node, "a variable is in scope")
        elif isinstance(node, ir.Op):
            self.require(whole or not BUILTINS[node.name].effect, node, "an effect stands alone")
        elif isinstance(node, ir.Call):
            pure = not self.traits[node.function] & EFFECTS
            self.require(whole or pure, node, "a call with effects stands alone")
        self.require(node.type == self.type_of(node), node, "an expression's type fits its parts")

    def type_of(self, node: ir.Expr) -> Type | None:
        """The type that `node` must have, or None if its parts do not fit together."""
        type_ = node.type
        if isinstance(node, ir.Const):
            return type_ if _holds(type_, node.value) else None
        if isinstance(node, ir.Table):
            fit = isinstance(type_, FixedArray) and type_.shape == (len(node.values),)
            return type_ if fit else None
        if isinstance(node, ir.Ref):
            return node.var.type
        if isinstance(node, ir.Coordinate):
            return INT if node.axis in range(3) else None
        if isinstance(node, ir.Op):
            return BUILTINS[node.name].signatures.get(_types(node.args))
        if isinstance(node, ir.Cast):
            fit = isinstance(type_, Scalar) and isinstance(node.value.type, Scalar)
            return type_ if fit else None
        if isinstance(node, ir.Select):
            fit = node.test.type == BOOL and node.then.type == node.otherwise.type
            return node.then.type if fit else None
        if isinstance(node, ir.Make):
            members = tuple(dict(type_.fields).values()) if isinstance(type_, Struct) else None
            return type_ if _types(node.fields) == members else None
        if isinstance(node, ir.Field):
            owner = node.value.type
            return dict(owner.fields).get(node.name) if isinstance(owner, Struct) else None
        if isinstance(node, ir.Index):
            base = node.base.type
            if not isinstance(base, Pointer | Array | FixedArray):
                return None
            fit = len(node.indices) == (1 if isinstance(base, Pointer) else base.rank)
            if not (fit and set(_types(node.indices)) <= set(INTEGERS)):
                return None
            is_packet = isinstance(type_, Packet) and type_.fields[0][1] == base.element
            return type_ if is_packet and node.in_bounds else base.element
        if isinstance(node, ir.Dimension | ir.Stride):
            array = node.array.type
            rank = array.rank if isinstance(array, Array | FixedArray) else 1
            fit = isinstance(array, Array | FixedArray | Pointer) and node.axis in range(rank)
            return LONG if fit else None
        if isinstance(node, ir.AcrossLanes):
            return node.value.type if ir.ONE_GANG in self.function.declarations else None
        if isinstance(node, ir.Check):
            return node.index.type if not node.length or node.length.type == LONG else None
        if isinstance(node, ir.Allocate):
            fit = isinstance(type_, Array) and _types(node.extents) == (LONG,) * type_.rank
            return type_ if fit else None
        if isinstance(node, ir.Address):
            return Pointer(node.place.type) if isinstance(node.place.type, Storable) else None
        callee = self.program.functions[node.function]
        return callee.result if _types(node.args) == _types(callee.params) else None


def _types(nodes: Sequence[ir.Expr | ir.Var]) -> tuple[Type, ...]:
    return tuple([node.type for node in nodes])


def _holds(type_: Type, value: ir.Number) -> bool:
    if not isinstance(type_, Scalar):
        return False
    return cast(value, type_) == value or (type_.kind == "float" and math.isnan(value))
