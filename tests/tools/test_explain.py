"""`clcuda compile --explain` names the lines that cost speed, and no others."""

import re

import pytest

from clcuda.tools.cli import main

SOURCE = """(defkernel k (void ((a float*) (picks int*) (n int)))
  (let ((i thread-idx-x))
    (when (> n 0)
      (set (aref a i) 0.0))
    (when (> (aref picks i) 0)
      (set (aref a (aref picks i))
           (exp (aref a n))))))
"""


def test_gathers_and_divergent_branches_are_given_by_line(tmp_path, capsys):
    (path := tmp_path / "k.lisp").write_text(SOURCE)
    assert main(["compile", str(path), "--explain"]) == 0
    notes = dict(re.findall(r"\.lisp:(\d+):\d+: (.*)", capsys.readouterr().out))
    assert sorted(notes) == ["5", "6"]
    assert "diverges" in notes["5"] and "gather" in notes["6"]


PYTHON = """import clcuda.api as cu
print("imported")
@cu.defkernel
def twice(x: float) -> float:
    return 2 * x
@cu.defkernel(parallelize=True)
def two_loops(x: cu.Array[cu.float64, 1]):
    for i in range(len(x) - 1):
        x[i + 1] += x[i]
    for i in range(len(x)):
        x[i] = twice(x[i])
if __name__ == "__main__":
    raise SystemExit(3)
"""


def test_a_python_file_is_explained_at_its_own_lines(tmp_path, capsys):
    pytest.importorskip("islpy")
    (path := tmp_path / "k.py").write_text(PYTHON)
    assert main(["compile", str(path), "--explain"]) == 0
    out = capsys.readouterr().out
    assert re.findall(r"(?m)^(\S+):$", out) == ["two-loops"] and "imported" not in out
    loops = re.findall(r"\.py:(\d+):\d+: this loop (\w+ \w+)", out)
    assert loops == [("8", "stays serial"), ("10", "runs in")]


def test_a_python_file_that_fails_is_the_users_fault(tmp_path, capsys):
    (path := tmp_path / "k.py").write_text("missing")
    assert main(["compile", str(path)]) == 1
    assert "NameError" in capsys.readouterr().err
    assert main(["export", str(path), "-o", str(tmp_path / "out")]) == 1
    assert "NameError" in capsys.readouterr().err


NEST = """
import clcuda.api as cu

@cu.defkernel
def sums(x: cu.Array[cu.float32, 2], y: cu.Array[cu.float32, 2]):
    for i in cu.prange(len(x)):
        for j in range(x.shape[1]):
            y[i, j] = 2 * x[i, j]
        for k in range(1, x.shape[1]):
            y[i, k] += y[i, k - 1]
"""


def test_the_choice_of_lanes_is_explained_for_the_sizes_given(tmp_path, capsys):
    (path := tmp_path / "nest.py").write_text(NEST)
    assert main(["compile", str(path), "--explain"]) == 0
    large = capsys.readouterr().out
    assert "nest.py:6:5: estimated cycles for one core" in large
    assert "nest.py:7:9: the loop over j runs on" in large
    assert "k cannot run on lanes: two passes may use one element of y" in large
    assert main(["compile", str(path), "--explain", "--like", "9000x2 9000x2"]) == 0
    assert "nest.py:6:5: the loop over i runs on" in capsys.readouterr().out
