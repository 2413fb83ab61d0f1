"""All that decides how a launch is differentiated, which is none of its arrays' contents.

Time loops and optimisers make the same few launches again and again. Equal ones share one
`Configuration`, so that what follows from it is worked out once.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import combinations

from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Device
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Scalar
from clcuda.lang.lazy import cached_property
from clcuda.lang.passes.autodiff.kernel import LaunchFacts, Replay
from clcuda.lang.passes.autodiff.signature import Slot

CONFIGURATIONS_KEPT = 64  # of each kernel
Overlaps = frozenset[tuple[ir.Var, ir.Var]]


class Configuration:
    """A *root* is the variable that stands for an argument: `layouts` has the root of each array,
    and of each scalar that is traced. `arrays` gives the arrays' roots by position.
    """

    def __init__(
        self,
        replay: Callable[[Overlaps], Replay],
        device: Device,
        geometry: Geometry,
        integers: Iterable[tuple[int, bytes]],
        layouts: Iterable[tuple[ir.Var, Layout]],
        names: Iterable[tuple[ir.Var, str]],
    ) -> None:
        self.device = device
        self.geometry = geometry
        self._integers = dict(integers)
        self.layouts = dict(layouts)
        self.names = dict(names)
        pairs = combinations(self.layouts.items(), 2)
        self.overlaps = frozenset(
            (a, b) for (a, x), (b, y) in pairs if x.byte_range.overlaps(y.byte_range)
        )
        self.replay = replay(self.overlaps)
        self.arrays = self.replay.kernel.arrays
        self.used = tuple(self.layouts.values())
        self.written = [root for root in self.arrays.values() if root in self.replay.kernel.written]
        # The positions of the arrays whose contents a derivative may read.
        self.needed = [at for at, root in self.arrays.items() if root in self.replay.kept]
        # What derived programs may ask about the launch's shape and its arrays'.
        self.sizes = {Slot("grid", axis): size for axis, size in enumerate(geometry.grid)}
        self.sizes[Slot("shared-bytes")] = geometry.shared_bytes
        for at, root in self.arrays.items():
            for axis, size in enumerate(self.layouts[root].shape):
                self.sizes[Slot("extent", (at, axis))] = size

    @cached_property
    def facts(self) -> LaunchFacts:
        """What can be proved of the kernel's accesses, given these sizes and integers."""
        kernel = self.replay.kernel
        known: dict[ir.Var, int] = {}
        for var, slot in list(kernel.names.slots.items()):
            if slot.role == "extent":
                known[var] = self.sizes[slot]
            elif slot.role == "input" and isinstance(var.type, Scalar) and var.type.is_integer:
                data, is_signed = self._integers[slot.key], var.type.kind == "signed"
                known[var] = int.from_bytes(data, sys.byteorder, signed=is_signed)
        same: defaultdict[tuple[Layout, object], list[ir.Var]] = defaultdict(list)
        for root, layout in self.layouts.items():
            same[layout, root.type].append(root)
        groups = tuple(
            tuple(group)
            for (layout, _), group in same.items()
            if not layout.overlaps_itself
            and all((a in group) == (b in group) for a, b in self.overlaps)
        )
        return kernel.prove(self.geometry.grid, self.geometry.block, tuple(known.items()), groups)
