"""MkDocs hooks that lay the site out as the repository is, so that a page's links work in both.

The README is the home page. A source file or a folder that a page links to gets a page of its own.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
_LINK = re.compile(r"(?<=\]\()[^):#\s]+(?=[#)])")
_SERVED_AS_IS = {".md", ".svg", ".png", ".jpg", ".gif", ".webp"}


def _linked(page: Path) -> list[Path]:
    names = _LINK.findall(page.read_text(encoding="utf-8"))
    return [path for name in names if (path := (page.parent / name).resolve()).exists()]


def _pages() -> list[Path]:
    """All pages, in the order of the README's last link to each, which is in its table of them."""
    order = {path: at for at, path in enumerate(_linked(ROOT / "README.md"))}
    docs = sorted(ROOT.glob("docs/**/*.md"), key=lambda page: (order.get(page, 10**6), page))
    return [ROOT / "README.md", *docs, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]


def _name(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file())


def _listing(path: Path) -> str:
    """The page that stands for a folder or a source file."""
    if path.is_dir():
        body = "\n".join(
            f"- [`{entry.name}`]({path.name}/{entry.name})" for entry in _entries(path)
        )
    else:
        body = f"``````{path.suffix[1:]}\n{path.read_text('utf-8', 'replace')}\n``````"
    return f"# {_name(path)}\n\n{body}\n"


def on_config(config: Any) -> None:
    config.nav = [_name(page) for page in _pages()]


def on_files(files: Files, config: Any) -> Files:
    made = [file for file in files if file.src_dir != config.docs_dir]  # the theme's
    pages = _pages()
    linked = {path for page in pages for path in _linked(page)}
    linked |= {entry for path in linked if path.is_dir() for entry in _entries(path)}
    for path in sorted({*pages, *linked}):
        inclusion = InclusionLevel.INCLUDED if path in pages else InclusionLevel.NOT_IN_NAV
        if path.suffix in _SERVED_AS_IS:
            file = File(_name(path), str(ROOT), config.site_dir, False, inclusion=inclusion)
        else:
            name = f"{_name(path)}.md"
            file = File.generated(config, name, content=_listing(path), inclusion=inclusion)
        made.append(file)
    return Files(made)


def on_page_markdown(markdown: str, page: Any, **_: object) -> str:
    folder = (ROOT / page.file.src_uri).parent

    def to_listing(link: re.Match[str]) -> str:
        path = (folder / link[0]).resolve()
        if path.suffix in _SERVED_AS_IS or not path.exists():
            return link[0]
        return link[0].rstrip("/") + ".md"

    return _LINK.sub(to_listing, markdown).replace("```python no-run", "```python")
