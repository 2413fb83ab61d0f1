"""Turns launches into others: ones that carry tangents too, or that work on a batch."""

from __future__ import annotations

import struct
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from clcuda.api.autodiff.evaluation.activity import Activity
from clcuda.api.autodiff.recording.configurations import Configuration
from clcuda.api.autodiff.sequences.steps import Number, Step, tangent, whole
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.interface import Device
from clcuda.api.launch.launcher import Launcher
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Pointer
from clcuda.lang.passes.autodiff.dual import dual
from clcuda.lang.passes.autodiff.kernel import Replay, SsaKernel
from clcuda.lang.passes.autodiff.signature import Slot
from clcuda.lang.passes.batch import NotBatchable, batched

_MADE: weakref.WeakKeyDictionary[Launcher, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def _once(make: Callable[..., Any], launcher: Launcher, *details: Hashable) -> Any:
    """What `make` gives, kept for as long as the kernel lives."""
    known = _MADE.setdefault(launcher, {})
    if (key := (make, details)) not in known:
        known[key] = make(launcher, *details)
    return known[key]


def with_tangents(
    steps: Sequence[Step],
    device: Device,
    ends: tuple[Sequence[Layout], Sequence[Layout]],
    direction: int,
    order: int,
) -> list[Step]:
    """Steps that also take the tangents of some inputs to those of some outputs, the `ends`.

    `order` counts this derivative and those that will be taken of it.
    """
    structures, result = [step.structure(device) for step in steps], list(steps)
    for position, active, _ in Activity(structures, *ends).steps:
        config = structures[position]
        assert isinstance(config, Configuration)
        result[position] = _dual_step(steps[position], config, active, direction, order)
    if any(step.in_reverse for step in steps):
        structures = [step.reverse_structure(device) for step in steps]
        for position, active, _ in Activity(structures, *ends).steps:
            config, others = structures[position], steps[position].in_reverse
            if others and isinstance(config, Configuration):
                other = _dual_step(others[0], config, active, direction, order)
                result[position] = result[position]._replace(in_reverse=(other,))
    return result


def _keys(kernel: SsaKernel) -> dict[ir.Var, Hashable]:
    """Names for the arguments' roots that are the same each time that a kernel is lowered."""
    return {root: key for key, root in (*kernel.arrays.items(), *kernel.scalars.items())}


def _dual_step(
    step: Step, config: Configuration, active: frozenset[ir.Var], direction: int, order: int
) -> Step:
    keys = _keys(config.replay.kernel)
    layouts = {keys[root]: layout for root, layout in config.layouts.items()}
    varied = frozenset(keys[root] for root in config.layouts if root in active)
    overlaps = frozenset((keys[a], keys[b]) for a, b in config.overlaps)
    launcher, slots, alignment = _once(_dual, step.launcher, order, varied, overlaps)
    geometry, shared = step.geometry, step.geometry.shared_bytes
    if alignment:
        geometry = geometry._replace(shared_bytes=2 * (shared + -shared % alignment))

    def operand(slot: Slot) -> Layout | Number:
        if slot.role == "input":
            found: Layout | Number = step.operands[slot.key]
            return found
        if slot.role == "shadow":
            return tangent(layouts[slot.key], direction)
        if slot.role == "extent":
            return Number(struct.pack("=q", config.sizes[slot]))
        return Number(struct.pack("=i", geometry.shared_bytes))

    return Step(launcher, tuple(map(operand, slots)), geometry, step.in_reverse)


def _dual(
    launcher: Launcher,
    order: int,
    varied: Iterable[Hashable],
    overlaps: Iterable[tuple[Hashable, Hashable]],
) -> tuple[Launcher, list[Slot], int | None]:
    if hasattr(launcher, "tiles"):
        made, slots = launcher.dual(varied, overlaps, order)  # type: ignore[attr-defined]
        return made, slots, None
    keys = _keys(kernel := SsaKernel(launcher.program, order))
    roots = {key: root for root, key in keys.items()}
    replay = Replay(kernel, [(roots[a], roots[b]) for a, b in overlaps])
    derived, alignment = dual(replay, [roots[key] for key in varied])
    slots = [Slot(x.role, keys[x.key]) if x.role == "shadow" else x for x in derived.slots]
    return Launcher(derived.program, launcher.options), slots, alignment


def over_batch(step: Step, device: Device, count: int, numbers: Container[int]) -> Step:
    """The step for `count` items. The arguments at `numbers` have a double for each item.

    Its arrays must fill their storages. Raises NotBatchable.
    """
    launcher, (x, y, depth) = step.launcher, step.geometry.grid
    params, operands, lists = launcher.program.entry.params, list(step.operands), list[int]()
    writes_globals = any(var in launcher.accesses.written for var in launcher.inputs[len(params) :])
    if writes_globals or launcher.is_raw or depth * count > device.limits.grid[2]:
        raise NotBatchable
    for at, (var, given) in enumerate(zip(params, step.operands, strict=False)):
        if isinstance(given, Layout):
            shape, dtype = given.shape, given.dtype
            if isinstance(var.type, Pointer):
                dtype = dtype_of(var.type.element)
                shape = (given.nbytes // dtype.itemsize,)
            operands[at] = whole(None, (count, *shape), dtype)._replace(space=given.space)
        elif isinstance(given.data, int) and given.data in numbers:
            operands[at] = whole(given.data, (count,), np.dtype(np.float64))
            lists.append(at)
    if hasattr(launcher, "tiles"):  # which counts the items with a parameter
        made = _once(type(launcher).batched, launcher, tuple(lists))  # type: ignore[attr-defined]
        return Step(made, (*operands, Number(struct.pack("=q", count))), step.geometry)
    geometry = step.geometry._replace(grid=(x, y, depth * count))
    others = step.in_reverse and (over_batch(step.in_reverse[0], device, count, numbers),)
    return Step(_once(_batched, launcher, depth, tuple(lists)), tuple(operands), geometry, others)


def _batched(launcher: Launcher, depth: int, numbers: tuple[int, ...]) -> Launcher:
    return Launcher(batched(launcher.program, depth, numbers), launcher.options)
