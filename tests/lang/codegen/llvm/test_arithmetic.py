"""The CPU's short cuts in arithmetic give the exact answer, whatever its instructions."""

import math
from fractions import Fraction

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.backends.cpu import jit

TYPES = {"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64}
POWERS = [-7, -3, -2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2.5, 3, 4, 16]


@pytest.fixture(params=["own", "without AVX-512"])
def instructions(request, monkeypatch):
    host = jit.host()
    if request.param != "own":
        if not host.has("avx512f"):
            pytest.skip("this processor has none")
        older = host._replace(cpu="x86-64-v3", features="+sse4.1,+avx2,+fma,+f16c")
        monkeypatch.setattr(jit, "host", lambda: older)
    with cu.device("cpu"):
        yield


def integers_of_every_size(dtype, bits, count):
    random = np.random.default_rng(bits)
    whole = random.integers(0, 2**64, count, np.uint64).astype(dtype)
    width = 8 * whole.itemsize
    return whole >> random.integers(max(width - bits, 0), width, count).astype(dtype)


@pytest.mark.parametrize("name", TYPES)
def test_integers_divide_exactly(name, instructions):
    dtype, limits = TYPES[name], np.iinfo(TYPES[name])
    divisors = ["(aref y i)", f"({name} 7)", f"({name} 1000000007)"]
    results = [f"({how} (aref x i) {y})" for y in divisors for how in ("/", "%floor-divide", "mod")]
    stores = "".join(f"(set (aref out {n} i) {value})" for n, value in enumerate(results))
    k = cu.module(
        f"(defkernel k (void ((x {name}*) (y {name}*) (out (array {name} 2)) (n int)))"
        f" (pfor ((i n)) {stores}))"
    ).k
    x = np.concatenate([integers_of_every_size(dtype, bits, 1024) for bits in (30, 49, 64, 64)])
    y = np.concatenate([integers_of_every_size(dtype, bits, 1024) for bits in (29, 63, 12, 64)])
    x[::2] = x[::2] - x[::2] % np.where(y[::2] > 0, y[::2], 1) - (np.arange(2048) % 2).astype(dtype)
    x[:512], y[:512] = x[:512] & 0xFFFFFF, y[:512] & 0xFFF
    ends = np.array([limits.min, limits.max, 0, 1, limits.max - 1, ~dtype(0)], dtype)
    x[-36:], y[-36:] = np.repeat(ends, 6), np.tile(ends, 6)
    k(x, y, out := np.zeros((9, len(x)), dtype), len(x))
    for a, own, row in zip(x.tolist(), y.tolist(), out.T.tolist(), strict=True):
        expected = []
        for b in (own, 7, 1000000007):
            expected += [int(Fraction(a, b)), a // b, a % b] if b else [0, 0, a]
        assert [n % 2**limits.bits for n in row] == [n % 2**limits.bits for n in expected], (a, own)


def there_and_back(x: cu.Array[cu.float64, 1], whole: cu.Array[cu.int64, 1]):
    for i in cu.prange(len(x)):
        whole[i] = int(x[i])
        x[i] = whole[i]


def test_longs_of_every_size_convert(instructions):
    x = np.concatenate([np.arange(-64, 64) * scale for scale in (0.7, 2.0**25, 2.0**55 + 1)])
    expected, whole = np.trunc(x), np.zeros(len(x), np.int64)
    cu.defkernel(there_and_back)(x, whole)
    assert (x == expected).all() and (whole == expected.astype(np.int64)).all()


def powers_of(x, fast_math):
    name = "float" if x.dtype == np.float32 else "double"
    stores = "".join(
        f"(set (aref out {n} i) (expt (aref x i) {float(p)}))" for n, p in enumerate(POWERS)
    )
    k = cu.module(
        f"(defkernel k (void ((x {name}*) (out (array {name} 2)) (n int))) (pfor ((i n)) {stores}))"
    ).k.with_options(fast_math=fast_math)
    with cu.device("cpu"):
        k(x, out := np.zeros((len(POWERS), len(x)), x.dtype), len(x))
    return out


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_powers_are_as_accurate_as_any(dtype):
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    sizes = [0, 1, math.inf, math.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    sizes += [*random.uniform(0, 9, 500), *2 ** random.uniform(limits.minexp, limits.maxexp, 2000)]
    x = np.array([*sizes, *np.negative(sizes)], dtype)
    with np.errstate(all="ignore"):
        expected = np.array([[np.float_power(a, p) for a in x.tolist()] for p in POWERS], dtype)
        out = powers_of(x, fast_math=False)
        is_close = abs(out - expected) <= np.spacing(abs(expected))
    is_same = (out == expected) & (np.signbit(out) == np.signbit(expected))
    assert (is_same | is_close & (expected != 0) | np.isnan(out) & np.isnan(expected)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fast_powers_lose_only_a_few_bits(dtype):
    x = np.linspace(0.1, 9, 100, dtype=dtype)
    expected = x.astype(float) ** np.array(POWERS)[:, None]
    np.testing.assert_allclose(powers_of(x, True), expected, rtol=20 * np.finfo(dtype).eps)


@cu.defkernel(device="cpu")
def whole_powers(x: cu.Array[cu.int64, 1], out: cu.Array[cu.int64, 2]):
    for i in cu.prange(len(x)):
        out[0, i], out[1, i], out[2, i] = x[i] ** 3, x[i] ** 13, 2 ** abs(x[i])


def test_whole_powers_wrap_as_in_numpy():
    x, out = np.arange(-70, 70), np.zeros((3, 140), np.int64)
    whole_powers(x, out)
    np.testing.assert_array_equal(out, [x**3, x**13, 2 ** abs(x)])


def test_an_index_wraps_in_a_grid_of_very_many_blocks():
    k = cu.module("""
        (defkernel k (void ((out (array long 2))))
          (when (= block-idx-x (- grid-dim-x 1))
            (let ((i (+ (* block-dim-x block-idx-x) thread-idx-x)))
              (set (aref out 0 thread-idx-x) (/ i 64))
              (set (aref out 1 thread-idx-x) (rem i 64)))))""").k
    out = np.zeros((2, 1024), np.int64)
    with cu.device("cpu"):
        k(out, grid_dim=2**21 + 1, block_dim=1024)
    i = np.arange(1024) - 2**31
    np.testing.assert_array_equal(out, [-(-i // 64), np.fmod(i, 64)])


@cu.defkernel(device="cpu")
def count_pairs(keys: cu.Array[cu.int32, 2], counts: cu.Array[cu.int32, 2]):
    for i in cu.prange(len(keys)):
        counts[keys[i, 0], keys[i, 1]] += 1


def test_a_large_array_that_is_often_added_to():
    keys = np.random.default_rng(0).integers(0, 600, (1_000_000, 2), np.int32)
    count_pairs(keys, counts := np.zeros((600, 600), np.int32))
    np.testing.assert_array_equal(counts.ravel(), np.bincount(keys @ [600, 1], minlength=360_000))


@pytest.mark.parametrize("view", [np.s_[:9, :9], np.s_[17::-2, 3:12], np.s_[:9, 17::-2]])
def test_a_private_copy_has_the_layout_of_its_array(view):
    keys = np.random.default_rng(0).integers(-9, 9, (50_000, 2), np.int32)
    counts, expected = np.ones((2, 20, 20), np.int32)
    count_pairs(keys, counts[view])
    np.add.at(expected[view], tuple(keys.T), 1)
    np.testing.assert_array_equal(counts, expected)


def euclid(x: cu.Array[cu.int64, 1], y: cu.Array[cu.int64, 1]):
    for i in cu.prange(len(x)):
        a, b = x[i], y[i]
        while b != 0:
            a, b = b, a % b
        x[i] = a


def test_greatest_common_divisors(instructions):
    x, y = (abs(integers_of_every_size(np.int64, bits, 500)) for bits in (62, 63))
    expected = np.gcd(x, y)
    cu.defkernel(euclid)(x, y)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fast_roots_and_quotients_are_exact_where_they_can_be(dtype):
    @cu.defkernel(device="cpu", fast_math=True)
    def k(x: cu.Array[cu.real, 1], y: cu.Array[cu.real, 1], out: cu.Array[cu.real, 2]):
        for i in cu.prange(len(x)):
            out[0, i], out[1, i] = math.sqrt(x[i]), x[i] / y[i]

    whole, ends = np.arange(1, 4097), [0.0, -0.0, 1, -1, math.inf, -math.inf, math.nan, 4]
    rough = np.exp(np.random.default_rng(0).uniform(-40, 40, (2, 4096)))
    x = np.concatenate([np.repeat(ends, 8), whole**2, rough[0]]).astype(dtype)
    y = np.concatenate([np.tile(ends, 8), whole, rough[1]]).astype(dtype)
    k(x, y, out := np.zeros((2, len(x)), dtype))
    with np.errstate(all="ignore"):
        expected = np.array([np.sqrt(x), x / y])
    np.testing.assert_array_equal(out[:, :-4096], expected[:, :-4096])
    np.testing.assert_array_max_ulp(out[:, -4096:], expected[:, -4096:], 1)
