"""Tests on WebGPU run only if `-m` names it, and expect a refusal of what its device lacks."""

import re

import pytest


def pytest_collection_modifyitems(config, items):
    if "webgpu" not in config.getoption("markexpr"):
        config.hook.pytest_deselected(items=[x for x in items if x.get_closest_marker("webgpu")])
        items[:] = [x for x in items if not x.get_closest_marker("webgpu")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test that takes any device may need float64 or fences."""
    case = getattr(item, "callspec", None)
    try:
        return (yield)
    except Exception as error:
        if (case and case.params.get("device") == "webgpu") or "webgpu" in item.fixturenames:
            import clcuda.api as cu
            from clcuda.api.devices.interface import Feature

            for feature in set(Feature) - cu.current_device().features:
                if re.search(
                    f"webgpu:0 has no {feature}|{feature}, which webgpu:0 lacks", str(error)
                ):
                    pytest.xfail(str(error).splitlines()[0])
        raise
