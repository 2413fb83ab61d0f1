"""The cost model: estimates a nest's cycles for each way to run it, and picks the cheapest.

On each path through the nest at most one loop goes on the lanes, and at most one is jammed.
"""

from __future__ import annotations

from math import ceil, inf, log2
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import array_of, root_of
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.inequalities import Quantity, basis, typical, varies
from clcuda.lang.analysis.variables import contains, count_nodes, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.layout import leaves, size_of
from clcuda.lang.ir.types import DOUBLE, FLOAT, FixedArray
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.limits import VectorUnit
from clcuda.lang.passes.loops import timings
from clcuda.lang.passes.loops.dependences import Dependent, deciders, dependents, pivots
from clcuda.lang.passes.loops.jam import differing
from clcuda.lang.passes.loops.lanes import Vectorized
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.recurrences import recurrence
from clcuda.lang.passes.loops.survey import Access, LoopFacts, Survey, has_atomics
from clcuda.lang.passes.parallelize.counted import Counted

_LEAST_LANES, _MOST_LANES = 4, 64
_COPIES = 4  # of a jammed loop's body
_MOST_JAMMED_NODES = 500  # for one lane; a gang's code is written two or three times
_JAM_GAIN = 0.75  # less is not worth the time to compile it
_LANES_GAIN = 0.8  # the back end can still do much with one lane
_WIDER_GAIN = 0.93  # a wider gang takes longer to compile
_OPEN_PASSES = 8  # of a loop that does not count
_DIVERGENCE = 1.8  # how much longer the slowest lane takes than the average
_OVERLAPPED_PASSES = 48  # the core runs ahead past a shorter loop, and so hides its latency


class Machine(NamedTuple):
    unit: VectorUnit
    cores: int


class Choice(NamedTuple):
    """The indices of the loops that go on `lanes` lanes, and of those that are jammed."""

    cycles: float
    lanes: int = 1
    on_lanes: tuple[ir.Var, ...] = ()
    jammed: tuple[ir.Var, ...] = ()
    copies: int = _COPIES

    def plus(self, other: Choice, weight: float = 1) -> Choice:
        return self._replace(
            cycles=self.cycles + other.cycles * weight,
            on_lanes=self.on_lanes + other.on_lanes,
            jammed=self.jammed + other.jammed,
        )


class _Context(NamedTuple):
    survey: Survey
    width: int  # of the gang
    counter: Quantity | None = None  # of the loop that is on the lanes
    by_lane: frozenset[ir.Var] = frozenset()
    by_copy: frozenset[ir.Var] = frozenset()
    innermost: LoopFacts | None = None  # None if that loop does not count
    is_fixed: bool = False  # whether no further choice is open
    unrolled: frozenset[ir.Var] = frozenset()  # counters that become constants

    def lanes(self, variables: Any) -> int:
        return 1 if self.by_lane.isdisjoint(variables) else self.width

    def copies(self, variables: Any) -> int:
        return 1 if self.by_copy.isdisjoint(variables) else _COPIES


class CostModel:
    """`tried` has the least cycles for each width; `refusals`, why a loop cannot go on lanes."""

    def __init__(self, survey: Survey, machine: Machine, fast_math: bool, shared: ir.Var) -> None:
        self.survey = survey
        self.vectorized: dict[ir.Var, Vectorized] = {}
        self.refusals: dict[ir.Var, str] = {}
        self.tried: dict[int, Choice] = {}
        self._machine = machine
        self._fast_math = fast_math
        self._shared = shared  # the index whose passes the cores share
        self._has_atomics = has_atomics(survey.nest)
        self._memo: dict[Any, Any] = {}

    def choose(self) -> Choice:
        # A value takes from half a register to four.
        has_doubles = any(getattr(x, "type", None) == DOUBLE for x in walk(self.survey.nest))
        full = self._machine.unit.size // (DOUBLE if has_doubles else FLOAT).size
        widths = [
            n for n in (full // 2, full, 2 * full, 4 * full) if _LEAST_LANES <= n <= _MOST_LANES
        ]
        best = Choice(inf)
        for width in (1, *widths):
            found = self._loop(self.survey.nest, _Context(self.survey, width))._replace(lanes=width)
            if found.on_lanes or width == 1:
                self.tried[width] = found
                gain = _WIDER_GAIN if best.lanes > 1 else _LANES_GAIN
                best = found if found.cycles < best.cycles * gain else best
        return best

    def _once(self, function: Any, *args: Any) -> Any:
        if (key := (function, *args)) not in self._memo:
            self._memo[key] = function(*args)
        return self._memo[key]

    def _uses(self, node: Any) -> frozenset[ir.Var]:
        if node not in self._memo:
            own = [node.var] if isinstance(node, ir.Ref) else []
            self._memo[node] = frozenset(own).union(*map(self._uses, children(node)))
        found: frozenset[ir.Var] = self._memo[node]
        return found

    # Loops

    def _loop(self, loop: Counted, cx: _Context) -> Choice:
        facts = cx.survey.loops[loop.index]
        if cx.copies(self._uses(loop.count)) > 1:  # each copy has a loop of its own
            return Choice(0).plus(self._loop(loop, cx._replace(by_copy=frozenset())), _COPIES)
        best = self._in_order(facts, cx)
        if cx.is_fixed or (loop.index in cx.survey.parallel and loop.index is not self._shared):
            return best
        if cx.width > 1 and not cx.counter and (found := self._vectorized(facts)):
            best = min(best, self._on_lanes(facts, found, cx), key=lambda each: each.cycles)
        is_short = self._once(count_nodes, loop) * (2 if cx.width > 1 else 1) <= _MOST_JAMMED_NODES
        if not cx.by_copy and is_short and self._once(self._may_jam, cx.survey, loop):
            own = frozenset(self._once(differing, loop, loop.body))
            groups, rest = self._shares(facts, _COPIES), facts.passes % _COPIES
            each = self._pass(facts, cx._replace(by_copy=own))
            jammed = Choice(0, jammed=(loop.index,)).plus(each, groups)
            is_known = loop.index is not self._shared and facts.extent.value is not None
            extra = best.cycles * (rest if is_known else 1) / max(facts.passes, 1)
            if jammed.cycles + extra < best.cycles * _JAM_GAIN and not each.jammed:
                best = jammed._replace(cycles=jammed.cycles + extra)
        return best

    def _shares(self, facts: LoopFacts, group: int) -> float:
        """How many groups of passes one core runs."""
        is_exact = None not in basis(facts.extent) and not facts.extent.terms.keys() - _sizes(facts)
        groups = ceil(facts.passes / group) if is_exact else (facts.passes + group / 2) / group
        if (
            facts.loop.index is not self._shared
            or len(self.survey.loops.keys() & self.survey.parallel) > 1
        ):
            return groups
        return ceil(groups / self._machine.cores)

    def _in_order(self, facts: LoopFacts, cx: _Context) -> Choice:
        passes = self._shares(facts, 1)
        if cx.counter and varies(facts.extent, cx.counter):
            passes = passes * _DIVERGENCE if None in basis(facts.extent) else passes + cx.width / 2
        return Choice(0).plus(self._pass(facts, cx), passes)

    def _pass(self, facts: LoopFacts, cx: _Context) -> Choice:
        is_unrolled = facts.extent.value is not None and facts.passes <= 8
        inner = cx if is_unrolled and cx.innermost else cx._replace(innermost=facts)
        if is_unrolled and facts.loop.index not in cx.by_lane:
            inner = inner._replace(unrolled=cx.unrolled | {facts.loop.index})
        found = self._body(facts.loop.body, inner)
        return self._paced(
            found, facts.loop, facts.passes, cx, 0 if is_unrolled else timings.BRANCH
        )

    def _paced(self, found: Choice, loop: Any, passes: float, cx: _Context, extra: float) -> Choice:
        """One pass takes as long as its work, or as the chain that the next pass waits for."""
        carried, chain = self._once(recurrence, cx.survey, loop)
        held = sum(
            timings.registers(size_of(var.type), cx.width, self._machine.unit) * cx.copies([var])
            for var in carried
            if var in cx.by_lane
        )
        spills = max(held - 0.7 * self._machine.unit.registers, 0) * 2
        waits = chain * min(passes / _OVERLAPPED_PASSES, 1)
        return found._replace(cycles=max(found.cycles + extra + spills, waits))

    def _vectorized(self, facts: LoopFacts) -> Vectorized | None:
        index = facts.loop.index
        if facts.passes >= _LEAST_LANES and index not in (*self.vectorized, *self.refusals):
            try:
                if self._has_atomics and index is not self._shared:
                    raise Dependent("the parallel loop has atomic updates")
                self.vectorized[index] = Vectorized(self.survey, facts.loop, self._fast_math)
            except Dependent as why:
                self.refusals[index] = str(why)
        return self.vectorized.get(index)

    def _on_lanes(self, facts: LoopFacts, found: Vectorized, cx: _Context) -> Choice:
        loop, middle = found.loop, found.survey.loops[facts.loop.index]
        own = self._once(dependents, loop.body, (loop.index, *self._once(_own_arrays, loop)))
        inner = cx._replace(survey=found.survey, counter=middle.counter, by_lane=frozenset(own))
        fixed = 3 + len(found.reductions) * (4 + 2 * log2(cx.width)) * cx.copies(own)
        total = Choice(fixed, on_lanes=(loop.index,))
        if found.has_edges:
            alone = self._pass(facts, cx._replace(is_fixed=True))
            total = total.plus(alone, 2)
        return total.plus(self._pass(middle, inner), self._shares(facts, cx.width))

    def _may_jam(self, survey: Survey, loop: Counted) -> bool:
        facts = survey.loops[loop.index]
        if self._has_atomics or facts.passes < _COPIES or not contains(loop.body, Counted):
            return False
        if loop.index in survey.parallel:
            return True
        # A later pass must not report its fault before an earlier one does.
        if contains(loop, ir.Assert) or not all(x.node.in_bounds for x in facts.accesses):
            return False
        try:
            is_apart = declared([loop]).issuperset(variables_assigned(loop))
            return is_apart and not pivots(facts, survey.launch.prover)
        except Dependent:
            return False

    # Statements

    def _body(self, body: ir.Body, cx: _Context) -> Choice:
        total = Choice(0)
        for node in body:
            total = total.plus(self._statement(node, cx))
        return total

    def _statement(self, node: Any, cx: _Context) -> Choice:
        if isinstance(node, Counted):
            return self._loop(node, cx)
        if not isinstance(node, ir.If | ir.Loop):
            if isinstance(node, ir.Assign) and isinstance(place := root_of(node.place), ir.Index):
                return Choice(self._value(node.value, cx) + self._access(place, cx))
            return Choice(sum(self._value(part, cx) for part in children(node)))
        deciding = self._once(deciders, node)
        cx = cx._replace(innermost=None) if isinstance(node, ir.Loop) else cx
        if cx.copies(deciding) > 1:
            alone = cx._replace(by_copy=frozenset())
            return Choice(0).plus(self._statement(node, alone), _COPIES)
        diverges, test = cx.lanes(deciding) > 1, self._value(node.test, cx) + timings.BRANCH
        if isinstance(node, ir.Loop):
            each = Choice(test).plus(self._body(node.body + node.step, cx))
            each = self._paced(each, node, _OVERLAPPED_PASSES, cx, 0)
            passes = _OPEN_PASSES * (_DIVERGENCE if diverges else 1)
            return Choice(2 * timings.MISPREDICTION).plus(each, passes)
        arms = self._body(node.then + node.otherwise, cx)
        if diverges:
            # Plain arithmetic runs under a mask, so an unrolled loop of it has no jump left.
            is_plain = not contains(node.then + node.otherwise, (ir.Index, ir.Loop, Counted))
            return Choice(test - (is_plain and bool(cx.unrolled)) * timings.BRANCH).plus(arms)
        is_data = self._once(_is_on_data, cx.survey, node)
        return Choice(test + is_data * timings.MISPREDICTION).plus(arms, 0.5 if is_data else 0.8)

    def _value(self, node: Any, cx: _Context) -> float:
        if isinstance(node, ir.Index):
            return self._access(node, cx)
        parts = sum(self._value(part, cx) for part in children(node))
        if not isinstance(node, ir.Op | ir.Cast | ir.Select) or not children(node):
            return parts
        if isinstance(node, ir.Select) and self._uses(node.test) <= cx.unrolled:
            return max(self._value(arm, cx) for arm in (node.then, node.otherwise))
        used = self._uses(node)
        if is_atomic(node):
            return parts + timings.ATOMIC * (cx.width if cx.counter else 1)
        facts = node, cx.lanes(used), self._machine.unit, self._fast_math
        cycles: float = self._once(timings.throughput, *facts)
        return parts + cycles * cx.copies(used)

    def _access(self, node: ir.Index, cx: _Context) -> float:
        access, size = cx.survey.accesses[node], size_of(node.type)
        if node in self._once(_repeated_loads, cx.survey):
            return 0
        lanes, copies = cx.lanes(self._uses(node)), cx.copies(self._uses(node))
        moves = any(cx.lanes(self._uses(index)) > 1 for index in node.indices)
        is_local = isinstance(node.base.type, FixedArray)
        across = cx.survey.step(access, cx.counter) if cx.counter and moves else 0
        along = cx.survey.step(access, cx.innermost.counter) if cx.innermost else 0
        is_worked_out = across is None or contains(node.indices, ir.Index)
        indices = sum(self._value(index, cx) for index in node.indices) if is_worked_out else 0
        cycles = 0 if node.in_bounds else timings.CHECK * (lanes / 4 if across is None else 1)
        vectors = timings.registers(size, lanes, self._machine.unit)
        if lanes == 1:
            cycles += timings.LOAD * (1 + access.writes) * len(leaves(node.type))
        elif across is not None and 0 <= across <= (0 if is_local and moves else 4 * size):
            spread = max(across / size, 1)
            cycles += timings.VECTOR * vectors * (1 + access.writes) * (2 * spread - 1)
        else:
            cycles += timings.GATHER * vectors
            each = timings.LANE * (2.0 if access.writes or size < 4 else 1.0)
            # Each lane is a stream of its own, and the processor fetches only a few ahead.
            apart = _row_step(cx, access) if across is None else across
            if apart and abs(apart) >= timings.LINE and not is_local:
                is_large = self._bytes(node, 1, cx) > timings.SECOND_CACHE
                each += timings.STREAM * (0.5 + is_large * size / 4)
                each += timings.ROW_WALK if along is None or 0 < abs(along) < timings.LINE else 0
            if not (is_local or cx.innermost):  # a search, or a walk along links
                each += timings.ROW_WALK
            return indices + (cycles + lanes * each) * copies
        return indices + (cycles + self._traffic(node, lanes, along, cx)) * copies

    def _bytes(self, node: ir.Index, lanes: int, cx: _Context) -> float:
        if isinstance(node.base.type, FixedArray):
            return node.base.type.size * lanes
        strides = enumerate(cx.survey.launch.strides[array_of(node)])
        return max(abs(n) * typical(cx.survey.extent(node.base, axis)) for axis, n in strides)

    def _traffic(self, node: ir.Index, lanes: int, along: float | None, cx: _Context) -> float:
        """The cycles for bringing what an access needs into the first cache."""
        size, whole = size_of(node.type), self._bytes(node, lanes, cx)
        if whole <= timings.FIRST_CACHE or not along:
            return 0
        is_large, used = whole > 2 * timings.SECOND_CACHE, size * lanes
        if abs(along) <= max(timings.LINE // 2, used):
            return used / 32
        # The processor fetches a stream ahead, but not pieces that lie far apart.
        return ceil(used / timings.LINE) * 2.5 + (8 if is_large else 0)


def _row_step(cx: _Context, access: Access) -> float | None:
    """The bytes from one lane's row to the next one's."""
    row = access._replace(indices=(*access.indices[:-1], Affine({})))
    return cx.survey.step(row, cx.counter) if cx.counter else None


def _sizes(facts: LoopFacts) -> set[Any]:
    return {term for term in facts.extent.terms if not any(each.loops for each in term)}


def _repeated_loads(survey: Survey) -> set[ir.Index]:
    """Those of an element that the pass has loaded already, which LLVM will not load again."""
    first: dict[Any, ir.Index] = {}
    loads = [x for x in survey.accesses.values() if not x.writes]
    return {
        x.node
        for x in loads
        if first.setdefault((x.storage, x.indices, x.loops), x.node) is not x.node
    }


def _own_arrays(loop: Counted) -> tuple[ir.Var, ...]:
    return tuple(var for var in declared([loop]) if isinstance(var.type, FixedArray))


def _is_on_data(survey: Survey, branch: ir.If) -> bool:
    """Whether a branch is hard to foresee, and too much to run as a choice of values."""
    loaded = {x.var for x in walk(survey.nest) if isinstance(x, ir.Let) and contains(x, ir.Index)}
    is_loaded = contains(branch.test, ir.Index) or bool(loaded & {*variables_used(branch.test)})
    if not is_loaded or contains(arms := branch.then + branch.otherwise, ir.Break):
        return False  # a loop is left only once, and pays for that itself
    repeated = _repeated_loads(survey)
    return contains(arms, ir.Loop) or any(
        isinstance(x, ir.Index) and x not in repeated for x in walk(arms)
    )
