"""An AMD GPU as a device."""

from __future__ import annotations

from clcuda.api.backends.cuda.context import Resource, start_driver
from clcuda.api.backends.cuda.device import DriverDevice
from clcuda.api.backends.hip import compiler
from clcuda.api.backends.hip.features import FEATURES
from clcuda.api.backends.hip.runtime import HipContext, properties, runtime
from clcuda.api.devices.geometry import WIDEST, Limits
from clcuda.api.devices.interface import Feature, Options
from clcuda.lang.codegen.c.cuda import CudaSource
from clcuda.lang.codegen.c.hip import emit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.portable.needs import Abilities, check_needs

_AXIS_THREADS = (1 << 32) - 1


def translate(program: ir.Program, dense: frozenset[int], is_guarded: bool) -> CudaSource:
    with deep_recursion():
        check_needs(program, Abilities("HIP", frozenset(Feature) - FEATURES))
    return emit(program, dense, is_guarded)


class HipDevice(DriverDevice):
    kind = "hip"
    features = FEATURES

    def __init__(self, ordinal: int) -> None:
        start_driver(runtime)
        if ordinal >= (count := runtime.cuDeviceGetCount()):
            raise ValueError(f"there is no device hip:{ordinal}: ROCm offers {count} GPU(s)")
        facts = properties(ordinal)
        self.model, self.arch = facts.model, facts.arch
        shared_bytes = min(facts.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, WIDEST.shared_bytes)
        self.limits = Limits(shared_bytes=shared_bytes, axis_threads=_AXIS_THREADS)
        super().__init__(ordinal, HipContext(ordinal, f"hip:{ordinal}", False), facts.memory)

    def _translate(
        self, program: ir.Program, dense: frozenset[int], is_guarded: bool
    ) -> CudaSource:
        return translate(program, dense, is_guarded)

    def _load(self, text: str, options: Options) -> Resource:
        image = compiler.code_object(text, self.arch, compiler.flags(options))
        handle = self.context.call("cuModuleLoadData", image)
        return Resource(self.context, handle, "cuModuleUnload", wait=True)
