"""The tuned versions of a loop nest, and the C that tests whether a launch may use each."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.inequalities import Size
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer
from clcuda.lang.passes.loops.costs import Machine
from clcuda.lang.passes.loops.nests import Arrangement, Nest, Version
from clcuda.lang.passes.schedule.plan import Plan
from clcuda.tools.export.examples import Example
from clcuda.tools.export.expressions import Expressions
from clcuda.tools.export.instruction_sets import Processor

_CORES = 8  # a guess at the machine that will run the library
_WIDE_BITS = 126


class Candidate(NamedTuple):
    """`test` is C, which may read the loop's `extents`."""

    processor: Processor
    version: Version
    test: str


class NestWriter:
    """`unwritten` are the parameters that the kernel only reads, which may be one array."""

    def __init__(
        self, plan: Plan, loop: ir.Pfor | ir.Preduce, c: Expressions, unwritten: Collection[ir.Var]
    ) -> None:
        self._nest = Nest(plan, loop)
        self._c = c
        self._unwritten = unwritten

    def candidates(
        self, example: Example, processors: Sequence[Processor], fast_math: bool
    ) -> Iterator[Candidate]:
        nest = self._nest
        if not (launch := example.launch_of(nest)):
            return
        sizes, strides, arrangement = launch
        for processor in processors:
            machine = Machine(processor.target.vector_unit, _CORES)
            version = nest.version(sizes, strides, arrangement, machine, fast_math)
            if version.outlined:
                tests = [*self._arranged(arrangement), *self._sized(version.conditions)]
                yield Candidate(processor, version, " && ".join(tests) or "true")

    def _arranged(self, arrangement: Arrangement) -> Iterator[str]:
        """Arrays that overlap without being the same have been refused by now."""
        arrays, name = self._nest.arrays, self._c.name
        for var in arrays:
            assert isinstance(var.type, Array | Pointer)
            size = var.type.element.size
            yield f"rt_is_plain(&{name(var)}, {size}, {arrangement.is_compact:d})"
        for one, other in combinations(arrays, 2):
            if one not in self._unwritten or other not in self._unwritten:
                yield f"{name(one)}.data != {name(other)}.data"
        for number, axis, stride in arrangement.short_strides:
            yield f"{name(arrays[number])}.strides[{axis}] == {stride}"

    def _sized(self, conditions: Sequence[Affine]) -> Iterator[str]:
        """Each size is first found small enough for no sum to overflow."""
        bits: dict[Size, int] = {}
        for form in conditions:
            weight = abs(form.constant) + sum(map(abs, form.terms.values()))
            if weight.bit_length() >= _WIDE_BITS:
                yield "false"
                return
            for monomial in form.terms:
                room = min((_WIDE_BITS - weight.bit_length()) // len(monomial), 62)
                bits |= {x.size: min(bits.get(x.size, room), room) for x in monomial}
        for size, room in bits.items():
            yield f"rt_is_small({self._size(size)}, {room})"
        for form in conditions:
            terms = [
                " * ".join([_wide(n), *(self._size(factor.size) for factor in monomial)])
                for monomial, n in form.terms.items()
            ]
            yield f"{' + '.join([_wide(form.constant), *terms])} >= 0"

    def _size(self, size: Size) -> str:
        nest = self._nest
        if size.var in nest.extents:
            return f"extents[{nest.extents.index(size.var)}]"
        if size.var in nest.values:
            return "extents[0]"
        return self._c.name(size.var) + ("" if size.axis is None else f".shape[{size.axis}]")


def _wide(number: int) -> str:
    high, low = divmod(number, 1 << 62)
    if abs(number) < 1 << 62:
        return f"(Wide){number}"
    return f"({_wide(high)} * {1 << 62} + {low})"
