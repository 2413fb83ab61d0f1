"""The benchmarks' own judgement: wrong results are caught, and ratios meet the right bounds."""

import numpy as np
import pytest

from benchmarks.__main__ import PAGE, SECTIONS
from benchmarks.report import with_figures
from benchmarks.sections.cpu import targets
from benchmarks.workloads import FIRST_FIVE, WORKLOADS, placed


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 0.0, 7.01])
def test_one_wrong_element_is_caught(wrong):
    answer = np.arange(100, dtype=np.float32)
    result = answer.copy()
    WORKLOADS["saxpy"].verify(result, answer)
    result[7] = wrong
    with pytest.raises(ValueError, match="1 of 100"):
        WORKLOADS["saxpy"].verify(result, answer)


def test_every_tool_gets_the_same_alignment():
    arguments = [np.arange(5.0), 3, np.ones((2, 3), np.int32)]
    for first, second, given in zip(placed(arguments), placed(arguments), arguments, strict=True):
        np.testing.assert_array_equal(first, given)
        if isinstance(given, np.ndarray):
            assert first.ctypes.data % 128 == 0
            assert first.ctypes.data % 4096 == second.ctypes.data % 4096


def test_ratios_are_to_the_fastest_peer_and_an_absent_one_is_no_pass():
    times = {name: {"clcuda": 1.0, "Numba": 2.0, "Warp": 9.0} for name in FIRST_FIVE}
    times["nbody"]["PoCL"] = 0.5
    times["histogram"] = {"clcuda": 2.0, "Numba": 4.0, "ISPC": 1.0}
    found = {target.what: (target.value, target.verdict) for target in targets(times)}
    mean, against_ispc = (found[what] for what in found if "geometric" in what)
    assert mean == (pytest.approx(8 ** (1 / 5)), "MISS")
    assert against_ispc == (None, "not measured")
    assert found["nbody: time over the fastest peer's but ISPC"] == (2, "MISS")
    assert found["black-scholes: speed over Numba"] == (2, "PASS")
    assert found["mandelbrot: speed over Numba"] == (2, "MISS")
    assert found["histogram: speed over the fastest peer"] == (0.5, "MISS")


@pytest.mark.parametrize("section", SECTIONS)
def test_new_figures_replace_only_their_own(section):
    page = PAGE.read_text("utf-8")
    updated = with_figures(with_figures(page, section, "FIRST"), section, "SECOND")
    assert "FIRST" not in updated and updated.count("SECOND") == 1
    assert updated.count("<!--") == page.count("<!--")
    assert updated.count("\n## ") == page.count("\n## ")
