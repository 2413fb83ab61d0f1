"""Every integer operation has one result for any operands, on every device."""

from itertools import product

import numpy as np
import pytest

import clcuda.api as cu

TYPES = {"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64}


def truncated(a, b):
    return int(abs(a) // abs(b)) * (-1 if (a < 0) != (b < 0) else 1) if b else 0


# `wrap` brings a result into the type. Those with a comparison are what C may fold away.
MEANINGS = {
    "(+ a b)": lambda a, b, wrap: a + b,
    "(- a b)": lambda a, b, wrap: a - b,
    "(* a b)": lambda a, b, wrap: a * b,
    "(- a)": lambda a, b, wrap: -a,
    "(abs a)": lambda a, b, wrap: abs(a),
    "(/ a b)": lambda a, b, wrap: truncated(a, b),
    "(rem a b)": lambda a, b, wrap: a - b * truncated(a, b),
    "(floor a b)": lambda a, b, wrap: a // b if b else 0,
    "(mod a b)": lambda a, b, wrap: a % b if b else a,
    "(/ a 0)": lambda a, b, wrap: 0,
    "(shl a b)": lambda a, b, wrap: a << b if 0 <= b < 64 else 0,
    "(shr a b)": lambda a, b, wrap: a >> (b if 0 <= b < 64 else 64),
    "(shl a 70)": lambda a, b, wrap: 0,
    "(shl a 3)": lambda a, b, wrap: a << 3,
    "(if (> (+ a 1) a) 1 0)": lambda a, b, wrap: wrap(a + 1) > a,
    "(if (< (abs a) 0) 1 0)": lambda a, b, wrap: wrap(abs(a)) < 0,
    "(if (< (* a a) 0) 1 0)": lambda a, b, wrap: wrap(a * a) < 0,
    "(/ (* a 2) 2)": lambda a, b, wrap: truncated(wrap(a * 2), 2),
    "(let ((c a)) (incf c 5) (if (< c a) 1 0))": lambda a, b, wrap: wrap(a + 5) < a,
}


@pytest.mark.parametrize("name", TYPES)
def test_any_operands(device, name):
    info = np.iinfo(TYPES[name])

    def wrap(value):
        return (int(value) - info.min) % 2**info.bits + info.min

    edges = [0, 1, -1, 2, -7, 31, 32, 63, 64, 46341, 2**32 + 1, info.min, info.max, info.max - 1]
    pairs = [(wrap(a), wrap(b)) for a, b in product(edges, repeat=2)]
    stores = " ".join(f"(set (aref out i {n}) {form})" for n, form in enumerate(MEANINGS))
    kernel = cu.module(f"""
        (defkernel k (void ((pairs (array {name} 2)) (out (array {name} 2))))
          (pfor ((i (length pairs)))
            (let ((a (aref pairs i 0)) (b (aref pairs i 1))) {stores})))""").k
    out = np.zeros((len(pairs), len(MEANINGS)), TYPES[name])
    kernel(np.array(pairs, TYPES[name]), out)
    for column, (form, meaning) in zip(out.T, MEANINGS.items(), strict=True):
        assert column.tolist() == [wrap(meaning(a, b, wrap)) for a, b in pairs], form


def test_a_sum_that_wraps_between_neighbouring_threads(device):
    kernel = cu.module("""
        (defkernel k (void ((out (array long 2))))
          (let ((i thread-idx-x))
            (set (aref out 0 i) (long (+ i 2147483645))
                 (aref out 1 i) (/ (+ i (* (+ block-idx-x 2) 1073741824)) 64)
                 (aref out 2 i) (int3-y (* (+ (int3 0 i 0) (int3 2147483645)) 3)))))""").k
    out, i = np.zeros((3, 64), np.int64), np.arange(64, dtype=np.int32)
    kernel(out, block_dim=64, grid_dim=1)
    assert out[0].tolist() == (i + 2147483645).tolist()
    assert out[1].tolist() == [truncated(n - 2**31, 64) for n in range(64)]
    assert out[2].tolist() == ((i + 2147483645) * 3).tolist()


def test_a_counter_wraps(device):
    kernel = cu.module("""
        (defkernel k (int ((first int)))
          (let ((passes 0))
            (do ((i first (+ i 3))) ((< i 0)) (incf passes))
            (return passes)))""").k
    assert kernel(2**31 - 10) == 4
