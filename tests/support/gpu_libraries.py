"""What PyTorch and CuPy present on a GPU, over the stand-in driver's memory.

Each function changes the process through `patch`, a `pytest.MonkeyPatch`. In what it gives,
`current` is the handle of the library's stream, `over` makes an array at a device address, and
`asked` counts the uses of the protocols.
"""

import ctypes
import sys
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.support.runtime import capsule_words


def pytorch(patch, device_type=2):
    """Tensors are the real ones, but all say that they are on a GPU. PyTorch never reads them."""
    import torch

    def export(tensor, stream=None):
        library.asked += 1
        capsule = on_cpu(tensor)
        capsule_words(capsule)[1] = device_type
        return capsule

    def over(address, size, dtype="float32"):
        memory = (ctypes.c_char * (size * np.dtype(dtype).itemsize)).from_address(address)
        return torch.frombuffer(memory, dtype=getattr(torch, dtype))

    library, on_cpu = SimpleNamespace(current=0, asked=0, over=over), torch.Tensor.__dlpack__
    for owner, name, value in (
        (torch.Tensor, "is_cuda", torch.Tensor.is_cpu),
        (torch.Tensor, "is_cpu", False),
        (torch.Tensor, "get_device", lambda tensor: 0),
        (torch.Tensor, "__dlpack_device__", lambda tensor: (device_type, 0)),
        (torch.Tensor, "__dlpack__", export),
        (torch._C, "_cuda_getCurrentRawStream", lambda ordinal: library.current),
        (torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=library.current)),
    ):
        patch.setattr(owner, name, value, raising=False)
    return library


def cupy(patch):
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
    patch.setitem(sys.modules, "cupy", module)
    return module
