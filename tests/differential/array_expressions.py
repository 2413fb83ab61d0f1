"""Random NumPy expressions of numbers, vectors, matrices and views.

Each value is wrapped in a call of `_`, which is `exact` while the generator tries a program and
is left out of the kernel. So all arithmetic is exact, in any order and at any precision.
"""

from string import Formatter
from typing import NamedTuple

import numpy as np

from tests.differential.python_expressions import Unsettled

SIDE = 5  # of the square arrays
KINDS = "bifc"  # NumPy's letters for bools, integers, floats and complex numbers
REJECTIONS = (Unsettled, ArithmeticError, AttributeError, LookupError, NameError, TypeError)
REJECTIONS += (ValueError, Warning)
_BOUNDS = [None, None, None, *range(-SIDE - 1, SIDE + 2)]
_SLICES = [slice(a, b, c) for a in _BOUNDS for b in _BOUNDS for c in (None, None, 2, -1, -2)]

# Each line is the result's shape, and templates. In those, `{nk:i}` is an operand of n by k that
# is at most an integer; `{n!s}` is the size n, and `{n!r}` an index below it. The shape `S` is
# any, `A` is any but a number's, `B` broadcasts to `S`, and `0` is a number's.
_NUMBERS = """
S  {S} + {B} | {B} - {S} | {S} * {B} | -{S} | {S} * 2 | {S} / 2 | {S} ** 2 | {S:b} * {B}
S  abs({S:f}) | np.minimum({S:f}, {B:f}) | np.maximum({B:f}, {S:f}) | np.clip({S:f}, -2, {B:f})
S  np.where({B:b}, {S}, {B}) | np.where({S:b}, {B}, 1) | np.sign({S:f}) | np.floor({S:f})
S  {S:f} // 2 | {S:f} % 3 | {S:i} ^ {B:i} | {S:i} >> 1 | np.rint({S:f}) | np.square({S})
S  np.conj({S}) | np.real({S:c}) | np.imag({S:c}) | {S:f} + 1j * {B:f} | {S} * 1j
S  same({S}) | blend({S}, by={B}) | blend({S}) | both({S}, {0})[0] | (lambda x: x + x)({S})
S  twice(lambda x, y={B}: x - y, {S}) | total({S}, {B}, {S}) | Box({S}).scaled({0})
S  {S} + bump(p[{5!r}]) | ({0}, {S})[-1]
A  {A}[::-1] | np.flip({A}) | {A}.copy() | {A}[...] | np.zeros_like({A}) | np.full_like({A}, 3)
A  {A:f}.astype(np.int32) | {A:f}.astype(np.float64) | {A}.astype(np.complex128)
0  {A}.sum() | {A:f}.max() | np.min({A:f}) | {A:f}.argmax() | np.argmin({A:f}) | {2}.prod()
0  {n} @ {n} | np.dot({n}, {n}) | {n}[{n!r}] | {nm}[{n!r}, {m!r}] | {nm}[{n!r}][{m!r}]
0  np.count_nonzero({A:f}) | {A:b}.sum() | len({A}) | {A}.size | {nm}.shape[1]
0  sum(x * y for x, y in zip({n}, {m})) | max(x for x in {n:f}) | sum(evens({n}))
0  {0} if {0:b} else {0} | rng.integers(-3, 4) | draw(rng) | bump({n}) | box.add({0:i})
0  cell.weigh({3:f}) | p[{5!r}, i % 4 :].sum() | q[: i % 7, {5!r}].sum()
n  {nm}.sum(axis=1) | {mn:f}.max(axis=0) | {nm:f}.argmin(axis=-1) | {nm} @ {m} | {m} @ {mn}
n  {mn}[{m!r}] | {nm}[:, {m!r}] | {nm}[..., {m!r}] | np.full({n!s}, {0})
nm {mn}.T | {nk} @ {km} | {n}[:, None] * {m} | {nm} - {nm}.sum(axis=1, keepdims=True)
nm {nm}[:, ::-1] | {nm:f} + {nm:f}.min(axis=0, keepdims=True)
"""
_BOOLS = """
S  {S:f} < {B:f} | {B:f} >= {S:f} | {S:c} == {B:c} | {S:i} % 2 != 0
S  {S:b} & {B:b} | {S:b} ^ {B:b} | np.logical_not({S:b}) | np.logical_or({S:b}, {B:f})
0  {A:b}.any() | np.all({A:b}) | any(x > 1 for x in {n:f}) | {0:b} and {0:b}
n  {nm:b}.any(axis=1) | {mn:b}.all(axis=0)
"""
_OF_VECTORS = """
A  np.roll({A}, 1) | np.sort({A:f}) | np.cumsum({A}, axis=0) | np.array({A})
0  np.trace({nn}) | np.vdot({n}, {n}) | np.inner({n}, {n}) | {3}.z | p[tuple({2:i} % 5)]
2  np.array([{0}, {0}]) | {3}[1:] | {4}[::-2]
3  np.cross({3}, {3}) | np.append({2}, {0}) | {n}[[1, 0, -1]] | cell.at + {0}
4  np.concatenate(({2}, {2})) | {22}.ravel() | np.hstack(({0}, {3}))
n  np.diag({nn}) | {m}[{n:i} % {m!s}] | np.arange({n!s}) | rng.integers(5, size={n!s})
n  np.array([x * {0} for x in range({n!s})])
nm np.outer({n}, {m}) | {mn}.reshape({n!s}, {m!s}) | np.triu({nm}) | np.tril({nm}, -1)
nn np.diag({n}) | np.eye({n!s}) | np.linalg.matrix_power({nn:f}, 2)
2n np.stack(({n}, {n})) | np.array([{n}, {n}])
n2 np.column_stack(({n}, {n}))
"""
# These round, so their values are only recorded.
_ROUNDED = """
S  np.sin({S:f}) | np.sqrt(abs({S:c})) | {S} / 3 | {S} / (abs({B}) + 1j) | np.exp({S} / 512)
S  np.hypot({S:f}, {B:f}) | {S} * 0.1
0  {A}.mean() | {A:f}.var() | np.std({A:f}) | np.linalg.norm({A}) | rng.normal({0:f})
0  rng.random() | rng.exponential() | cmath.exp({0} / 512)
n  {nm}.mean(axis=1) | np.linalg.norm({mn}, axis=0) | {nm:f}.var(axis=1)
"""
_ROUNDED_OF_VECTORS = """
n  np.linalg.solve(definite({nn:f}), {n:f}) | np.linalg.eigvalsh({nn:f}) | cu.normalize({n:f})
n  np.linalg.svd({nn:f})[1] | rng.uniform(size={n!s})
nn np.linalg.inv(definite({nn:f})) | np.linalg.cholesky(definite({nn:f}))
"""


def _table(text):
    lines = [line.split(maxsplit=1) for line in text.strip().splitlines()]
    return [(shape, each) for shape, templates in lines for each in templates.split(" | ")]


NUMBERS, BOOLS, OF_VECTORS, ROUNDED, ROUNDED_OF_VECTORS = map(
    _table, (_NUMBERS, _BOOLS, _OF_VECTORS, _ROUNDED, _ROUNDED_OF_VECTORS)
)


def exact(value):
    """Passes small multiples of a quarter, whose products a float32 holds."""
    array = np.asarray(value)
    limit = 16 if array.itemsize == 2 else 1024
    parts = np.ascontiguousarray(array, np.complex128).view(np.float64)
    if not (abs(parts) < limit).all() or (parts % 0.25).any():
        raise Unsettled
    return value


def kind_of(value):
    return np.asarray(value).dtype.kind.replace("V", "f")


class Variable(NamedTuple):
    text: str
    family: str  # what it is unless it is a number: one of "vectors" and "views", or "mixed"
    is_writable: bool = True


class Expressions:
    """`names` has the values in one pass, from which a candidate's shape and type are learnt."""

    def __init__(self, random, names, variables):
        self.random, self.names, self.variables = random, names, variables
        self.family = "mixed"

    def sample(self, text):
        return eval(text, self.names)

    def size(self):
        return self.random.choice(
            [2, 2, 2, 3, 3, 3, 4] * 2 + [0, 1, SIDE] * (self.family == "views")
        )

    def shape(self, ranks=(0, 1, 1, 2)):
        return tuple(self.size() for _ in range(self.random.choice(ranks)))

    def of(self, shape, kind, depth):
        """An expression of that shape: of bools, or of numbers of at most that kind."""
        table = BOOLS if kind == "b" else NUMBERS + OF_VECTORS * (self.family == "vectors")
        for _ in range(6 if depth > 0 or kind == "b" else 0):
            try:
                text = f"_({self.filled(table, shape, kind, depth - 1)})"
                value = self.sample(text)
            except REJECTIONS:
                continue
            if np.shape(value) == shape and kind_of(value) in _up_to(kind):
                return text
        if kind == "b":
            return f"({self.of(shape, 'f', 0)} > 0)"
        return f"_({self.part(shape, kind)[0]})"

    def filled(self, table, shape, kind, depth):
        fitting = [(x, sizes) for pattern, x in table if (sizes := _matched(pattern, shape))]
        template, sizes = self.random.choice(fitting)
        if depth < 0 and ":b}" in template:
            raise Unsettled
        return self.fill(template, kind, depth, **sizes)

    def fill(self, template, kind, depth, **sizes):
        text = ""
        for literal, pattern, own, conversion in Formatter().parse(template):
            text += literal
            if pattern is None:
                continue
            shape = sum((self._axes(letter, sizes) for letter in pattern), ())
            if conversion:
                text += str(shape[0]) if conversion == "s" else self.index(shape[0])
            else:
                limit = "f" if own == "f" and kind == "b" else min(own, kind, key=KINDS.find)
                limit = own if own in ("b", "i", "c") else limit or kind
                text += self.of(shape, limit, depth - (self.random.random() < 0.4))
        return text

    def _axes(self, letter, sizes):
        if letter.isdigit():
            return (int(letter),) if letter != "0" else ()
        if letter == "B":
            return sizes["S"][self.random.choice([0, 0, 1, 2]) :]
        return sizes.setdefault(letter, self.shape((1, 2) if letter == "A" else (1,)))

    def index(self, size):
        constant = self.random.randrange(-size, size)
        return self.random.choice([str(constant)] * 2 + [f"(i + {constant}) % {size}", "-one"])

    def part(self, shape, kind, is_writable=False):
        """A variable or a part of one, and the variable."""
        if not (shape or is_writable) and self.random.random() < 0.2:
            literals = ["2", "-1", "i", "one", "0.5", "-1.5", "2j"][: 2 * KINDS.find(kind) + 2]
            return self.random.choice(literals), None
        for _ in range(200):
            variable = self.random.choice(self.variables[-self.random.choice([1, 2, 4, 99]) :])
            whole = self.sample(variable.text)
            suits = not shape or self.family in (variable.family, "mixed")
            suits &= kind_of(whole) in _up_to(kind) and variable.is_writable >= is_writable
            if (
                suits
                and (subscript := self._subscript(variable, np.shape(whole), shape)) is not None
            ):
                return variable.text + subscript, variable
        raise Unsettled

    def _subscript(self, variable, whole, shape):
        if whole == shape and self.random.random() < 0.9:
            return ""
        if len(whole) < len(shape) or not whole:
            return None
        kept, items = sorted(self.random.sample(range(len(whole)), len(shape))), []
        for axis, size in enumerate(whole):
            if axis not in kept:
                items.append(self.index(size))
                continue
            if size < (length := shape[kept.index(axis)]):
                return None
            while len(range(size)[(chosen := self.random.choice(_SLICES))]) != length:
                pass
            bounds = (self._bound(x, variable) for x in (chosen.start, chosen.stop, chosen.step))
            items.append(":".join(bounds))
        return f"[{', '.join(items)}]"

    def _bound(self, value, variable):
        if value is None:
            return ""
        is_constant = variable.family != "views" or self.random.random() < 0.7
        return str(value) if is_constant else f"one + {value - 1}"


def _up_to(kind):
    return "b" if kind == "b" else KINDS[1 : KINDS.find(kind) + 1]


def _matched(pattern, shape):
    """The axes that each letter stands for, if `shape` fits."""
    if pattern in ("S", "A", "0"):
        return {pattern: shape} if pattern == "S" or bool(shape) == (pattern == "A") else None
    if len(pattern) != len(shape):
        return None
    sizes = {}
    for letter, size in zip(pattern, shape, strict=True):
        if sizes.setdefault(letter, (int(letter) if letter.isdigit() else size,)) != (size,):
            return None
    return sizes
