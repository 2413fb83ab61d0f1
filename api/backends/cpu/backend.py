"""The CPU as a device. LLVM is loaded when the first kernel is compiled."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from clcuda.api.backends.cpu import threads
from clcuda.api.devices.host import HostDevice
from clcuda.api.devices.interface import Adapter, Backend, Device, Executable, Options, Unit
from clcuda.api.errors import Triple
from clcuda.lang import errors
from clcuda.lang.ir import nodes as ir
from clcuda.lang.limits import VectorUnit
from clcuda.lang.source import Span


class CpuDevice(HostDevice):
    prepares_launches = True

    @property
    def compute_units(self) -> int:
        return threads.thread_count()

    @property
    def vector_unit(self) -> VectorUnit | None:
        from clcuda.api.backends.cpu import jit

        return jit.host().vector_unit

    def compile(self, program: ir.Program, options: Options) -> Executable:
        from clcuda.api.backends.cpu.executable import CpuExecutable

        return CpuExecutable(program, options)

    def source(self, program: ir.Program, options: Options, block: Triple) -> str:
        """The module that this processor gets, before LLVM optimises it."""
        from clcuda.api.backends.cpu.compiled import emit_for_host

        return emit_for_host(program, options, block).text

    def reconfigure(self) -> None:
        for update in threads.on_change:
            update()


class CpuBackend(Backend):
    def open(self, detail: str) -> Device | None:
        return None if detail else CpuDevice("cpu")

    def adapters(self) -> list[Adapter]:
        return [Adapter("cpu", False, False, self.features)]

    def describe(self) -> Iterator[tuple[str, str]]:
        try:
            from llvmlite import binding
        except (ImportError, OSError) as error:
            yield "cpu", f"unusable: {error}"
            return
        llvm = ".".join(map(str, binding.llvm_version_info))
        chosen = os.environ.get("CLCUDA_NUM_THREADS")
        cores = f"{threads.core_count()} cores" + (
            f", CLCUDA_NUM_THREADS={chosen}" if chosen else ""
        )
        yield "cpu", f"{binding.get_host_cpu_name()}, {cores}, LLVM {llvm}"

    def explain(self, units: Sequence[Unit]) -> list[str]:
        from clcuda.api.backends.cpu.compiled import emit_for_host

        lines = []
        notes: dict[tuple[str, str], Span] = {}
        for unit in units:
            emitted = emit_for_host(*unit)
            lines.append(f"  blocks of {unit.block} run {emitted.layout}")
            notes |= {(str(span), note): span for span, note in emitted.notes if span.is_users}
        ordered = sorted(notes.items(), key=lambda item: (item[1].source.name, item[1].start))
        lines += [errors.describe(note, span) for (_, note), span in ordered]
        return lines if notes else [*lines, "  no line stands out"]


BACKEND = CpuBackend()
