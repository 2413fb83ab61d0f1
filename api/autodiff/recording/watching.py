"""A tape's view of the whole process: the host's reads and copies, and other threads' launches."""

from __future__ import annotations

from collections.abc import Sequence
from types import FrameType
from typing import Any

from clcuda.api.autodiff.recording.compiled_calls import watch_compiled_calls
from clcuda.api.autodiff.recording.conversions import watch_conversions
from clcuda.api.autodiff.recording.copy_kernels import converter, prefix_copier
from clcuda.api.autodiff.recording.recorder import Recorder
from clcuda.api.autodiff.recording.tensor_reads import watching_tensors
from clcuda.api.autodiff.recording.watched_arrays import start_watching, stop_watching
from clcuda.api.autodiff.storage.layouts import layout_of
from clcuda.api.launch.launcher import Operand, buffers_in, observer
from clcuda.api.launch.scalars import Sourced
from clcuda.api.locks import ProcessLock
from clcuda.api.memory.describe import describe
from clcuda.api.memory.watchers import WATCHERS, Watcher

_lock = ProcessLock()


class TapeWatcher(Watcher):
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def start(self, frame: FrameType) -> None:
        """`frame` is the code that the tape records."""
        with _lock:
            start_watching()
            self.recorder.host.start(frame)
            WATCHERS.append(self)
            watch_conversions(True)
            watch_compiled_calls(True)
        self._tensors = watching_tensors()
        self._tensors.__enter__()

    def stop(self) -> None:
        self._tensors.__exit__(None, None, None)
        with _lock:
            WATCHERS.remove(self)
            with self.recorder.lock:
                self.recorder.is_open = False
                self.recorder.host.stop()
            if not WATCHERS:
                watch_conversions(False)
                watch_compiled_calls(False)
                stop_watching()

    def saw(self, sources: Sequence[Any], result: Any) -> None:
        # Not under the recorder's lock, since the caller may hold a block's.
        self.recorder.host.saw(sources, result)

    def copy(self, target: Any, source: Any, count: int, stream: Any) -> bool:
        into, out_of = describe(target, "the target"), describe(source, "the source")
        if (observer.get() or self.adopt([into, out_of])) is not self.recorder:
            return False
        is_aligned = all(buffer.is_aligned(buffer.dtype.itemsize) for buffer in (into, out_of))
        overlap = layout_of(into).byte_range.overlaps(layout_of(out_of).byte_range)
        if into.dtype not in ("f4", "f8") or overlap or not is_aligned:
            return False
        if out_of.contiguous:
            prefix_copier(into.dtype)(target, source, count, stream=stream)
        else:
            converter(into.dtype, into.dtype)(source, out=target, stream=stream)
        return True

    def adopt(self, operands: Sequence[Operand]) -> Recorder | None:
        """The tape follows a launch that is given any of its arrays or numbers."""
        recorder = self.recorder
        numbers = (
            x for each in operands if isinstance(each, Sourced) for x in each.sources.values()
        )
        with recorder.lock:
            is_given = any(number.recorder is recorder for number in numbers) or any(
                recorder.tracker.overlaps(layout_of(buffer)) or recorder.host.concerns(buffer)
                for operand in operands
                for buffer in buffers_in(operand)
            )
        return recorder if is_given else None
