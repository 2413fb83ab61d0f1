"""Each fault in source gets a CompileError that points at it, and nothing else ever escapes."""

import importlib
import pkgutil
import random

import pytest

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend import typecheck
from clcuda.lang.frontend.typecheck.context import RULES
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import children
from tests.support.kernels import program, refusal

HELPERS = """
(defglobal fixed 1 :constant)
(defglobal moving (f 1))
(defstruct ring (next ring))
(defkernel f (int ((n int))) (return n))
(defkernel silent (int ((n int))) (+ n 1))
(defkernel noisy (float ((a float) (b float))) (printf "!") (return a))
(defkernel spin (void ()) (syncthreads) (spin))
(defkernel fill (void ((p float*))) (pfor ((i 4)) (set (aref p i) 0)))"""

# The marked form is between « and ».
CASES = """
«(set i 1.5)» => write (int ...)
«(set i l)» => must be an int, not a long
«(set x d)» => x got its type at
«(set u i)» => write (uint ...)
«(set b 256)» => not 256
(set «(+ i 1)» 2) => is not a place
(set «row» row) => cannot be assigned whole
(set «fixed» 2) => :constant
(aref p «x») => index must be an integer
«(aref grid 0 (slice 1 2) 0)» => 3 indices are too many
«(aref p 0 0)» => too many
«(length p)» => take an (array float 1)
(array-dimension grid «2») => from 0 to 1
(if «i» 1 2) => must be a bool
(do () («1»)) => must be a bool
(set x «(if t v 1)») => one branch gives a float3 and another an int
(set x «(when t 1)») => gives no value
«(min i ul)» => convert one operand
«(atomic-add (aref p 0) 0.5)» => (float* float)
«(logand x 1)» => no form for (float int)
«(float4-x v)» => write float3-x
«(float3 1 2)» => takes 3 values
(+ 1 «thread-id-x») => did you mean thread-idx-x
(«sqr» x) => did you mean sqrt
(«p» 0) => (aref p ...)
«(f 1 2)» => takes 1 argument, not 2
(f «x») => the argument n of f must be an int
«(return 1)» => void
«(break)» => outside any loop
(do ((j 0 (progn «(continue)» 1))) (t)) => step of a loop
(let ((a 1) («a» 2))) => named twice
(let («a» 1) a) => expected (variable value)
(let ((«t» 1))) => cannot name a variable
(set l «99999999999999999999») => 64 bits
(with-shared-memory ((s float «i»))) => constant integer
(with-shared-memory («(s float 128 128)»)) => limit of 49,152
(with-shared-memory ((s float *) «(r int *)»)) => only one shared array
(with-local-memory ((s «flot» 2))) => did you mean float
(printf "%d" «x») => cannot print a float
(printf «"%n"» q) => no directive
«(printf "%d %d" i)» => no argument
(printf "%s" «p») => literal string
(printf "" «i») => no directive for this argument
(declare «(fastmath)») => did you mean fast-math
(declare «(block-dim 64 32)») => limit of 1024
(declare (restrict «i»)) => not a pointer
(declare (allow-races «z»)) => not an array
(pfor ((j i)) (incf «x»)) => preduce
(pfor ((j i)) (set «j» 0)) => cannot assign j
(pfor ((j i)) «(return)») => cannot leave
(pfor ((j i)) «(break)») => cannot leave
(pfor ((j «x»))) => must be an integer
(pfor ((j i)) «(pfor ((k i)))») => cannot stand in a parallel loop
(pfor ((j i)) «(fill p)») => called inside another
(pfor ((j i)) «(syncthreads)») => cannot use a barrier
(pfor ((j «block-dim-x»))) => coordinates
(fill «(pointer x)») => pointer to a local
(preduce «-» ((j i)) x) => cannot combine
«(preduce noisy ((j i)) x)» => has effects
"""


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_the_error_marks_the_fault(case):
    source, message = case.split(" => ")
    error = refusal(source.replace("«", "").replace("»", ""), HELPERS)
    assert message in str(error)
    marked = error.span.source.text[error.span.start : error.span.end]
    assert marked == source[source.index("«") + 1 : source.index("»")]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("(set i (silent 1))", "silent never returns an int"),
        ("(spin)", "recursive, so it cannot reach a barrier"),
        ("(set i moving)", "must be a constant"),
        ("(ring 1)", "contains itself"),
        pytest.param("(when (> i 0) " * 600 + ")" * 600, "limit of 500", id="nesting"),
    ],
)
def test_faults_in_what_a_kernel_reaches(body, message):
    assert message in refusal(body, HELPERS).message


@pytest.mark.parametrize(
    "form",
    ["(%target)", "(%target i i)", "(%tile i i)", "(%atomic i p x)", "(%atomic :add i x)",
     "(%atomic :x p x)", "(%refuse 1 2)", "(%is :x b)", "(%in :x i)", "(%method v :x b)",
     "(.x :x v)", "(%make :x q)", "(%python (%construct))", "(%passes p i i)",
     "(%whole :x d)", "(funcall :x i)"],
)  # fmt: skip
def test_a_malformed_form_of_the_compiler_s_own_is_refused(form):
    assert refusal(form).filename == "test.lisp"


def _depth(node):
    return 1 + max(map(_depth, children(node)), default=0)


LARGE = {
    "statements": "(set (aref p i) x)" * 4000,
    "let*": f"(let* ({'(x (+ x 1))' * 500}) (set (aref p 0) x))",
    "sum": f"(set x (+ {'x ' * 4000}))",
    "and": f"(when (and {'(< i 1) (< (incf i) 2)' * 300}) (return))",
    "cond": f"(set i (cond {'((< x 1) i)' * 1000} (t 0)))",
    "nested": f"(set x {'(- 1 ' * 1900}x{')' * 1900})",
    "reuse": f"(set i {'(signum (round ' * 50}i{' 3))' * 50})",
}


@pytest.mark.parametrize("name", LARGE)
def test_large_source_gives_shallow_code(name):
    entry = program(LARGE[name]).entry
    assert _depth(entry) < 2 * limits.EXPRESSION_DEPTH


ATOMS = ["i", "u", "l", "ul", "b", "x", "d", "v", "p", "q", "row", "grid", "0", "-1", "2.5", "1d0",
         "t", "nil", "(incf i)", "(aref p i)", "((j i))", "(j 2)", "(t x)", '"%d"', "(length row)",
         "+", ":x"]  # fmt: skip


def _heads():
    """Some rules load on first use, and the sample must not depend on which tests ran before."""
    for module in pkgutil.walk_packages(typecheck.__path__, f"{typecheck.__name__}."):
        importlib.import_module(module.name)
    return sorted([*RULES, "float3", "half", "float3-x", "f", "cross", "warp-sum"])


def _call(head, count, heads, rng):
    """One operand in five is itself a call, if there are `heads` for it."""
    operands = [
        _call(rng.choice(heads), rng.randrange(4), [], rng)
        if heads and rng.random() < 0.2
        else rng.choice(ATOMS)
        for _ in range(count)
    ]
    return f"({head} {' '.join(operands)})"


def test_any_form_gives_verified_code_or_is_refused():
    heads = _heads()
    for head in heads:
        rng = random.Random(head)
        for count in (0, 1, 1, 2, 2, 3):
            source = rng.choice(["{}", "(let ((r {})))"]).format(_call(head, count, heads, rng))
            try:
                assert isinstance(program(source, HELPERS), ir.Program), source
            except CompileError as error:
                assert error.filename == "test.lisp", source
