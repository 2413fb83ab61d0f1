"""Runs the Python of the README and of docs/, and checks that the pages lead somewhere.

A page's ```python blocks run in order, in one namespace, on the CPU device and in an empty folder.
A block fenced as ```python no-run need only parse.
"""

import ast
import re
import runpy
import textwrap
from pathlib import Path

import pytest

import clcuda.api as cu

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
_FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page, fence):
    """The blocks with this fence, each with the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    return [
        (text.count("\n", 0, found.start(3)), textwrap.dedent(found[3]))
        for found in _FENCE.finditer(text)
        if found[2].strip() == fence
    ]


def run_page(page, folder):
    """Run the page as a file, where decorators find their source, with the page's line numbers."""
    program = ""
    for above, code in blocks(page, "python"):
        program += "\n" * (above - program.count("\n")) + code
    script = folder / f"{page.stem}_md.py"
    script.write_text(program, encoding="utf-8")
    with cu.device("cpu"):
        runpy.run_path(str(script), run_name="__main__")


def prose(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each([page for page in PAGES if blocks(page, "python")])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        run_page(page, tmp_path)
    except ImportError as error:
        if "pip install" not in str(error):
            raise
        pytest.skip(str(error))


def test_a_wrong_example_fails_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 1\n```\n```python no-run\nx = 2\n```\n"
        "- So:\n  ```python\n  assert x == 2\n  ```\n"
    )
    with pytest.raises(AssertionError) as raised:
        run_page(page, tmp_path)
    assert raised.traceback[-1].lineno + 1 == 9


@each(PAGES)
def test_the_other_python_parses_and_no_fence_is_misspelt(page):
    for _, code in blocks(page, "python no-run"):
        ast.parse(code)
    fences = {found[2].strip() for found in _FENCE.finditer(page.read_text(encoding="utf-8"))}
    assert {f for f in fences if f.lower().startswith("py")} <= {"python", "python no-run"}


@each(PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_index_has_every_public_name_and_its_page():
    index = prose(ROOT / "docs" / "api.md").partition("## Index of `clcuda.api`")[2]
    listed = []
    for names, page in re.findall(r"^\| (`.*?) \|.*\]\(([\w.-]*)[#)]", index, re.MULTILINE):
        text = (ROOT / "docs" / (page or "api.md")).read_text(encoding="utf-8")
        row = re.findall(r"`(\w+)`", names)
        listed += row
        for name in row:  # a page may give a family of types as "int8 ... int64"
            family = re.sub(r"\d+$", r"\\d+", name)
            assert re.search(rf"\b{family}\b", text.partition("## Index of")[0]), (name, page)
    assert sorted(listed) == cu.__all__
