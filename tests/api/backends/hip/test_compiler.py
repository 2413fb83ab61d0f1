"""The real hiprtc and the generated binding. Nothing here uses the stand-in."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from clcuda.api import CompileError
from clcuda.api.backends.hip import compiler
from clcuda.driver_api import _regenerate_hip
from clcuda.driver_api.generated import hip
from clcuda.tools.cli import main
from tests.standin.hip.loader import include_dirs

pytestmark = pytest.mark.hip
DEMO = str(Path(compiler.__file__).resolve().parents[3] / "tools/demo.lisp")
AMD_GPU = 224  # ELF's number for the machine


@pytest.mark.parametrize(("arch", "number"), [("gfx90a", 0x3F), ("gfx1100", 0x41)])
def test_the_command_makes_a_code_object(tmp_path, arch, number):
    output = tmp_path / "distance.co"
    options = "--kernel", "distance", "--emit", "cubin", "--arch", arch, "-o", str(output)
    assert main(["compile", DEMO, *options]) == 0
    image = output.read_bytes()
    assert (image[:4], image[18], image[48]) == (b"\x7fELF", AMD_GPU, number)
    assert b"distance_1_kernel.kd" in image and b"distance_2_kernel.kd" in image


@pytest.mark.parametrize("arch", ["gfx9999", "gfx90a -o x", "gfx90a:xnack"])
def test_an_architecture_that_would_crash_hiprtc_is_refused(arch):
    with pytest.raises(ValueError, match=re.escape(arch)):
        compiler.code_object("", arch, ())


def test_a_refusal_has_the_compilers_words():
    with pytest.raises(CompileError, match="undeclared identifier 'nowhere'"):
        compiler.code_object("__device__ int f() { return nowhere; }", "gfx90a", ())


def test_a_code_object_is_cached_by_its_source_architecture_and_options(monkeypatch):
    compiled = []
    monkeypatch.setattr(compiler, "_compile", lambda *given: compiled.append(given) or b"code")
    requests = [("//1", "gfx90a", ()), ("//2", "gfx90a", ()), ("//1", "gfx942", ())]
    for request in [*requests, ("//1", "gfx90a", ("-O1",)), *requests]:
        assert compiler.code_object(*request) == b"code"
    assert len(compiled) == 4


def test_the_binding_agrees_with_the_headers():
    """Whatever their version, which is why the texts are not compared."""
    fresh = {}
    exec(_regenerate_hip.sources(include_dirs())["hip.py"], fresh)

    def facts(module):
        ffi, lib = module["ffi"], module["lib"]
        fields = ffi.typeof("hipDeviceProp_tR0600").fields
        used = "name gcnArchName totalGlobalMem integrated multiProcessorCount sharedMemPerBlock"
        offsets = {name: field.offset for name, field in fields if name in used.split()}
        return dir(lib), lib.hipHostMallocCoherent, ffi.sizeof("hipDeviceProp_tR0600"), offsets

    assert facts(fresh) == facts(vars(hip))


def test_the_real_runtime_has_every_function_and_answers():
    script = """
import ctypes
from clcuda.driver_api import rocm
library = ctypes.CDLL(rocm.find("amdhip64"))  # first, since it needs a newer C++ library than NumPy
from clcuda.driver_api import hip
from clcuda.driver_api.generated.hip_outputs import OUTPUTS
print([name for name in OUTPUTS if not name.startswith("hiprtc") and not hasattr(library, name)])
try:
    print(hip.function("hipGetDeviceCount")(), "found")
except hip.CudaError as error:
    print(error.name)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.fullmatch(r"\[\]\n(hipErrorNoDevice|\d+ found)\n", result.stdout), result.stderr
