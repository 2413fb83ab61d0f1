"""Picks, for each launch of a loop nest, a version of it whose conditions the arguments meet."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

from clcuda.api.devices.geometry import MAX_BLOCKS, Geometry
from clcuda.api.locks import ProcessLock
from clcuda.api.memory.buffer import Buffer
from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.inequalities import Size
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer
from clcuda.lang.limits import VectorUnit, deep_recursion
from clcuda.lang.passes.loops.costs import Machine
from clcuda.lang.passes.loops.nests import Arrangement, Nest, Version
from clcuda.lang.passes.schedule.plan import Outlined, Plan, Serial

L = TypeVar("L")
V = TypeVar("V")

_MOST_SPECIAL = 6  # versions for one range of sizes each; later ones are for any
_MOST_VERSIONS = 16  # past this, launches that meet no version's conditions get the plain program
MOST_VALUES = 1 << 24  # passes of a reduction, each of which leaves its value in an array
_SHORT_AXIS = 8
_LAYOUTS_REMEMBERED = 64


class _Known(NamedTuple, Generic[V]):
    arrangement: Arrangement
    is_general: bool
    is_met: Callable[..., bool]
    version: V | None


class VersionCache(ABC, Generic[V]):
    """The versions that have been made of one nest, for one device."""

    def __init__(self, plan: Plan, loop: ir.Pfor | ir.Preduce | Serial) -> None:
        self.nest = Nest(plan, loop)
        self._known: list[_Known[V]] = []
        self._lock = ProcessLock()
        self._layout = lru_cache(_LAYOUTS_REMEMBERED)(self._find_layout)

    @abstractmethod
    def _make(
        self, sizes: Sequence[int], strides: Any, arrangement: Arrangement, is_general: bool
    ) -> tuple[list[Affine], V | None]:
        """The conditions of a new version, and that version; None for the loop as written."""

    def _find_layout(
        self, layouts: Sequence[tuple[Any, Any, int]], twins: tuple[int, ...]
    ) -> tuple[list[int], dict[ir.Var, tuple[int, ...]], Arrangement | None]:
        return find_layout(self.nest, layouts, twins)

    def version(
        self, extents: Sequence[int], values: Mapping[ir.Var, Any], twins: Mapping[int, int]
    ) -> V | None:
        """`twins` takes an array's `id` to its first name's."""
        nest = self.nest
        if nest.values and extents[0] > MOST_VALUES:
            return None
        arrays = [values[var] for var in nest.arrays]
        if not all(isinstance(array, Buffer) for array in arrays):
            return None
        identities = [twins.get(id(array), id(array)) for array in arrays]
        layouts = tuple([(x.shape, x.strides, x.dtype.itemsize) for x in arrays])
        lengths, strides, arrangement = self._layout(
            layouts, tuple(map(identities.index, identities))
        )
        if arrangement is None:
            return None
        sizes = (*extents, *[values[var] for var in nest.integers], *lengths)
        sizes += tuple(extents[:1]) * len(nest.values)
        for known in self._known:
            is_alike = known.arrangement == (
                arrangement.loosened() if known.is_general else arrangement
            )
            if is_alike and known.is_met(*sizes):
                return known.version
        if len(self._known) >= _MOST_VERSIONS:
            return None
        with self._lock, deep_recursion():
            is_general = len(self._known) >= _MOST_SPECIAL
            arrangement = arrangement.loosened() if is_general else arrangement
            conditions, version = self._make(sizes, strides, arrangement, is_general)
            is_met = _test(conditions, nest.sizes)
            self._known.append(_Known(arrangement, is_general, is_met, version))
        return version


class Versions(VersionCache[tuple[Version, L]]):
    """For a device with vector units. `prepare` makes what launches a version's program."""

    def __init__(
        self,
        plan: Plan,
        loop: ir.Pfor | ir.Preduce | Serial,
        unit: VectorUnit,
        cores: int,
        fast_math: bool,
        prepare: Callable[[Outlined], L],
    ) -> None:
        super().__init__(plan, loop)
        self._machine = Machine(unit, cores)
        self._fast_math = fast_math
        self._prepare = prepare

    def find(
        self, extents: Sequence[int], values: Mapping[ir.Var, Any], twins: Mapping[int, int]
    ) -> tuple[L, tuple[int, ...], Geometry] | None:
        """A launch, and its own integers."""
        if (found := self.version(extents, values, twins)) is None:
            return None
        version, launch = found
        blocks, threads, own = version.grid(extents, self._machine.cores)
        geometry = Geometry((blocks, 1, 1), (threads, 1, 1))
        return (launch, (*extents, *own), geometry) if blocks <= MAX_BLOCKS else None

    def _make(
        self, sizes: Sequence[int], strides: Any, arrangement: Arrangement, is_general: bool
    ) -> tuple[list[Affine], tuple[Version, L] | None]:
        options = self._machine, self._fast_math, is_general
        version = self.nest.version(sizes, strides, arrangement, *options)
        return version.conditions, version.outlined and (version, self._prepare(version.outlined))


def find_layout(
    nest: Nest, layouts: Sequence[tuple[Any, Any, int]], twins: tuple[int, ...]
) -> tuple[list[int], dict[ir.Var, tuple[int, ...]], Arrangement | None]:
    """The arrays' extents and strides as their parameters have them."""
    lengths, by_array, short, is_compact = list[int](), {}, [], True
    for number, (var, layout) in enumerate(zip(nest.arrays, layouts, strict=True)):
        if layout != layouts[twins[number]]:
            return [], {}, None
        assert isinstance(var.type, Array | Pointer)
        (shape, strides, itemsize), size = layout, var.type.element.size
        if isinstance(var.type, Pointer):
            shape, strides = (prod(shape) * itemsize // size,), (size,)
        else:
            shape, strides = shape[: var.type.rank], strides[: var.type.rank]
        lengths += shape
        by_array[var] = strides
        if len(shape) > 1 and shape[-1] <= _SHORT_AXIS and strides[-2] == shape[-1] * size:
            short.append((number, len(shape) - 2, strides[-2]))
        reach = sum(n * stride for n, stride in zip(shape, strides, strict=True))
        is_compact &= min(strides) >= 0 and reach < 1 << 31
    return lengths, by_array, Arrangement(twins, tuple(short), is_compact)


def _test(conditions: Sequence[Affine], sizes: Sequence[Size]) -> Callable[..., bool]:
    """A function of the sizes that says whether no condition is negative."""
    names = {size: f"n{number}" for number, size in enumerate(sizes)}

    def spelt(form: Affine) -> str:
        terms = (
            "*".join([str(n), *(names[factor.size] for factor in monomial)])
            for monomial, n in form.terms.items()
        )
        return f"{'+'.join([str(form.constant), *terms])} >= 0"

    body = " and ".join(["True", *map(spelt, conditions)])
    test: Callable[..., bool] = eval(f"lambda {', '.join(names.values())}: {body}", {})
    return test
