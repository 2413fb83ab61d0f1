"""Gives each block a copy in shared memory of a small array that many passes update."""

from __future__ import annotations

from math import prod
from typing import Any

from clcuda.lang.analysis.inequalities import typical
from clcuda.lang.analysis.variables import contains
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, all_of, bind, cast, coordinate, identity, long, op, ref
from clcuda.lang.ir.types import LONG, ULONG, FixedArray
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.coalesce.space import (
    BARRIER,
    Gpu,
    Kernel,
    at,
    axes_of,
    indices_from,
    parts,
    pass_of,
    passes_in,
    product,
    shared_array,
    strided,
)
from clcuda.lang.passes.coalesce.updates import Update, free_updates
from clcuda.lang.passes.loops.normal_form import with_nodes
from clcuda.lang.passes.loops.survey import Survey
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.passes.schedule.layout import THREADS

_LEAST_UPDATES, _USUAL_UPDATES = 4, 16  # that a block makes for each element that it copies
_BLOCKS_A_UNIT = 8


def with_shared_copies(survey: Survey, gpu: Gpu) -> Kernel | None:
    axes, threads = axes_of(survey), min(THREADS, gpu.threads)
    thread = coordinate("thread-idx", 0, LONG)
    before, after, changes = list[ir.Stmt](), list[ir.Stmt](), dict[ir.Node, Any]()
    room, elements = gpu.block_bytes, 0
    for array, updates in free_updates(survey).items():
        first = updates[0]
        place = first.access.node
        forms = [survey.extent(place.base, axis) for axis in range(len(place.indices))]
        shape = tuple(int(typical(form)) for form in forms)
        is_hot = 0 < _LEAST_UPDATES * gpu.units * prod(shape) <= passes_in(axes)
        if not (is_hot and first.operator and all(x.place is x.access.node for x in updates)):
            continue
        copy = shared_array(array.name, place.type, *shape)
        assert isinstance(copy.type, FixedArray)
        gaps = [(form - n) * sign for form, n in zip(forms, shape, strict=True) for sign in (1, -1)]
        if copy.type.size > room or not survey.launch.prover.proves(gaps):
            continue
        room, elements = room - copy.type.size, elements + prod(shape)
        changes |= {update.statement: _in_copy(update, copy, shape) for update in updates}
        nothing = identity(first.operator, place.type)
        before += ir.Let(copy, None), *_each(shape, threads, _clear, copy, nothing)
        name = first.atomic.name.replace("sub", "add")
        after += _each(shape, threads, _merge, copy, nothing, array, name)
    if not changes:
        return None
    counts, number = [axis.loop.count for axis in axes], ir.Var("pass", LONG)
    body = (
        *indices_from(ref(number), survey.parallel, counts),
        *with_nodes(pass_of(survey), changes),
    )
    start = op("+", op("*", coordinate("block-idx", 0, LONG), threads), thread)
    step = ir.Assign(ref(number), op("+", ref(number), _grid_threads(threads)))
    loop = ir.Loop(op("<", ref(number), product(counts)), body, (step,), axes[0].loop.span)
    # Long passes need all the threads that they can get.
    is_long = contains(body, (Counted, ir.Loop))
    each = threads if is_long else max(_USUAL_UPDATES * elements, threads)
    wanted = op("max", parts(product(counts), each), gpu.units)
    blocks = op("min", wanted, _BLOCKS_A_UNIT * gpu.units)
    return Kernel((*before, BARRIER, ir.Let(number, start), loop, BARRIER, *after), threads, blocks)


def _grid_threads(threads: int) -> ir.Expr:
    return op("*", coordinate("grid-dim", 0, LONG), threads)


def _in_copy(update: Update, copy: ir.Var, shape: tuple[int, ...]) -> ir.Body:
    """An index that is out of bounds goes to the array itself, whose check then reports it."""
    place, body = update.access.node, list[ir.Stmt]()
    indices = [bind(body, "index", index) for index in place.indices]
    operand = bind(body, "operand", update.atomic.args[1])

    def to(target: ir.Index) -> ir.Body:
        atomic = replace(update.atomic, args=(address(target), operand))
        return (replace(update.statement, value=atomic),)

    if place.in_bounds:
        return *body, *to(at(copy, *indices))
    fits = [op("<", cast(ULONG, x), n) for x, n in zip(indices, shape, strict=True)]
    outside = to(replace(place, indices=tuple(indices)))
    return *body, ir.If(all_of(*fits), to(at(copy, *indices)), outside)


def _each(shape: tuple[int, ...], threads: int, make: Any, *details: Any) -> ir.Body:
    """The block's threads share the elements, and run what `make` gives for their indices."""
    number, indices = ir.Var("element", LONG), [ir.Var("i", LONG) for _ in shape]
    body = indices_from(ref(number), indices, [*map(long, shape)])
    body += make([*map(ref, indices)], *details)
    return strided(number, coordinate("thread-idx", 0), long(prod(shape)), threads, body)


def _clear(indices: list[ir.Expr], copy: ir.Var, nothing: ir.Expr) -> ir.Body:
    return (ir.Assign(at(copy, *indices), nothing),)


def _merge(
    indices: list[ir.Expr], copy: ir.Var, nothing: ir.Expr, array: ir.Var, name: str
) -> ir.Body:
    body: list[ir.Stmt] = []
    total = bind(body, "total", at(copy, *indices))
    update = ir.Eval(op(name, address(at(array, *indices)), total))
    return *body, ir.If(op("/=", total, nothing), (update,))
