"""bfloat16 on every device, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import clcuda.api as cu

BF16 = ml_dtypes.bfloat16


def same(found, expected):
    found, expected = (np.asarray(x).astype(np.float32) for x in (found, expected))
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


def test_conversions_round_once(device):
    @cu.defkernel
    def convert(
        every: cu.Array[BF16, 1],
        wide: cu.Array[cu.float32, 1],
        singles: cu.Array[cu.float32, 1],
        doubles: cu.Array[cu.float64, 1],
        longs: cu.Array[cu.int64, 1],
        out: cu.Array[cu.bfloat16, 2],
    ):
        for i in cu.prange(len(every)):
            wide[i] = every[i]
            out[0, i] = singles[i]
            out[1, i] = doubles[i]
            out[2, i] = longs[i]
            out[3, i] = cu.float16(every[i])

    random, bits = np.random.default_rng(0), np.arange(1 << 16, dtype=np.uint32)
    every, beside = bits.astype(np.uint16).view(BF16), random.integers(-1, 2, bits.size)
    ties = (bits << 16 | 0x8000).view(np.float32)
    singles = (ties.view(np.uint32) + beside).astype(np.uint32).view(np.float32)
    longs = (random.integers(128, 256, bits.size) * 2 + 1) << random.integers(0, 43, bits.size)
    longs = longs * random.choice([-1, 1], bits.size) + beside
    wide, out = np.zeros(bits.size, np.float32), np.zeros((4, bits.size), BF16)
    with np.errstate(all="ignore"):
        doubles = ties.astype(np.float64) * (1 + beside * 2.0**-40)
        convert(every, wide, singles, doubles, longs, out)
        same(wide, every)
        same(out[0], singles.astype(BF16))
        kept = ("subnormal floats" in cu.current_device().features) | (abs(ties) > 2.0**-126)
        same(out[1][kept], singles.astype(BF16)[kept])  # which lie on the same side of each tie
        digits, powers = np.frexp(longs)
        same(out[2], np.ldexp(np.round(digits * 256), powers - 8))
        same(out[3], every.astype(np.float32).astype(np.float16).astype(np.float32).astype(BF16))


def test_arguments_results_constants_and_shared_updates(device):
    @cu.defkernel
    def count(step: cu.bfloat16, bins: cu.Array[cu.bfloat16, 1]) -> cu.bfloat16:
        for i in cu.prange(150):
            bins[i % 3] += step
        return bins[0] + cu.bfloat16(1.1) * 8

    for step in (0.5, BF16(0.5), np.float32(0.5)):
        bins = np.zeros(3, BF16)
        assert count(step, bins) == BF16(25 + float(BF16(1.1)) * 8)
        same(bins, [25, 25, 25])
    with pytest.raises(ValueError, match="out of range for bfloat16"):
        count(1e39, bins)
    with pytest.raises(TypeError, match="takes an array of bfloat16"):
        count(1, np.zeros(3, np.float16))


TWICE = """
  (defkernel twice (void ((x (array bfloat16 1)) (y (array bfloat16 1))))
    (pfor ((i (length x))) (set (aref y i) (bfloat16 (* 2 (aref x i))))))"""


def test_pytorch_tensors_are_shared_both_ways():
    torch = pytest.importorskip("torch")
    x, block = torch.arange(10, dtype=torch.bfloat16)[::2], cu.MemoryBlock("bfloat16", 5)
    cu.defkernel(TWICE)(x, x)
    cu.defkernel(TWICE)(x, block)
    assert x.tolist() == [0, 4, 8, 12, 16]
    assert torch.equal(torch.from_dlpack(block), 2 * x)


def test_jax_arrays_are_read():
    numpy = pytest.importorskip("jax.numpy")
    y = np.zeros(3, BF16)
    cu.defkernel(TWICE)(numpy.arange(3, dtype=numpy.bfloat16), y)
    same(y, [0, 2, 4])
