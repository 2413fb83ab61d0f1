"""Times a kernel with each candidate for its tile sizes, and notes the best for later launches."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter

from clcuda.api.launch.launcher import Operand, Session, observer
from clcuda.api.launch.routine import Routine
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.describe import describe

_ROUNDS = 5
_HOPELESS = 2.0  # times the best: such a candidate gets no further round


def tune(routine: Routine, operands: Sequence[Operand]) -> tuple[int, ...]:
    if (tiled := routine.tiled) is None:
        raise TypeError(f"{routine.name} has no parallel loop over tiles whose sizes can be tuned")
    if observer.get() is not None:
        raise RuntimeError(f"tune {routine.name} before the tape or the capture begins")
    device, program = routine.device(), routine.program
    signature, count = tiled.signature(device, operands), len(program.entry.params)
    written = [var in routine.written for var in program.entry.params]
    written += [True] * (len(operands) - count)  # the globals

    def seconds(sizes: tuple[int, ...]) -> float:
        own = [_copied(x) if write else x for x, write in zip(operands, written, strict=True)]
        with Session(device) as session:
            pairs = zip(own, written, strict=True)
            session.hold([(x, write) for x, write in pairs if isinstance(x, Buffer)])
            device.synchronize()
            start = perf_counter()
            tiled.run(session, own, sizes)
            device.synchronize()
            return perf_counter() - start

    candidates = list(dict.fromkeys(tiled.candidates(device, operands)))
    for sizes in candidates:
        seconds(sizes)  # which compiles it
    times = dict.fromkeys(candidates, float("inf"))
    for _ in range(_ROUNDS if len(candidates) > 1 else 0):
        for sizes in candidates:
            times[sizes] = min(times[sizes], seconds(sizes))
        candidates = [x for x in candidates if times[x] <= _HOPELESS * min(times.values())]
    best = tiled.chosen[signature] = min(times, key=times.__getitem__)
    return best


def _copied(operand: Operand) -> Operand:
    if isinstance(operand, list):
        return [_copied(item) for item in operand]
    return describe(copy_of(operand), operand.name) if isinstance(operand, Buffer) else operand
