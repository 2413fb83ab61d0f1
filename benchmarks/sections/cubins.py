"""Our machine code for sm_90 beside that of hand-written CUDA C. It needs NVRTC, and no GPU.

Ours is declared unchecked. The last column is for a launch whose sizes prove no check needless.
"""

from importlib.util import find_spec

from benchmarks.contenders.grids import load, load_unchecked
from benchmarks.places import KERNELS
from benchmarks.report import Report, Table, Target
from benchmarks.workloads import WORKLOADS
from clcuda.api.backends.cuda import compiler
from tests.standin.cubin import Cubin

ARCH = "sm_90"
BY_HAND = KERNELS / "by_hand.cu"


def measure(options):
    report = Report()
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        return Report(notes=['Skipped: this needs NVRTC, from `pip install ".[cuda]"`.'])
    return compare([WORKLOADS[name] for name in options.workloads], report)


def _facts(loader, workload):
    (facts,) = Cubin(loader(workload.file)[workload.name].cubin(ARCH)).kernels.values()
    return facts


def compare(workloads, report):
    by_hand = Cubin(compiler.cubin(BY_HAND.read_text(), ARCH)).kernels
    table = Table(
        [
            ARCH,
            "Registers",
            "by hand",
            "Local bytes",
            "by hand",
            "Instructions",
            "by hand",
            "with every check",
        ]
    )
    registers, local_bytes, instructions = [], [], []
    for workload in workloads:
        ours, checked = (_facts(loader, workload) for loader in (load_unchecked, load))
        theirs = by_hand[workload.symbol]
        facts = ("registers", "local_bytes", "instructions")
        table.rows.append([workload.name, *(getattr(k, f) for f in facts for k in (ours, theirs))])
        table.rows[-1].append(checked.instructions)
        registers.append(ours.registers - theirs.registers)
        local_bytes.append(ours.local_bytes - theirs.local_bytes)
        instructions.append(ours.instructions / theirs.instructions)
    report.tables.append(table)
    report.targets += [
        Target("Extra registers, at worst", max(registers, default=None), most=2),
        Target("Extra bytes of local memory, at worst", max(local_bytes, default=None), most=0),
        Target("Instructions over by hand, at worst", max(instructions, default=None), most=1.05),
    ]
    return report
