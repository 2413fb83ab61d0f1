"""Refuses a derivative if one of its paths may run through the host, where no tape can follow."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.api.autodiff.evaluation.activity import Activity
from clcuda.api.autodiff.recording.host_reads import Entry, Read
from clcuda.api.autodiff.recording.recorder import Recorder
from clcuda.api.autodiff.storage.layouts import NUMBERS, ByteRange, Layout


def refuse_lost_paths(recorder: Recorder, activity: Activity, wrt: Sequence[Layout]) -> None:
    if not recorder.host.entries:
        return
    storage, tracked = activity.storage, recorder.tracker.arrays.values()
    inputs = {storage[layout] for layout in wrt}
    blocks = {storage.get(x.layout) for x in tracked if x.buffer.block is not None}
    varied = [(memory, at) for memory, at in activity.varied.items() if memory.space != NUMBERS]
    # Every read of a block is seen, so only other arrays can have been read unseen.
    first_unguarded = min((at for memory, at in varied if memory not in blocks), default=None)

    def is_varied(read: Read, into: ByteRange | None) -> bool:
        if not read.line and into in inputs:  # an input may be made while the tape records
            return False
        if read.memory is None:
            return first_unguarded is not None and first_unguarded < read.position
        return (read.owner is None or read.owner() is not None) and any(
            at < read.position and memory.overlaps(read.memory) for memory, at in varied
        )

    for entry in recorder.host.entries.values():
        if entry.layout is None:
            into, matters = None, entry.position <= activity.last_useful
        else:
            into = storage.get(entry.layout)
            matters = into is not None and activity.is_useful(entry.layout, entry.position)
        for read in entry.reads if matters else ():
            if is_varied(read, into):
                raise RuntimeError(_explanation(entry, read))


def _explanation(entry: Entry, read: Read) -> str:
    if not read.line:
        return (
            f"{entry.name or 'a number'} comes from an array that the host made while the tape was "
            "recording, perhaps from one that is being differentiated. If so, compute it with a "
            "kernel or cu.memcpy; if not, make it before the tape starts, or use cu.constant(array)"
        )
    if entry.layout is not None:
        return (
            f"{entry.name} was computed by the host from an array that is being differentiated "
            f"({read.line}), so part of the derivative would be lost. Compute it with a kernel or "
            "cu.memcpy, or pass cu.constant(array) to leave that part out"
        )
    return (
        f"the host read values from an array that is being differentiated ({read.line}), so part "
        "of the derivative may be lost. Get them on the tape's thread as a kernel's result, or as "
        "in cu.sum(y[:1]); or read from cu.constant(y) to leave that part out"
    )
