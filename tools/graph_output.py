"""Shows a graph report as a table or a chart, and saves it as CSV or JSON."""

from __future__ import annotations

import csv
import importlib.util
import json
import math
import os
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from clcuda.cudax.graph.csr import slices
from clcuda.cudax.graph.tables import Columns
from clcuda.tools import graph_drawing
from clcuda.tools.graph_reports import Report

_CHART_FORMATS = (".png", ".svg", ".pdf")
_WIDEST_CELL = 48
_MOST_BARS = 50
_EXACT_DIGITS = 15
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_TEXT = re.compile(
    rf"\s*[-+=@'\uff0b\uff0d\uff1d\uff20].*|[\t\r\n].*|\s*(true|false)\s*"
    rf"|(?=.*\d)([-+\d\s.,:/%$\u00a3\u20ac()e]|[ap]m|(?:{_MONTHS})[a-z]*+)++",
    re.IGNORECASE | re.DOTALL,
)
_PLAIN_INTEGER = re.compile(rf"0|-?[1-9][0-9]{{0,{_EXACT_DIGITS - 1}}}")


def check_destinations(source: Path, output: Path | None, chart: Path | None) -> None:
    """Finds before the work is done what would stop its result from being kept."""
    for flag, path, suffixes in (
        ("-o", output, (".csv", ".json")),
        ("--plot", chart, _CHART_FORMATS),
    ):
        if path is None:
            continue
        if path.suffix.lower() not in suffixes:
            raise ValueError(
                f"{flag} takes a name that ends in {' or '.join(suffixes)}, not {path}"
            )
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: it is a folder, or read-only")
        if path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"{flag} would overwrite the graph's own file, {source}")
    if chart and importlib.util.find_spec("matplotlib") is None:
        raise ImportError('--plot needs matplotlib: pip install ".[plot]" in a clone of clcuda')


def table(report: Report, top: int) -> list[str]:
    columns = []
    for name, column in report.ranking.items():
        values = column[:top].tolist()
        cells = [name, *map(_shown, values)]
        width, is_text = max(map(_width, cells)), any(isinstance(value, str) for value in values)
        gaps = [" " * (width - _width(cell)) for cell in cells]
        columns.append([c + g if is_text else g + c for c, g in zip(cells, gaps, strict=True)])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    hidden = len(column) - top
    return ["", *lines, *[f"... and {hidden:,} more"] * (hidden > 0)] if len(lines) > 1 else []


def _shown(value: Any) -> str:
    text = "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def save(report: Report, path: Path) -> None:
    as_json = path.suffix.lower() == ".json"
    texts = (column for column in report.rows.values() if column.dtype == object)
    # Without a byte order mark, Excel reads UTF-8 as the machine's old code page.
    marked = not as_json and any(isinstance(v, str) and not v.isascii() for c in texts for v in c)
    with (
        _replacing(path) as draft,
        draft.open("w", encoding="utf-8-sig" if marked else "utf-8", newline="") as file,
    ):
        (_write_json if as_json else _write_csv)(report.rows, file)


def _records(columns: Columns) -> Iterator[list[Any]]:
    for part in slices(len(next(iter(columns.values())))):
        for row in zip(*(column[part].tolist() for column in columns.values()), strict=True):
            yield [None if type(v) is float and not math.isfinite(v) else v for v in row]


def _write_json(columns: Columns, file: TextIO) -> None:
    file.write("[")
    for number, row in enumerate(_records(columns)):
        record = json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False)
        file.write(f"{',' * bool(number)}\n{record}")
    file.write("\n]\n")


def _write_csv(columns: Columns, file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows(map(_as_cell, row) for row in _records(columns))


def _as_cell(value: Any) -> Any:
    """An apostrophe keeps as text what a spreadsheet would run or change."""
    if isinstance(value, int):
        return value if abs(value) < 10**_EXACT_DIGITS else f"'{value}"
    is_text = isinstance(value, str) and not _PLAIN_INTEGER.fullmatch(value)
    return f"'{value}" if is_text and _NOT_TEXT.fullmatch(value) else value


def plot(report: Report, top: int, path: Path) -> None:
    if report.drawn is None:
        figure = _chart(report, top)
    else:
        figure = graph_drawing.draw(report.drawn, report.rows, top, _shown)
    with _replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)


def _chart(report: Report, top: int) -> Any:
    from matplotlib.figure import Figure

    *names, measure = report.ranking
    values, bars = report.ranking[measure].astype(float), min(top, _MOST_BARS)
    height = 4.0 if report.is_histogram else 1.6 + 0.28 * bars
    figure = Figure(figsize=(7, height), layout="constrained")
    axes = figure.subplots()
    if not report.is_histogram:
        names = names if "target" in names else names[:1]
        ends = zip(*(report.ranking[name][:bars].tolist() for name in names), strict=True)
        labels = [" - ".join(map(_shown, ids)) for ids in ends]
        axes.barh(range(len(labels)), values[:bars])
        axes.set_yticks(range(len(labels)), labels, parse_math=False, usetex=False)
        axes.invert_yaxis()
    elif (values == values.round()).all() and values.max() < _MOST_BARS:
        axes.hist(values, [edge - 0.5 for edge in range(int(values.max()) + 2)], rwidth=0.9)
        axes.locator_params(integer=True)
    else:
        axes.hist(values, _MOST_BARS)
    ylabel = "vertices" if report.is_histogram else " - ".join(names)
    axes.set(title=report.title, xlabel=measure, ylabel=ylabel)
    return figure


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only when it is complete."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
