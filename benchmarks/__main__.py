"""Measures clcuda beside its peers and sets each ratio against its target.

The status is 1 if a result is wrong or a target is missed. docs/performance.md has the method.
"""

import argparse
import importlib
import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks import chart
from benchmarks.counted.jobs import JOBS
from benchmarks.counted.tiles import CASES as TILE_JOBS
from benchmarks.places import RESULTS, ROOT
from benchmarks.report import hardware, with_figures
from benchmarks.sections.cpu import PEERS
from benchmarks.sections.ordinary import CASES
from benchmarks.workloads import LONG, WORKLOADS

USUAL = ["ordinary", "cpu", "resources", "launches", "compiling", "cubins"]
SECTIONS = [*USUAL, "language", "tiles", "space", "counts", "export", "gpu", "opencl", "webgpu"]
SCRIPTS = [
    "graphs",
    "graph_reading",
    "networkx_backend",
    "graph_names",
    "derivatives",
    "checking",
    "parallelize",
    "dask_scaling",
]
PAGE = ROOT / "docs" / "performance.md"


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    names = [*SECTIONS, *SCRIPTS, "all"]
    peers = [peer.lower() for peer in (*PEERS, "Triton", "CUB")]
    add = parser.add_argument
    add("sections", nargs="*", help=f"of {', '.join(names)}; by default the first {len(USUAL)}")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    add("--kernels", nargs="+", choices=CASES, metavar="NAME", help="only these ordinary kernels")
    add(
        "--jobs",
        nargs="+",
        choices=[*JOBS, *TILE_JOBS],
        metavar="NAME",
        help="count only these jobs",
    )
    add("--cached", action="store_true", help="keep the ordinary kernels' code from run to run")
    add("--peers", nargs="*", choices=peers, default=peers)
    add("--rounds", type=int, default=15, help="how many turns each tool gets (default 15)")
    add("--length", type=int, default=LONG, help="the size of the GPU's library calls and loops")
    add("--results", type=Path, default=RESULTS, metavar="FOLDER", help="where the tables go")
    add("--update-docs", action="store_true", help=f"put the figures into docs/{PAGE.name}")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in names]:
        parser.error(f"no section is called {unknown[0]}; choose from {', '.join(names)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    is_partial = options.workloads != list(WORKLOADS) or options.peers != peers or options.jobs
    if options.update_docs and is_partial:
        parser.error("--update-docs needs every workload and peer")
    if "all" in options.sections:
        options.sections = [*SECTIONS, *SCRIPTS]
    return options


def run_section(name, options):
    """Gives what went wrong, in lines."""
    report = importlib.import_module(f"benchmarks.sections.{name}").measure(options)
    machine = hardware()
    text = f"{report.markdown()}\n\nMeasured by `python -m benchmarks {name}` on {machine}."
    print(text)
    (options.results / f"{name}.md").write_text(text + "\n", "utf-8")
    record = {"format": 1, "hardware": machine, **asdict(report)}
    for entry, target in zip(record["targets"], report.targets, strict=True):
        entry["verdict"] = target.verdict
    (options.results / f"{name}.json").write_text(json.dumps(record, indent=1), "utf-8")
    publish = options.update_docs and report.targets and report.publishable and not report.faults
    if publish:
        PAGE.write_text(with_figures(PAGE.read_text("utf-8"), name, text), "utf-8")
    if name == "ordinary" and report.tables and report.tables[0].rows:
        speeds = {kernel: speed for kernel, _, _, speed, _ in report.tables[0].rows}
        try:
            chart.draw(speeds, machine, options.results / "speed.svg")
        except ImportError:
            print('No chart: it needs matplotlib, from `pip install ".[bench]"`.')
        else:
            if publish:
                shutil.copy(options.results / "speed.svg", PAGE.parent)
    return [*(f"MISS {target.what}" for target in report.misses), *report.faults]


def run_script(name, options):
    """These print their own tables, for their own pages of the docs."""
    command = [sys.executable, "-u", "-m", f"benchmarks.{name}"]
    with (
        subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as script,
        (options.results / f"{name}.txt").open("w", encoding="utf-8") as copy,
    ):
        for line in script.stdout:
            print(line, end="", flush=True)
            copy.write(line)
    return [f"ended with status {script.returncode}"] if script.returncode else []


def main():
    options = parse()
    options.results.mkdir(parents=True, exist_ok=True)
    troubles = []
    for name in options.sections or USUAL:
        print(f"\n## {name}\n", flush=True)
        found = run_script(name, options) if name in SCRIPTS else run_section(name, options)
        troubles += [f"{name}: {line}" for line in found]
    print(f"\nThe results are in {options.results}.", *troubles, sep="\n")
    return bool(troubles)


if __name__ == "__main__":
    sys.exit(main())
