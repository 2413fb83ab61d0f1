"""Memory that stays where it is allocated."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, aligned_zeros, checked_shape
from clcuda.api.devices.registry import current_device
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.dtypes import element_dtype


class RawMemory(ABC):
    """Zeros, allocated at once."""

    def __init__(self, type: Any, shape: int | tuple[int, ...]) -> None:
        self.dtype = element_dtype(type)
        self.shape = checked_shape(shape)
        self._freed = False

    @abstractmethod
    def _contents(self, name: str) -> NDArray[Any] | MemoryBlock:
        """The array behind it. Errors call this memory `name`."""

    @abstractmethod
    def _drop(self) -> None: ...

    def _check(self, name: str = "this") -> None:
        if self._freed:
            raise ValueError(f"{name} is {type(self).__name__} that has been freed")

    def free(self) -> None:
        """Give up the memory, as soon as no array shares it and no kernel uses it."""
        if self._freed:
            raise ValueError(f"the {type(self).__name__} has been freed already")
        self._freed = True
        self._drop()

    def __len__(self) -> int:
        return self.shape[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._freed:
            self.free()


class HostMemory(RawMemory):
    """Host memory. If `pinned` and a GPU is current, it is page-locked, which speeds copies up."""

    def __init__(self, type: Any, shape: int | tuple[int, ...], pinned: bool = False) -> None:
        super().__init__(type, shape)
        self._array = aligned_zeros(self.shape, self.dtype)
        nbytes = self._array.nbytes
        if pinned and nbytes and (memory := current_device().pinned(nbytes)) is not None:
            memory[:] = 0
            self._array = np.ndarray(self.shape, self.dtype, memory)

    @property
    def address(self) -> int:
        return address_of(self.numpy())

    def numpy(self) -> NDArray[Any]:
        """An array over the memory."""
        self._check()
        return self._array.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        return self.numpy()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.numpy()[key] = value

    def _contents(self, name: str) -> NDArray[Any]:
        self._check(name)
        return self.numpy()

    def _drop(self) -> None:
        self._array = np.empty(0, self.dtype)


class DeviceMemory(RawMemory):
    """Memory on the current device, which only kernels and `memcpy` can reach."""

    def __init__(self, type: Any, shape: int | tuple[int, ...]) -> None:
        super().__init__(type, shape)
        self.device = current_device()
        self._block = MemoryBlock(self.dtype, self.shape)
        self._block._view(self.device.default_stream, False)

    @property
    def address(self) -> int:
        """The pointer, for other code to read and write through."""
        self._check()
        block = self._block
        if self.device.is_host:
            self._exposed: NDArray[Any] | None = block.numpy()  # keeps the block coherent with it
            return address_of(self._exposed)
        if self.device.sharing is None:
            raise ValueError(f"memory on {self.device.name} has no address that other code can use")
        return block._lend_for_good(self.device)

    def _contents(self, name: str) -> MemoryBlock:
        self._check(name)
        return self._block

    def _drop(self) -> None:
        self._block.free()
        self._block._permanent_lease = self._exposed = None
