"""Runs a pure function: the kernel itself, or the sequence of launches that is derived from it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from clcuda.api.autodiff.frameworks.pure_arrays import (
    batch_size,
    by_value,
    dense,
    described,
    initialise,
    is_array,
    part_of,
    takes_array,
)
from clcuda.api.autodiff.frameworks.sequence_runs import Call, SequenceRun
from clcuda.api.autodiff.sequences.derivatives import Question
from clcuda.api.devices.registry import current_device
from clcuda.api.devices.streams import stream_on
from clcuda.api.launch.launcher import Session, observer
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.lang.ir.types import Pointer
from clcuda.lang.passes.batch import NotBatchable


def run(
    call: Call,
    question: Question,
    is_batched: bool,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    stream: Any,
) -> None:
    if observer.get() is not None:
        raise RuntimeError(
            f"{call.kernel.name} cannot run for another library inside a tape or a capture; "
            "launch the kernel itself there"
        )
    if not (question.depth or is_batched):
        _run_kernel(call, question, inputs, outputs, stream)
        return
    given = [described(x, f"input {n} of {call.kernel.name}") for n, x in enumerate(inputs)]
    wanted = [described(x, f"output {n} of {call.kernel.name}") for n, x in enumerate(outputs)]
    count = batch_size(given) if is_batched else None
    if count is None:
        SequenceRun(call, question, None, given, stream).fill(wanted)
        return
    most = current_device().limits.grid[2]
    parts: Iterable[int | slice] = [slice(at, at + most) for at in range(0, count, most)]
    if 0 < count <= most:
        try:
            SequenceRun(call, question, count, given, stream).fill(wanted)
            return
        except NotBatchable:
            parts = range(count)
    for part in parts:
        own, results = ([part_of(x, part) for x in side] for side in (given, wanted))
        run(call, question, isinstance(part, slice), own, results, stream)


def placed(
    call: Call, question: Question, inputs: Sequence[Any]
) -> tuple[list[Any], dict[int, bool]]:
    """The kernel's arguments, with `inputs` in their places, and the place of each output array.

    With a place comes whether that array must be filled first: from its input, or else with zeros.
    The outputs that follow the arrays are the items of the kernel's result.
    """
    given = dict(zip([x.storage for x in question.given], inputs, strict=True))
    wanted: list[Any] = [x.storage for x in question.wanted]
    arrays = {at: at in given or call.zeroes_outputs for at in wanted if at < call.parameters}
    return [*map(given.get, range(call.parameters))], arrays


def _run_kernel(
    call: Call, question: Question, inputs: Sequence[Any], outputs: Sequence[Any], stream: Any
) -> None:
    args, arrays = placed(call, question, inputs)
    device, starts, results = current_device(), [], outputs[len(arrays) :]
    for (at, is_filled), output in zip(arrays.items(), outputs, strict=False):
        if is_filled:
            starts.append((args[at], output))
        args[at] = output
    if starts:
        with Session(device, stream_on(stream, device)) as session:
            for source, output in starts:
                initialise(session, source, describe(output, "an output"))
    examples = [by_value(x) if is_array(x) and not x.shape else x for x in args]
    kernel, routine, (grid, block, shared) = call.kernel, call.captured.routine, call.launch
    for at, var in enumerate(routine.program.entry.params):
        if not takes_array(var.type):
            args[at] = by_value(examples[at])
        elif isinstance(var.type, Pointer) and type(args[at]) is not np.ndarray:
            args[at] = dense(describe(args[at], var.name))
        elif isinstance(var.type, Pointer) and not args[at].flags.c_contiguous:
            args[at] = args[at].copy()
    if results and not device.is_host:  # so that the host need not wait for them
        SequenceRun(call, question, None, [described(x, "an input") for x in inputs], stream).store(
            args, results
        )
        return
    if kernel._ready_for(examples).routine is routine:  # the kernel caches its launches
        found = kernel(*args, grid_dim=grid, block_dim=block, shared_bytes=shared, stream=stream)
    else:
        operands = routine.operands(args) + kernel._globals(routine.program)
        found = routine.run(operands, routine.geometry(*call.launch), stream)
    for value, output in zip(items_of(found) if results else (), results, strict=True):
        _put(value, describe(output, "a result"), stream)


def _put(value: Any, output: Buffer, stream: Any) -> None:
    array = np.array(value).astype(output.dtype)
    if output.array is not None:
        output.array[...] = array
        return
    with Session(device := current_device(), stream_on(stream, device)) as session:
        initialise(session, array, output)


def items_of(result: Any) -> list[Any]:
    return [x for item in result for x in items_of(item)] if isinstance(result, tuple) else [result]
