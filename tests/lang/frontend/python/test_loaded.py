"""The code that is compiled is the code that Python loaded."""

import importlib.util
import sys

import pytest

import clcuda.api as cu

FACTORY = """
import math
import clcuda.api as cu

def make(n):
    @cu.defkernel
    def value() -> float:
        {}
        return math.sqrt(total) + n
    return value
"""


@pytest.fixture
def edited(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def load(before, after):
        (path := tmp_path / "factory.py").write_text(before)
        spec = importlib.util.spec_from_file_location("factory", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        assert module.make(0)() == 2
        path.write_text(after)
        return module

    return load


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("total = 4.0", "total = 16.0"),
        ("total = 4.0", "total = 4"),
        ("total = 4.0", "total = ("),
        ("total: float = 4.0", "total: cu.float16 = 4.0"),
    ],
)
def test_an_edited_kernel_is_refused(edited, before, after):
    module = edited(FACTORY.format(before), FACTORY.format(after))
    with pytest.raises(cu.CompileError, match="has changed since Python loaded value"):
        module.make(1)


def test_an_edit_elsewhere_does_no_harm(edited):
    text = FACTORY.format("total = 4.0")
    other = FACTORY.format("total = 9.0").replace("make", "other")
    assert edited(text, other + text).make(1)() == 3
