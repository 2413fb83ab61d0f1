"""Adjoints that the reverse kernel zeroes for itself, against finite differences."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.derivatives import check_with_one_seed, samples

PLACES = """(x (+ (* block-dim-x block-idx-x) thread-idx-x))
            (y (+ (* block-dim-y block-idx-y) thread-idx-y))
            (i (+ (* y 37) x))"""
INSIDE = "(and (< x 37) (< y 20))"
SQUARE = "(* (aref f i) (aref f i))"
POWER = """(let ((power 1d0))
             (dotimes (pass (rem x 4)) (set power (* power v)))
             (set (aref out i) power))"""


def launcher(body):
    kernel = cu.defkernel(
        f"(defkernel k (void ((f double*) (g double*) (out double*))) (let* ({PLACES}) {body}))"
    )
    return lambda f, g, out: kernel(f, g, out, grid_dim=(3, 6), block_dim=(16, 4))


@pytest.mark.parametrize(
    ("guard", "value", "is_spared"),
    [
        (INSIDE, SQUARE, True),
        (f"(and {INSIDE} (evenp (+ x y)))", SQUARE, True),
        (INSIDE, f"(if (> (aref g (- 739 (* 0 i))) 9) {SQUARE} 1d0)", True),  # never read
        (INSIDE, "(sin (aref f (- 739 i)))", True),
        (INSIDE, "(sin (aref f (+ (* x 20) y)))", True),
        ("(and (< x 37) (< y 19))", SQUARE, False),
        ("(and (< x 36) (< y 20))", SQUARE, False),
        ("(and (< 0 x 37) (< y 20))", SQUARE, False),
        (INSIDE, "(sin (aref f (/ i 2)))", False),
        (INSIDE, "(sin (aref f x))", False),
        (INSIDE, "(* (aref f i) (aref f (- 739 i)))", False),
    ],
)
def test_only_threads_that_have_every_element_zero_it(uncleared, guard, value, is_spared):
    run = launcher(f"(when {guard} (set (aref out i) {value}))")
    with cu.device("cpu"):
        check_with_one_seed(run, *samples(3, 20, 37))
    assert bool(uncleared) == is_spared


@pytest.mark.parametrize("name", ["cpu", "check"])
@pytest.mark.parametrize(
    "body",
    [
        f"(unless {INSIDE} (return)) (set (aref out i) (* (aref f i) (aref g i)))",
        f"(when {INSIDE} (let ((v (+ (aref f i) (aref g i)))) {POWER}))",
        f"""(with-shared-memory ((tile double 4 16))
              (set (aref tile thread-idx-y thread-idx-x) (if {INSIDE} {SQUARE} 0d0))
              (syncthreads)
              (when {INSIDE}
                (set (aref out i) (* (aref g i) (aref tile thread-idx-y (- 15 thread-idx-x))))))""",
    ],
    ids=["return", "history", "barrier"],
)
def test_inputs_that_are_used_twice(uncleared, name, body):
    run = launcher(body)
    with cu.device(name):
        check_with_one_seed(run, *samples(3, 20, 37))
        check_with_one_seed(lambda f, out: run(f, f, out), *samples(2, 20, 37))
        check_with_one_seed(lambda f, g, out: (run(f, f, g), run(f, g, out)), *samples(3, 20, 37))
        check_with_one_seed(lambda f, out: run(f, out, out), *samples(2, 20, 37))
    assert uncleared


@pytest.mark.parametrize(
    "part", [np.s_[:], np.s_[:9], np.s_[::2], np.s_[::-1]], ids=["all", "some", "apart", "back"]
)
def test_a_parallel_loop_over_part_of_an_array(device, uncleared, part):
    cube = cu.defkernel("""
      (defkernel cube (void ((f (array double 2)) (out (array double 2))))
        (pfor ((y (array-dimension f 0)) (x (array-dimension f 1)))
          (set (aref out y x) (* (aref f y x) (aref f y x) (aref f y x)))))""")
    f, out = samples(2, 20, 37)
    with cu.Tape() as tape:
        cube(f[part], out[part])
    expected = np.zeros_like(f)
    expected[part] = 3 * f[part] ** 2
    np.testing.assert_allclose(tape.vjp([out], [1], wrt=[f])[0], expected)
    assert uncleared or device != "cpu" or part != np.s_[:]


def test_an_index_that_uses_each_of_many_variables_twice(uncleared):
    chain = " ".join(f"(i{n + 1} (- (+ i{n} i{n}) i))" for n in range(40))
    run = launcher(f"(when {INSIDE} (let* ((i0 i) {chain}) (set (aref out i) (sin (aref f i40)))))")
    with cu.device("cpu"):
        check_with_one_seed(run, *samples(3, 20, 37))
    assert uncleared
