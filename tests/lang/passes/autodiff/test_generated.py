"""Random programs: finite differences, and the dot-product identity between the two modes.

Second derivatives are checked against differences of the first, and for symmetry.
CLCUDA_TEST_PROGRAMS sets how many are tried.
"""

import os
import random

import pytest

import clcuda.api as cu
from tests.support.derivatives import check_derivatives, check_second_derivatives, samples

THREADS = 12


class Generator:
    """Race-free kernels: a thread owns its elements of y and `part`, between barriers."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def place(self, counters):
        cell = f"(aref cells (mod {self.integer(counters)} 3))"
        return self.pick(
            ["a", "b", "a", "b", "(double2-y v)", cell, "(aref y me)", "(aref part tid)"]
        )

    def integer(self, counters):
        return f"(+ {self.pick(['me', 'tid', '1', *counters])} {self.pick(['0', '2', *counters])})"

    def number(self, counters, depth=2):
        if not depth:
            read = f"(aref x (mod {self.integer(counters)} {2 * THREADS}))"
            return self.pick([self.place(counters), self.place(counters), read, "0.7d0"])
        a, b = (self.number(counters, self.random.randrange(depth)) for _ in range(2))
        return self.pick(
            [
                f"(+ {a} {b})",
                f"(- {a} (* 0.5d0 {b}))",
                f"(* {a} {b})",
                f"(/ {a} (+ 1 (* {b} {b})))",
                f"(helper {a} {b} {self.integer(counters)})",
                f"(dot v (double2 {a} {b}))",
                f"(if {self.test(counters)} {a} {b})",
            ]
        )

    def test(self, counters):
        by_value = f"(> {self.place(counters)} 0.6123d0)"
        return self.pick([by_value, f"(= 0 (mod {self.integer(counters)} 3))"])

    def block(self, counters, depth, together):
        return " ".join(
            self.statement(counters, depth, together) for _ in range(self.random.randint(1, 3))
        )

    def statement(self, counters, depth, together):
        """`together`: every thread that is left runs it, and none will jump over a barrier."""
        kinds = ["set"] * 3 + ["add", "return"] + ["if", "for", "while"] * bool(depth)
        kinds += ["exchange"] * 2 if together else ["jump"] * 2 * bool(counters[-1:] == ["k"])
        number, test = self.number(counters), self.test(counters)
        match self.pick(kinds):
            case "set":
                return (
                    f"(set {self.place(counters)} (let ((s {number})) (/ s (+ 1 (* 0.2d0 s s)))))"
                )
            case "add":
                return f"(atomic-add (pointer (aref z (mod {self.integer(counters)} 4))) {number})"
            case "return":
                return f"(when (and {test} (= 0 (mod me 5))) (return))"
            case "jump":
                return f"(when {test} ({self.pick(['break', 'continue'])}))"
            case "exchange":
                other = f"(aref part (mod (+ tid {self.random.randint(1, 5)}) {THREADS}))"
                return f"(syncthreads) (set b (* a {other})) (syncthreads)"
            case "if":
                arms = (self.block(counters, depth - 1, False) for _ in range(2))
                return "(if {} (progn {}) (progn {}))".format(test, *arms)
            case "for" if together:
                return f"(dotimes (j 2) {self.block([*counters, 'j'], depth - 1, True)})"
            case "for":
                body = self.block([*counters, "k"], depth - 1, False)
                return f"(dotimes (k (mod {self.integer(counters)} 4)) {body})"
        body = self.block([*counters, "k"], depth - 1, False)
        return f"(let ((k 0)) (while (and (< k 3) (or (= k 0) {test})) (incf k) {body}))"

    def program(self):
        return f"""
          (defkernel helper (double ((p double) (q double) (n int)))
            (when (evenp n) (return (* p q)))
            (return (- p (* q q))))
          (defkernel generated (void ((x double*) (y double*) (z double*)))
            (with-shared-memory ((part double {THREADS}))
              (with-local-memory ((cells double 3))
                (let* ((tid thread-idx-x) (me (+ tid (* {THREADS} block-idx-x)))
                       (a (aref x me)) (b (aref y me)) (v (double2 b a)))
                  (set (aref part tid) (* a b))
                  {self.block([], 2, True)} {self.block([], 2, True)}
                  (set (aref y me) (+ (* a b) (double2-y v) (aref cells 1) (aref part tid)))))))"""


@pytest.mark.parametrize(
    "check", [check_derivatives, pytest.param(check_second_derivatives, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("seed", range(int(os.environ.get("CLCUDA_TEST_PROGRAMS", 2))))
def test_a_random_program(seed, check):
    kernel = cu.module(Generator(seed).program()).generated
    arrays = samples(3, 2 * THREADS, seed=seed, low=0.2, high=1)
    check(lambda *arrays: kernel(*arrays, grid_dim=2, block_dim=THREADS), *arrays)
