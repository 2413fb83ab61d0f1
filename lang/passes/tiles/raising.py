"""Finds the tile statements in a parallel loop, which the type checker wrote as plain loops.

Equal integers get one name on the way, so that later passes can compare counts by their spelling.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Sequence
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.effects import EFFECTS, effect_of, traits
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.reductions import OPERATORS
from clcuda.lang.analysis.variables import (
    contains,
    variables_assigned,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    FALSE,
    TRUE,
    any_of,
    bind,
    cast,
    long,
    negation,
    op,
    reducer,
    ref,
    replace_jumps,
)
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.exits import without_exits
from clcuda.lang.ir.types import BOOL, LONG, Array, FixedArray, Pointer, Scalar, is_integer
from clcuda.lang.ir.walk import is_same, map_children, replace, walk
from clcuda.lang.passes.fold import fold
from clcuda.lang.passes.tiles.accesses import Code, at, is_one, key_of, loads, new_tile, pruned
from clcuda.lang.passes.tiles.nodes import Steps, Tile, TileLoop, Unsupported, Update

Ranges = dict[ir.Var, ir.Expr]  # the indices of a nest, with their counts
_ATOMICS = {"add": "+", "sub": "+", "mul": "*", "and": "logand", "or": "logior", "xor": "xor"}
_ATOMICS |= {"min": "min", "max": "max"}


def raised(program: ir.Program) -> TileLoop:
    """`program` is some `Let`s and then a `Pfor`, whose extents are parameters."""
    *before, loop = program.entry.body
    if not isinstance(loop, ir.Pfor):
        raise Unsupported("it shares a variable with other code")
    _check_statements(program)
    indices = tuple([replace(index, type=LONG) for index in loop.indices])
    named = [
        ir.Let(x, cast(x.type, ref(new))) for x, new in zip(loop.indices, indices, strict=True)
    ]
    body = (*before, *named, *_without_jumps(loop.body, None))
    extents = tuple([extent.var for extent in loop.extents])  # type: ignore[union-attr]
    return TileLoop(program, indices, extents, _Raiser(body).block(body))


def _check_statements(program: ir.Program) -> None:
    found = traits(program)
    if program.globals:
        raise Unsupported("it uses a global")
    for node in walk(program.entry.body):
        if isinstance(node, ir.Print) or (isinstance(node, ir.Let) and effect_of(node.value)):  # type: ignore[arg-type]
            raise Unsupported("it prints, or uses the result of an atomic")
        held = node.var if isinstance(node, ir.Let) else getattr(node, "value", node)
        is_made = not isinstance(node, ir.Ref | ir.Address | ir.Table)
        if is_made and isinstance(getattr(held, "type", None), Pointer | FixedArray):
            raise Unsupported("it uses a pointer or a local array")
        if isinstance(node, ir.Call) and (
            found[node.function].keys() & EFFECTS
            or any(isinstance(x.type, Array | Pointer) for x in node.args)
        ):
            raise Unsupported(f"it calls {node.function}")


def _without_jumps(body: ir.Body, stopped: ir.Var | None) -> ir.Body:
    """A `Break` sets `stopped` instead."""
    end = ir.Continue()

    def change(jump: ir.Stmt) -> Any:
        is_last = isinstance(jump, ir.Break) and stopped
        return (ir.Assign(ref(stopped), TRUE), end) if is_last and stopped else end

    if not jumps_out(body):
        return body
    return without_exits(replace_jumps(body, (ir.Break, ir.Continue), change), lambda x: x is end)


def _is_each(first: Any, second: Any) -> bool:
    return isinstance(first, ir.Let) and first.var.name == ir.EACH and isinstance(second, ir.Loop)


def _is_fold(first: Any, rest: Sequence[Any]) -> bool:
    """Whether a variable is followed by a nest that only combines terms into it."""
    if not (isinstance(first, ir.Let) and isinstance(first.var.type, Scalar) and first.value):
        return False
    body = nest = rest[:2]
    while len(body) == 2 and _is_each(*body):
        body = body[1].body
    match body[-1] if body is not nest and body else None:
        case ir.Assign(ir.Ref(_, var), ir.Op(_, name, (ir.Ref(_, old), _))) if name in OPERATORS:
            return var is old is first.var
    return False


class _Raiser:
    def __init__(self, body: ir.Body) -> None:
        self._changing = variables_assigned(body)
        self._values: dict[ir.Var, ir.Expr] = {}  # what stands for a variable that has gone
        self._definitions: dict[ir.Var, ir.Expr] = {}
        self._names = ChainMap[Hashable, ir.Expr]()  # of the integers that are known in a block
        self._counts: dict[Hashable, int] = {}
        self._tiles: dict[ir.Var, Tile] = {}

    def _expression(self, node: Any) -> Any:
        """Or a statement with no tile in it."""
        if isinstance(node, ir.Ref) and node.var in self._values:
            node = self._values[node.var]
        elif isinstance(node, ir.Dimension) and array_of(node.array) in self._tiles:
            node = self._tiles[array_of(node.array)].extents[node.axis]
        else:
            node = map_children(node, self._expression)
            node = self._simplified(fold(node)) if isinstance(node, ir.Expr) else node
        while isinstance(node, ir.Ref | ir.Dimension) and key_of(node) in self._names:
            node = self._names[key_of(node)]
        return node

    def _simplified(self, node: ir.Expr) -> ir.Expr:
        if not (isinstance(node, ir.Op) and len(node.args) == 2 and is_integer(node.type)):
            return node
        name, (a, b) = node.name, node.args
        known = self._definitions.get(a.var, a) if isinstance(a, ir.Ref) else a
        match name, known, integer(b):
            case ("+" | "-", _, 0) | ("*", _, 1) | ("max", ir.Op(_, "max", (_, ir.Const(_, 0))), 0):
                return a
            case "*", _, 0:
                return b
            case "-", ir.Op(_, "+", (start, count)), _ if is_same(start, b):
                return count
            case "max", ir.Op(_, "min", (ir.Ref(_, var) as count, room)), 0:
                match self._definitions.get(var):  # a tile's length, cut to its own axis again
                    case ir.Op(_, "max", (ir.Op(_, "min", (_, same)), ir.Const(_, 0))):
                        return count if is_same(same, room) else node
        if (name, integer(a)) in (("+", 0), ("*", 1)) or (name == "min" and is_same(a, b)):
            return b
        return node

    def _is_formula(self, value: ir.Expr) -> bool:
        is_steady = self._changing.isdisjoint(variables_used(value))
        return is_steady and is_integer(value.type) and not contains(value, (ir.Index, ir.Call))

    def _named(self, value: ir.Expr, out: Code, name: str = "count") -> ir.Expr:
        """An integer as a constant, an extent or a variable that does not change."""
        is_formula = self._is_formula(value)
        if is_formula and isinstance(value, ir.Const | ir.Ref | ir.Dimension):
            return value
        if is_formula and key_of(value) in self._names:
            return self._expression(self._names[key_of(value)])  # type: ignore[no-any-return]
        made = bind(out, name, value)
        if is_formula:
            self._names[key_of(value)], self._definitions[made.var] = made, value
        return made

    def block(self, body: ir.Body) -> ir.Body:
        self._names, out = self._names.new_child(), list[Any]()
        pending: Code = list(body)
        while pending:
            node, *pending = pending
            if _is_fold(node, pending):
                self._fold(node, {}, [], out)
            elif pending and _is_each(node, pending[0]) and self._is_nest(pending[0]):
                self._loop(node, pending.pop(0), {}, [], out)
            elif isinstance(node, ir.Let) and pending and self._steps(node, pending, out):
                del pending[0]
            else:
                self._statement(node, out)
        self._names = self._names.parents
        return tuple(out)

    def _is_nest(self, loop: ir.Loop) -> bool:
        return variables_assigned(loop.body) - variables_declared(loop) <= self._values.keys()

    def _statement(self, node: ir.Stmt, out: Code) -> None:
        match node:
            case ir.Let(var, ir.Allocate(_, extents)):
                counts = tuple([self._extent(extent, out) for extent in extents])
                self._tiles[var] = Tile(var, counts, node.span)
                out.append(self._tiles[var])
            case ir.Let(var, value) if isinstance(var.type, Array):
                if not isinstance(value, ir.Ref):
                    raise Unsupported("it chooses among arrays")
                self._values[var] = self._expression(value)
            case ir.Let(var, value) if value and is_integer(var.type) and var not in self._changing:
                self._values[var] = self._named(self._expression(value), out, var.name)
            case ir.Assert(_, _, _, ()):
                self._assert(self._expression(node), out)
            case ir.If():
                arms = self.block(node.then), self.block(node.otherwise)
                out.append(ir.If(self._expression(node.test), *arms, node.span))
            case ir.Loop():
                raise Unsupported("it has a loop that does not count")
            case _ if self._stores(node):
                out.append(self._update(self._expression(node), {}, []))
            case ir.Eval():
                bind(out, "unused", self._expression(node.value))
            case _:
                out.append(self._expression(node))

    def _extent(self, extent: ir.Expr, out: Code) -> ir.Expr:
        """A count, which may come with a limit for where its own formula shows none."""
        if not (isinstance(extent, ir.Op) and extent.name == "min"):
            return self._named(self._expression(extent), out)
        count = self._named(self._expression(extent.args[0]), out)
        if isinstance(count, ir.Const | ir.Dimension) or self._is_bounded(count):
            return count
        limited = bind(out, "count", op("min", count, self._expression(extent.args[1])))
        self._names[key_of(count)] = limited
        self._definitions[limited.var] = out[-1].value
        return limited

    def _is_bounded(self, value: ir.Expr) -> bool:
        match self._definitions.get(value.var) if isinstance(value, ir.Ref) else value:
            case ir.Op(_, "min", args):
                return any(map(self._is_bounded, args))
            case ir.Op(_, "max", args):
                return all(map(self._is_bounded, args))
            case found:
                return isinstance(found, ir.Const | ir.Dimension)

    def _assert(self, node: ir.Assert, out: Code) -> None:
        """After one that two counts are equal, the second goes by the name of the first."""
        match node.test:
            case ir.Op(_, "=", (a, b)) if a.type == LONG and all(map(self._is_formula, (a, b))):
                a, b = self._named(a, out), self._named(b, out)
                if not is_same(a, b):
                    out.append(replace(node, test=op("=", a, b)))
                    kept, dropped = sorted((a, b), key=self._age)
                    self._names.update(
                        {} if isinstance(dropped, ir.Const) else {key_of(dropped): kept}
                    )
            case test if integer(test) or key_of(test) in self._names:
                pass
            case test:
                out.append(node)
                if self._is_formula(cast(LONG, test)):
                    self._names[key_of(test)] = TRUE

    def _age(self, value: ir.Expr) -> tuple[bool, int]:
        """Least for a constant, and then for the count that a loop used first."""
        return not isinstance(value, ir.Const), self._counts.get(key_of(value), len(self._counts))

    def _steps(self, first: ir.Let, rest: Sequence[Any], out: Code) -> bool:
        """Takes a counter and its loop, if that is what they are."""
        counter, loop = first.var, rest[0]
        match loop:
            case ir.Loop(
                ir.Op(_, "<" | ">" as sign, (ir.Ref(_, var), stop)), _, (ir.Assign() as up,)
            ):
                step = self._expression(up.value).args[1] if isinstance(up.value, ir.Op) else None
            case _:
                return False
        stride = (step and integer(step)) or 0
        if not (
            first.value
            and var is counter is array_of(up.place)
            and is_integer(var.type)
            and is_same(up.value, op("+", ref(var), up.value.args[1]))  # type: ignore[union-attr]
            and stride * (1 if sign == "<" else -1) > 0
            and variables_assigned(loop).isdisjoint(variables_used(stop))
            and var not in variables_assigned(loop.body)
            and var not in variables_used(rest[1:])
            and not contains(stop, (ir.Index, ir.Call))
        ):
            return False
        start = self._named(self._expression(cast(LONG, first.value)), out)
        count = end = cast(LONG, stop)
        if (integer(start), stride) != (0, 1):
            gap = op("-", op("max" if stride > 0 else "min", end, start), start)
            count = op("%negate", op("%floor-divide", gap, -stride))
        count, index = self._named(self._expression(count), out), ir.Var("step", LONG)
        self._changing.discard(counter)
        position = ir.Let(counter, cast(var.type, op("+", start, op("*", ref(index), stride))))
        stopped = ir.Var("stopped", BOOL) if jumps_out(loop.body, ir.Break) else None
        body = _without_jumps(loop.body, stopped)
        if stopped:
            out.append(ir.Let(stopped, FALSE))
            body = (ir.If(negation(ref(stopped)), body),)
        self._changing |= variables_assigned(body) - self._values.keys()
        out.append(Steps(index, count, self.block((position, *body)), loop.span))
        return True

    def _loop(self, first: ir.Let, loop: Any, ranges: Ranges, lets: Code, out: Code) -> None:
        """One loop of a nest. `lets` are the statements that came before it in the outer ones."""
        count = self._named(self._expression(loop.test.args[1]), out)
        self._counts.setdefault(key_of(count), len(self._counts))
        if is_one(count):
            self._values[first.var] = long(0)
        else:
            ranges = {**ranges, first.var: count}
        pending, lets = list(loop.body), list(lets)
        while pending:
            node, *pending = pending
            if _is_fold(node, pending):
                self._fold(node, ranges, lets, out)
            elif pending and _is_each(node, pending[0]) and self._is_nest(pending[0]):
                self._loop(node, pending.pop(0), ranges, lets, out)
            elif self._stores(node):
                out.append(self._update(_in_bounds(self._expression(node)), ranges, lets))
            elif any(map(self._stores, walk(node))) or contains(node, ir.Allocate):
                raise Unsupported("it stores an element only in some cases")
            elif isinstance(node, ir.Assert) and self._is_uniform(node, ranges, lets):
                empty = [op("=", count, 0) for count in ranges.values()]
                self._assert(self._expression(replace(node, test=any_of(node.test, *empty))), out)
            else:
                lets.append(_in_bounds(self._expression(node)))

    def _is_uniform(self, node: ir.Assert, ranges: Ranges, lets: Code) -> bool:
        used = variables_used(self._expression(node))
        return used.keys().isdisjoint({*ranges, *variables_declared(lets)})

    def _fold(self, total: Any, ranges: Ranges, lets: Code, out: Code) -> None:
        """A tile takes the place of the variable."""
        tile = new_tile(total.var.name, total.var.type, ranges.values(), total.span)
        self._tiles[tile.var] = tile
        self._values[total.var] = place = at(tile.var, [*map(ref, ranges)] or [long(0)], total.span)
        start = ir.Assign(place, self._expression(total.value), total.span)
        out += tile, self._update(start, ranges, [])

    def _stores(self, node: ir.Node) -> bool:
        if isinstance(node, ir.Assign):
            return contains(node.place, ir.Index) or array_of(node.place) in self._values
        return isinstance(node, ir.Eval) and bool(effect_of(node.value))

    def _update(self, node: Any, ranges: Ranges, lets: Code) -> Update:
        operator, is_atomic = "", isinstance(node, ir.Eval)
        match node:
            case ir.Eval(ir.Op(_, name, (ir.Address(_, place), value))):
                if not (operator := _ATOMICS.get(name.removeprefix("atomic-"), "")):
                    raise Unsupported(f"it uses {name}")
                operator = reducer(operator, value.type)
                value = op("%negate", value) if name == "atomic-sub" else value
            case ir.Assign(place, ir.Op(_, name, (old, value))) if name in OPERATORS and is_same(
                old, place
            ):
                operator = name
            case ir.Assign(place, value):
                pass
            case _:
                raise Unsupported("it uses an atomic")
        if not (isinstance(place, ir.Index) and isinstance(place.type, Scalar)):
            raise Unsupported("it stores elements that are not numbers")
        parts = tuple(ranges), tuple(ranges.values()), tuple(lets), place, value
        update = pruned(Update(*parts, operator, False, is_atomic, node.span))
        used = [x for x in (place, *loads(update)) if array_of(x) in self._tiles]
        partial = {array_of(x) for x in used if not self._is_whole(x, ranges)}
        return replace(update, whole=frozenset(map(array_of, used)) - partial)

    def _is_whole(self, access: ir.Index, ranges: Ranges) -> bool:
        left = dict(ranges)
        for index, extent in zip(
            access.indices, self._tiles[array_of(access)].extents, strict=True
        ):
            count = long(1) if integer(index) == 0 else left.pop(array_of(index), None)
            if isinstance(index, ir.Index) or not (
                count and is_same(count, self._expression(extent))
            ):
                return False
        return True


def _in_bounds(node: Any) -> Any:
    node = map_children(node, _in_bounds)
    return replace(node, in_bounds=True) if isinstance(node, ir.Index) else node
