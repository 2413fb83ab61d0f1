"""A tile loop as a tape sees it. The classes answer as `SsaKernel` and `Replay` do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, ref, rewrite, select
from clcuda.lang.ir.types import DOUBLE, INT, LONG, Array, Pointer, is_float, promoted
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.limits import TILE_SIZE, deep_recursion
from clcuda.lang.passes.autodiff.assembly import Derived
from clcuda.lang.passes.autodiff.kernel import Derivative, LaunchFacts, Roots
from clcuda.lang.passes.autodiff.ownership import Ownership
from clcuda.lang.passes.autodiff.signature import Signature, Slot
from clcuda.lang.passes.tiles.accesses import loads, updates_in, writes
from clcuda.lang.passes.tiles.bounds import require_bounded
from clcuda.lang.passes.tiles.derivatives import Forward, Reverse, normalised
from clcuda.lang.passes.tiles.nodes import Steps, TileLoop, Unsupported, Update
from clcuda.lang.passes.tiles.simplify import simplified
from clcuda.lang.passes.tiles.variants import Sized, size_parameters


class TileKernel:
    """Raises `Unsupported` unless the loop has derivatives as tiles, whatever is active.

    No argument that it writes may overlap another. `loops` has the loop of each derived program.
    """

    stores_by_order = False  # it never sees what an atomic found

    def __init__(self, loop: TileLoop) -> None:
        self.loop, self.names = loop, Signature()
        self.loops: dict[ir.Program, TileLoop] = {}
        params = loop.program.entry.params
        self.arrays = {n: x for n, x in enumerate(params) if isinstance(x.type, Array | Pointer)}
        self.scalars = {
            (n, 0): ir.Var(x.name, Pointer(DOUBLE))
            for n, x in enumerate(params)
            if is_float(x.type)
        }
        self._numbers = {root: params[n] for (n, _), root in self.scalars.items()}
        self.derived = cache(self._derived)
        with deep_recursion():
            self.body = normalised(loop.body)
            self.written = writes(self.body).intersection(params)
            self.loaded = {var for var, is_load in _accesses(self.body) if is_load} & {*params}
            self.accessed = self.loaded | self.written | {*self.scalars.values()}
            self._check_order()
            self.sources = self._sources()
            self.stored_once = frozenset(filter(self._is_stored_once, self.written))
            self.derived(frozenset(_floats(self.sources)), self.stored_once)

    def _check_order(self) -> None:
        """A derivative sees the arguments as they were before the launch, and one store to each."""
        sized = Sized(self.loop, dict.fromkeys(size_parameters(self.loop), TILE_SIZE))
        for array, axes in sized.stored.items():
            if len(axes) < len(self.loop.indices):
                raise Unsupported(f"several passes may store to an element of {array.name}")
        stored: set[ir.Var] = set()
        for var, is_load in _accesses(self.body):
            if is_load and var in stored:
                raise Unsupported(f"it reads {var.name} after writing it")
            stored |= set() if is_load else {var} & self.written

    def _sources(self) -> dict[ir.Var, list[ir.Var]]:
        """The arrays and the parameters whose values go into each array."""
        roots = {number: root for root, number in self._numbers.items()}
        found = defaultdict[ir.Var, list[ir.Var]](list)
        for update in updates_in(self.body):
            if is_float(update.place.type):
                used = variables_used([*update.body, update.value])
                found[array_of(update.place)] += [roots[var] for var in used if var in roots]
                found[array_of(update.place)] += [
                    array_of(x) for x in loads(update) if is_float(x.type)
                ]
        return found

    def _is_stored_once(self, array: ir.Var) -> bool:
        stores = [update for update in updates_in(self.body) if array_of(update.place) is array]
        repeated = writes([node for node in walk(self.body) if isinstance(node, Steps)])
        return len(stores) == 1 and array not in repeated and array not in self.loaded

    def prove(self, *_: object) -> LaunchFacts:
        return LaunchFacts(Ownership(stored_once=self.stored_once), {}, [])

    def _derived(self, active: Roots, unread: Roots | None, order: int = 0) -> Derived:
        """Reverse mode if `unread` is given. With an `order`, forward mode makes a dual."""
        entry = self.loop.program.entry
        slots = {var: Slot("input", at) for at, var in enumerate(entry.params)}
        shadows: dict[ir.Var, ir.Var] = {}
        for root in [x for x in (*self.arrays.values(), *self._numbers) if x in active]:
            type_: Any = root.type
            shadow = ir.Var(f"d-{root.name}", _shadow_type(type_), span=root.span)
            shadows[self._numbers.get(root, root)], slots[shadow] = shadow, Slot("shadow", root)
        details = self.body, {*active, *shadows}, shadows
        if unread is None:
            body = rewrite(self.body, _without_flat_kink) if order > 1 else self.body
            body = Forward(*details).sweep(body, stores=order > 0)
        else:
            body = Reverse(*details, unread=unread).sweep(self.body)
        body = self._with_extents(simplified(body, are_apart=True), slots)
        blank: dict[ir.Var, ir.Var] = {}
        for root in [x for x in shadows if isinstance(x.type, Array) and x not in self.written]:
            if unread is not None and shadows[root] in writes(body):
                slots[flag := ir.Var("is-blank", INT)] = Slot("unwritten", root)
                blank[flag] = shadows[root]
        used = {*variables_used(body), *self.loop.extents, *blank}
        params = tuple([var for var in slots if var in used])
        plain = {k: x for k, x in entry.declarations.items() if ir.Var not in map(type, x)}
        entry = replace(entry, params=params, body=(), declarations=plain)
        program = replace(self.loop.program, entry=entry)
        self.loops[program] = self.loop._replace(
            program=program, body=body, blank=(*blank.items(),)
        )
        require_bounded(self.loops[program])
        written = frozenset([slots[var] for var in writes(body) if var in slots])
        return Derived(program, tuple([slots[var] for var in params]), written, in_parts=False)

    def _with_extents(self, body: ir.Body, slots: dict[ir.Var, Slot]) -> ir.Body:
        """The extents of an array that is not at hand become parameters."""
        present = {var for var, _ in _accesses(body)}
        extents: dict[Slot, ir.Var] = {}

        def change(node: Any) -> Any:
            if not isinstance(node, ir.Dimension) or array_of(node.array) in present:
                return node
            slot = Slot("extent", (slots[array_of(node.array)].key, node.axis))
            slots[extents.setdefault(slot, ir.Var("extent", LONG))] = slot
            return ref(extents[slot], node.span)

        return rewrite(body, change)


def _without_flat_kink(node: Any) -> Any:
    """A slope of zero at zero would hide the second derivative of `abs(x) ** 2`."""
    if not (isinstance(node, ir.Op) and node.name in ("abs", "hypot") and is_float(node.type)):
        return node
    if node.name == "hypot":  # which then has none at the origin, like any other length
        return op("sqrt", op("+", *[op("*", x, x) for x in node.args]), span=node.span)
    (x,), (down, nothing, up) = node.args, [ir.Const(node.type, n) for n in (-1.0, 0.0, 1.0)]
    return op("+", op("*", x, select(op("<", x, nothing), down, up)), nothing, span=node.span)


def _shadow_type(type_: Array | Pointer) -> Array | Pointer:
    element: Any = promoted(type_.element)
    return Array(element, type_.rank) if isinstance(type_, Array) else Pointer(element)


def _floats(sources: dict[ir.Var, list[ir.Var]]) -> set[ir.Var]:
    return {*sources, *[var for each in sources.values() for var in each]}


def _accesses(body: Iterable[Any]) -> Iterator[tuple[ir.Var, bool]]:
    """Each array in the order of its use, and whether that is a load. A loop runs twice."""
    for node in body:
        if isinstance(node, Steps):
            yield from _accesses(node.body * 2)
        elif isinstance(node, ir.If):
            yield from _accesses([node.test, *node.then, *node.otherwise])
        else:
            yield from ((array_of(load), True) for load in loads(node))
            yield from [(array_of(node.place), False)] if isinstance(node, Update) else []


class TileReplay:
    """`overlaps` pairs the arguments whose ranges of memory meet, though their elements do not."""

    recording, depends_on_order = None, False

    def __init__(self, kernel: TileKernel, overlaps: Iterable[tuple[ir.Var, ir.Var]]) -> None:
        self.kernel, self.kept = kernel, frozenset(kernel.loaded)
        self._sources = defaultdict(list, {var: [*x] for var, x in kernel.sources.items()})
        for pair in overlaps:
            for a, b in (pair, pair[::-1]):
                self._sources[a] += [b] if b in kernel.written else []
        self._users = defaultdict[ir.Var, list[ir.Var]](list)
        for var, sources in self._sources.items():
            for source in sources:
                self._users[source].append(var)

    def varied(self, roots: Roots) -> Roots:
        return frozenset(closure(roots, lambda var: self._users.get(var, ())))

    def useful(self, roots: Roots) -> Roots:
        return frozenset(closure(roots, lambda var: self._sources.get(var, ())))

    def active(self, varied: Roots, useful: Roots) -> Roots:
        return self.varied(varied) & self.useful(useful) & _floats(self.kernel.sources)

    def check_order(self, active: Roots, owned: Ownership) -> None:
        """Passes cannot order themselves, so there is nothing to refuse."""

    def gatherable(self, active: Roots, proved: LaunchFacts) -> list[Any]:
        return []

    def derivative(self, active: Roots, owned: Ownership | None, *_: Sequence[Any]) -> Derivative:
        with deep_recursion():
            main = self.kernel.derived(active, owned and owned.stored_once)
        return Derivative(main, None, {}, {}, {})


def dual(
    kernel: TileKernel,
    varied: Iterable[Hashable],
    overlaps: Iterable[tuple[Hashable, Hashable]],
    order: int,
) -> tuple[TileLoop, list[Slot]]:
    """The loop with tangents beside its values. A root goes by its key in the kernel."""
    roots: dict[Any, ir.Var] = {**kernel.arrays, **kernel.scalars}
    keys, given = (
        {root: key for key, root in roots.items()},
        frozenset(map(roots.__getitem__, varied)),
    )
    replay = TileReplay(kernel, [(roots[a], roots[b]) for a, b in overlaps])
    with deep_recursion():
        derived = kernel.derived(replay.active(given, given & kernel.written), None, order)
    slots = [Slot(x.role, keys[x.key]) if x.role == "shadow" else x for x in derived.slots]
    return kernel.loops[derived.program], slots
