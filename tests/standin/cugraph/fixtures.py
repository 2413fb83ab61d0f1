"""Fixtures that put a test on cuGraph: the stand-in library, or under `-m gpu` the real one."""

import gc

import pytest

from tests.standin.cugraph import build

__all__ = ["cugraph_library", "standin_cugraph"]


@pytest.fixture
def standin_cugraph(request, monkeypatch):
    """The stand-in's controls. The test fails if it crashes cuGraph, or leaks its objects."""
    from tests.standin.cugraph.algorithms import CuGraph

    build.real_headers()
    request.getfixturevalue("standin")
    root = build.installation()
    monkeypatch.setenv("CLCUDA_CUGRAPH_ROOT", str(root))
    library = CuGraph(root / "lib64" / "libcugraph_c.so")
    yield library
    if library.live():
        gc.collect()
    assert not library.crashes, library.crashes[0]
    assert not library.live()


@pytest.fixture(params=["standin", pytest.param("gpu", marks=pytest.mark.gpu)])
def cugraph_library(request):
    from clcuda.api.devices import registry

    if request.param == "standin":
        request.getfixturevalue("standin_cugraph")
        yield request.param
        return
    build.real_headers()
    if not registry.gpu_count():
        pytest.skip("no GPU")
    with registry.device("cuda:0"):
        yield request.param
