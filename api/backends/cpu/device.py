"""The CPU as a device. LLVM is loaded when the first kernel is compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clcuda.api.devices.interface import Device, Executable, Options

if TYPE_CHECKING:
    from clcuda.api.errors import Triple
    from clcuda.lang.ir import nodes as ir


class CpuDevice(Device):
    name = "cpu"
    is_host = True

    def compile(self, program: ir.Program, options: Options) -> Executable:
        from clcuda.api.backends.cpu.executable import CpuExecutable

        return CpuExecutable(program, options)

    def synchronize(self) -> None:
        """A launch has finished when it returns, so there is nothing to wait for."""


def llvm_text(program: ir.Program, block: Triple, options: Options | None = None) -> str:
    """The module that this processor would get, before LLVM optimises it."""
    from clcuda.api.backends.cpu import jit
    from clcuda.lang.codegen.llvm.pipeline import emit

    options = options or Options()
    return emit(program, jit.host(), block, options.dense, options.fast_math).text
