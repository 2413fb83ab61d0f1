"""The compile-time Lisp gives what the Common Lisp standard says, within its limits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros import library  # noqa: F401
from clcuda.lang.frontend.macros.evaluator import FUNCTIONS, SPECIAL_FORMS
from clcuda.lang.frontend.syntax.printer import show
from tests.support.kernels import form, namespace
from tests.support.memory_cap import memory_cap


def evaluate(text):
    return namespace(f"(defkernelmacro m () {text})").expand_1(form("(m)"))


CASES = r"""
(let ((a 1) (b 2)) (let ((a b) (b a)) (list a b))) => (2 1)
(let* ((a 1) (f (lambda () a)) (a 2)) (list a (funcall f))) => (2 1)
(labels ((f (n) (if (< n 2) 1 (* n (f (1- n)))))) (f 20)) => 2432902008176640000
(flet ((car (x) (list (car x)))) (car '(1 2))) => (1)
(case 3 ((1 2) 'low) (3 'three) (t 'other)) => three
(cond ((null '(1)) 1) ((member 2 '(1 2 3)))) => (2 3)
(list (and) (or) (and 1 2) (or nil 3) (when nil 1) (unless nil 1)) => (t nil 2 3 nil 1)
(let ((x '(1 2))) `(a ,@x ,(car x) . ,x)) => (a 1 2 1 1 2)
(let ((x 'y)) `(a `(b ,(c ,x) ,',x))) => (a `(b ,(c y) ,'y))
(destructuring-bind (a (b &optional (c 3 given)) . d) '(1 (2) 4) (list a b c given d))
  => (1 2 3 nil (4))
(destructuring-bind (&rest r &key x (y 2) ((:z w))) '(:z 3 :x 1) (list x y w r))
  => (1 2 3 (:z 3 :x 1))
(list (cadr '(1 2)) (nth 5 '(1)) (last '(1 2)) (butlast '(1 2)) (cons 1 2))
  => (2 nil (2) (1) (1 . 2))
(list (append '(1) nil '(2) '(3)) (list* 1 '(2)) (nthcdr 1 '(1 2))) => ((1 2 3) (1 2) (2))
(let ((a (list 1)) (b nil)) (dolist (x '(2 3)) (nconc b a (list x))) (list a b)) => ((1 2 3) nil)
(list (nconc) (apply #'nconc '((1) (2))) (> most-positive-single-float 3e38)) => (nil (1 2) t)
(mapcar #'+ '(1 2 3) '(10 20)) => (11 22)
(mapcan (lambda (x) (when (oddp x) (list x x))) '(1 2 3)) => (1 1 3 3)
(reduce #'list '(1 2 3) :from-end t :initial-value 0) => (1 (2 (3 0)))
(reduce #'list '(1 2 3)) => ((1 2) 3)
(apply #'max 1 '(5 2)) => 5
(list (remove-if-not #'evenp '(1 2 4)) (position 'b '(a b)) (count 1 '(1 2 1))) => ((2 4) 1 2)
(list (assoc 'b '((a . 1) (b . 2))) (getf '(:a 1) :a) (find 2 '((2)) :key #'car)) => ((b . 2) 1 (2))
(list (remove-duplicates '(a b a)) (sort '(3 1 2) #'<) (subseq '(1 2 3) 1)) => ((b a) (1 2 3) (2 3))
(subst 'y 'x '(+ x (* x 2))) => (+ y (* y 2))
(list (every #'< '(1) '(2)) (some #'evenp '(1)) (equal '(1 (a)) '(1 (a))) (eql 1 1.0))
  => (t nil t nil)
(list (/ 6 4) (/ 6 3) (* 2/3 3) (/ 2.0) (+ 1 1.5d0) (- 1) (expt 2 -2)) => (3/2 2 2 0.5 2.5d0 -1 1/4)
(list (floor -9 4) (mod -9 4) (truncate -9 4) (rem -9 4) (round 5/2) (ash -9 -1))
  => (-3 3 -2 -1 2 -5)
(multiple-value-bind (q r) (floor 7 2) (list q r)) => (3 1)
(list (symbolp nil) (listp nil) (consp nil) (keywordp :a) (typep 3 '(integer 0 (3))))
  => (t t nil t nil)
(typecase 1.0d0 (integer 'i) (single-float 's) (double-float 'd)) => d
(intern (format nil "~a-~a~d" 'float3 "X" 1)) => float3-x1
(list (symbolicate 'a '- 'b) (symbol-name 'a) (format nil "~{~a~^, ~}" '(1 2))) => (a-b "A" "1, 2")
(eq (gensym) (gensym)) => nil
(let (r) (dolist (x '(1 2)) (push x r)) (dotimes (i 2 (nreverse r)) (push i r))) => (1 2 0 1)
(let ((x (list 1 2)) (n 0)) (setf (second x) 5) (incf n (pop x)) (list x n)) => ((5) 1)
(do ((a 0 b) (b 1 (+ a b))) ((> a 10) a)) => 13
(block out (dolist (x '(1 2 3)) (when (= x 2) (return-from out x)))) => 2
(loop repeat 2 collect 'x) => (x x)
(loop for i from 1 to 7 by 3 for x in '(a b c d) append (list i x)) => (1 a 4 b 7 c)
(loop :for i :below 3 :collect i) => (0 1 2)
(loop for i from 3 above 0 sum i) => 6
(loop for (a b) on '(1 2 3) by #'cddr collect (list a b)) => ((1 2) (3 nil))
(loop for x = 1 then (* x 2) while (< x 9) if (> x 2) collect x else collect 0) => (0 0 4 8)
(loop with n = 2 for x in '(1 5 3) maximize x into m finally (return (* n m))) => 10
(list (loop for x in '(1) always (oddp x)) (loop for x in '(1 2) thereis (and (> x 1) x))) => (t 2)
(let ((n 0)) (loop (when (> (incf n) 3) (return n)))) => 4
"""


@pytest.mark.parametrize("case", CASES.strip().replace("\n  =>", " =>").splitlines())
def test_evaluates(case):
    source, expected = case.split(" => ")
    assert show(evaluate(source), 999).replace("()", "nil") == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x", "x has no value"),
        ('(open "file")', "not a function that macros can call"),
        ("(mapcr #'car nil)", "did you mean mapcar"),
        ("(car 1)", "1 is not a list"),
        ("(car)", "car cannot take 0 arguments"),
        ("(+ 'n 1)", "n is not a number"),
        ("(/ 1 0)", "division by zero"),
        ('(error "bad ~a: ~s" "size" \'(x))', r"m: bad size: \(x\)"),
        ("(let ((n 'x)) (check-type n fixnum))", "n is x, which is not of type fixnum"),
        ("(loop for)", "middle of a clause"),
        ("(loop)", "limit of 1,000,000 steps"),
        ("(labels ((f () (mapcar (lambda (x) (f)) '(1)))) (f))", "recurses past the limit"),
        ("(apply #'funcall (make-list 90000 :initial-element #'funcall))", "limit"),
        ("(let ((x '(1))) (loop (setq x (append x x))))", "longer than the limit"),
        ('(let ((x "a")) (loop (setq x (format nil "~a~a" x x))))', "longer than the limit"),
        ("(let ((x 2)) (loop (setq x (* x x))))", "4096 bits"),
        ("(expt 7 (expt 10 30))", "4096 bits"),
        ("(ash 1 (expt 10 30))", "4096 bits"),
        ("(make-list (expt 10 12))", "longer than the limit"),
        ('(let ((x 1)) (dotimes (i 99) (setq x (list x x))) (format nil "~a" x))', "limit"),
    ],
)
def test_refuses(source, message):
    with pytest.raises(CompileError, match=message) as caught:
        evaluate(source)
    assert caught.value.filename == "test.lisp"


WORDS = st.sampled_from(
    ["x", "nil", "t", "0", "-1", "3", "1/2", "1e30", "'x", "'(1 2)", "'(a . b)", '"~a"', "#'list",
     ":key", "()", "((x 1))", "(x 2)", "(x)", "&rest", "&key", "for", "in", "below", "collect"]
)  # fmt: skip
HEADS = st.sampled_from(sorted([*FUNCTIONS, *SPECIAL_FORMS, *SPECIAL_FORMS]))


def _calls(inner):
    return st.builds(lambda f, args: f"({f} {' '.join(args)})", HEADS, st.lists(inner, max_size=4))


@memory_cap()
@settings(max_examples=500, deadline=None, derandomize=True)
@given(_calls(WORDS | _calls(WORDS)))
def test_any_body_gives_a_form_or_is_refused(source):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MACRO_STEPS", 2000)
        try:
            assert show(evaluate(f"(let ((x '(1 2))) {source})"))
        except CompileError as error:
            assert error.filename == "test.lisp"


@pytest.mark.parametrize(
    "text",
    [
        "(let* ((a (list 1 2)) (b a)) (setf (car a) 5) b)",
        "(let ((a (list 1 2))) (flet ((f (x) (incf (car x)))) (f a)) (reduce #'+ a))",
        "(let ((a (list 1 2))) (loop for cell on a do (setf (car cell) 0)) a)",
        "(let* ((a (list 1 2)) (b (cons 0 a))) (setf (second a) 5) b)",
        "(let ((rows (list (list 1) (list 2)))) (dolist (r rows) (setf (car r) 0)) rows)",
        "(let* ((a (list 1 2)) (b (last a))) (nconc b (list 3)) a)",
        "(let ((a (list 1 2))) (list a (setf (car a) 5)))",
    ],
)
def test_a_list_that_lisp_would_have_changed_under_another_name_is_refused(text):
    with pytest.raises(CompileError, match="changed in place under another name"):
        evaluate(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(let* ((a (list 1 2)) (b (copy-list a))) (setf (car b) 5) (list a b))", "((1 2) (5 2))"),
        ("(let* ((a '((1))) (b (copy-tree a))) (incf (car (car b))) (list a b))", "(((1)) ((2)))"),
        ("(let ((a (iota 900))) (dotimes (i 900) (incf (nth i a))) (reduce '+ a))", "405450"),
        ("(let* ((a (list 1 2)) (b (cdr a))) (setf (car a) 5) (list a b))", "((5 2) (2))"),
        ("(let* ((a (list 2)) (b (cons 0 a)) (c (cons 1 a))) (incf (car b)) c)", "(1 2)"),
        ("(let* ((a (list 1 2)) (x (car a))) (setf (car a) 5 (car a) x) a)", "(1 2)"),
        ("(let ((a (make-list 3 :initial-element 0))) (incf (nth 1 a)) a)", "(0 1 0)"),
        ("(let ((a (list (list 1) (list 2)))) (setf (car (second a)) 0) a)", "((1) (0))"),
        ("(let (a) (dotimes (i 3) (setf a (nconc a (list i)))) (nconc a nil) a)", "(0 1 2)"),
    ],
)
def test_a_change_that_no_other_name_sees_is_made(text, expected):
    assert evaluate(text) == form(expected)
