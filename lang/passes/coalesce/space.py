"""The passes of a parallel loop, and what the ways to lay them over blocks have in common."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, element, long, op, ref, rewrite, zero
from clcuda.lang.ir.types import LONG, FixedArray
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.passes.loops.normal_form import plain_loop
from clcuda.lang.passes.loops.survey import Access, LoopFacts, Survey
from clcuda.lang.passes.parallelize.counted import Counted, without_gaps
from clcuda.lang.passes.schedule.layout import unravel

BARRIER = ir.Eval(op("syncthreads"))
BUSY_WARPS = 16  # with so many, a multiprocessor always has one that is ready


class Gpu(NamedTuple):
    units: int  # multiprocessors
    threads: int  # of a block
    block_bytes: int  # of shared memory that a block may declare
    unit_bytes: int  # of shared memory that the blocks on one multiprocessor have between them
    has_shuffles: bool  # or else a warp operation takes barriers and shared memory
    atomic_bytes: int  # of the widest integer that has atomics


class Kernel(NamedTuple):
    """An explicit-grid body, for as many blocks along x as the host finds `blocks` to be."""

    body: ir.Body
    threads: int
    blocks: ir.Expr


def axes_of(survey: Survey) -> list[LoopFacts]:
    """The parallel loops, outermost first."""
    return [survey.loops[index] for index in survey.parallel]


def pass_of(survey: Survey) -> ir.Body:
    return survey.loops[survey.parallel[-1]].loop.body


def passes_in(axes: Iterable[LoopFacts]) -> float:
    return prod(axis.passes for axis in axes)


def surveyed(like: Survey, loops: Sequence[Counted], body: Iterable[Any]) -> Survey:
    """A survey of `body` as the pass of these parallel loops, whose own bodies are dropped."""
    nest: Any = tuple(body)
    for loop in reversed(loops):
        nest = (replace(loop, body=nest),)
    return Survey(nest[0], like.launch, [loop.index for loop in loops])


def accesses_in(survey: Survey, code: Any) -> list[Access]:
    """In the order in which they are made."""
    nodes = set(walk(code))
    return [access for node, access in survey.accesses.items() if node in nodes]


def product(counts: Iterable[ir.Expr]) -> ir.Expr:
    return reduce(partial(op, "*"), [cast(LONG, count) for count in counts])


def parts(count: ir.Expr, size: int) -> ir.Expr:
    """How many parts of `size` cover a positive `count`."""
    return op("+", op("/", op("-", cast(LONG, count), 1), size), 1)


def indices_from(number: ir.Expr, indices: Sequence[ir.Var], counts: Sequence[ir.Expr]) -> ir.Body:
    """Declares `indices` as the digits of a long."""
    body: list[ir.Stmt] = []
    unravel(body, number, indices, [bind(body, "extent", count).var for count in counts])
    return tuple(body)


def strided(index: ir.Var, start: ir.Expr, stop: ir.Expr, step: int, body: ir.Body) -> ir.Body:
    """`body` for every `step`th index. It counts in a long, as the last step may pass an int."""
    counter = index if index.type == LONG else ir.Var(index.name, LONG)
    if counter is not index:
        body = ir.Let(index, cast(index.type, ref(counter))), *body
    loop = Counted(counter, stop, body, index.span)
    return plain_loop(loop, cast(LONG, start), cast(LONG, stop), body, step)


def shared_array(name: str, type_: Any, *shape: int) -> ir.Var:
    return ir.Var(name, FixedArray(type_, shape), "shared")


def at(array: ir.Var, *indices: ir.Expr | int) -> ir.Index:
    """An element that is known to exist."""
    given = [long(x) if isinstance(x, int) else x for x in indices]
    return replace(element(array, *given), in_bounds=True)


def with_plain_loops(body: Iterable[Any]) -> ir.Body:
    def lower(node: Any) -> Any:
        if isinstance(node, Counted):
            return plain_loop(node, zero(node.index.type), node.count, node.body)
        return node

    return without_gaps(rewrite(tuple(body), lower))
