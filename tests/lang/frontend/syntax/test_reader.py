import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, Number, Ratio, String, Symbol
from clcuda.lang.frontend.syntax.printer import show
from clcuda.lang.frontend.syntax.reader import read
from clcuda.lang.source import Source
from tests.support.kernels import form
from tests.support.memory_cap import memory_cap

A, B = Symbol("a"), Symbol("b")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-12", Number(-12)),
        ("12.", Number(12)),
        ("1e3", Number(1000.0)),
        (".5", Number(0.5)),
        ("1.5D0", Number(1.5, double=True)),
        ("2.5f-1", Number(0.25)),
        ("#x1F", Number(31)),
        ("#b-101", Number(-5)),
        ("#3r12", Number(5)),
        ("6/4", Ratio(3, 2)),
        ("6/3", Number(2)),
        ("1+", Symbol("1+")),
        ("1e", Symbol("1e")),
        ("Set-X!?", Symbol("set-x!?")),
        ("cl-cuda:int", Symbol("int")),
        ("cl-cuda.lang::float*", Symbol("float*")),
        (":Constant", Symbol(":constant")),
        ("|A b|", Symbol("A b")),
        (r'"a\"b\\"', String('a"b\\')),
        ("(a . b)", List([A], tail=B)),
        ("(a . (b))", List([A, B])),
        ("(a #| x #| y |# ) |# ; )\n b)", List([A, B])),
        ("(a #+sbcl (x) #-sbcl b #+(or) y)", List([A, B])),
        ("(#1=a #1#)", List([A, A])),
        ("\ufeff(a\r\n\tb)", List([A, B])),
        ("#'a", List([Symbol("function"), A])),
    ],
)
def test_reads(text, expected):
    assert form(text) == expected


def test_uninterned_symbols_differ_from_all_others():
    assert len(set(form("(#:a #:a a)"))) == 3


@pytest.mark.parametrize(
    ("text", "message", "line", "column"),
    [
        ("(a\n (b)\n(c)", "missing before line 3", 1, 1),
        ("(a))", "closes nothing", 1, 4),
        ('\n "abc', "never closed", 2, 2),
        ("#| a", "never closed", 1, 1),
        ("(a ')", "nothing follows", 1, 4),
        ("(. a)", "a dot", 1, 2),
        ("1e999", "too large", 1, 1),
        ("1/0", "divides by zero", 1, 1),
        ("#b12", "base 2", 1, 1),
        ("a\0b", "unprintable", 1, 1),
        pytest.param("9" * 100_000, "digits", 1, 1, id="digits"),
        pytest.param("(" * 100_000, "limit of 2000", 1, 2001, id="nesting"),
    ],
)
def test_refuses(text, message, line, column):
    with pytest.raises(CompileError, match=message) as caught:
        read(Source("test.lisp", text))
    assert (caught.value.line, caught.value.column) == (line, column)


PIECES = [*"()'`,@.#|\\\";:+-/ \n\r019xed=a", "#+", "#.", "#|", "|#", "#1=", "#1#", "é", "\0"]


@memory_cap()
@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text(max_size=20))
def test_any_text_reads_or_is_refused(text):
    try:
        forms = read(Source("test.lisp", text))
    except CompileError as error:
        assert error.line is not None
    else:
        assert all(0 <= item.span.start < item.span.end <= len(text) for item in forms)


ATOMS = (
    st.integers().map(Number)
    | st.builds(Number, st.floats(allow_nan=False, allow_infinity=False), double=st.booleans())
    | st.text("aZ1.e/:#|\\ (", min_size=2, max_size=4).map(Symbol)
    | st.text('a"\\\n', max_size=4).map(String)
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.recursive(ATOMS, lambda inner: st.lists(inner, max_size=6).map(List)))
def test_what_is_printed_reads_back(original):
    assert form(show(original, width=30)) == original


def test_a_kernel_past_the_limit_on_forms_is_refused_before_the_rest_is_read(monkeypatch):
    monkeypatch.setattr("clcuda.lang.limits.FORMS", 100)
    body = "(set (aref a 0) 1) " * 30
    with pytest.raises(CompileError, match="more than the limit of 100 forms"):
        read(Source("big", f"(defkernel k (void ((a int*))) {body} |never closed"))
    small = "(defkernel k (void ((a int*))) (set (aref a 0) 1))" * 30
    assert len(read(Source("many", f"(defvar *data* '({body})) {small}"))) == 31
