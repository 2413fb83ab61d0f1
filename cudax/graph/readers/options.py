"""What the user said about a file's layout. None leaves the matter to the reader."""

from __future__ import annotations

from dataclasses import dataclass

from clcuda.cudax.graph.columns import Column
from clcuda.cudax.graph.core import check_choice


@dataclass(frozen=True)
class Options:
    source: Column
    target: Column
    weight: Column
    sep: str | None
    header: bool | None
    skip_rows: int
    comments: str | None
    decimal: str | None
    format: str | None

    def __post_init__(self) -> None:
        check_choice("header", self.header, None, True, False)
        check_choice("decimal", self.decimal, None, ".", ",")
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n\0'):
            raise ValueError(f"sep must be one character (' ' for any blanks), not {self.sep!r}")
        if not isinstance(self.skip_rows, int) or self.skip_rows < 0:
            raise ValueError(f"skip_rows must be a count of lines, not {self.skip_rows!r}")

    @property
    def markers(self) -> tuple[str, ...]:
        """What a comment line starts with."""
        return ("#", "%", "//") if self.comments is None else tuple(self.comments.split())
