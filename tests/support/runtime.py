"""A few kernels for the tests of memory and streams, and stand-ins for other libraries' arrays."""

import ctypes
import subprocess
import sys

import numpy as np

import clcuda.api as cu
from clcuda.api.backends.cuda.context import as_int
from clcuda.driver_api import driver, ffi

SOURCE = """
(defglobal gain 2.0 :constant)
(defkernel add (void ((x float*) (amount float) (n int)))
  (let ((i (+ (* block-dim-x block-idx-x) thread-idx-x)))
    (when (< i n) (set (aref x i) (+ (aref x i) amount)))))
(defkernel assign (void ((to (array float 1)) (from (array float 1)) (n int)))
  (do ((i 0 (+ i 1))) ((>= i n)) (set (aref to i) (aref from i))))
(defkernel amplify (void ((rows float**) (n int)))
  (do ((i 0 (+ i 1))) ((>= i n)) (set (aref (aref rows i) 0) (* gain (aref (aref rows i) 0)))))
(defkernel double-on-host (void ((x float*) (n int)))
  (declare (device cpu))
  (do ((i 0 (+ i 1))) ((>= i n)) (set (aref x i) (* 2.0 (aref x i)))))
(defkernel insist (void ((n int))) (assert (> n 0)))
"""
kernels = cu.module(SOURCE)


def add(x, amount=1.0, n=None, **options):
    n = len(x) if n is None else n
    kernels.add(x, amount, n, grid_dim=n // 32 + 1, block_dim=32, **options)


def assign(to, source, n=None, **options):
    kernels.assign(to, source, len(to) if n is None else n, **options)


def floats(n=8):
    return np.arange(n, dtype=np.float32)


def run_python(code, env):
    command = [sys.executable, "-c", f"import numpy as np, clcuda.api as cu\n{code}"]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


def side_stream():
    """A stream of another library's, which the default stream does not wait for."""
    with cu.current_device().context.current():
        return as_int(driver.cuStreamCreate(driver.CU_STREAM_NON_BLOCKING))


def queue_fill(address, value, n, stream=0):
    with cu.current_device().context.current():
        bits = int(np.float32(value).view(np.uint32))
        driver.cuMemsetD32Async(address, bits, n, ffi.cast("CUstream", stream))


def read_floats(address, n, stream=0):
    """What is at a device pointer once `stream`, and nothing else, has been waited for."""
    out = np.empty(n, np.float32)
    with cu.current_device().context.current():
        driver.cuMemcpyDtoHAsync(
            ffi.from_buffer(out), address, out.nbytes, ffi.cast("CUstream", stream)
        )
        driver.cuStreamSynchronize(ffi.cast("CUstream", stream))
    return out.tolist()


class ForeignMemory:
    """float32 values in GPU memory that clcuda did not allocate."""

    def __init__(self, values):
        self.values = np.asarray(values, np.float32)
        self.device = cu.current_device()
        with self.device.context.current():
            self.address = driver.cuMemAlloc(self.values.nbytes)
            driver.cuMemcpyHtoD(self.address, ffi.from_buffer(self.values), self.values.nbytes)

    def __len__(self):
        return len(self.values)

    def read(self, stream=0):
        return read_floats(self.address, len(self), stream)


class InterfaceArray(ForeignMemory):
    def __init__(self, values, **fields):
        super().__init__(values)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": self.values.shape,
            "typestr": "<f4",
            "data": (self.address, False),
        } | fields


def capsule_words(capsule):
    """The start of an unversioned DLTensor: its pointer, then device type and index in one word."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return (ctypes.c_uint64 * 2).from_address(address)


class DlpackArray(ForeignMemory):
    """A producer from before DLPack 1, which notes the streams that it is given."""

    def __init__(self, values):
        super().__init__(values)
        self.streams = []

    def __dlpack_device__(self):
        return 2, self.device.ordinal

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.values.__dlpack__()
        capsule_words(capsule)[:] = self.address, 2 | self.device.ordinal << 32
        return capsule


def lose_context(**options):
    """Queue a failed assertion of CUDA's own, which ends the context."""
    source = 'extern "C" __global__ void insist(int n) { assert(n > 0); }'
    cu.RawKernel(source, "insist", ["int"])(0, grid_dim=1, block_dim=1, **options)
