"""Memory that stays where it is allocated."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, aligned_zeros, checked_shape
from clcuda.api.devices.registry import current_device
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.dtypes import element_dtype


class RawMemory:
    """Zeros, allocated at once."""

    def __init__(self, memory: NDArray[Any] | MemoryBlock) -> None:
        self.dtype, self.shape = memory.dtype, memory.shape
        self._memory: Any = memory

    def _contents(self, name: str = "this") -> Any:
        """The array or the block behind it. Errors call this memory `name`."""
        if self._memory is None:
            raise ValueError(f"{name} is {type(self).__name__} that has been freed")
        return self._memory

    def free(self) -> None:
        """Give up the memory, as soon as no array shares it and no kernel uses it."""
        if self._memory is None:
            raise ValueError(f"the {type(self).__name__} has been freed already")
        self._memory = None

    def __len__(self) -> int:
        return self.shape[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._memory is not None:
            self.free()


class HostMemory(RawMemory):
    """Host memory. If `pinned` and a GPU is current, it is page-locked, which speeds copies up."""

    def __init__(self, type: Any, shape: int | tuple[int, ...], pinned: bool = False) -> None:
        array = aligned_zeros(checked_shape(shape), element_dtype(type))
        if pinned and array.size and (memory := current_device().pinned(array.nbytes)) is not None:
            memory[:] = 0
            array = np.ndarray(array.shape, array.dtype, memory)
        super().__init__(array)

    @property
    def address(self) -> int:
        return address_of(self.numpy())

    def numpy(self) -> NDArray[Any]:
        """An array over the memory."""
        array: NDArray[Any] = self._contents().view()
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        return self.numpy()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.numpy()[key] = value


class DeviceMemory(RawMemory):
    """Memory on the current device, which only kernels and `memcpy` can reach."""

    def __init__(self, type: Any, shape: int | tuple[int, ...]) -> None:
        self.device = current_device()
        self._block = MemoryBlock(type, shape)
        self._block._view(self.device.default_stream, False)
        super().__init__(self._block)

    @property
    def address(self) -> int:
        """The pointer, for other code to read and write through."""
        block: MemoryBlock = self._contents()
        if self.device.is_host:
            self._exposed: NDArray[Any] | None = block.numpy()  # keeps the block coherent with it
            return address_of(self._exposed)
        if self.device.sharing is None:
            raise ValueError(f"memory on {self.device.name} has no address that other code can use")
        return block._lend_permanently(self.device)

    def free(self) -> None:
        super().free()
        self._block.free()
        self._block._permanent_lease = self._exposed = None
