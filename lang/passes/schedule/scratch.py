"""Gives scratch arrays their memory, which only the host can allocate.

Each `Allocate` moves out of its launch, with extents that suffice for every pass. A parallel loop
with scratch becomes one over a fixed number of threads, each of which takes many passes in turn and
keeps one part of the array. So the memory does not grow with the number of passes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from typing import Any, TypeVar

from clcuda.lang import limits
from clcuda.lang.analysis.affine import is_lossless
from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.effects import has_parallel_loop
from clcuda.lang.analysis.variables import (
    contains,
    variables_changed,
    variables_declared,
    variables_used,
)
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    all_of,
    any_of,
    bind,
    cast,
    element,
    long,
    negation,
    op,
    ref,
    rewrite,
    select,
    substitute,
)
from clcuda.lang.ir.types import LONG, Array, FixedArray, is_integer
from clcuda.lang.ir.walk import is_same, replace, walk
from clcuda.lang.passes.schedule import host
from clcuda.lang.passes.schedule.layout import without_wrapping
from clcuda.lang.passes.schedule.plan import ON_HOST
from clcuda.lang.passes.schedule.scratch_layout import most_bytes_side_by_side
from clcuda.lang.passes.schedule.tile_sizes import has_tiles

# Whoever runs a plan sets this to the number of groups of threads that keep the device busy.
GROUPS = ir.Var("groups", LONG)
GROUPS_A_CORE, GROUPS_A_MULTIPROCESSOR = 16, 64
_LANES = limits.WARP  # of a group. Their elements lie side by side, so that accesses coalesce
_BUDGET = 256 << 20  # bytes for the scratch of one loop, unless one group needs more
_BUDGET_A_CORE = 1 << 20  # more than its cache holds costs a core more than uneven shares do
_SMALL = 1024  # bytes, up to which scratch of a constant size is a local array

N = TypeVar("N", bound=ir.Node)
_Sizes = dict[ir.Var, list[ir.Expr]]


def with_scratch_allocated(body: ir.Body, keeps_tiles: bool = False) -> ir.Body:
    """`body`, in which each `Allocate` stands where the host can run it."""
    if not (contains(body, ir.Allocate) or keeps_tiles):
        return body
    out: list[ir.Stmt] = []
    for node in body:
        if isinstance(node, ir.Pfor | ir.Preduce):
            _parallel(node, keeps_tiles and has_tiles(node), out)
        elif isinstance(node, ir.If) and has_parallel_loop(node):
            then, otherwise = [
                with_scratch_allocated(x, keeps_tiles) for x in (node.then, node.otherwise)
            ]
            out.append(replace(node, then=then, otherwise=otherwise))
        elif isinstance(node, ir.Loop) and has_parallel_loop(node):
            out.append(replace(node, body=with_scratch_allocated(node.body, keeps_tiles)))
        elif isinstance(node, ir.If | ir.Loop):
            sizes = _sizes(node := _localized(node, _SMALL))
            out += [_allocation(var, extents) for var, extents in sizes.items()]
            out += _moved((node,), sizes, lambda access: access)
        else:
            out.append(node)
    return tuple(out)


def with_local_scratch(function: ir.Function) -> ir.Function:
    """A function for an explicit grid, where scratch has to be a local array."""
    function = _localized(function, limits.LOCAL_BYTES)
    for node in walk(function):
        if isinstance(node, ir.Allocate):
            message = "this needs an array of its own, whose size must be a constant in a kernel"
            hint = "loop over the elements instead, or write the kernel with a parallel loop"
            raise CompileError(f"{message} that is launched with a grid", node.span, hint)
    return function


def _allocation(var: ir.Var, extents: list[ir.Expr]) -> ir.Let:
    return ir.Let(var, ir.Allocate(var.type, tuple(extents), var.span), var.span)


def _sizes(region: ir.Node, constant: bool = False) -> _Sizes:
    """For each scratch array of `region`, extents that suffice and can be found before it.

    With `constant`, only for those arrays for which constants suffice.
    """
    changing = variables_changed(region)
    unknown = changing | variables_declared(region)
    values: dict[ir.Var, ir.Expr] = {}  # of the region's variables that are the same throughout
    most: dict[ir.Var, ir.Expr | None] = {}
    sizes: _Sizes = {}
    if isinstance(region, ir.Pfor | ir.Preduce) and not constant:
        most.update(zip(region.indices, region.extents, strict=True))

    def invariant(value: ir.Expr) -> ir.Expr | None:
        value = substitute(value, values)
        used = variables_used(value)
        is_known = not used if constant else unknown.isdisjoint(used)
        return value if is_known and not contains(value, (ir.Index, ir.Call)) else None

    def upper(value: ir.Expr) -> ir.Expr | None:
        if found := invariant(value):
            return cast(LONG, found)
        match value:
            case ir.Ref(_, var):
                return (found := most.get(var)) and cast(LONG, found)
            case ir.Dimension(_, ir.Ref(_, var), axis) if var in sizes:
                return sizes[var][axis]
            case ir.Cast() if is_lossless(value):
                return upper(value.value)
            case ir.Op(_, "min", (first, second)):
                a, b = upper(first), upper(second)
                return op("min", a, b) if a and b else a or b
            case ir.Op(_, "-", (ir.Op(_, "+", (start, count)), same)) if is_same(start, same):
                return upper(count)
            case ir.Op(_, "-", (first, ir.Const() as amount)) if value.type == LONG:
                return (a := upper(first)) and op("-", a, amount)
            case ir.Op(_, "max" | "+" as name, (first, second)) if value.type == LONG:
                return (a := upper(first)) and (b := upper(second)) and op(name, a, b)
        return None

    for node in walk(region):
        match node:
            case ir.Let(var, ir.Allocate(_, extents)):
                if len(bounds := [x for x in map(upper, extents) if x]) == len(extents):
                    sizes[var] = bounds
                elif not constant:
                    message = "the size of this array must follow from the kernel's arguments"
                    hint = "make it as large as any pass needs, and use a slice of it"
                    raise CompileError(message, node.span, hint)
            case ir.Let(var, value) if value and var not in changing and host.can_hold(var.type):
                if (same := invariant(value)) and host.can_evaluate(same):
                    values[var] = same
                most[var] = upper(value) if is_integer(var.type) else None
    return sizes


def _local_array(var: ir.Var, extents: list[ir.Expr], most_bytes: int) -> FixedArray | None:
    assert isinstance(var.type, Array)
    if not all(map(host.can_evaluate, extents)):
        return None
    shape = tuple([max(host.evaluate(extent, ref), 1) for extent in extents])
    fits = prod(shape) * var.type.element.size <= most_bytes
    return FixedArray(var.type.element, shape) if fits else None


def _localized(region: N, most_bytes: int) -> N:
    """Makes local arrays of the scratch whose size is constant and small enough."""
    sizes = _sizes(region, constant=True)
    found = {var: _local_array(var, extents, most_bytes) for var, extents in sizes.items()}
    local = {var: replace(var, type=type_) for var, type_ in found.items() if type_}

    def change(node: ir.Node) -> Any:
        if isinstance(node, ir.Let | ir.Ref) and (var := local.get(node.var)):
            return ir.Let(var, None, node.span) if isinstance(node, ir.Let) else ref(var, node.span)
        return node

    return rewrite((region,), change)[0]  # type: ignore[arg-type,return-value]


def _moved(body: ir.Body, sizes: _Sizes, access: Callable[[ir.Index], ir.Expr]) -> ir.Body:
    def change(node: ir.Node) -> Any:
        match node:
            case ir.Let(var) if var in sizes:
                return ()
            case ir.Index(_, ir.Ref(_, var)) if var in sizes:
                return access(node)
        return node

    return rewrite(body, change)


def _parallel(loop: ir.Pfor | ir.Preduce, is_kept: bool, out: list[ir.Stmt]) -> None:
    sizes = {} if is_kept else _sizes(loop := _localized(loop, _SMALL))
    if isinstance(loop, ir.Pfor):
        out.append(_in_turns(loop, sizes, out) if sizes else loop)
        return
    if sizes or is_kept:  # the passes store their values, and a second loop combines those
        extents = tuple([bind(out, "passes", x) for x in without_wrapping(loop).extents])
        values = ir.Var("values", Array(loop.var.type, len(extents)), span=loop.span)  # type: ignore[arg-type]
        out.append(_allocation(values, [cast(LONG, extent) for extent in extents]))
        store = ir.Assign(element(values, *map(ref, loop.indices)), loop.value, loop.span)
        storing = ir.Pfor(loop.indices, extents, (*loop.body, store), loop.span)
        out.append(storing if is_kept else _in_turns(storing, sizes, out))
        indices = tuple([replace(index) for index in loop.indices])
        value = element(values, *map(ref, indices))
        loop = replace(loop, indices=indices, extents=extents, body=(), value=value)
    out.append(loop)


def _combined(name: str, values: list[ir.Expr]) -> ir.Expr:
    return reduce(partial(op, name), values)


def _in_turns(loop: ir.Pfor, sizes: _Sizes, out: list[ir.Stmt]) -> ir.Pfor:
    """A group of threads takes a run of the last index at each turn."""
    counts = without_wrapping(loop).extents
    *outer, last = [bind(out, "passes", op("max", cast(LONG, x), 0)) for x in counts]
    size = _bytes_of_a_pass(sizes, out)
    cores = op("/", ref(GROUPS), GROUPS_A_CORE)
    are_lanes_full = all_of(
        op(">=", last, _LANES // 2), op(">", _combined("*", [last, *outer]), op("*", cores, _LANES))
    )
    is_wide = all_of(are_lanes_full, op("<=", size, most_bytes_side_by_side(loop, sizes)))
    is_wide = bind(out, "is-wide", any_of(is_wide, negation(ref(ON_HOST))))
    lanes = bind(out, "lanes", select(is_wide, long(_LANES), long(1)))
    runs = bind(out, "runs", _ceiling(last, lanes))
    turns = bind(out, "turns", _combined("*", [runs, *outer]))
    group, lane, turn = (ir.Var(name, LONG) for name in ("group", "lane", "turn"))
    groups = bind(out, "groups", _groups(turns, op("*", size, lanes), cores))
    # A group of one lane takes neighbouring passes, which may share lines of the cache.
    share = bind(out, "share", select(is_wide, long(1), _ceiling(turns, op("max", groups, 1))))
    stride = bind(out, "stride", select(is_wide, groups, long(1)))
    reach = bind(out, "reach", select(is_wide, turns, share))
    arrays = {}
    for var, extents in sizes.items():
        assert isinstance(var.type, Array)
        arrays[var] = replace(var, type=Array(var.type.element, var.type.rank + 2))
        out.append(_allocation(arrays[var], [groups, *extents, lanes]))

    def own(access: ir.Index) -> ir.Expr:
        indices = ref(group), *access.indices, ref(lane)
        return replace(access, base=ref(arrays[array_of(access)]), indices=indices)

    start: list[ir.Stmt] = []
    number: ir.Expr = ref(turn)
    digits: list[ir.Expr] = []
    for extent in [*outer, runs][:0:-1]:
        digits.insert(0, op("rem", number, extent))
        number = bind(start, "outer", op("/", number, extent))
    *positions, run = number, *digits
    along = bind(start, "position", op("+", op("*", run, lanes), ref(lane)))
    pairs = zip(loop.indices, (*positions, along), strict=True)
    indices = [ir.Let(index, cast(index.type, value)) for index, value in pairs]
    one = ir.If(op("<", along, last), (*indices, *_moved(loop.body, sizes, own)))
    first, step = op("*", ref(group), share), ir.Assign(ref(turn), op("+", ref(turn), stride))
    is_left = op("<", ref(turn), op("min", op("+", first, reach), turns))
    body = ir.Let(turn, first), ir.Loop(is_left, (*start, one), (step,))
    return ir.Pfor((group, lane), (groups, lanes), body, loop.span)


def _ceiling(dividend: ir.Expr, divisor: ir.Expr) -> ir.Expr:
    return op("/", op("+", dividend, op("-", divisor, 1)), divisor)


def _bytes_of_a_pass(sizes: _Sizes, out: list[ir.Stmt]) -> ir.Expr:
    """Also puts a variable in place of each extent."""
    total = []
    for var, extents in sizes.items():
        assert isinstance(var.type, Array)
        extents[:] = [bind(out, "extent", op("max", extent, 1)) for extent in extents]
        total.append(_combined("*", [long(var.type.element.size), *extents]))
    return bind(out, "bytes", _combined("+", total))


def _groups(turns: ir.Expr, size: ir.Expr, cores: ir.Expr) -> ir.Expr:
    """How many groups there are, if each needs `size` bytes."""

    def within(budget: int) -> ir.Expr:
        return op("max", op("/", long(budget), op("max", size, 1)), 1)

    cached = select(ref(ON_HOST), op("*", cores, within(_BUDGET_A_CORE)), turns)
    return _combined("min", [turns, ref(GROUPS), within(_BUDGET), cached])
