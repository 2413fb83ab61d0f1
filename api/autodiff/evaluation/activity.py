"""Activity analysis: which arrays of which steps lie between a derivative's inputs and outputs.

An array is *varied* if it depends on an input, *useful* if an output depends on it, and *active*
if it is both.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from typing import NamedTuple

from clcuda.api.autodiff.evaluation.type_conflicts import DifferentiatedTypes
from clcuda.api.autodiff.recording.configurations import Configuration
from clcuda.api.autodiff.recording.steps import Structure
from clcuda.api.autodiff.storage.layouts import ByteRange, Layout, storages
from clcuda.api.memory.dtypes import type_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.autodiff.ssa import element_of


class ActiveStep(NamedTuple):
    """A step with its active roots, and the storages that it is the `first` to vary."""

    position: int
    active: frozenset[ir.Var]
    first: frozenset[ByteRange]


class Activity:
    """Raises where a derivative would be wrong. A storage, once varied or useful, stays so."""

    def __init__(
        self, steps: Sequence[Structure], wrt: Sequence[Layout], of: Sequence[Layout]
    ) -> None:
        self._structure = steps
        self.storage = storages([*wrt, *of, *(x for step in steps for x in step.used)])
        # The number of the step that first varies each storage, and of the last that needs it.
        self.varied = dict.fromkeys((self.storage[layout] for layout in wrt), -1)
        self._useful = dict.fromkeys((self.storage[layout] for layout in of), len(steps))
        self.last_useful = -1  # the number of the last step that an output depends on
        self._types = DifferentiatedTypes()
        for layout in wrt:
            self._types.add(self.storage[layout], layout, type_of(layout.dtype))
        for position in range(len(steps)):
            self._vary(position)
        self.steps = [step for n in reversed(range(len(steps))) for step in self._use(n)][::-1]
        self.is_connected = any(self.storage[layout] in self.varied for layout in of)

    def is_useful(self, layout: Layout, position: int) -> bool:
        """Whether step number `position`, or a later one, needs the array."""
        return self._useful.get(self.storage[layout], -1) >= position

    def _vary(self, position: int) -> None:
        step, storage = self._structure[position], self.storage
        reached: Collection[Layout] = ()
        if isinstance(step, Configuration):
            if roots := self._varied_roots(step, position):
                varied = step.replay.varied(roots)
                for root, at in step.layouts.items():
                    if root in varied and root in step.written:
                        self._types.add(storage[at], at, element_of(root))
                reached = [step.layouts[root] for root in step.written if root in varied]
        elif any(storage[layout] in self.varied for layout in step.used):
            reached = step.written
        for layout in reached:
            self.varied.setdefault(storage[layout], position)

    def _varied_roots(self, step: Configuration, position: int) -> frozenset[ir.Var]:
        return frozenset(r for r, at in step.layouts.items() if self._is_varied(at, position))

    def _is_varied(self, layout: Layout, before: int) -> bool:
        return self.varied.get(self.storage[layout], before) < before

    def _use(self, position: int) -> Iterator[ActiveStep]:
        step, storage = self._structure[position], self.storage
        used, active = step.used, frozenset[ir.Var]()
        if isinstance(step, Configuration):
            outputs = frozenset(r for r in step.written if storage[step.layouts[r]] in self._useful)
            varied, useful = self._varied_roots(step, position), step.replay.useful(outputs)
            active = step.replay.active(varied, outputs)
            self._refuse_other_types(step, varied)
            used = tuple([layout for root, layout in step.layouts.items() if root in useful])
            takes_part = not active.isdisjoint(outputs)
        else:
            if not any(storage[layout] in self._useful for layout in step.written):
                return
            takes_part = any(self._is_varied(layout, position) for layout in used)
            if takes_part and step.error:
                raise copy(step.error)
        if used:
            self.last_useful = max(self.last_useful, position)
        for layout in used:
            self._useful.setdefault(storage[layout], position)
        if takes_part:
            first = {storage[x] for x in used if self.varied.get(storage[x]) == position}
            yield ActiveStep(position, active, frozenset(first))

    def _refuse_other_types(self, step: Configuration, varied: frozenset[ir.Var]) -> None:
        for root in varied & step.replay.kernel.accessed:
            layout, element = step.layouts[root], element_of(root)
            if self._types.conflict(self.storage[layout], layout, element):
                raise TypeError(
                    f"{step.names[root]} takes as {element} memory that is being differentiated "
                    "as another type, which has no derivative"
                )
