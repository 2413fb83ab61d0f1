"""Runs a kernel whose loops over tiles the device lowers, with the tile sizes that suit it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from clcuda.api.devices.interface import Device, Options
from clcuda.api.launch.launcher import Operand, Session, current_capture
from clcuda.api.launch.plans import PlanRunner
from clcuda.api.launch.scalars import raw_packer
from clcuda.api.launch.tile_loops import TileLauncher, is_deriving, target_of
from clcuda.api.memory.buffer import Buffer
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref
from clcuda.lang.ir.types import LONG, Scalar
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import TILE_SIZE, deep_recursion
from clcuda.lang.passes import parallelize
from clcuda.lang.passes.schedule import host
from clcuda.lang.passes.schedule.outline import outline
from clcuda.lang.passes.schedule.plan import Parallel
from clcuda.lang.passes.schedule.tile_sizes import has_tiles
from clcuda.lang.passes.tiles.bounds import require_bounded
from clcuda.lang.passes.tiles.nodes import Axis, Target, Unsupported
from clcuda.lang.passes.tiles.raising import raised
from clcuda.lang.passes.tiles.simplify import simplified
from clcuda.lang.passes.tiles.sizes import Choice, OpenSizes

Sizes = tuple[int, ...]  # of each `cu.ptiles` and `cu.tiles` axis that has none, in source order
_REMEMBERED = 64


class _Step:
    """A tile loop of the plan."""

    def __init__(self, runner: PlanRunner, loop: ir.Pfor, options: Options) -> None:
        extents = [ir.Var(f"{index.name}-extent", index.type) for index in loop.indices]
        alone = replace(loop, extents=tuple(map(ref, extents)))
        program, self._captures = outline(runner.plan, (alone,), extents)
        found = raised(program)
        found = found._replace(body=simplified(found.body, are_apart=False))
        require_bounded(found)
        self.launcher = TileLauncher(found, options)
        self._packers = [
            (at, raw_packer(var.type))
            for at, var in enumerate(program.entry.params)
            if isinstance(var.type, Scalar) and host.is_exact(var.type)
        ]

    def launch(
        self, session: Session, values: Mapping[ir.Var, Any], extents: Sequence[int], allocate: Any
    ) -> None:
        operands: list[Any] = [*map(values.__getitem__, self._captures), *extents]
        for at, pack in self._packers:
            operands[at] = pack(operands[at])
        if min(extents) > 0:
            self.launcher.launch(session, operands, allocate)


class TilePlan:
    """Raises `Unsupported` if some loop over tiles has to run as a plain parallel loop.

    `chosen` has sizes to use in place of the device's first choice, by `signature`.
    """

    def __init__(self, program: ir.Program, options: Options, written: Collection[ir.Var]) -> None:
        self._params = program.entry.params
        self.chosen: dict[Hashable, Sizes] = {}
        self._choices: list[Choice] = []
        self.launchers: list[TileLauncher] = []
        with deep_recursion():
            self._open = OpenSizes(program)
            made = parallelize.parallelized(self._open.program, keeps_tiles=True)
            self.runner = runner = PlanRunner(made, options, written, keeps_tiles=True)
            for loop in [x.loop for x in runner.plan.launches if isinstance(x, Parallel)]:
                if isinstance(loop, ir.Pfor) and has_tiles(loop):
                    step = _Step(runner, loop, options)
                    runner.tile_loops[loop] = step.launch
                    self.launchers.append(step.launcher)
                    self._choices.append(self._open.choice(step.launcher.loop, loop.extents))
        if not runner.tile_loops:
            raise Unsupported("none of its loops over tiles is parallel")
        self._candidates = lru_cache(_REMEMBERED)(self._new_candidates)

    def can_run(self, overlap: Callable[[], bool]) -> bool:
        """Not for a derivative that only the plain loops have, as where the arguments `overlap`."""
        if not is_deriving():
            return True
        return not current_capture() and all(x.kernel for x in self.launchers) and not overlap()

    def signature(self, device: Device, operands: Sequence[Operand]) -> tuple[Any, ...]:
        """All that the choice of sizes depends on."""
        known = [
            x.shape if isinstance(x, Buffer) else bytes(x) if host.is_exact(var.type) else None  # type: ignore[arg-type]
            for var, x in zip(self._params, operands, strict=False)
        ]
        return target_of(device), tuple(known)

    def candidates(self, device: Device, operands: Sequence[Operand]) -> list[Sizes]:
        """The sizes that are worth timing, with the device's own choice first."""
        return self._candidates(*self.signature(device, operands))

    def run(self, session: Session, operands: Sequence[Operand], sizes: Sizes | None = None) -> Any:
        signature, count = self.signature(session.device, operands), len(self._params)
        sizes = sizes or self.chosen.get(signature) or self._candidates(*signature)[0]
        given = [*operands[:count], *map(raw_packer(LONG), sizes), *operands[count:]]
        return self.runner.run(session, given, None)

    def _new_candidates(self, target: Target, known: Sequence[Any]) -> list[Sizes]:
        values = dict(zip(self._params, known, strict=True))

        def read(var: ir.Var) -> Any:
            given = values[var]
            return host.decode(var.type, given) if isinstance(given, bytes) else _Shaped(given)

        def evaluate(value: ir.Expr | None) -> int | None:
            try:
                return None if value is None else max(int(host.evaluate(value, read)), 1)
            except (host.HostFault, TypeError):  # a pointer, a struct, or a division by zero
                return None

        best: dict[ir.Var, int] = {}
        others: list[dict[ir.Var, int]] = []
        for choice in [choice for choice in self._choices if choice.sizes]:
            extents = [evaluate(self._open.extents[size]) for size in choice.sizes]
            axes = tuple(map(Axis, choice.are_parallel, choice.roles, extents))
            width = max([evaluate(x) or 1 for x in choice.widths], default=1)
            first, *rest = target.sizes(axes, width, choice.itemsize)
            best = dict(zip(choice.sizes, first, strict=True)) | best
            others += [dict(zip(choice.sizes, each, strict=True)) for each in rest]
        every = [best | changes for changes in ({}, *others)]
        return [tuple([x.get(size, TILE_SIZE) for size in self._open.extents]) for x in every]


def tile_plan(
    program: ir.Program, options: Options, written: Collection[ir.Var]
) -> TilePlan | None:
    try:
        return TilePlan(program, options, written)
    except Unsupported:
        return None


class _Shaped:
    """An array, as far as the host's expressions look at one."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
