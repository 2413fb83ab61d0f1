"""Runs every program of examples/gallery at a small size. Each checks a physical quantity.

The first line of a program's docstring that says "A quick run:" gives the options for that size.
"""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.opengl import new_context
from tests.support.slow_devices import not_on_the_stand_in

ROOT = Path(__file__).parents[1]
GALLERY = ROOT / "examples" / "gallery"
PROGRAMS = sorted(path.stem for path in GALLERY.glob("*.py") if "common" not in path.stem)
WITH_MESHES = ["cloth", "path_tracer", "shape_fitting"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in WITH_MESHES])
def test_it_checks_itself_and_draws(device, name, monkeypatch, tmp_path, capsys):
    run_small(name, monkeypatch, tmp_path, capsys)


@pytest.mark.slow
@not_on_the_stand_in
@pytest.mark.parametrize("name", WITH_MESHES)
def test_one_with_meshes_checks_itself_and_draws(device, name, monkeypatch, tmp_path, capsys):
    run_small(name, monkeypatch, tmp_path, capsys)


def run_small(name, monkeypatch, tmp_path, capsys):
    image = pytest.importorskip("PIL.Image")
    path, picture, chosen = GALLERY / f"{name}.py", tmp_path / "picture.png", cu.current_device()
    small = re.search(r"A quick run: (.*)", path.read_text("utf-8"))[1].split()
    pytest.importorskip("matplotlib")
    if "import moderngl" in path.read_text("utf-8"):
        new_context().release()  # which skips if there is no OpenGL
    monkeypatch.syspath_prepend(GALLERY)
    arguments = [name, *small, "--device", chosen.name, "--picture", str(picture)]
    monkeypatch.setattr(sys, "argv", arguments)
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr()
    assert f"Checked on {chosen.name}." in printed.out
    assert "100%" in printed.err, "no progress was shown"
    with image.open(picture) as drawn:
        drawn.seek(getattr(drawn, "n_frames", 1) - 1)
        assert len(np.unique(drawn.convert("RGB"))) > 20


@pytest.mark.parametrize("name", PROGRAMS)
def test_its_picture_is_in_the_docs_and_small(name):
    (picture,) = (ROOT / "docs" / "gallery").glob(f"{name}.*")
    assert picture.stat().st_size < 200_000
    for page in ("README.md", "docs/gallery.md"):
        assert f"gallery/{picture.name})" in (ROOT / page).read_text("utf-8")
