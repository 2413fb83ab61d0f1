"""With CLCUDA_REQUIRE_ALL=1, a skip fails unless its reason is on a short list."""

import os
import re

import pytest

from tests.support.markers import wants_real_gpu

_ALWAYS = [
    r"\.\./shared/",  # outside data
    "older REPLs keep no source",  # the run on the newest Python has that test
    "this processor has none",  # of an instruction set
]
_WITHOUT_A_GPU = [r"\bno (usable |real )?(NVIDIA )?(GPU|driver)\b"]
_ON_A_GPU = [
    "libcugraph is not installed",  # 1.8 GiB
    "could not import '(pandas|pyarrow|matplotlib|PIL|moderngl)",  # too large to pack
    "OpenGL through EGL is not installed",
]


def pytest_addoption(parser):
    parser.addoption(
        "--expect-skip",
        action="append",
        default=[],
        metavar="PATTERN",
        help="a further reason for a skip that CLCUDA_REQUIRE_ALL=1 allows",
    )


def _forbid_skip(report, config):
    if report.skipped and os.environ.get("CLCUDA_REQUIRE_ALL") == "1":
        reason = report.longrepr[-1] if isinstance(report.longrepr, tuple) else None
        expected = [*_ALWAYS, *(_ON_A_GPU if wants_real_gpu(config) else _WITHOUT_A_GPU)]
        expected += config.getoption("expect_skip")
        if reason and not any(re.search(pattern, reason) for pattern in expected):
            report.outcome = "failed"
            report.longrepr = f"CLCUDA_REQUIRE_ALL=1 allows no such skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector.config)
