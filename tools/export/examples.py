"""The sizes that a kernel's loop nests are tuned for, since an export sees no arguments."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

from clcuda.api.arrays import dense_strides
from clcuda.api.launch.nests import find_layout
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, Array, Pointer, is_integer
from clcuda.lang.passes.loops.nests import Arrangement, Nest
from clcuda.lang.passes.schedule import host
from clcuda.lang.passes.schedule.plan import ON_HOST

_LARGE = 512  # each axis and each integer, where the user gives no example
_LARGE_FLAT = 1 << 27  # elements, enough for any index that is made of three such numbers


class Shaped(NamedTuple):
    """A contiguous array, as much of it as the host's expressions read."""

    shape: tuple[int, ...]
    itemsize: int

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.itemsize


class Example:
    """The values that a plan's variables would have, as far as they follow from the arguments."""

    def __init__(self, params: Sequence[ir.Var], texts: Sequence[str] | None = None) -> None:
        """`texts` has a shape such as "100x3", an integer or "_" for each parameter."""
        if texts is not None and len(texts) != len(params):
            names = " ".join(var.name for var in params)
            raise ValueError(f"--like needs a shape, an integer or _ for each of: {names}")
        self._values: dict[ir.Var, Any] = {ON_HOST: True}
        for var, text in zip(params, texts or "_" * len(params), strict=True):
            self._values[var] = _usual(var) if text == "_" else _parsed(var, text)

    def __getitem__(self, var: ir.Var) -> Any:
        return self._values[var] if var in self._values else _usual(var)

    def evaluate(self, value: ir.Expr) -> Any:
        """None for what depends on more than sizes."""
        with suppress(host.HostFault, TypeError):
            return host.evaluate(value, self.__getitem__)
        return None

    def assign(self, var: ir.Var, value: ir.Expr | None) -> None:
        """A variable keeps its first value, which is that of a loop's first pass."""
        found: Any = None
        if isinstance(value, ir.Allocate) and isinstance(value.type, Array):
            extents = tuple(map(self.evaluate, value.extents))
            found = None if None in extents else Shaped(extents, value.type.element.size)
        elif value:
            found = self.evaluate(value)
        if found is not None:
            self._values.setdefault(var, found)

    def launch_of(self, nest: Nest) -> tuple[list[int], Any, Arrangement] | None:
        """The sizes, strides and arrangement that the nest would be given, if it would run."""
        extents = [self.evaluate(count) for count in nest.counts]
        has_lists = any(isinstance(getattr(x.type, "element", None), Pointer) for x in nest.arrays)
        if has_lists or any(n is None or n <= 0 for n in extents):
            return None
        arrays = [self[var] for var in nest.arrays]
        layouts = [(x.shape, dense_strides(x.shape, x.itemsize), x.itemsize) for x in arrays]
        lengths, strides, arrangement = find_layout(nest, layouts, tuple(range(len(arrays))))
        assert arrangement
        sizes = [*extents, *[self[var] for var in nest.integers], *lengths]
        return sizes + extents[:1] * len(nest.values), strides, arrangement


def _usual(var: ir.Var) -> Any:
    if isinstance(var.type, Array):
        rank = var.type.rank
        length = min(_LARGE, int(_LARGE_FLAT ** (1 / rank)))
        return Shaped((length,) * rank, var.type.element.size)
    if isinstance(var.type, Pointer):
        return Shaped((_LARGE_FLAT,), var.type.element.size)
    if is_integer(var.type):
        return min(_LARGE, var.type.limits[1])  # type: ignore[union-attr]
    return False if var.type == BOOL else None


def _parsed(var: ir.Var, text: str) -> Any:
    parts = text.split("x")
    if isinstance(var.type, Array | Pointer):
        rank = getattr(var.type, "rank", 1)
        if len(parts) == rank and all(part.isdecimal() for part in parts):
            return Shaped(tuple(map(int, parts)), var.type.element.size)
        wanted = "a shape such as " + "x".join(["100"] * rank)
    elif is_integer(var.type):
        if text.removeprefix("-").isdecimal():
            return int(text)
        wanted = "an integer"
    else:
        wanted = "_"
    raise ValueError(f"--like needs {wanted} for {var.name}, not {text!r}")
