"""Many expressions in one kernel, each checked against its own expected values."""

import itertools
from collections import defaultdict

import numpy as np

import clcuda.api as cu
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.ir.types import NAMED

THREADS = 64


def dtype(name):
    return dtype_of(NAMED[str(name)])


def _plain(array):
    """Numbers only, with the fields of a vector along a last axis."""
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    return np.stack([array[name] for name in array.dtype.names], -1) if array.dtype.names else array


class Batch:
    """Each thread evaluates every expression, on its own operands `a`, `b` and `c`."""

    def __init__(self, definitions=""):
        self._definitions = definitions
        self._rows = defaultdict(list)
        self._statements, self._checks = [], []

    def _place(self, role, kind, values):
        rows = self._rows[role, str(kind)]
        rows.append(np.array(list(itertools.islice(itertools.cycle(values), THREADS)), dtype(kind)))
        return f"(aref {role}-{kind} (+ thread-idx-x {THREADS * (len(rows) - 1)}))"

    def add(self, expression, result, expected, operands=(), rtol=0):
        """`operands` holds a type and a list of values for each of `a`, `b` and `c`."""
        assert 0 < len(expected) <= THREADS
        pairs = zip("abc", operands, strict=False)
        bindings = " ".join(f"({name} {self._place('in', *operand)})" for name, operand in pairs)
        target = self._place("out", result, expected)
        self._statements.append(f"(let ({bindings}) (set {target} {expression}))")
        row = len(self._rows["out", str(result)]) - 1
        self._checks.append((expression, operands, str(result), row, rtol))

    def check(self):
        arrays = {key: np.concatenate(rows) for key, rows in self._rows.items()}
        for (role, _), array in arrays.items():
            if role == "out":
                array.view(np.uint8)[:] ^= 1  # wrong until the kernel writes it
        params = " ".join(f"({role}-{kind} {kind}*)" for role, kind in arrays)
        body = "\n".join(self._statements)
        module = cu.module(f"{self._definitions}\n(defkernel batch (void ({params}))\n{body})")
        module.batch(*arrays.values(), grid_dim=1, block_dim=THREADS)
        faults = []
        for expression, operands, result, row, rtol in self._checks:
            got = _plain(arrays["out", result].reshape(-1, THREADS)[row])
            expected = _plain(self._rows["out", result][row])
            same = got == expected
            if got.dtype.kind == "f":
                same = np.isclose(got, expected, rtol, 0) & (
                    np.signbit(got) == np.signbit(expected)
                )
                same |= np.isnan(got) & np.isnan(expected)
            for lane in np.nonzero(~same)[0][:1]:
                given = [f"{kind} {values[lane % len(values)]}" for kind, values in operands]
                faults.append(f"{expression} of {given} is {got[lane]}, not {expected[lane]}")
        assert not faults, "\n".join(faults)
