"""The `clcuda` command."""

import pytest
from llvmlite import binding

import clcuda.api as cu
from clcuda.tools import demo
from clcuda.tools.cli import main
from tests.support.nvrtc import compile_silently, require_nvrtc

SOURCE = """
(defun host-side () 1)
(defkernelmacro twice (x) `(+ ,x ,x))
(defkernel helper (float ((x float))) (return (twice x)))
(defkernel first (void ((x float*))) (set (aref x thread-idx-x) (helper 2.0)))
(defkernel second (void ((x (array float 1)))) (pfor ((i (length x))) (set (aref x i) 1.0)))
"""


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "kernels.lisp"
    file.write_text(SOURCE)
    return file


@pytest.fixture
def compile_(path, capsys):
    def run(*arguments):
        status = main(["compile", str(path), "--skip-host-forms", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def test_expanded_code_runs_without_its_macros(compile_):
    _, text, _ = compile_("--emit", "expanded")
    assert cu.module(text).helper(4.0) == 8


def test_several_lisp_files_are_one_module(path, tmp_path, capsys):
    more = tmp_path / "more.lisp"
    more.write_text("(defkernel fourfold (float ((x float))) (return (twice (helper x))))")
    command = ["compile", str(path), str(more), "--skip-host-forms", "--emit", "expanded"]
    assert main(command) == 0
    assert cu.module(capsys.readouterr().out).fourfold(2.0) == 8
    assert main([*command, "-o", str(more)]) == 1
    assert main(["compile", str(path), str(tmp_path / "other.py")]) == 1
    errors = capsys.readouterr().err
    assert "would replace the source" in errors and "must be the only file" in errors


def test_cuda_ptx_and_cubin(compile_, tmp_path):
    require_nvrtc()
    compile_silently(compile_("--kernel", "second")[1], "sm_80")
    text = compile_("--emit", "ptx", "--arch", "sm_90")[1]
    assert text.count(".target sm_90") == 2
    assert compile_("--emit", "cubin", "--kernel", "first", "-o", tmp_path / "k.cubin")[0] == 0
    assert (tmp_path / "k.cubin").read_bytes().startswith(b"\x7fELF")


def test_llvm_is_valid(compile_):
    _, text, _ = compile_("--emit", "llvm", "--kernel", "first", "--block", "16,16")
    binding.parse_assembly(text).verify()
    assert "define" in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--kernel", "third"], "no kernel is named third"),
        (["--emit", "cubin"], "--kernel"),
        (["--emit", "ptx", "--arch", "hopper"], "sm_90"),
        (["--emit", "llvm", "--block", "2048"], "1024"),
    ],
)
def test_bad_options_get_a_message(compile_, arguments, words):
    status, out, err = compile_(*arguments)
    assert (status, out) == (1, "") and words in err


def test_the_source_is_never_overwritten(compile_, path):
    assert compile_("-o", path)[0] == 1
    assert path.read_text() == SOURCE


def test_bad_files_get_a_message(compile_, path, tmp_path):
    path.write_text("(defkernel f (void ())\n  (set x 1))")
    status, _, err = compile_("-o", tmp_path / "out.cu")
    assert status == 1 and err.startswith(f"{path}:2:8:") and "^" in err
    assert not (tmp_path / "out.cu").exists()
    path.unlink()
    assert compile_() == (1, "", f"clcuda compile: {path}: No such file or directory\n")


def test_info_lists_the_gpu(standin, capsys):
    assert main(["info"]) == 0
    rows = {line[:16].strip(): line[16:] for line in capsys.readouterr().out.splitlines()}
    assert "sm_" in rows["cuda:0"] and "LLVM" in rows["cpu"] and "NVRTC" in rows["CUDA compiler"]


def test_the_demo_checks_its_results(capsys, monkeypatch):
    assert main(["demo"]) == 0
    assert capsys.readouterr().out.count("matches NumPy") == 3
    monkeypatch.setattr(demo, "_mandelbrot", lambda step: 0)
    assert main(["demo"]) == 1
    assert "WRONG" in capsys.readouterr().out
