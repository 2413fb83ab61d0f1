"""Fixtures that put a test on the maths libraries: stand-ins, or with `-m gpu` the real ones."""

import ctypes
import functools
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from clcuda.api.devices import registry
from clcuda.cudax import cublas, cufft, curand, cusolver, cusparse
from tests.support.standin import build_library, is_standin

__all__ = ["maths_device", "standin_maths"]

LIBRARIES = [module.library for module in (cublas, cufft, curand, cusparse, cusolver)]


def require(*libraries):
    for library in libraries:
        if reason := library.unavailable():
            pytest.skip(reason)


@functools.cache
def _built():
    path = build_library(
        "libmaths_standin.so", sorted(Path(__file__).parent.glob("*.cpp")), [], ["-w"]
    )
    controls = ctypes.CDLL(str(path))
    controls.maths_faults.restype = ctypes.c_char_p
    return str(path), controls


class Maths:
    def __init__(self, driver, controls):
        self.driver = driver
        self._controls = controls

    @property
    def live(self):
        """How many handles, plans, generators and descriptors there are."""
        return self._controls.maths_live()

    @property
    def creations(self):
        return self._controls.maths_creations()

    def refuse(self, count):
        """Make the next cuBLAS handles or cuFFT plans fail for lack of memory."""
        self._controls.maths_reset(count)


def _forget_functions(library):
    for name in [name for name in vars(library) if name in library.binding.functions]:
        delattr(library, name)


@pytest.fixture
def standin_maths(request, monkeypatch):
    """The stand-ins' controls. The test fails if it misuses a library, or leaks its objects."""
    require(*LIBRARIES)
    yield from _stand_in(request.getfixturevalue("standin"), monkeypatch)


def _stand_in(driver, monkeypatch):
    path, controls = _built()
    controls.maths_reset(0)
    for library in LIBRARIES:
        loaded = library._load()

        def function(name, loaded=loaded, standin=loaded.ffi.dlopen(path)):  # noqa: B008
            return getattr(standin, loaded.functions[name].symbol)

        monkeypatch.setattr(loaded, "function", function)
        _forget_functions(library)
    maths = Maths(driver, controls)
    before = maths.live
    yield maths
    for library in LIBRARIES:
        library.release()
        _forget_functions(library)
    assert not controls.maths_faults()
    assert maths.live == before


@pytest.fixture(params=["cpu", "standin", pytest.param("gpu", marks=pytest.mark.gpu)])
def maths_device(request, monkeypatch):
    with ExitStack() as stack:
        if request.param == "standin":
            request.getfixturevalue("standin_maths")
        elif request.param == "gpu":
            require(*LIBRARIES)
            if not registry.gpu_count():
                pytest.skip("no GPU")
        device = stack.enter_context(registry.device("cpu" if request.param == "cpu" else "cuda:0"))
        if request.param == "gpu" and is_standin(device):
            stack.enter_context(contextmanager(_stand_in)(None, monkeypatch))
        yield request.param
