"""What depends on what in SSA form, whatever the order of its steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import is_float
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.ssa import Atom, Block, Step

Graph = Mapping[Atom, list[Atom]]
_Edges = Iterator[tuple[Atom, Iterable[Atom]]]


def reach(graph: Graph, starts: Iterable[Atom], stops: Container[Atom] = ()) -> set[ir.Var]:
    """`starts` and all that they lead to, going no further than any of `stops`."""
    found = closure(starts, lambda atom: () if atom in stops else graph.get(atom, ()))
    return {atom for atom in found if isinstance(atom, ir.Var)}


def inverted(graph: Graph) -> Graph:
    result: defaultdict[Atom, list[Atom]] = defaultdict(list)
    for var, sources in graph.items():
        for source in sources:
            result[source].append(var)
    return result


def values(block: Block) -> Graph:
    """For each variable and root, what it takes to compute it."""
    return _graph(block, _value_edges)


def derivatives(block: Block) -> dict[Atom, list[Atom]]:
    """For each variable and root, what its derivative is made from."""
    return _graph(block, _derivative_edges)


def _writes(step: Step) -> bool:
    return isinstance(step, ssa.Store | ssa.Atomic | ssa.Clear)


def _graph(
    block: Block, edges: Callable[[Step, list[Atom]], Iterable[tuple[Atom, Iterable[Atom]]]]
) -> dict[Atom, list[Atom]]:
    graph: defaultdict[Atom, list[Atom]] = defaultdict(list)
    for step, guards in ssa.guarded_steps(block):
        for var, sources in edges(step, ssa.tests(guards) if _writes(step) else []):
            graph[var] += sources
    return graph


def _value_edges(step: Step, tests: list[Atom]) -> _Edges:
    match step:
        case ssa.Define():
            yield step.var, variables_used(step.value)
        case ssa.Chain():
            yield step.var, (step.value,)
        case ssa.Shuffle():
            yield step.var, (step.value, step.amount)
        case ssa.Load():
            place = step.copy or step.place
            yield step.var, (place.root, *place.indices)
        case ssa.Store():
            yield step.place.root, (step.value, *step.place.indices, *tests)
        case ssa.Atomic():
            yield step.place.root, (*step.operands, *step.place.indices, *tests)
            yield step.var, (step.place.root,)
        case ssa.Clear():
            yield step.root, tests
        case ssa.Branch():
            for var, then, otherwise in step.merges:
                yield var, (step.test, then, otherwise)
        case ssa.Repeat():
            for var, initial, following, result in step.carried:
                yield var, (step.go.var, initial, following)
                yield result, (var,)


def _derivative_edges(step: Step, _: list[Atom]) -> _Edges:
    match step:
        case ssa.Chain():
            yield step.var, [operand for operand, _ in step.terms]
        case ssa.Shuffle():
            yield step.var, (step.value,)
        case ssa.Load() if is_float(step.var.type):
            yield step.var, (step.place.root,)
        case ssa.Store() if is_float(step.value.type):
            yield step.place.root, (step.value,)
        case ssa.Atomic() if is_float(step.var.type):
            yield step.place.root, step.operands
            yield step.var, (step.place.root,)
        case ssa.Branch():
            for var, then, otherwise in step.merges:
                yield var, (then, otherwise)
        case ssa.Repeat():
            for var, initial, following, result in step.carried:
                yield var, (initial, following)
                yield result, (var,)


def is_active(step: Step, active: Container[Atom]) -> bool:
    """Whether a step itself, leaving aside those within it, has a part in a derivative."""
    match step:
        case ssa.Store():
            return step.place.root in active and is_float(step.value.type)
        case ssa.Atomic():
            return step.place.root in active and is_float(step.var.type)
        case ssa.Clear():
            return step.root in active
        case ssa.Repeat():
            return any(carried.var in active for carried in step.carried)
    return isinstance(step, ssa.Sync) or any(var in active for var in ssa.defined(step))


def coefficients(block: Block, active: Container[Atom]) -> list[Atom]:
    """The values that a derivative uses: partial derivatives, indices and tests."""
    found: list[Atom] = []
    for step, guards in ssa.guarded_steps(block):
        if is_active(step, active):
            found += ssa.tests(guards)
            match step:
                case ssa.Chain():
                    found += [factor for operand, factor in step.terms if operand in active]
                case ssa.Shuffle():
                    found.append(step.amount)
                case ssa.Load() | ssa.Store() | ssa.Atomic():
                    found += step.place.indices
                case ssa.Branch() | ssa.Repeat():
                    found += ssa.tests(((step, True),))
    return found
