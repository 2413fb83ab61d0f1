"""What a section found: its tables and targets, as Markdown, and their place in the docs."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path


def figure(value):
    if value is None:
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass
class Table:
    header: list
    rows: list = field(default_factory=list)

    def announce(self, row):
        """Adds a row and prints it, so that a run which is cut short still shows something."""
        self.rows.append(row)
        cells = zip(self.header[1:], map(figure, row[1:]), strict=True)
        figures = ", ".join(f"{column} {cell}" for column, cell in cells if cell)
        print(f"{self.header[0]}, {row[0]}: {figures}", flush=True)

    def markdown(self):
        cells = [[figure(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


@dataclass
class Target:
    """`value` is None where something that it needs was not measured."""

    what: str
    value: float | None
    least: float | None = None
    most: float | None = None

    @property
    def verdict(self):
        if self.value is None:
            return "not measured"
        met = self.value <= self.most if self.least is None else self.value >= self.least
        return "PASS" if met else "MISS"

    def row(self):
        bound = f"at most {self.most:g}" if self.least is None else f"at least {self.least:g}"
        return [self.what, self.value, bound, self.verdict]


@dataclass
class Report:
    """`faults` are wrong results and crashes; `notes` name versions and what was skipped."""

    tables: list = field(default_factory=list)
    targets: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    faults: list = field(default_factory=list)
    publishable: bool = True

    @property
    def misses(self):
        return [target for target in self.targets if target.verdict == "MISS"]

    def markdown(self):
        tables = [table for table in self.tables if table.rows]
        if self.targets:
            header = ["Target", "Measured", "Wanted", "Verdict"]
            tables.append(Table(header, [target.row() for target in self.targets]))
        faults = (f"**Failed:** {fault}" for fault in self.faults)
        return "\n\n".join([*(table.markdown() for table in tables), *self.notes, *faults])


def ratio(numerator, denominator):
    return None if numerator is None or not denominator else numerator / denominator


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def hardware():
    from clcuda.api.backends.cpu import jit

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    model = named[1] if named else platform.processor() or platform.machine()
    return (
        f"{model} ({jit.host().cpu}), {cores()} cores, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def with_figures(page, name, figures):
    """The text of `page` with `figures` between the markers of section `name`."""
    opening, closing = f"<!-- figures: {name} -->", "<!-- end -->"
    before, found, rest = page.partition(opening)
    if not found or closing not in rest:
        raise ValueError(f"the page has no {opening} ... {closing}")
    return f"{before}{opening}\n{figures}\n{closing}{rest.partition(closing)[2]}"
