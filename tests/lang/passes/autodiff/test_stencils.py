"""Random stencils, whose adjoints are gathered where that is safe, against finite differences.

CLCUDA_TEST_PROGRAMS sets how many are tried.
"""

import os
import random

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.autodiff.evaluation import launches
from clcuda.lang.passes.autodiff import kernel as replays
from tests.support.derivatives import check_derivatives, check_with_one_seed, samples

AXES = "xyz"
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("uncleared")]


@pytest.fixture(autouse=True)
def gathers(monkeypatch):
    """Has small launches gather too, and lists the stencils that did."""
    found, gathered = [], replays.gathered

    def note(stencil, *rest):
        if body := gathered(stencil, *rest):
            found.append(stencil)
        return body

    monkeypatch.setattr(launches, "_THREADS_TO_GATHER", 0)
    monkeypatch.setattr(replays, "gathered", note)
    return found


class Stencil:
    """Each thread reads round its own element. The grid may be larger or smaller than the data."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = pick = self.random.choice
        self.axes = AXES[: pick([1, 2, 2, 3])]
        self.sizes = [self.random.randint(7, 40 if self.axes == "x" else 13) for _ in self.axes]
        self.block = tuple(pick([1, 3, 4, 8]) for _ in self.axes)
        self.grid = tuple(
            max(n // width + pick([0, 1, 1, 2]), 1)
            for n, width in zip(self.sizes, self.block, strict=True)
        )
        self.style = pick(["pfor", "shaped", "flat", "flat"])
        self.margins = [pick([0, 0, 1, 2]) for _ in self.axes]

    def element(self, array, shift=(0, 0, 0)):
        indices = [f"(+ {axis} {by})" for axis, by in zip(self.axes, shift, strict=False)][::-1]
        if self.style != "flat":
            return f"(aref {array} {' '.join(indices)})"
        index = indices[0]
        for inner, size in zip(indices[1:], self.sizes[-2::-1], strict=False):
            index = f"(+ (* {index} {size}) {inner})"
        return f"(aref {array} {index})"

    def read(self):
        shift, array = [self.pick([0, 0, 1, -1, 2, -2]) for _ in self.axes], self.pick("fffg")
        tests = [
            self.pick([f"(< -1 (+ {a} {by}) {n})", f"(and (>= {a} {-by}) (< {a} {n - by}))"])
            for a, by, n, margin in zip(self.axes, shift, self.sizes, self.margins, strict=True)
            if abs(by) > margin
        ]
        otherwise = self.pick([self.element(array), "0.5d0"])
        return f"(if (and {' '.join(tests)}) {self.element(array, shift)} {otherwise})"

    def number(self, depth):
        if not depth:
            return self.read()
        a, b = (self.number(self.random.randrange(depth)) for _ in range(2))
        axis, at = self.pick(self.axes), self.random.randrange(8)
        test = self.pick([f"(> {self.read()} 1.0123d0)", f"(evenp {axis})", f"(/= {axis} {at})"])
        forms = [f"(+ {a} {b})", f"(* {a} {b})", f"(if {test} {a} {b})", f"(- (* {axis} {a}) {b})"]
        return self.pick([*forms, f"(+ {a} (* thread-idx-x {b}))"][: 4 + (self.style == "flat")])

    def text(self):
        inside = " ".join(
            f"(<= {margin} {axis} {size - margin - 1})"
            for axis, size, margin in zip(self.axes, self.sizes, self.margins, strict=True)
        )
        value = f"(+ {self.number(3)} {self.element('f')} {self.element('g')})"
        store = f"({self.pick(['set', 'set', 'incf'])} {self.element('out')} {value})"
        if self.style == "pfor":
            loops = " ".join(map("({} {})".format, self.axes[::-1], self.sizes[::-1]))
            body = f"(pfor ({loops}) (when (and {inside}) {store}))"
        else:
            places = " ".join(
                f"({a} (+ (* block-dim-{a} block-idx-{a}) thread-idx-{a} {offset}))"
                for a, offset in zip(self.axes, self.random.sample([0, 0, 1, -1], 3), strict=False)
            )
            guard = self.pick(["(when (and {}) {})", "(unless (and {}) (return)) {}"])
            body = f"(let ({places}) {guard.format(inside, store)})"
        kind = "double*" if self.style == "flat" else f"(array double {len(self.axes)})"
        return f"(defkernel stencil (void ((f {kind}) (g {kind}) (out {kind}))) {body})"

    def check(self):
        kernel = cu.module(self.text()).stencil
        launch = {} if self.style == "pfor" else {"grid_dim": self.grid, "block_dim": self.block}
        arrays = samples(self.pick([2, 3, 3, 3]), *self.sizes[::-1])  # of two, f is also g
        check_with_one_seed(lambda *a: kernel(a[0], a[-2], a[-1], **launch), *arrays)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLCUDA_TEST_PROGRAMS", 6))))
def test_a_random_stencil(seed):
    Stencil(seed).check()


BLUR = """
(defkernel blur (void ((f (array double 2)) (out (array double 2))))
  (pfor ((y 20) (x 37))
    (when (and (< 0 y 19) (> x 0))
      (set (aref out y x) (+ (* (aref f (- y 1) x) (aref f y (- x 1))) (aref f (+ y 1) x))))))"""


def check_two_steps(gathers):
    blur = cu.module(BLUR).blur
    check_derivatives(lambda a, b: (blur(a, b), blur(b, a)), *samples(2, 20, 37))
    assert gathers


def test_steps_of_a_stencil(device, gathers):
    check_two_steps(gathers)


def test_gathering_has_no_race(gathers):
    with cu.device("check"):
        check_two_steps(gathers)


@pytest.mark.parametrize(
    ("guard", "rows", "is_filled"),
    [
        ("(and (< 0 y 19) (< 0 x 36))", 20, True),  # no thread reads the corners
        ("(and (< 0 y 19) (< 0 x 36))", 21, False),
        ("(and (< 1 y 19) (< 0 x 36))", 20, False),
        ("(and (< 0 y 19) (< 0 x 35))", 20, False),
    ],
)
@pytest.mark.parametrize("kind", ["(array double 2)", "double*"])
def test_only_an_adjoint_that_is_all_written_goes_uncleared(
    device, uncleared, kind, guard, rows, is_filled
):
    place = "`(aref ,a (+ (* ,y 37) ,x))" if kind == "double*" else "`(aref ,a ,y ,x)"
    cross = cu.module(f"""
      (defkernelmacro at (a y x) {place})
      (defkernel cross (void ((f {kind}) (out {kind})))
        (let ((x (+ (* block-dim-x block-idx-x) thread-idx-x))
              (y (+ (* block-dim-y block-idx-y) thread-idx-y)))
          (when {guard}
            (when (> (at f y x) 0.7123d0)
              (set (at out y x) (+ (* (at f (- y 1) x) (at f y (- x 1))) (at f y x)
                                   (at f y (+ x 1)) (at f (+ y 1) x)))))))""").cross
    launch = {"grid_dim": (3, 6), "block_dim": (16, 4)}
    check_with_one_seed(lambda f, out: cross(f, out, **launch), *samples(2, rows, 37))
    assert bool(uncleared) == is_filled


def test_an_input_that_overlaps_itself_is_not_gathered(gathers):
    row, out = samples(37), np.zeros((20, 37))
    with cu.Tape() as tape:
        cu.module(BLUR).blur(np.broadcast_to(row, out.shape), out)
    (found,) = tape.vjp([out], [1], wrt=[row])
    expected = np.zeros(37)
    expected[1:] += 18 * (row[:-1] + 1)
    expected[:-1] += 18 * row[1:]
    np.testing.assert_allclose(found, expected)
    assert not gathers


HASH = "(int (* (long i) 2654435761))"


@pytest.mark.parametrize(
    ("guard", "value"),
    [
        ("t", "(* (lane-id) (- (aref f (+ i 1)) (aref f i)))"),
        ("t", f"(if (> {HASH} 0) (+ (aref f i) (aref f (+ i 1))) 0d0)"),
        ("(> (int (* (uint i) (uint 20000003))) 0)", "(+ (aref f i) (aref f (+ i 1)))"),
        ("(< (* i 123456789) 0)", "(* 2 (aref f 0))"),
        (f"(< {HASH} 0)", "(* 2 (aref f 0))"),
        ("t", "(* (own-weight) (- (aref f (+ i 1)) (aref f i)))"),
        ("t", "(* (shaped (aref f i)) (aref f (+ i 1)))"),
    ],
)
def test_positions_that_are_not_linear(guard, value):
    kernel = cu.module(f"""
      (defkernel own-weight (int ()) (return (+ thread-idx-x grid-dim-x)))
      (defkernel slope (double ((x double))) (return (double thread-idx-x)))
      (defkernel shaped (double ((x double)))
        (declare (derivative slope))
        (return (* x thread-idx-x)))
      (defkernel k (void ((f double*) (out double*)))
        (let ((i (+ (* block-dim-x block-idx-x) thread-idx-x)))
          (when (and (< i 199) {guard}) (set (aref out i) {value}))))""").k
    check_derivatives(lambda f, out: kernel(f, out, grid_dim=4, block_dim=64), *samples(2, 200))
