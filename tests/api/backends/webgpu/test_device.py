"""What is particular to WebGPU: its limits, its words, and the types that it may lack."""

import itertools

import numpy as np
import pytest
from scipy import special

import clcuda.api as cu
from clcuda.api.arrays import address_of
from clcuda.lang.ir.builtins import BUILTINS

pytestmark = pytest.mark.webgpu
Floats, Doubles, Longs = (cu.Array[kind, 1] for kind in (cu.float32, cu.float64, cu.int64))
# For each function: NumPy's, and the largest magnitude to try.
_MATHS = {
    "exp": (np.exp, 80), "exp2": (np.exp2, 120), "exp10": (special.exp10, 35),
    "expm1": (np.expm1, 80), "log": (np.log, 1e30), "log2": (np.log2, 1e30),
    "log10": (np.log10, 1e30), "log1p": (np.log1p, 1e30), "cbrt": (np.cbrt, 1e30),
    "sin": (np.sin, 1e37), "cos": (np.cos, 1e37), "tan": (np.tan, 1e37), "asin": (np.arcsin, 1),
    "acos": (np.arccos, 1), "atan": (np.arctan, 1e30), "sinh": (np.sinh, 80),
    "cosh": (np.cosh, 80), "tanh": (np.tanh, 20), "asinh": (np.arcsinh, 1e30),
    "acosh": (np.arccosh, 1e30), "atanh": (np.arctanh, 1), "erf": (special.erf, 6),
    "erfc": (special.erfc, 8), "erfinv": (special.erfinv, 1), "expt": (np.power, 12),
    "hypot": (np.hypot, 1e37), "atan2": (np.arctan2, 1e10), "rem": (np.fmod, 1e10),
}  # fmt: skip


def _assert_accurate(dtype, names):
    random, count = np.random.default_rng(0), 4096
    sizes = np.array([_MATHS[name][1] for name in names], float)[:, None]
    spread = np.exp(random.uniform(np.log(1e-5), np.log(sizes), (2, len(names), count)))
    a, b = np.where(np.arange(count) % 2, spread, random.random(spread.shape) * sizes).astype(dtype)
    a[:, ::3] *= -1
    a[:, :4] = 0, np.inf, -np.inf, np.nan
    counts = [len(next(iter(BUILTINS[name].signatures))) for name in names]
    operands = [" ".join(f"(aref {x} {n} i)" for x in "ab"[:k]) for n, k in enumerate(counts)]
    stores = (f"(set (aref out {n} i) ({x} {operands[n]}))" for n, x in enumerate(names))
    cu.module(f"""
        (defkernel k (void ((a (array real 2)) (b (array real 2)) (out (array real 2))))
          (pfor ((i {count})) {" ".join(stores)}))""").k(a, b, out := np.zeros_like(a))
    info = np.finfo(dtype)
    for n, name in enumerate(names):
        with np.errstate(all="ignore"):
            expected = _MATHS[name][0](*(x[n].astype(float) for x in (a, b)[: counts[n]]))
            expected = expected.astype(dtype)
        rtol = (40 if name == "erfc" and dtype == np.float64 else 5) * info.eps  # SciPy's own error
        np.testing.assert_allclose(out[n], expected, rtol, 2 * info.tiny, err_msg=name)


def test_functions_of_floats_are_accurate_with_no_float64(basic):
    _assert_accurate(np.float32, list(_MATHS))


def test_functions_of_doubles_are_accurate_to_their_last_digits(webgpu):
    _assert_accurate(np.float64, list(_MATHS))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_accurate_where_fma_rounds_twice(webgpu, dtype, monkeypatch):
    assert webgpu.target.fuses or "llvmpipe" not in webgpu.model
    monkeypatch.setattr(webgpu, "target", webgpu.target._replace(fuses=False))
    _assert_accurate(dtype, ["exp", "log", "sin", "expt", "rem"])


def test_scaling_by_a_power_of_two_needs_no_float64(basic):
    x, n = np.float32([3e38, 2e-38, 1.5, 1.5, 0]), np.int32([-250, 250, 5, 2**30, 500])
    with np.errstate(all="ignore"):
        expected = np.ldexp(x, n)
    cu.module("""(defkernel k (void ((x float*) (n int*)))
        (pfor ((i 5)) (set (aref x i) (ldexp (aref x i) (aref n i)))))""").k(x, n)
    np.testing.assert_array_equal(x, expected)


def test_a_driver_does_not_regroup_floats(basic):
    @cu.defkernel
    def steps(x: Floats, out: Floats):
        for _ in cu.prange(1):
            out[0] = (x[0] + x[1]) - x[1]
            out[1] = x[1] * 1e30 * 1e-30
            out[2] = x[2] * 0
            out[3] = 1 / (0 - x[3])
            out[4] = x[2] - x[2]

    steps(np.float32([1, 1e20, np.nan, 0]), out := np.ones(5, np.float32))
    np.testing.assert_array_equal(out, [0, np.inf, np.nan, np.inf, np.nan])


def test_a_driver_does_not_cancel_what_would_be_nan(basic):
    @cu.defkernel
    def cancel(x: Floats, points: cu.Array[cu.float3, 1], out: Floats):
        for _ in cu.prange(1):
            zero, huge, negative, p = x[0], x[1], x[2], points[0]
            also_zero, also_huge = zero, huge
            out[0], out[1], out[2] = zero / also_zero, huge - also_huge, huge + -huge
            out[3], out[4] = np.sqrt(negative) * np.sqrt(negative), (p - p).x
            out[5], out[6] = huge * negative - also_huge * negative, huge * x[3] + huge * negative

    points = np.full((1, 3), np.inf, np.float32)
    cancel(np.float32([0, np.inf, -2, 3]), points, out := np.ones(7, np.float32))
    np.testing.assert_array_equal(out, np.nan)


def test_an_integer_is_rounded_to_a_float_on_its_way_to_a_double(webgpu):
    cu.module("""(defkernel k (void ((n int*) (out double*)))
        (set (aref out 0) (double (float (aref n 0)))))""").k(
        np.int32([2**24 + 1]), out := np.ones(1)
    )
    assert out[0] == 2**24


def test_float64_is_refused_at_its_line(basic):
    @cu.defkernel
    def mean(x: Floats):
        for i in cu.prange(len(x)):
            x[i] = x[i] * 0.5 + i
            x[i] = cu.float64(x[i]) / 3

    with pytest.raises(cu.CompileError, match=r"(?s)has no float64.*float64\(x.*cu.float32"):
        mean(np.ones(4, np.float32))
    module = cu.module("(defkernel k (void ((x float*)))\n (set (aref x 0) (lgamma (aref x 0))))")
    with pytest.raises(cu.CompileError, match=r"(?s):2:18: .* has no float64.*on the host"):
        module.k(np.ones(1, np.float32))


def test_a_double_can_be_moved_and_rounded_with_no_float64(basic):
    @cu.defkernel
    def scale(a: float, x: Doubles, copies: Doubles, out: Floats):
        for i in cu.prange(len(x)):
            copies[i] = x[i] if i else 0.1
            out[i] = cu.float32(a) * cu.float32(x[i])

    singles = np.random.default_rng(0).integers(2 << 23, 254 << 23, 999, np.uint32).view(np.float32)
    ties = singles + np.spacing(singles).astype(float) / 2
    x = np.concatenate(
        [[0, -0.0, np.inf, np.nan, -1e39, 1e-60], ties, ties * (1 + 2**-52), -ties * 0.7]
    )
    scale(1 + 2**-30, x, copies := np.zeros_like(x), out := np.zeros(len(x), np.float32))
    np.testing.assert_array_equal(copies, [0.1, *x[1:]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, x.astype(np.float32))


def test_arithmetic_on_pythons_own_floats_is_exact_with_no_float64(basic):
    @cu.defkernel
    def mix(a: float, b: float, n: int, out: Doubles, whole: Longs):
        for i in cu.prange(1):
            out[i], out[1], out[2], out[3], out[4] = a + b, a - b, a * b, a / b, np.sqrt(a)
            out[5], out[6], out[7], out[8] = n, -abs(a), np.fmin(a, b), np.fmax(a, b) + 0.0
            out[9], out[10] = cu.float32(a), cu.int32(n)
            whole[0], whole[1], whole[2], whole[3] = a < b, a <= b, a == b, a != b
            if abs(a) < 2e9:
                whole[4], whole[5] = int(a * 1e9), cu.int32(a)

    random = np.random.default_rng(0)
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -3.0, 1e308, 1 - 2**-53, 2.0**-53]
    first = random.normal(size=300) * 2.0 ** random.integers(-40, 40, 300)
    second = first * random.choice([1, -1], 300) * (1 + random.random(300) ** 20)
    second[::2] = random.normal(size=150)
    for a, b in [*itertools.product(np.array(special), repeat=2), *zip(first, second, strict=True)]:
        n = int(random.integers(-(2**63), 2**63)) >> int(random.integers(64))
        mix(a, b, n, out := np.zeros(11), whole := np.zeros(6, np.int64))
        with np.errstate(all="ignore"):
            expected = np.array([a + b, a - b, a * b, a / b, np.sqrt(a), n, -abs(a), np.fmin(a, b)])
            expected = np.append(expected, [np.fmax(a, b), np.float32(a), np.int64(n).astype("i4")])
        expected[abs(expected) < np.finfo(float).tiny] *= 0
        np.testing.assert_array_equal(out, expected, f"{a!r} {b!r}")
        assert all((np.signbit(out) == np.signbit(expected))[:5] | np.isnan(out[:5])), (a, b)
        truncated = [int(a * 1e9), int(a)] if abs(a) < 2e9 else [0, 0]
        assert whole.tolist() == [a < b, a <= b, a == b, a != b, *truncated]


def test_doubles_are_compared_and_converted_with_no_float64(basic):
    @cu.defkernel
    def compare(x: Floats, k: cu.Array[cu.int32, 1], y: Doubles, out: cu.Array[bool, 2], z: Longs):
        for i in cu.prange(len(x)):
            out[0, i], out[1, i], out[2, i] = x[i] < k[i], x[i] == k[i], -abs(y[i]) >= k[i]
            out[3, i], out[4, i] = np.isinf(y[i]), np.isnan(y[i])
            z[i] = int(y[i]) if np.isfinite(y[i]) else 0

    x = np.float32([2**24, -(2**24), 3, 2.5, np.nan, np.inf])
    k = np.int32([2**24 + 1, -(2**24) - 1, 3, -7, 0, 2**31 - 1])
    y = np.array([np.nan, 2**24 + 1.5, -np.inf, 7, -0.0, -(2.0**62)])
    compare(x, k, y, out := np.zeros((5, 6), bool), z := np.ones(6, np.int64))
    np.testing.assert_array_equal(out, [x < k, x == k, -abs(y) >= k, np.isinf(y), np.isnan(y)])
    assert z.tolist() == [0, 2**24 + 1, 0, 7, 0, -(2**62)]
    doubles = 1 + np.random.default_rng(0).permutation(1000) * 2.0**-52
    assert (cu.max(doubles), cu.argmin(doubles)) == (doubles.max(), doubles.argmin())


def test_a_driver_that_ends_loops_early_is_refused(webgpu, monkeypatch):
    from clcuda.api.backends.webgpu import probes

    cutting = probes._MODULE.replace("{body}", "{body} x[0] = min(x[0], 65535u);")
    monkeypatch.setattr(probes, "_MODULE", cutting)
    with pytest.raises(ValueError, match="ends long loops early"):
        type(webgpu)("webgpu:9", webgpu.default_stream.gpu, frozenset(), is_gpu=False)


def test_long_integers_are_exact_whether_or_not_a_launch_lets_them_be_narrowed(basic):
    @cu.defkernel
    def count(start: int, end: int, out: Longs, fractions: Floats):
        for i in cu.prange(len(out)):
            total = 0
            for k in range(start, end):
                total += (k + i) // 7 + (k - i) % 5 + (k >> 3) + min(k, i) + (k * k > 2**33)
            out[i] = total
            fractions[i] = start + i

    for start in 5, -40, 2**30 - 12, 2**31 - 4, -(2**31) - 4, 2**32 - 3:
        found, expected = ((np.zeros(9, np.int64), np.zeros(9, np.float32)) for _ in "ab")
        start = max(min(start, 3_000_000_000), -3_000_000_000)  # whose square fits
        count(start, start + 10, *found)
        count.__wrapped__(start, start + 10, *expected)
        np.testing.assert_array_equal(found, expected)


def test_arguments_may_share_a_buffer(webgpu):
    module = cu.module("""(defkernel k (void ((a int*) (b int*)))
        (set (aref b 1) (aref a 0)) (set (aref a 0) 7)
        (set (aref b 1) (+ (aref a 0) (aref b 0))))""")
    x, y = cu.asblock(np.int32([1, 2])), cu.asblock(np.int32([3, 4]))
    for _ in range(3):  # the later launches are prepared
        module.k(x, y)
        module.k(y, y)
    assert y.numpy().tolist() == [7, 14]


def test_atomics_of_64_bits_work_in_shared_memory_and_beside_narrower_fields(webgpu):
    module = cu.module("""
        (defstruct tally (wide long) (count int) (small int16) (last uint8))
        (defkernel k (void ((out double*) (tallies tally*)))
          (with-shared-memory ((sum double) (total long) (least long))
            (when (= thread-idx-x 0) (set sum 0d0) (set total (long 0)) (set least (long 0)))
            (syncthreads)
            (atomic-add (pointer sum) (+ 0.5d0 thread-idx-x))
            (atomic-add (pointer total) (shl (long 1) 33))
            (atomic-min (pointer least) (shl (long (- thread-idx-x)) 33))
            (atomic-add (pointer (tally-wide (aref tallies 0))) (long -3))
            (atomic-add (pointer (tally-count (aref tallies 0))) -1)
            (atomic-add (pointer (tally-small (aref tallies 0))) (int16 -2))
            (syncthreads)
            (when (= thread-idx-x 0)
              (set (tally-last (aref tallies 0)) (uint8 200))
              (set (aref out 0) sum)
              (set (aref out 1) (double total))
              (set (aref out 2) (double least)))))""")
    fields = [("wide", "i8"), ("count", "i4"), ("small", "i2"), ("last", "u1")]
    tallies = np.zeros(1, np.dtype(fields, align=True))
    module.k(out := np.zeros(3), tallies, grid_dim=1, block_dim=100)
    assert out.tolist() == [5000, 100 << 33, -99 << 33]
    assert tallies.tolist() == [(-300, -100, -200, 200)]


def test_a_grid_may_have_more_blocks_than_one_dispatch(webgpu):
    out = np.zeros((2, 140_000), np.int32)
    cu.module("""(defkernel k (void ((out (array int 2))))
        (set (aref out block-idx-y block-idx-x) (- grid-dim-x block-idx-x)))""").k(
        out, grid_dim=(140_000, 2), block_dim=1
    )
    np.testing.assert_array_equal(out, [np.arange(140_000, 0, -1)] * 2)


def test_bytes_move_without_harm_to_the_rest_of_their_words(webgpu):
    stream, random = webgpu.default_stream, np.random.default_rng(0)
    memory, other, model = webgpu.allocate(13), webgpu.allocate(13), np.zeros(13, np.uint8)
    other.upload(address_of(nines := np.full(13, 9, np.uint8)), 13, stream)
    for start, end in (sorted(random.integers(0, 14, 2).tolist()) for _ in range(60)):
        model[start:end] = data = random.integers(1, 256, end - start, np.uint8)
        memory.upload(address_of(data), data.size, stream, start)
        memory.download(address_of(back := np.zeros_like(data)), data.size, start)
        assert back.tolist() == data.tolist()
        if end % 2:
            memory.zero(start, stream)
        else:
            memory.copy_from(other, start, stream)
        model[:start] = 0 if end % 2 else nines[:start]
        memory.download(address_of(whole := np.zeros(13, np.uint8)), 13)
        assert whole.tolist() == model.tolist()


def test_each_limit_is_stated(webgpu):
    limits, most = webgpu.default_stream.gpu.limits, webgpu.default_stream.most_bytes
    with pytest.raises(MemoryError, match=f"one array may take {most:,} there"):
        webgpu.allocate(most + 1)

    count = limits["max-storage-buffers-per-shader-stage"] + 1
    if count < 200:
        params = " ".join(f"(a{n} int*)" for n in range(count))
        stores = " ".join(f"(set (aref a{n} 0) 1)" for n in range(count))
        many = cu.module(f"(defkernel k (void ({params})) {stores})").k
        with pytest.raises(ValueError, match=f"separate buffers.*the limit is {count - 1} on"):
            many(*(cu.MemoryBlock("int", 1) for _ in range(count)))

    shared = webgpu.limits.shared_bytes
    module = cu.module("""(defkernel k (void ((x int*)))
        (with-shared-memory ((s int *)) (set (aref s 0) 1) (set (aref x 0) (shfl (aref s 0) 1))))
      (defkernel size (long ((x (array uint8 1)))) (return (preduce + ((i 1)) (length x))))""")
    with pytest.raises(ValueError, match=f"warp operations of 32 threads; the limit is {shared}"):
        module.k(np.zeros(1, np.int32), grid_dim=1, block_dim=32, shared_bytes=shared)
    with pytest.raises(ValueError, match="the limit on webgpu:0 is 2,147,483,647"):
        module.size(np.broadcast_to(np.uint8(1), 2**31))
