"""Finds the elements that move along with a parallel loop's last index, and can stay in registers.

An index is a polynomial whose factors are numbers: first the loop's indices, then the sizes that
the host knows at a launch.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clcuda.lang.analysis.affine import Affine, Linearizer, Unknown, multiplied
from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.effects import has_inner_loops
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import count_nodes, variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, ref, rewrite
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import Array, Pointer, Scalar, is_integer
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.passes.loops.normal_form import Unsupported, copied, normalized
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.passes.schedule.outline import free_variables
from clcuda.lang.passes.schedule.plan import Plan

MOST_NODES = 1600  # of all the passes that one thread runs
_MOST_UNROLLED = 4
_LARGEST_ELEMENT = 64


@dataclass(eq=False)
class Stream:
    """The accesses to one array whose indices differ only by an offset along its last axis."""

    array: ir.Var
    forms: tuple[Affine, ...]  # at offset 0
    offsets: list[int] = field(default_factory=list)  # those that every pass uses, in order
    stored: set[int] = field(default_factory=set)
    is_loaded: bool = False
    is_always_stored: bool = False

    @property
    def size(self) -> int:
        """The bytes of an element."""
        assert isinstance(self.array.type, Array | Pointer)
        return self.array.type.element.size


def arrays_of(plan: Plan, loop: ir.Pfor | ir.Preduce) -> list[ir.Var]:
    """The arrays that the host hands to a loop."""
    free = free_variables((loop,), plan.recomputed)
    return [x for x in free if isinstance(x.type, Array | Pointer) and x not in plan.recomputed]


def surveys(
    plan: Plan, loop: ir.Pfor | ir.Preduce, first_names: Mapping[ir.Var, ir.Var]
) -> list[Survey]:
    """The ways to see a loop, best first. `first_names` unites arrays that are given twice.

    A pass of a reduction ends by assigning its value to the reduction's variable.
    """
    if "allow-races" in plan.program.entry.declarations:
        return []
    if isinstance(loop, ir.Preduce):
        if jumps_out(loop.body, ir.Continue):
            return []
        whole = [*loop.body]
        whole.append(ir.Assign(ref(loop.var), bind(whole, "value", loop.value)))
        loop = ir.Pfor(loop.indices, loop.extents, tuple(whole), loop.span)
    try:
        body: Any = (normalized(plan.program, loop, first_names),)
        for _ in loop.indices:
            body = body[0].body
        plain = rewrite(body, _unrolled)
    except Unsupported:
        return []
    if has_inner_loops(plan.program, plain) or 2 * count_nodes(plain) > MOST_NODES:
        return []
    found = [Survey(plan, loop.indices, plain, first_names)]
    match body:
        case (Counted(index, count, inner),):
            indices, inner = (*loop.indices, index), rewrite(inner, _unrolled)
            found.insert(0, Survey(plan, indices, inner, first_names, integer(count)))
    return [survey for survey in found if survey.streams]


def _unrolled(node: Any) -> Any:
    if not isinstance(node, Counted):
        return node
    if (count := integer(node.count)) is None or count > _MOST_UNROLLED:
        raise Unsupported("it holds a long loop")
    numbers = (ir.Const(node.index.type, n) for n in range(count))
    return [x for number in numbers for x in copied(node.body, {node.index: number})]


class Survey:
    """One pass, `body`, and its streams.

    With `components`, the last index is that of a short serial loop which was the whole pass.
    """

    def __init__(
        self,
        plan: Plan,
        indices: Sequence[ir.Var],
        body: ir.Body,
        first_names: Mapping[ir.Var, ir.Var],
        components: int | None = None,
    ) -> None:
        self.indices, self.body, self.components = indices, body, components
        self.nodes, self.rank = count_nodes(body), len(indices)
        self._names = first_names
        self._polynomials = _Polynomials(plan, indices, body)
        self.factors = self._polynomials.factors
        self.places: dict[ir.Index, tuple[Stream, int]] = {}  # each with its offset
        self.ranges: dict[tuple[Affine, Scalar], None] = {}  # forms that must fit their types
        self._find_places()
        self.streams = list(dict.fromkeys(stream for stream, _ in self.places.values()))
        rest = list(self._outside_streams(body))
        changed = [root_of(x.place) for x in rest if isinstance(x, ir.Assign | ir.Address)]
        scattered = [x for x in changed if isinstance(x, ir.Index) and self._is_argument(x)]
        # Neighbouring threads must keep neighbouring passes if such a store is to be coalesced.
        self.has_loose_stores = any(self._forms(x) for x in scattered)
        used = {x.var for x in rest if isinstance(x, ir.Ref)}
        # Whether a pass is told from others by nothing but its elements.
        self.is_elementwise = used.isdisjoint(indices) and not scattered
        if components is not None:  # and so the order of its passes does not matter
            own = variables_declared(body)
            self.is_elementwise &= all(
                x.var in own for x in changed if isinstance(x, ir.Ref)
            ) and not any(isinstance(x, ir.Index) and x not in self.places for x in changed)

    def _is_argument(self, place: ir.Index) -> bool:
        return isinstance(place.base, ir.Ref) and place.base.var in self._names

    def _forms(self, place: ir.Index) -> tuple[Affine, ...] | None:
        """The indices, if the host can evaluate them and they move steadily with the last index."""
        self._polynomials.ranges.clear()
        forms = tuple(map(self._polynomials.exact, place.indices))
        checked = [*forms, *(form for form, _ in self._polynomials.ranges)]
        lane = self.rank - 1
        for term in (term for form in checked for term in form.terms):
            if isinstance(term, Unknown) or sum(n < self.rank for n in term) > 1:
                return None
        return forms if any(lane in term for form in forms for term in form.terms) else None

    def _find_places(self) -> None:
        streams: dict[Any, Stream] = {}
        found: dict[ir.Index, tuple[Stream, int]] = {}
        ranges = {}
        by_array = defaultdict[ir.Var, list[ir.Index]](list)
        for node in walk(self.body):
            if isinstance(node, ir.Index) and self._is_argument(node):
                array = self._names[next(iter(variables_used(node.base)))]
                by_array[array].append(node)
                if size_of(node.type) <= _LARGEST_ELEMENT and (forms := self._forms(node)):
                    key = array, (*forms[:-1], Affine(forms[-1].terms))
                    found[node] = streams.setdefault(key, Stream(*key)), forms[-1].constant
                    ranges[node] = dict.fromkeys(self._polynomials.ranges)
        nodes = list(walk(self.body))
        addressed = {root_of(x.place) for x in nodes if isinstance(x, ir.Address)}
        stores = {root_of(x.place) for x in nodes if isinstance(x, ir.Assign)}
        loads = set(_loads(self.body))
        used = _in_every_pass(self.body, found, stores_only=False)
        stored = _in_every_pass(self.body, found, stores_only=True)
        for places in by_array.values():
            kept = {place: found[place] for place in places if found.get(place) in used}
            if not addressed.isdisjoint(places):
                continue
            if not stores.isdisjoint(places):
                # All that might be the same element must be the same register.
                held, own = set(kept.values()), {stream for stream, _ in kept.values()}
                if len(own) != 1 or not all(place in kept for place in places):
                    continue
                if not (held <= stored or self._is_owned(own.pop(), [n for _, n in held])):
                    continue
            for place, (stream, offset) in kept.items():
                stream.offsets = sorted({*stream.offsets, offset})
                stream.stored |= {offset} if place in stores else set()
                stream.is_loaded |= place in loads or (stream, offset) not in stored
                stream.is_always_stored |= (stream, offset) in stored
                self.ranges |= ranges[place]
            self.places |= kept

    def _is_owned(self, stream: Stream, offsets: list[int]) -> bool:
        """Whether no two passes share an element, so that one may store what it has not changed."""
        alone = set()
        for form in stream.forms:
            moving = [(term, n) for term, n in form.terms.items() if min(term) < self.rank]
            reach = max(offsets) - min(offsets) if form is stream.forms[-1] else 0
            if len(moving) == 1 and abs(moving[0][1]) > reach:
                alone.add(moving[0][0])
        return alone.issuperset((axis,) for axis in range(self.rank))

    def _outside_streams(self, nodes: Iterable[ir.Node]) -> Iterator[ir.Node]:
        for node in nodes:
            if node in self.places:
                continue
            is_held = isinstance(node, ir.Assign) and root_of(node.place) in self.places
            if not is_held:
                yield node
            yield from self._outside_streams(children(node))


def _loads(nodes: Iterable[ir.Node]) -> Iterator[ir.Node]:
    """Every node, bar elements that are assigned whole."""
    for node in nodes:
        yield node
        match node:
            case ir.Assign(ir.Index(indices=indices), value):
                yield from _loads([*indices, value])
            case _:
                yield from _loads(children(node))


def _in_every_pass(
    nodes: Iterable[Any], places: Mapping[Any, tuple[Stream, int]], stores_only: bool
) -> set[tuple[Stream, int]]:
    """The elements that are used, or assigned whole, whichever way the tests go."""
    found: set[tuple[Stream, int]] = set()
    for node in nodes:
        parts = children(node)
        match node:
            case ir.Loop():
                continue
            case ir.If() | ir.Select():
                arms = [x if isinstance(x, tuple) else [x] for x in (node.then, node.otherwise)]
                then, otherwise = (_in_every_pass(arm, places, stores_only) for arm in arms)
                found |= then & otherwise
                parts = [node.test]
            case ir.Assign(place) if place in places:
                found.add(places[place])
            case ir.Index() if node in places and not stores_only:
                found.add(places[node])
        found |= _in_every_pass(parts, places, stores_only)
    return found


class _Polynomials(Linearizer):
    """Sums and products wrap alike in any order, so a form is right if it fits its type in the end.

    `ranges` gathers those that have to: indices, and the operands of casts.
    """

    def __init__(self, plan: Plan, indices: Sequence[ir.Var], body: ir.Body) -> None:
        self.factors: list[ir.Ref | ir.Dimension] = [*map(ref, indices)]
        self.ranges: list[tuple[Affine, Scalar]] = []
        self._numbers: dict[Any, int] = {index: n for n, index in enumerate(indices)}
        self._hidden = {*plan.cells, *plan.recomputed, *variables_declared(body)}

    def exact(self, value: ir.Expr) -> Affine:
        assert isinstance(value.type, Scalar)
        self.ranges.append((form := self.form(value), value.type))
        return form

    def is_exact(self, value: ir.Op | ir.Cast, form: Affine) -> bool:
        if form.value is not None:
            return super().is_exact(value, form)
        if isinstance(value, ir.Cast):
            self.exact(value.value)
        return True

    def opaque(self, value: ir.Expr, operands: list[Affine]) -> Affine:
        key: Any = None
        match value:
            case ir.Ref(kind, var) if is_integer(kind) and var.space == "local":
                key = None if var in self._hidden else var
            case ir.Dimension(_, ir.Ref(Array(), var), axis) if var not in self._hidden:
                key = var, axis
            case ir.Op(_, "*") if operands:
                known = not any(isinstance(x, Unknown) for form in operands for x in form.terms)
                if known and None in [form.value for form in operands]:
                    return multiplied(*operands)
        if key is None:
            return super().opaque(value, operands)
        if key not in self._numbers:
            assert isinstance(value, ir.Ref | ir.Dimension)
            self._numbers[key] = len(self.factors)
            self.factors.append(value)
        return Affine.of_term((self._numbers[key],))
