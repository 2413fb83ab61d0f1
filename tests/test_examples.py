"""Runs every file of examples/ at a small size. Each checks its own result."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"

# The sizes leave a last block part-full.
ON_EVERY_DEVICE = {
    "vector_add.py": "--size 1000",
    "kernel_globals.py": "--size 1000",
    "diffusion.py": "--size 45 --steps 25",
    "nbody.py": "--size 150 --steps 3",
    "sph.py": "--size 72 --steps 60",
    "tiles.py": "--size 45",
}
ON_THE_CPU = {
    "graph_pipeline.py": "",
    "inverse_diffusion.py": "--size 24 --steps 5 --iterations 20",
    "material_points.py": "--size 8 --steps 3",
}


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run_example(name):
        """What it prints. If it takes `--picture`, it must also draw one."""
        path = EXAMPLES / name
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *(ON_EVERY_DEVICE | ON_THE_CPU)[name].split()])
        image = pytest.importorskip("matplotlib.image") if "--picture" in path.read_text() else None
        runpy.run_path(str(path), run_name="__main__")
        printed = capsys.readouterr()
        if image:
            assert len(np.unique(image.imread(tmp_path / f"{path.stem}.png"))) > 20
            assert name in ON_THE_CPU or "100%" in printed.err, "no progress was shown"
        return printed.out

    return run_example


def test_every_example_is_listed():
    assert {path.name for path in EXAMPLES.glob("*.py")} == {
        *ON_EVERY_DEVICE,
        *ON_THE_CPU,
        "transformer.py",
    }


def test_the_transformer_learns(monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["transformer.py", "--length=12", "--backend=aot_eager"])
    runpy.run_path(str(EXAMPLES / "transformer.py"), run_name="__main__")
    assert "it repeats" in capsys.readouterr().out


@pytest.mark.parametrize("name", ON_EVERY_DEVICE)
def test_it_agrees_with_numpy(device, run, name):
    assert f"on {cu.current_device().name} agree with NumPy" in run(name)


@pytest.mark.parametrize("name", ON_EVERY_DEVICE)
def test_it_has_no_race(run, name):
    with cu.device("check"):
        assert "on check agree with NumPy" in run(name)


@pytest.mark.parametrize("host", ["cpu", "check"])
@pytest.mark.parametrize("name", ON_THE_CPU)
def test_it_runs(run, name, host):
    with cu.device(host):
        assert run(name)
