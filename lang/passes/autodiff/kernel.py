"""A kernel's derived programs, each built when it is first asked for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from clcuda.lang.errors import CompileError, CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.spelling import builtin_name, type_name
from clcuda.lang.ir.types import INT, NARROW_FLOATS, Pointer, Type
from clcuda.lang.lazy import cached_property
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.autodiff import dataflow, logs, ownership, ssa, stencils, zeroing
from clcuda.lang.passes.autodiff.assembly import Derived, assemble
from clcuda.lang.passes.autodiff.convergence import converged, varying
from clcuda.lang.passes.autodiff.forward import forward
from clcuda.lang.passes.autodiff.from_ssa import place_of, write
from clcuda.lang.passes.autodiff.gathering import Sink, gathered
from clcuda.lang.passes.autodiff.indexing import Indexing
from clcuda.lang.passes.autodiff.ownership import Ownership
from clcuda.lang.passes.autodiff.reverse import Reverse
from clcuda.lang.passes.autodiff.shadows import Shadows, is_widened
from clcuda.lang.passes.autodiff.signature import Signature, Slot
from clcuda.lang.passes.autodiff.ssa import Block, Place, Step
from clcuda.lang.passes.autodiff.stencils import Extent, Stencil
from clcuda.lang.passes.autodiff.to_ssa import lower

Roots = frozenset[ir.Var]
_REMEMBERED = 64  # answers of one kind: a time loop asks the same questions at every step


class Derivative(NamedTuple):
    """`main` carries derivatives through the shadows.

    It may need scratch arrays. Each has `fixed` slots a thread, or `width` for each that its
    count reaches; `prepass` finds those counts, in order, and fills the cache. Before it come
    the `gathers`, which compute the adjoints of stencils' inputs in its place.
    """

    main: Derived
    prepass: Derived | None
    fixed: Mapping[Slot, int]
    widths: Mapping[Slot, int]
    gathers: Mapping[Stencil, Derived]


class LaunchFacts(NamedTuple):
    """What holds for one launch's sizes."""

    owned: Ownership
    stencils: Mapping[Stencil, Extent]
    covers: Sequence[zeroing.Cover]


def _require_wide_shadow(access: ssa.Load | ssa.Store | ssa.Atomic) -> None:
    root, type_ = access.place.root, place_of(access.place).type
    named = type_name(type_, access.place.span)
    is_dynamic = root.space == "shared" and getattr(root.type, "shape", None) == ()
    if type_ in NARROW_FLOATS and is_dynamic:  # whose shadow has as many bytes as it has
        message = f"a {named} in shared memory that is sized at launch has no derivative"
        raise CompileError(message, access.place.span, "give the array a constant size")
    if type_ in NARROW_FLOATS and ssa.is_argument(root) and not is_widened(ssa.element_of(root)):
        message = f"a {named} beside fields of other sizes has no derivative"
        raise CompileError(message, access.place.span, "keep it in an array of its own")


class SsaKernel:
    """What is known of a kernel whatever its arguments. Lowering it may raise CompileError.

    `order` counts the derivatives to come: this form's, and those of the programs made from it.
    """

    def __init__(self, program: ir.Program, order: int = 1) -> None:
        self.program, self.order = program, order
        self.names = Signature()
        with deep_recursion():
            body, self.arrays, self.scalars = lower(program, self.names, order)
            self.body = converged(body)
            self.steps = list(ssa.steps(self.body))
        accesses = [s for s in self.steps if isinstance(s, ssa.Load | ssa.Store | ssa.Atomic)]
        self.loaded = {s.place.root for s in accesses if isinstance(s, ssa.Load)}
        self.written = {s.place.root for s in accesses if not isinstance(s, ssa.Load)}
        self.accessed = self.loaded | self.written
        self.own = {root for root in self.accessed if not ssa.is_argument(root)}
        self.contended = {s.place.root for s in accesses if isinstance(s, ssa.Atomic)}
        self.prove = lru_cache(_REMEMBERED)(self._prove)

    @cached_property
    def stores_by_order(self) -> bool:
        """Whether what it writes, or where, may depend on what its atomics find."""
        with deep_recursion():
            written = [root for root in self.written if ssa.is_argument(root)]
            used = dataflow.reach(dataflow.values(self.body), written)
        return any(isinstance(step, ssa.Atomic) and step.var in used for step in self.steps)

    def _prove(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        known: Iterable[tuple[ir.Var, int]],
        groups: Collection[Collection[ir.Var]],
    ) -> LaunchFacts:
        shared = [[root] for root in self.own if root.space == "shared"]
        with deep_recursion():
            indexing = Indexing(self.body, grid, block, dict(known))
            owned = ownership.find(indexing, [*groups, *shared])
            read = self.loaded - self.written - owned.private
            roots = [root for group in groups for root in group if root in read and not self.own]
            alone = [root for group in groups if len(group) == 1 for root in group]
            inputs = [root for root in alone if root in owned.private - self.written]
            covers = list(zeroing.find(indexing, inputs))
            return LaunchFacts(owned, dict(stencils.find(self.body, indexing, roots)), covers)

    def assemble(
        self,
        kind: str,
        body: ir.Body,
        shadows: Shadows | None = None,
        source: ir.Program | None = None,
    ) -> Derived:
        """`source` is the kernel's program with further functions, if `body` calls any."""
        stored = [item.var for item in self.program.globals if item.var.space == "global"]
        inputs = [*self.program.entry.params, *stored]
        storage = {inputs[at]: root for at, root in self.arrays.items()}
        storage |= {root: root for root in sorted(self.own, key=lambda root: root.name)}
        of_root = shadows.of_root if shadows else {}
        return assemble(source or self.program, kind, body, self.names, storage, of_root)


class Replay:
    """A kernel as a pure function of its unchanged arguments and of a trace of the rest.

    `overlaps` pairs the arguments' roots that share memory.
    """

    def __init__(self, kernel: SsaKernel, overlaps: Iterable[tuple[ir.Var, ir.Var]]) -> None:
        self.kernel = kernel
        self._overlaps = [(a, b) for pair in overlaps for a, b in (pair, pair[::-1])]
        written = kernel.written | {a for a, b in self._overlaps if b in kernel.written}
        self.written = frozenset(filter(ssa.is_argument, written))
        self._derivatives: dict[tuple[object, ...], Derivative] = {}
        self.varied = lru_cache(_REMEMBERED)(self._varied)
        self.useful = lru_cache(_REMEMBERED)(self._useful)
        self.active = lru_cache(_REMEMBERED)(self._active)
        with deep_recursion():
            self._sources = dataflow.derivatives(kernel.body)
            for a, b in self._overlaps:
                self._sources[a] += [b] if b in kernel.written else []
            self._users = dataflow.inverted(self._sources)
            varied = self.varied(frozenset([*kernel.arrays.values(), *kernel.scalars.values()]))
            wanted = dataflow.coefficients(kernel.body, varied & self.useful(self.written))
            # The order in which atomics reach shared memory will not be the same again.
            self._traced = logs.choose(kernel.body, wanted, {*self.written, *kernel.contended})
            self.trace = logs.Log(kernel.body, self._traced, "trace", kernel.names)
            needed = dataflow.reach(dataflow.values(self.trace.reading), wanted)
        # The arguments whose contents a derivative may read.
        self.kept = frozenset(needed.intersection(kernel.arrays.values()))
        ordered = (s for s in kernel.steps if isinstance(s, ssa.Atomic) and s.var in self._traced)
        self._ordered = list(ordered)
        effects = (s.statement for s in kernel.steps if isinstance(s, ssa.Effect))
        self._fences = [effect.value.span for effect in effects if isinstance(effect, ir.Eval)]

    @property
    def depends_on_order(self) -> bool:
        """Whether the kernel acts on what its atomics found, which another run may not repeat."""
        return bool(self._ordered)

    def _varied(self, roots: Roots) -> Roots:
        """All that depends on `roots`."""
        return frozenset(dataflow.reach(self._users, roots))

    def _useful(self, roots: Roots) -> Roots:
        """All that `roots` depend on. A write through another name for one of them counts."""
        return frozenset(dataflow.reach(self._sources, roots))

    def _active(self, varied: Roots, useful: Roots) -> Roots:
        """All that lies between. Raises CompileError if some of it has no rule."""
        reached = self.varied(varied)
        active = reached & self.useful(useful)
        for step in self.kernel.steps:
            if isinstance(step, ssa.Forbid) and step.subject in (
                reached if step.always else active
            ):
                raise CompileError(step.message, step.span)
            if isinstance(step, ssa.Load | ssa.Store | ssa.Atomic) and dataflow.is_active(
                step, active
            ):
                _require_wide_shadow(step)
        return active

    def check_order(self, active: Roots, owned: Ownership) -> None:
        """Raises CompileError if threads may pass active values on by a lock or a fence."""
        locking = ("atomic-cas", "atomic-exch", "atomic-load")
        locks = [s.var.span for s in self._ordered if s.name in locking]
        spans = [*self._fences, *locks]
        passed = active & self.kernel.loaded - owned.private
        in_block = any(root.space == "shared" for root in passed)
        if passed & self.written:
            spans += [step.var.span for step in self._ordered]
        if spans and (in_block or passed & self.written):
            raise CompileError(
                "threads that order their reads and writes by atomics or fences "
                "cannot be differentiated",
                spans[0],
                f"use barriers, {builtin_name('atomic-add', spans[0])}, or two launches",
            )

    @cached_property
    def recording(self) -> Derived | None:
        """The kernel, writing its trace; None if there is nothing to trace."""
        if not self._traced:
            return None
        trace, kernel = self.trace, self.kernel
        with deep_recursion():
            body = (
                *trace.writing,
                *map(self._measure, range(len(trace.ends)), trace.ends.values()),
            )
            wanted = [*self.written, *map(trace.array, trace.types), self._sizes]
            return kernel.assemble("recording", write(body, wanted, (ssa.Sync, ssa.Effect)))

    def gatherable(self, active: Roots, proved: LaunchFacts) -> list[Stencil]:
        """A thread can redo its neighbours' work only if no adjoint that they read is changing."""
        others = (s for s in self.kernel.steps if isinstance(s, ssa.Load | ssa.Store))
        only_added = self.kernel.contended - {step.place.root for step in others}
        if self._traced or not active & self.written <= proved.owned.stored_once | only_added:
            return []
        return [each for each in proved.stencils if each.root in active - self.written]

    def derivative(
        self,
        active: Roots,
        owned: Ownership | None,
        gathers: Sequence[Stencil] = (),
        zeroed: Sequence[ssa.Load] = (),
    ) -> Derivative:
        """Reverse mode, given what is known of the arrays' ownership; or else forward mode."""
        if owned is not None:
            owned = Ownership(*(roots & active for roots in owned))
        if (key := (active, owned, tuple(gathers), tuple(zeroed))) not in self._derivatives:
            with deep_recursion():
                self._derivatives[key] = self._derive(*key)
        return self._derivatives[key]

    def _gather(self, stencil: Stencil, active: Roots) -> Derived | None:
        kernel, shadows = self.kernel, Shadows(self.kernel.names)
        owned = Ownership(frozenset(), self.written, self.written)

        def sweep(loads: list[ssa.Load], sink: Sink) -> ir.Body:
            part = active.intersection(dataflow.reach(self._users, [load.var for load in loads]))
            reverse = Reverse(part, set(), owned, shadows, kernel.names, {stencil.root: sink})
            return reverse.sweep(kernel.body)

        body = gathered(stencil, kernel.body, sweep, shadows, kernel.names)
        return kernel.assemble("gather", body, shadows) if body else None

    def _derive(
        self,
        active: Roots,
        owned: Ownership | None,
        wanted: Sequence[Stencil],
        zeroed: Sequence[ssa.Load],
    ) -> Derivative:
        kernel, body, names = self.kernel, self.trace.reading, self.kernel.names
        cached = logs.choose(body, dataflow.coefficients(body, active), kernel.own)
        cache = logs.Log(body, cached, "cache", names)
        histories: dict[tuple[ir.Var, Type], int] = {}
        gathers = {each: found for each in wanted if (found := self._gather(each, active))}
        if owned is None:
            shadows = Shadows(names)
            main = kernel.assemble("jvp", forward(cache.reading, active, shadows), shadows)
        else:
            shadows = Shadows(names, kernel.loaded - owned.private)
            sinks: dict[ir.Var, Sink] = {each.root: lambda *_: () for each in gathers}
            shuffles = any(isinstance(step, ssa.Shuffle) for step in kernel.steps)
            uneven = varying(kernel.body) if shuffles else set()  # nothing else asks
            totals = zeroing.Totals(zeroed)
            reverse = Reverse(active, uneven, owned, shadows, names, sinks | totals.sinks)
            sweep = totals.around(reverse.sweep(cache.reading), kernel.body, shadows, names)
            main = kernel.assemble("vjp", sweep, shadows)
            histories = reverse.histories
        fixed = {Slot("cache", t): n for t, n in cache.frame.items() if t not in cache.ends}
        widths = {Slot("cache", type_): 1 for type_ in cache.ends}
        widths |= {Slot("history", key): width for key, width in histories.items()}
        prepass = self._prepass(cache, list(histories)) if fixed or widths else None
        for derived in filter(None, (main, prepass, *gathers.values())):
            roots = {kernel.arrays.get(s.key) for s in derived.slots if s.role == "input"}
            if not roots - {None} <= self.kept - self.written:
                raise CompilerBug(f"{derived.program.entry.name} reads an array that is not kept")
        return Derivative(main, prepass, fixed, widths, gathers)

    def _prepass(self, cache: logs.Log, histories: list[tuple[ir.Var, Type]]) -> Derived:
        def measured(block: Block) -> Block:
            out: list[Step] = []
            for step in block:
                if isinstance(step, ssa.Branch):
                    step = replace(
                        step, then=measured(step.then), otherwise=measured(step.otherwise)
                    )
                elif isinstance(step, ssa.Repeat):
                    out.append(replace(step, body=measured(step.body)))
                    for position, (trips, _) in enumerate(histories, len(cache.ends)):
                        if trips is step.trips.var:
                            out.append(self._measure(position, step.trips.result))
                    continue
                out.append(step)
            return tuple(out)

        ends = map(self._measure, range(len(cache.ends)), cache.ends.values())
        wanted = [*map(cache.array, cache.types), self._sizes]
        body = write((*measured(cache.writing), *ends), wanted, (ssa.Sync,))
        return self.kernel.assemble("prepass", body)

    @property
    def _sizes(self) -> ir.Var:
        return self.kernel.names.parameter("sizes", None, Pointer(INT))

    def _measure(self, position: int, count: ssa.Atom) -> Step:
        place = Place(self._sizes, (ir.Const(INT, position),))
        return ssa.Atomic(ir.Var("size", INT), "atomic-max", place, (count,))
