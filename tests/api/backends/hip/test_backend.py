"""What works, and what is said, on a machine without ROCm."""

import pytest

from clcuda.driver_api import rocm
from clcuda.tools.cli import main


def test_the_source_is_shown_and_recursion_is_refused_at_its_line(tmp_path, capsys):
    (path := tmp_path / "some.lisp").write_text("""
        (defkernel vote (void ((x uint*))) (set (aref x 0) (ballot (> (aref x 1) 0))))
        (defkernel depth (int ((n int)))
          (return (if (> n 0) (+ 1 (depth (- n 1))) 0)))
        (defkernel deep (void ((x int*))) (set (aref x 0) (depth (aref x 1))))""")
    assert main(["compile", str(path), "--emit", "hip", "--kernel", "vote"]) == 0
    text = capsys.readouterr().out
    assert "__ballot(" in text and "_sync" not in text and "asm" not in text
    assert main(["compile", str(path), "--emit", "hip", "--kernel", "deep"]) == 1
    error = capsys.readouterr().err
    assert "HIP has no recursion" in error and "some.lisp:4" in error


@pytest.mark.skipif("sys.platform != 'linux'", reason="ROCm is looked for on Linux only")
def test_pytorchs_copy_comes_first_and_an_old_rocm_is_passed_over(tmp_path, monkeypatch):
    def install(*parts):
        (path := tmp_path.resolve().joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return str(path)

    monkeypatch.setattr(rocm, "loaded", lambda name: None)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "old"))
    monkeypatch.setenv("HIP_PATH", str(tmp_path / "new"))
    install("old", "lib", "libamdhip64.so.5")
    assert install("new", "lib", "libamdhip64.so.7") == rocm.find("amdhip64")
    install("site", "torch", "__init__.py")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert install("site", "torch", "lib", "libamdhip64.so") == rocm.find("amdhip64")
    with pytest.raises(OSError, match="set ROCM_PATH"):
        rocm.find("absent")
