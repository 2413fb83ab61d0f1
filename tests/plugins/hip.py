"""Tests on the stand-in HIP runtime, which only `-m hip` selects.

Each kernel that they launch is also compiled by the real hiprtc, for both architectures. Reading
HIP's own header takes hiprtc far longer than a kernel does, so kernels wait and go in batches.
"""

import functools
import itertools
import re
from types import SimpleNamespace

import pytest

ARCHITECTURES = {64: "gfx90a:sramecc+:xnack-", 32: "gfx1100"}  # by the width of a wavefront
_BATCH = 60
_SYMBOL = re.compile(r"\b\w+_(kernel|constant)(_\d+)?\b")


def pytest_collection_modifyitems(config, items):
    is_wanted = re.search(r"(?<!not )\bhip\b", config.getoption("markexpr"))

    def is_left_out(item):
        if "hip-wave32" in item.name and not _speaks_of_warps(item.path):
            return True
        return not is_wanted and item.get_closest_marker("hip")

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = itertools.filterfalse(is_left_out, items)


@functools.cache
def _speaks_of_warps(path):
    return re.search(r"shfl|ballot|warp|lane.id", path.read_text("utf-8"))


class Batches:
    def __init__(self, code_object):
        self.code_object = code_object
        self._seen = set()
        self._waiting = []

    def add(self, source, options, test):
        if (key := hash((source, options))) not in self._seen:
            self._seen.add(key)
            self._waiting.append((source, options, test))

    def compile(self, least=1):
        if len(self._waiting) >= least:
            waiting, self._waiting = self._waiting, []
            for options in {options for _, options, _ in waiting}:
                self._compile([kernel for kernel in waiting if kernel[1] == options])

    def _compile(self, kernels):
        from clcuda.api import CompileError

        renamed = (_SYMBOL.sub(rf"\g<0>_{n}", kernel[0]) for n, kernel in enumerate(kernels))
        text = "\n".join(f"namespace k{n} {{\n{source}}}" for n, source in enumerate(renamed))
        try:
            for arch in ARCHITECTURES.values():
                assert self.code_object(text, arch, kernels[0][1]).startswith(b"\x7fELF")
        except CompileError as error:
            if len(kernels) > 1:
                self._compile(kernels[: len(kernels) // 2])
                self._compile(kernels[len(kernels) // 2 :])
            pytest.fail(f"for a kernel of {kernels[0][2]}, {error}\n{text[:8000]}", pytrace=False)


@pytest.fixture(scope="session")
def hiprtc_batches():
    from clcuda.api.backends.hip import compiler

    batches = Batches(compiler.code_object)
    yield batches
    batches.compile()


@pytest.fixture
def hip(request, standin, hiprtc_batches, monkeypatch):
    """Runs the test on hip:0, with wavefronts of 64. `hip.restart` gives other GPUs."""
    from clcuda.api.backends.hip import compiler
    from clcuda.api.devices import registry
    from tests.standin.hip import loader

    def code_object(source, arch, options):
        hiprtc_batches.add(source, options, request.node.nodeid)
        return loader.image_of(source, arch)

    def restart(arch=ARCHITECTURES[64], integrated=False):
        registry._forget("hip")
        loader.load().standin_hip_configure(arch.encode(), integrated)

    monkeypatch.setattr(compiler, "code_object", code_object)
    restart()
    with registry.device("hip:0"):
        yield SimpleNamespace(restart=restart, driver=standin)
    standin.cancel_failures()
    registry._forget("hip")
    hiprtc_batches.compile(_BATCH)


@pytest.fixture
def hip_wave32(hip):
    import clcuda.api as cu

    hip.restart(ARCHITECTURES[32])
    with cu.device("hip:0"):
        yield hip
