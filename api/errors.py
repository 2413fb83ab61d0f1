"""The error for a fault in a running kernel."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.errors import describe
from clcuda.lang.source import NOWHERE, Span

Facts = dict[str, object]
Triple = tuple[int, int, int]


class KernelError(Exception):
    """A kernel faulted. An attribute that does not apply to the fault is None."""

    kernel: str | None = None
    filename: str | None = None
    line: int | None = None
    block: Triple | None = None
    thread: Triple | None = None
    array: str | None = None
    index: int | tuple[int, ...] | None = None
    length: int | None = None
    # The check device says what it found and, for a race or a barrier, who else took part.
    kind: str | None = None
    other_filename: str | None = None
    other_line: int | None = None
    other_block: Triple | None = None
    other_thread: Triple | None = None

    def __init__(self, message: str, **facts: object) -> None:
        super().__init__(message)
        vars(self).update(facts)


def out_of_bounds(array: str, axis: int | None, index: int, length: int) -> tuple[str, Facts]:
    """What went wrong with an index, and the error's attributes. No `array` means a bad pointer."""
    if not array:
        return "the pointer is null, or points to nothing that this launch was given", {}
    part = "" if axis is None else f"axis {axis} of "
    what = f"index {index} is out of bounds for {part}{array}, of length {length}"
    return what, {"array": array, "index": index, "length": length}


def kernel_fault(
    what: str, kernel: str, span: Span, block: Sequence[int], thread: Sequence[int], facts: Facts
) -> KernelError:
    """The error for what one thread did, in the same words on every device."""
    facts = facts | {"kernel": kernel, "block": block, "thread": thread}
    if span is not NOWHERE:
        facts |= {"filename": span.source.name, "line": span.line}
    where = f"in kernel {kernel}, block {block}, thread {thread}"
    return KernelError(describe(what, span, where), **facts)
