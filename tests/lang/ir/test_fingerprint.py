"""The fingerprint that keys compiled code."""

from clcuda.lang.ir.fingerprint import fingerprint
from tests.support.kernels import program

HELPERS = "(defkernelmacro square (x) (once-only (x) `(* ,x ,x)))"


def test_a_fingerprint_ignores_gensyms_and_nothing_that_is_emitted():
    bodies = [
        "(set x (square 0.0))",
        "(set x (square -0.0))",
        "(set d (square 0.0))",
        "\n(set x (square 0.0))",
        "(declare (fast-math)) (set x (square 0.0))",
        "(let ((a 1)) (let ((a 2)) (set i a)))",
        "(let ((a 1)) (let ((a 2))) (set i a))",
    ]
    first, second = [[fingerprint(program(body, HELPERS)) for body in bodies] for _ in range(2)]
    assert first == second
    assert len(set(first)) == len(bodies)
