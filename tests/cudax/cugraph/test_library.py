"""Finding cuGraph, and what the real library can show on a machine with no GPU."""

import json
import os
import subprocess
import sys

import pytest

import clcuda.api as cu
from clcuda.cudax import cugraph
from clcuda.cudax.cugraph import library
from tests.standin.cugraph.build import functions_used, real_headers

# In a process of its own, since this one holds the stand-in driver.
_PROBE = """
import json, sys
import numpy as np
from clcuda.api.devices.registry import gpu_count
from clcuda.cudax.cugraph import CuGraphError
from clcuda.cudax.cugraph.library import load

library, seen = load(), {"gpus": gpu_count()}
ffi, lib, call = library.ffi, library.lib, library.call
seen["bound"] = [name for name in sys.argv[1:] if library.parameters(name)]
handle = call("cugraph_create_resource_handle", raft_handle=None)

def view(count, dtype=lib.INT32):
    create = "cugraph_type_erased_device_array_view_create"
    return call(create, dtype=dtype, n_elems=count, pointer=ffi.cast("void *", 4096))

def failure(name, **arguments):
    try:
        call(name, handle=handle, **arguments)
    except CuGraphError as error:
        return [error.code, error.name, error.text]

shown = view(5, lib.FLOAT64)
get = lambda what: call("cugraph_type_erased_device_array_view_" + what, p=shown)
seen["view"] = [get("size"), get("type") == lib.FLOAT64, int(ffi.cast("long", get("pointer")))]
get("free")

options = ffi.new("cugraph_sampling_options_t **")
call("cugraph_sampling_options_create", options=options)
call("cugraph_sampling_set_with_replacement", options=options[0], value=True)
call("cugraph_sampling_options_free", options=options[0])

def create(src, dst):
    return failure(
        "cugraph_graph_create_sg", src=src, dst=dst, graph=ffi.new("cugraph_graph_t **"),
        properties=ffi.new("cugraph_graph_properties_t *"), renumber=True,
        **dict.fromkeys(["vertices", "weights", "edge_ids", "edge_type_ids"]),
        **dict.fromkeys(["store_transposed", "drop_self_loops", "drop_multi_edges"], False),
        symmetrize=False, do_expensive_check=False,
    )

seen["sizes"] = create(view(3), view(4))
seen["allocation"] = failure(
    "cugraph_type_erased_device_array_create", n_elems=4, dtype=lib.INT32,
    array=ffi.new("cugraph_type_erased_device_array_t **"),
)
call("cugraph_free_resource_handle", handle=handle)
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def real():
    real_headers()
    environment = {k: v for k, v in os.environ.items() if k != "CLCUDA_CUGRAPH_ROOT"}
    command = [sys.executable, "-c", _PROBE, *functions_used()]
    run = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


def test_the_real_library_exports_every_function_that_is_used(real):
    assert real["bound"] == functions_used() and len(real["bound"]) > 100


def test_the_real_library_makes_views(real):
    assert real["view"] == [5, True, 4096]


def test_the_real_library_reports_bad_arguments(real):
    _, name, text = real["sizes"]
    assert name == "CUGRAPH_INVALID_INPUT" and "src size != dst size" in text


def test_the_real_library_cannot_allocate_with_no_gpu(real):
    if real["gpus"]:
        assert real["allocation"] is None
    else:
        assert real["allocation"][:2] == [1, "CUGRAPH_UNKNOWN_ERROR"]
        assert "cudaError" in real["allocation"][2]


def test_the_cpu_device_is_refused_before_anything_is_loaded():
    with cu.device("cpu"):
        assert "needs an NVIDIA GPU" in cugraph.unavailable()
        with pytest.raises(cugraph.CuGraphError, match="the current device is cpu"):
            cugraph.Graph([0], [1])


def test_an_absent_library_names_the_extra(standin, monkeypatch, tmp_path):
    monkeypatch.delenv("CLCUDA_CUGRAPH_ROOT", raising=False)
    monkeypatch.setattr(library, "find_spec", lambda name: None)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert 'pip install ".[cugraph]"' in cugraph.unavailable()


def test_a_broken_installation_is_explained(standin, monkeypatch, tmp_path):
    monkeypatch.setenv("CLCUDA_CUGRAPH_ROOT", str(tmp_path))
    assert "has no include/cugraph_c" in cugraph.unavailable()
    (tmp_path / "include").symlink_to(real_headers())
    assert "no lib64/libcugraph_c.so" in cugraph.unavailable()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libcugraph_c.so").write_text("not a library")
    assert "libcugraph_c.so cannot be loaded" in cugraph.unavailable()
