"""Notes where values that the host has read from arrays may have entered a tape as constants.

Which arrays are being differentiated is known only when a derivative is asked for. So nothing is
refused here: `evaluation.lost_paths` judges the notes.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from pathlib import PurePath
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import bounds
from clcuda.api.autodiff.recording.borrowed_arrays import BorrowedArray, BorrowedArrays
from clcuda.api.autodiff.recording.new_arrays import Period
from clcuda.api.autodiff.recording.reachable import arrays_named_in
from clcuda.api.autodiff.recording.watched_arrays import ExportingArray, watch
from clcuda.api.autodiff.storage.layouts import ByteRange, Layout, layout_of
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.watchers import Unrecorded

# These pass a user's reads on. In any other module of the API, a read is part of a launch.
_PASSING_ON = frozenset(
    f"clcuda.api.{name}"
    for name in (
        *("autodiff.recording.host_reads", "autodiff.recording.watched_arrays"),
        *("autodiff.recording.watching", "autodiff.recording.conversions", "program.globals"),
        *("autodiff.recording.compiled_calls", "autodiff.recording.tensor_reads"),
        *("memory.block", "memory.copies", "memory.raw", "memory.watchers"),
    )
)
# These take numbers out of arrays for a user, as an argument or as an operand.
_TAKING_NUMBERS = "clcuda.api.launch.scalars", "clcuda.api.autodiff.recording.traced_numbers"
_LIBRARIES = ("numpy.", "torch.", "jax.", "numba.", "clcuda.cudax.")  # which pass reads on too
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_WITHOUT_DERIVATIVE = (int, str, np.integer, np.bool_, np.dtype, type(None))
Array = NDArray[Any] | MemoryBlock | BorrowedArray
_ARRAYS = np.ndarray, MemoryBlock, BorrowedArray


class Read(NamedTuple):
    """The host read some `memory` before step number `position`, at a line of the user's code.

    With no `line` the read was not seen, but may have happened: with no `memory`, of any array.
    """

    memory: ByteRange | None
    owner: weakref.ref[Any] | None  # once this has died, another array may have the addresses
    position: int
    line: str


class Entry(NamedTuple):
    """What `reads` gave may enter at step number `position`: in an array, or else as a number."""

    reads: tuple[Read, ...]
    position: int
    layout: Layout | None = None
    name: str = ""


Origins = dict[ByteRange | None, Read]  # the last read of each array that some contents came from
# The unknown origin of a new array that is a library's working memory, or is being filled part by
# part. Only kernels are refused it, so that a constant can be plotted or summarised.
_INCIDENTAL = ByteRange(None, 0, 0)


class _Known(NamedTuple):
    owner: weakref.ref[Any]
    memory: ByteRange | None  # unless it is a NumPy array, which can be asked
    origins: Origins


class HostReads:
    """Arrays are known by their *owner*, the array that their memory belongs to."""

    def __init__(self, steps: Sequence[object]) -> None:
        self.entries: dict[object, Entry] = {}
        self._steps = steps
        self._known: dict[int, _Known] = {}
        self._aliases: dict[int, object] = {}  # written owners of memory that others may share
        self._named: list[weakref.ref[Array]] = []  # by the code that the tape records
        self._borrowed = BorrowedArrays()
        self._used: set[Layout] = set()
        self._periods: list[Period] = []  # before the first launch, and from then on
        self._last_number: tuple[object, object] = None, None  # and the key of its entry

    def start(self, frame: FrameType) -> None:
        for array in arrays_named_in(frame):
            if not isinstance(array, _ARRAYS):
                self._borrowed.named.append(array)
            elif _may_have_derivative(array):
                self._named.append(weakref.ref(self._watch(array)))
        self._periods.append(Period())

    def stop(self) -> None:
        self._periods[0].end()
        self._known.clear()
        self._aliases.clear()
        self._borrowed.named.clear()
        self._periods, self._last_number = [], (None, None)

    def launching(self) -> None:
        """The tape's own thread is about to launch."""
        if len(self._periods) == 1:
            self._periods.append(Period())

    def concerns(self, buffer: Buffer) -> bool:
        """Whether the tape's code can name the array, or has computed it from another."""
        if self._borrowed.is_old(layout_of(buffer).byte_range):
            return True
        if (array := _array_of(buffer)) is None:
            return False
        owner = _owner(array)
        return bool(self._noted(owner)) or any(_owner(x) is owner for x in _alive(self._named))

    def use(self, buffer: Buffer, layout: Layout, is_read: bool) -> None:
        """The next step uses the array. From now on it is watched."""
        if buffer.dtype.kind not in "fcV":
            return
        array, position = _array_of(buffer), len(self._steps)
        origins = {} if array is None else self._origins(array, is_read)
        is_borrowed = array is None or _is_alias(array)
        origins = origins | self._shared_origins(layout.byte_range, is_borrowed)
        if layout not in self._used:
            self._used.add(layout)
            if array is not None:
                self._watch(array)
            if is_borrowed:
                sources = self._borrowed.sources(buffer, layout, is_read)
                origins = origins | {memory: Read(memory, None, position, "") for memory in sources}
        if origins:
            self.entries[layout, position] = Entry(
                tuple(origins.values()), position, layout, buffer.name
            )

    def saw(self, sources: Sequence[Any], result: Any) -> None:
        """The host made or changed `result` from the arrays among `sources`."""
        arrays = [x for x in sources if isinstance(x, _ARRAYS) and _may_have_derivative(x)]
        if isinstance(result, Unrecorded):
            self._number(arrays, result, result.where)
            return
        results = [x for x in _parts(result) if _may_have_derivative(x)]
        if not results or (line := _users_line()) is None:
            return
        for each in results:
            if isinstance(each, _ARRAYS):
                self._array(arrays, each, line)
            else:
                self._number(arrays, each, line)

    def _array(self, arrays: Sequence[Array], result: Array, line: str) -> None:
        owner, others = _owner(self._watch(result)), []
        for array in arrays:
            if _owner(array) is owner:
                self._watch(array)
            elif not _is_lent_view(array, result):
                others.append(array)
        # A new array came from `others` alone, but a view has whatever its owner had.
        is_given = any(result is array for array in arrays)
        is_view = len(others) < len(arrays) and not is_given
        self._origins(result, is_view).update(self._reads(others, line))
        if others and (is_given or is_view) and _is_alias(result):
            self._aliases[id(owner)] = owner
        is_subclass = isinstance(result, np.ndarray) and type(result) is not np.ndarray
        if is_subclass and not (is_given or isinstance(result, ExportingArray)):
            self._number(arrays, result, line)  # its own reads cannot be watched

    def _number(self, arrays: Sequence[Array], value: object, line: str) -> None:
        """The host has got `value` from `arrays`, and there is no telling where it goes."""
        reads, position = self._reads(arrays, line), len(self._steps)
        reads.pop(_INCIDENTAL, None)
        key = *reads, position
        self._last_number = (None, None) if key in self.entries else (value, key)
        self.entries[key] = Entry(tuple(reads.values()), position)

    def declare_constant(self, value: Any) -> None:
        """`value` is a new array, or a number."""
        if isinstance(value, _ARRAYS):
            self._origins(self._watch(value), False).clear()
        elif value is self._last_number[0]:
            self.entries.pop(self._last_number[1], None)

    def _reads(self, arrays: Sequence[Array], line: str) -> Origins:
        reads: Origins = {}
        for array in arrays:
            reads |= self._origins(array)
            if (is_alias := _is_alias(array)) or self._aliases:
                reads |= self._shared_origins(_memory(array), is_alias)
        return reads | dict(self._read(array, line) for array in arrays)

    def _read(self, array: Array, line: str) -> tuple[ByteRange, Read]:
        memory, owner = _memory(array), None if _is_alias(array) else weakref.ref(_owner(array))
        return memory, Read(memory, owner, len(self._steps), line)

    def _noted(self, owner: Any) -> Origins | None:
        known = self._known.get(id(owner))
        return known.origins if known is not None and known.owner() is owner else None

    def _origins(self, array: Array, is_read: bool = True) -> Origins:
        """Where the contents came from. An array that is not read may hold anything."""
        origins = self._noted(owner := _owner(array))
        if isinstance(array, BorrowedArray):  # whose allocation may have moved
            origins = {} if origins is None else origins
            self._known[id(owner)] = _Known(weakref.ref(owner), array.whole, origins)
        elif origins is None:
            origins = self._unseen_origins(array, owner) if is_read else {}
            self._known[id(owner)] = _Known(weakref.ref(owner), None, origins)
        return origins

    def _shared_origins(self, memory: ByteRange, is_alias: bool) -> Origins:
        """Those of other owners' arrays in the same memory."""
        found: Origins = {}
        for key in tuple(self._known if is_alias else self._aliases):
            known = self._known.get(key)
            if known and known.origins and (owner := known.owner()) is not None:
                found |= known.origins if memory.overlaps(known.memory or _memory(owner)) else {}
        return found

    def _unseen_origins(self, array: Any, owner: NDArray[Any]) -> Origins:
        """For an array that is met for the first time. One from before the tape has none."""
        made_in = [period.allocated(owner) for period in self._periods]
        is_plain_block = isinstance(array, MemoryBlock) and owner.dtype.kind == "u"
        if not any(made_in) or is_plain_block:
            return {}
        contents = np.asarray(owner if isinstance(array, MemoryBlock) else array)
        if (value := _only_value(contents)) is None:
            read = Read(None, None, 0 if made_in[0] else len(self._steps), "")
            return {None if _is_users_operand() else _INCIDENTAL: read}
        # It comes from `np.zeros` or `np.full`, unless it is a copy of an array like it.
        met = [*self._named, *(known.owner for known in tuple(self._known.values()))]
        others = (x for x in _alive(met if any(value) else ()) if isinstance(x, np.ndarray))
        twins = [x for x in others if _only_value(np.asarray(x)) == value]
        return dict(self._read(twin, "") for twin in twins)

    def _watch(self, array: Array) -> Array:
        """Watch a NumPy array, and those that it is a view of."""
        if type(array) is np.ndarray:
            watch(owner := array)
            while isinstance(owner.base, np.ndarray):
                watch(owner := owner.base)
            # NumPy ties a view to the owner only across arrays of one type, but a block counts
            # the references to the owner to tell whether its memory is shared.
            if owner is not array and owner is not array.base:
                weakref.finalize(array, id, owner)
        return array


def _array_of(buffer: Buffer) -> Array | None:
    return buffer.array if buffer.block is None else buffer.block


def _alive(references: Sequence[weakref.ref[Any]]) -> list[Any]:
    return [array for reference in references if (array := reference()) is not None]


def _owner(array: Any) -> Any:
    if isinstance(array, BorrowedArray):
        return array.owner
    if isinstance(array, MemoryBlock):
        with array._lock:
            array = array._host_memory()
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _is_alias(array: Array) -> bool:
    """Whether the memory may belong to some other array than its owner, and so outlive that."""
    if isinstance(array, BorrowedArray):
        return array.is_shared
    return isinstance(array, np.ndarray) and not _owner(array).flags.owndata


def _is_lent_view(array: Array, result: Array) -> bool:
    """Whether NumPy and another library have merely handed memory from one to the other."""
    is_handed = isinstance(array, BorrowedArray) != isinstance(result, BorrowedArray)
    return is_handed and _memory(array).overlaps(_memory(result))


def _memory(array: Array) -> ByteRange:
    if isinstance(array, MemoryBlock):
        return layout_of(describe(array, "the block")).byte_range
    return array.memory if isinstance(array, BorrowedArray) else ByteRange("host", *bounds(array))


def _only_value(array: NDArray[Any]) -> bytes | None:
    """The bytes of each element, if they are all the same."""
    if not array.size:
        return b""
    first, value = array.flat[0], bytes(array.flat[0].tobytes())
    if value != array.flat[-1].tobytes():
        return None
    return value if (array == first if first == first else array != array).all() else None


def _parts(result: Any) -> Sequence[Any]:
    is_group = isinstance(result, tuple) or (
        isinstance(result, list) and all(isinstance(item, np.ndarray) for item in result)
    )
    return result if is_group else (result,)


def _may_have_derivative(value: Any) -> bool:
    if isinstance(value, np.ndarray | MemoryBlock):
        return value.dtype.kind in "fcV"
    return not isinstance(value, _WITHOUT_DERIVATIVE)


def _is_users_operand() -> bool:
    """Whether the user's own code is handing an array to NumPy's arithmetic or to a kernel."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith("clcuda."):
        if module.endswith((".compiled_calls", ".tensor_reads")):
            return False
        frame = frame.f_back
    return not frame or _INSTALLED.isdisjoint(PurePath(frame.f_code.co_filename).parts)


def _users_line() -> str | None:
    """The line that is reading an array, or None if that is our own doing."""
    frame: FrameType | None = sys._getframe(1)
    passing: tuple[str, ...] = _LIBRARIES
    while frame is not None:
        if (module := str(frame.f_globals.get("__name__"))) in _TAKING_NUMBERS:
            passing = *_LIBRARIES, "clcuda."
        if module not in _PASSING_ON and not f"{module}.".startswith(passing):
            is_ours = module.startswith("clcuda.")
            return None if is_ours else f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        frame = frame.f_back
    return None
