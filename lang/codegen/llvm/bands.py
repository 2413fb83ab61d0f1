"""The LLVM text of a kernel that runs several others in bands: some blocks of each in turn.

What one leaves in a core's cache is then still there for the next. Its own grid has a block for
each band, and its arguments are a count, then that many stages.
"""

from __future__ import annotations

from enum import IntEnum

from clcuda.lang.codegen.llvm.abi import ENTRY, WORD, Fault, Job, Request
from clcuda.lang.codegen.llvm.builder import Builder, Module, Reg, constant, i32, i64
from clcuda.lang.codegen.llvm.support import stop_job
from clcuda.lang.codegen.llvm.target import Target


class StageField(IntEnum):
    REQUEST = 0
    BLOCKS = 1
    BLOCKS_A_BAND = 2  # the last band takes all that are left
    SIZE = 3


_JOB, _ROLE = Reg("ptr", 0, "%job"), Reg("i64", 0, "%role")
_OUTER = Job.SIZE  # after a stage's job: the job that it is a part of


def bands_text(target: Target) -> str:
    module = Module()
    _define_entry(Builder(module))
    b = Builder(module)
    b.end(f"ret {_poll(b, b.word(_JOB, _OUTER, 'ptr'))}")
    b.finish("poll", f"internal i64 @poll_outer({_JOB}, {_ROLE}) nounwind")
    return module.text(target.triple)


def _poll(b: Builder, job: Reg) -> Reg:
    return b.call(b.word(job, Job.POLL, "ptr"), i64(0), job, _ROLE)


def _define_entry(b: Builder) -> None:
    part, bands = b.slot(i64(0), _OUTER + 1), b.word(_JOB, Job.BLOCKS)
    b.set_word(part, Job.THREADS, i64(1))
    b.set_word(part, Job.POLL, Reg("ptr", 0, "@poll_outer"))
    b.set_word(part, Job.PRINT, b.word(_JOB, Job.PRINT))
    b.set_word(part, Job.STOP, i64(0))
    b.set_word(part, _OUTER, _JOB)
    arguments = b.offset(b.word(_JOB, Job.REQUEST, "ptr"), WORD * Request.ARGUMENTS)
    b.begin(claim := b.label("claim"))
    b.jump_unless(b.compare("ne", _poll(b, _JOB), 0), done := b.label("done"))
    band = b.value("i64", 0, f"atomicrmw add {b.offset(_JOB, WORD * Job.CLAIMED)}, i64 1 monotonic")
    b.jump_unless(b.compare("ult", band, bands), done)
    is_last = b.compare("eq", b.op("add", band, 1), bands)
    with b.count(i32(0), b.resize(b.word(arguments, 0), "i32")) as number:
        stage = b.offset(b.offset(arguments, WORD), number, f"[{StageField.SIZE:d} x i64]")
        blocks, step = b.word(stage, StageField.BLOCKS), b.word(stage, StageField.BLOCKS_A_BAND)
        first = b.op("mul", band, step)
        end = b.select(is_last, blocks, b.intrinsic("umin", b.op("add", first, step), blocks))
        with b.when(b.compare("ult", first, end)):
            _run(b, part, b.word(stage, StageField.REQUEST, "ptr"), first, end)
        with b.when(b.compare("ne", stop := b.word(part, Job.STOP), 0)):
            with b.when(stop_job(b, _JOB, stop)):
                records = (b.offset(job, WORD * Job.FAULT) for job in (_JOB, part))
                size = i64(WORD * Fault.SIZE)
                b.call("llvm.memcpy.p0.p0.i64", None, *records, size, constant("i1", 0))
            b.jump(done)
    b.jump(claim)
    b.begin(done)
    b.end("ret void")
    b.finish(ENTRY, f"void @{ENTRY}({_JOB}, {_ROLE}) nounwind")


def _run(b: Builder, job: Reg, request: Reg, first: Reg, end: Reg) -> None:
    """To the kernel this is a job for one thread, of which `first` blocks are taken already."""
    fields = {Job.REQUEST: request, Job.BLOCKS: end, Job.CLAIMED: first, Job.SHARES: first}
    for position, value in fields.items():
        b.set_word(job, position, value)
    b.call(b.word(request, Request.ENTRY, "ptr"), None, job, _ROLE)
