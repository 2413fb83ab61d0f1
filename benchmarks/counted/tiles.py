"""Tiles as sm_80 would run them, beside Triton: their traffic, and a product's machine code."""

import re
import subprocess
import tempfile
from importlib import metadata

import numpy as np

import clcuda.api as cu
from benchmarks import tile_kernels
from benchmarks.counted import jobs
from benchmarks.report import Target, ratio

ARCHITECTURE = 80
HEADER = [
    f"Tiles on sm_{ARCHITECTURE}", "Traffic", "Sectors", "Bank conflicts", "Registers",
    "Spilled bytes", "Inner loop", "HMMA in it", "PTX an element",
]  # fmt: skip
_SIZES, _TILE, _STAGES = (256, 256, 256), (128, 128, 32), 3
_ROWS, _WIDTH = 256, 1024
CASES = {
    "bfloat16_product": lambda: tile_kernels.product_case(*_SIZES, "bfloat16"),
    "half_product": lambda: tile_kernels.product_case(*_SIZES, np.float16),
    "float32_product": lambda: tile_kernels.product_case(*_SIZES, np.float32),
    "tile_softmax": lambda: tile_kernels.rows_case("softmax", _ROWS, _WIDTH),
    "tile_layer_norm": lambda: tile_kernels.rows_case("layer_norm", _ROWS, _WIDTH),
}


def count(tool, name):
    """The row for one tool, or None. It needs a process whose stand-in counts, as an sm_80."""
    from tests.standin import images
    from tests.standin.cubin import Cubin
    from tests.support.standin import Standin

    driver, case = Standin(), CASES[name]()
    if tool == "Triton" and name == "float32_product":  # which it would round to TF32
        return None
    with cu.device("cuda:0"):
        arrays = [jobs.upload(x) for x in (*case.inputs, np.zeros_like(case.answer))]
        run = _with_triton(case) if tool == "Triton" else case.kernel
        cu.synchronize()
        driver.reset_counts()
        run(*arrays)
        cu.synchronize()
        work = driver.work
        case.check(jobs.download(arrays[-1]))
    (kernel,) = Cubin(images.latest_cubin).kernels.values()
    least = sum(x.nbytes for x in (*case.inputs, case.answer))
    loop = inner_loop(images.latest_cubin) if case.kernel is tile_kernels.product else []
    return [
        ratio(work["read_bytes"] + work["written_bytes"], least),
        ratio(work["sectors"], work["least_sectors"]),
        *(work["bank_conflicts"], kernel.registers, kernel.local_bytes),
        *((len(loop), sum("HMMA" in line for line in loop)) if loop else (None, None)),
        work["instructions"] / case.answer.size,
    ]


def _with_triton(case):
    from benchmarks.contenders import with_triton_tiles as peer

    dtypes, options = [x.dtype for x in (*case.inputs, case.answer)], {}
    sizes, constants, grid = [_WIDTH], [_WIDTH], _ROWS
    if case.kernel is tile_kernels.product:
        sizes, constants, options = _SIZES, _TILE, {"num_stages": _STAGES}
        grid = _SIZES[1] // _TILE[1], _SIZES[0] // _TILE[0]
    kernel = getattr(peer, case.kernel.__name__)
    code = peer.compiled(kernel, dtypes, sizes, constants, ARCHITECTURE, **options)
    return peer.on_standin(code, dtypes, sizes, grid)


def inner_loop(image):
    """The machine instructions of the shortest loop among those that multiply most."""
    files = metadata.files("nvidia-cuda-nvdisasm")
    tool = next(file.locate() for file in files if file.stem == "nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(image)
        file.flush()
        text = subprocess.run([tool, "-c", file.name], capture_output=True, check=True).stdout
    lines, labels, loops = [], {}, []
    for label, line in re.findall(r"^(\.\w+):|^\s+/\*\w+\*/\s+(.*?) ?;", text.decode(), re.M):
        if label:
            labels[label] = len(lines)
            continue
        lines.append(line)
        if (jump := re.search(r"BRA.*`\((.*)\)", line)) and jump[1] in labels:
            loops.append(lines[labels[jump[1]] :])
    return max(loops, key=lambda x: (sum("HMMA" in y or "FFMA" in y for y in x), -len(x)))


def targets(name, ours, tritons):
    yield Target(f"{name}: bank conflicts", ours["Bank conflicts"], most=0)
    yield Target(f"{name}: spilled bytes", ours["Spilled bytes"], most=0)
    if tritons:
        share = ours["Traffic"] / tritons["Traffic"]
        yield Target(f"{name}: traffic over Triton's", share, most=1.05)
    if name in ("bfloat16_product", "half_product"):
        yield Target(f"{name}: HMMA in the inner loop", ours["HMMA in it"], least=1)
        each = [x and ratio(x["Inner loop"], x["HMMA in it"]) for x in (ours, tritons)]
        yield Target(f"{name}: instructions an HMMA over Triton's", ratio(*each), most=1.2)
