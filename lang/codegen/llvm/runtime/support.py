"""The cold helper functions that a compiled kernel calls."""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Builder, Module, Reg, constant, i32, i64
from clcuda.lang.codegen.llvm.runtime.abi import WORD, Fault, Frame, Job, Stop
from clcuda.lang.codegen.llvm.target import Target

FRAME = Reg("ptr", 0, "%frame")
_SITE, _LANE, _BITS = Reg("i32", 0, "%site"), Reg("i32", 0, "%lane"), Reg("i64", 0, "%bits")
_INDEX, _LENGTH, _STRIDE = (Reg("i64", 0, name) for name in ("%index", "%length", "%stride"))
_COLD = "cold noinline nounwind optnone"


def stop_job(b: Builder, job: Reg, reason: Stop) -> Reg:
    """Stop the job; the result says whether this was the first reason."""
    field = b.offset(job, WORD * Job.STOP)
    pair = b.value("pair", 0, f"cmpxchg {field}, i64 0, {i64(reason)} monotonic monotonic")
    return b.value("i1", 0, f"extractvalue {{i64, i1}} {pair.name}, 1")


def define_fault(module: Module) -> str:
    if "fault" not in module.parts:
        b = Builder(module)
        facts = {Fault.SITE: _SITE, Fault.LANE: _LANE, Fault.INDEX: _INDEX, Fault.LENGTH: _LENGTH}
        for position, fact in facts.items():
            b.set_word(FRAME, position, fact)
        b.set_word(FRAME, Frame.STOPPED, i64(1))
        job = b.word(FRAME, Frame.JOB, "ptr")
        with b.when(stop_job(b, job, Stop.FAULTED)):
            record, size = b.offset(job, WORD * Job.FAULT), i64(WORD * Fault.SIZE)
            b.call("llvm.memcpy.p0.p0.i64", None, record, FRAME, size, constant("i1", 0))
        b.end("ret void")
        b.finish(
            "fault", f"internal void @fault({FRAME}, {_SITE}, {_LANE}, {_INDEX}, {_LENGTH}) {_COLD}"
        )
    return "fault"


def define_strided_fault(module: Module) -> str:
    """Reports the first bad lane of a segment that has one. `bits` are the segment's lanes."""
    if "strided_fault" not in module.parts:
        b = Builder(module)
        fault = define_fault(module)
        with b.count(i32(0), _BITS.bits) as step:
            index = b.op("add", _INDEX, b.op("mul", b.resize(step, "i64"), _STRIDE))
            active = b.resize(b.op("lshr", _BITS, b.resize(step, "i64")), "i1")
            limit = b.intrinsic("umin", _LENGTH, Reg("i64", 0, "%limit"))
            with b.when(b.op("and", active, b.compare("uge", index, limit))):
                lane = b.op("add", _LANE, step)
                b.call(fault, None, FRAME, _SITE, lane, index, _LENGTH, declare=False)
                b.end("ret void")
        b.call(fault, None, FRAME, _SITE, _LANE, _INDEX, _LENGTH, declare=False)
        b.end("ret void")
        params = f"{FRAME}, {_SITE}, {_LANE}, {_BITS}, {_INDEX}, {_STRIDE}, {_LENGTH}, i64 %limit"
        b.finish("strided_fault", f"internal void @strided_fault({params}) {_COLD}")
    return "strided_fault"


def call_refuel(b: Builder, target: Target) -> Reg:
    """Where it can, the callee saves all the registers, so that the loop round it spills none."""
    convention = "" if "windows" in target.triple else "preserve_mostcc "
    _define_refuel(b.module, convention)
    return b.value("i64", 0, f"call {convention}i64 @refuel({FRAME})")


def _define_refuel(module: Module, convention: str) -> None:
    if "refuel" not in module.parts:
        b = Builder(module)
        job = b.word(FRAME, Frame.JOB, "ptr")
        fuel = b.call(b.word(job, Job.POLL, "ptr"), i64(0), job, b.word(FRAME, Frame.ROLE))
        b.set_word(FRAME, Frame.STOPPED, b.compare("eq", fuel, 0))
        b.end(f"ret {fuel}")
        b.finish("refuel", f"internal {convention}i64 @refuel({FRAME}) {_COLD}")
