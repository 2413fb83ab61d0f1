"""A kernel loaded on a GPU, and its launch."""

from __future__ import annotations

import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.arrays import address_of
from clcuda.api.backends.cuda import compiler
from clcuda.api.backends.cuda.context import Context, Resource, as_int
from clcuda.api.backends.cuda.failures import Failures
from clcuda.api.backends.cuda.streams import CudaStream
from clcuda.api.devices.checks import compile_checked, for_any_launch
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Argument, Executable, Options, Prepared, Unit, View
from clcuda.api.devices.packing import WORD, Packing, input_types
from clcuda.api.errors import Triple
from clcuda.driver_api import CudaError, driver, ffi
from clcuda.lang.codegen.c.cuda import CudaSource
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Pointer, Type
from clcuda.lang.passes.guards.lowering import can_fail

_INVALID_VALUE, _OUT_OF_RESOURCES = 1, 701
_BAD_IMAGE = frozenset({200, 209, 218, 222})

# From a program, its dense arrays and whether it is guarded.
Translate = Callable[[ir.Program, frozenset[int], bool], CudaSource]


def build(
    program: ir.Program,
    options: Options,
    translate: Translate,
    load: Callable[[str, Options], Resource],
    failures: Failures,
) -> Executable:
    count, types = len(program.entry.params), input_types(program)

    def version(lowered: ir.Program, number: int) -> CudaExecutable:
        source = translate(lowered, options.dense, bool(number))
        module = load(source.text, options)
        constants = {count + at: symbol for at, symbol in source.constants.items()}
        claim, record = failures.addresses() if can_fail(lowered) else (0, 0)
        guards = Guards(count, claim, record, number) if number else None
        return CudaExecutable(module, source.kernel, program.entry.name, types, constants, guards)

    return compile_checked(program, failures, version)


def one_source(units: Sequence[Unit], translate: Translate) -> str:
    """One translation unit for any sizes. A kernel of several launches has a namespace for each."""
    parts = []
    for program, options, _ in units:
        lowered, is_guarded = for_any_launch(program)
        parts.append(translate(lowered, options.dense, is_guarded).text)
    if len(parts) > 1:
        parts = [f"namespace launch_{n} {{\n{text}}}\n" for n, text in enumerate(parts, 1)]
    return "\n".join(parts)


class Guards(NamedTuple):
    """What a guarded kernel is given after its own parameters, beside the sizes."""

    count_before: int
    claim: int
    record: int
    kernel: int


def load(context: Context, arch: str, image: bytes) -> Resource:
    try:
        handle = context.call("cuModuleLoadData", image)
    except CudaError as error:
        if error.code not in _BAD_IMAGE:
            raise
        obstacle = compiler.obstacle(arch, driver.cuDriverGetVersion())
        text = f"{error.text}; {obstacle}" if obstacle else error.text
        raise CudaError(error.call, error.code, error.name, text) from None
    return Resource(context, handle, "cuModuleUnload", wait=True)


class CudaExecutable(Executable):
    """One function of a module. `types` has the type of each argument, and `constants` the
    `__constant__` symbol for each argument that is copied to one and not passed."""

    def __init__(
        self,
        module: Resource,
        symbol: str,
        name: str,
        types: Sequence[Type],
        constants: Mapping[int, str],
        guards: Guards | None = None,
    ) -> None:
        self.name = name
        self._context = context = module.context
        self._module = module
        self.function = context.call("cuModuleGetFunction", module.handle, symbol.encode())
        self._packing = Packing(types)
        *offsets, size = self._packing.offsets
        self._constants = [
            (offsets[at], *context.call("cuModuleGetGlobal", module.handle, constant.encode()))
            for at, constant in constants.items()
        ]
        self._constants_stream: CudaStream | None = None
        self._shared_allowed = 0
        # One buffer holds the parameters of every launch; the driver copies them before it returns.
        self._memory = ffi.new("char[]", size + 1)
        self._buffer = memoryview(ffi.buffer(self._memory, size))
        passed = [self._memory + at for n, at in enumerate(offsets) if n not in constants]
        # The shared bytes of the launch, and the rest of a guarded kernel's context.
        self._words = words = ffi.new("uint64_t[4]", [0, *(guards or ())[1:]])
        if guards:
            own = zip(offsets, types[: guards.count_before], strict=False)
            lengths = [self._memory + at + WORD for at, kind in own if isinstance(kind, Pointer)]
            added = *lengths, *(words + at for at in range(len(words)))
            passed[guards.count_before : guards.count_before] = added
        self._pointers = ffi.new("void *[]", passed or [ffi.NULL])
        self._lock = threading.RLock()

    def launch(self, arguments: Sequence[Argument], geometry: Geometry, stream: CudaStream) -> None:
        self.allow_shared(geometry.shared_bytes)
        tables: list[View] = []
        self._start(self.pack(arguments, stream, tables), geometry, stream)

    def prepare(self, geometry: Geometry) -> Prepared:
        self.allow_shared(geometry.shared_bytes)
        if self._constants:
            return Prepared(b"", lambda request, stream: self._start(request, geometry, stream))
        (grid_x, grid_y, grid_z), (x, y, z), shared = geometry
        context, function, name, null = self._context, self.function, self.name, ffi.NULL
        lock, buffer, pointers, launched = (
            self._lock,
            self._buffer,
            self._pointers,
            context.launched,
        )
        unchecked, ours = context.driver.unchecked, as_int(context.handle)
        get_current, launch = unchecked.cuCtxGetCurrent, unchecked.cuLaunchKernel
        cell, words = ffi.new(context.cell_type), memoryview(ffi.buffer(self._words)).cast("Q")
        current = memoryview(ffi.buffer(cell)).cast(context.cell_format)

        def start(request: bytes, stream: CudaStream) -> None:
            """`_start`, with no layer between it and the driver for as long as all is well."""
            with lock:
                if context.refusal is None and not get_current(cell) and current[0] == ours:
                    buffer[:], words[0] = request, shared
                    launched.add(name)
                    if not launch(
                        function,
                        grid_x,
                        grid_y,
                        grid_z,
                        x,
                        y,
                        z,
                        shared,
                        stream.raw,
                        pointers,
                        null,
                    ):
                        return
            self._start(request, geometry, stream)  # a launch that the driver refused did nothing

        return Prepared(b"", start)

    def pack(self, arguments: Sequence[Argument], stream: CudaStream, tables: list[View]) -> bytes:
        """A request. Lists become tables of addresses, and `tables` must outlive its launch."""
        return self._packing.pack([_flatten(item, stream, tables) for item in arguments])

    def _start(self, request: bytes, geometry: Geometry, stream: CudaStream) -> None:
        with self._lock:
            self.claim_constants(stream)
            self.enqueue(request, geometry, stream)

    def claim_constants(self, stream: CudaStream) -> None:
        """Have `stream` wait for any launch that still reads the module's constants."""
        if self._constants:
            if self._constants_stream is not None and self._constants_stream is not stream:
                stream.follow(self._constants_stream)
            self._constants_stream = stream

    def enqueue(self, request: bytes, geometry: Geometry, stream: CudaStream) -> None:
        """The part of a launch that a graph can hold."""
        context, (grid, block, shared_bytes) = self._context, geometry
        with self._lock:
            for offset, target, size in self._constants:
                (source,) = struct.unpack_from("=Q", request, offset)
                context.call("cuMemcpyDtoDAsync", target, source, size, stream.raw)
            self._buffer[:], self._words[0] = request, shared_bytes
            context.launched.add(self.name)
            try:
                context.call(
                    "cuLaunchKernel", self.function, *grid, *block, shared_bytes, stream.raw,
                    self._pointers, ffi.NULL,
                )  # fmt: skip
            except CudaError as error:
                if error.code in (_INVALID_VALUE, _OUT_OF_RESOURCES):
                    self._explain_refusal(block)
                raise

    def best_block_size(self, shared_bytes: int) -> int:
        """The number of threads a block that keeps the most warps running at once."""
        self.allow_shared(shared_bytes)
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

    def allow_shared(self, shared_bytes: int) -> None:
        """Ask for that much shared memory. A graph cannot hold this, so it comes first."""
        if shared_bytes <= self._shared_allowed:
            return
        attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with self._lock:
            allowed = self._context.call("cuFuncGetAttribute", attribute, self.function)
            try:
                if shared_bytes > allowed:
                    self._context.call("cuFuncSetAttribute", self.function, attribute, shared_bytes)
            except CudaError as error:
                if error.code != _INVALID_VALUE:
                    raise
                most = self._context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
                raise ValueError(
                    f"{self.name} cannot have shared_bytes={shared_bytes}: a block on "
                    f"{self._context.name} has {most} bytes, its fixed shared arrays included"
                ) from None
            self._shared_allowed = max(allowed, shared_bytes)

    def _explain_refusal(self, block: Triple) -> None:
        attribute = driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        most = self._context.call("cuFuncGetAttribute", attribute, self.function)
        threads = block[0] * block[1] * block[2]
        if threads > most:
            raise ValueError(
                f"{self.name} needs so many registers that a block on {self._context.name} holds "
                f"at most {most} of its threads, not {threads}; with launch bounds it uses fewer"
            ) from None


def _flatten(argument: Argument, stream: CudaStream, tables: list[View]) -> Any:
    """`argument`, or for a list, the view of its items' addresses, which their lengths follow."""
    if not isinstance(argument, list):
        return argument
    items = [_flatten(item, stream, tables) for item in argument]
    words = np.array([[x.address for x in items], [x.shape[0] for x in items]], np.uint64)
    table = stream.device.allocate(words.nbytes)
    table.upload(address_of(words), words.nbytes, stream)
    tables.append(View(table, 0, (len(items),), (WORD,)))
    return tables[-1]
