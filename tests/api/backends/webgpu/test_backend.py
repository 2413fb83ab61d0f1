"""Finding, listing and printing for WebGPU devices, with and without wgpu."""

import sys

import pytest

import clcuda.api as cu
from clcuda.api.backends.webgpu import backend
from clcuda.tools.cli import main


@pytest.fixture
def no_wgpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    monkeypatch.setattr(backend, "_adapters", backend._adapters.__wrapped__)


def test_a_missing_package_names_the_extra(no_wgpu):
    with pytest.raises(ValueError, match=r"no device webgpu:0.*\[wgpu\]"):
        backend.BACKEND.open("0")
    assert backend.BACKEND.adapters() == []


def test_the_source_is_printed_with_no_driver(no_wgpu, tmp_path, capsys):
    (path := tmp_path / "k.lisp").write_text("""
        (defkernel total (float ((x (array float 1))))
          (return (preduce + ((i (length x))) (exp (aref x i)))))""")
    assert main(["compile", str(path), "--emit", "wgsl"]) == 0
    text = capsys.readouterr().out
    assert text.count("fn main(") == text.count("// 'total-") > 1
    assert "u64" not in text


def test_what_no_webgpu_device_has_is_refused_with_no_driver(no_wgpu, tmp_path, capsys):
    (path := tmp_path / "k.lisp").write_text("(defkernel k (void ())\n (threadfence))")
    assert main(["compile", str(path), "--emit", "wgsl"]) != 0
    assert "k.lisp:2:2: WebGPU has no fences" in capsys.readouterr().err


@pytest.mark.webgpu
def test_devices_are_numbered_and_listed(capsys, monkeypatch):
    with cu.device("webgpu") as first, cu.device("webgpu:0") as same:
        assert first is same and first.name == "webgpu:0"
    count = backend.BACKEND.count()
    with pytest.raises(ValueError, match=f"offer {count} device"), cu.device(f"webgpu:{count}"):
        pass
    assert not ("llvmpipe" in first.model and backend.BACKEND.adapters()[0].is_gpu)
    monkeypatch.setenv("CLCUDA_WEBGPU_FEATURES", "none")
    main(["info"])
    (row,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("webgpu:0"))
    assert "float64" in row and "recursion" in row
    monkeypatch.setenv("CLCUDA_WEBGPU_FEATURES", "f64")
    with pytest.raises(ValueError, match=r"'f64'; use none, or some of shader-f64"):
        backend.BACKEND.open("0")


@pytest.mark.webgpu
def test_the_demo_runs_with_no_optional_feature(basic, capsys, monkeypatch):
    monkeypatch.setattr("clcuda.tools.demo._REPEATS", 1)
    assert main(["demo"]) == 0
    assert capsys.readouterr().out.count("matches NumPy") == 3
