import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.namespace import library
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import DOUBLE, FLOAT, Array, Pointer
from clcuda.lang.ir.walk import walk
from clcuda.lang.source import Source
from tests.support.kernels import form, namespace, program


def returned(space, name):
    return space.program(name).entry.body[-1].value.value


def test_a_program_holds_only_what_it_reaches():
    space = namespace("""
      (defkernel good (int ()) (when nil (other)) (return (+ used (helper))))
      (defkernel helper (int ()) (return 1))
      (defkernel other (void ()) (set unused 1))
      (defkernel broken (int ()) (return "text"))
      (defglobal used 1) (defglobal unused 2)""")
    good = space.program("good")
    assert set(good.functions) == {"good", "helper"}
    assert good.globals == (space.global_("used"),)


def test_defining_is_all_or_nothing():
    space = namespace("(defkernel f (int ()) (return 1))")
    version = space.version
    with pytest.raises(CompileError, match="skip_host_forms"):
        space.define(Source("more", "(defkernel f (int ()) (return 2)) (defun g ())"))
    assert (space.version, returned(space, "f")) == (version, 1)


def test_a_global_keeps_its_identity_until_it_is_redefined():
    space = namespace("(defglobal g (* 2 (float3 1 2 3)) (:device :constant))")
    first = space.global_("g")
    assert [field.value for field in first.initial.fields] == [2, 4, 6]
    space.define_forms([form("(defglobal h 1)")])
    assert space.global_("g") is first
    space.define_forms([form("(defglobal g 1.0d0)")])
    assert space.global_("g").var.type == DOUBLE


def test_linked_definitions_resolve_where_they_were_made_and_follow_changes():
    theirs = namespace("""
      (defkernel-symbol-macro size 1) (defkernelmacro sized () '(+ size 10))
      (defstruct pair (a int) (b int))""")
    ours = namespace("""
      (defkernel-symbol-macro size 2)
      (defkernel f (int ()) (return (two-b (two size (other)))))""")
    ours.link("other", theirs, "sized")
    ours.link("two", theirs, "pair")
    assert returned(ours, "f") == 11
    version = ours.version
    theirs.define_forms([form("(defkernel-symbol-macro size 5)")])
    assert ours.version != version
    assert returned(ours, "f") == 15


def test_user_definitions_do_not_reach_into_the_prelude():
    space = namespace("""
      (defkernelmacro round (x) 99)
      (defkernel f (int ()) (return (double-to-int-rn 2.5d0)))""")
    assert returned(space, "f") == 2
    assert library("%exp-double").entry.result == DOUBLE


def test_a_host_file_loads_and_its_macros_may_use_host_definitions():
    text = r"""
      (in-package :cl-user)
      (defpackage demo (:use :cl :cl-cuda) (:export #:main))
      (defstruct options (steps 10 :type fixnum) name)
      (defparameter *width* (* 4 4))
      (eval-when (:compile-toplevel :execute)
        (defun doubled (n) "Twice n." (declare (fixnum n)) (* 2 n)))
      (defun main () (list #\( #\; #p"/tmp" #(1 2) #2a((1)) #c(1 2) #*101 #+sbcl sb-ext:x))
      (defkernelmacro wide () (doubled *width*))
      (defkernel f (cl-cuda:int ()) (return (+ (wide) #.*width*)))"""
    space = namespace(text, skip_host_forms=True)
    assert (space.kernels(), space.structs(), returned(space, "f")) == (["f"], [], 48)


def test_definitions_that_host_forms_wrap_or_write_are_found():
    text = """
      (defun constant (name n) `(defkernel ,name (int ()) (return (+ (base) ,n))))
      (defmacro numbered (&rest names)
        `(progn ,@(loop for name in names for n from 1 collect (constant name n))))
      (defmacro host-only () (sb-ext:quit))
      (host-only)
      (defkernel a (int ()) (return 0))
      (numbered a b)
      (macrolet ((another (name) (constant name 3))) (another c))
      (let ((x 1)) (with-cuda (0) (defkernel base (int ()) (return 10))))
      (defun never-called () (defkernel d (int ()) (return 4)))"""
    space = namespace(text, skip_host_forms=True)
    assert space.kernels() == ["a", "b", "c", "base"]
    space.define_forms([form("(defkernelmacro base () 20)")])
    assert [returned(space, name) for name in "abc"] == [21, 22, 23]
    with pytest.raises(CompileError, match="expand for ever"):
        namespace("(defmacro m () '(progn (defglobal g 1) (m))) (m)", skip_host_forms=True)


TY = "(defvar *ty*) (defun ty () *ty*)"


@pytest.mark.parametrize(
    ("host", "body", "expected"),
    [
        (TY, "(let ((*ty* 'int)) (ty))", "int"),
        (TY + "(defvar *ty* 1)", "(list (let ((*ty* 2)) (ty)) (ty))", "(2 1)"),
        (TY, "(let* ((*ty* 1) (a (ty)) (*ty* 2)) (list a (ty)))", "(1 2)"),
        (TY, "(let ((*ty* 1)) (let ((*ty* 2) (a (ty))) a))", "1"),
        (TY + "(defun in (*ty*) (ty))", "(mapcar #'in '(1 2))", "(1 2)"),
        (TY, "(loop for *ty* in '(1 2) collect (ty))", "(1 2)"),
        (TY, "(let ((f (let ((*ty* 1)) (lambda () *ty*))) (*ty* 2)) (funcall f))", "2"),
        (TY, "(let ((*ty* 1)) (block b (let ((*ty* 2)) (return-from b))) (ty))", "1"),
        (TY + "(defun add (x) (push x *ty*))", "(let (*ty*) (add 1) (add 2) *ty*)", "(2 1)"),
        ("(defvar *a* 1) (defvar *b* (* 2 *a*))", "(let ((*a* 5)) *b*)", "2"),
        ("(defvar *a* 1) (defvar *a* 2) (defvar *b*) (defvar *b* 3)", "(list *a* *b*)", "(1 3)"),
        ("(defvar *a* 1) (defvar *b* *a*) (defparameter *a* 2)", "(list *a* *b*)", "(2 1)"),
        (TY + "(setf *ty* 'int)", "(ty)", "int"),
        ("(defvar *a* 1) (setq *a* (* *a* 3)) (when t (incf *a*))", "*a*", "4"),
        ("(defvar *a* nil) (defun f (x) (push x *a*)) (dolist (x '(1 2)) (f x))", "*a*", "(2 1)"),
        ("(defvar *a* 0) (defvar *b* (incf *a*))", "(list *a* *b*)", "(1 1)"),
        ("(defvar *a* 1) (setf (mem-aref (alloc) *a*) 0)", "*a*", "1"),
    ],
)  # fmt: skip
def test_variables_have_the_values_that_common_lisp_gives_them(host, body, expected):
    space = namespace(f"{host} (defkernelmacro m () {body})", skip_host_forms=True)
    assert space.expand_1(form("(m)")) == form(expected)


@pytest.mark.parametrize(
    ("host", "body", "message"),
    [
        (TY, "(ty)", r"\*ty\* has no value"),
        ("(defvar *n* 0)", "(incf *n*)", r"cannot assign \*n\*"),
        ("(defvar *n* 0) (setf *n* (read-config))", "*n*", "read-config is not a function"),
    ],
)
def test_a_value_that_cannot_be_known_is_refused(host, body, message):
    space = namespace(f"{host} (defkernelmacro m () {body})", skip_host_forms=True)
    with pytest.raises(CompileError, match=message):
        space.expand_1(form("(m)"))


def test_a_macro_may_write_definitions_through_a_function_defined_after_it():
    text = """(defmacro constant (name) (written name))
      (defun written (name) `(defkernel ,name (int ()) (return 7))) (constant f)"""
    assert returned(namespace(text, skip_host_forms=True), "f") == 7


def test_real_follows_the_arguments():
    space = namespace("(defkernel f (void ((n int) (a (array real 1)) (p real3*))))")
    assert space.uses_real("f") == (1, 2)
    for real in (FLOAT, DOUBLE):
        types = [param.type for param in space.program("f", real).entry.params]
        assert types[1:] == [Array(real, 1), Pointer(space.parse_type(f"{real}3"))]


def test_declarations_reach_the_ir():
    result = program(
        """"Documented."
        (declare (device cpu) (block-dim side (* 2 side)) (restrict p) (derivative slope))
        (declare (restrict q) (allow-races tile))
        (with-shared-memory ((tile int side)) (dotimes (j i) (declare (unroll side))))""",
        "(defkernel-symbol-macro side 4) (defkernel slope (int ()) (return 1))",
    )
    declared = dict(result.entry.declarations)
    assert [var.name for var in declared.pop("restrict")] == ["p", "q"]
    assert declared == {
        "device": ("cpu",),
        "block-dim": (4, 8),
        "derivative": ("slope",),
        "allow-races": ("tile",),
    }
    assert "slope" in result.functions
    assert [node.unroll for node in walk(result.entry) if isinstance(node, ir.Loop)] == [4]


def test_printf_formats_are_made_to_suit_their_arguments():
    (printed,) = program(r'(printf "%s %5ld %d %.2f 100%%\n" "5%" l u x)').entry.body
    assert printed.format == "5%% %5d %u %.2f 100%%\n"
    assert [str(value.type) for value in printed.args] == ["long", "uint", "double"]


def test_threads_define_and_compile_at_once():
    space, limit = namespace(""), sys.getrecursionlimit()

    def work(n):
        space.define_forms(
            [form(f"(defkernel f{n} (int ()) (return {'(+ 1 ' * 300}{n}{')' * 300}))")]
        )
        return returned(space, f"f{n}")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == list(range(300, 308))
    assert sys.getrecursionlimit() == limit
