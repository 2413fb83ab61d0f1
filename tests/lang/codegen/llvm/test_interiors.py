"""Random guards and indices along long rows, where the CPU device drops tests that must pass.

Each launch gives NumPy's answer, or a KernelError exactly when some thread is out of bounds.
CLCUDA_TEST_PROGRAMS sets how many kernels are tried.
"""

import operator
import os
import random

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.codegen.llvm.emit import fused_rows
from clcuda.lang.codegen.llvm.optimize import interiors

TYPES = {"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64}
RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
RELATIONS |= {"=": operator.eq, "/=": operator.ne}
WIDTH, HEIGHT, MARGIN = 1440, 2, 5000
GRID = np.meshgrid(np.arange(WIDTH, dtype=np.int32), np.arange(HEIGHT, dtype=np.int32))


class Launch:
    """The same launch in NumPy, for all threads at once."""

    def __init__(self, seed):
        choose = random.Random(seed)
        self.x, self.y = GRID
        self.p, self.q = (choose.choice([0, 1, 17, choose.randrange(-99, 1500)]) for _ in range(2))
        ends = [0, 2**31, 2**32, 2**60, 2**63]
        self.far = (choose.choice(ends) - choose.randrange(-50, 1500)) % 2**64
        length = choose.choice([WIDTH - 20, WIDTH - 1, WIDTH, WIDTH + 1, 3 * WIDTH, 3 * WIDTH])
        self.a = np.arange(-MARGIN, length + MARGIN, dtype=np.int32)[MARGIN:-MARGIN]
        self.is_faulty = False

    def load(self, index, on):
        is_inside = (index >= 0) & (index < len(self.a))
        self.is_faulty |= (on & ~is_inside).any()
        return self.a[np.where(is_inside, index, 0)]


class Generator:
    """Each method gives text, and a function of a `Launch` that means the same."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def invariant(self, kind):
        name = self.pick(["p", "q", "y", "p", "q", "3", "700"])
        value = (lambda _: int(name)) if name.isdigit() else operator.attrgetter(name)
        return f"({kind} {name})", lambda at: np.asarray(value(at)).astype(TYPES[kind])

    def far(self, kind):
        return f"({kind} far)", lambda at: np.asarray(at.far, np.uint64).astype(TYPES[kind])

    def affine(self, kind, depth=2):
        """Only unsigned arithmetic and conversions overflow."""
        if not depth:
            return f"({kind} x)", lambda at: at.x.astype(TYPES[kind])
        (a, f), (b, g) = self.affine(kind, depth - 1), self.invariant(kind)
        (other, h), times = self.affine(self.pick([*TYPES]), depth - 1), self.pick([2, 3])
        unsigned = self.pick(["uint", "ulong"])

        def far(at):
            return at.x.astype(TYPES[unsigned]) + np.asarray(at.far).astype(TYPES[unsigned])

        forms = [
            (a, f),
            (f"(+ {a} {b})", lambda at: f(at) + g(at)),
            (f"(- {a} {b})", lambda at: f(at) - g(at)),
            (f"(- {b} {a})", lambda at: g(at) - f(at)),
            (f"(* {a} ({kind} {times}))", lambda at: f(at) * times),
            (f"(shl {a} 1)", lambda at: f(at) * 2),
            (f"(max {a} {b})", lambda at: np.maximum(f(at), g(at))),
            (f"(min {b} {a})", lambda at: np.minimum(f(at), g(at))),
        ]
        if depth == 2:
            forms += [
                (f"({kind} {other})", lambda at: h(at).astype(TYPES[kind])),
                (
                    f"({kind} (+ ({unsigned} x) ({unsigned} far)))",
                    lambda at: far(at).astype(TYPES[kind]),
                ),
            ] * 2
        return self.pick(forms)

    def test(self, depth=1):
        if depth and self.pick([True, False]):
            (a, f), (b, g) = self.test(depth - 1), self.test(depth - 1)
            forms = [(f"(and {a} {b})", lambda at: f(at) & g(at))]
            forms += [(f"(or {a} {b})", lambda at: f(at) | g(at))]
            return self.pick([*forms, (f"(not {a})", lambda at: ~f(at))])
        kind, (name, holds) = self.pick([*TYPES]), self.pick([*RELATIONS.items()])
        sides = [self.affine(kind), self.pick([self.invariant, self.affine, self.far])(kind)]
        (a, f), (b, g) = self.random.sample(sides, 2)
        return f"({name} {a} {b})", lambda at: holds(f(at), g(at))

    def term(self):
        kind = self.pick(["int", "int", "long"])
        (i, index), (t, test) = self.affine(kind), self.test()
        guard = f"(and (>= {i} ({kind} 0)) (< {i} ({kind} n)))"

        def guarded(at, on):
            fits = (index(at) >= 0) & (index(at) < len(at.a))
            return np.where(fits, at.load(index(at), on & fits), -7)

        def chosen(at, on):
            return np.where(test(at), at.load(at.x, on & test(at)), -5)

        forms = [(f"(if {guard} (aref a {i}) -7)", guarded), (f"(if {t} (aref a x) -5)", chosen)]
        return self.pick([*forms, *forms, (f"(aref a {i})", lambda at, on: at.load(index(at), on))])

    def kernel(self):
        (t, test), terms = self.test(), [self.term() for _ in range(2)]
        store = f"(set (aref out y x) (+ (* 9973 {terms[0][0]}) {terms[1][0]}))"
        shapes = ["(when {} {})", "(unless {} (return)) {}", "(let ((on {})) (when on {}))"]
        text = f"""
          (defkernel k (void ((a int*) (out (array int 2)) (n int) (p int) (q int) (far ulong)))
            (let ((x (+ (* block-dim-x block-idx-x) thread-idx-x))
                  (y (+ (* block-dim-y block-idx-y) thread-idx-y)))
              {self.pick(shapes).format(t, store)}))"""

        def answer(at):
            on = np.broadcast_to(test(at), at.x.shape)
            return np.where(on, 9973 * terms[0][1](at, on) + terms[1][1](at, on), -1)

        return text, answer


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLCUDA_TEST_PROGRAMS", 25))))
def test_random_guards_and_indices(seed, monkeypatch):
    monkeypatch.setattr(interiors, "_LEAST_RESOLVED", 0)
    monkeypatch.setattr(fused_rows, "_LEAST_GANGS", 0)
    generator = Generator(seed)
    (text, answer), block = generator.kernel(), generator.pick([(16, 2), (96, 1), (20, 1)])
    launch = {"grid_dim": (WIDTH // block[0], HEIGHT // block[1]), "block_dim": block}
    kernel = cu.module(text).k
    with cu.device("cpu"), np.errstate(over="ignore"):
        for at in map(Launch, range(60)):
            expected, out = answer(at), np.full((HEIGHT, WIDTH), -1, np.int32)
            arguments = at.a, out, len(at.a), at.p, at.q, at.far
            if at.is_faulty:
                with pytest.raises(cu.KernelError):
                    kernel(*arguments, **launch)
            else:
                kernel(*arguments, **launch)
                np.testing.assert_array_equal(out, expected, err_msg=text)


@pytest.mark.parametrize("missing", [1, 15, 16, 17, 700])
def test_a_store_past_the_end_of_a_long_row_is_stopped_at_its_thread(missing):
    smooth = cu.module("""
      (defkernel smooth (void ((f float*) (out float*) (n int)))
        (let ((i (+ (* block-dim-x block-idx-x) thread-idx-x)))
          (set (aref out i)
               (+ (aref f (max (- i 1) 0)) (aref f (min (+ i 1) (- n 1)))))))""").smooth
    f, memory, length = np.ones(2048, np.float32), np.zeros(2048, np.float32), 2048 - missing
    with cu.device("cpu"), pytest.raises(cu.KernelError) as caught:
        smooth(f, memory[:length], 2048, grid_dim=2, block_dim=1024)
    assert not memory[length:].any()
    error = caught.value
    assert (error.array, error.index, error.length) == ("out", length, length)
    assert (error.block[0], error.thread[0]) == divmod(length, 1024)
