"""`clcuda compile --explain` says whether a loop over tiles runs as tiles."""

import pytest

from clcuda.tools.cli import main

KERNEL = """
  (defkernel rows (void ((x (array float 2)) (y (array float 1))))
    (pfor ((i (tiles (length x)))) {}))"""


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("(set (aref y i) (np.sum (aref x i) :axis 1))", "and its derivatives run as tiles"),
        ("(set (aref y i) (np.prod (aref x i) :axis 1))", "derivative as plain loops, since it"),
        ('(printf "%d" (.start i))', "the tiles run as plain loops, since it prints"),
    ],
)
def test_notes(tmp_path, capsys, body, note):
    (source := tmp_path / "rows.lisp").write_text(KERNEL.format(body))
    assert main(["compile", str(source), "--explain"]) == 0
    assert note in capsys.readouterr().out
