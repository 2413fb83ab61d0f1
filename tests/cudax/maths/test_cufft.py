"""Transforms against SciPy's."""

import itertools

import numpy as np
import pytest
import scipy.fft

import clcuda.api as cu
from clcuda.cudax import cufft
from tests.support.numbers import COMPLEX, REAL, assert_close, sample

CASES = [
    ((6,), 1),
    ((2, 5), 1),
    ((1,), 1),
    ((2, 3, 4), 2),
    ((4, 5), 2),
    ((2, 3, 4, 2), 3),
    ((4, 3, 3), 3),
]


@pytest.mark.parametrize(("real", "pair"), [*zip(REAL, COMPLEX, strict=True)])
def test_every_transform_and_scaling(maths_device, real, pair):
    for (shape, ndim), norm in itertools.product(CASES, ("backward", "ortho", "forward")):
        ours, theirs = {"ndim": ndim, "norm": norm}, {"axes": range(-ndim, 0), "norm": norm}
        x, z = sample(real, *shape), sample(pair, *shape)
        assert_close(cufft.fft(z, **ours), scipy.fft.fftn(z, **theirs), pair)
        assert_close(cufft.ifft(z, **ours), scipy.fft.ifftn(z, **theirs), pair)
        assert_close(cufft.rfft(x, **ours), scipy.fft.rfftn(x, **theirs), pair)
        half = z[..., : shape[-1] // 2 + 1]  # not Hermitian, and strided
        block = cu.asblock(half, copy=True)
        for spectrum in (half, block):
            got = cufft.irfft(spectrum, n=shape[-1], **ours)
            assert_close(got, scipy.fft.irfftn(half, shape[-ndim:], **theirs), real)
        assert (block.numpy() == half).all()


def test_a_kernel_filters_a_spectrum_where_it_lies(maths_device):
    delay = cu.defkernel("""
      (defkernel delay (void ((z (array complex64 1))))
        (pfor ((k (length z)))
          (set (aref z k) (* (aref z k) (cis (/ (* -2 pi k) (length z)))))))""")
    signal = sample(np.complex64, 12)
    delay(spectrum := cufft.fft(cu.asblock(signal, copy=True)))
    assert_close(cufft.ifft(spectrum), np.roll(signal, 1), np.complex64)


def test_in_place_and_the_length_of_out(maths_device):
    z, x = sample(np.complex64, 3, 4), sample(np.float32, 7)
    block = cu.asblock(z, copy=True)
    assert cufft.ifft(block, block, ndim=2) is block
    assert_close(block, scipy.fft.ifft2(z), np.complex64)
    assert_close(cufft.irfft(cufft.rfft(x), np.empty_like(x)), x, np.float32)
    assert cufft.irfft(cufft.rfft(x)).shape == (6,)
    assert cufft.fft(z[:0]).shape == (0, 4)


def test_reals_that_are_not_aligned_as_complex_numbers(maths_device):
    whole = sample(np.float32, 18)
    want = whole[1:9].copy()
    with cu.resident(whole):
        cufft.irfft(cufft.rfft(whole[1:9]), whole[9:17])
    assert_close(whole[9:17], want, np.float32)


def test_bad_arguments(maths_device):
    z = np.ones((2, 4), np.complex64)
    for error, message, call in [
        (TypeError, "complex64 or complex128, not float32", lambda: cufft.fft(z.real)),
        (TypeError, "float32 or float64, not complex64", lambda: cufft.rfft(z)),
        (ValueError, "1, 2 or 3", lambda: cufft.fft(z, ndim=4)),
        (ValueError, "3 non-empty axes", lambda: cufft.fft(z, ndim=3)),
        (ValueError, "non-empty", lambda: cufft.fft(z[:, :0])),
        (ValueError, "n must be 6 or 7, not 8", lambda: cufft.irfft(z, n=8)),
        (ValueError, "n must be 1, not 0", lambda: cufft.irfft(z[:, :1])),
        (ValueError, "norm must be", lambda: cufft.fft(z, norm="none")),
        (ValueError, "out must have shape", lambda: cufft.fft(z, z[:1].copy())),
    ]:
        with pytest.raises(error, match=message):
            call()
