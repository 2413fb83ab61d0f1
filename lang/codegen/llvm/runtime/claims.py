"""The function by which a worker claims its next blocks.

A worker starts on its own share of the grid, whose data its cache may still hold, and then helps
with the others. The launching thread goes in order, so a block may wait for an earlier.
"""

from __future__ import annotations

from enum import IntEnum

from clcuda.lang.codegen.llvm.builder import Builder, Module, Reg, i64
from clcuda.lang.codegen.llvm.runtime.abi import LINE_WORDS, MAX_SHARES, WORD, Frame, Job
from clcuda.lang.codegen.llvm.runtime.support import FRAME

_CHUNKS_A_THREAD = 32
_CLAIMS_OF_THE_REST = 4  # a claim takes this part of what is left of a share
_STATE, _LEAST, _WIDTH = Reg("ptr", 0, "%state"), Reg("i64", 0, "%least"), Reg("i64", 0, "%width")


class State(IntEnum):
    """What a worker keeps from one claim to the next. It starts with `CHUNK` at zero."""

    CHUNK = 0  # a claim is a multiple of so many blocks
    SHARE_SIZE = 1
    DIVISOR = 2  # of what is left of a share, to give a claim's chunks
    SHARE = 3
    FIRST = 4  # block of the last claim
    SIZE = 5


def define_claim(module: Module) -> str:
    """It gives the end of the claim, or zero. A chunk has `least` blocks, if all threads get some.

    It runs seldom, and optimising it would take a good part of a small kernel's first call.
    """
    if "claim" not in module.parts:
        b = Builder(module)
        job = b.word(FRAME, Frame.JOB, "ptr")
        blocks, threads = b.word(job, Job.BLOCKS), b.word(job, Job.THREADS)
        shares = b.intrinsic("umin", threads, MAX_SHARES)
        with b.when(b.compare("eq", b.word(_STATE, State.CHUNK), 0)):
            _start(b, blocks, threads, shares)
        _take(b, job, blocks, shares)
        params = f"{FRAME}, {_STATE}, {_LEAST}, {_WIDTH}"
        b.finish("claim", f"internal i64 @claim({params}) noinline nounwind optnone")
    return "claim"


def _start(b: Builder, blocks: Reg, threads: Reg, shares: Reg) -> None:
    chunk = b.op("udiv", blocks, b.op("mul", threads, _CHUNKS_A_THREAD))
    chunk = b.intrinsic("umax", chunk, b.intrinsic("umin", _part(b, blocks, threads), _LEAST))
    part_row = b.op("urem", chunk, _WIDTH)
    chunk = b.select(b.compare("ult", part_row, chunk), b.op("sub", chunk, part_row), chunk)
    claims = b.op("mul", _part(b, threads, shares), _CLAIMS_OF_THE_REST)
    b.set_word(_STATE, State.CHUNK, chunk)
    size = b.op("mul", _part(b, _part(b, blocks, chunk), shares), chunk)
    b.set_word(_STATE, State.SHARE_SIZE, size)
    b.set_word(_STATE, State.DIVISOR, b.op("mul", claims, chunk))
    b.set_word(_STATE, State.SHARE, b.op("urem", b.word(FRAME, Frame.ROLE), shares))


def _take(b: Builder, job: Reg, blocks: Reg, shares: Reg) -> None:
    size, claimed = b.word(_STATE, State.SHARE_SIZE), b.offset(job, WORD * Job.CLAIMED)
    b.begin(again := b.label("again"))
    stop, taken = (b.load_atomic(size, at) for at in (b.offset(job, WORD * Job.STOP), claimed))
    with b.when(b.op("or", b.compare("uge", taken, blocks), b.compare("ne", stop, 0))):
        b.end(f"ret {i64(0)}")
    share = b.word(_STATE, State.SHARE)
    counter = b.offset(job, b.op("add", b.op("mul", share, LINE_WORDS), Job.SHARES), "i64")
    # Large claims first and small ones last, since each passes a cache line between the cores.
    left = b.intrinsic("usub.sat", size, b.load_atomic(size, counter))
    chunks = b.intrinsic("umax", b.op("udiv", left, b.word(_STATE, State.DIVISOR)), 1)
    amount = b.op("mul", chunks, b.word(_STATE, State.CHUNK))
    within = b.atomic("add", counter, amount)
    first = b.op("add", b.op("mul", share, size), within)
    with b.when(b.op("or", b.compare("uge", within, size), b.compare("uge", first, blocks))):
        b.set_word(_STATE, State.SHARE, b.op("urem", b.op("add", share, 1), shares))
        b.jump(again)
    amount = b.intrinsic("umin", amount, b.op("sub", size, within))
    end = b.intrinsic("umin", b.op("add", first, amount), blocks)
    b.atomic("add", claimed, b.op("sub", end, first))
    b.set_word(_STATE, State.FIRST, first)
    b.end(f"ret {end}")


def _part(b: Builder, whole: Reg, parts: Reg) -> Reg:
    """The quotient, rounded up."""
    return b.op("add", b.op("udiv", b.op("sub", whole, 1), parts), 1)
