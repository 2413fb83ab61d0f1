"""Every signature of every built-in without an effect, and every conversion."""

import itertools
import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest
from scipy import special

import clcuda.api as cu
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    SCALARS,
    UINT,
    ULONG,
    VECTORS,
    Vector,
)
from tests.support.batch import THREADS, Batch, dtype


def truncated(a, b):
    return int(Fraction(a, b))


def pattern(kind, a):
    return format(a % (1 << kind.bits), f"0{kind.bits}b")


def shift(kind, a, count, direction):
    return kind.wrap(direction(a, count)) if 0 <= count < kind.bits else None


def fused(a, b, c):
    if not np.isfinite([a, b, c]).all() or a * b + c == 0 or not np.isfinite(a * b + c):
        return None
    return float(Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)))


def unless_both_zero(choose):
    return lambda a, b: None if a == b == 0 else choose(a, b)


COMPARISONS = {
    "=": operator.eq, "/=": operator.ne, "<": operator.lt, ">": operator.gt, "<=": operator.le,
    ">=": operator.ge,
}  # fmt: skip
SHARED = COMPARISONS | {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "%negate": operator.neg, "abs": abs,
    "mod": operator.mod, "logand": operator.and_, "logior": operator.or_, "xor": operator.xor,
}  # fmt: skip
ON_INTEGERS = SHARED | {
    "/": truncated, "%floor-divide": operator.floordiv, "min": min, "max": max,
    "rem": lambda a, b: a - b * truncated(a, b), "lognot": operator.invert, "not": operator.not_,
}  # fmt: skip
ON_BITS = {
    "shl": lambda kind, a, n: shift(kind, a, n, operator.lshift),
    "shr": lambda kind, a, n: shift(kind, a, n, operator.rshift),
    "popc": lambda kind, a: pattern(kind, a).count("1"),
    "clz": lambda kind, a: (pattern(kind, a) + "1").index("1"),
    "ffs": lambda kind, a: pattern(kind, a)[::-1].find("1") + 1,
    "brev": lambda kind, a: kind.wrap(int(pattern(kind, a)[::-1], 2)),
    "mul-hi": lambda kind, a, b: a * b >> kind.bits,
}
ON_FLOATS = SHARED | {
    "/": np.divide, "rem": np.fmod, "min": unless_both_zero(np.fmin), "fma": fused,
    "max": unless_both_zero(np.fmax), "ffloor": np.floor, "fceiling": np.ceil,
    "fround": np.rint, "sqrt": np.sqrt, "rsqrt": lambda a: 1 / np.sqrt(a), "copysign": np.copysign,
    "isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite, "ftruncate": np.trunc,
    "%minimum": unless_both_zero(np.minimum), "%maximum": unless_both_zero(np.maximum),
}  # fmt: skip
LIBRARY = {
    "exp10": special.exp10, "expt": np.power, "erf": special.erf, "erfc": special.erfc,
    "erfinv": special.erfinv, "lgamma": special.gammaln, "tgamma": special.gamma, "__exp": np.exp,
    "__divide": np.divide,
}  # fmt: skip
DIVISIONS = ("/", "mod", "rem", "%floor-divide")
BY_LANE = ("lane-id", "%run-start")
PURE = [row for row in BUILTINS.values() if not row.effect and row.name not in BY_LANE]


def samples(kind):
    if kind == BOOL:
        return [False, True]
    if kind.is_integer:
        least, most = kind.limits
        values = [0, 1, 2, 3, 7, 9, 31, 40, -1, -4, -9, 1000003, 0x12345678_9ABCDEF0, most // 2 + 1]
        return [*(kind.wrap(value) for value in values), least, most, most - 5]
    values = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 3.0, -9.0, 4.0, 1e4, -7.25]
    return list(np.array([*values, np.inf, -np.inf, np.nan], dtype(kind)))


def oracle(name, types, result, values):
    """The right value, or None where the operation is a fault or has several right values."""
    if "-as-" in name:
        return np.array(values[0], dtype(types[0])).view(dtype(result))[()]
    if types[0].kind == "float":
        return ON_FLOATS[name](*values)
    if name in ON_BITS:
        return ON_BITS[name](types[0], *values)
    if name in DIVISIONS and (values[1] == 0 or values == (types[0].limits[0], -1)):
        return None
    value = ON_INTEGERS[name](*values)
    if result.kind == "signed":
        return value if result.wrap(value) == value else None
    return value if result == BOOL else result.wrap(value)


def add_cases(batch, expression, types, result, cases, rtol=0):
    cases = [case for case in cases if case[1] is not None]
    cases = random.Random(expression).sample(cases, min(len(cases), THREADS))
    operands = [(kind, [values[i] for values, _ in cases]) for i, kind in enumerate(types)]
    batch.add(expression, result, [expected for _, expected in cases], operands, rtol)


def call(name, types):
    return f"({name} {' '.join('abc'[: len(types)])})"


def test_each_row_has_every_column():
    for row in BUILTINS.values():
        assert row.signatures and row.derivative, row.name
        assert row.cpu in ("library", "absent") or row.cpu.startswith("native:"), row.name
        if isinstance(row.derivative, tuple):
            assert {len(types) for types in row.signatures} == {len(row.derivative)}, row.name


@pytest.mark.parametrize(
    "kinds", [(INT, UINT, BOOL), (LONG, ULONG), (FLOAT, DOUBLE)], ids=["32", "64", "float"]
)
@np.errstate(all="ignore")
def test_scalar_operations(device, kinds):
    batch = Batch()
    for row in PURE:
        for types, result in row.signatures.items():
            if types[0] in kinds and result not in VECTORS and row.cpu != "library":
                operands = itertools.product(*map(samples, types))
                cases = [(values, oracle(row.name, types, result, values)) for values in operands]
                rtol = 3 * np.finfo(dtype(result)).eps if row.name == "rsqrt" else 0
                add_cases(batch, call(row.name, types), types, result, cases, rtol)
    batch.check()


def test_division_by_constants(device):
    batch = Batch()
    for kind, divisor in itertools.product((INT, LONG), (1, 4, 7, -4)):
        for name in DIVISIONS:
            cases = [((a,), oracle(name, (kind,), kind, (a, divisor))) for a in samples(kind)]
            add_cases(batch, f"({name} a {divisor})", [kind], kind, cases)
    batch.check()


def test_vector_operations(device):
    batch, rng = Batch(), np.random.default_rng(0)
    for row in PURE:
        for types, result in row.signatures.items():
            vector = next((kind for kind in types if kind in VECTORS), None)
            if vector is None:
                continue
            shapes = [(8, vector.count if kind == vector else 1) for kind in types]
            columns = [rng.choice([-9, -4, -1, 2, 3, 8, 21], shape) for shape in shapes]
            columns = [column.astype(dtype(vector.element)) for column in columns]
            if row.name == "dot":
                expected = (columns[0] * columns[1]).sum(axis=1, keepdims=True)
            else:
                expected = ON_FLOATS[row.name](*columns).astype(dtype(vector.element))
            listed = [
                (kind, [tuple(x) if isinstance(kind, Vector) else x[0] for x in values.tolist()])
                for kind, values in zip((*types, result), (*columns, expected), strict=True)
            ]
            batch.add(call(row.name, types), *listed[-1], listed[:-1])
    batch.check()


def test_each_library_function_is_the_right_one(cuda_device):
    """The CPU's library has accuracy tests of its own."""
    batch = Batch()
    for row in PURE:
        for types, result in row.signatures.items() if row.cpu == "library" else ():
            first = np.array([0.125, 0.375, 0.75]) + (row.name == "acosh")
            columns = [first, np.array([3, 1, 2])][: len(types)]
            function = LIBRARY.get(row.name) or getattr(np, row.name)
            operands = list(zip(types, columns, strict=True))
            rtol = 1e-5 if result == FLOAT else 1e-13
            batch.add(call(row.name, types), result, function(*columns), operands, rtol)
    batch.check()


def converted(value, target):
    if target == BOOL:
        return value != 0
    if not target.is_integer:
        wide = np.array(value, np.int64 if isinstance(value, int) and value < 0 else None)
        return wide.astype(dtype(target))[()]
    if isinstance(value, int):
        return target.wrap(value)
    least, most = target.limits
    return 0 if math.isnan(value) else int(max(least, min(float(value), most)))


@np.errstate(all="ignore")
def test_conversions(device):
    edges = [0.9, 127.9, 128, 255.5, 256, 32768, 65519.9, 65520, 2**31 - 0.5, 2**32, 2**63, 2**64]
    edges += [1 + 2**-11 + 2**-40, 6e-8, 2.9e-8, 1e300]
    batch = Batch()
    for source, target in itertools.product(SCALARS, SCALARS):
        values = samples(source)
        if source.kind == "float":
            values += list(np.array([*edges, *np.negative(edges)]).astype(dtype(source)))
        if source != target:
            expected = [converted(value, target) for value in values]
            batch.add(f"({target} a)", target, expected, [(source, values)])
    for source in (FLOAT, DOUBLE):
        values = samples(source) + list(np.array([3e9, -3e9], dtype(source)))
        roundings = {"floor": np.floor, "ceiling": np.ceil, "round": np.rint, "truncate": np.trunc}
        for name, rounded in roundings.items():
            expected = [converted(rounded(value), INT) for value in values]
            batch.add(f"({name} a)", INT, expected, [(source, values)])
    batch.check()


@pytest.mark.parametrize("most", [1, 16, 64])
def test_a_run_starts_shortly_before_its_index(device, most):
    starts = cu.module(f"""
      (defkernel starts (void ((out (array long 1))))
        (pfor ((i (length out)))
          (set (aref out i) (%run-start (- i 3) {most}))))""").starts
    starts(out := np.zeros(200, np.int64))
    behind = np.arange(200) - 3 - out
    assert behind.min() == 0 and behind.max() < most
