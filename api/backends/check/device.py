"""The check device. LLVM is loaded when the first kernel is compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clcuda.api.backends.check import unwritten
from clcuda.api.devices.interface import Device, Executable, Options, View

if TYPE_CHECKING:
    from clcuda.api.memory.coherence import Coherent
    from clcuda.lang.ir import nodes as ir


class CheckDevice(Device):
    """With `nan`, an operation that makes a NaN is a fault too."""

    is_host = True
    checks = True

    def __init__(self, nan: bool = False) -> None:
        self.name = "check:nan" if nan else "check"
        self._nan = nan

    def compile(self, program: ir.Program, options: Options) -> Executable:
        from clcuda.api.backends.check.executable import CheckExecutable

        return CheckExecutable(program, options, self._nan)

    def synchronize(self) -> None:
        """A launch has finished when it returns, so there is nothing to wait for."""

    def watch_unwritten(self, block: Coherent, view: View) -> None:
        unwritten.watch(block, view.address)
