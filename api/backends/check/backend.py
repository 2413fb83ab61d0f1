"""The check device. LLVM is loaded when the first kernel is compiled."""

from __future__ import annotations

from collections.abc import Iterator

from clcuda.api.backends.check import unwritten
from clcuda.api.backends.cpu.backend import CpuDevice
from clcuda.api.devices.interface import Adapter, Backend, Device, Executable, Options, View
from clcuda.api.memory.coherence import Coherent
from clcuda.lang.ir import nodes as ir


class CheckDevice(CpuDevice):
    """The CPU, with checks added to each kernel. On "check:nan", making a NaN is a fault too."""

    checks = True
    prepares_launches = False

    @property
    def vector_unit(self) -> None:
        """Its checks are for threads that are free to run in any order, as the user wrote them."""

    def compile(self, program: ir.Program, options: Options) -> Executable:
        from clcuda.api.backends.check.executable import CheckExecutable

        return CheckExecutable(program, options, nan=self.name != "check")

    def watch_unwritten(self, block: Coherent, view: View) -> bool:
        unwritten.watch(block, view.address)
        return True


class CheckBackend(Backend):
    def open(self, detail: str) -> Device | None:
        names = {"": "check", "nan": "check:nan"}
        return CheckDevice(names[detail]) if detail in names else None

    def adapters(self) -> list[Adapter]:
        return [Adapter("check", False, False, self.features)]

    def describe(self) -> Iterator[tuple[str, str]]:
        yield "check", "the CPU, looking for races and other faults"


BACKEND = CheckBackend()
