import pytest

from clcuda.api.autodiff.evaluation import launches
from clcuda.api.autodiff.storage import pool
from clcuda.api.autodiff.storage.shadows import Shadows


@pytest.fixture
def uncleared(monkeypatch):
    """Puts NaN in each shadow that goes uncleared, and lists the sizes of those left to kernels."""
    found, host_bytes, reserve = [], pool.host_bytes, Shadows.reserve

    def spoil(nbytes, zeroed):
        block = host_bytes(nbytes, True)
        if not zeroed:
            block.numpy()[:] = 255
        return block

    def note(shadows, layout):
        if is_reserved := reserve(shadows, layout):
            found.append(layout.nbytes)
        return is_reserved

    monkeypatch.setattr(launches, "_BYTES_TO_ZERO", 0)
    monkeypatch.setattr(pool, "host_bytes", spoil)
    monkeypatch.setattr(Shadows, "reserve", note)
    return found
