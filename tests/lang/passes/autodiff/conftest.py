import pytest

from clcuda.api.autodiff.evaluation import launches
from clcuda.api.autodiff.storage import pool


@pytest.fixture
def uncleared(monkeypatch):
    """Puts NaN in each shadow that goes uncleared, and lists their sizes."""
    found, host_bytes = [], pool.host_bytes

    def spoil(nbytes, zeroed):
        block = host_bytes(nbytes, True)
        if not zeroed:
            block.numpy()[:] = 255
            found.append(nbytes)
        return block

    monkeypatch.setattr(launches, "_BYTES_TO_ZERO", 0)
    monkeypatch.setattr(pool, "host_bytes", spoil)
    return found
