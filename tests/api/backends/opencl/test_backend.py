"""Finding, listing and printing for OpenCL devices, with and without pyopencl."""

import sys

import pytest

import clcuda.api as cu
from clcuda.api.backends.opencl.backend import BACKEND
from clcuda.tools.cli import main


@pytest.fixture
def no_pyopencl(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)


def test_a_missing_package_names_the_extra(no_pyopencl):
    with pytest.raises(ValueError, match=r"no device opencl:0.*\[opencl\]"):
        BACKEND.open("0")
    assert BACKEND.count() == 0
    ((label, text),) = BACKEND.describe()
    assert label == "OpenCL" and "[opencl]" in text


@pytest.mark.parametrize("name", ["opencl:", "opencl:-1", "opencl:01", "opencl:gpu"])
def test_a_malformed_name_lists_the_right_ones(name):
    with pytest.raises(ValueError, match='"opencl:N"'), cu.device(name):
        pass


def test_the_source_is_printed_with_no_driver(no_pyopencl, tmp_path, capsys):
    (path := tmp_path / "k.lisp").write_text("""
        (defkernel total (float ((x (array float 1))))
          (return (preduce + ((i (length x))) (aref x i))))""")
    assert main(["compile", str(path), "--emit", "opencl"]) == 0
    text = capsys.readouterr().out
    assert text.count("__kernel void") == text.count("#if LAUNCH == ") > 1


@pytest.mark.opencl
def test_devices_are_numbered_and_listed(capsys):
    with cu.device("opencl") as first, cu.device("opencl:0") as same:
        assert first is same and first.name == "opencl:0"
    count = BACKEND.count()
    with pytest.raises(ValueError, match=f"offer {count} device"), cu.device(f"opencl:{count}"):
        pass
    main(["info"])
    (row,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("opencl:0"))
    assert "recursion" in row
