"""Products by `mma`, and the asynchronous copies that feed them."""

from __future__ import annotations

from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, all_of, bind, cast, fields, op, select
from clcuda.lang.ir.builtins.tensor_cores import SUMS, WORDS
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import FLOAT, INT, UINT, vector
from clcuda.lang.passes.tiles.gpu.facts import elements, owner_of
from clcuda.lang.passes.tiles.gpu.integers import (
    ZERO,
    as_type,
    number,
    plus,
    times,
    unrolled,
    when,
)
from clcuda.lang.passes.tiles.gpu.layouts import FRAGMENT, LANE_BITS, Bit
from clcuda.lang.passes.tiles.gpu.placement import COLUMN, INNER, ROW
from clcuda.lang.passes.tiles.gpu.shares import Code, Share
from clcuda.lang.passes.tiles.gpu.tiles import Counters, Registers

# The offsets of the four words of a fragment of 16 by 16, in steps of 8 along its side and its
# inner axis. A right operand's make two fragments of 16 by 8.
_QUARTERS = {ROW: [(0, 0), (1, 0), (0, 1), (1, 1)], COLUMN: [(0, 0), (0, 1), (1, 0), (1, 1)]}
_REGISTERS = {ROW: 2, COLUMN: 4}  # that a lane has of 16 sums along each side


def multiply(share: Share, instruction: str, sums: Registers) -> Code:
    """Adds the product to `sums`, each warp taking its squares of 16 by 16 in turn."""
    operands = dict(zip((ROW, COLUMN), (x for _, x in elements(share.update.value)), strict=True))
    squares = {side: share.layout.registers(side) // _REGISTERS[side] for side in operands}
    is_wide = instruction == "%mma-tf32"
    depth = FRAGMENT // (2 if is_wide else 1)

    def one_step(outer: Counters) -> Code:
        out: Code = []
        loaded: dict[int, Registers] = {}
        for side, access in operands.items():
            fetch = (
                _from_registers if share.held(access) else _by_words if is_wide else _by_matrices
            )
            loaded[side] = _fragments(share, access, side, squares[side], fetch, outer[0], out)

        def one_square(at: Counters) -> Code:
            code: Code = []
            words = fields(loaded[COLUMN].at(at))
            for half in 0, 1:
                places = [
                    sums.at(
                        {ROW: _after(at[ROW], 2, h), COLUMN: _after(at[COLUMN], 4, 2 * half + e)}
                    )
                    for h in (0, 1)
                    for e in (0, 1)
                ]
                right = ir.Make(vector(FLOAT if is_wide else UINT, 2), (*words[2 * half :][:2],))
                given = loaded[ROW].at(at), right, ir.Make(SUMS, tuple(places))
                total = bind(code, "sums", op(instruction, *given, span=share.update.span))
                code += map(ir.Assign, places, fields(total))
            return code

        return out + unrolled(squares, one_square)

    return unrolled({0: share.layout.sizes[INNER] // depth}, one_step)


def _after(counter: ir.Expr, step: int, offset: int) -> ir.Expr:
    return plus(times(counter, step), number(offset))


def _fragments(
    share: Share, access: ir.Index, side: int, count: int, fetch: Any, step: ir.Expr, out: Code
) -> Registers:
    """The fragment of an operand for each of the warp's squares along a side."""
    kinds = {_from_registers: vector(access.type, 8), _by_words: SUMS, _by_matrices: WORDS}
    fragments = Registers.new(f"{owner_of(access).name}-fragments", kinds[fetch], {side: count})

    def one(at: Counters) -> Code:
        code: Code = []
        value = bind(code, "fragment", fetch(share, access, side, at[side], step))
        return [*code, ir.Assign(fragments.at(at), value)]

    out += ir.Let(fragments.var, None), *unrolled({side: count}, one)
    return fragments


def _from_registers(share: Share, access: Any, side: int, square: ir.Expr, step: ir.Expr) -> Any:
    held = share.held(access)
    assert held is not None
    parts = (
        held.at({ROW: _after(square, 2, row), INNER: _after(step, 4, 2 * inner + e)})
        for row, inner in _QUARTERS[ROW]
        for e in (0, 1)
    )
    return ir.Make(vector(access.type, 8), tuple(parts))


def _element(share: Share, access: ir.Index, lanes: list[Bit], offsets: Counters) -> ir.Index:
    """The element of a staged tile that `lanes` gives a lane, in its warp's first square."""
    layout = share.layout._replace(threads=(*lanes, *share.layout.threads[LANE_BITS:]))
    found = share.subscripts(access)
    varying = [
        as_type(INT, x.start) if x.axis is None else layout.thread_part(x.axis) for x in found
    ]
    fixed = [ZERO if x.axis is None else offsets[x.axis] for x in found]
    return share.tiles.regions[owner_of(access)].at(varying, fixed)


def _square(share: Share, side: int, square: ir.Expr) -> ir.Expr:
    return share.layout.register_part(side, times(square, _REGISTERS[side]))


def _by_matrices(share: Share, access: ir.Index, side: int, square: ir.Expr, step: ir.Expr) -> Any:
    """Eight lanes point to the rows of each quarter, as the tile lies in memory."""
    major, minor = share.axes_of(access)
    quarters = [(side, 3), (INNER, 3)] if side == ROW else [(INNER, 3), (side, 3)]
    lanes = [(major, 0), (major, 1), (major, 2), *quarters]
    offsets = {side: _square(share, side, square), INNER: times(step, FRAGMENT)}
    name = "%load-matrices" if minor == INNER else "%load-transposed-matrices"
    return op(name, address(_element(share, access, lanes, offsets)))


def _by_words(share: Share, access: ir.Index, side: int, square: ir.Expr, step: ir.Expr) -> Any:
    lanes, first = (
        [(INNER, 0), (INNER, 1), (side, 0), (side, 1), (side, 2)],
        _square(share, side, square),
    )
    offsets = (
        {side: plus(first, number(8 * along)), INNER: _after(step, 8, 4 * inner)}
        for along, inner in _QUARTERS[side]
    )
    return ir.Make(SUMS, tuple(cast(FLOAT, _element(share, access, lanes, x)) for x in offsets))


def copy_async(share: Share) -> Code:
    """Starts to fill a staged tile. What lies past the counts is not read, and becomes zeros."""
    update, size = share.update, size_of(share.update.place.type)
    (major, minor), width = share.axes, share.hardware.packet(size)

    def make(run: list[Counters]) -> Code:
        read: ir.Expr = number(width * size)
        tests = share.inside(share.axes, run[0])
        if share.facts.multiple(update.counts[minor]) < width:
            left = op("-", share.limits[minor], share.layout.register_part(minor, run[0][minor]))
            read = times(op("min", left, width), size)
        places = (address(share.lowered(x, run[0])) for x in (update.place, update.value))
        read = select(all_of(*tests), read, ZERO) if tests else read
        return [ir.Eval(op("%copy-async", *places, read), update.span)]

    def copies() -> Code:
        return when(share.layout.is_owner(), share.by_packets((major, minor), minor, width, make))

    return share.in_strips(share.axes, copies)
