"""A kernel loaded on a GPU, and its launch."""

from __future__ import annotations

import struct
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from clcuda.api.arrays import address_of
from clcuda.api.backends.cuda import compiler
from clcuda.api.backends.cuda.allocation import Allocation
from clcuda.api.backends.cuda.context import Resource, as_stream
from clcuda.api.devices.interface import Argument, Executable, Options, View
from clcuda.driver_api import CudaError, driver, ffi
from clcuda.lang.ir.types import Array, Pointer, Type

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.device import CudaDevice
    from clcuda.api.errors import Triple
    from clcuda.lang.ir import nodes as ir

_INVALID_VALUE, _OUT_OF_RESOURCES = 1, 701
_BAD_IMAGE = frozenset({200, 209, 218, 222})
_SLOT_ALIGNMENT = 16
_POINTER = "Q"


def build(device: CudaDevice, program: ir.Program, options: Options) -> CudaExecutable:
    from clcuda.lang.codegen.c import emit

    source = emit(program, options.dense)
    flags = (*(("--use_fast_math",) if options.fast_math else ()), *options.cuda_options)
    module = load(device, compiler.image(source.text, device.arch, flags))
    formats = [parameter_format(parameter.type) for parameter in program.entry.params]
    constants = {len(formats) + at: symbol for at, symbol in source.constants.items()}
    formats += [_POINTER for each in program.globals if each.var.space == "global"]
    return CudaExecutable(device, module, source.kernel, program.entry.name, formats, constants)


def parameter_format(type: Type) -> str:
    if isinstance(type, Array):
        return f"Q{2 * type.rank}q"
    return _POINTER if isinstance(type, Pointer) else f"{getattr(type, 'size', 0)}s"


def load(device: CudaDevice, image: bytes) -> Resource:
    try:
        handle = device.context.call("cuModuleLoadData", image)
    except CudaError as error:
        if error.code not in _BAD_IMAGE:
            raise
        obstacle = compiler.obstacle(device.arch, driver.cuDriverGetVersion())
        text = f"{error.text}; {obstacle}" if obstacle else error.text
        raise CudaError(error.call, error.code, error.name, text) from None
    return Resource(device.context, handle, "cuModuleUnload", wait=True)


class CudaExecutable(Executable):
    """One function of a module. `formats` has a `struct` format for each argument, and `constants`
    the `__constant__` symbol for each argument that is copied to one and not passed."""

    def __init__(
        self,
        device: CudaDevice,
        module: Resource,
        symbol: str,
        name: str,
        formats: Sequence[str],
        constants: Mapping[int, str],
    ) -> None:
        self.device = device
        self.name = name
        self._context = context = device.context
        self._module = module
        self.function = context.call("cuModuleGetFunction", module.handle, symbol.encode())
        self._constants = [
            (at, *context.call("cuModuleGetGlobal", module.handle, constant.encode()))
            for at, constant in constants.items()
        ]
        self._constants_stream: int | None = None
        self._shared_allowed = 0
        # One buffer holds the parameters of every launch; the driver copies them before it returns.
        self._passed = [
            (at, f.endswith("q")) for at, f in enumerate(formats) if at not in constants
        ]
        layout, offsets = "=", []
        for at, _ in self._passed:
            offsets.append(struct.calcsize(layout))
            layout += f"{formats[at]}{-struct.calcsize('=' + formats[at]) % _SLOT_ALIGNMENT}x"
        self._pack = struct.Struct(layout).pack_into
        self._memory = ffi.new("char[]", struct.calcsize(layout) + 1)
        self._buffer = ffi.buffer(self._memory)
        self._pointers = ffi.new("void *[]", [self._memory + at for at in offsets] or [ffi.NULL])
        self._lock = threading.RLock()

    def launch(
        self,
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        stream: int,
    ) -> None:
        tables: list[Allocation] = []
        values = self.prepare(arguments, shared_bytes, stream, tables)
        with self._lock:
            if self._constants:
                self.claim_constants(stream)
            self.enqueue(values, arguments, grid, block, shared_bytes, stream)

    def prepare(
        self,
        arguments: Sequence[Argument],
        shared_bytes: int,
        stream: int,
        tables: list[Allocation],
    ) -> list[Any]:
        """Do what a graph cannot hold, and give the values to pack. `tables` must outlive them."""
        if shared_bytes > self._shared_allowed:
            self._allow_shared(shared_bytes)
        values: list[Any] = []
        for at, shaped in self._passed:
            argument = arguments[at]
            if isinstance(argument, bytes):
                values.append(argument)
            elif isinstance(argument, list):
                values.append(self._table(argument, stream, tables))
            elif shaped:
                values += (argument.address, *argument.shape, *argument.strides)
            else:
                values.append(argument.address)
        return values

    def claim_constants(self, stream: int) -> None:
        """Have `stream` wait for any launch that still reads the module's constants."""
        if self._constants and self._constants_stream not in (None, stream):
            self._context.order(self._constants_stream or 0, stream)
        self._constants_stream = stream

    def enqueue(
        self,
        values: Sequence[Any],
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        stream: int,
    ) -> None:
        context, queue = self._context, as_stream(stream)
        with self._lock:
            for at, address, size in self._constants:
                source = arguments[at]
                assert isinstance(source, View)
                context.call("cuMemcpyDtoDAsync", address, source.address, size, queue)
            self._pack(self._buffer, 0, *values)
            context.launched.add(self.name)
            try:
                context.call(
                    "cuLaunchKernel", self.function, *grid, *block, shared_bytes, queue,
                    self._pointers, ffi.NULL,
                )  # fmt: skip
            except CudaError as error:
                if error.code in (_INVALID_VALUE, _OUT_OF_RESOURCES):
                    self._explain_refusal(block)
                raise

    def best_block_size(self, shared_bytes: int = 0) -> int:
        """The number of threads a block that keeps the most warps running at once."""
        if shared_bytes > self._shared_allowed:
            self._allow_shared(shared_bytes)
        call = "cuOccupancyMaxPotentialBlockSize"
        return int(self._context.call(call, self.function, ffi.NULL, shared_bytes, 0)[1])

    def parameter_sizes(self) -> list[int] | None:
        """The size of each parameter, or None if the driver is too old to tell."""
        sizes: list[int] = []
        while True:
            try:
                sizes.append(self._context.call("cuFuncGetParamInfo", self.function, len(sizes))[1])
            except CudaError as error:
                if error.code == _INVALID_VALUE:
                    return sizes
                if error.name == "SYMBOL_NOT_FOUND":
                    return None
                raise

    def _allow_shared(self, shared_bytes: int) -> None:
        attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with self._lock:
            allowed = self._context.call("cuFuncGetAttribute", attribute, self.function)
            try:
                if shared_bytes > allowed:
                    self._context.call("cuFuncSetAttribute", self.function, attribute, shared_bytes)
            except CudaError as error:
                if error.code != _INVALID_VALUE:
                    raise
                most = self.device.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
                raise ValueError(
                    f"{self.name} cannot have shared_bytes={shared_bytes}: a block on "
                    f"{self.device.name} has {most} bytes, its fixed shared arrays included"
                ) from None
            self._shared_allowed = max(allowed, shared_bytes)

    def _explain_refusal(self, block: Triple) -> None:
        attribute = driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        most = self._context.call("cuFuncGetAttribute", attribute, self.function)
        threads = block[0] * block[1] * block[2]
        if threads > most:
            raise ValueError(
                f"{self.name} needs so many registers that a block on {self.device.name} holds at "
                f"most {most} of its threads, not {threads}"
            ) from None

    def _table(self, items: list[Argument], stream: int, tables: list[Allocation]) -> int:
        """The GPU address of a list of pointers."""
        addresses = np.array(
            [
                item.address if isinstance(item, View) else self._table(item, stream, tables)  # type: ignore[arg-type]
                for item in items
            ],
            np.uint64,
        )
        tables.append(table := self.device.allocate(addresses.nbytes))
        table.upload(address_of(addresses), addresses.nbytes, stream)
        return table.address
