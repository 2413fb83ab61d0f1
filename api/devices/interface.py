"""What a device must provide. Kernels, memory blocks and streams are written against this alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from clcuda.api.errors import Triple
    from clcuda.lang.ir import nodes as ir


class View(NamedTuple):
    """An array in the memory of the device that runs the kernel. Strides are in bytes.

    The view for a pointer parameter, or of a global, has one axis and is dense.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


# A scalar or struct is its bytes in C's layout; a pointer to pointers is a list of arguments.
Argument = bytes | View | list["Argument"]


class Options(NamedTuple):
    """What compiled code depends on, beside the program."""

    dense: frozenset[int] = frozenset()  # positions of shaped arrays whose last axis is dense
    fast_math: bool = False
    cuda_options: tuple[str, ...] = ()


class Executable(ABC):
    """A void, explicit-grid kernel made ready for one device."""

    @abstractmethod
    def launch(
        self,
        arguments: Sequence[Argument],
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        stream: int,
    ) -> None:
        """Start the kernel; the caller has checked the arguments and the launch's shape.

        `arguments` has one item a parameter, then a `View` for each of the program's globals
        whose space is "global", in order. `stream` is a CUDA stream's handle, 0 for the default.
        A host device has finished when this returns.
        """


class Device(ABC):
    """Somewhere that kernels run. There is one object for each name."""

    name: str
    is_host: bool  # whether kernels read the process's own memory
    checks = False  # whether arithmetic that CUDA leaves unspecified is a fault

    @abstractmethod
    def compile(self, program: ir.Program, options: Options) -> Executable:
        """Compile `program`, or fetch it from the disk cache."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work on the device."""

    def __repr__(self) -> str:
        return f"<device {self.name}>"
