"""Kernels written in CUDA C or PTX."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from clcuda.api.backends.cuda import compiler
from clcuda.api.backends.cuda.device import CudaDevice
from clcuda.api.backends.cuda.executable import CudaExecutable, load
from clcuda.api.devices.geometry import Dimensions, geometry
from clcuda.api.devices.interface import Device, Options
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Launcher
from clcuda.api.launch.prepared import LaunchCache
from clcuda.api.launch.routine import Routine
from clcuda.api.memory.dtypes import element_dtype, type_of
from clcuda.driver_api import CudaError
from clcuda.lang.analysis.effects import Accesses
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import VOID, Pointer, Scalar, Struct

_PTX = re.compile(r"^\s*\.version\s+\d+\.\d+\s+(//.*\s+)*\.target\s", re.MULTILINE)
_NOT_FOUND = 500


class RawKernel:
    """The `extern "C"` kernel `name` of CUDA C, of PTX, or of a cubin given as bytes.

    `parameters` lists its types as the kernel language names them, such as
    `["const float*", "float*", "int"]`. A pointer without `const` is taken to be written.
    """

    def __init__(
        self,
        source: str | bytes,
        name: str,
        parameters: Sequence[Any],
        cuda_options: Sequence[str] = (),
    ) -> None:
        if not isinstance(source, str | bytes):
            raise TypeError(f"the source is text or a cubin's bytes, not {type(source).__name__}")
        if isinstance(parameters, str) or isinstance(cuda_options, str):
            raise TypeError('parameters and cuda_options are lists, such as ["float*", "int"]')
        self.name = name
        self._launcher = launcher = _RawLauncher(source, name, parameters, tuple(cuda_options))
        self._routine = Routine(launcher.program, launcher.options, launcher)
        self._caches: dict[Device, LaunchCache] = {}

    def __call__(
        self,
        *args: Any,
        grid_dim: Dimensions,
        block_dim: Dimensions,
        shared_bytes: int = 0,
        stream: Any = None,
    ) -> None:
        """Launch on the current device, which must be a GPU."""
        cache = self._caches.get(current_device())
        if cache is None or not cache.launch(args, grid_dim, block_dim, shared_bytes, stream):
            routine = self._routine
            operands, shape = routine.operands(args), geometry(grid_dim, block_dim, shared_bytes)
            device = self._device()
            routine.run(operands, shape, stream)
            self._caches[device] = cache or LaunchCache(routine, (), None)

    def best_block_size(self, shared_bytes: int = 0) -> int:
        """The number of threads a block that keeps the most warps running on the current GPU."""
        return self._launcher.executable(self._device()).best_block_size(shared_bytes)

    def _device(self) -> Device:
        device = current_device()
        if not isinstance(device, CudaDevice):
            raise ValueError(
                f"{self.name} is CUDA code, which needs an NVIDIA GPU, not {device.name}"
            )
        return device

    def __repr__(self) -> str:
        return f"<RawKernel {self.name}>"


class _RawLauncher(Launcher):
    is_raw = True

    def __init__(
        self, source: str | bytes, name: str, parameters: Sequence[Any], options: tuple[str, ...]
    ) -> None:
        declared = [_declared(each) for each in parameters]
        self._source = source
        self._types = [type_ for type_, _ in declared]
        inputs = tuple(ir.Var(str(at + 1), type_) for at, type_ in enumerate(self._types))
        program = ir.Program(ir.Function(name, inputs, VOID, ()), {}, ())
        super().__init__(program, Options(cuda_options=options))
        written = (var for var, (_, writes) in zip(inputs, declared, strict=True) if writes)
        self.accesses = Accesses(frozenset(inputs), frozenset(written))

    def _compile(self, device: Device, options: Options) -> CudaExecutable:
        assert isinstance(device, CudaDevice)
        source = self._source
        if isinstance(source, bytes):
            image = source
        elif _PTX.search(source):
            image = source.encode()
        else:
            image = compiler.image(source, device.arch, options.cuda_options)
        try:
            module = load(device.context, device.arch, image)
            executable = CudaExecutable(module, self.name, self.name, self._types, {})
        except CudaError as error:
            if error.code != _NOT_FOUND:
                raise
            raise ValueError(
                f'the source has no kernel called {self.name}; is it declared extern "C"?'
            ) from None
        sizes, declared = executable.parameter_sizes(), [type_.size for type_ in self._types]
        if sizes is not None and sizes != declared:
            raise TypeError(
                f"the parameters of {self.name} have the sizes {sizes}, but those listed, "
                f"({', '.join(map(str, self._types))}), have {declared}"
            )
        return executable


def _declared(parameter: Any) -> tuple[Scalar | Struct | Pointer, bool]:
    """A parameter's type, and whether it is written through. `[dtype]` is a pointer to a dtype."""
    if isinstance(parameter, list) and len(parameter) == 1:
        return Pointer(type_of(element_dtype(parameter[0]))), True
    if not isinstance(parameter, str):
        return type_of(element_dtype(parameter)), False
    words = parameter.replace("*", " * ").split()
    constant = words[:1] == ["const"]
    match words[constant:]:
        case [name]:
            return type_of(element_dtype(name)), False
        case [name, "*"]:
            return Pointer(type_of(element_dtype(name))), not constant
    raise TypeError(f'{parameter!r} is not a parameter type such as "uint" or "const float*"')
