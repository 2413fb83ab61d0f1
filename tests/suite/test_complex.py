"""Complex numbers on every device, against NumPy, cmath and mpmath."""

import cmath
import math

import mpmath
import numpy as np
import pytest

import clcuda.api as cu

Singles, Doubles = cu.Array[cu.complex64, 1], cu.Array[cu.complex128, 1]
FUNCTIONS = [
    "sqrt",
    "exp",
    "log",
    "log10",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
]
STORES = " ".join(f"(set (aref out {n} i) ({name} z))" for n, name in enumerate(FUNCTIONS))
LISP = cu.module(f"""
  (defkernel functions (void ((zs (array real-complex 1)) (out (array real-complex 2))))
    (pfor ((i (length zs))) (let ((z (aref zs i))) {STORES})))

  (defkernel quotients (void ((z real-complex*) (w real-complex*) (size real*) (n int)))
    (pfor ((i n))
      (set (aref size i) (abs (aref w i)))
      (set (aref z i) (/ (aref z i) (aref w i)))))

  (defkernel product (complex128 ((z (array complex128 1)) (first complex64)))
    (return (* (conjugate first) (cis (phase (complex 0 2)))
               (preduce * ((i (length z)))
                 (complex (imagpart (aref z i)) (realpart (aref z i)))))))""")


def normal(shape, dtype=np.complex128, seed=0):
    return (np.random.default_rng(seed).normal(size=(*np.atleast_1d(shape), 2)) @ [1, 1j]).astype(
        dtype
    )


def flushed(info):
    """The size of what the device may take for zero."""
    return 0 if "subnormal floats" in cu.current_device().features else 2 * float(info.tiny)


def awkward(dtype):
    """Each axis and each cut from both sides, the branch points, and both ends of the range."""
    info = np.finfo(dtype)
    sizes = [0, info.tiny, 1e-20, 1e-5, 0.3, 1 - info.eps, 1, 1 + info.eps, 2, 30, 1e20, info.max]
    sizes += [math.log(info.max) + 0.2, info.smallest_subnormal * 64]
    sizes = [size for size in sizes if not 0 < size <= flushed(info)]
    line = [sign * float(size) for size in sizes for sign in (1, -1)]
    return np.array([complex(a, b) for a in line for b in line], dtype)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_functions_agree_with_cmath_on_cuts_and_at_extremes(device, dtype):
    z, info = np.concatenate([awkward(dtype), normal(200, dtype)]), np.finfo(dtype)
    out = np.zeros((len(FUNCTIONS), len(z)), dtype)
    LISP.functions(z, out)
    wrong = []
    for name, row in zip(FUNCTIONS, out.tolist(), strict=True):
        for given, found in zip(z.tolist(), row, strict=True):
            try:
                expected = getattr(cmath, name)(given)
            except (ValueError, OverflowError):
                expected = complex(math.inf)
            size = max(abs(expected.real), abs(expected.imag))
            if size > float(info.max):
                is_right = not cmath.isfinite(found)
            else:
                # A logarithm near 0 is as accurate as the magnitude that it is taken of.
                slack = 8 * float(info.eps) * max(size, float(info.tiny), "log" in name)
                slack += flushed(info)
                is_right = abs(found / 4 - expected / 4) <= slack / 4
                for ours, theirs in ((found.real, expected.real), (found.imag, expected.imag)):
                    is_right &= ours != 0 or math.copysign(1, ours) == math.copysign(1, theirs)
            wrong += [] if is_right else [(name, given, found, expected)]
    assert not wrong, (len(wrong), {name: rest for name, *rest in wrong})


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_division_and_abs_overflow_only_if_the_result_does(device, dtype):
    random, info = np.random.default_rng(1), np.finfo(dtype)
    w = awkward(dtype)
    w = np.tile(w[w != 0], 2)
    z = np.concatenate([w[: len(w) // 2].conj(), random.permutation(w[: len(w) // 2])])
    found, size = z.copy(), np.zeros(len(z), info.dtype)
    LISP.quotients(found, w, size, len(z))
    for top, bottom, quotient, magnitude in zip(
        *[x.tolist() for x in (z, w, found, size)], strict=True
    ):
        for ours, exact in (
            (quotient, mpmath.mpc(top) / bottom),
            (magnitude, abs(mpmath.mpc(bottom))),
        ):
            if abs(exact) < 0.99 * float(info.max):
                slack = 4 * float(info.eps) * max(abs(exact), float(info.tiny))
                assert abs(mpmath.mpc(ours) - exact) <= slack + flushed(info), (top, bottom)


@cu.defkernel
def formulas(z: Doubles, x: cu.Array[cu.float64, 1], c: complex, out: cu.Array[complex, 2]):
    for i in cu.prange(len(z)):
        w = z[i]
        out[0, i] = (1 - 2j) * w + x[i] / c - w / x[i] + (-w) * i
        out[1, i] = w**2 + w**-3 + w**0 + w**c + 2**w + w**0.5 + w ** (i % 7 - 3)
        out[2, i] = complex(w.imag, abs(w)) + x[i].real + x[i].imag + +w
        out[3, i] = cmath.rect(x[i], cmath.phase(w)) + cmath.log(w, 3) + cmath.sqrt(x[i])
        out[4, i] = w if w != z[0] and w.real > 0 else 1j if w else 0
        out[5, i] = cmath.isnan(w) + 2 * cmath.isfinite(w * cmath.infj) + (w == w) * 1j
        out[6, i] = cmath.sqrt(-4 - w * 0) + cmath.exp(2j * cmath.pi * i / len(z))
        a, b = 0, 1j
        for _ in range(3):
            a, b = b, a + w
        b *= a
        b /= np.complex64(2 + 1j)
        out[7, i] = b


def test_a_kernel_gives_what_its_plain_function_does(device):
    z, x = normal(50), normal(50, seed=1).real.copy()
    found, expected = np.zeros((2, 8, 50), complex)
    formulas(z, x, 0.5 - 1j, found)
    with np.errstate(all="ignore"):
        formulas.__wrapped__(z, x, 0.5 - 1j, expected)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_python_numbers_take_the_precision_of_what_they_meet():
    @cu.defkernel
    def sums(z: Singles, x: cu.Array[cu.float32, 1], wide: float, out: Doubles):
        s, t, u = 0j, 0.0, 0
        for i in range(len(z)):
            s = s * s + abs(s) + z[i] * 0.1
            t += 0.1j * x[i]
            u += complex(wide, 0.1) * z[i]
        out[0], out[1], out[2], out[3] = s, t, u, z[0] * wide

    out = np.zeros(4, complex)
    sums(normal(5, np.complex64), np.ones(5, np.float32), 0.1, out)
    assert (out.astype(np.complex64) == out).tolist() == [True, True, True, False]


def test_passes_sum_and_share_elements(device):
    @cu.defkernel
    def spread(z: Doubles, at: cu.Array[int, 1], bins: Singles, scaled: Doubles) -> complex:
        total, turn = 0, 1 + 0j
        for i in cu.prange(len(z)):
            total += z[i]
            turn *= z[i] / abs(z[i])
            bins[at[i]] += z[i] * 1j
            bins[at[i]] = bins[at[i]] - 1
            scaled[at[i]] *= 1.0001
        return total + turn + sum(z[i] ** 2 for i in cu.prange(len(z)))

    z, at = normal(5000), np.arange(5000) % 3
    found, expected = [(np.zeros(3, np.complex64), np.full(3, 1 + 2j)) for _ in range(2)]
    result = spread(z, at, *found)
    assert type(result) is complex
    assert result == pytest.approx(spread.__wrapped__(z, at, *expected), rel=1e-10)
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert LISP.product(z[:9], 2j) == pytest.approx(2 * np.prod(1j * z[:9].conj()))


def test_a_field_is_aligned_as_the_host_has_it(device):
    m = cu.module("""
      (defstruct tagged (tag int8) (z complex64) (w complex128))
      (defkernel gather (void ((items tagged*)))
        (incf (tagged-w (aref items 1))
              (* (tagged-tag (aref items 1)) (tagged-z (aref items 1)))))""")
    items = np.array([(1, 2, 3), (4, 5j, 6)], m.dtype("tagged"))
    m.gather(items)
    assert items.tolist() == [(1, 2, 3), (4, 5j, 6 + 20j)]


def test_threads_add_atomically(device):
    @cu.defkernel
    def add(z: Singles):
        cu.atomic_add(z[cu.thread_idx_x % 2], 1j + cu.thread_idx_x)

    add(z := np.zeros(2, np.complex64), grid_dim=3, block_dim=4)
    assert z.tolist() == [6 + 6j, 12 + 6j]


@pytest.mark.slow
def test_views(device):
    @cu.defkernel
    def rows(a: cu.Array[cu.complex64, 2], x: cu.Array[float, 1], out: cu.Array[complex, 2]):
        for i in cu.prange(len(a)):
            row = a[i]
            out[i] = row.conj() * x + np.exp(row * 1j) - row.real
            out[i, :2] = x[:2]
            out[i, 1:] *= 2j
            out[i, 2] = row.sum() + row.mean() + np.vdot(row, a[0]) + row @ x
            out[i, 3] = np.linalg.norm(row) + (row * 0.1j)[i % 2]

    a, x = normal((9, 6), np.complex64), np.arange(6.0)
    rows(a, x, found := np.zeros((9, 6), complex))
    rows.__wrapped__(a, x, expected := np.zeros((9, 6), complex))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_whole_array_sums(device):
    z = normal(100, np.complex64)
    assert cu.sum(z) == pytest.approx(z.sum(), rel=1e-5)
    np.testing.assert_allclose(cu.scan(z, dtype=complex), np.cumsum(z, dtype=complex))


def test_printing(capfd):
    @cu.defkernel
    def show(z: cu.complex64):
        print(z, f"{-z:.2f}")

    show(1.5 - 2j)
    cu.synchronize()
    assert capfd.readouterr().out == "(1.5-2j) -1.50+2.00j\n"


def test_what_has_no_meaning_is_refused():
    @cu.defkernel
    def ordered(z: complex) -> bool:
        return z < 1

    @cu.defkernel
    def dropped(z: complex, x: cu.Array[float, 1]):
        x[0] = z

    @cu.defkernel
    def shared(z: Doubles, at: cu.Array[int, 1]):
        for i in cu.prange(len(at)):
            z[at[i]] *= 1j

    @cu.defkernel
    def changed(x: float) -> complex:
        y = x
        y = y * 1j
        return y

    @cu.defkernel
    def real_only(z: complex) -> complex:
        return math.sqrt(z)

    for kernel, args, words in [
        (real_only, [1], "expected a real number, not a complex128"),
        (ordered, [1], "< cannot take a complex number"),
        (dropped, [1, np.zeros(1)], "must be a float64, not a complex128"),
        (shared, [normal(1), np.zeros(1, int)], "may share this complex element"),
        (changed, [1], "y changes its type from float64 to complex128"),
    ]:
        with pytest.raises(cu.CompileError, match=words):
            kernel(*args)
    with pytest.raises(TypeError, match=r"takes a number \(complex64\), not the str"):
        LISP.product(normal(1), "1j")


def test_a_struct_of_ones_own_may_still_be_named_complex():
    m = cu.module("""
      (defstruct complex (real float) (imag float))
      (defkernel f (float ()) (return (complex-real (complex 3.0 4.0))))""")
    assert m.f() == 3


@pytest.mark.slow
def test_vectors_and_matrices(device):
    Spinor, Gate = cu.Vector[cu.complex128, 2], cu.Matrix[cu.complex64, 2, 2]

    @cu.defkernel
    def evolve(
        gates: cu.Array[Gate, 1],
        v: cu.Array[Spinor, 1],
        out: cu.Array[Spinor, 2],
        bins: cu.Array[Spinor, 1],
    ) -> Spinor:
        total = np.zeros(2, complex)
        for i in cu.prange(len(v)):
            U, w = gates[i], v[i] * 1j + np.array([1, 2.5])
            out[i, 0] = (U.conj().T @ U + np.eye(2, dtype=complex)) @ w / np.vdot(w, v[i])
            out[i, 1] = np.exp(w) - np.angle(w) * w.real + np.where(abs(w) > 2, w**2, 0) * w.imag
            out[i, 2] = np.array([np.trace(np.outer(w, w)), w.sum() + w.mean() + w[i % 2]])
            out[i, 3] = -np.sign(w) + np.log1p(w / 9) + np.expm1(w) + np.exp2(w) + np.log2(w)
            out[i, 3, 0] *= np.conj(w[1]) + w[0].conjugate() + np.real(w[0]) + np.isclose(w[0], 1)
            out[i, 3, 1] += np.linalg.norm(U) + np.linalg.norm(w, 1)
            bins[i % 2] += w
            total -= w
        return total

    gates, v = normal((40, 2, 2), np.complex64), normal((40, 2))
    found, expected = [(np.zeros((40, 4, 2), complex), np.zeros((2, 2), complex)) for _ in range(2)]
    np.testing.assert_allclose(evolve(gates, v, *found), evolve.__wrapped__(gates, v, *expected))
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-5)
    np.testing.assert_allclose(found[1], expected[1])
