"""The section of counts runs, and finds what arithmetic says for the simplest loop."""

from types import SimpleNamespace

import pytest

from benchmarks.sections import counts
from tests.support.nvrtc import require_nvrtc


@pytest.mark.slow
def test_saxpy_moves_each_byte_once():
    require_nvrtc()
    report = counts.measure(SimpleNamespace(jobs=["saxpy"], peers=[]))
    (table,) = report.tables
    row = dict(zip(table.header, *table.rows, strict=True))
    assert not report.faults and not report.misses
    assert [row[column] for column in ("Traffic", "Sectors", "Launches", "Waits")] == [1, 1, 1, 0]
