"""`cu.Random`: Philox's published vectors, the distributions, and the same values everywhere."""

import numpy as np
import pytest
from scipy import stats

import clcuda.api as cu

Floats, Table = cu.Array[float, 1], cu.Array[float, 2]
# Random123's known answers for philox4x32-10: the counter, the key and the result.
PUBLISHED = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


@cu.defkernel
def words(given: cu.Array[cu.uint64, 2], out: cu.Array[cu.uint32, 2]):
    for i in cu.prange(len(out)):
        rng = cu.Random(given[i, 2], given[i, 1], counter=given[i, 0])
        for j in range(4):
            out[i, j] = rng.integers(2**32, dtype=np.uint32)


def test_the_published_vectors(device):
    given = np.array([counter + key for counter, key, _ in PUBLISHED], "<u4").view("<u8")
    for function in (words, words.__wrapped__):
        function(given, out := np.zeros((3, 4), np.uint32))
        assert out.tolist() == [result for *_, result in PUBLISHED]


@cu.defkernel
def draws(seed: int, out: Table, whole: cu.Array[int, 2]):
    for i in cu.prange(out.shape[1]):
        rng = cu.Random(seed, i)
        out[0, i] = rng.random()
        out[1, i] = rng.random(dtype=np.float32)
        out[2, i] = rng.uniform(-1, high=3)
        out[3, i], out[4, i] = rng.standard_normal(), rng.normal(1, 2)
        out[5, i], out[6, i] = rng.normal(size=2, dtype=np.float32)
        out[7, i] = rng.exponential(scale=3)
        out[8, i] = rng.standard_exponential(dtype=np.float32)
        whole[0, i] = rng.integers(1, 6, endpoint=True)
        whole[1, i] = rng.integers(
            3 * 2**30
        )  # without the rejection, a third would come twice as often
        whole[2, i] = rng.integers(-3 * 2**61, 3 * 2**61)
        for _ in range(rng.integers(i % 5 + 1)):  # so that lanes fall out of step
            rng.random(dtype=np.float32)
        whole[3, i] = rng.integers(-(2**63), 2**63)


def drawn(function, count, seed=-7):
    function(seed, out := np.zeros((9, count)), whole := np.zeros((4, count), int))
    return out, whole


def test_every_device_draws_what_plain_python_does(device):
    (out, whole), (expected, expected_whole) = drawn(draws, 300), drawn(draws.__wrapped__, 300)
    np.testing.assert_array_equal(whole, expected_whole)
    np.testing.assert_array_equal(out[:2], expected[:2])
    np.testing.assert_allclose(out[[2, 3, 4, 7]], expected[[2, 3, 4, 7]], rtol=0, atol=1e-13)
    np.testing.assert_allclose(out, expected, rtol=0, atol=4e-6)


def test_the_distributions():
    out, whole = drawn(draws, 100_000)
    unit, normal = stats.uniform(), stats.norm()
    laws = [unit, unit, stats.uniform(-1, 4), normal, stats.norm(1, 2), normal, normal]
    for row, law in zip(out, [*laws, stats.expon(0, 3), stats.expon()], strict=True):
        assert stats.kstest(row, law.cdf).pvalue > 1e-3
    for values, count in (
        (whole[0] - 1, 6),
        (whole[1] % 3, 3),
        (whole[2] % 3, 3),
        (whole[3] >> 61 & 7, 8),
    ):
        assert len(counts := np.bincount(values)) == count
        assert stats.chisquare(counts).pvalue > 1e-3
    rows = np.vstack([out, np.roll(out[0], 1), drawn(draws, 100_000, seed=-6)[0][0]])
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.015


def plain_step(rng):
    return rng.random() - rng.random()


def started(seed, stream):
    rng = cu.Random(seed, stream)
    rng.random()
    return rng


@cu.defkernel
def typed_step(rng: cu.Random) -> float:
    return rng.normal()


def test_a_helper_advances_its_callers_generator():
    @cu.defkernel
    def walk(out: Table):
        for i in cu.prange(len(out)):
            rng = started(1, i)
            same = rng
            out[i, 0], out[i, 1], out[i, 2] = plain_step(rng), typed_step(same), rng.random()
            out[i, 3] = (rng.uniform(0, np.array([1, 100])) * rng.integers(9, size=2)).sum()
            other = cu.Random(4)
            other.random()
            if i % 2:
                other = cu.Random(2, i)
            out[i, 4] = other.random() + cu.Random(3).random()

    walk(out := np.zeros((9, 5)))
    for i, row in enumerate(out):
        rng = started(1, i)
        expected = [plain_step(rng), rng.normal(), rng.random()]
        expected.append((rng.uniform(0, np.array([1, 100])) * rng.integers(9, size=2)).sum())
        expected.append(
            (cu.Random(2, i) if i % 2 else started(4, 0)).random() + cu.Random(3).random()
        )
        np.testing.assert_allclose(row, expected, atol=1e-13)


def test_the_lisp_spelling():
    m = cu.module("""
      (defkernel roll (long ((rng random-state))) (return (.integers rng 1 7)))
      (defkernel rolls (void ((out double*)))
        (let ((rng (random-stream 5 2)))
          (set (aref out 0) (roll rng)
               (aref out 1) (.standard-normal rng :dtype float)
               (aref out 2) (.uniform rng 2 3))))""")
    m.rolls(out := np.zeros(3))
    rng = cu.Random(5, 2)
    expected = [rng.integers(1, 7), rng.standard_normal(dtype=np.float32), rng.uniform(2, 3)]
    np.testing.assert_allclose(out, expected, rtol=1e-6)


def test_draws_are_differentiated_by_their_parameters():
    @cu.defkernel
    def total(scale: float) -> float:
        result = 0.0
        for i in cu.prange(100):
            rng = cu.Random(0, i)
            for _ in range(rng.integers(4)):
                result += rng.normal(1, scale) ** 2 + rng.exponential(scale)
        return result

    assert cu.gradcheck(total, 0.7)


def test_passes_cannot_share_a_generator():
    @cu.defkernel
    def direct(out: Floats):
        rng = cu.Random(0)
        for i in cu.prange(len(out)):
            out[i] = rng.random()

    @cu.defkernel
    def through_a_helper(out: Floats):
        rng = cu.Random(0)
        for i in cu.prange(len(out)):
            out[i] = plain_step(rng)

    for kernel in (direct, through_a_helper):
        with pytest.raises(cu.CompileError, match="cannot share a random number generator"):
            kernel(np.zeros(3))


def test_bad_arguments_fail_as_in_numpy():
    @cu.defkernel
    def draw(high: int, scale: float) -> float:
        rng = cu.Random(0)
        return rng.integers(high, dtype=np.int8) + rng.normal(0, scale)

    assert draw(128, 0) == draw.__wrapped__(128, 0)
    for args, words in [((0, 1), "no integer"), ((129, 1), "out of range"), ((1, -1), "negative")]:
        with pytest.raises(cu.KernelError, match=words):
            draw(*args)
        with pytest.raises(ValueError, match=words):
            draw.__wrapped__(*args)
