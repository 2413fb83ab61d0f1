import pytest

from clcuda.api.autodiff.evaluation import evaluator as sweeps
from clcuda.api.autodiff.evaluation import launches as passes


@pytest.fixture
def uncleared(monkeypatch):
    """Puts NaN in each shadow that goes uncleared, and lists their sizes."""
    found, host_bytes = [], sweeps.host_bytes

    def spoil(nbytes, cleared=True):
        block = host_bytes(nbytes)
        if not cleared:
            block.numpy()[:] = 255
            found.append(nbytes)
        return block

    monkeypatch.setattr(passes, "_BYTES_TO_CLEAR", 0)
    monkeypatch.setattr(sweeps, "host_bytes", spoil)
    return found
