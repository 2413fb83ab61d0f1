"""Modules that present what PyTorch and CuPy present on a GPU, over the stand-in driver's memory.

Put one in `sys.modules`. `current` is the handle of the library's stream, `over` makes an array at
a device address, and `asked` counts the uses of the protocols.
"""

import ctypes
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.support.runtime import capsule_words


def pytorch():
    """Its tensors are real ones, which say that they are on a GPU. PyTorch never reads them."""
    import torch

    module = ModuleType("torch")
    vars(module).update(vars(torch), current=0, asked=0)

    class Tensor(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl
        is_cuda, is_cpu, ordinal = torch.Tensor.is_cpu, False, 0

        def get_device(self):
            return self.ordinal

        def __dlpack_device__(self):
            return 2, self.ordinal

        def __dlpack__(self, stream=None):
            module.asked += 1
            capsule = super().__dlpack__()
            capsule_words(capsule)[1] = 2 | self.ordinal << 32
            return capsule

    def over(address, size, dtype="float32"):
        memory = (ctypes.c_char * (size * np.dtype(dtype).itemsize)).from_address(address)
        return torch.frombuffer(memory, dtype=getattr(torch, dtype)).as_subclass(Tensor)

    module.Tensor, module.over = Tensor, over
    module._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda ordinal: module.current)
    module.cuda = SimpleNamespace(
        current_stream=lambda ordinal: SimpleNamespace(cuda_stream=module.current)
    )
    return module


def cupy():
    module = ModuleType("cupy")
    module.current = module.asked = 0

    class Stream:
        ptr = property(lambda self: module.current)

    class ndarray:
        _c_contiguous = True

        def __init__(self, address, size, dtype="float32", step=1):
            self.data = SimpleNamespace(ptr=address, device_id=0)
            self.dtype, self.shape, self.size = np.dtype(dtype), (size,), size
            self.nbytes, self._c_contiguous = size * self.dtype.itemsize, step == 1
            self.strides = (step * self.dtype.itemsize,)

        @property
        def __cuda_array_interface__(self):
            module.asked += 1
            return {
                "version": 3,
                "shape": self.shape,
                "typestr": self.dtype.str,
                "strides": None if self._c_contiguous else self.strides,
                "data": (self.data.ptr, False),
                "stream": module.current or 1,
            }

    stream = Stream()
    module.ndarray = module.over = ndarray
    module.cuda = SimpleNamespace(
        get_current_stream=lambda ordinal: stream, runtime=SimpleNamespace(is_hip=False)
    )
    module.show_config = print
    return module
