"""A C program, built against an exported library, on the CPU and on the stand-in driver."""

import ctypes
import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.tools.cli import main
from tests.support.nvrtc import require_nvrtc

HERE = Path(__file__).parent
STRICT = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fPIC"]
LIBRARIES = ["-pthread", "-ldl", "-lm"]
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def cc(folder, *arguments):
    done = subprocess.run(["cc", f"-I{folder}", *arguments], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require_nvrtc()
    folder = tmp_path_factory.mktemp("exported")
    archs = ["--arch", "sm_80", "--arch", "sm_90"]
    assert main(["export", str(HERE / "sample.lisp"), "-o", str(folder), *archs]) == 0
    cc(folder, *STRICT, "-O2", "-c", "sample.c", HERE / "program.c")
    objects = ["program.o", "sample.o", "sample_cpu.o", *LIBRARIES]
    cc(folder, *objects, "-o", "program")
    cc(folder, *objects, "-shared", "-o", "program.so")
    return folder


@pytest.fixture
def library(built, tmp_path, monkeypatch):
    """A fresh copy in this process, since the stand-in driver runs only inside Python."""
    monkeypatch.delenv("CLCUDA_DEVICE")
    loaded = ctypes.CDLL(shutil.copy(built / "program.so", tmp_path))
    loaded.sample_error.restype = loaded.sample_device.restype = ctypes.c_char_p
    return loaded


class Launch(ctypes.Structure):
    _fields_ = (("words", ctypes.c_int64 * 7),)


def scale(library, address, n):
    launch = Launch((1, 1, 1, 256, 1, 1, 0))
    return library.sample_scale(launch, ctypes.c_void_p(address), ctypes.c_int64(n), n)


def test_the_program_runs_on_the_cpu_and_reports_a_fault_as_clcuda_does(built):
    environment = {"CUDA_VISIBLE_DEVICES": "", "CLCUDA_NUM_THREADS": "3"}
    done = subprocess.run(built / "program", env=environment, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    n, kernel = 3_000_000, cu.load(HERE / "sample.lisp").scale
    with pytest.raises(cu.KernelError) as caught:
        kernel(np.zeros(n - 1, np.float32), n, grid_dim=(n + 255) // 256, block_dim=256)
    assert done.stdout.decode() == f"{caught.value}\n"


def test_the_program_needs_only_the_c_library(built):
    needed = subprocess.run(["ldd", built / "program"], capture_output=True, text=True).stdout
    names = {Path(line.split()[0]).name.split(".")[0] for line in needed.splitlines()}
    assert {n for n in names if "linux" not in n} <= {"libc", "libm", "libdl", "libpthread"}


def test_the_header_is_valid_cpp(built):
    cc(built, "-x", "c++", "-Wall", "-Werror", "-fsyntax-only", HERE / "program.c")


def test_the_program_runs_on_a_cuda_device(cuda_device, library, request):
    assert library.check_everything(b"cuda:0", 1000) == 0
    if cuda_device == "standin":
        standin = request.getfixturevalue("standin")
        assert standin.calls["cuLaunchKernel"] >= 5
        assert not standin.leaks()


def test_memory_on_the_gpu_is_used_where_it_lies(standin, library):
    block = cu.asblock(np.arange(8, dtype=np.float32))
    address = block.__cuda_array_interface__["data"][0]
    cu.synchronize()
    standin.reset_counts()
    assert scale(library, address, 8) == 0
    assert np.frombuffer(standin.peek(address, 32), np.float32).tolist() == list(range(0, 16, 2))
    assert standin.copied_bytes["host_to_device"] == 8  # the two globals


@pytest.mark.parametrize(
    ("architecture", "driver", "device"),
    [(86, 13000, b"cuda:0"), (120, 99000, b"cuda:0"), (120, 13000, b"cpu")],
    ids=["older cubin", "PTX", "PTX newer than the driver"],
)
def test_the_image_suits_the_gpu(standin, library, capfd, architecture, driver, device):
    standin.restart(architecture=architecture, driver_version=driver)
    x = np.ones(4, np.float32)
    assert scale(library, x.ctypes.data, 4) == 0
    assert (library.sample_device(), x.tolist()) == (device, [2] * 4)
    assert ("export with --arch sm_120" in capfd.readouterr().err) == (device == b"cpu")


@pytest.mark.parametrize(
    ("call", "code", "status"),
    [("cuMemAlloc", 2, 3), ("cuLaunchKernel", 999, 4), ("cuStreamSynchronize", 710, 2)],
)
def test_a_failed_driver_call_is_reported_and_loses_nothing(standin, library, call, code, status):
    x = np.ones(4, np.float32)
    standin.fail(call, code=code)
    assert scale(library, x.ctypes.data, 4) == status
    assert call in library.sample_error().decode()
    assert x.tolist() == [1] * 4 and not standin.leaks()
    assert scale(library, x.ctypes.data, 4) == 0 and x.tolist() == [2] * 4


def export(tmp_path, text, *flags):
    (tmp_path / "k.lisp").write_text(text)
    return main(["export", str(tmp_path / "k.lisp"), "-o", str(tmp_path / "out"), *flags])


ONE = "(defkernel one (void ((x int*))) (set (aref x 0) 1))"


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (
            "(defkernel f (void ((rows int**))) (set (aref rows 0 0) 1))",
            [],
            "f cannot be exported: rows is",
        ),
        (ONE.replace("one", "a-b") + ONE.replace("one", "a.b"), [], "would both be k_a_b"),
        (ONE.replace("one", "error"), [], "would both be k_error"),
        ("(defkernel f (int ()) (return thread-idx-x))", [], "cannot return a value"),
        (ONE, ["--name", "a;b"], "give another with --name"),
        (ONE, ["--cpu", "aarch64", "--cpu", "x86-64"], "both aarch64 and x86-64"),
        (ONE, ["--kernel", "two"], "no kernel is named two"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(tmp_path, capsys, text, flags, message):
    assert export(tmp_path, text, "--no-gpu", *flags) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_only_an_earlier_export_is_replaced(tmp_path, capsys):
    assert export(tmp_path, ONE, "--no-gpu") == export(tmp_path, ONE, "--no-gpu") == 0
    (tmp_path / "out/k.c").write_text("mine")
    assert export(tmp_path, ONE, "--no-gpu") == 1
    assert "k.c is not an earlier export" in capsys.readouterr().err
    assert (tmp_path / "out/k.c").read_text() == "mine"
    assert sorted(os.listdir(tmp_path / "out")) == ["k.c", "k.h", "k_cpu.o"]


def test_an_object_can_be_made_for_another_kind_of_machine(tmp_path):
    assert export(tmp_path, ONE, "--no-gpu", "--cpu", "aarch64") == 0
    assert (tmp_path / "out/k_cpu.o").read_bytes()[18:20] == (183).to_bytes(2, "little")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_the_default_has_vector_code_for_old_and_new_processors(built):
    def instructions(symbol):
        command = ["objdump", "--no-show-raw-insn", "-d", built / "sample_cpu.o"]
        return subprocess.run(command, capture_output=True, text=True).stdout.count(symbol)

    assert instructions("\tmulps") and instructions("\tvmulps") and instructions("%zmm")


def test_a_kernel_that_takes_a_lock_can_be_exported(tmp_path):
    text = "(defkernel k (void ((lock int*))) (while (/= (atomic-cas lock 0 1) 0)))"
    assert export(tmp_path, text, "--no-gpu", "--python") == 0
