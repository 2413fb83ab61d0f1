import pytest


@pytest.fixture(autouse=True)
def _one_thread():
    """Without a cluster, tasks run on this thread, and so on its device."""
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        yield
