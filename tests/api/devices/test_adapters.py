"""What back ends say of their devices: the choice of "gpu", and the table in the docs."""

import pytest

import clcuda.api as cu
from clcuda.api.devices import registry
from clcuda.api.devices.backends import BACKENDS
from clcuda.api.devices.interface import Adapter
from scripts import device_table

SOFTWARE, INTEGRATED, DISCRETE = (False, False), (True, False), (True, True)


@pytest.fixture
def machine(monkeypatch):
    """Gives the back ends these adapters. Opening a device gives its name."""

    def offer(adapters):
        monkeypatch.setattr(registry, "_devices", {name: name for name in adapters})
        for kind in BACKENDS:
            own = [Adapter(x, *adapters[x], frozenset()) for x in adapters if x.startswith(kind)]
            monkeypatch.setattr(registry.backend(kind), "adapters", own.copy)

    return offer


@pytest.mark.parametrize(
    ("adapters", "best"),
    [
        ({"webgpu:0": DISCRETE, "opencl:0": DISCRETE, "hip:0": DISCRETE}, "hip:0"),
        ({"hip:0": DISCRETE, "cuda:0": DISCRETE}, "cuda:0"),
        ({"hip:0": INTEGRATED, "opencl:0": INTEGRATED, "webgpu:0": DISCRETE}, "webgpu:0"),
        ({"hip:0": INTEGRATED, "hip:1": DISCRETE}, "hip:1"),
        ({"opencl:0": SOFTWARE, "webgpu:0": INTEGRATED, "webgpu:1": SOFTWARE}, "webgpu:0"),
    ],
)
def test_the_best_gpu(machine, adapters, best):
    machine(adapters)
    assert registry.get_device("gpu") == best


def test_a_software_driver_is_no_gpu(machine):
    machine({"cpu": SOFTWARE, "opencl:0": SOFTWARE, "webgpu:0": SOFTWARE})
    with pytest.raises(ValueError, match="no GPU can be used"), cu.device("gpu"):
        pass


def test_a_device_has_what_its_back_end_declares(device):
    opened = cu.current_device()
    backend = registry.backend(opened.name.partition(":")[0])
    (adapter,) = [x for x in backend.adapters() if x.name == opened.name]
    assert adapter.features == opened.features
    assert backend.features <= opened.features <= backend.features | backend.optional_features


def test_the_table_of_features_is_current():
    page = device_table.PAGE.read_text("utf-8")
    assert f"-->\n{device_table.table()}\n" in page, "run python -m scripts.device_table"
