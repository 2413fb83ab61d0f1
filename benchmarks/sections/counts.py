"""What jobs ask of a GPU, counted as the stand-in driver runs their PTX. It needs no GPU.

These are counts and no timings. docs/performance.md says what each column means.
"""

from importlib.util import find_spec

import clcuda.api as cu
from benchmarks.counted import jobs, tiles
from benchmarks.processes import Process
from benchmarks.report import Report, Table, Target, ratio
from benchmarks.sections import gpu_loops

_HEADER = [
    "Counts", "Traffic", "Sectors", "Bank conflicts", "Global atomics", "Shared atomics",
    "Launches", "Memsets", "Waits", "Warps", "Registers", "SASS", "PTX an element",
]  # fmt: skip
_MOST = {"total": {"Launches": 2}, "gradient": {"Launches": 6, "Waits": 1}}
_OURS, _UNCHECKED = "clcuda", "unchecked"


def measure(options):
    if not (find_spec("cuda") and find_spec("cuda.bindings") and find_spec("pytest")):
        return Report(notes=['Skipped: this needs `pip install ".[test]"`.'])
    report = Report([Table(_HEADER)])
    peers = [peer for peer in _PEERS if peer.lower() in options.peers]
    with Process(STANDIN_PTX="count") as process:  # which never meets a real driver
        for name in filter(jobs.JOBS.__contains__, options.jobs or jobs.JOBS):
            rows = {}
            for tool in _OURS, *peers:
                label = name if tool == _OURS else f"{name}, {tool}"
                try:
                    row = process.call(_count, tool, name)
                except ImportError as error:
                    peers.remove(tool)
                    report.notes.append(f"Skipped {tool}: {error}.")
                except AssertionError as error:
                    report.faults.append(f"{label}: wrong result: {error}")
                else:
                    if row:
                        rows[tool] = dict(zip(_HEADER[1:], row, strict=True))
                        report.tables[0].announce([label, *row])
            if _OURS in rows:
                report.targets += _targets(name, rows[_OURS], rows.get("Triton"), rows.get("CUB"))
                if unchecked := process.call(_count, _UNCHECKED, name):
                    share = rows[_OURS]["PTX an element"] / unchecked[-1]
                    label = f"{name}: instructions over those with no checks"
                    report.targets.append(Target(label, share, most=1.1))
    if names := [name for name in options.jobs or tiles.CASES if name in tiles.CASES]:
        _tiles(names, "Triton" in peers and find_spec("triton"), report)
    return report


def _tiles(names, with_triton, report):
    report.tables.append(table := Table(tiles.HEADER))
    with Process(STANDIN_PTX="count", STANDIN_ARCHITECTURE=str(tiles.ARCHITECTURE)) as process:
        for name in names:
            rows = {}
            for tool in _OURS, *["Triton"] * bool(with_triton):
                label = name if tool == _OURS else f"{name}, {tool}"
                try:
                    if row := process.call(tiles.count, tool, name):
                        rows[tool] = dict(zip(tiles.HEADER[1:], row, strict=True))
                        table.announce([label, *row])
                except AssertionError as error:
                    report.faults.append(f"{label}: wrong result: {error}")
            if _OURS in rows:
                report.targets += tiles.targets(name, rows[_OURS], rows.get("Triton"))


def _targets(name, ours, tritons, cubs):
    if ours["Traffic"] is not None:
        yield Target(f"{name}: traffic over the least", ours["Traffic"], most=1.15)
    if cubs:
        yield Target(f"{name}: traffic over CUB's", ours["Traffic"] / cubs["Traffic"], most=1.05)
    for column, most in _MOST.get(name, {}).items():
        yield Target(f"{name}: {column.lower()}", ours[column], most=most)
    if tritons and name.startswith(("saxpy", "stencil")):
        share = ours["PTX an element"] / tritons["PTX an element"]
        yield Target(f"{name}: instructions over Triton's", share, most=1)


def _count(tool, name):
    """The row for a second run, when all is compiled and on the device."""
    from tests.support.standin import Standin

    driver = Standin()
    with cu.device("cuda:0"):
        job = jobs.JOBS[name]() if tool == _OURS else _OTHERS[tool](name)
        if job is None:
            return None
        job.check(job.run())
        cu.synchronize()
        driver.reset_counts()
        result = job.run()  # noqa: F841 (dropping it is no part of the job)
        waits = driver.work["waits"]
        cu.synchronize()
    work, copied = driver.work, driver.copied_bytes
    traffic = work["read_bytes"] + work["written_bytes"] + work["memset_bytes"]
    traffic += copied.total() + copied["device_to_device"]
    kernels = [key.split("/") for key in driver.kernels]
    return [
        ratio(traffic, job.least_bytes),
        ratio(work["sectors"], work["least_sectors"]),
        *(work[key] for key in ("bank_conflicts", "global_atomics", "shared_atomics")),
        *(work["launches"], work["memsets"], waits, work["warps"]),
        max(int(registers) for _, registers, _ in kernels),
        sum(int(instructions) for _, _, instructions in kernels),
        work["instructions"] / job.elements,
    ]


def _with_triton(name):
    if name not in gpu_loops.LOOPS:
        return None
    from benchmarks.contenders import with_triton
    from tests.standin import images, loader

    launch = with_triton.launch_for(name, gpu_loops.case(name, jobs.LENGTH)[1][0].shape)
    if launch is None:
        return None
    code = with_triton.compiled(launch, loader.DEFAULTS["architecture"])
    images.record(code.asm["cubin"], code.asm["ptx"])
    arrays = ["float*"] * (len(launch.kernel.arg_names) - 1)
    # Triton adds two pointers to working memory, which these kernels do not use.
    kernel = cu.RawKernel(code.asm["cubin"], code.name, [*arrays, "int", "long", "long"])
    shape = {
        "grid_dim": launch.grid,
        "block_dim": 32 * code.metadata.num_warps,
        "shared_bytes": code.metadata.shared,
    }
    return jobs.loop(name, lambda *given: kernel(*given, launch.size, 0, 0, **shape))


def _with_cub(name):
    if name not in ("scan", "sort_by_key"):
        return None
    from benchmarks.contenders import with_cub

    return jobs.JOBS[name](getattr(with_cub, name)(jobs.LENGTH))


_PEERS = {"Triton": _with_triton, "CUB": _with_cub}
_OTHERS = {**_PEERS, _UNCHECKED: jobs.unchecked}
