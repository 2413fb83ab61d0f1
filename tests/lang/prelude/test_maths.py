"""The maths functions against higher precision, within the bounds of CUDA's programming guide."""

import math
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
from scipy import special

import clcuda.api as cu
from clcuda.lang.ir.builtins import BUILTINS
from tests.support.standin import is_standin


class Case(NamedTuple):
    float_ulps: int
    double_ulps: int
    reference: object  # on NumPy arrays: the oracle for floats, and for every special value
    exact: object  # on mpmath numbers: the oracle for doubles
    ranges: tuple


def c_gamma(x):
    sign = np.where((x < 0) & (np.floor(x) % 2 == 1), -1, np.where(x == 0, x, 1))
    return np.copysign(np.where(x == -np.inf, np.nan, special.gamma(x)), sign)


def c_lgamma(x):
    return np.where(
        np.isinf(x), np.inf, np.where(abs(x) < 1e-300, -np.log(abs(x)), special.gammaln(x))
    )


def c_erfc(x):
    return np.vectorize(math.erfc)(x)


mp = mpmath.mp
EXPONENTS = ((-1, 1), (-110, 110), (-760, 760))
POSITIVE = ((0, 3), (0.6, 1.5), (0, 100))
ANGLES = ((-4, 4), (-100, 100), (0, 2e5), (0, 2e12))
UNIT = ((-1, 1), (0.45, 0.6), (0.999, 1))
UNARY = {
    "exp": Case(2, 1, np.exp, mp.exp, EXPONENTS),
    "exp2": Case(2, 1, np.exp2, lambda x: 2**x, ((-1, 1), (-160, 160), (-1100, 1100))),
    "exp10": Case(2, 1, lambda x: 10**x, lambda x: 10**x, ((-1, 1), (-50, 50), (-330, 330))),
    "expm1": Case(1, 1, np.expm1, mp.expm1, EXPONENTS),
    "log": Case(1, 1, np.log, mp.log, POSITIVE),
    "log2": Case(1, 1, np.log2, lambda x: mp.log(x, 2), POSITIVE),
    "log10": Case(2, 1, np.log10, mp.log10, POSITIVE),
    "log1p": Case(1, 1, np.log1p, mp.log1p, ((-1, 1), (-0.4, 0.5), (0, 100))),
    "cbrt": Case(1, 1, np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), ((-10, 10),)),
    "sin": Case(2, 2, np.sin, mp.sin, ANGLES),
    "cos": Case(2, 2, np.cos, mp.cos, ANGLES),
    "tan": Case(4, 2, np.tan, mp.tan, ANGLES),
    "asin": Case(2, 2, np.arcsin, mp.asin, UNIT),
    "acos": Case(2, 2, np.arccos, mp.acos, UNIT),
    "atan": Case(2, 2, np.arctan, mp.atan, ((-2, 2), (-30, 30))),
    "sinh": Case(3, 2, np.sinh, mp.sinh, EXPONENTS),
    "cosh": Case(2, 1, np.cosh, mp.cosh, EXPONENTS),
    "tanh": Case(2, 1, np.tanh, mp.tanh, ((-1, 1), (-20, 20))),
    "asinh": Case(3, 3, np.arcsinh, mp.asinh, ((-1, 1), (-30, 30))),
    "acosh": Case(4, 3, np.arccosh, mp.acosh, ((1, 1.1), (1, 30))),
    "atanh": Case(3, 2, np.arctanh, mp.atanh, UNIT),
    "erf": Case(2, 2, special.erf, mp.erf, ((-1.2, 1.2), (-7, 7))),
    "erfc": Case(4, 5, c_erfc, mp.erfc, ((-1, 1), (-6, 11), (0, 28))),
    "erfinv": Case(2, 5, special.erfinv, mp.erfinv, (*UNIT, (1 - 1e-7, 1), (1 - 1e-14, 1))),
    "lgamma": Case(6, 4, c_lgamma, lambda x: mp.loggamma(x).real, ((-2.3, 3), (-40, 40))),
    "tgamma": Case(5, 10, c_gamma, mp.gamma, ((-3, 3), (-45, 45), (-190, 180))),
}
BINARY = {
    "expt": Case(4, 2, np.power, mp.power, ((0, 2), (-150, 150))),
    "hypot": Case(3, 2, np.hypot, mp.hypot, ((-2, 2),)),
    "atan2": Case(3, 2, np.arctan2, mp.atan2, ((-2, 2),)),
    "rem": Case(0, 0, np.fmod, None, ((-2, 2), (-1e9, 1e9))),
    "mod": Case(0, 0, np.mod, None, ((-2, 2), (-1e9, 1e9))),
}
CASES = UNARY | BINARY
DTYPES = [np.float32, np.float64]

KERNELS = cu.module(
    "".join(
        f"""(defkernel apply-{name} (void ((x real*) (y {second}*) (out real*) (n int)))
              (let ((i (+ (* block-dim-x block-idx-x) thread-idx-x)))
                (when (< i n)
                  (set (aref out i) ({name} (aref x i) {"" if unary else "(aref y i)"})))))"""
        for names, unary, second in (
            ([*UNARY, "__exp"], True, "real"),
            ([*BINARY, "__divide"], False, "real"),
            (["ldexp"], False, "int"),
        )
        for name in names
    )
)


@pytest.fixture(autouse=True, params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def real_device(request):
    """The stand-in is left out: its maths is the host's C library."""
    with cu.device(request.param) as device, np.errstate(all="ignore"), mp.workprec(120):
        if is_standin(device):
            pytest.skip("the stand-in has the host's maths")
        yield request.param


def apply(name, x, y=None):
    out = np.empty_like(x)
    grid = -(-len(x) // 128)
    KERNELS[f"apply-{name}"](x, x if y is None else y, out, len(x), grid_dim=grid, block_dim=128)
    return out


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.5,
        1 - info.epsneg,
        1,
        1 + info.eps,
        2,
        2.5,
        3,
    ]
    sizes += [1 / info.eps + 1, 2 / info.eps, info.max, np.inf, np.nan]
    return np.array(sizes + [-size for size in sizes], dtype)


def samples(rng, dtype, ranges, count):
    """Points of each range, of every exponent, and of moderate exponents."""
    parts = [rng.uniform(low, high, count).astype(dtype) for low, high in ranges]
    parts.append(np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype))
    parts.append((rng.choice([-1, 1], count) * 2 ** rng.uniform(-60, 60, count)).astype(dtype))
    return rng.permutation(np.concatenate(parts))


def operands(name, dtype, count):
    rng, ranges, edge = np.random.default_rng(7), CASES[name].ranges, edges(dtype)
    x = samples(rng, dtype, ranges, count)
    if name in ("sin", "cos", "tan"):
        # Near multiples of pi/2, and the double that is nearest of all to one.
        turns = np.round(2 ** rng.uniform(0, 45, count)) * (np.pi / 2)
        x = np.concatenate([x, np.append(turns, 6381956970095103 * 2.0**797).astype(dtype)])
    if name in UNARY:
        return (np.concatenate([edge, x]),)
    y = samples(rng, dtype, ranges, count)
    if name == "expt":
        reach = 1.05 * np.log(np.finfo(dtype).max)
        in_range = (rng.uniform(-reach, reach, len(x)) / np.log(abs(x))).astype(dtype)
        x, y = np.tile(x, 3), np.concatenate([y, in_range, np.round(in_range)])
    return np.append(np.repeat(edge, len(edge)), x), np.append(np.tile(edge, len(edge)), y)


def correctly_rounded(name, args):
    case = CASES[name]
    want = case.reference(*(arg.astype(np.float64) for arg in args)).astype(args[0].dtype)
    if want.dtype == np.float64 and case.exact:
        ordinary = np.all([np.isfinite(arg) & (arg != 0) for arg in args], axis=0)
        # SciPy's gamma is zero where the true value is still a subnormal.
        in_range = np.isfinite(want) & ((want != 0) | (name == "tgamma") & (args[0] > -200))
        for i in np.flatnonzero(ordinary & in_range):
            want[i] = float(case.exact(*(mp.mpf(float(arg[i])) for arg in args)).real)
    return want


def ulps(got, want):
    """How many steps apart; very many if one alone is NaN or the signs differ."""
    kind = f"i{got.itemsize}"
    steps = abs(abs(got).view(kind) - abs(want).view(kind))
    wrong = (np.isnan(got) != np.isnan(want)) | (np.signbit(got) != np.signbit(want))
    return np.where(np.isnan(got) & np.isnan(want), 0, np.where(wrong, 2**30, steps))


def errors(name, args):
    got, want = apply(name, *args), correctly_rounded(name, args)
    steps = ulps(got, want)
    if name == "lgamma":  # CUDA bounds only the absolute error among the zeros
        low = -10.001 if got.dtype == np.float32 else -23.0001
        close = abs(got - want) < 8 * np.finfo(got.dtype).eps * np.maximum(1, abs(want))
        steps[(args[0] > low) & (args[0] < -2.2637) & close] = 0
    return steps, got, want


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CASES)
def test_within_cudas_bound(name, dtype):
    single = dtype == np.float32
    args = operands(name, dtype, 20_000 if single else 60 if name == "erfinv" else 250)
    steps, got, want = errors(name, args)
    worst = steps.argmax()
    bound = CASES[name].float_ulps if single else CASES[name].double_ulps
    assert steps[worst] <= bound, ([arg[worst] for arg in args], got[worst], want[worst])
    edge = np.all([np.isin(abs(arg), (0, np.inf)) for arg in args], axis=0) & np.isin(
        abs(want), (0, 1, np.inf)
    )
    assert not steps[edge].any()


def test_every_library_function_is_tested():
    library = {name for name, row in BUILTINS.items() if row.cpu == "library"}
    assert library <= {*CASES, "ldexp", "__exp", "__divide"}


@pytest.mark.parametrize("dtype", DTYPES)
def test_ldexp_rounds_once(dtype):
    rng = np.random.default_rng(1)
    x = np.append(np.tile(edges(dtype), 100), samples(rng, dtype, ((-2, 2),), 20_000))
    reach = 2.2 * np.finfo(dtype).maxexp
    n = rng.integers(-reach, reach, len(x), np.int32)
    n[::97], n[1::97] = -(2**31), 2**31 - 1
    assert not ulps(apply("ldexp", x, n), np.ldexp(x, n)).any()


def test_fast_forms():
    x = np.linspace(-80, 80, 10_001, dtype=np.float32)
    y = np.linspace(1, 50, 10_001, dtype=np.float32)
    assert (ulps(apply("__exp", x), correctly_rounded("exp", [x])) <= 2 + 1.173 * abs(x)).all()
    assert ulps(apply("__divide", x, y), x / y).max() <= 2


@pytest.mark.parametrize("dtype", DTYPES)
def test_whole_answers_are_exact_on_the_cpu(dtype):
    n = np.arange(11, dtype=dtype)
    tens = np.array([10**i for i in range(11)], dtype)
    with cu.device("cpu"):
        assert (apply("expt", np.full_like(n, 10), n) == tens).all()
        assert (apply("expt", -n, np.full_like(n, 3)) == -n * n * n).all()
        assert (apply("exp10", n) == tens).all()
        assert (apply("log10", tens) == n).all()
        assert (apply("log2", apply("exp2", n)) == n).all()
        assert (apply("cbrt", n * n * n) == n).all()
        assert list(apply("tgamma", n + 1)) == [math.factorial(i) for i in range(11)]


def test_fast_math_leaves_the_library_whole():
    """Reassociation would cancel the constants that it rounds with."""
    x = np.linspace(-20, 20, 128, dtype=np.float32)
    out = np.empty_like(x)
    KERNELS["apply-exp"].with_options(fast_math=True)(x, x, out, 128, grid_dim=1, block_dim=128)
    np.testing.assert_allclose(out, np.exp(x), rtol=1e-5)
