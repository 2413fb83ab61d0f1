"""The committed binding against the header it came from, the C compiler and cuda.bindings."""

import enum
import re
from pathlib import Path
from types import SimpleNamespace

from cuda.bindings import driver as nvidia

from clcuda.driver_api import _regenerate, driver
from clcuda.driver_api.generated import cuda
from clcuda.driver_api.generated.outputs import OUTPUTS
from tests.driver_api.c_compiler import confirm


def test_the_committed_files_are_what_the_pinned_header_gives():
    for name, text in _regenerate.sources(_regenerate.pinned_header()).items():
        same = (Path(cuda.__file__).parent / name).read_text("utf-8") == text
        assert same, f"{name} is stale: run python -m clcuda.driver_api._regenerate"


def test_the_c_compiler_agrees(tmp_path):
    binding = SimpleNamespace(ffi=cuda.ffi, lib=cuda.lib, functions=cuda._SYMBOLS, variables=())
    header = _regenerate.pinned_header()
    (tmp_path / "GL").mkdir()
    (tmp_path / "GL/gl.h").write_text(_regenerate._GL_TYPES)
    folders = f"-I{tmp_path}", f"-I{header.parent}"
    assert confirm(binding, [header, header.with_name("cudaGL.h")], tmp_path, *folders) > 5000
    assert not [name for name in cuda.skipped if name.startswith("cu")]


def test_enums_match_cuda_bindings():
    theirs = {
        name: int(member)
        for group in vars(nvidia).values()
        if isinstance(group, type) and (issubclass(group, enum.Enum) or "__members__" in dir(group))
        for name, member in group.__members__.items()
    }
    # The two may come from different versions of cuda.h, in which the counts of members differ.
    same_version = nvidia.CUDA_VERSION == driver.CUDA_VERSION
    shared = [n for n in theirs if hasattr(driver, n) and (same_version or not n.endswith("_MAX"))]
    assert len(shared) > 800
    assert {name: getattr(driver, name) for name in shared} == {n: theirs[n] for n in shared}


def test_every_output_is_one_that_cuda_bindings_returns_too():
    compared = 0
    for name, (inputs, outputs) in OUTPUTS.items():
        if not hasattr(nvidia, name):
            continue
        section = re.split(r"Returns\n *---", getattr(nvidia, name).__doc__)[-1]
        returned = re.findall(r"^ *(\w+) : ", section, re.MULTILINE)
        # They also return what we leave to the caller: arrays, untyped buffers, in/out counts.
        expected = len(set(returned) - set(inputs))
        if name != "cuTexRefGetBorderColor":  # whose documentation there names the wrong parameter
            assert len(outputs) == expected, name
            compared += 1
    assert compared > 400


def test_no_array_or_count_is_taken_for_a_single_output():
    """A function that returns an array must still take the array and its count from the caller."""
    for name, passed in {
        "cuGraphGetEdges": {"from", "to", "edgeData", "numEdges"},
        "cuModuleEnumerateFunctions": {"functions"},
        "cuDeviceGetP2PAtomicCapabilities": {"capabilities"},
        "cuDevSmResourceSplitByCount": {"result", "nbGroups"},
        "cuLogsDumpToMemory": {"iterator", "buffer", "size"},
        "cuThreadExchangeStreamCaptureMode": {"mode"},
        "cuPointerGetAttributes": {"attributes", "data"},
        "cuLaunchKernel": {"kernelParams", "extra"},
    }.items():
        assert passed <= set(OUTPUTS[name][0]), name
