"""What editors and mypy make of kernels, from the stub that is generated for them."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.resources import files

import pytest

import clcuda.api as cu
from clcuda.lang.frontend.python import numba_names
from clcuda.lang.frontend.python.resolution import lisp_name
from clcuda.lang.frontend.typecheck.names import is_built_in
from scripts import editor_stub
from tests.test_docs import ROOT, blocks

STUB = (files("clcuda.api") / "kernel_builtins.pyi").read_text(encoding="utf-8")
LAYERS = ("driver_api", "lang", "api", "cudax", "tools")
KERNELS = """\
import math
import numpy as np
import clcuda.api as cu

@cu.defstruct
class Body:
    at: cu.float3
    mass: cu.float32

@cu.defkernel(block_dim=32)
def right(bodies: cu.Array[Body, 1], x: cu.Array[np.float64, 2], p: cu.Pointer[cu.int32]):
    i = cu.block_idx_x * cu.block_dim_x + cu.thread_idx_x
    count: cu.int32 = 0
    count += cu.popc(cu.ballot(i % cu.warp_size == 0))
    bodies[i] = Body(mass=cu.warp_sum(cu.rsqrt(x[i, 0])), at=cu.float3(1, 2, math.pi))
    cu.syncthreads()
    cu.atomic_add(p[0], count)

right(np.zeros(32, Body), np.ones((32, 1)), np.zeros(1, cu.int32), grid_dim=1)
plain = right.__wrapped__
"""
MISTAKES = """\
import clcuda.api as cu

def wrong(x: cu.Array[cu.float32, 1]):
    x[cu.thread_idx_q] = 0
    cu.syncthreads(1)
    cu.atomic_add(x[0])
    cu.popc(1.5)
"""


def declared():
    names = {node.name for node in ast.parse(STUB).body if isinstance(node, ast.FunctionDef)}
    return names | set(re.findall(r"^ *([a-zA-Z]\w*): (?!Literal)", STUB, re.MULTILINE))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder that holds the contents of the wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, folder / layer, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=folder, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_stub_is_current():
    assert editor_stub.text() == STUB, "run python -m scripts.editor_stub > api/kernel_builtins.pyi"


def test_each_name_in_the_stub_is_one_that_a_kernel_can_use():
    unknown = {name for name in declared() - set(cu.__all__) if not is_built_in(lisp_name(name))}
    only_in_python = {"shared_array", "local_array", *numba_names.NAMES}
    assert unknown == only_in_python


def test_the_stub_has_each_function_that_the_language_s_page_lists():
    page = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")
    tables = page[page.index("## Operators and functions") : page.index("## Parallel loops")]
    listed = " ".join(re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE))
    words = re.findall(r"(?<![\w-])[a-z_][\w-]*", listed)
    names = {word.replace("-", "_") for word in words if is_built_in(word)} - {"and"}
    assert len(names) > 100
    assert names - declared() == set()


def test_mypy_accepts_right_kernels_and_finds_wrong_ones(installed, tmp_path, monkeypatch):
    assert (installed / "clcuda/api/kernel_builtins.pyi").read_text(encoding="utf-8") == STUB
    programs = {"kernels": KERNELS, "mistakes": MISTAKES}
    for page in ("README.md", "docs/tutorial.md", "docs/python.md"):
        code = [code for _, code in blocks(ROOT / page, "python")]
        programs[f"{(ROOT / page).stem}_md"] = "\n".join(code)
    for name, text in programs.items():
        (tmp_path / f"{name}.py").write_text(text, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(installed))
    command = [sys.executable, "-m", "mypy", "--check-untyped-defs", "--warn-unused-ignores", "."]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    errors = re.findall(r"^(\S+?:\d+): error", report.stdout, re.MULTILINE)
    assert errors == [f"mistakes.py:{line}" for line in (4, 5, 6, 7)], report.stdout + report.stderr
