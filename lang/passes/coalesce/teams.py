"""Writes a nest for teams: part of a warp, a warp or a block, whose threads share one pass.

All the lanes of a team follow the pass's control flow, and compute what depends on nothing that the
launch writes. The first lane, the leader, does the rest of what lies outside the shared loops, and
passes on the variables that the others need.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    EXTREMES,
    TRUE,
    address,
    bind,
    cast,
    coordinate,
    count_up,
    long,
    op,
    ref,
    rewrite,
    select,
)
from clcuda.lang.ir.rewriter import Code, Rewriter
from clcuda.lang.ir.types import BOOL, INT, LONG, UINT, ULONG, FixedArray, is_float
from clcuda.lang.ir.walk import map_body, map_children, renamed, replace
from clcuda.lang.limits import WARP
from clcuda.lang.passes.coalesce.costs import Teams, can_fail
from clcuda.lang.passes.coalesce.rows import Row
from clcuda.lang.passes.coalesce.space import (
    BARRIER,
    Kernel,
    at,
    axes_of,
    indices_from,
    parts,
    pass_of,
    product,
    shared_array,
    strided,
)
from clcuda.lang.passes.coalesce.splits import Split
from clcuda.lang.passes.coalesce.updates import free_updates
from clcuda.lang.passes.loops.normal_form import declared, loops_in
from clcuda.lang.passes.loops.reductions import InLanes
from clcuda.lang.passes.loops.survey import Survey
from clcuda.lang.passes.parallelize.counted import Counted


class _Led(ir.Node):
    """What the leader alone runs. After it, the other lanes lack the values of `changed`."""

    body: ir.Body
    changed: tuple[ir.Var, ...]


def in_teams(survey: Survey, teams: Teams) -> Kernel:
    counts, each_block = [axis.loop.count for axis in axes_of(survey)], teams.threads // teams.width
    team, start = _Team(teams, can_fail(survey)), list[ir.Stmt]()
    first = op("*", coordinate("block-idx", 0, LONG), each_block)
    number = bind(start, "pass", op("+", first, cast(LONG, team.number)))
    if each_block > 1:
        start.append(ir.If(op(">=", number, product(counts)), (ir.Return(),)))
    start += indices_from(number, survey.parallel, counts)
    body = _Lowering(survey, teams, team).body() if teams.width > 1 else pass_of(survey)
    blocks = parts(product(counts), each_block)
    return Kernel((*team.declarations, *start, *body), teams.threads, blocks)


class _Team(Rewriter):
    """How the lanes of a team work together. As a rewriter, it lowers `AcrossLanes`."""

    def __init__(self, teams: Teams, can_fail: bool) -> None:
        self.width, self._threads, self._can_fail = teams.width, teams.threads, can_fail
        self._by_warps = teams.has_warp_operations
        self._totals: dict[Any, ir.Var] = {}  # by type
        self.declarations: Code = []
        self.thread = coordinate("thread-idx", 0)
        self.lane = bind(self.declarations, "lane", op("logand", self.thread, self.width - 1))
        shift = self.width.bit_length() - 1
        self.number = bind(self.declarations, "team", op("shr", self.thread, shift))

    def array(self, name: str, type_: Any, each_team: int) -> ir.Var:
        made = shared_array(name, type_, self._threads // self.width * each_team)
        self.declarations.append(ir.Let(made, None))
        return made

    def meet(self) -> ir.Body:
        if self.width > WARP or not self._by_warps:
            return (BARRIER,)
        return ir.Eval(op("syncwarp")), *self.end_together()

    def end_together(self) -> ir.Body:
        """If a lane has failed and ended, so do the others, before they use what it never gave."""
        if not self._can_fail:
            return ()
        body: Code = []
        alive = bind(body, "alive", op("ballot", TRUE))
        first = cast(UINT, op("logand", self.thread, WARP - self.width))
        ours = op("shl", ir.Const(UINT, (1 << self.width) - 1), first)
        return *body, ir.If(op("/=", op("logand", alive, ours), ours), (ir.Return(),))

    def if_leader(self, body: ir.Body) -> ir.Body:
        return (ir.If(op("=", self.lane, 0), body),) if body else ()

    def broadcast(self, variables: Iterable[ir.Var]) -> ir.Body:
        slots = {ref(x): at(self.array(x.name, x.type, 1), self.number) for x in variables}
        if not slots:
            return ()
        stores = self.if_leader(tuple(ir.Assign(slot, x) for x, slot in slots.items()))
        loads = [ir.Assign(x, slot) for x, slot in slots.items()]
        return *stores, *self.meet(), *loads, *self.meet()

    def finish(self, node: Any, out: Code) -> Any:
        if not isinstance(node, ir.AcrossLanes):
            return node
        value = cast(INT, node.value) if node.type == BOOL else node.value
        value = (self._by_shuffles if self._by_warps else self._by_tree)(node.name, value, out)
        return op("/=", value, 0) if node.type == BOOL else value

    def _slots(self, type_: Any, count: int) -> ir.Var:
        if type_ not in self._totals:
            self._totals[type_] = self.array("totals", type_, count)
        return self._totals[type_]

    def _by_tree(self, name: str, value: ir.Expr, out: Code) -> ir.Expr:
        totals = self._slots(value.type, self.width)
        own = at(totals, self.lane)
        out += ir.Assign(own, value), BARRIER
        for half in [self.width >> n for n in range(1, self.width.bit_length())]:
            fold = ir.Assign(own, op(name, own, at(totals, op("+", self.lane, half))))
            out += ir.If(op("<", self.lane, half), (fold,)), BARRIER
        total = bind(out, "total", at(totals, 0))
        out.append(BARRIER)
        return total

    def _by_shuffles(self, name: str, value: ir.Expr, out: Code) -> ir.Expr:
        value = self._combined(name, value, min(self.width, WARP), out)
        if (warps := self.width // WARP) <= 1:
            return value
        totals = self._slots(value.type, warps)
        store = ir.Assign(at(totals, op("/", self.lane, WARP)), value)
        out += ir.If(op("=", op("logand", self.lane, WARP - 1), 0), (store,)), BARRIER
        value = bind(out, "total", at(totals, op("logand", self.lane, warps - 1)))
        out.append(BARRIER)
        return self._combined(name, value, warps, out)

    def _combined(self, name: str, value: ir.Expr, lanes: int, out: Code) -> ir.Expr:
        """The same value in each of so many neighbouring lanes."""
        value = bind(out, "own", value)
        for bit in reversed(range(lanes.bit_length() - 1)):
            other = bind(out, "other", op("shfl-xor", value, ir.Const(INT, 1 << bit)))
            value = bind(out, "both", op(name, value, other))
        if is_float(value.type) and name in EXTREMES:  # lanes may have kept different zeros
            first = op("logand", self.thread, WARP - min(self.width, WARP))
            value = bind(out, "both", op("shfl", value, first))
        return value


class _Lowering:
    def __init__(self, survey: Survey, teams: Teams, team: _Team) -> None:
        self._survey, self._teams, self._team = survey, teams, team
        self._free = free_updates(survey).keys()
        self._unmet: set[ir.Var] = set()  # written arrays that were used since the last meeting

    def body(self) -> ir.Body:
        team, before, after = self._team, list[ir.Stmt](), list[ir.Stmt]()
        copies: dict[ir.Var, Callable[[ir.Expr], ir.Index]] = {}
        for row in self._teams.rows:
            copies[row.storage] = copy = self._copy_of(row)
            before += self._moved(row, copy, is_load=True) if row.is_read else ()
            after += self._moved(row, copy, is_load=False)
        body = self._with_broadcasts(self._body(pass_of(self._survey)))
        before += team.meet() if before else ()
        return *before, *self._in_copies(body, copies), *(team.meet() if after else ()), *after

    # Who runs what

    def _written(self, code: Any) -> set[ir.Var]:
        """The arrays that `code` uses and that the pass may write."""
        storage = self._survey.launch.storage
        return {storage.get(var, var) for var in variables_used(code)} & self._survey.written

    def _is_control(self, node: Any) -> bool:
        """Whether all the lanes have to go into a statement."""
        has_shared_loop = any(loop.index in self._teams.splits for loop in loops_in([node]))
        return has_shared_loop or jumps_out([node])

    def _body(self, body: ir.Body) -> ir.Body:
        out: Code = []
        for is_led, nodes in groupby(body, lambda x: bool(self._written(x)) > self._is_control(x)):
            if is_led:
                out += self._led(tuple(nodes))
            else:
                for node in nodes:
                    out += self._control(node) if self._is_control(node) else (node,)
        return tuple(out)

    def _led(self, body: ir.Body) -> Code:
        lets = [node for node in body if isinstance(node, ir.Let)]
        own = [x if not isinstance(x, ir.Let) else _assignment(x) for x in body]
        changed = variables_assigned(own) - declared(own)
        led = _Led(tuple(own), tuple(x for x in variables_used(own) if x in changed))
        return [*(replace(x, value=None) for x in lets), *self._meeting_for(body), led]

    def _meeting_for(self, code: Any) -> ir.Body:
        """What makes the earlier accesses of all lanes happen before those of `code`."""
        used = {x for x in self._written(code) - self._free if not isinstance(x.type, FixedArray)}
        if used.isdisjoint(self._unmet):
            self._unmet |= used
            return ()
        self._unmet = used
        return self._team.meet()

    def _control(self, node: Any) -> Code:
        if isinstance(node, Counted) and (split := self._teams.splits.get(node.index)):
            shared = self._in_order(node, split) if split.tail else self._spread(node, split)
            return [*self._meeting_for(node), *shared]
        out: Code = []
        if isinstance(node, ir.If) and self._written(node.test):
            lets: Code = []
            node = replace(node, test=bind(lets, "test", node.test))
            out += self._led(tuple(lets))
        # Any path through it may come before any part of it, and before what follows it.
        unmet = self._unmet | self._written(node)
        for field in "body", "then", "otherwise":
            if hasattr(node, field):
                self._unmet = set(unmet)
                node = replace(node, **{field: self._body(getattr(node, field))})
        self._unmet = unmet
        return [*out, node]

    def _with_broadcasts(self, body: ir.Body) -> ir.Body:
        needed = variables_used(rewrite(body, lambda x: () if isinstance(x, _Led) else x))

        def lower(node: Any) -> Any:
            if not isinstance(node, _Led):
                return node
            wanted = [var for var in node.changed if var in needed]
            return *self._team.if_leader(node.body), *self._team.broadcast(wanted)

        return rewrite(body, lower)

    # Shared loops

    def _spread(self, loop: Counted, split: Split) -> ir.Body:
        team, own = self._team, InLanes(split.reductions, loop.index, split.head)
        passes = strided(loop.index, team.lane, loop.count, team.width, own.body)
        after = (*team.end_together(), *team.body(tuple(own.after))) if own.after else ()
        return *own.before, *passes, *after

    def _in_order(self, loop: Counted, split: Split) -> Any:
        """The lanes each run the head of a pass. The leader then runs the tails, one by one."""
        team, index = self._team, loop.index
        first, turn, each = ir.Var("first", LONG), ir.Var("turn", INT), list[Any]()
        slots = {var: team.array(var.name, var.type, team.width) for var in split.passed}

        def index_at(offset: ir.Expr) -> ir.Stmt:
            return ir.Let(index, cast(index.type, op("+", ref(first), cast(LONG, offset))))

        left = op("-", cast(LONG, loop.count), ref(first))
        lanes = bind(each, "lanes", cast(INT, op("min", left, team.width)))
        stores = [ir.Assign(at(slot, team.thread), ref(var)) for var, slot in slots.items()]
        each.append(ir.If(op("<", team.lane, lanes), (index_at(team.lane), *split.head, *stores)))
        source = op("+", team.thread, ref(turn))
        loads = [ir.Let(var, at(slot, source)) for var, slot in slots.items()]
        own = {var: replace(var) for var in (index, *slots)}
        tail = renamed((index_at(ref(turn)), *loads, *split.tail), own)
        each += *team.meet(), _Led(count_up(turn, lanes, tail), ()), *team.meet()
        changed = variables_assigned(loop) - declared([loop])
        end = _Led((), tuple(x for x in variables_used(loop) if x in changed))
        return *strided(first, long(0), loop.count, team.width, tuple(each)), end

    # Rows in shared memory

    def _copy_of(self, row: Row) -> Callable[[ir.Expr], ir.Index]:
        spacing = row.spacing(self._team.width)
        array = self._team.array(row.storage.name, row.first.type, spacing)
        start = op("*", self._team.number, spacing)
        return lambda index: at(array, op("+", start, cast(INT, index)))

    def _moved(self, row: Row, copy: Callable[[ir.Expr], ir.Index], is_load: bool) -> ir.Body:
        index = ir.Var("j", LONG)
        place = replace(row.first, indices=(*row.first.indices[:-1], ref(index)))
        move = ir.Assign(copy(ref(index)), place) if is_load else ir.Assign(place, copy(ref(index)))
        return strided(index, self._team.lane, _length(place), self._team.width, (move,))

    def _in_copies(self, body: ir.Body, copies: dict[ir.Var, Any]) -> ir.Body:
        """An index that is out of bounds goes to the array itself, whose check then reports it."""
        storage = self._survey.launch.storage

        def visit(node: Any) -> Any:
            place: Any = node.place if isinstance(node, ir.Assign) else node
            if isinstance(node, ir.Eval) and is_atomic(node.value):
                place = node.value.args[0].place  # type: ignore[union-attr]
            copy = isinstance(place, ir.Index) and copies.get(storage.get(array_of(place)))  # type: ignore[arg-type]
            if not copy:
                return map_children(node, visit)
            place = map_children(place, visit)
            index = place.indices[-1]
            fits = op("<", cast(ULONG, index), cast(ULONG, _length(place)))
            if isinstance(node, ir.Index):
                return select(TRUE if place.in_bounds else fits, copy(index), place)
            out: Code = []
            operand = node.value if isinstance(node, ir.Assign) else node.value.args[1]
            value = bind(out, "value", visit(operand))
            inside, outside = (_redirected(node, x, value) for x in (copy(index), place))
            return *out, inside if place.in_bounds else ir.If(fits, (inside,), (outside,))

        return map_body(body, visit)


def _redirected(node: Any, place: ir.Expr, value: ir.Expr) -> ir.Stmt:
    """A store or an atomic update, with another place and value."""
    if isinstance(node, ir.Assign):
        return replace(node, place=place, value=value)
    return ir.Eval(replace(node.value, args=(address(place), value)), node.span)


def _assignment(let: ir.Let) -> ir.Stmt:
    assert let.value
    return ir.Assign(ref(let.var), let.value, let.span)


def _length(place: ir.Index) -> ir.Expr:
    return ir.Dimension(LONG, place.base, len(place.indices) - 1)
