"""What a back end provides. Memory, streams and launches are written against this alone.

An abstract method is required. A method with a body is an optional ability, and the body is what
a device gets that lacks it.
"""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, bytes_at, is_aligned
from clcuda.api.devices import transfers
from clcuda.api.devices.geometry import WIDEST, Geometry
from clcuda.api.errors import Triple
from clcuda.lang.ir import nodes as ir
from clcuda.lang.limits import VectorUnit

USUAL_BLOCK_SIZE = 256
_MOST_READERS = 64


class Feature(StrEnum):
    """What some devices lack. A kernel that needs it there gets a `CompileError` at its line."""

    FLOAT64 = "float64"
    INT64_ATOMICS = "64-bit atomics"
    RECURSION = "recursion"
    FENCES = "fences"
    PRINTING = "printing"
    SUBNORMALS = "subnormal floats"  # which no kernel is refused for: they count as zero
    # A block that has started keeps running, so a later one may wait for it. Only the library asks.
    FORWARD_PROGRESS = "forward progress"


class Options(NamedTuple):
    """What compiled code depends on, beside the program."""

    dense: frozenset[int] = frozenset()  # positions of shaped arrays whose last axis is dense
    fast_math: bool = False
    cuda_options: tuple[str, ...] = ()
    may_fuse: bool = True  # a product with a sum, where the compiler sees fit


class DeviceEvent(ABC):
    """A point in the work of one device's stream."""

    @property
    @abstractmethod
    def done(self) -> bool:
        """Whether the work before it has run."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the work before it."""

    @abstractmethod
    def seconds_since(self, start: Any) -> float:
        """The time since an event of the same device. Both keep time, and both are done."""


class DeviceStream(ABC):
    """A queue of work that one device runs in order.

    The device's default stream waits for all the others, and they for it. So a device may give
    its default stream whenever it is asked for a new one.
    """

    handle = 0  # what other libraries call it, on a device that has `sharing`
    is_captured = False  # by the library that lends it

    def __init__(self, device: Device) -> None:
        self.device = device

    @property
    @abstractmethod
    def done(self) -> bool:
        """Whether all that has been queued has run."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all that has been queued."""

    def wait(self, event: DeviceEvent) -> None:
        """Run what is queued next only after `event`, which may be of any device."""
        event.synchronize()

    def release(self) -> None:  # noqa: B027
        """Nothing more will be queued. A finaliser may call this, on any thread."""

    def keep(self) -> object | None:
        """Something whose life delays the stream's destruction; None if it may be gone already."""
        return self

    def follow(self, other: DeviceStream) -> None:
        """Run what is queued next only after all that `other` has queued."""
        if (_kept := other.keep()) is not None:
            self.wait(other.device.event(other))
        else:
            other.device.synchronize()


class Users:
    """The streams that used some memory last: its writer, and its readers since."""

    def __init__(self) -> None:
        self.writer: DeviceStream | None = None
        self.readers: set[DeviceStream] = set()


class Allocation(ABC):
    """A stretch of one device's memory, which orders the streams that use it.

    A back end supplies the four methods that move bytes, and none of them is given zero bytes.
    The memory goes back when this object is dropped, but not before queued work is done with it.
    """

    # None where the device's interface has no raw addresses, unless its back end makes some up.
    address: int | None = None

    def __init__(self, device: Device, users: Users | None = None) -> None:
        self.device = device
        self.users = users or Users()

    @abstractmethod
    def _write(self, data: NDArray[np.uint8], offset: int, stream: Any) -> None:
        """Copy from the host, and wait until `data` is free to change."""

    @abstractmethod
    def _read(self, data: NDArray[np.uint8], offset: int, stream: Any) -> None:
        """Copy to the host, and wait for the copy."""

    @abstractmethod
    def _copy(self, source: Any, nbytes: int, stream: Any) -> None:
        """Queue a copy from another allocation of this device."""

    @abstractmethod
    def _zero(self, nbytes: int, stream: Any) -> None:
        """Queue the clearing of the first bytes."""

    def _copy_between_devices(self, source: Allocation, nbytes: int, stream: Any) -> None:
        """Copy from another device: through the host, unless a back end knows better."""
        staged = np.empty(nbytes, np.uint8)
        source.download(address_of(staged), nbytes)
        self.upload(address_of(staged), nbytes, stream)

    def release(self) -> None:  # noqa: B027
        """Give the memory back now. Doing so twice is harmless."""

    def use(self, stream: DeviceStream, write: bool) -> None:
        """Make `stream` wait for conflicting work on others, and record that it uses the memory."""
        users = self.users
        if write or len(users.readers) > _MOST_READERS:  # a write forgets the readers
            if users.writer is not stream or users.readers:
                for other in {users.writer, *users.readers}:
                    if other is not None and other is not stream:
                        stream.follow(other)
                users.writer, users.readers = stream, set()
        elif stream is not users.writer and stream not in users.readers:
            if users.writer is not None:
                stream.follow(users.writer)
            users.readers.add(stream)

    def zero(self, nbytes: int, stream: DeviceStream) -> None:
        if nbytes:
            self.use(stream, write=True)
            self._zero(nbytes, stream)

    def upload(self, source: int, nbytes: int, stream: DeviceStream, offset: int = 0) -> None:
        """Copy from a host address, whose contents are free to change when this returns."""
        if nbytes:
            self.use(stream, write=True)
            self._write(bytes_at(source, nbytes, None), offset, stream)
            transfers.count(transfers.UPLOAD, nbytes)

    def put(self, data: bytes, stream: DeviceStream) -> None:
        """`upload` for a few words of four bytes, with no wait on a device that can do without."""
        words = np.frombuffer(data, np.uint8).copy()
        self.upload(address_of(words), words.size, stream)

    def download(self, target: int, nbytes: int, offset: int = 0) -> None:
        """Copy to a host address, after the last write, and wait for the copy."""
        if nbytes:
            stream = self.users.writer
            if stream is None or (_kept := stream.keep()) is None:
                stream = self.device.default_stream
            self.use(stream, write=False)
            self._read(bytes_at(target, nbytes, None), offset, stream)
            transfers.count(transfers.DOWNLOAD, nbytes)

    def copy_from(self, source: Allocation, nbytes: int, stream: DeviceStream) -> None:
        """Queue a copy from memory of any device."""
        if nbytes:
            self.use(stream, write=True)
            if source.device is self.device:
                source.use(stream, write=False)
                self._copy(source, nbytes, stream)
            else:
                self._copy_between_devices(source, nbytes, stream)

    def lend(self, stream: DeviceStream | None = None) -> None:
        """Another library will use the memory unseen, after our work on `stream`."""
        raise BufferError(f"memory on {self.device.name} cannot be shared with another library")

    def publish(self) -> None:  # noqa: B027
        """While the memory is lent: order the other library's later work after ours."""

    def reclaim(self) -> None:  # noqa: B027
        """The other library has let go of the memory, but its work may still be running."""


class View(NamedTuple):
    """An array in the memory of the device that runs the kernel. Offset and strides are in bytes.

    The offset is that of the first element. The view for a pointer parameter, or of a global, has
    one axis and is dense.
    """

    allocation: Allocation
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def address(self) -> int:
        """The first element's address, on a device that has raw addresses."""
        if (start := self.allocation.address) is None:
            raise ValueError(f"memory on {self.allocation.device.name} has no raw addresses")
        return start + self.offset

    def is_aligned(self, alignment: int) -> bool:
        first = (self.allocation.address or 0) + self.offset
        return is_aligned(first, self.shape, self.strides, alignment)

    def part(self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> View:
        """Another array in the same memory, which starts `offset` bytes after this one."""
        return View(self.allocation, self.offset + offset, shape, strides)


# A scalar or struct is its bytes in C's layout; a pointer to pointers is a list of arguments.
Argument = bytes | View | list["Argument"]


class Prepared(NamedTuple):
    """A kernel made ready for one shape of launch, so that a repeat has only arguments to pack.

    `start(request, stream)` takes `header` followed by the arguments, as `Packing` lays them out.
    """

    header: bytes
    start: Callable[[bytes, Any], None]


class Executable(ABC):
    """A void, explicit-grid kernel compiled for one device."""

    most_threads = WIDEST.threads  # of a block, on a device that `limits_each_kernel`

    @abstractmethod
    def launch(self, arguments: Sequence[Argument], geometry: Geometry, stream: Any) -> None:
        """Queue the kernel on one of the device's streams. A host device finishes it too.

        `arguments` has one item a parameter, then a `View` for each of the program's globals
        whose space is "global", in order. The caller has checked them and the geometry, and has
        ordered the stream after other users of their memory.
        """

    def prepare(self, geometry: Geometry) -> Prepared | None:
        """The quick way to launch this shape, on a device that `prepares_launches`."""
        return None

    def best_block_size(self, shared_bytes: int) -> int:
        """The number of threads a block that fills the device best."""
        return USUAL_BLOCK_SIZE


class Launch(NamedTuple):
    """All that a device needs to start a kernel."""

    executable: Executable
    arguments: Sequence[Argument]
    geometry: Geometry


class SharedBuffer(NamedTuple):
    """A graphics library's buffer, which is a device's memory until `unmap` is called."""

    allocation: Allocation
    unmap: Callable[[], None]  # the library's later work follows all that has been queued


class Sharing(ABC):
    """The exchange of raw pointers and streams with other libraries."""

    kind: str  # "cuda" or "hip"
    ordinal: int  # the number by which they know this GPU
    recent: Container[int]  # the `id`s that `add_recent` keeps
    recent_on_any_stream: bool  # whether that serves launches on streams other than the default

    @abstractmethod
    def stream(self, handle: int) -> DeviceStream:
        """Another library's stream."""

    @abstractmethod
    def ordinal_of(self, address: int) -> int | None:
        """The GPU that an address belongs to, if any."""

    @abstractmethod
    def borrow(self, address: int, owner: object) -> Allocation:
        """Another library's memory. `owner` is kept alive until no queued work can use it."""

    @abstractmethod
    def hold(self, owner: object, stream: Any) -> None:
        """Keep `owner` alive until what `stream` has queued is done, or with None, all work."""

    @abstractmethod
    def add_recent(self, arrays: Sequence[Any]) -> None:
        """A cheaper `hold`, which also serves later launches for as long as they are `recent`."""

    @abstractmethod
    def as_guest(
        self, handle: int, allocate: Callable[[int], tuple[int, object]]
    ) -> AbstractContextManager[None]:
        """Surrounds work that is one step on another library's stream, which it may be capturing.

        Memory then comes from `allocate`, as an address and its owner. Like the library's arrays,
        it may be dropped as soon as the work that uses it has been queued.
        """

    @abstractmethod
    def make_all_wait(self, stream: Any) -> None:
        """Make the later work of every stream, other libraries' too, wait for `stream`."""

    def map_gl_buffer(self, name: int) -> SharedBuffer | None:
        """A buffer of the current OpenGL context, if this GPU can reach it."""
        return None


class Device(ABC):
    """Somewhere that kernels run. There is one object for each name."""

    name: str
    default_stream: DeviceStream
    limits = WIDEST
    features = frozenset(Feature) - {Feature.FORWARD_PROGRESS}
    is_host = False  # whether kernels use the process's own memory, and finish before returning
    checks = False  # whether arithmetic that CUDA leaves unspecified is a fault
    prepares_launches = False  # whether `Executable.prepare` is worth asking; needs raw addresses
    limits_each_kernel = False  # whether a kernel may allow less than even a usual block
    packet_bytes = 0  # of a thread's widest load or store, on a GPU; 0 leaves that to the compiler
    has_shuffles = False  # whether a warp's lanes exchange values without memory or barriers
    sharing: Sharing | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.blocks: weakref.WeakSet[Any] = weakref.WeakSet()  # those that have a copy here

    @property
    def is_usable(self) -> bool:
        """False once its memory is lost, to a fault or to a fork."""
        return True

    @property
    def compute_units(self) -> int:
        """How many cores or multiprocessors run blocks side by side."""
        return 1

    @property
    def vector_unit(self) -> VectorUnit | None:
        """Its vector registers, if it runs programs that declare `ONE_GANG`."""
        return None

    @property
    def tile_target(self) -> Any:
        """Its own lowering of loops over tiles, if any: a `lang.passes.tiles.nodes.Target`."""
        return None

    @abstractmethod
    def allocate(self, nbytes: int) -> Allocation:
        """Memory with any contents, aligned for every type. `nbytes` may be zero."""

    @abstractmethod
    def stream(self) -> DeviceStream:
        """A new stream."""

    @abstractmethod
    def event(self, stream: Any, timing: bool = False) -> DeviceEvent:
        """An event that follows what `stream` has queued."""

    @abstractmethod
    def compile(self, program: ir.Program, options: Options) -> Executable:
        """Compile `program`, or fetch it from the disk cache."""

    @abstractmethod
    def source(self, program: ir.Program, options: Options, block: Triple) -> str:
        """The text that this device's compiler is given."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work on the device, and raise the error of any kernel that failed."""

    def graph(self, launches: Sequence[Launch]) -> Callable[[Any], None]:
        """A function that repeats `launches`, in order, on the stream that it is given."""

        def launch_each(stream: DeviceStream) -> None:
            for executable, arguments, geometry in launches:
                executable.launch(arguments, geometry, stream)

        return launch_each

    def pinned(self, nbytes: int) -> NDArray[np.uint8] | None:
        """Page-locked host memory with any contents, if copies from such memory are faster."""
        return None

    def watch_unwritten(self, block: Any, view: View) -> bool:
        """Take over the record of which of a block's elements have been written, and say so."""
        return False

    def reconfigure(self) -> None:  # noqa: B027
        """Read the settings in the environment again."""

    def trim(self) -> None:  # noqa: B027
        """Give back the memory that is kept for reuse."""

    def close(self) -> None:  # noqa: B027
        """Give up all that the device holds. Its blocks have moved to the host by now."""

    def __repr__(self) -> str:
        return f"<device {self.name}>"


class Unit(NamedTuple):
    """One of the launches of a kernel, as it would be compiled."""

    program: ir.Program
    options: Options
    block: Triple


class Adapter(NamedTuple):
    """What is known of a device before it is opened."""

    name: str
    is_gpu: bool  # which a software driver is not
    is_discrete: bool  # whether it has memory of its own
    features: frozenset[Feature]


class Backend(ABC):
    """A kind of device. Importing its module loads no driver and no compiler."""

    features = Device.features  # those of every device of this kind
    optional_features: frozenset[Feature] = frozenset()  # those that only some have

    @abstractmethod
    def open(self, detail: str) -> Device | None:
        """The device whose name has `detail` after the colon, or None if no name is like that."""

    def canonical(self, detail: str) -> str:
        """The usual spelling of `detail`, such as "0" for nothing."""
        return detail

    def open_private(self, detail: str) -> Device:
        """A device that shares nothing with the one of that name, for the caller to close."""
        raise ValueError("this kind of device has no private contexts")

    def count(self) -> int:
        """How many devices of this kind can be opened by number."""
        return 0

    def adapters(self) -> list[Adapter]:
        """The devices of this kind that can be used here, best first. It opens none of them."""
        return []

    def default(self) -> tuple[Device | None, str]:
        """The device for a program that names none; or None, and why, if one cannot be used."""
        return None, ""

    def describe(self) -> Iterator[tuple[str, str]]:
        """The rows of `clcuda info`, each a label and a text. What is missing is a row too."""
        return iter(())

    def explain(self, units: Sequence[Unit]) -> list[str]:
        """Paragraphs on how a kernel would run, and on what keeps it from running faster."""
        return []

    def emit(self, form: str, units: Sequence[Unit], arch: str) -> bytes:
        """A kernel in one of the forms that the registry lists for this back end."""
        device = self.open(self.canonical(""))
        assert device is not None
        return "\n".join(device.source(*unit) for unit in units).encode()
