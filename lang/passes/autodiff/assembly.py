"""Makes a whole program of derived statements: its parameters, its storage and its start."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.effects import accesses
from clcuda.lang.analysis.variables import variables_declared, variables_used
from clcuda.lang.analysis.verify import checked
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, coordinate, op, ref, rewrite, zero
from clcuda.lang.ir.types import INT, LONG, FixedArray
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.from_ssa import sync
from clcuda.lang.passes.autodiff.signature import Signature, Slot
from clcuda.lang.passes.autodiff.simplify import simplified
from clcuda.lang.passes.schedule.outline import program_of


class Derived(NamedTuple):
    """A program, and what to pass for each parameter.

    One that runs `in_parts` takes a grid of one axis: any run of the launch's blocks.
    """

    program: ir.Program
    slots: tuple[Slot, ...]
    written: frozenset[Slot]
    in_parts: bool


def assemble(
    source: ir.Program,
    kind: str,
    body: ir.Body,
    names: Signature,
    storage: Mapping[ir.Var, ir.Var],
    shadows: Mapping[ir.Var, ir.Var],
) -> Derived:
    """`storage` maps each variable of `source` that is in memory to its root."""
    used, start = variables_used(body), list[ir.Stmt]()
    globals_ = {item.var for item in source.globals}
    declared = variables_declared(body) | globals_ | {names.thread, names.thread_in_part}
    for var in used:
        if var not in declared and var not in names.slots:
            if ssa.is_argument(var):
                raise CompilerBug(f"the {kind} of {source.entry.name} reads {var.name}")
            start.append(ir.Let(var, None, var.span))
    shared = [var for var in shadows.values() if var.space == "shared" and var in used]
    for var in shared:
        start += _zeroing(var, names)
    start += [sync()] if shared else []
    if names.thread in used:
        start.append(ir.Let(names.thread, _thread_number()))
    body = (*start, *body)
    if in_parts := names.thread_in_part in used:
        body = (ir.Let(names.thread_in_part, _thread_number(1)), *_in_parts(body, names))
    params = tuple([var for var in variables_used(body) if var in names.slots])
    declarations = _declarations(source.entry, storage, shadows, params)
    entry = replace(
        source.entry,
        name=source.entry.name + (f"%{kind}" if kind != "recording" else ""),
        params=params,
        body=simplified(body),
        declarations=declarations,
    )
    program = checked(program_of(entry, source), f"making the {kind}")
    written = frozenset(names.slots[var] for var in accesses(program).written if var in params)
    return Derived(program, tuple([names.slots[var] for var in params]), written, in_parts)


def _number(position: ir.Register, size: ir.Register, axes: int, type_: Any) -> ir.Expr:
    number = coordinate(position, axes - 1, type_)
    for axis in reversed(range(axes - 1)):
        rows = op("*", number, coordinate(size, axis, type_))
        number = op("+", rows, coordinate(position, axis, type_))
    return number


def _block_size() -> ir.Expr:
    x, y, z = (coordinate("block-dim", axis) for axis in range(3))
    return op("*", op("*", x, y), z)


def _thread_number(axes: int = 3) -> ir.Expr:
    first = op("*", _number("block-idx", "grid-dim", axes, LONG), cast(LONG, _block_size()))
    return op("+", first, cast(LONG, _number("thread-idx", "block-dim", 3, INT)))


def _in_parts(body: ir.Body, names: Signature) -> ir.Body:
    start: list[ir.Stmt] = []
    first = ref(names.parameter("first-block", None, LONG))
    rest = op("+", first, coordinate("block-idx", 0, LONG))
    registers: dict[tuple[str, int], ir.Expr] = {}
    for axis in range(3):
        size = registers["grid-dim", axis] = ref(names.parameter("grid", axis, INT))
        position = cast(INT, op("rem", rest, cast(LONG, size)))
        # Taking the maximum shows back ends that the index is not negative, as the real one is.
        registers["block-idx", axis] = bind(start, "block", op("max", position, 0))
        rest = op("/", rest, cast(LONG, size))

    def moved(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.Coordinate):
            return registers.get((node.register, node.axis), node)
        return node

    return *start, *rewrite(body, moved)


def _zeroing(var: ir.Var, names: Signature) -> ir.Body:
    """The block's threads zero a shared variable together."""
    index, element = ir.Var("i", INT), ssa.element_of(var)
    place: ir.Expr = ref(var)
    count: ir.Expr = ssa.ONE
    if isinstance(var.type, FixedArray):
        shape = var.type.shape
        digits = [
            op("rem", op("/", ref(index), prod(shape[axis + 1 :])), extent)
            for axis, extent in enumerate(shape)
        ]
        place = ir.Index(element, place, tuple(digits) if len(shape) > 1 else (ref(index),))
        count = ir.Const(INT, prod(shape))
        if not shape:
            count = op("/", ref(names.parameter("shared-bytes", None, INT)), element.size)
    step = ir.Assign(ref(index), op("+", ref(index), _block_size()))
    loop = ir.Loop(op("<", ref(index), count), (ir.Assign(place, zero(element)),), (step,))
    return ir.Let(index, _number("thread-idx", "block-dim", 3, INT)), loop


def _declarations(
    entry: ir.Function,
    storage: Mapping[ir.Var, ir.Var],
    shadows: Mapping[ir.Var, ir.Var],
    params: tuple[ir.Var, ...],
) -> dict[str, tuple[Any, ...]]:
    heads = "fast-math", "tf32", "launch-bounds", ir.UNCHECKED
    kept = {k: v for k, v in entry.declarations.items() if k in heads}
    if shadows:  # which no other launch uses meanwhile
        kept[ir.SOLE_ATOMICS] = ()
    allowed = entry.declarations.get("allow-races", ())
    roots = [root for var, root in storage.items() if var in allowed or var.name in allowed]
    racing = [*roots, *(shadows[root] for root in roots if root in shadows)]
    items = [
        v.name if v.space == "shared" else v for v in racing if v in params or v.space == "shared"
    ]
    return kept | ({"allow-races": tuple(items)} if items else {})
