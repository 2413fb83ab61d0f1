"""Modules: definitions and redefinitions, globals, positions in errors, and pickling."""

import gc
import importlib
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.devices.registry import get_device
from clcuda.api.program.linking import Link

ONE = "(defkernel one (int ()) (return 1))"
COUNTER = """
(defglobal *count* 10)
(defglobal step 1 :constant)
(defglobal origin (float3 1.0 2.0 3.0))
(defkernelmacro twice (x) `(* 2 ,x))
(defkernel advance (void ()) (incf *count* (twice step)))
(defkernel peek (int ()) (return *count*))
"""


@pytest.fixture
def compiles(monkeypatch):
    """The names of the programs that the CPU device is asked to compile."""
    names, kind = [], type(get_device("cpu"))
    original = kind.compile

    def compile_(self, program, options):
        names.append(program.entry.name)
        return original(self, program, options)

    monkeypatch.setattr(kind, "compile", compile_)
    return names


def test_every_public_name_resolves_and_hides_no_submodule():
    assert len(cu.__all__) > 20
    for name in cu.__all__:
        assert getattr(cu, name) is not None
        assert importlib.util.find_spec(f"clcuda.api.{name}") is None
    with pytest.raises(AttributeError, match="no_such_name"):
        cu.no_such_name  # noqa: B018


def test_names_are_found_as_lisp_or_python_spells_them():
    m = cu.module("(defkernel Vec-Add (void ())) (defkernel define (void ()))")
    assert m.vec_add is m["vec-add"] is m["VEC-ADD"]
    assert m["define"].name == "define" and "vec_add" in m and "vec_add" in dir(m)
    with pytest.raises(AttributeError, match=r"vec_sub.*vec-add"):
        m.vec_sub  # noqa: B018


def test_an_ill_typed_neighbour_does_not_block_a_kernel():
    m = cu.module(f"{ONE} (defkernel bad (int ()) (return (+ 1 t)))")
    assert m.one() == 1
    with pytest.raises(cu.CompileError):
        m.bad()


def test_redefinition_is_followed_and_recompiles_only_what_changed(compiles):
    m = cu.module(f"{ONE} (defkernel two (int ()) (return (* 2 (one))))")
    two = m.two
    assert two() == 2
    stale = weakref.ref(two.routine())
    m.define("(defkernel unrelated (void ()))")
    assert two() == 2 and compiles == ["two"]
    m.define("(defkernel one (int ()) (return 21))")
    assert two() == 42
    gc.collect()
    assert stale() is None


def test_a_failed_definition_changes_nothing():
    m = cu.module(ONE)
    with pytest.raises(cu.CompileError):
        m.define("(defkernel one (int ()) (return 2)) (defkernel broken")
    assert m.one() == pickle.loads(pickle.dumps(m)).one() == 1


def test_each_python_module_has_its_own_definitions():
    script = """
cu.defkernel_symbol_macro(f"(defkernel-symbol-macro value {value})")
cu.defkernelmacro("(defkernelmacro twice (x) `(+ ,x ,x))")
variables = cu.defglobal("(defglobal offset 0)")
pair = cu.defstruct("(defstruct pair (a int8) (b double))")
kernel = cu.defkernel("(defkernel get (int ()) (return (+ offset (twice value))))")
expansion = cu.expand_macro_1("(twice y)")
"""
    first, second = {"cu": cu, "value": 1}, {"cu": cu, "value": 2}
    exec(script, first)
    exec(script, second)
    first["variables"]["offset"] = 100
    assert (first["kernel"](), second["kernel"]()) == (102, 4)
    assert first["expansion"] == "(+ y y)" and first["pair"].itemsize == 16


@cu.defkernelmacro
def times_ten(form):
    return ["*", 10, form]


def test_a_python_function_is_a_macro():
    kernel = cu.defkernel("(defkernel tenfold (int ((n int))) (return (times-ten n)))")
    assert kernel(4) == 40 and cu.expand_macro("(times-ten x)") == "(* 10 x)"


def test_a_kernel_defined_on_standard_input_runs():
    script = f"import clcuda.api as cu\nprint(cu.defkernel({ONE!r})())"
    run = subprocess.run([sys.executable, "-"], input=script, capture_output=True, text=True)
    assert run.stdout == "1\n", run.stderr


def test_inline_text_is_placed_in_its_python_file():
    block = cu.module("""
      (defkernel f (int ())
        (return missing))""")
    line = cu.module("(defkernel f (int ()) (return absent))")
    with open(__file__) as file:
        lines = file.read().split("\n")
    for module, word in ((block, "missing"), (line, "absent")):
        with pytest.raises(cu.CompileError) as caught:
            module.f()
        assert caught.value.filename == __file__
        assert lines[caught.value.line - 1][caught.value.column - 1 :].startswith(word)


def test_files_with_a_bom_crlf_and_upper_case_load(tmp_path):
    path = tmp_path / "one.lisp"
    path.write_bytes(f"\ufeff; café\r\n(defun host ())\r\n\t{ONE.upper()}\r\n".encode())
    assert cu.load(path, skip_host_forms=True).one() == 1
    for encoding in ("latin-1", "utf-16", "utf-32"):
        path.write_bytes(f"; café\r{ONE}\r".encode(encoding))
        assert cu.load(path).one() == 1


MACROS = """(in-package :mine) (defparameter *scale* 10) (defun main () 1)
(defmacro define-my-kernel (name n) `(defkernel ,name (int ()) (return (scaled ,n))))"""
SCALED = "(defkernelmacro scaled (n) (* n *scale*)) (defun main () 2)"
MINE = "(define-my-kernel two 2)\n(define-my-kernel three 3)"


@pytest.fixture
def files(tmp_path):
    def files(*texts):
        paths = [tmp_path / f"{'abc'[n]}.lisp" for n in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return paths

    return files


def test_several_files_make_one_module(files):
    m = cu.load(files(MACROS, SCALED, MINE), skip_host_forms=True)
    m.define(ONE)
    assert (m.two(), pickle.loads(pickle.dumps(m)).three()) == (20, 30)
    assert cu.load(files("(defkernel k (int ()) (return (one)))", ONE, ONE)).k() == 1
    with pytest.raises(ValueError, match="at least one file"):
        cu.load([])


def test_a_name_that_two_files_define_differently_is_refused(files):
    with pytest.raises(cu.CompileError, match=r"b\.lisp:1:1: one is also .*a\.lisp:1:1"):
        cu.load(files(ONE, "(defkernel one (int ()) (return 2))"))
    for definer in ("defparameter", "defvar"):
        m = cu.load(files(MACROS, f"({definer} *scale* 5) {SCALED}", MINE), skip_host_forms=True)
        with pytest.raises(cu.CompileError, match=r"\*scale\* is also defined, differently"):
            m.two()


def test_skipped_forms_that_may_define_kernels_are_named(files):
    named = r"\(define-my-kernel \.\.\.\) at .*a\.lisp:1:1, \(define-my-kernel .*a\.lisp:2:1"
    with pytest.raises(cu.CompileError, match=named):
        cu.load(files(MINE), skip_host_forms=True)
    with pytest.raises(cu.CompileError, match=named):
        cu.load(files(MINE, MACROS), skip_host_forms=True)
    with pytest.warns(UserWarning, match=named):
        assert cu.load(files(MINE + ONE), skip_host_forms=True).kernels == ("one",)
    for hidden in (f"(when *gpu* {ONE})", f"(defun make () {ONE}) (make)"):
        with pytest.raises(cu.CompileError, match="may define kernels, but were skipped"):
            cu.load(files(hidden), skip_host_forms=True)
    usual = '(defclass a () ()) (cffi:defcfun "sin" :double) (define-condition e (error) ())'
    assert cu.load(files(usual), skip_host_forms=True).kernels == ()


def test_a_write_to_a_field_of_a_global_that_was_read_is_refused():
    m = cu.module(COUNTER)
    with pytest.raises(ValueError, match="read-only"):
        m.globals["origin"]["x"] = 5
    changed = m.globals["origin"].copy()
    changed["x"] = 5
    m.globals["origin"] = changed
    assert m.globals["origin"].item() == (5, 2, 3)


def test_all_kernels_and_python_see_one_copy_of_a_global(device):
    m = cu.module(COUNTER)
    m.advance()
    m.globals["step"] = 5
    m.advance()
    assert m.peek() == m.globals["*count*"] == 22
    assert m.globals["origin"].item() == (1, 2, 3)


def test_a_global_keeps_its_value_until_it_is_redefined():
    m = cu.module(COUNTER)
    m.globals["*count*"] = 7
    m.define(ONE)
    assert m.peek() == 7
    m.define("(defglobal *count* 3)")
    assert m.peek() == 3
    with pytest.raises(TypeError, match=r"global step.*integer"):
        m.globals["step"] = 1.5
    with pytest.raises(KeyError, match=r"steps.*origin"):
        m.globals["steps"] = 1


def test_a_linked_kernel_uses_its_own_module_s_globals():
    library, user = cu.module(COUNTER), cu.module("(defkernel ask (int ()) (return (theirs)))")
    user._add(Link("theirs", library, "peek"))
    library.globals["*count*"] = 77
    assert user.ask() == pickle.loads(pickle.dumps(user.ask))() == 77


def test_a_pickle_carries_macros_and_globals_to_another_process():
    m = cu.module(COUNTER)
    m.globals["step"] = 4
    script = "import pickle, sys; a, p = pickle.load(sys.stdin.buffer); a(); print(p())"
    data = pickle.dumps((m.advance, m.peek))
    run = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert run.stdout.strip() == b"18", run.stderr


def test_loads_of_one_pickle_share_code_and_nothing_else(compiles):
    m = cu.module(COUNTER)
    m.globals["origin"] = (4, 5, 6)
    data = pickle.dumps(m)
    first, second, third = (pickle.loads(data) for _ in range(3))
    first.globals["*count*"] = 1
    assert (first.peek(), second.peek(), third.peek()) == (1, 10, 10)
    assert compiles == ["peek"]
    first.define("(defkernel peek (int ()) (return (- *count*)))")
    assert (first.peek(), second.peek(), pickle.loads(data).peek()) == (-1, 10, 10)
    assert first.globals["origin"].item() == (4, 5, 6)


def test_a_pickle_does_not_grow_with_redefinitions():
    m = cu.module(ONE)
    before = len(pickle.dumps(m))
    for _ in range(50):
        m.define(ONE)
    assert len(pickle.dumps(m)) < 2 * before


def test_a_pickle_of_another_format_is_refused():
    load, (*maker, version), _ = cu.module(ONE).__reduce__()
    with pytest.raises(ValueError, match=f"format {version + 1}"):
        load(*maker, version + 1)


def test_struct_dtypes_have_cuda_s_layout():
    m = cu.module("(defstruct hit-record (tag uint8) (at float4) (distance double))")
    dtype = m.dtype("hit_record")
    assert [dtype.fields[name][1] for name in dtype.names] == [0, 16, 32]
    assert dtype.itemsize == 48 and m.dtype("half") == np.float16
