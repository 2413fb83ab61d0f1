import pytest

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import gensym
from clcuda.lang.frontend.syntax.printer import show
from tests.support.kernels import form, namespace, refusal

MACROS = """
(defkernel-symbol-macro n 16)
(defkernelmacro twice (x) `(+ ,x ,x))
(defkernelmacro four-times (x) `(twice (twice ,x)))
(defkernelmacro square (x) (once-only (x) `(* ,x ,x)))"""


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("(four-times n)", "(+ (+ 16 16) (+ 16 16))"),
        ("(let ((n n) (m n)) n)", "(let ((n 16) (m 16)) n)"),
        ("(let* ((n n) (m n)) n)", "(let* ((n 16) (m n)) n)"),
        ("(let ((twice 1)) (twice twice))", "(let ((twice 1)) (+ twice twice))"),
        ("(do ((n n (twice n))) ((> n 1)) n)", "(do ((n 16 (+ n n))) ((> n 1)) n)"),
        ("(progn (dotimes (n n) n) n)", "(progn (dotimes (n 16) n) 16)"),
        ("(preduce + ((n n)) :initial n n)", "(preduce + ((n 16)) n :initial 16)"),
        ("(macrolet ((twice (x) x)) (twice n))", "(progn 16)"),
        ("(symbol-macrolet ((n 2) (m n)) m)", "(progn 2)"),
        ("(case n ((n 1) n) (otherwise 0))", "(case 16 ((16 1) 16) (otherwise 0))"),
        ("(unless (f) a b)", "(if (not (f)) (progn a b))"),
        ("(f #.(* 2 8))", "(f 16)"),
    ],
)
def test_expands_code_and_nothing_else(source, expected):
    assert namespace(MACROS).expand(form(source)) == form(expected)


def test_one_step():
    macros = namespace(MACROS)
    assert macros.expand_1(form("(four-times 1)")) == form("(twice (twice 1))")
    assert macros.expand_1(form("(f (twice 1))")) == form("(f (twice 1))")


def test_an_expansion_with_gensyms_compiles_from_its_printed_text():
    first = namespace(MACROS + "(defkernel f (int ((x int))) (return (square (square x))))")
    assert namespace(show(first.expanded("f"))).program("f").entry.body


def test_an_error_shows_the_template_and_the_chain_of_calls():
    source = """(defkernelmacro bump (place)
  `(set ,place 1))
(defkernelmacro bump-all (v) `(bump (aref ,v 0)))
(defkernel k (void ((v float3*)))
  (bump-all v))"""
    with pytest.raises(CompileError) as caught:
        namespace(source).program("k")
    assert str(caught.value).splitlines() == [
        "test.lisp:2:4: a value for (aref v 0) must be a float3, not 1",
        "    `(set ,place 1))",
        "     ^^^^^^^^^^^^^^",
        "  in the expansion of bump at test.lisp:3:31",
        "  in the expansion of bump-all at test.lisp:5:3",
        "  write (float3 x x x)",
    ]


@pytest.mark.parametrize(
    ("body", "definitions", "message"),
    [
        ("(twice)", MACROS, "too few arguments for twice"),
        ("(twice 1 2)", MACROS, "too many arguments for twice"),
        ("(m :b 1)", "(defkernelmacro m (&key a) a)", "unknown keyword :b"),
        ("(m)", "(defkernelmacro m () '(m))", "limit of 2000"),
        ("(m)", "(defkernelmacro m () '(progn (m) (m)))", "limit of 2000"),
        ("(m 1)", "(defkernelmacro m (x) `(m (+ ,x ,x)))", "limit of 2000"),
        ("s", "(defkernel-symbol-macro s (+ s 1))", "limit of 2000"),
        ("(twice " * 40 + "1" + ")" * 40, MACROS, "limit of 250,000 forms"),
        ("(m)", "(defkernelmacro m () #'car)", "not a value"),
    ],
)
def test_refuses(body, definitions, message):
    assert message in refusal(body, definitions).message


def test_python_macros_give_forms_lists_or_text():
    macros = namespace(MACROS)
    macros.define_macro("power", lambda x, n: ["*", *[x] * int(n), 1.5, True])
    macros.define_macro("held", lambda x: f"(let (({(g := gensym())} {x})) (twice {g}))")
    assert macros.expand(form("(power (twice a) 2)")) == form("(* (+ a a) (+ a a) 1.5 t)")
    macros.define_forms([form("(defkernel f (int ()) (return (held 2)))")])
    assert macros.program("f").entry.body


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: None, "NoneType"), (lambda: "(", "closed")],
)
def test_a_faulty_python_macro_is_reported_at_its_call(function, message):
    macros = namespace("")
    macros.define_macro("m", function)
    with pytest.raises(CompileError, match=message) as caught:
        macros.expand(form("(f\n (m))"))
    assert caught.value.line == 2
