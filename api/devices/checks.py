"""Bounds checks and assertions on a device that runs behind the host, for its back end to use.

A kernel is compiled without the checks that a launch's sizes make needless. One that fails writes
to the device's record, which the back end reads whenever it has waited.
"""

from __future__ import annotations

import struct
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Argument, Executable, Prepared
from clcuda.api.devices.packing import WORD, Packing, input_types
from clcuda.api.errors import KernelError, kernel_fault, out_of_bounds
from clcuda.lang.analysis.inequalities import Size
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Pointer
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.guards.extents import Guarded, Site, with_guards
from clcuda.lang.passes.guards.lowering import Word, lower
from clcuda.lang.passes.guards.proofs import deciding_sizes, launch_intervals, proved

RECORD_BYTES = WORD * Word.COUNT
_VERSIONS = 3  # of one kernel, beside the one that suits every launch
# A proof takes as long as a thousand launches, so after the first few, sizes have to earn theirs.
_FREE_PROOFS, _LAUNCHES_FOR_A_PROOF = 16, 200
_REMEMBERED = 256
_DROPPED_KEPT = 8  # a kernel may be gone before the wait that finds its failure

Sizes = tuple[int, ...]


class Reports:
    """Numbers the kernels of one device, and turns its record into an error."""

    def __init__(self) -> None:
        self._kernels: dict[int, tuple[str, list[Site], list[str]]] = {}
        self._numbers = count(1)
        self._dropped: deque[int] = deque()

    def numbered(self, guarded: Guarded, build: Callable[[int], Executable]) -> Executable:
        """What `build` makes of a new number, whose sites are kept a little longer than it is."""
        executable = build(number := next(self._numbers))
        self._kernels[number] = guarded.program.entry.name, guarded.sites, guarded.names
        weakref.finalize(executable, self._drop, number).atexit = False
        return executable

    def _drop(self, number: int) -> None:
        self._dropped.append(number)
        if len(self._dropped) > _DROPPED_KEPT:
            del self._kernels[self._dropped.popleft()]

    def error(self, words: Sequence[int]) -> KernelError:
        if (found := self._kernels.get(words[Word.KERNEL])) is None:
            return KernelError("a kernel failed; synchronize after each launch to find out which")
        kernel, sites, names = found
        site, array = sites[words[Word.SITE]], names[words[Word.NAME]]
        what, facts = out_of_bounds(array, site.axis, words[Word.INDEX], words[Word.LENGTH])
        if site.message is not None:
            what, facts = f"assertion failed: {site.message}", {}
        block, thread = (tuple(words[at : at + 3]) for at in (Word.BLOCK, Word.THREAD))
        return kernel_fault(what, kernel, site.span, block, thread, facts)


def for_any_launch(program: ir.Program, goes_on: bool = False) -> tuple[ir.Program, bool]:
    """`program` with all the checks that some launch may need, and whether it has changed."""
    with deep_recursion():
        if (guarded := with_guards(program)) is None:
            return program, False
        safe = proved(guarded.program.functions.values(), {})
        return lower(guarded.program, safe, goes_on), True


def compile_checked(
    program: ir.Program,
    reports: Reports,
    build: Callable[[ir.Program, int], Executable],
    goes_on: bool = False,
) -> Executable:
    """`build` takes a lowered program and its number; or `program` itself and 0.

    What it gives is launched with the arguments of `program`, and adds those that `Guarded` lists.
    """
    with deep_recursion():
        if (guarded := with_guards(program)) is None:
            return build(program, 0)
        safe = proved(guarded.program.functions.values(), {})

        def version(safe: frozenset[int]) -> Executable:
            lowered = lower(guarded.program, safe, goes_on)
            return reports.numbered(guarded, lambda number: build(lowered, number))

        if deciding_sizes(guarded.program.entry, safe) is None:
            return version(safe)
        return Versions(program, guarded.program.entry, safe, version)


class Versions(Executable):
    """A kernel whose code depends on what each launch's sizes prove. It is compiled on demand."""

    def __init__(
        self,
        program: ir.Program,
        guarded: ir.Function,
        safe: frozenset[int],
        build: Callable[[frozenset[int]], Executable],
    ) -> None:
        self._entry, self._always_safe, self._build = guarded, safe, build
        params = program.entry.params
        pointers = [at for at, var in enumerate(params) if isinstance(var.type, Pointer)]
        *lengths, self._shared_bytes = guarded.params[len(params) :][: len(pointers) + 1]
        # For each size: its argument's position, its axis or None, and the term that it is.
        sources: list[tuple[int, int | None, Size]] = []
        for size in deciding_sizes(guarded, safe) or ():
            if size.var in lengths:
                sources.append((pointers[lengths.index(size.var)], 0, size))
            elif size.var in params:
                sources.append((params.index(size.var), size.axis, size))
        self._sources: list[Any] = sorted(sources, key=lambda source: source[:2])
        offsets, layout = Packing(input_types(program)).offsets, "="
        for at, axis, (var, _) in self._sources:
            start = offsets[at] + (0 if axis is None else WORD * (1 + axis))
            layout += f"{start - struct.calcsize(layout)}x{_code(var) if axis is None else 'q'}"
        self._unpack = struct.Struct(layout).unpack_from
        self._versions: dict[frozenset[int], Executable] = {}
        self._chosen: dict[tuple[Sizes, Geometry], Executable] = {}
        self._waiting: Counter[tuple[Sizes, Geometry]] = Counter()
        self._proofs = 0
        self._lock = threading.RLock()

    def launch(self, arguments: Sequence[Argument], geometry: Geometry, stream: Any) -> None:
        self.version_for(arguments, geometry).launch(arguments, geometry, stream)

    def version_for(self, arguments: Sequence[Any], geometry: Geometry) -> Executable:
        sizes: list[int] = []
        for at, axis, (var, _) in self._sources:
            if axis is None:
                sizes += struct.unpack_from(f"={_code(var)}", arguments[at])
            else:
                given = arguments[at]
                sizes.append(len(given) if isinstance(given, list) else given.shape[axis])
        return self._choose(tuple(sizes), geometry)

    def prepare(self, geometry: Geometry) -> Prepared:
        unpack = self._unpack
        starts: dict[Any, Callable[[bytes, Any], None]] = {}  # by sizes, and by version

        def learn(sizes: Sizes) -> Callable[[bytes, Any], None]:
            if len(starts) > _REMEMBERED:
                starts.clear()
            if (found := starts.get(version := self._choose(sizes, geometry))) is None:
                prepared = version.prepare(geometry)
                assert prepared and not prepared.header
                found = starts[version] = prepared.start
            if (sizes, geometry) in self._chosen:
                starts[sizes] = found
            return found

        def start(request: bytes, stream: Any) -> None:
            (starts.get(sizes := unpack(request)) or learn(sizes))(request, stream)

        return Prepared(b"", start)

    @property
    def most_threads(self) -> int:  # type: ignore[override]
        return self._version(self._always_safe).most_threads

    def best_block_size(self, shared_bytes: int) -> int:
        return self._version(self._always_safe).best_block_size(shared_bytes)

    def _choose(self, sizes: Sizes, geometry: Geometry) -> Executable:
        if found := self._chosen.get(key := (sizes, geometry)):
            return found
        with self._lock:
            for memory in self._waiting, self._chosen:
                if len(memory) > _REMEMBERED:
                    memory.clear()
            self._waiting[key] += 1
            if self._proofs >= _FREE_PROOFS and self._waiting[key] < _LAUNCHES_FOR_A_PROOF:
                return self._version(self._always_safe)
            self._proofs += 1
            safe = self._prove(sizes, geometry)
            if len(self._versions) >= _VERSIONS:
                usable = (known for known in self._versions if known <= safe)
                safe = max(usable, key=len, default=self._always_safe)
            found = self._chosen[key] = self._version(safe)
            return found

    def _prove(self, sizes: Sizes, geometry: Geometry) -> frozenset[int]:
        terms = [*(source[2] for source in self._sources), Size(self._shared_bytes)]
        values = zip(terms, (*sizes, geometry.shared_bytes), strict=True)
        given = launch_intervals(values, geometry.grid, geometry.block)
        with deep_recursion():
            return proved([self._entry], given, self._always_safe)

    def _version(self, safe: frozenset[int]) -> Executable:
        if safe not in self._versions:
            with self._lock, deep_recursion():
                self._versions[safe] = self._versions.get(safe) or self._build(safe)
        return self._versions[safe]


def _code(var: Any) -> str:
    """An integer variable's format, for the `struct` module."""
    code = {1: "b", 2: "h", 4: "i", 8: "q"}[var.type.size]
    return code if var.type.kind == "signed" else code.upper()
