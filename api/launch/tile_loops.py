"""Launches one tile loop, in the variant that suits the device and the arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import combinations
from math import gcd
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clcuda.api.arrays import may_share, overlaps_itself, placeholder
from clcuda.api.devices.geometry import MAX_BLOCKS, ONE_THREAD, Geometry
from clcuda.api.devices.host import array_of
from clcuda.api.devices.interface import Argument, Device, Options, View
from clcuda.api.launch.launcher import Deferrer, Launcher, Operand, Session, as_parameter, observer
from clcuda.api.launch.recorded import RecordedPlan
from clcuda.api.launch.scalars import raw_packer
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.memory.watchers import WATCHERS
from clcuda.lang.analysis.effects import Accesses
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref
from clcuda.lang.ir.types import LONG, Array, Pointer, is_integer
from clcuda.lang.ir.walk import replace
from clcuda.lang.lazy import cached_property
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.schedule import host
from clcuda.lang.passes.tiles.accesses import arrays_read, key_of, writes
from clcuda.lang.passes.tiles.batch import batched
from clcuda.lang.passes.tiles.lanes import Lanes
from clcuda.lang.passes.tiles.nodes import Storage, Target, TileLoop, Unsupported
from clcuda.lang.passes.tiles.portable import Portable
from clcuda.lang.passes.tiles.variants import Facts, Sized, Variant, size_parameters

if TYPE_CHECKING:
    from clcuda.lang.passes.tiles.replay import TileKernel

_REMEMBERED = 64
_SCRATCH_BYTES = 256 << 20  # unless one block needs more
_BLOCKS_A_UNIT = 32  # where each needs scratch
_pack_long = raw_packer(LONG)


def target_of(device: Device) -> Target:
    if unit := device.vector_unit:
        return Lanes(unit, device.compute_units)
    return device.tile_target or Portable()


class Launches(NamedTuple):
    """A launch for each of `turns`, which are its own arguments but for the `scratch` arrays."""

    launcher: Launcher
    geometry: Geometry
    turns: list[list[bytes]]
    scratch: list[tuple[np.dtype[Any], tuple[int, int]]]
    to_clear: list[int]  # the positions of the blank arrays that the host must zero


class TileLauncher:
    """Its operands are one for each parameter of the loop's program."""

    def __init__(self, loop: TileLoop, options: Options) -> None:
        self.loop, self.options = loop, options
        self.inputs = params = loop.program.entry.params
        self.written = writes(loop.body).intersection(params)
        self._arrays = [n for n, x in enumerate(params) if isinstance(x.type, Array | Pointer)]
        self._integers = [n for n, x in enumerate(params) if is_integer(x.type)]
        self._sizes = size_parameters(loop)
        self._sized = cache(lambda sizes: Sized(loop, dict(sizes)))
        self._variant = cache(self._new_variant)
        self._launches = lru_cache(_REMEMBERED)(self._new_launches)

    @cached_property
    def kernel(self) -> TileKernel | None:
        """None unless the loop has derivatives as tiles."""
        from clcuda.lang.passes.tiles.replay import TileKernel  # slow to import

        try:
            return TileKernel(self.loop)
        except Unsupported:
            return None

    @cached_property
    def recorded(self) -> RecordedTiles:
        return RecordedTiles(self)

    def views(self, session: Session, operands: Sequence[Any]) -> list[Argument]:
        """The operands as the device takes them."""
        arguments = list(operands)
        requests = [(operands[at], self.inputs[at] in self.written) for at in self._arrays]
        for at, view in zip(self._arrays, session.find(requests), strict=True):
            type_: Any = self.inputs[at].type
            arguments[at] = as_parameter(view, operands[at].dtype.itemsize, type_)
        return arguments

    def launch(
        self, session: Session, operands: Sequence[Operand], allocate: Callable[..., Buffer]
    ) -> None:
        """As `Launcher.launch` does. `allocate` takes a name, a dtype and a shape."""
        if is_deriving():
            self.recorded.launch(session, operands, ONE_THREAD)
            return
        found = self.launches(session.device, self.views(session, operands))
        if found.scratch and (watching := observer.get()):
            watching.will_allocate()
        scratch = [allocate("tiles", *each) for each in found.scratch]
        for turn in found.turns:
            found.launcher.launch(session, [*operands, *turn, *scratch], found.geometry)

    def start(self, session: Session, arguments: Sequence[Argument], _: object = None) -> None:
        """As `Launcher.start` does, with a geometry of its own."""
        found = self.launches(session.device, arguments)
        for at in found.to_clear:
            array_of(arguments[at], dtype_of(self.inputs[at].type.element)).fill(0)  # type: ignore[arg-type,union-attr]
        blocks = [describe(MemoryBlock(*each), "tiles") for each in found.scratch]
        scratch = session.find([(block, True) for block in blocks])
        for turn in found.turns:
            found.launcher.start(session, [*arguments, *turn, *scratch], found.geometry)

    def launches(self, device: Device, arguments: Sequence[Any]) -> Launches:
        target, views = target_of(device), [arguments[at] for at in self._arrays]
        integers = tuple([bytes(arguments[at]) for at in self._integers])
        layouts = tuple(
            [(x.shape, x.strides, target.uses_layout and _is_aligned(x)) for x in views]
        )
        return self._launches(device, target, integers, layouts, self._overlaps(views))

    def _overlaps(self, views: Sequence[View]) -> tuple[tuple[ir.Var, ir.Var], ...]:
        """The pairs of arrays that share an element, of which one at least is written."""
        named = [(self.inputs[at], view) for at, view in zip(self._arrays, views, strict=True)]
        found = [
            (var, var)
            for var, view in named
            if var in self.written and overlaps_itself(view.shape, view.strides, _size(var))
        ]
        for (a, first), (b, second) in combinations(named, 2):
            if (a in self.written or b in self.written) and _share(first, second, a, b):
                found.append((a, b))
        return tuple(found)

    def _new_launches(
        self,
        device: Device,
        target: Target,
        integers: Sequence[bytes],
        layouts: Sequence[tuple[tuple[int, ...], tuple[int, ...], bool]],
        overlaps: Sequence[tuple[ir.Var, ir.Var]],
    ) -> Launches:
        arrays = dict(zip([self.inputs[at] for at in self._arrays], layouts, strict=True))
        known: dict[ir.Var, Any] = {var: shape for var, (shape, _, _) in arrays.items()}
        for at, data in zip(self._integers, integers, strict=True):
            known[self.inputs[at]] = host.decode(self.inputs[at].type, data)
        overlapping = {var for pair in overlaps for var in pair}
        with deep_recursion():
            sized = self._sized(tuple([(var, known[var]) for var in self._sizes]))
            cores = target.cores if isinstance(target, Lanes) else None
            facts = sized.facts(known, overlapping, cores)
            if target.uses_layout:
                storage = [
                    (var, _storage(var, *x, var in overlapping)) for var, x in arrays.items()
                ]
                facts = facts._replace(storage=tuple(storage), multiples=self._multiples(known))
            variant, launcher = self._variant(sized, facts, target)
        extents = [known[extent] for extent in self.loop.extents]
        blocks = min(facts.order.blocks(extents), MAX_BLOCKS)
        if each := sum(dtype_of(element).itemsize * n for element, n in variant.scratch):
            room = max(_SCRATCH_BYTES // each, 1)
            blocks = min(blocks, room, _BLOCKS_A_UNIT * device.compute_units)
        geometry = Geometry((blocks, 1, 1), (variant.threads, 1, 1), variant.shared_bytes)
        scratch = [(dtype_of(element), (blocks, n)) for element, n in variant.scratch]
        turns = [[_pack_long(n)] for n in range(facts.order.launches(extents))]
        blank = [x for flag, x in self.loop.blank if known[flag] and x not in facts.cleared]
        turns, to_clear = turns if facts.order.diagonal else [[]], [*map(self.inputs.index, blank)]
        return Launches(launcher, geometry, turns, scratch, to_clear)

    def _multiples(self, known: dict[ir.Var, Any]) -> tuple[tuple[Any, int], ...]:
        found: list[tuple[ir.Expr, int]] = []
        for var, value in known.items():
            if isinstance(var.type, Array):
                found += [(ir.Dimension(LONG, ref(var), n), x) for n, x in enumerate(value)][-2:]
            elif type(value) is int and var not in self.loop.extents:
                found.append((ref(var), value))
        return tuple([(key_of(value), gcd(16, number)) for value, number in found])

    def _new_variant(self, sized: Sized, facts: Facts, target: Target) -> tuple[Variant, Launcher]:
        variant = sized.variant(facts, target)
        return variant, Launcher(variant.program, self.options)


class RecordedTiles(Launcher):
    """A tile loop, for an observer that will differentiate it. Any geometry will do.

    `program` only declares the parameters, so its derivatives and batches are made from `tiles`.
    """

    def __init__(self, tiles: TileLauncher) -> None:
        entry = replace(tiles.loop.program.entry, body=())
        super().__init__(ir.Program(entry, {entry.name: entry}), tiles.options)
        self.tiles = tiles
        read = arrays_read(tiles.loop.body).intersection(tiles.inputs)
        self.accesses = Accesses(frozenset(read), frozenset(tiles.written))

    def _with(self, loop: TileLoop) -> RecordedTiles:
        return TileLauncher(loop, self.options).recorded

    def dual(
        self, varied: Iterable[Hashable], overlaps: Iterable[Any], order: int
    ) -> tuple[Launcher, list[Any]]:
        """One that carries tangents too, and its slots. A root is named by its position."""
        from clcuda.lang.passes.tiles.replay import dual  # slow to import

        assert self.tiles.kernel
        loop, slots = dual(self.tiles.kernel, varied, overlaps, order)
        return self._with(loop), slots

    def batched(self, numbers: Collection[int]) -> Launcher:
        return self._with(batched(self.tiles.loop, numbers))

    def perform(self, session: Session, operands: Sequence[Operand], geometry: Geometry) -> None:
        self.tiles.start(session, self.tiles.views(session, operands))

    def start(self, session: Session, arguments: Sequence[Argument], geometry: Geometry) -> None:
        self.tiles.start(session, arguments)


def is_deriving() -> bool:
    """Whether launches are being noted down for their derivatives."""
    return bool(WATCHERS) or not isinstance(observer.get(), RecordedPlan | Deferrer | None)


def _size(array: ir.Var) -> int:
    assert isinstance(array.type, Array | Pointer)
    return array.type.element.size


def _share(first: View, second: View, a: ir.Var, b: ir.Var) -> bool:
    starts = first.allocation.address, second.allocation.address
    if None in starts and first.allocation is not second.allocation:
        return False
    arrays = [
        placeholder((start or 64) + x.offset, x.shape, x.strides, np.dtype(f"V{_size(var)}"))
        for start, x, var in zip(starts, (first, second), (a, b), strict=True)
    ]
    return may_share(*arrays)


def _storage(
    var: ir.Var, shape: Sequence[int], strides: Sequence[int], is_aligned: bool, overlaps: bool
) -> Storage:
    units = [axis for axis, stride in enumerate(strides) if stride == _size(var)]
    unit = max(units, key=lambda axis: (shape[axis] > 1, axis), default=None)
    steps = [n for axis, n in enumerate(strides) if axis != unit and shape[axis] > 1]
    return Storage(unit, is_aligned and not any(n % 16 for n in steps), None if overlaps else var)


def _is_aligned(view: View) -> bool:
    return ((view.allocation.address or 0) + view.offset) % 16 == 0
