"""Refuses arguments of a parallel loop whose result would depend on the order of its passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from clcuda.api.arrays import may_share, overlaps_itself, placeholder
from clcuda.api.memory.buffer import Buffer


def check_overlap(
    arrays: Sequence[tuple[Buffer, bool]], crosses: Callable[[int, int], bool] | None = None
) -> None:
    """`arrays` pairs each array with whether it is written.

    The very same array may come twice, unless `crosses` holds for the position of a written one
    and that of its twin.
    """
    spans = [buffer.block is not None and buffer.extent for buffer, _ in arrays]  # dear to find
    for position, (buffer, written) in enumerate(arrays):
        if written and _overlaps_itself(buffer):
            raise ValueError(
                f"{buffer.name} is written, but its elements overlap (shape {buffer.shape}, "
                f"strides {buffer.strides}); pass a copy"
            )
        for earlier, (other, other_written) in enumerate(arrays[:position]):
            own, others = spans[position], spans[earlier]
            is_apart = own and others and (own[1] <= others[0] or others[1] <= own[0])
            if not (written or other_written) or is_apart or not _overlap(buffer, other):
                continue
            if _layout(buffer) != _layout(other):
                raise ValueError(
                    f"{buffer.name} overlaps {other.name}, and one of them is written; pass a copy"
                )
            if crosses and (
                (written and crosses(position, earlier))
                or (other_written and crosses(earlier, position))
            ):
                raise ValueError(
                    f"{buffer.name} and {other.name} are one array, and a pass of a parallel loop "
                    "may write an element that another pass uses; pass a copy"
                )


def check_assignment(target: Buffer, source: Buffer, may_be_same: bool) -> None:
    """An assignment to a slice of one argument does not first copy what it reads from another."""
    if _overlap(target, source) and not (may_be_same and _layout(target) == _layout(source)):
        raise ValueError(
            f"{source.name} overlaps {target.name}, to which it is assigned; pass a copy"
        )


def overlap_at_all(arrays: Sequence[tuple[Buffer, bool]]) -> bool:
    """Whether a written element can be reached in two ways, even as the very same array."""
    for position, (buffer, written) in enumerate(arrays):
        if written and _overlaps_itself(buffer):
            return True
        for other, other_written in arrays[:position]:
            if (written or other_written) and _overlap(buffer, other):
                return True
    return False


def _overlaps_itself(buffer: Buffer) -> bool:
    return overlaps_itself(buffer.shape, buffer.strides, buffer.dtype.itemsize)


def _overlap(a: Buffer, b: Buffer) -> bool:
    if a.array is not None and b.array is not None and not np.may_share_memory(a.array, b.array):
        return False
    if a.location[0] != b.location[0]:
        return False
    (start, end), (other_start, other_end) = a.extent, b.extent
    if max(start, other_start) >= min(end, other_end):
        return False
    arrays = (placeholder(x.address, x.shape, x.strides, x.dtype) for x in (a, b))
    return _layout(a) == _layout(b) or may_share(*arrays)


def _layout(buffer: Buffer) -> tuple[object, ...]:
    axes = [axis for axis in zip(buffer.shape, buffer.strides, strict=True) if axis[0] > 1]
    return buffer.address, buffer.dtype.itemsize, axes
