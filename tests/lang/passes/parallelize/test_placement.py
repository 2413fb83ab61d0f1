"""What is made parallel, what is not and why, and that the result is the sequential one."""

import copy
import random
import sys

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.analysis.effects import is_parallel
from clcuda.lang.passes.parallelize import dependences, explain, parallelized
from clcuda.tools.cli import main
from tests.support.shuffling import Shuffling

Longs = cu.Array[cu.int64, 1]
SIGNATURE = "((x (array long 1)) (y (array long 1)) (a (array long 2)) (p long*) (n int))"
HELPERS = """
  (defglobal tally (long 0))
  (defkernel peek (long ((v (array long 1)) (i int))) (return (aref v (mod (+ i 39) 40))))
  (defkernel cube (long ((v long))) (return (* v v v)))
  (defkernel bump (long ()) (incf tally) (return tally))"""


def both(body):
    """The kernel with the declaration and without it."""
    text = "(defkernel k (long {}) {} (let ((s (long 1)) (m (long 0))) {} (return (+ s m tally))))"
    declarations = ("(declare (parallelize))", "")
    return [cu.module(HELPERS + text.format(SIGNATURE, d, body)).k for d in declarations]


def assert_same(kernels, n=20):
    rng = np.random.default_rng(0)
    arguments = [*(rng.integers(0, 20, shape) for shape in (90, 90, (45, 45), 90)), n]
    found = []
    for kernel in kernels:
        given = copy.deepcopy(arguments)
        found.append([kernel(*given), *given])
    np.testing.assert_equal(*found)


# Each body, with what becomes of its loops: Parallel, Reduction, Serial, sPlit ("/").
BODIES = {
    "(dotimes (i n) (set (aref x (* 2 i)) (aref x (+ (* 2 i) 1))))": "P",
    "(dotimes (i n) (set (aref x i) (aref x (+ i n))))": "P",
    "(dotimes (i n) (set (aref x i) (aref x (+ i n -1))))": "S",
    "(dotimes (i n) (set (aref x i) (aref x (- n i 1))))": "S",
    "(dotimes (i (/ n 2)) (set (aref x i) (aref x (- n i 1))))": "P",
    "(dotimes (i n) (when (= i 3) (set (aref x 0) (aref y i))))": "P",
    "(dotimes (i n) (set (aref x (aref y i)) i))": "S",
    "(dotimes (i n) (set (aref x (floor i 2)) i))": "S",
    "(do ((i n (- i 3))) ((< i 2)) (set (aref p i) (cube (aref p (- i 1)))))": "P",
    "(dotimes (i n) (set (aref x i) (peek x i)))": "S",
    "(dotimes (i n) (set (aref x i) (peek y i)))": "P",
    "(dotimes (i n) (set (aref x i) (bump)))": "S",
    "(let ((q (pointer (aref p 1)))) (dotimes (i n) (set (aref q i) (aref p i))))": "S",
    "(let ((q (pointer (aref p 1)))) (dotimes (i n) (set (aref x i) (aref q i))))": "P",
    "(let ((q (pointer s))) (dotimes (i n) (incf s i) (set (aref x i) (aref q 0))))": "S",
    "(dotimes (i n) (when (> (aref x i) 17) (break)) (set (aref y i) 0))": "S",
    "(do ((i 0 (+ i 1))) ((>= i (aref x 5))) (set (aref x i) 7))": "S",
    "(dotimes (i n) (when (oddp i) (continue)) (incf s i) (set m (max m (aref x i))))": "R",
    "(dotimes (i n) (incf s i) (set (aref x i) s))": "S",
    "(dotimes (i n) (set s (+ (* 2 s) i)))": "S",
    "(dotimes (i n) (set m (aref x i)))": "S",
    "(let ((v (long 0))) (dotimes (i n) (set v (aref x i)) (set (aref y i) (* v v))))": "P",
    "(dotimes (i n) (dotimes (j n) (incf (aref x 0) (aref a i j))))": "RR",
    "(dotimes (i n) (incf tally (aref x i)))": "R",
    "(dotimes (i n) (set (aref y (+ i 1)) (aref x i)) (set (aref p i) (aref y i)))": "/",
    "(dotimes (i n) (set (aref p i) (aref y i)) (set (aref y (+ i 1)) (aref x i)))": "/",
    "(dotimes (i n) (set (aref x (+ i 1)) (aref y i)) (set (aref y (+ i 1)) (aref x i)))": "S",
    "(dotimes (i n) (dotimes (j n) (set (aref a (+ i 1) j) (aref a i (+ j 1)))))": "SP",
    "(dotimes (i n) (dotimes (j i) (set (aref a i j) (aref a j i))))": "PP",
    "(dotimes (i 3) (set (aref x i) 0))": "S",
}


def letter(text):
    words = {"split": "/", "reduction": "R", "in parallel": "P", "serial": "S"}
    return next(letter for word, letter in words.items() if word in text)


def test_what_becomes_of_each_loop():
    found = {x: "".join(letter(text) for _, text in explain(both(x)[0].program())) for x in BODIES}
    assert found == BODIES


def test_results_are_the_sequential_ones():
    unusual = ("(do ", "continue", "tally", "(aref a i j))", "(pointer ", "(j i)")
    assert_same(both(" ".join(x for x in BODIES if any(word in x for word in unusual))))


def random_nest(rng, indices=()):
    def subscript():
        return f"(+ {rng.choice([*indices, *indices, 3])} {rng.choice([0, 0, 0, 1, 2])})"

    def place():
        name = rng.choice("xyaa")
        return f"(aref {name} {subscript()} {subscript() if name == 'a' else ''})"

    if indices and (len(indices) == 3 or rng.random() < 0.45):
        value = f"(mod (+ {place()} {rng.choice([place(), *indices])}) 1009)"
        if rng.random() < 0.15:
            test = f"({rng.choice(['=', '<', '/='])} {subscript()} {subscript()})"
            return f"(when {test} {rng.choice(['(continue)', random_nest(rng, indices)])})"
        if rng.random() < 0.1:
            return f"(let ((v {value})) {random_nest(rng, indices)} (set {place()} (+ v m)))"
        target = rng.choice([f"set {place()}", f"incf {place()}", f"incf {place()}", "incf s"])
        return f"({target} {value})"
    index = "ijk"[len(indices)]
    body = " ".join(random_nest(rng, (*indices, index)) for _ in range(rng.choice([1, 1, 2, 2])))
    low, high = rng.choice([0, 1, *indices[:1]]), rng.choice(["n", "n", *indices[-1:]])
    if rng.random() < 0.2:
        return f"(do (({index} {high} (- {index} 1))) ((< {index} {low})) {body})"
    return f"(do (({index} {low} (+ {index} 1))) ((>= {index} {high})) {body})"


def test_random_nests_keep_their_results_in_any_order_of_passes():
    rng, changed = random.Random(0), 0
    for _ in range(40):
        program = both(body := random_nest(rng))[0].program()
        made = parallelized(program)
        changed += is_parallel(made)
        results = []
        for version in (program, made):
            data = np.random.default_rng(0)
            given = [*(data.integers(0, 999, shape) for shape in (9, 9, (9, 9), 9)), 5]
            results.append([Shuffling(version, rng).call(version.entry, given), *given])
        np.testing.assert_equal(*results, err_msg=body)
    assert changed > 10


def test_overlapping_arguments_run_sequentially(device):
    @cu.defkernel(parallelize=True, block_dim=32)
    def shift(x: Longs, y: Longs):
        for i in range(1, len(x)):
            y[i] += x[i - 1]

    def repeated(z):
        return z[:40].copy(), np.lib.stride_tricks.as_strided(z, (40,), (0,))

    choices = [lambda z: (z[:40], z[40:]), lambda z: (z, z), lambda z: (z[:-1], z[1:])]
    for choose in [*choices, repeated] if device == "cpu" else choices:
        mine, theirs = np.arange(80), np.arange(80)
        for _ in range(4):  # repeated launches take a shorter way
            shift(*choose(mine))
            shift.__wrapped__(*choose(theirs))
        assert mine.tolist() == theirs.tolist()


def test_a_declared_block_does_not_repeat_a_serial_body():
    @cu.defkernel(parallelize=True, block_dim=32)
    def running(x: Longs):
        for i in range(1, len(x)):
            x[i] += x[i - 1]

    running(x := np.ones(5, np.int64))
    assert x.tolist() == [1, 2, 3, 4, 5]


def test_the_command_names_the_two_accesses(tmp_path, capsys):
    path = tmp_path / "scan.lisp"
    path.write_text(
        "(defkernel scan (void ((x float*) (n int))) (declare (parallelize))\n"
        "  (dotimes (i n)\n"
        "    (set (aref x (+ i 1)) (aref x i))))"
    )
    assert main(["compile", str(path), "--explain"]) == 0
    expected = "the write of (aref x (+ i 1)) at 3:10 may meet the read of (aref x i) at 3:27"
    assert f"scan.lisp:2:3: this loop stays serial: {expected}" in capsys.readouterr().out


def test_refusals(monkeypatch):
    with pytest.raises(cu.CompileError, match="cannot place its own threads"):
        explain(both("(set (aref x thread-idx-x) 0)")[0].program())
    monkeypatch.setitem(sys.modules, "islpy", None)
    dependences.require_isl.cache_clear()
    with pytest.raises(ModuleNotFoundError, match=r"\.\[parallelize\]"):
        explain(both("")[0].program())
