"""The environment of every test, and the fixtures that choose a device."""

import contextlib
import os
import shutil
import tempfile

import pytest

from tests.standin import loader
from tests.support.markers import wants_real_gpu
from tests.support.nvrtc import require_nvrtc
from tests.support.standin import Standin

pytest_plugins = [
    "tests.plugins.skips",
    "tests.plugins.lost_contexts",
    "tests.plugins.hip",
    "tests.plugins.webgpu",
]
_GPU = pytest.param("gpu", marks=pytest.mark.gpu)
_OPENCL = pytest.param("opencl", marks=pytest.mark.opencl)
_WEBGPU = pytest.param("webgpu", marks=pytest.mark.webgpu)
_HIP = [pytest.param(name, marks=pytest.mark.hip) for name in ("hip", "hip-wave32")]


def pytest_configure(config):
    os.environ.setdefault("CLCUDA_DEVICE", "cpu")
    os.environ["CLCUDA_VERIFY_IR"] = "1"
    if "CLCUDA_CACHE_DIR" not in os.environ:
        cache = os.environ["CLCUDA_CACHE_DIR"] = tempfile.mkdtemp(prefix="clcuda-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    if not wants_real_gpu(config):
        # A process keeps the first libcuda that it loads. The fixtures report a failure here.
        with contextlib.suppress(Exception):
            loader.load()


@pytest.fixture
def standin(request):
    """Runs the test on cuda:0 of a fresh stand-in driver, and gives its controls."""
    from clcuda.api.devices import registry

    if wants_real_gpu(request.config):
        pytest.skip("the stand-in is never loaded beside a real driver")
    require_nvrtc()
    controls = Standin()
    controls.restart()
    try:
        with registry.device("cuda:0"):
            controls.reset_counts()
            yield controls
    finally:
        controls.restart()


def _on_device(request):
    from clcuda.api.devices import registry

    if request.param == "standin":
        request.getfixturevalue("standin")
        yield request.param
    elif request.param.startswith("hip"):
        request.getfixturevalue(request.param.replace("-", "_"))
        yield "hip"
    elif request.param == "gpu":
        if not wants_real_gpu(request.config) or not registry.gpu_count():
            pytest.skip("no GPU")
        with registry.device("cuda:0"):
            yield request.param
    else:
        with registry.device(request.param):
            yield request.param


@pytest.fixture(params=["cpu", "standin", _GPU, _OPENCL, _WEBGPU, *_HIP])
def device(request):
    """Runs the test on each device, and gives its name among these, with "hip" for both."""
    yield from _on_device(request)


@pytest.fixture(params=["cpu", "standin", _GPU])
def export_device(request):
    """Runs the test on each device that `clcuda export` compiles for."""
    yield from _on_device(request)


@pytest.fixture
def recursion(request, device):
    """For a test of recursive functions, which a device that lacks them has to refuse."""
    import clcuda.api as cu

    if "recursion" not in cu.current_device().features:
        refused = pytest.mark.xfail(raises=cu.CompileError, strict=True, reason="no recursion")
        request.applymarker(refused)


@pytest.fixture(params=["standin", _GPU])
def cuda_device(request):
    """Runs the test on each CUDA device, and gives "standin" or "gpu"."""
    yield from _on_device(request)
