"""What the devices' fast ways share: which kernels can be repeated, and rehearsals of plans."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from clcuda.api.devices.geometry import Geometry
from clcuda.api.launch.launcher import Interceptor, interceptor
from clcuda.lang.ir.types import VOID

if TYPE_CHECKING:
    from clcuda.api.devices.streams import Stream
    from clcuda.api.launch.routine import Routine
    from clcuda.api.program.kernel import Ready

REMEMBERED = 256


class Unrepeatable(Exception):
    pass


def is_repeatable(ready: Ready) -> bool:
    """A plan that reads nothing back makes the same launches whenever its arguments agree."""
    routine = ready.routine
    return routine.launcher is not None or not (
        routine.program.entry.result != VOID or ready.globals or routine.runner.plan.cells
    )


def rehearse(
    routine: Routine,
    args: Sequence[Any],
    shape: Geometry | None,
    stream: Stream | None,
    note: Interceptor,
) -> bool:
    """Has `note` see a plan's launches, none of which runs, and says whether it saw them all."""
    token = interceptor.set(note)
    try:
        routine.run(routine.operands(args), shape, stream)
    except Exception:  # the general path launches, or raises this again in its own place
        return False
    finally:
        interceptor.reset(token)
    return True


def remember(memory: dict[Any, Any], key: Any, value: Any) -> None:
    if len(memory) >= REMEMBERED:
        memory.clear()
    memory[key] = value
