"""The stretches of host memory that are resident on a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from clcuda.api.arrays import bounds

if TYPE_CHECKING:
    from clcuda.api.memory.block import MemoryBlock


@dataclass(eq=False)
class Region:
    """Host addresses whose current contents are those of a block."""

    start: int
    end: int
    block: MemoryBlock
    locked: bool = False


# For the whole process: any thread that uses a resident array must get the GPU's copy.
REGIONS: list[Region] = []


def region_of(array: NDArray[Any], name: str) -> Region | None:
    """The resident region that holds `array`."""
    start, end = bounds(array)
    for region in tuple(REGIONS):
        if region.start <= start and end <= region.end:
            return region
        if max(start, region.start) < min(end, region.end):
            raise ValueError(f"{name} is partly resident: give resident the whole array")
    return None


def has_locked(array: NDArray[Any]) -> bool:
    """Whether `array` is read-only for the host alone, because it is resident."""
    if not REGIONS:
        return False
    start, end = bounds(array)
    return any(r.locked and r.start <= start and end <= r.end for r in tuple(REGIONS))
