"""sum, scan, sort_by_key and compact against NumPy."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.runtime import InterfaceArray

SIZES = [0, 1, 31, 33, 2048, 2049, 9000]


def assert_same(got, want):
    assert type(got) is np.ndarray
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


def check_sums(x):
    total, running = cu.sum(x), np.cumsum(x)
    assert (total, total.dtype) == (x.sum(), running.dtype)
    assert_same(cu.scan(x), running)
    assert_same(cu.scan(x, exclusive=True), running - x)


def check_sort(keys, values):
    order = np.argsort(keys, kind="stable")
    got_keys, got_values = cu.sort_by_key(keys, values)
    assert_same(got_keys, keys[order])
    assert_same(got_values, values[order])


def test_every_length(device, rng):
    for n in SIZES:
        x = rng.integers(-(2**31), 2**31, n, np.int32)
        check_sums(x)
        check_sort(x % 50 - 25, x)
        assert_same(cu.compact(x, x > 0), x[x > 0])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float32", "float64"])
def test_sums_of_each_type(rng, dtype):
    check_sums(rng.integers(-100, 100, 5000).astype(dtype))


def test_sums_wrap_as_numpys_do(rng):
    check_sums(rng.integers(-(2**63), 2**63, 5000))


def test_the_dtype_of_a_sum_can_be_chosen(rng):
    x = rng.integers(-(2**31), 2**31, 100, np.int32)
    assert_same(cu.scan(x, dtype="int"), np.cumsum(x, dtype=np.int32))
    assert cu.sum(-abs(x), dtype=np.float64) == -abs(x).sum()
    assert cu.sum(np.full((30, 100), 1000, np.float16)) == 3e6


def test_long_float_sums_stay_accurate():
    x = np.full(5_000_000, 0.1, np.float32)
    exact = float(x[0]) * np.arange(1, len(x) + 1)
    assert cu.sum(x) == pytest.approx(exact[-1], rel=2e-6)
    assert abs(cu.scan(x) / exact - 1).max() < 4e-6


@pytest.mark.parametrize("dtype", ["int32", "uint32", "float32", "int64", "uint64", "float64"])
def test_keys_of_every_bit_pattern(rng, dtype):
    keys = np.frombuffer(rng.bytes(600 * np.dtype(dtype).itemsize), dtype)
    if keys.dtype.kind == "f":
        keys = np.append(keys, np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan] * 20, dtype))
    keys = rng.choice(keys, 1500)
    check_sort(keys, np.arange(len(keys)))


def test_wide_keys_and_values(device, rng):
    check_sort(rng.standard_normal(300).round(1), rng.random((300, 2)))


def test_a_sort_of_many_segments(rng):
    keys = rng.standard_normal(300_000, np.float32)
    check_sort(keys, np.arange(len(keys), dtype=np.int32))


@pytest.mark.parametrize(
    "dtype", ["uint8", "float16", "(3,)f4", "complex128", "i1,f8", "U3", "M8[s]"]
)
def test_values_of_any_type(rng, dtype):
    values = np.frombuffer(rng.bytes(100 * np.dtype(dtype).itemsize), dtype)
    keys = rng.integers(0, 9, 100, np.int32)
    check_sort(keys, values)
    assert_same(cu.compact(values, keys > 3), values[keys > 3])


def test_strided_and_read_only_inputs(device, rng):
    x = rng.integers(0, 99, (200, 3), np.int32)
    x.flags.writeable = False
    column = x[::-2, 1]
    check_sums(column)
    check_sort(column, x[::2, ::2])
    assert_same(cu.compact(column, (x > 50)[::2, 0]), column[x[::2, 0] > 50])


def test_masks_of_all_and_of_none(device):
    x = np.arange(100, dtype=np.int32)
    assert_same(cu.compact(x, x >= 0), x)
    assert_same(cu.compact(x, x < 0), x[:0])


def test_blocks_give_blocks(device, rng):
    x = rng.integers(0, 99, 3000, np.int32)
    block = cu.asblock(x, copy=True)
    results = [cu.scan(block), cu.compact(block, x > 9), *cu.sort_by_key(block, block)]
    for got, want in zip(results, [x.cumsum(), x[x > 9], np.sort(x), np.sort(x)], strict=True):
        assert isinstance(got, cu.MemoryBlock)
        assert_same(got.numpy(), want)
    assert cu.sum(block) == x.sum()
    assert_same(block.numpy(), x)


def test_blocks_stay_on_the_gpu(standin, rng):
    x = rng.integers(0, 99, 3000, np.int32)
    block = cu.scan(cu.asblock(x, copy=True), dtype="int")
    before = cu.transfers()
    keys, _ = cu.sort_by_key(block, cu.scan(block, dtype="int"))
    assert cu.transfers() == before
    assert cu.sum(keys) == x.cumsum().sum()


def test_a_strided_gpu_array_is_packed_on_the_gpu(cuda_device, rng):
    x = rng.integers(0, 99, (4, 6, 5)).astype(np.float32)
    view = x[:, ::2].transpose(2, 0, 1)
    array, before = InterfaceArray(x, shape=view.shape, strides=view.strides), cu.transfers()
    sums = cu.sum(array, 1)
    assert cu.transfers() == before
    assert_same(sums.numpy(), view.sum(1))


INTS = np.arange(4, dtype=np.int32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cu.sum(np.ones(2, "M8[s]")), TypeError, "not datetime64"),
        (lambda: cu.sum(INTS.astype(">i4")), TypeError, "not >i4"),
        (lambda: cu.sum(np.ones(2), dtype="int"), TypeError, "dtype must be a float"),
        (lambda: cu.sum([1, 2]), TypeError, "must be an array"),
        (lambda: cu.scan(np.ones((2, 2))), ValueError, "one axis"),
        (lambda: cu.sort_by_key(INTS.astype("U1"), INTS), TypeError, "keys .* not <U1"),
        (lambda: cu.sort_by_key(INTS, INTS[:3]), ValueError, "a row for each of the 4"),
        (lambda: cu.compact(INTS, INTS), TypeError, "keep .* bools"),
        (lambda: cu.compact(INTS[:3], INTS > 0), ValueError, "a row for each of the 4"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
