# A kernel's types, and the names that `cu.` has only inside a kernel.
# Written by scripts/editor_stub.py: do not edit.

import builtins as _python
from collections.abc import Iterable
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

class _Anything(Any):  # type: ignore[misc]
    def __class_getitem__(cls, parts: Any) -> Any: ...

# mypy, which takes this name for true, allows a rank in `Array[float32, 2]` only if Array is Any.
# Pyright allows it only in a class that has __class_getitem__.
MYPY: Literal[False]

if MYPY:
    int8: Any
    uint8: Any
    int16: Any
    uint16: Any
    int32: Any
    uint32: Any
    int64: Any
    uint64: Any
    float16: Any
    float32: Any
    float64: Any
    complex64: Any
    complex128: Any
    int2: Any
    int3: Any
    int4: Any
    float2: Any
    float3: Any
    float4: Any
    double2: Any
    double3: Any
    double4: Any
    Array: Any
    Pointer: Any
    Const: Any
    Vector: Any
    Matrix: Any
    real: Any
    bfloat16: Any
else:
    int8: TypeAlias = np.int8
    uint8: TypeAlias = np.uint8
    int16: TypeAlias = np.int16
    uint16: TypeAlias = np.uint16
    int32: TypeAlias = np.int32
    uint32: TypeAlias = np.uint32
    int64: TypeAlias = np.int64
    uint64: TypeAlias = np.uint64
    float16: TypeAlias = np.float16
    float32: TypeAlias = np.float32
    float64: TypeAlias = np.float64
    complex64: TypeAlias = np.complex64
    complex128: TypeAlias = np.complex128
    int2: TypeAlias = _Anything
    int3: TypeAlias = _Anything
    int4: TypeAlias = _Anything
    float2: TypeAlias = _Anything
    float3: TypeAlias = _Anything
    float4: TypeAlias = _Anything
    double2: TypeAlias = _Anything
    double3: TypeAlias = _Anything
    double4: TypeAlias = _Anything
    Array: TypeAlias = _Anything
    Pointer: TypeAlias = _Anything
    Const: TypeAlias = _Anything
    Vector: TypeAlias = _Anything
    Matrix: TypeAlias = _Anything
    real: TypeAlias = _python.float
    bfloat16: TypeAlias = _Anything

thread_idx_x: _python.int
thread_idx_y: _python.int
thread_idx_z: _python.int
block_idx_x: _python.int
block_idx_y: _python.int
block_idx_z: _python.int
block_dim_x: _python.int
block_dim_y: _python.int
block_dim_z: _python.int
grid_dim_x: _python.int
grid_dim_y: _python.int
grid_dim_z: _python.int
pi: _python.float
infinity: _python.float
nan: _python.float
warp_size: _python.int
threadIdx: Any
blockIdx: Any
blockDim: Any
gridDim: Any
grid: Any
gridsize: Any
warpsize: Any
laneid: Any
shared: Any
local: Any
atomic: Any
threadfence_block: Any
shfl_sync: Any
shfl_up_sync: Any
shfl_down_sync: Any
shfl_xor_sync: Any
ballot_sync: Any
any_sync: Any
all_sync: Any
activemask: Any
syncthreads_count: Any
syncthreads_or: Any
syncthreads_and: Any
selp: Any
bool: Any
int: Any
uint: Any
long: Any
ulong: Any
half: Any
float: Any
double: Any
curand_state_xorwow: Any

def __divide(x: SupportsFloat, y: SupportsFloat, /) -> _python.float:
    """For float32."""
def __exp(x: SupportsFloat, /) -> _python.float:
    """For float32."""
def abs(x: SupportsFloat, /) -> Any:
    """For int32, uint32, int64, uint64, float32, float64."""
def acos(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def acosh(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def aref(array: Any, *indices: SupportsIndex) -> Any: ...
def array_dimension(array: Any, axis: SupportsIndex, /) -> _python.int: ...
def ash(x: SupportsIndex, count: SupportsIndex, /) -> _python.int: ...
def asin(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def asinh(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def atan(y: SupportsFloat, x: SupportsFloat = ..., /) -> _python.float: ...
def atan2(x: SupportsFloat, y: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def atanh(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def atomic_add(place: Any, value: SupportsFloat, /) -> Any:
    """For int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, bfloat16, float32, float64."""
def atomic_and(place: Any, value: Any, /) -> Any:
    """For bool, int8, uint8, int16, uint16, int32, uint32, int64, uint64."""
def atomic_cas(place: Any, expected: SupportsIndex, new: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def atomic_dec(place: Any, value: SupportsIndex, /) -> _python.int:
    """For uint32."""
def atomic_div(place: Any, value: SupportsFloat, /) -> _python.float:
    """For float16, bfloat16, float32, float64."""
def atomic_exch(place: Any, value: SupportsFloat, /) -> Any:
    """For int32, uint32, int64, uint64, float32, float64."""
def atomic_fmax(place: Any, value: SupportsFloat, /) -> _python.float:
    """For float16, bfloat16, float32, float64."""
def atomic_fmin(place: Any, value: SupportsFloat, /) -> _python.float:
    """For float16, bfloat16, float32, float64."""
def atomic_inc(place: Any, value: SupportsIndex, /) -> _python.int:
    """For uint32."""
def atomic_load(place: Any, /) -> Any:
    """For int32, uint32, int64, uint64, float32, float64."""
def atomic_max(place: Any, value: SupportsFloat, /) -> Any:
    """For int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, bfloat16, float32, float64."""
def atomic_min(place: Any, value: SupportsFloat, /) -> Any:
    """For int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, bfloat16, float32, float64."""
def atomic_mul(place: Any, value: SupportsFloat, /) -> Any:
    """For int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, bfloat16, float32, float64."""
def atomic_or(place: Any, value: Any, /) -> Any:
    """For bool, int8, uint8, int16, uint16, int32, uint32, int64, uint64."""
def atomic_store(place: Any, value: SupportsFloat, /) -> None:
    """For int32, uint32, int64, uint64, float32, float64."""
def atomic_sub(place: Any, value: SupportsFloat, /) -> Any:
    """For int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, bfloat16, float32, float64."""
def atomic_xor(place: Any, value: Any, /) -> Any:
    """For bool, int8, uint8, int16, uint16, int32, uint32, int64, uint64."""
def ballot(test: Any, /) -> _python.int:
    """For bool."""
def block_max(value: Any, /) -> Any: ...
def block_min(value: Any, /) -> Any: ...
def block_scan(value: Any, /) -> Any: ...
def block_sum(value: Any, /) -> Any: ...
def brev(x: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def cbrt(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def ceiling(x: SupportsFloat, divisor: SupportsFloat = ..., /) -> _python.int: ...
def clamp(x: SupportsFloat, low: SupportsFloat, high: SupportsFloat, /) -> Any: ...
def clz(x: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def copysign(x: SupportsFloat, y: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def cos(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def cosh(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def cross(a: Any, b: Any, /) -> Any: ...
def curand_init_xorwow(seed: Any, sequence: Any, offset: Any, state: Any, /) -> Any: ...
def curand_normal_double_xorwow(state: Any, /) -> Any: ...
def curand_normal_float_xorwow(state: Any, /) -> Any: ...
def curand_uniform_double_xorwow(state: Any, /) -> Any: ...
def curand_uniform_float_xorwow(state: Any, /) -> Any: ...
def curand_xorwow(state: Any, /) -> Any: ...
def dot(x: Any, y: Any, /) -> Any:
    """For vectors."""
def double_as_long(x: SupportsFloat, /) -> _python.int:
    """For float64."""
def double_to_int_rn(x: Any, /) -> Any: ...
def erf(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def erfc(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def erfinv(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def evenp(x: SupportsFloat, /) -> _python.bool: ...
def exp(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def exp10(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def exp2(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def expm1(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def expt(base: SupportsFloat, power: SupportsFloat, /) -> Any: ...
def fceiling(x: SupportsFloat, divisor: SupportsFloat = ..., /) -> _python.float: ...
def ffloor(x: SupportsFloat, divisor: SupportsFloat = ..., /) -> _python.float: ...
def ffs(x: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def float_as_int(x: SupportsFloat, /) -> _python.int:
    """For float32."""
def float_as_uint(x: SupportsFloat, /) -> _python.int:
    """For float32."""
def floor(x: SupportsFloat, divisor: SupportsFloat = ..., /) -> _python.int: ...
def fma(x: SupportsFloat, y: SupportsFloat, z: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def fround(x: SupportsFloat, divisor: SupportsFloat = ..., /) -> _python.float: ...
def ftruncate(x: SupportsFloat, divisor: SupportsFloat = ..., /) -> _python.float: ...
def hypot(x: SupportsFloat, y: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def int_as_float(x: SupportsIndex, /) -> _python.float:
    """For int32."""
def isfinite(x: SupportsFloat, /) -> _python.bool:
    """For float32, float64."""
def isinf(x: SupportsFloat, /) -> _python.bool:
    """For float32, float64."""
def isnan(x: SupportsFloat, /) -> _python.bool:
    """For float32, float64."""
def lane_id() -> _python.int: ...
def ldexp(x: SupportsFloat, y: SupportsIndex, /) -> _python.float:
    """For float32, float64."""
def length(array: Any, /) -> _python.int: ...
def lgamma(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def local_array(shape: Any, type: Any, /) -> Any: ...
def log(x: SupportsFloat, base: SupportsFloat = ..., /) -> _python.float: ...
def log10(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def log1p(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def log2(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def logand(x: Any, *others: Any) -> Any: ...
def logcount(x: SupportsIndex, /) -> _python.int: ...
def logior(x: Any, *others: Any) -> Any: ...
def lognot(x: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def logxor(x: Any, *others: Any) -> Any: ...
def long_as_double(x: SupportsIndex, /) -> _python.float:
    """For int64."""
def max(x: Any, *others: Any, axis: Any = ..., keepdims: _python.bool = ...) -> Any: ...
def min(x: Any, *others: Any, axis: Any = ..., keepdims: _python.bool = ...) -> Any: ...
def minusp(x: SupportsFloat, /) -> _python.bool: ...
def mod(x: SupportsFloat, y: SupportsFloat, /) -> Any:
    """For int32, uint32, int64, uint64, float32, float64."""
def mul_hi(x: SupportsIndex, y: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def oddp(x: SupportsFloat, /) -> _python.bool: ...
def plusp(x: SupportsFloat, /) -> _python.bool: ...
def pointer(place: Any, /) -> Any: ...
def popc(x: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def pow(base: SupportsFloat, power: SupportsFloat, /) -> Any: ...
def preduce(combine: Any, values: Iterable[Any], initial: Any = ..., /) -> Any: ...
def printf(format: str, *values: Any) -> None: ...
def rem(x: SupportsFloat, y: SupportsFloat, /) -> Any:
    """For int32, uint32, int64, uint64, float32, float64."""
def round(x: SupportsFloat, divisor: SupportsFloat = ..., /) -> _python.int: ...
def rsqrt(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def shared_array(shape: Any, type: Any, /) -> Any: ...
def shfl(value: Any, lane: SupportsIndex, /) -> Any: ...
def shfl_down(value: Any, lane: SupportsIndex, /) -> Any: ...
def shfl_up(value: Any, lane: SupportsIndex, /) -> Any: ...
def shfl_xor(value: Any, lane: SupportsIndex, /) -> Any: ...
def shl(x: SupportsIndex, y: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def shr(x: SupportsIndex, y: SupportsIndex, /) -> _python.int:
    """For int32, uint32, int64, uint64."""
def signum(x: SupportsFloat, /) -> Any: ...
def sin(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def sinh(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def sqrt(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def syncthreads() -> None: ...
def syncwarp() -> None: ...
def tan(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def tanh(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def tgamma(x: SupportsFloat, /) -> _python.float:
    """For float32, float64."""
def threadfence() -> None: ...
def truncate(x: SupportsFloat, divisor: SupportsFloat = ..., /) -> _python.int: ...
def uint_as_float(x: SupportsIndex, /) -> _python.float:
    """For uint32."""
def warp_all(test: Any, /) -> _python.bool:
    """For bool."""
def warp_any(test: Any, /) -> _python.bool:
    """For bool."""
def warp_max(value: Any, /) -> Any: ...
def warp_min(value: Any, /) -> Any: ...
def warp_scan(value: Any, /) -> Any: ...
def warp_sum(value: Any, /) -> Any: ...
def xor(x: Any, *others: Any) -> Any: ...
def zerop(x: SupportsFloat, /) -> _python.bool: ...
