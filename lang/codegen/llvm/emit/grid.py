"""The kernel's entry point, and its loops over the blocks that a worker claims."""

from __future__ import annotations

from collections.abc import Iterator

from clcuda.lang.codegen.llvm.builder import NULL, Builder, Reg, i32, i64
from clcuda.lang.codegen.llvm.emit.context import STOP, Context
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.runtime import claims
from clcuda.lang.codegen.llvm.runtime.abi import (
    ENTRY,
    FIRST_FUEL,
    Fault,
    Frame,
    Job,
    Request,
    Stop,
)
from clcuda.lang.codegen.llvm.runtime.support import FRAME, stop_job
from clcuda.lang.codegen.llvm.target import CACHE_LINE

_JOB, _ROLE = Reg("ptr", 0, "%job"), Reg("i64", 0, "%role")


def define_entry(unit: Unit, run: str) -> None:
    """Makes the worker's frame and scratch memory, which is zeroed so that no read is undefined."""
    b = Builder(unit.module)
    frame = b.slot(i64(0), Frame.SIZE)
    for position, value in ((Frame.JOB, _JOB), (Frame.ROLE, _ROLE), (Frame.FUEL, i64(FIRST_FUEL))):
        b.set_word(frame, position, value)
    for cleared in (Frame.STOPPED, Fault.GANG, Fault.ROW, Fault.REGION):
        b.set_word(frame, cleared, i64(0))
    memory = scratch = NULL
    if unit.scratch_bytes or unit.launch_shared:
        shared = b.word(b.word(_JOB, Job.REQUEST, "ptr"), Request.SHARED_BYTES)
        memory = b.call(
            "calloc", frame, b.op("add", shared, unit.scratch_bytes + CACHE_LINE), i64(1)
        )
        address = b.convert("ptrtoint", memory, "i64")
        with b.when(b.compare("eq", address, 0), likely=False):
            stop_job(b, _JOB, Stop.OUT_OF_MEMORY)
            b.end("ret void")
        scratch = b.offset(memory, b.op("and", b.op("sub", i64(0), address), CACHE_LINE - 1))
    b.call(run, None, frame, scratch, b.offset(scratch, unit.scratch_bytes), declare=False)
    if memory is not NULL:
        b.call("free", None, memory)
    b.end("ret void")
    b.finish(ENTRY, f"void @{ENTRY}({_JOB}, {_ROLE}) nounwind")


def _claim(cx: Context) -> tuple[str, Reg, Reg]:
    """Claims a chunk of blocks, or leaves. Gives the label that claims the next, and the range."""
    b, width, least = cx.b, cx.request_word(Request.GRID), i64(1)
    if cx.layout.fused:
        least = i64(cx.layout.fused_blocks if cx.unit.has_barriers else cx.layout.lanes)
        if cx.unit.has_interior:  # which is found once a row
            least = b.intrinsic("umax", least, b.intrinsic("umin", width, cx.layout.fused_blocks))
    state = b.slot(i64(0), claims.State.SIZE)
    b.set_word(state, claims.State.CHUNK, i64(0))
    b.begin(claim := b.label("claim"))
    end = b.call(claims.define_claim(b.module), i64(0), FRAME, state, least, width, declare=False)
    b.jump_unless(b.compare("ne", end, 0), STOP)
    return claim, b.word(state, claims.State.FIRST), end


def each_run(cx: Context) -> Iterator[tuple[Reg, Reg]]:
    """Gives the range of block-idx-x of each claimed run of blocks in one row of the grid."""
    b = cx.b
    width, height = cx.request_word(Request.GRID), cx.request_word(Request.GRID + 1)
    position = b.slot(i64(0))
    claim, first, end = _claim(cx)
    b.store(first, position)
    b.begin(row := b.label("row"))
    first = b.load(first, position)
    x, rest = b.op("urem", first, width), b.op("udiv", first, width)
    count = b.intrinsic("umin", b.op("sub", end, first), b.op("sub", width, x))
    if cx.layout.fused:
        count = b.intrinsic("umin", count, cx.layout.fused_blocks)
    for axis, opcode in ((1, "urem"), (2, "udiv")):
        _enter(cx, axis, b.resize(b.op(opcode, rest, height), "i32"))
    yield b.resize(x, "i32"), b.resize(b.op("add", x, count), "i32")
    b.store(following := b.op("add", first, count), position)
    b.branch(b.compare("ult", following, end), row, claim)


def _enter(cx: Context, axis: int, index: Reg) -> None:
    cx.block_index[axis] = index
    cx.b.set_word(FRAME, Fault.BLOCK + axis, index)


def each_block(cx: Context, run: tuple[Reg, Reg], size: int, gangs: int) -> Iterator[None]:
    """Loops over a run's blocks; in a fused layout, over the rows of the one that they make."""
    b, layout = cx.b, cx.layout
    if layout.fused and layout.block:
        _enter(cx, 0, run[0])
        cx.fused_width = b.op("mul", b.op("sub", run[1], run[0]), layout.block[0])
        with b.count(i32(0), layout.block[1] * layout.block[2]) as cx.row:
            b.set_word(FRAME, Fault.ROW, cx.row)
            cx.burn(b.op("mul", b.resize(cx.gang_count(), "i64"), size))
            yield
        return
    with b.count(*run) as x:
        _enter(cx, 0, x)
        cx.burn(size * gangs)
        yield


def each_gang(cx: Context, run: tuple[Reg, Reg], size: int, by_rows: bool) -> Iterator[None]:
    """Loops over the gangs of a run of blocks that need not keep step.

    With `by_rows`, one row of threads is done in every block before the next row starts, so that
    two-dimensional blocks stream through memory.
    """
    b, layout = cx.b, cx.layout
    group = layout.max_gangs
    if by_rows and layout.block and not (layout.linear or layout.fused):
        segments = layout.row_segments(layout.block)
        if segments % layout.segments == 0 or layout.segments % segments == 0:
            group = max(segments // layout.segments, 1)
    with b.count(i32(0), layout.max_gangs // group) as row:
        for _ in each_block(cx, run, size, min(group, 1024 // layout.lanes)):
            with b.count(i32(0), group if group < layout.max_gangs else cx.gang_count()) as gang:
                cx.enter_gang(b.op("add", b.op("mul", row, group), gang))
                yield


def under_threads(cx: Context, size: int) -> Iterator[None]:
    """Gives turns to write a gang's code with only the lanes that hold a thread switched on."""
    b, layout = cx.b, cx.layout
    if not layout.ragged or not cx.may_duplicate(size):
        with cx.under(cx.threads()):
            yield
        return
    if layout.fused:
        end = b.op("mul", b.op("add", cx.gang, 1), layout.lanes)
        whole = b.compare("ule", end, cx.fused_width)
    else:
        whole = b.all(cx.threads() or cx.active)
    for full in b.either(whole):
        with cx.under(None if full else cx.threads()), cx.as_fallback(not full):
            yield
