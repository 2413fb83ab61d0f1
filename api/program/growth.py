"""Lets an argument that runs out of room in a launch grow, by undoing the launch and repeating it.

No device can allocate while a kernel runs. So the arrays that a second attempt could not simply
write again are copied first.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Protocol

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.registry import current_device, synchronize
from clcuda.api.errors import KernelError
from clcuda.api.launch.launcher import (
    Launcher,
    Observer,
    Operand,
    Session,
    is_taping,
    observer,
)
from clcuda.api.launch.overlap import overlap_at_all
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of, restore


class Owner(Protocol):
    """An object whose fields a kernel is given."""

    _grows: bool

    def _rebuilt(self, written: Container[int]) -> Sequence[MemoryBlock] | None:
        """Its blocks that `_regrow` puts right, if a launch that writes these `id`s may fill it."""

    def _is_full(self) -> bool: ...

    def _regrow(self, was_full: bool) -> None:
        """Ends the undoing of a launch, whose other arrays have been restored."""

    def _settle(self) -> None:
        """Gives up the room that the launch did not need after all."""


class Growing(tuple[Any, ...]):
    """A kernel's arguments, of which some are the fields of `owners`."""

    owners: tuple[Owner, ...]

    def __new__(cls, args: tuple[Any, ...], owners: tuple[Owner, ...]) -> Growing:
        made = super().__new__(cls, args)
        made.owners = owners
        return made


class _Unrecorded(Observer):
    def launch(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        launcher.perform(session, operands, geometry)


@contextmanager
def _hidden_from_tape() -> Iterator[None]:
    token = observer.set(_Unrecorded() if is_taping() else observer.get())
    try:
        yield
    finally:
        observer.reset(token)


def launch_with_room(adapt: Callable[[], Any], launch: Callable[[Any, Any], Any]) -> Any:
    """`adapt` gives a kernel and its `Growing` arguments as they are now, and `launch` runs those.

    A tape must not see an attempt that fails, so it gets a launch of its own after the last.
    """
    grown: dict[Owner, None] = {}
    while True:
        kernel, args = adapt()
        if observer.get() is not None and not is_taping():
            for owner in args.owners:  # a capture holds on to the arrays that they have now
                owner._grows = False
        if not any(owner._grows for owner in args.owners):
            return launch(kernel, tuple(args))
        arrays = kernel.arrays_used(args)
        written = {id(buffer.block) for buffer, _, is_written in arrays if is_written}
        found = {x: x._rebuilt(written) for x in args.owners if x._grows}
        if not (rebuilt := {x: blocks for x, blocks in found.items() if blocks is not None}):
            return launch(kernel, tuple(args))
        saved = [(x, copy_of(x)) for x in _to_save(arrays, chain(*rebuilt.values()))]
        full: list[Owner] = []
        try:
            with _hidden_from_tape():
                result = launch(kernel, tuple(args))
            synchronize()
        except KernelError:
            if not (full := [owner for owner in rebuilt if owner._is_full()]):
                raise
        if not (full or is_taping()):
            for owner in grown:
                owner._settle()
            return result
        for buffer, copy in saved:
            restore(buffer, copy)
        if not full:
            return launch(kernel, tuple(args))
        grown |= dict.fromkeys(full)
        for owner in rebuilt:
            owner._regrow(owner in full)


def _to_save(
    arrays: Sequence[tuple[Buffer, bool, bool]], rebuilt: Iterable[MemoryBlock]
) -> list[Buffer]:
    """Of arrays that are each read or not, and written or not."""
    if is_taping() or overlap_at_all([(buffer, is_written) for buffer, _, is_written in arrays]):
        return [buffer for buffer, _, is_written in arrays if is_written]
    spared = set(map(id, rebuilt))
    # Off the host, later loops run on after a failure, and may write where a full run would not.
    runs_on = not current_device().is_host
    changed = [x for x, is_read, is_written in arrays if is_written and (is_read or runs_on)]
    return [x for x in changed if id(x.block) not in spared]
