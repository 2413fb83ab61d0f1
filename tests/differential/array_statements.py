"""Random statements on the values of `array_expressions`, with the helpers that they call."""

import contextlib
import textwrap
from itertools import count

import numpy as np

from tests.differential.array_expressions import (
    REJECTIONS,
    ROUNDED,
    ROUNDED_OF_VECTORS,
    Expressions,
    Variable,
    kind_of,
)
from tests.differential.python_expressions import Unsettled

HELPERS = """
import cmath
from typing import Any

import numpy as np

import clcuda.api as cu

def same(x): return x
def blend(x, by=2): return x * by + x
def both(x, y): return x + y, y
def twice(f, x): return f(f(x))
def total(first, *others): return first + others[0] - others[-1]
def draw(rng): return rng.integers(3) - rng.integers(2)
def definite(m): return np.tanh(m) + np.tanh(m).T + 9 * np.eye(len(m))

def bump(x):
    x[0] += 1
    return x[-1]

def evens(values):
    for k, x in enumerate(values):
        if k % 2 == 0:
            yield x

@cu.defstruct
class Box:
    value: Any
    def scaled(self, by): return self.value * by
    def add(self, by=1):
        self.value = (self.value + by) % 11
        return self.value

@cu.defstruct
class Cell:
    at: cu.Vector[cu.float64, 3]
    mass: float = 1.0
    def weigh(self, by):
        self.at[1:] -= by[:2]
        self.mass = self.at.sum() % 5
        return self.mass
"""
# What every pass starts with. The arrays `p`, `q`, `z` and `h` and the matrix `W[i]` are its own.
START = """\
p, q, z, h = P[i], Q[i], Z[i], H[i]
rng, box, cell = cu.Random(one, i), Box(i), Cell(V[i] * 2.0)"""
_ARRAYS = [Variable(text, "views") for text in ("p", "p", "q", "q.T", "z", "z.imag", "h")]
# An element is copied when it is read, unlike in NumPy, so none is both named and changed.
_ARRAYS += [Variable(text, "vectors", False) for text in ("V[i]", "M[i]", "C[i]", "W[i].copy()")]
_ARRAYS += [Variable("TABLE", "vectors", False)]
_LOOPS = [
    "x in {n}", "x in {nm}", "x in reversed({n})", "x, y in zip({n}, {mk})", "x in range(i % 4)",
    "x, y in enumerate({nm})", "x, y in enumerate({n})",
    "x, y in np.ndindex(2, i % 3)", "x, y in np.ndindex({nm}.shape)",
    "x in evens({nm})", "x in ({n}, {0})[:1]", "x, y in zip(reversed({n}), range(i % 5))",
]  # fmt: skip
_SCRATCH = [
    "np.zeros(({n!s}, one + 2))",
    "np.full(one + 3, {0})",
    "np.ones((one + 1, 3), np.int32)",
]


class Statements(Expressions):
    """Each result is added to a row of `out`. Those in `rounded` need not be exact."""

    def __init__(self, random, names):
        exec(START, names)
        super().__init__(random, names, [Variable("cell.at", "vectors"), *_ARRAYS])
        self.rows, self.rounded, self._numbers = 0, set(), count()
        self._exits = []
        random.shuffle(self.variables)
        # Each kernel dwells on a few things, so that its statements meet.
        self._families = random.choices(["vectors", "vectors", "views", "views", "mixed"], k=2)
        others = [self._record, self._rounded, self._shared, self._element, self._scratch]
        others += [self._record, self._unpack, self._rebind, self._rebind]
        self._simple = [self._bind, self._update] * 2 + random.choices(others, k=3)
        self._compound = random.choices([self._branch, self._loop, self._function], k=2)

    def statement(self, depth=2):
        ways = self._simple + self._compound * (depth > 0) + [self._exit] * 3 * bool(self._exits)
        while True:
            self.family = self.random.choice(self._families)
            with contextlib.suppress(*REJECTIONS):
                return self.random.choice(ways)(depth - 1)

    def _kind(self):
        return self.random.choice("iifffc")

    def _any(self, depth=2):
        return self.of(self.shape(), self._kind(), self.random.randint(0, depth))

    def _name(self):
        return f"v{next(self._numbers)}"

    def _run(self, line, *made):
        exec(line, self.names)
        self.variables += [Variable(text, self.family) for text in made]
        return line

    def recorded(self, text):
        shape = np.shape(value := self.sample(text))
        place = ", ".join([*(f":{size}" for size in shape), "0", "0"][:2])
        self.rows += 1
        return (
            f"{'cout' if kind_of(value) == 'c' else 'out'}[i, {self.rows - 1}, {place}] += {text}"
        )

    def _record(self, _):
        return self.recorded(self.of(self.shape(), self.random.choice("biifffc"), 2))

    def _rounded(self, _):
        table = ROUNDED + ROUNDED_OF_VECTORS * 2 * (self.family == "vectors")
        text = self.filled(table, self.shape(), self._kind(), 1)
        if "h" in text.replace("_(h[", " h ").split() or np.asarray(self.sample(text)).itemsize < 4:
            raise Unsettled  # NumPy would round each step to 16 bits
        self.rounded.add(self.rows)
        return self.recorded(text)

    def _bind(self, _):
        name, value = self._name(), self._any()
        return self.random.choice([
            lambda: self._run(f"{name} = {value}", name),
            lambda: self._run(f"{name} = {value} + 1", name),
            lambda: self._run(f"{name} = {value}, {self._any(1)}", f"{name}[0]", f"{name}[1]"),
            lambda: self._run(f"{name} = Box({value})", f"{name}.value"),
        ])()  # fmt: skip

    def _scratch(self, _):
        name, self.family = self._name(), "views"
        return self._run(f"{name} = {self.fill(self.random.choice(_SCRATCH), 'f', 1)}", name)

    def _unpack(self, _):
        a, b = self._name(), self._name()
        value = self.fill(self.random.choice(["{2}", "{2n}", "both({n}, {0})"]), self._kind(), 1)
        return self._run(f"{a}, {b} = {value}", a, b)

    def _target(self, shape):
        target, variable = self.part(shape, self._kind(), is_writable=True)
        return target, variable, kind_of(self.sample(target))

    def _update(self, _):
        target, variable, kind = self._target(shape := self.shape())
        sign = self.random.choice(["=", "=", "+=", "-=", "*=", "^=" if kind == "i" else "="])
        if target == variable.text and sign == "=":
            target += "[...]"
        value = self.of(shape[self.random.choice([0, 0, 0, 1]) :], kind, self.random.randint(0, 2))
        return self._run(f"{target} {sign} {value}")

    def _rebind(self, _):
        """Gives a variable another value of its type, or exchanges two elements."""
        variable = self.random.choice(self.variables[-5:])
        name, old = variable.text, self.sample(variable.text)
        if not (name[0] == "v" and name.isidentifier()):
            (a, _, kind), (b, _, other) = self._target(()), self._target(())
            if kind != other or "[" not in a or "[" not in b:
                raise Unsettled
            return self._run(f"{a}, {b} = {b}, {a}")
        self.family = variable.family
        if np.ndim(old) and self.family != "vectors":
            return self._run(f"{name} = {name}[::-1]")
        return self._run(f"{name} = {self._like(old)}")

    def _like(self, old):
        value = self.of(np.shape(old), kind_of(old), 1)
        if (dtype := np.asarray(old).dtype).itemsize == 2:
            raise Unsettled
        return f"{value}.astype(np.{dtype})" if np.ndim(old) else f"np.{dtype}({value})"

    def _element(self, _):
        place = self.random.choice(["W[i] = {23}", "W[i] -= {3}", "W[i][{2!r}] += {3}"])
        place = self.random.choice([place, "W[i][:, {3!r}] = {2}", "W[i, {2!r}, {3!r}] *= {0}"])
        return self._run(self.fill(place, "f", 1))

    def _shared(self, _):
        """An update of what all the passes share."""
        places = ["T[i % 2] += {3}", "T[0][{3!r}] -= {0}", "T[i % 2][1:] += {2}"]
        places += ["S[i % 2, :3] += {3}", "S[:, 1:3] -= {22}", "S[1, {4!r}] += {0}"]
        return self.fill(self.random.choice(places), "f", 1)

    def _exit(self, _):
        way = self.random.choice(self._exits)
        return f"if {self.of((), 'b', 1)}:\n    {way() if callable(way) else way}"

    @contextlib.contextmanager
    def _scope(self, exits):
        before = self.variables, self._exits
        self.variables, self._exits = [*self.variables], exits
        try:
            yield
        finally:
            self.variables, self._exits = before

    def _block(self, depth):
        lines = [self.statement(depth) for _ in range(self.random.randint(1, 2))]
        return textwrap.indent("\n".join(lines), "    ")

    def _branch(self, depth):
        test, arms = self.of((), "b", 1), []
        for _ in range(self.random.randint(1, 2)):
            with self._scope(self._exits):
                arms.append(self._block(depth))
        return f"if {test}:\n" + "\nelse:\n".join(arms)

    def _loop(self, depth):
        targets, source = self.random.choice(_LOOPS).split(" in ")
        width, first = targets.count(",") + 1, ""
        if "{n}" in source and self.random.random() < 0.3:  # it changes what it runs over
            changed = self._target((self.size(),))[0]
            source, first = source.replace("{n}", changed), f"{changed}[-1] += 1; "
        return self._looped(width, self.fill(source, self._kind(), 1), depth, first)

    def _looped(self, width, source, depth, first=""):
        names = [self._name() for _ in range(width)]
        with self._scope([*self._exits, "break", "continue"]):
            self._run(f"{', '.join(names)} = [*{source}][0]", *names)
            record = self.recorded(f"_({self.random.choice(names)})")
            return f"for {', '.join(names)} in {source}:\n    {first}{record}\n{self._block(depth)}"

    def _function(self, depth):
        """Defines a function or a generator, and uses it."""
        name, a, b, family = f"f{self._name()}", self._name(), self._name(), self.family
        first, second, word = self._any(1), self._any(1), self.random.choice(["return", "yield"])
        like = self.sample(self.of(self.shape() if family == "vectors" else (), self._kind(), 0))

        def leave():
            self.family = family
            return f"{word} {self._like(like)}"

        with self._scope([leave, "return"] if word == "yield" else [leave]):
            self.variables = self.random.sample(_ARRAYS, len(_ARRAYS))
            self._run(f"{a}, {b} = {first}, {second}", a, b)
            body = "\n".join(self._block(depth) for _ in range(2))
            text = self._run(f"def {name}({a}, {b}):\n{body}\n    {leave()}")
        call = f"{name}({first}, {b}={second})"
        if word == "yield":
            return f"{text}\n{self._looped(1, call, depth)}"
        return f"{text}\n{self._run(f'{name}_ = {call}', f'{name}_')}"
