"""The committed numbers are those that the scripts derive."""

from importlib.resources import files

import pytest

from scripts import maths_constants, xorwow_jumps

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("script", "name"),
    [(maths_constants, "maths-constants.lisp"), (xorwow_jumps, "random-jumps.lisp")],
)
def test_file_is_current(script, name):
    assert (files("clcuda.lang") / "prelude" / name).read_text() == script.text()
