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


@pytest.mark.slow
def test_a_product_of_tiles_keeps_the_tensor_cores_fed():
    require_nvrtc()
    report = counts.measure(SimpleNamespace(jobs=["bfloat16_product"], peers=[]))
    row = dict(zip(report.tables[1].header, *report.tables[1].rows, strict=True))
    assert not report.faults and not report.misses
    # A warp's step is 64 by 64 by 32, and one instruction takes 16 by 8 by 16.
    assert row["HMMA in it"] == 4 * 8 * 2 and row["Sectors"] == 1
