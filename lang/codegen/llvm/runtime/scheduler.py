"""The LLVM text of the small native scheduler that shares a launch among a pool of threads.

The caller starts alone. When its first fuel runs out it offers the job to the workers, so a short
launch never pays for waking them. One launch at a time has the workers; others run on their own
thread until it ends. A worker spins briefly after a job, then sleeps on a lock.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum

from clcuda.lang.codegen.llvm.builder import Builder, Module, Reg, i32, i64
from clcuda.lang.codegen.llvm.runtime.abi import LINE_WORDS, WORD, Fault, Job, Request, Stop
from clcuda.lang.codegen.llvm.runtime.support import stop_job
from clcuda.lang.codegen.llvm.target import Target

_FUEL = 1 << 22  # about a millisecond
_POLLS_BETWEEN_SIGNALS = 32
_SPINS = 1 << 14  # a third of a millisecond, which bridges the Python between most launches
_SPINS_BEFORE_NAP = 1 << 16


class Pool(IntEnum):
    """Words that the host fills in, then the shared state, then a `Worker` record for each."""

    THREADS = 0
    STARTED = 1
    SERVE = 2  # int64 serve(Service, job *): the host's; nonzero stops the launch
    PRINT = 3
    ACQUIRE = 4  # int acquire(lock *, int wait)
    RELEASE = 5
    IS_STUCK = 6
    OWNER = 8
    JOB = 9
    GENERATION = 10
    BUSY = 16
    WORKERS = 24


class Worker(IntEnum):
    LOCK = 0
    ASLEEP = 1
    ROLE = 2
    SIZE = 8


class Service(IntEnum):
    START_WORKERS = 0
    CHECK_SIGNALS = 1
    NAP = 2
    REPORT = 3


_JOB_POOL, _JOB_POLLS = Job.FAULT + Fault.SIZE, Job.FAULT + Fault.SIZE + 1
_POOL, _JOB, _REQUEST, _WORKER = (
    Reg("ptr", 0, f"%{n}") for n in ("pool", "job", "request", "worker")
)
_ROLE = Reg("i64", 0, "%role")


class _Writer(Builder):
    def read(self, record: Reg, position: int) -> Reg:
        return self.load_atomic(i64(0), self.offset(record, WORD * position), "seq_cst")

    def change(self, opcode: str, record: Reg, position: int, value: Reg) -> Reg:
        return self.atomic(opcode, self.offset(record, WORD * position), value, "seq_cst")

    def is_set(self, value: Reg) -> Reg:
        return self.compare("ne", value, 0)

    def serve(self, pool: Reg, service: Service, job: Reg) -> None:
        stop = self.call(self.word(pool, Pool.SERVE, "ptr"), i64(0), i64(service), job)
        with self.when(self.is_set(stop)):
            stop_job(self, job, Stop.INTERRUPTED)

    def run(self, job: Reg, role: Reg) -> None:
        request = self.word(job, Job.REQUEST, "ptr")
        self.call(self.word(request, Request.ENTRY, "ptr"), None, job, role)

    def spin(self, target: Target, limit: int) -> Iterator[None]:
        """Gives a turn to write a test that is retried `limit` times."""
        with self.count(i32(0), limit):
            yield
            if target.is_arm:
                self.call("llvm.aarch64.hint", None, i32(1))
            elif target.is_x86:
                self.call("llvm.x86.sse2.pause", None)


def scheduler_text(target: Target) -> str:
    module = Module()
    _define_launch(_Writer(module), target)
    _define_poll(_Writer(module))
    _define_worker(_Writer(module), target)
    return module.text(target.triple)


def _define_launch(b: _Writer, target: Target) -> None:
    job = b.value("ptr", 0, f"alloca i64, i32 {Job.SIZE:d}, align 64")
    x, y, z = (b.word(_REQUEST, Request.GRID + axis) for axis in range(3))
    blocks = b.op("mul", b.op("mul", x, y), z)
    fields = {
        Job.REQUEST: _REQUEST,
        Job.BLOCKS: blocks,
        Job.THREADS: b.word(_POOL, Pool.THREADS),
        Job.POLL: Reg("ptr", 0, "@poll_job"),
        Job.PRINT: b.word(_POOL, Pool.PRINT),
        Job.IS_STUCK: b.word(_POOL, Pool.IS_STUCK),
        _JOB_POOL: _POOL,
        **dict.fromkeys((Job.STOP, Job.CLAIMED, Job.OFFERED, _JOB_POLLS), i64(0)),
        **dict.fromkeys(range(Job.SHARES, Job.SIZE, LINE_WORDS), i64(0)),
    }
    for position, value in fields.items():
        b.set_word(job, position, value)
    b.run(job, role=i64(0))
    with b.when(b.is_set(b.word(job, Job.OFFERED))):
        b.change("xchg", _POOL, Pool.JOB, i64(0))
        finished = b.label("finished")
        for _ in b.spin(target, _SPINS_BEFORE_NAP):
            b.jump_unless(b.is_set(b.read(_POOL, Pool.BUSY)), finished)
        b.begin(nap := b.label("nap"))
        b.serve(_POOL, Service.NAP, job)
        b.branch(b.is_set(b.read(_POOL, Pool.BUSY)), nap, finished)
        b.begin(finished)
        b.change("xchg", _POOL, Pool.OWNER, i64(0))
    with b.when(b.is_set(stop := b.read(job, Job.STOP))):
        b.serve(_POOL, Service.REPORT, job)
    b.end(f"ret {stop}")
    b.finish("launch", f"i64 @clcuda_launch({_POOL}, {_REQUEST}) nounwind")


def _define_poll(b: _Writer) -> None:
    pool = b.word(_JOB, _JOB_POOL, "ptr")
    with b.when(b.compare("eq", _ROLE, 0)):
        threads = b.word(pool, Pool.THREADS)
        unclaimed = b.compare("ult", b.read(_JOB, Job.CLAIMED), b.word(_JOB, Job.BLOCKS))
        with b.when(b.op("and", unclaimed, b.compare("ugt", threads, 1))):
            _offer(b, pool, threads)
        b.set_word(_JOB, _JOB_POLLS, polls := b.op("add", b.word(_JOB, _JOB_POLLS), 1))
        with b.when(b.compare("eq", b.op("urem", polls, _POLLS_BETWEEN_SIGNALS), 0)):
            b.serve(pool, Service.CHECK_SIGNALS, _JOB)
    b.end(f"ret {b.select(b.is_set(b.read(_JOB, Job.STOP)), i64(0), _FUEL)}")
    b.finish("poll", f"internal i64 @poll_job({_JOB}, {_ROLE}) nounwind")


def _offer(b: _Writer, pool: Reg, threads: Reg) -> None:
    with (
        b.when(b.compare("eq", b.word(_JOB, Job.OFFERED), 0)),
        b.when(b.compare("eq", b.change("xchg", pool, Pool.OWNER, i64(1)), 0)),
    ):
        b.set_word(_JOB, Job.OFFERED, i64(1))
        b.change("xchg", pool, Pool.JOB, b.convert("ptrtoint", _JOB, "i64"))
        b.change("add", pool, Pool.GENERATION, i64(1))
        with b.when(b.compare("eq", b.word(pool, Pool.STARTED), 0)):
            b.serve(pool, Service.START_WORKERS, _JOB)
    # A worker that fell asleep just too late to be seen is woken at the next poll.
    with b.when(b.is_set(b.word(_JOB, Job.OFFERED))), b.count(i64(1), threads) as number:
        worker = b.offset(pool, b.op("add", b.op("mul", number, Worker.SIZE), Pool.WORKERS), "i64")
        with b.when(b.is_set(b.change("xchg", worker, Worker.ASLEEP, i64(0)))):
            b.call(b.word(pool, Pool.RELEASE, "ptr"), None, b.word(worker, Worker.LOCK, "ptr"))


def _define_worker(b: _Writer, target: Target) -> None:
    b.store(i64(0), seen := b.slot(i64(0)))
    b.begin(idle := b.label("idle"))
    offered = b.label("offered")
    for _ in b.spin(target, _SPINS):
        b.jump_unless(
            b.compare("eq", b.read(_POOL, Pool.GENERATION), b.load(i64(0), seen)), offered
        )
    b.change("xchg", _WORKER, Worker.ASLEEP, i64(1))
    b.call(b.word(_POOL, Pool.ACQUIRE, "ptr"), i32(0), b.word(_WORKER, Worker.LOCK, "ptr"), i32(1))
    b.begin(offered)
    b.store(b.read(_POOL, Pool.GENERATION), seen)
    # Counted as busy first, so that the job cannot end between this read and its use.
    b.change("add", _POOL, Pool.BUSY, i64(1))
    with b.when(b.is_set(job := b.read(_POOL, Pool.JOB))):
        b.run(b.convert("inttoptr", job, "ptr"), role=b.word(_WORKER, Worker.ROLE))
    b.change("sub", _POOL, Pool.BUSY, i64(1))
    b.jump(idle)
    b.finish("worker", f"void @clcuda_worker({_POOL}, {_WORKER}) nounwind")
