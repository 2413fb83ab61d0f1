"""Evaluates expressions for one gang, each in the form that its variance allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from typing import Any

from clcuda.lang.analysis.alias import array_of, root_of
from clcuda.lang.analysis.variance import Level, Variance
from clcuda.lang.codegen.llvm.analysis.nodes import FittingCast, FittingStep, LaneExtreme
from clcuda.lang.codegen.llvm.builder import Reg, constant, i32
from clcuda.lang.codegen.llvm.emit import calls, coherence, privatization, warps
from clcuda.lang.codegen.llvm.emit.access import Access
from clcuda.lang.codegen.llvm.emit.atomics import Atomic
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.conversions import cast, fitting_cast
from clcuda.lang.codegen.llvm.emit.operations import RULES, Use, negate
from clcuda.lang.codegen.llvm.emit.places import Places
from clcuda.lang.codegen.llvm.emit.values import Cell, Leaf, Strided, Value, element_of, zero
from clcuda.lang.codegen.llvm.runtime.abi import WORD, Request
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.inlined import IndexCast
from clcuda.lang.ir.layout import field_leaves, leaves, size_of, split_fields
from clcuda.lang.ir.types import FLOAT, Pointer, Scalar, Struct


def _is_product(node: ir.Expr) -> bool:
    return isinstance(node, ir.Op) and node.name == "*" and leaves(node.type)[0][1].kind == "float"


class Expressions:
    def __init__(
        self,
        cx: Context,
        recomputed: Mapping[ir.Var, ir.Expr],
        copies: Mapping[ir.Var, privatization.PrivateCopy],
    ) -> None:
        self.cx = cx
        self.b = cx.b
        self.places = Places(cx, self.evaluate)
        self.access = Access(cx, self.places)
        self.recomputed = recomputed
        self.copies = copies
        self.bound: dict[ir.Var, Value] = {}
        self.cells: dict[ir.Var, Cell] = {}

    def cell(self, var: ir.Var) -> Cell:
        if var not in self.cells:
            self.cells[var] = Cell(
                self.b, self.cx.lanes, var.type, self.cx.variances.variables[var]
            )
        return self.cells[var]

    def vector(self, node: ir.Expr) -> Reg:
        return self.cx.lanes.vector(self.evaluate(node)[0])

    def scalar(self, node: ir.Expr) -> Reg:
        return self.cx.lanes.scalar(self.evaluate(node)[0])

    def in_memory(self, place: ir.Expr) -> bool:
        return self.cx.usage.is_load(root_of(place))

    def evaluate(self, node: ir.Expr, used: bool = True) -> Value:
        variance = self.cx.variances.of(node)
        return self.cx.lanes.shaped(self._evaluate(node, variance, used), variance)

    def _evaluate(self, node: Any, variance: Variance, used: bool) -> Value:
        cx, b = self.cx, self.b
        if self.in_memory(node):
            size = size_of(split_fields(node)[0].type)
            return self.access.load(self.places.locate(node), node.type, size)
        match node:
            case ir.Const(Scalar() as kind, value):
                if kind.widens_to == FLOAT:
                    return [cast(b, cx.unit.target, constant("float", value), FLOAT, kind)]
                return [constant(element_of(kind), value)]
            case ir.Ref(_, var):
                return self.variable(var)
            case ir.Coordinate(_, "thread-idx", axis):
                return [cx.thread_index(axis)]
            case ir.Coordinate(_, "block-idx", axis):
                return [cx.block_index[axis]]
            case ir.Coordinate(_, register, axis):
                return [
                    cx.dimension(Request.GRID if register == "grid-dim" else Request.BLOCK, axis)
                ]
            case ir.Dimension(_, ir.Ref(_, var), axis):
                return [cx.length(var, axis)]
            case FittingCast(Scalar() as whole, value):
                fit = partial(fitting_cast, b, cx.unit.target, result=whole)
                return self._map(variance, [value], fit)
            case ir.Cast(kind, value) | IndexCast(kind, value):
                types: Any = value.type, kind
                return self._map(variance, [value], lambda x: cast(b, cx.unit.target, x, *types))
            case FittingStep(_, name, (left, right)) if variance.level <= Level.GANG:
                opcode = "add nsw" if name == "+" else "sub nsw"
                return [b.op(opcode, self.scalar(left), self.scalar(right))]
            case LaneExtreme(_, name, value):
                return [self._extreme(name, self.evaluate(value)[0])]
            case ir.Make(_, fields):
                return [leaf for field in fields for leaf in self.evaluate(field)]
            case ir.Field(_, value, name):
                assert isinstance(value.type, Struct)
                return self.evaluate(value)[field_leaves(value.type, name)]
            case ir.Select():
                return self._select(node, variance)
            case ir.Address(_, place):
                return [self.places.address(place, lambda leaf: cx.lanes.parts(leaf, variance)[0])]
            case ir.AcrossLanes(Scalar() as kind, name, value):
                return [warps.across_lanes(cx, name, kind, self.vector(value))]
            case ir.Call():
                return calls.call(cx, node, [self.evaluate(arg) for arg in node.args])
        return self._operation(node, variance, used)

    def _extreme(self, name: str, leaf: Leaf) -> Reg:
        b = self.b
        bases, stride = leaf if isinstance(leaf, Strided) else ((self.cx.lanes.scalar(leaf),), 0)
        wide = [b.resize(base, "i64", signed=True) for base in bases]
        reach = {"min": min, "max": max}[name](0, stride * (self.cx.layout.length - 1))
        return b.intrinsic("sadd.sat", reduce(partial(b.intrinsic, "s" + name), wide), reach)

    def variable(self, var: ir.Var) -> Value:
        cx, b = self.cx, self.b
        if var in self.recomputed:
            return self.evaluate(self.recomputed[var])
        if var in self.bound:
            return self.bound[var]
        if var not in cx.usage.parameters:
            return self.cell(var).read()
        if isinstance(var.type, Pointer):
            return [self.places.first_element(var)]
        with b.prologue():
            start = WORD * cx.unit.words[var]
            self.bound[var] = [
                b.load(Reg(element_of(kind), 0, ""), b.offset(cx.request, start + offset))
                for offset, kind in leaves(var.type)
            ]
        return self.bound[var]

    def _map(self, variance: Variance, operands: Any, rule: Callable[..., Reg]) -> Value:
        """`rule` on each register of each leaf. A scalar operand serves every leaf."""
        lanes = self.cx.lanes
        values = [op if isinstance(op, list) else self.evaluate(op) for op in operands]
        result = []
        for position in range(max(map(len, values))):
            parts = [lanes.parts(value[position % len(value)], variance) for value in values]
            result.append(lanes.leaf([rule(*regs) for regs in zip(*parts, strict=True)], variance))
        return result

    def _operation(self, node: ir.Op, variance: Variance, used: bool) -> Value:
        cx, b = self.cx, self.b
        rule = BUILTINS[node.name].cpu.removeprefix("native:")
        if rule not in RULES and rule != "dot":
            return self._cooperate(node, rule, used)
        kind, fast_math = leaves(node.args[0].type)[0][1], cx.unit.fast_math
        use = Use(b, cx.unit.target, node.name, kind)
        if fast_math:
            varies = cx.variances.varies(node.args[-1])
            use = use._replace(fast_math=True, reorders=node.span.is_users, may_estimate=varies)

        def fused(x: Reg, y: Reg, z: Reg) -> Reg:
            return b.intrinsic("fmuladd", x, y, z)

        if rule == "dot":
            first, *rest = zip(*map(self.evaluate, node.args), strict=True)
            total = self._map(
                variance, [[f] for f in first], lambda x, y: RULES["multiply"](use, x, y)
            )
            for p, q in rest:
                total = self._map(
                    variance,
                    [[p], [q], total],
                    fused
                    if use.kind.kind == "float"
                    else lambda x, y, z: b.op("add", b.op("mul", x, y), z),
                )
            return total
        if node.name in ("+", "-") and not use.reorders and any(map(_is_product, node.args)):
            # Only a product written inside a sum fuses, so a value never depends on its uses.
            left, right = node.args
            if _is_product(left) and isinstance(left, ir.Op):
                sign = (lambda z: negate(use, z)) if node.name == "-" else (lambda z: z)
                return self._map(
                    variance, [*left.args, right], lambda x, y, z: fused(x, y, sign(z))
                )
            assert isinstance(right, ir.Op)
            sign = (lambda z: negate(use, z)) if node.name == "-" else (lambda z: z)
            return self._map(variance, [*right.args, left], lambda x, y, z: fused(sign(x), y, z))
        return self._map(variance, node.args, lambda *regs: RULES[rule](use, *regs))

    def _cooperate(self, node: ir.Op, rule: str, used: bool) -> Value:
        cx = self.cx
        if rule == "atomic":
            return self._atomic(node, used)
        operands = [self.evaluate(arg)[0] for arg in node.args]
        if rule == "run_start":  # its variance says whether to keep the stride
            return operands[:1]
        if rule == "shuffle":
            return [warps.shuffle(cx, node.name, *operands)]
        if rule == "vote":
            return [warps.vote(cx, node.name, *operands)]
        if rule == "lane_id":
            return [Strided(tuple(map(i32, range(0, cx.layout.lanes, cx.layout.length))), 1)]
        if rule == "fence":
            self.b.do("fence seq_cst")
        return []  # lanes run in step, so syncwarp has nothing to do

    def _atomic(self, node: ir.Op, used: bool) -> Value:
        cx, target = self.cx, node.args[0]
        assert isinstance(target, ir.Address) and isinstance(target.place.type, Scalar)
        kind = target.place.type
        location = self.places.locate(target.place)
        pointer = self.places.leaf_pointer(location, 0, kind.size)
        indexed = None if location.offset else location.indexed
        operands = [self.evaluate(arg)[0] for arg in node.args[1:]]
        name = node.name.removeprefix("atomic-")
        direct = Atomic(cx, name, kind, location.contended, used)
        if not (private := self.copies.get(array_of(root_of(target.place)))):
            return direct.apply(pointer, indexed, operands)
        for copy in private.cases(cx, cx.layout.lanes):
            if copy and indexed and private.is_flat and not cx.mask:
                private.defer(cx, copy, name, indexed.indices, operands[0])
            elif copy:
                moved = indexed and indexed._replace(base=private.moved(cx, copy, indexed.base))
                Atomic(cx, name, kind, False, used).apply(
                    private.place(cx, copy, pointer), moved, operands
                )
            else:
                direct.apply(pointer, indexed, operands)
        return []

    def _select(self, node: ir.Select, variance: Variance) -> Value:
        cx, b = self.cx, self.b
        arms = (node.then, node.otherwise)
        if not cx.usage.of_body(arms).touches_memory:
            return self._map(variance, [node.test, *arms], b.select)
        result = Cell(b, cx.lanes, node.type, variance)
        if cx.variances.of(node.test).level <= Level.GANG:
            for chosen in b.either(self.scalar(node.test)):
                result.write(self.evaluate(node.then if chosen else node.otherwise))
            return result.read()
        loads = cx.usage.of(node.then).touches_memory
        usual = node.then if loads else node.otherwise
        for coherent in self.if_coherent(node.test, loads, cx.usage.of(usual).size):
            result.write(self.evaluate(usual) if coherent else self._blend(node, variance))
        return result.read()

    def _blend(self, node: ir.Select, variance: Variance) -> Value:
        cx, b = self.cx, self.b
        test = self.vector(node.test)
        values = []
        for arm, taken in ((node.then, test), (node.otherwise, b.invert(test))):
            if not cx.usage.of(arm).touches_memory:
                values.append(self.evaluate(arm))
                continue
            result = Cell(b, cx.lanes, node.type, variance)
            result.write(zero(node.type))
            for _ in self.if_any(cx.narrowed(taken), cx.usage.of(arm).size):
                result.write(self.evaluate(arm))
            values.append(result.read())
        return self._map(variance, [[test], *values], b.select)

    def if_coherent(self, test: ir.Expr, value: bool, nodes: int) -> Iterator[bool]:
        """Gives True to write a copy for when `test` is `value` in all lanes, if a scalar test can
        tell that; then False to write the general code."""
        cx = self.cx
        conditions = coherence.conditions(cx, test, value)
        if not conditions or not cx.may_duplicate(nodes):
            yield False
            return
        for coherent in self.b.either(coherence.proof(cx, self.evaluate, conditions)):
            with cx.as_fallback(not coherent):
                yield coherent

    def if_any(self, mask: Reg, duplicate_nodes: int | None) -> Iterator[None]:
        """Gives a turn to write code that runs under `mask`, unless no lane is on.

        Where the allowance lasts, another turn writes a copy for when all lanes are on.
        """
        cx, b = self.cx, self.b
        after = b.label("joined")
        twice = bool(duplicate_nodes) and cx.may_duplicate(duplicate_nodes or 0)
        if twice:
            with b.when(b.all(mask)), cx.under(None):
                yield
                b.jump(after)
        b.jump_unless(b.any(mask), after)
        with cx.under(mask), cx.as_fallback(twice):
            yield
        b.begin(after)
