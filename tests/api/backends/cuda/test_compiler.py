"""CUDA C to PTX and cubins."""

import shutil

import pytest

import clcuda.api as cu
from clcuda.api.backends.cuda import compiler, toolchains
from tests.support.nvrtc import require_nvrtc

SOURCE = 'extern "C" __global__ void put(int *x) { *x = VALUE; }'


@pytest.fixture(autouse=True)
def compilations(monkeypatch, tmp_path):
    require_nvrtc()
    monkeypatch.setenv("CLCUDA_CACHE_DIR", str(tmp_path / "cache"))
    tool, seen = toolchains.find(), []
    original = tool.compile
    monkeypatch.setattr(tool, "compile", lambda *given: seen.append(given) or original(*given))
    return seen


def test_the_cache_is_keyed_by_source_options_target_and_compiler(compilations, monkeypatch):
    def compile_all():
        assert "4242" in compiler.ptx(SOURCE, "sm_90", ["-DVALUE=4242"])
        assert "4343" in compiler.ptx(SOURCE, "sm_90", ["-DVALUE=4343"])
        assert ".target sm_80" in compiler.ptx(SOURCE, "sm_80", ["-DVALUE=4242"])
        assert "4444" in compiler.ptx(SOURCE.replace("VALUE", "4444"), "sm_90", ["-DVALUE=4242"])
        assert compiler.cubin(SOURCE, "sm_90", ["-DVALUE=4242"]).startswith(b"\x7fELF")

    compile_all()
    compile_all()
    assert len(compilations) == 5
    monkeypatch.setattr(toolchains.find(), "version", (99, 0))
    compiler.ptx(SOURCE, "sm_90", ["-DVALUE=4242"])
    assert len(compilations) == 6


def test_a_change_to_a_users_header_is_seen(tmp_path):
    for value in ("4242", "4343"):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        assert value in compiler.ptx(f"#include <value.h>\n{SOURCE}", "sm_90", [f"-I{tmp_path}"])


def test_only_a_gpu_newer_than_the_compiler_gets_ptx():
    assert compiler.image(SOURCE, "sm_90", ["-DVALUE=1"]).startswith(b"\x7fELF")
    assert b".entry put" in compiler.image(SOURCE, "sm_990", ["-DVALUE=1"])


def test_faults_are_named(monkeypatch):
    with pytest.raises(cu.CompileError, match='"VALUE" is undefined'):
        compiler.cubin(SOURCE, "sm_90")
    with pytest.raises(cu.CompileError, match="--bogus"):
        compiler.cubin(SOURCE, "sm_90", ["--bogus"])
    with pytest.raises(ValueError, match='like "sm_90"'):
        compiler.cubin(SOURCE, "90")
    with pytest.raises(ValueError, match="it knows sm_"):
        compiler.cubin(SOURCE, "sm_11")
    monkeypatch.setattr(toolchains, "find", lambda: None)
    with pytest.raises(cu.CudaError, match="no CUDA compiler"):
        compiler.cubin(SOURCE, "sm_90")


def test_nvcc_is_the_fallback(monkeypatch, tmp_path):
    def missing(self):
        raise ImportError

    script = tmp_path / "bin" / "nvcc"
    script.parent.mkdir()
    script.write_text(
        '#!/bin/sh\ncase "$1" in --version) echo V13.1.2;; --list-gpu-code) echo sm_90;;\n'
        '*) echo "$1 $2 $3" > "$5"; cat "$6" >> "$5";; esac\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(toolchains.Nvrtc, "__init__", missing)
    monkeypatch.setattr(toolchains, "find", toolchains.find.__wrapped__)
    assert str(compiler.toolchain()) == "nvcc 13.1.2"
    assert compiler.ptx(SOURCE, "sm_90", ["-DVALUE=1"]) == f"--ptx -arch=sm_90 -DVALUE=1\n{SOURCE}"
    if real := shutil.which("nvcc"):
        cubin = toolchains.Nvcc(real).compile(SOURCE, "cubin", "sm_90", ["-DVALUE=1"])
        assert cubin.startswith(b"\x7fELF")


def test_the_crt_headers_are_found_in_a_toolkit_when_no_wheel_has_them(tmp_path, monkeypatch):
    pathfinder = pytest.importorskip("cuda.pathfinder")
    wheel, toolkit = tmp_path / "wheel", tmp_path.resolve() / "toolkit"
    for file in ("bin/nvcc", "include/crt/host_defines.h"):
        (toolkit / file).parent.mkdir(parents=True)
        (toolkit / file).touch(0o755)
    monkeypatch.setattr(pathfinder, "find_nvidia_header_directory", lambda part: str(wheel))
    monkeypatch.setenv("CUDA_HOME", str(toolkit))
    with monkeypatch.context() as without_wheels:
        without_wheels.setattr("sys.path", [])
        found = toolchains.header_folders.__wrapped__("cublas")
    assert found == [str(wheel), str(toolkit / "include")]
